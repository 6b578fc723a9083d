"""Whole quotients and remainders, against Python's integers and fractions."""

import math
from fractions import Fraction
from itertools import product

import numpy as np
import pytest

import lanewise as lw
from tools.accuracy import samples
from tools.accuracy.reference import INTEGERS, assert_same, result, wrapped

NAMES = ("floor_divide", "remainder", "fmod")


def check(x, y):
    for name in NAMES:
        assert_same(getattr(lw, name)(x, y), result(name, x, y), [x, y])


def of_every_length(rng, dtype, count):
    bits = np.iinfo(dtype).bits
    values = rng.integers(0, 256, count * bits // 8, np.uint8).view(dtype)
    return values >> rng.integers(0, bits, count).astype(dtype)


def around_multiples(x, y):
    """Dividends close to `x` at which the quotient by `y` steps, with their divisors."""
    pairs = [
        (a - a % b + d, b)
        for a, b in zip(x.tolist(), y.tolist(), strict=True)
        if b
        for d in (-1, 0, 1)
    ]
    return [wrapped(list(column), x.dtype) for column in zip(*pairs, strict=True)]


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_every_pair_of_bytes(dtype):
    check(*samples.all_combinations(np.arange(256, dtype=np.uint8).view(dtype), 2))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_where_the_quotient_steps(dtype):
    rng = np.random.default_rng(0)
    check(*around_multiples(of_every_length(rng, dtype, 5000), of_every_length(rng, dtype, 5000)))


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
def test_integers_around_every_power_of_two(dtype):
    powers = (sign * 2**n for n in range(np.iinfo(dtype).bits) for sign in (1, -1))
    values = wrapped([power + d for power in powers for d in (-1, 0)], dtype)
    check(*samples.all_combinations(values, 2))


@pytest.mark.parametrize(
    ("dtype", "divisor"),
    [
        *product(["int8", "int32", "int64"], [0, 1, 7, 64, -1, -7]),
        *product(["uint16", "uint32", "uint64"], [0, 7, 64]),
        *product(["int64", "uint64"], [1, 3, 10**9, 2**32 + 1, 2**63 - 1]),
        ("uint64", 2**64 - 1),
    ],
)
def test_a_literal_or_scalar_divisor(dtype, divisor):
    x = np.append(
        of_every_length(np.random.default_rng(0), dtype, 1000), samples.edge_values(dtype)
    )
    x = np.append(x, around_multiples(x, np.full_like(x, divisor or 1))[0])
    quotient, rest = lw.kernel(lambda x: (x // divisor, x % divisor))(x)
    y = np.full_like(x, divisor)
    assert_same(quotient, result("floor_divide", x, y), [x])
    assert_same(rest, result("remainder", x, y), [x])
    assert_same(lw.floor_divide(x, divisor), quotient, [x])
    assert_same(lw.remainder(x, divisor), rest, [x])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_fmod_across_every_exponent_gap(dtype):
    """With the significands that leave the least room: all ones, and just over a power of two."""
    limits = np.finfo(dtype)
    exponents = np.arange(limits.minexp - limits.nmant, limits.maxexp - 1)
    for fraction in (2 - limits.eps, 1 + limits.eps, 2 - 3 * limits.eps):
        y = np.ldexp(np.array(fraction, dtype), exponents.astype(np.int32))
        for x in (limits.max, limits.max / 3):
            exact = [Fraction(float(x)) % Fraction(divisor) for divisor in y.tolist()]
            assert list(map(Fraction, lw.fmod(x, y).tolist())) == exact


def test_the_sign_of_a_float_remainder():
    x, y = np.array([-6.0, 6.0, -1.0, 1.0]), np.array([3.0, -3.0, math.inf, math.inf])
    assert_same(lw.fmod(x, y), np.array([-0.0, 0.0, -1.0, 1.0]))
    assert_same(lw.remainder(x, y), np.array([0.0, -0.0, math.inf, 1.0]))
    assert_same(lw.floor_divide(x, y), np.array([-2.0, -2.0, -1.0, 0.0]))


@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_divmod(dtype):
    x, y = np.arange(-20, 20).astype(dtype), np.array([[-3], [7]], dtype)
    for pair in (lw.divmod(x, y), lw.kernel(lambda x, y: divmod(x, y))(x, y)):
        for actual, expected in zip(pair, np.divmod(x, y), strict=True):
            assert_same(actual, expected)


def test_gradients_of_the_remainders():
    x, y, ones = np.array([-7.0, 7.0]), np.array([3.0, 3.0]), np.ones(2)
    assert np.array(lw.fmod.backward(ones, x, y)).tolist() == [[1, 1], [2, -2]]
    assert np.array(lw.remainder.backward(ones, x, y)).tolist() == [[1, 1], [3, -2]]
