"""Faults that other libraries have had, and the rules of `pow`. Bounds are in tests/accuracy."""

import math

import numpy as np
import pytest

import lanewise as lw
from lanewise.types.element import FLOAT_TYPES, INTEGER_TYPES
from tools.accuracy import oracle, samples
from tools.accuracy.reference import assert_same

each_float = pytest.mark.parametrize("dtype", [t.dtype for t in FLOAT_TYPES], ids=str)
each_integer = pytest.mark.parametrize("dtype", [t.dtype for t in INTEGER_TYPES], ids=str)


@pytest.mark.parametrize(
    ("function", "arguments", "right"),
    [
        (lw.sinh, [np.float32(89)], 2.2448064e38),
        (lw.expm1, [np.float32(88.71875)], math.expm1(88.71875)),
        (lw.log, [np.float32(1e-40)], -92.10341),
        (lw.silu, [np.float32(-92)], -92 * math.exp(-92)),
        (lw.logaddexp, [0.0, -40.0], 4.248354255291589e-18),
        (lw.log1mexp, [-1e-20], -46.051701859880914),
    ],
)
def test_no_early_overflow_underflow_or_cancellation(function, arguments, right):
    result = function(*arguments)
    assert abs(result - right) <= function.ulp * abs(np.spacing(result))


def test_derivatives_hold_in_the_tails():
    assert lw.grad(lw.tanh)(np.array(20.0)) == pytest.approx(1.6993417021166355e-17, 1e-15, 0)
    assert lw.grad(lw.exp2)(np.float32(128.25)) == pytest.approx(2**128.25 * math.log(2), 1e-6)
    # 2^1024 overflows, and its derivative by the exponent does not.
    by_exponent = lw.pow.backward(np.array(1.0), np.array(2.0), np.array(1024.0))[1]
    assert by_exponent == pytest.approx(math.ldexp(math.log(2), 1024), 1e-15)


def test_pow_has_no_nan_gradient_at_a_zero_base():
    one, zero = np.ones(1), np.zeros(1)
    assert lw.pow.backward(one, zero, one)[1] == 0
    assert lw.pow.backward(one, zero, zero)[0] == 0


def test_repeated_derivatives_of_a_power():
    x, function = np.array([-2.0, 0.0, 3.0]), lambda x: x**5
    for factor, degree in [(5, 4), (20, 3), (60, 2), (120, 1), (120, 0), (0, 0)]:
        function = lw.grad(function)
        assert function(x).tolist() == (factor * x**degree).tolist()


@each_float
def test_pow_of_a_half_is_not_sqrt(dtype):
    result = lw.pow(np.array([-0.0, -np.inf], dtype), 0.5)
    assert_same(result, np.array([0.0, np.inf], dtype), [result])


@each_float
@pytest.mark.parametrize("degree", [2, 3, 4])
def test_a_literal_exponent_is_cheap_and_has_the_bits_of_an_array(dtype, degree):
    (x,) = samples.draw(dtype, 1, 4096, (), 0)
    exponents = np.full_like(x, degree)
    power = lw.kernel(lambda x: lw.pow(x, degree))
    assert_same(power(x), lw.pow(x, exponents), [x])
    assert oracle.ulp_errors("pow", [x, exponents], power(x)).max() < 1
    assert "exponent" not in power.inspect(x, form="graph")


@each_float
@pytest.mark.parametrize("degree", [-1, 0, 0.5, 1, 2, 3, 4, 2.0])
def test_a_scalar_exponent_has_the_bits_of_an_array(dtype, degree):
    x = np.append(samples.draw(dtype, 1, 4096, (), 0)[0], samples.edge_values(dtype))
    assert_same(lw.pow(x, degree), lw.pow(x, np.full_like(x, degree)), [x])


def test_each_row_takes_its_own_shortcut():
    x = np.random.default_rng(0).normal(size=(8, 300))
    degrees = np.array([[2], [2.5], [0], [4], [-1], [3], [1], [2]])
    twice = lw.kernel(lambda x, y: lw.pow(lw.pow(x + 1, y) + x, y))
    assert_same(twice(x, degrees), twice(x, degrees + np.zeros_like(x)), [x])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_logsubexp_where_it_cancels_most(dtype):
    """a is half of -log(1 - e^(b - a)), so the ULP is at its smallest beside that logarithm."""
    gap = np.random.default_rng(0).uniform(0.01, 2, 5000)
    a, b = (-np.log1p(-np.exp(-gap)) / 2 - np.outer([0, 1], gap)).astype(dtype)
    assert oracle.ulp_errors("logsubexp", [a, b], lw.logsubexp(a, b)).max() < 3


@each_integer
def test_integer_pow_wraps(dtype):
    limits, rng = np.iinfo(dtype), np.random.default_rng(0)
    x = rng.integers(limits.min, limits.max, 2000, dtype, endpoint=True)
    y = rng.integers(0, limits.max, 2000, dtype, endpoint=True)
    y >>= np.sort(rng.integers(0, limits.bits, 2000, dtype))
    right = [pow(a, b, 1 << limits.bits) for a, b in zip(x.tolist(), y.tolist(), strict=True)]
    assert lw.pow(x, y).view(f"u{dtype.itemsize}").tolist() == right


def test_integer_pow_at_the_edges():
    assert lw.pow(np.int8(2), np.int8(64)) == 0
    assert lw.pow(np.int64(3), np.int64(64)) == 8733086111712066817
    assert lw.pow(np.int32(0), np.int32(0)) == 1
    bases = np.array([1, -1, 0, 2, -2, -128], np.int8)
    assert lw.pow(bases, np.int8(-3)).tolist() == [1, -1, 0, 0, 0, 0]
    assert lw.pow(bases, np.int8(-128)).tolist() == [1, 1, 0, 0, 0, 0]
