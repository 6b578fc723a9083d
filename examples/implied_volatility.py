"""The implied volatility of a DataFrame of options, by Newton's method on each row.

Each option takes its own number of steps, and some have no solution. The function is written for
one option, and `lw.vectorize` runs it across SIMD lanes and threads.
"""

import math
import time

import numpy as np
import pandas as pd

import lanewise as lw


def normal_cdf(x):
    return 0.5 * math.erfc(-x / math.sqrt(2))


def black(sigma, forward, strike, years, is_call):
    """An option's undiscounted price, and its slope in sigma."""
    sign, spread = 1 if is_call else -1, sigma * math.sqrt(years)
    d = math.log(forward / strike) / spread + spread / 2
    price = sign * (forward * normal_cdf(sign * d) - strike * normal_cdf(sign * (d - spread)))
    return price, forward * math.sqrt(years / math.tau) * math.exp(-d * d / 2)


@lw.vectorize
def implied_volatility(price, forward, strike, years, is_call):
    """NaN where no volatility gives the price."""
    intrinsic = max(forward - strike if is_call else strike - forward, 0)
    if not intrinsic < price < (forward if is_call else strike):
        return math.nan
    # From the price's point of inflection, the steps never overshoot.
    sigma = max(math.sqrt(2 * abs(math.log(forward / strike)) / years), 1e-3)
    for _ in range(100):
        estimate, vega = black(sigma, forward, strike, years, is_call)
        step = (estimate - price) / vega
        sigma -= step
        if abs(step) < 1e-10:
            return sigma
    return math.nan


def quotes(rows=200_000):
    """Made-up prices from a known smile. One in a hundred is stale, and below any fair price."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"strike": rng.uniform(70, 140, rows), "years": rng.uniform(0.2, 2, rows)})
    table["forward"], table["is_call"] = 100.0, rng.random(rows) < 0.5
    table["smile"] = 0.2 + 0.8 * np.log(table.strike / table.forward) ** 2
    price, _ = lw.vectorize(black)(*(table[name] for name in ("smile", *TERMS)))
    table["price"] = price.where(rng.random(rows) > 0.01, 0.0)
    return table


TERMS = ("forward", "strike", "years", "is_call")


def main():
    options = quotes()
    columns = [options[name] for name in ("price", *TERMS)]
    options["volatility"] = implied_volatility(*columns)
    print(options.head(), end="\n\n")

    start = time.perf_counter()
    implied_volatility(*columns)
    seconds = time.perf_counter() - start
    solved = options.dropna()
    print(f"Solved {len(solved):,} of {len(options):,} options in {1e3 * seconds:.1f} ms.")
    print(f"The largest error is {(solved.volatility - solved.smile).abs().max():.1e}.")
    return options


if __name__ == "__main__":
    main()
