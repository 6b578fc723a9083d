import ml_dtypes
import numpy as np
import pytest

import lanewise as lw
from tests.quantization.exact import (
    INTEGERS,
    TIES,
    assert_exact,
    assert_same_bits,
    every,
    nearest_to_float,
    samples,
    saturated,
    unbounded,
)


def around_ties(scale, dtype):
    """Values whose quotient by `scale` is at or beside a tie, and extreme ones."""
    halves = np.arange(-601, 601) / 2
    large = np.outer([-1, 1], [2**15, 2**16, 2**22, 2**23, 2**24, 2**31, 2**32, 2**63]).ravel()
    x = (np.concatenate([halves, large - 0.5, large + 0.5]) * scale).astype(dtype)
    special = np.array([np.nan, np.inf, -np.inf, -0.0, np.finfo(dtype).max, 1e-45], dtype)
    return np.concatenate([x, np.nextafter(x, np.inf), np.nextafter(x, -np.inf), special])


def steps(x, scale, ties):
    """x / scale as the hardware divides, rounded to an unbounded integer."""
    with np.errstate(all="ignore"):
        ratio = np.nan_to_num(x / scale)
    return np.array([nearest_to_float(each, ties) for each in ratio], object)


@pytest.mark.parametrize("ties", TIES)
@pytest.mark.parametrize("source", ["float32", "float64"])
def test_quantize(source, ties):
    for scale in (1.0, 0.1):
        x = around_ties(scale, source)
        exact = steps(x, scale, ties)
        for dtype, zero in [
            *[("int8", -3), ("uint8", 131), ("int16", 1), ("uint16", 65535)],
            *[("int32", -(2**31) + 1), ("uint32", 2**31 + 1)],
        ]:
            result = lw.quantize(x, scale, zero, dtype=dtype, ties=ties)
            assert_exact(result, saturated(exact + zero, dtype), dtype)
        result = lw.quantize(x, scale, 1, ties=ties, qmin=-8, qmax=7)
        assert_exact(result, np.clip(exact + 1, -8, 7), "int8")


@pytest.mark.parametrize("source", [np.float16, ml_dtypes.bfloat16])
def test_16_bit_floats_are_divided_in_float32(source):
    x = every(source)
    with np.errstate(invalid="ignore"):
        wide = x.astype("float32")
    assert_exact(lw.quantize(x, 0.1), lw.quantize(wide, 0.1), "int8")
    expected = lw.fake_quantize(wide, 0.1, qmin=-99, qmax=99).astype(source)
    assert_same_bits(lw.fake_quantize(x, 0.1, qmin=-99, qmax=99), expected)


def test_the_type_defaults_to_a_typed_zero_points():
    x = np.float32([-1, 1])
    assert_exact(lw.quantize(x, 0.5, np.uint8(7)), [5, 9], "uint8")
    assert_exact(lw.quantize(x, 0.5, np.int16([7, 8])), [5, 10], "int16")
    assert_exact(lw.quantize(x, 0.5, 7), [5, 9], "int8")
    assert_exact(lw.quantize(x, [0.5, 0.25], [7, 8]), [5, 12], "int8")
    assert_exact(lw.quantize(x, 0.5, np.int64([7, 8]), dtype="uint8"), [5, 10], "uint8")


def test_a_python_scale_is_float32_beside_float32():
    x = around_ties(0.1, "float32")
    expected = lw.quantize(x, np.float32(0.1))
    assert_exact(lw.quantize(x, 0.1), expected, "int8")
    assert_exact(lw.quantize(x, [0.1]), expected, "int8")
    assert_exact(lw.kernel(lambda x, s: lw.quantize(x, s))(x, 0.1), expected, "int8")
    assert (lw.quantize(x, np.float64(0.1)) != expected).any()


def test_each_channel_may_have_its_own_range():
    qmax = np.array([1, 7, 127])
    x = np.float32([[-500], [500]])
    assert_exact(lw.quantize(x, 1.0, qmin=-qmax, qmax=qmax), [-qmax, qmax], "int8")
    assert_exact(lw.fake_quantize(x, 1.0, qmin=-qmax, qmax=qmax), [-qmax, qmax], "float32")


@pytest.mark.parametrize("source", INTEGERS)
def test_dequantize(source):
    q, info = samples(source), np.iinfo(source)
    for zero in (info.min, 3, info.max):
        difference = np.array([float(n) for n in unbounded(q) - zero])
        assert_same_bits(lw.dequantize(q, 0.1, zero, dtype="float64"), difference * 0.1)
        if info.bits < 64:
            expected = difference.astype("float32") * np.float32(0.1)
            assert_same_bits(lw.dequantize(q, 0.1, zero), expected)
            narrow = lw.dequantize(q, 0.1, zero, dtype="bfloat16")
            assert_same_bits(narrow, expected.astype(ml_dtypes.bfloat16))


@pytest.mark.parametrize("ties", TIES)
@pytest.mark.parametrize("source", ["float32", "float64"])
@pytest.mark.parametrize("qmin, qmax", [(-128, 127), (0, 15), (-(2**31), 2**31 - 1)])
def test_fake_quantize_is_both_in_turn(source, ties, qmin, qmax):
    x, options = around_ties(0.1, source), {"qmin": qmin, "qmax": qmax, "ties": ties}
    q = lw.quantize(x, 0.1, 5, dtype="int32", **options)
    expected = lw.dequantize(q, 0.1, 5, dtype=source)
    assert_same_bits(lw.fake_quantize(x, 0.1, 5, **options), expected)
    assert_same_bits(lw.fake_quantize(x, 0.1, 5.25, **options), expected)


def test_gradients_of_fake_quantize():
    # With a scale of 2 and a zero point of 1, the rounded value is in range from -6 to 4.
    x = np.array([-np.inf, -7.5, -6.5, 0.5, 5.0, 5.5, np.nan])
    dy, scale, zero = (np.full_like(x, value) for value in (3, 2, 1))
    dx, dscale, dzero = lw.fake_quantize.backward(dy, x, scale, zero, qmin=-2, qmax=3)
    assert (dx / 3).tolist() == [0, 0, 1, 1, 1, 0, 0]
    assert (dscale / 3).tolist() == [-3, -3, 0.25, -0.25, -0.5, 2, 0]
    assert (dzero / 3).tolist() == [-2, -2, 0, 0, 0, -2, 0]


def test_gradient_of_dequantize():
    q, scale = np.int8([-128, 0, 127]), np.float32([1, 2, 3])
    gradient = lw.grad(lambda scale, q: lw.dequantize(q, scale, 1))(scale, q)
    assert gradient.tolist() == [-129, -1, 126]


def test_a_block_of_zeros_has_a_scale_of_zero():
    def round_trips(x):
        scale = np.abs(x).max(axis=1, keepdims=True) / 127
        q = lw.quantize(x, scale, 0)
        return q, lw.dequantize(q, scale), lw.fake_quantize(x, scale, qmin=-127, qmax=127)

    x = np.float32([[0, 0], [127, -3]])
    for result in lw.kernel(round_trips)(x):
        assert result.tolist() == x.tolist()
    fake = lw.kernel(lambda x, scale: lw.fake_quantize(x, scale, qmin=0, qmax=7))
    x, scale = np.float32([0, 1, -1]), np.zeros(3, np.float32)
    assert np.isnan(fake(x, scale)).tolist() == [False, True, True]
    assert [g[0] for g in lw.grad(fake, (0, 1))(x, scale)] == [1, 0]
