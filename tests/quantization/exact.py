"""The definitions, on Python's unbounded integers, and inputs to try them on."""

from fractions import Fraction

import numpy as np

TIES = ["away", "up", "even"]
INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]


def nearest(numerator, denominator, ties):
    """numerator / denominator to nearest. Either may be an object array of integers."""
    floor = numerator // denominator
    excess = 2 * (numerator - floor * denominator) - denominator
    tie_goes_up = {"up": True, "away": numerator > 0, "even": floor % 2 == 1}[ties]
    return floor + ((excess > 0) | (excess == 0) & tie_goes_up) * 1


def nearest_to_float(x, ties):
    return nearest(*Fraction(float(x)).as_integer_ratio(), ties)


def unbounded(x):
    return np.asarray(x).astype(object)


def saturated(x, dtype):
    info = np.iinfo(dtype)
    return np.clip(unbounded(x), info.min, info.max)


def samples(dtype, count=200, seed=0):
    """Each power of two and its neighbours, and seeded values of every length."""
    info, rng = np.iinfo(dtype), np.random.default_rng(seed)
    edges = {
        sign * (odd << power) + step
        for sign in (1, -1)
        for odd in (1, 3)
        for power in range(info.bits + 1)
        for step in (-1, 0, 1)
    }
    drawn = rng.integers(info.min, info.max, count, dtype, endpoint=True)
    shortened = drawn >> rng.integers(0, info.bits, count, dtype)
    inside = np.array(sorted(n for n in edges if info.min <= n <= info.max), dtype)
    return np.concatenate([inside, drawn, shortened])


def every(dtype):
    """Every bit pattern of an 8-bit or 16-bit type."""
    size = np.dtype(dtype).itemsize
    return np.arange(256**size).astype(f"u{size}").view(dtype)


def assert_exact(result, expected, dtype):
    assert result.dtype == dtype
    np.testing.assert_array_equal(result, np.asarray(expected).astype(dtype), strict=True)


def assert_same_bits(result, expected):
    """Of floats, with any NaN counting as any other."""
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    bits = f"u{result.itemsize}"
    with np.errstate(invalid="ignore"):
        both_nan = (result != result) & (expected != expected)
    np.testing.assert_array_equal(result.view(bits)[~both_nan], expected.view(bits)[~both_nan])
