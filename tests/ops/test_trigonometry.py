"""The hardest angles to reduce, and the trigonometric and error-function values that are exact."""

import math

import gmpy2
import numpy as np
import pytest

import lanewise as lw
from tools.accuracy import oracle, samples
from tools.accuracy.reference import FLOATS, assert_same


def nearest_to_right_angles(dtype):
    """In every binade, the floats closest to a multiple of pi / 2, from continued fractions."""
    limits = np.finfo(dtype)
    angles = []
    with gmpy2.context(precision=limits.maxexp + 256):
        for exponent in range(-limits.nmant, limits.maxexp - limits.nmant):
            rest = gmpy2.frac(gmpy2.exp2(exponent) / (gmpy2.const_pi() / 2))
            earlier, previous, denominator = 0, 0, 1
            while denominator < 2 ** (limits.nmant + 1):
                whole, rest = divmod(1 / rest, 1)
                earlier, previous, denominator = (
                    previous,
                    denominator,
                    int(whole) * denominator + previous,
                )
            angles += [math.ldexp(earlier, exponent), math.ldexp(previous, exponent)]
    return np.array(angles, dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_angles_nearest_to_multiples_of_a_right_angle(name, dtype):
    x = nearest_to_right_angles(dtype)
    assert oracle.ulp_errors(name, [x], getattr(lw, name)(x)).max() < 1


def test_a_huge_angle_in_a_strided_array():
    x = np.zeros(20, np.float32)
    x[4] = 72000
    x[8] = 1e30
    expected = [1, 1, 0.5573837, 1, math.cos(x[8]), 1, 1, 1, 1, 1]
    np.testing.assert_array_max_ulp(lw.cos(x[::2]), np.float32(expected), 1)


@pytest.mark.parametrize("dtype", FLOATS)
def test_inverse_functions_give_the_rounded_multiples_of_pi(dtype):
    def check(function, arguments, multiples):
        expected = np.multiply(multiples, math.pi).astype(dtype)
        assert_same(function(np.array(arguments, dtype)), expected)

    check(lw.asin, [-1, 0, 1], [-0.5, 0, 0.5])
    check(lw.acos, [-1, 0, 1], [1, 0.5, 0])
    check(lw.atan, [-math.inf, -1, 0, 1, math.inf], [-0.5, -0.25, 0, 0.25, 0.5])


@pytest.mark.parametrize("dtype", FLOATS)
def test_atan2_is_the_same_all_along_an_axis_or_a_diagonal(dtype):
    length = np.abs(samples.across_binades(np.random.default_rng(0), dtype, 4096)).astype(dtype)
    length = length[length > 0]
    zero = np.zeros_like(length)
    rays = [(zero, length), (length, length), (length, zero), (length, -length), (zero, -length)]
    for eighths, (y, x) in enumerate(rays):
        assert_same(lw.atan2(y, x), np.full(x.shape, eighths * math.pi / 4).astype(dtype), [y, x])


@pytest.mark.parametrize("dtype", FLOATS)
def test_error_functions_at_their_ends(dtype):
    x = np.array([-math.inf, -50, 0, 50, math.inf], dtype)
    assert_same(lw.erf(x), np.array([-1, -1, 0, 1, 1], dtype))
    assert_same(lw.erfc(x), np.array([2, 2, 1, 0, 0], dtype))
    assert_same(lw.gelu(x), np.array([-0.0, -0.0, 0, 50, math.inf], dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("function", [lw.erf, lw.gelu])
def test_derivatives_vanish_in_the_far_tail(function, dtype):
    x = np.array([-50, -1e30, np.finfo(dtype).min], dtype)
    assert not lw.grad(function)(x).any()
    assert not lw.grad(lw.grad(function))(x).any()
