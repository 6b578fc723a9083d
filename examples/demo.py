"""Find the most remote airport in the United States, with plain NumPy and with lanewise.

The coordinates come from the airportsdata package.
"""

import timeit

import airportsdata
import numpy as np

import lanewise as lw

EARTH_RADIUS_KM = 6371.0


def distance(lat1, lon1, lat2, lon2):
    """Kilometres along the great circle, by the haversine formula."""
    north_south = np.sin((lat2 - lat1) / 2) ** 2
    east_west = np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    return 2 * EARTH_RADIUS_KM * np.arcsin(np.sqrt(north_south + east_west))


fused_distance = lw.kernel(distance)  # The same code, compiled into one loop.


def milliseconds(function, arguments):
    return 1e3 * min(timeit.repeat(lambda: function(*arguments), number=1, repeat=5))


def main():
    airports = [a for a in airportsdata.load("IATA").values() if a["country"] == "US"]
    lat, lon = (np.radians([airport[key] for airport in airports]) for key in ("lat", "lon"))
    all_pairs = lat[:, None], lon[:, None], lat, lon

    km = fused_distance(*all_pairs)
    np.testing.assert_allclose(km, distance(*all_pairs), rtol=1e-12)
    print(f"{km.size:,} distances among {len(airports):,} airports agree with NumPy's.")

    np.fill_diagonal(km, np.inf)
    nearest = km.min(axis=1)
    remotest = airports[nearest.argmax()]
    print(f"The most remote is {remotest['name']}, {nearest.max():,.0f} km from any other.")

    plain, fused = milliseconds(distance, all_pairs), milliseconds(fused_distance, all_pairs)
    print(f"NumPy    {plain:6.1f} ms")
    threads = lw.get_num_threads()
    print(f"lanewise {fused:6.1f} ms, {plain / fused:.1f}x as fast (threads: {threads})")


if __name__ == "__main__":
    main()
