import ml_dtypes
import numpy as np
import pytest

import lanewise as lw
from tests.quantization.exact import (
    INTEGERS,
    assert_exact,
    assert_same_bits,
    every,
    samples,
    saturated,
    unbounded,
)

NARROW = ["float8_e4m3fn", "float8_e5m2", "float16", "bfloat16"]
FLOATS = [*NARROW, "float32", "float64"]


@pytest.fixture(autouse=True)
def silence_numpy():
    with np.errstate(all="ignore"):
        yield


def finite_magnitudes(dtype):
    """Every finite value from 0 up, as float64, and the power of two or the gap after them."""
    values = every(dtype)[: 2 ** (8 * np.dtype(dtype).itemsize - 1)].astype("float64")
    values = values[np.isfinite(values)]
    return np.append(values, 2 * values[-1] - values[-2])


@pytest.mark.parametrize("saturate", [False, True])
@pytest.mark.parametrize("target", FLOATS)
@pytest.mark.parametrize("source", [*NARROW, "int16", "uint16"])
def test_every_narrow_input_against_ml_dtypes(source, target, saturate):
    x, largest = every(source), float(ml_dtypes.finfo(target).max)
    exact = x.astype("float32").astype("float64")
    expected = (np.clip(exact, -largest, largest) if saturate else exact).astype(target)
    assert_same_bits(lw.cast(x, target, saturate=saturate), expected)


@pytest.mark.parametrize("source", ["float32", "float64"])
@pytest.mark.parametrize("target", NARROW)
def test_one_rounding_beside_every_tie(source, target):
    grid = finite_magnitudes(target)
    ties = ((grid[:-1] + grid[1:]) / 2).astype(source)
    x = np.stack([np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf)])
    below = np.arange(len(ties))
    codes = np.stack([below, below + below % 2, below + 1])
    expected = codes.astype(f"u{np.dtype(target).itemsize}").view(target)
    assert_same_bits(lw.cast(x, target), expected)
    assert_same_bits(lw.cast(-x, target), -expected)


@pytest.mark.parametrize("target", NARROW)
def test_extreme_floats(target):
    # A NaN whose payload is all in the bits that are dropped must not become an infinity.
    nans = np.uint32([0x7F800001, 0xFF800001, 0x7FFFFFFF, 0xFFFFFFFF]).view("float32")
    x = np.float32([*nans, np.inf, -np.inf, 3.4e38, -3.4e38, 1e-45, -1e-45, -0.0])
    x[:4] = nans
    assert_same_bits(lw.cast(x, target), x.astype(target))
    nans = np.uint64([0x7FF0000000000001, 2**64 - 1]).view("float64")
    x = np.concatenate([nans, [np.inf, 1e308, -1e39, 5e-324, -1e-300]])
    assert_same_bits(lw.cast(x, target), x.astype(target))


def rounded_integer(n, precision):
    unit = 1 << max(abs(n).bit_length() - precision, 0)
    floor, rest = divmod(n, unit)
    return float((floor + (2 * rest + floor % 2 > unit)) * unit)


@pytest.mark.parametrize("target", FLOATS)
@pytest.mark.parametrize("source", ["int32", "uint32", "int64", "uint64"])
def test_wide_integers_are_rounded_once(source, target):
    info, precision = np.iinfo(source), ml_dtypes.finfo(target).nmant + 1
    ties = [(2**precision + odd) << k for odd in (1, 3) for k in range(info.bits)]
    beside = [sign * tie + step for tie in ties for sign in (1, -1) for step in (-1, 0, 1)]
    numbers = [*samples(source).tolist(), *(n for n in beside if info.min <= n <= info.max)]
    expected = np.array([rounded_integer(n, precision) for n in numbers]).astype(target)
    assert_same_bits(lw.cast(np.array(numbers, source), target), expected)


@pytest.mark.parametrize("target", INTEGERS)
@pytest.mark.parametrize("source", ["float8_e5m2", "bfloat16", "float32", "float64"])
def test_floats_to_integers_truncate_and_clamp(source, target):
    edges = np.concatenate([samples("int64", 20), samples("uint64", 20), [1e30, np.inf, np.nan]])
    x = np.concatenate([edges, -edges, edges + 0.5, edges * (1 - 2**-24)]).astype(source)
    whole = np.array([int(each) for each in np.nan_to_num(x.astype("float64"))], object)
    assert_exact(lw.cast(x, target), saturated(whole, target), target)


@pytest.mark.parametrize("target", INTEGERS)
@pytest.mark.parametrize("source", INTEGERS)
def test_integers_wrap_or_saturate(source, target):
    x, info = samples(source), np.iinfo(target)
    wrapped = (unbounded(x) - info.min) % 2**info.bits + info.min
    assert_exact(lw.cast(x, target), wrapped, target)
    assert_exact(lw.cast(x, target, saturate=True), saturated(x, target), target)


@pytest.mark.parametrize("dtype", NARROW)
def test_bools(dtype):
    x = every(dtype)
    assert_exact(lw.cast(x, "bool"), x.astype("float32") != 0, "bool")
    assert_same_bits(lw.cast(np.array([False, True]), dtype), np.array([0, 1], dtype))


@pytest.mark.parametrize("dtype", NARROW)
def test_a_cast_in_a_kernel_is_never_dropped(dtype):
    x = np.float32([1.001, -0.3, 1e-7, 500])
    there_and_back = lw.kernel(lambda x, dtype: lw.cast(lw.cast(x, dtype), "float32"))
    assert_same_bits(there_and_back(x, dtype), x.astype(dtype).astype("float32"))
