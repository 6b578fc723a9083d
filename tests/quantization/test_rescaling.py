import math
from fractions import Fraction

import numpy as np
import pytest

import lanewise as lw
from tests.quantization.exact import assert_exact, nearest, samples, saturated, unbounded

ROUNDINGS = ["double", "single"]


def rescaled(x, m, s, rounding):
    x, m, s = map(unbounded, (x, m, s))
    if rounding == "single":
        return nearest(x * m, 2 ** (31 - s), "up")
    high = nearest(saturated(x * 2 ** np.maximum(s, 0), "int32") * m, 2**31, "up")
    return nearest(saturated(high, "int32"), 2 ** np.maximum(-s, 0), "away")


def split(r):
    fraction, s = math.frexp(r)
    m = nearest(*(Fraction(fraction) * 2**31).as_integer_ratio(), "away")
    m, s = (m // 2, s + 1) if m == 2**31 else (m, s)
    return (0, 0) if s < -31 else (m, s)


def test_quantize_multiplier():
    rng = np.random.default_rng(0)
    fractions = [0.5, 0.5 + 2**-32, 0.5 + 2**-32 - 2**-53, 1 - 2**-32, 1 - 2**-32 - 2**-53]
    r = np.outer([*fractions, *rng.uniform(0.5, 1, 50)], 2.0 ** np.arange(-35, 35)).ravel()
    r = np.concatenate([r, -r, [0.0, -0.0, 5e-324, 1e308]])
    pairs = np.transpose([*map(split, r)])
    for result, expected in zip(lw.quantize_multiplier(r), pairs, strict=True):
        assert_exact(result, expected, "int32")
    assert lw.quantize_multiplier(0.3) == split(0.3)
    assert lw.quantize_multiplier(np.float32(0.3)) == split(float(np.float32(0.3)))


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_requantize_at_every_shift(rounding):
    x = samples("int32", 50)
    m = np.array([0, 1, -1, 12345, 2**30, 1583594044, -1583594044, 2**31 - 1, -(2**31)])
    m, s = (each.reshape(-1, 1).astype("int32") for each in np.meshgrid(m, range(-31, 31)))
    exact = rescaled(x, m, s, rounding)
    for dtype, zero in [
        *[("int8", -5), ("uint8", 200), ("int16", 32767), ("uint16", 7)],
        *[("int32", 0), ("int32", -(2**31)), ("uint32", 2**32 - 9)],
    ]:
        expected, options = saturated(exact + zero, dtype), {"rounding": rounding, "dtype": dtype}
        assert_exact(lw.requantize(x, m, s, zero, **options), expected, dtype)
        assert_exact(lw.requantize(x[:, None], m.T, s.T, zero, **options), expected.T, dtype)


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_requantize_on_seeded_operands(rounding):
    rng, n = np.random.default_rng(1), 50_000
    s = rng.integers(-31, 31, n)
    m = rng.integers(2**30, 2**31, n)
    x = np.clip(rng.normal(0, 100, n) * 2.0**-s, -(2**31), 2**31 - 1).astype("int32")
    zero = rng.integers(-128, 128, n)
    expected = np.clip(rescaled(x, m, s, rounding) + zero, -100, 90)
    result = lw.requantize(x, m, s, zero, rounding=rounding, qmin=-100, qmax=90)
    assert_exact(result, expected, "int8")


def test_the_two_roundings_differ():
    assert lw.requantize(7984, 1583594044, -9, rounding="single") == 11
    assert lw.requantize(7984, 1583594044, -9, rounding="double") == 12


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_bias_requantize_and_clamp_are_one_loop(rounding):
    @lw.kernel
    def output_stage(sums, bias, m, s):
        return np.maximum(lw.requantize(sums + bias, m, s, -3, rounding=rounding), -3)

    rng = np.random.default_rng(2)
    sums, bias = (rng.integers(-9000, 9000, shape, "int32") for shape in ((50, 70), 70))
    m, s = lw.quantize_multiplier(rng.uniform(0.001, 0.02, 70))
    expected = np.clip(rescaled(sums + bias, m, s, rounding) - 3, -3, 127)
    assert_exact(output_stage(sums, bias, m, s), expected, "int8")
    assert output_stage.inspect(sums, bias, m, s, form="llvm").count("define ") == 1
