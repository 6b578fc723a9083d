"""Results that must be exact, and inputs that other libraries have got wrong."""

import math
from fractions import Fraction

import numpy as np
import pytest

import lanewise as lw
from tools.accuracy import oracle
from tools.accuracy.reference import FLOATS, assert_same


def assert_exact(actual, expected):
    assert_same(actual, np.array(expected, np.float64).astype(actual.dtype))


def is_representable(number: Fraction, dtype) -> bool:
    form = oracle.float_format(np.dtype(dtype))
    return abs(number) <= form.largest and float(np.array(float(number)).astype(dtype)) == number


@pytest.mark.parametrize("dtype", FLOATS)
def test_exp_log_and_cos(dtype):
    assert_exact(lw.exp(np.array([0.0, -0.0], dtype)), [1, 1])
    assert_exact(lw.log(np.ones(1, dtype)), [0])
    assert_exact(lw.cos(np.array([math.pi, -math.pi], dtype)), [-1, -1])


@pytest.mark.parametrize("dtype", FLOATS)
def test_powers_of_two(dtype):
    form = oracle.float_format(np.dtype(dtype))
    exponents = np.arange(form.min_exponent - form.precision + 1, form.max_exponent + 1)
    powers = np.ldexp(1.0, exponents)
    assert_exact(lw.exp2(exponents.astype(dtype)), powers)
    assert_exact(lw.log2(powers.astype(dtype)), exponents)
    assert_exact(lw.pow(np.full(powers.size, 2, dtype), exponents.astype(dtype)), powers)


@pytest.mark.parametrize("dtype", FLOATS)
def test_powers_of_ten(dtype):
    exponents = [n for n in range(23) if is_representable(Fraction(10**n), dtype)]
    assert_exact(lw.log10(np.array([float(10**n) for n in exponents], dtype)), exponents)


@pytest.mark.parametrize("dtype", FLOATS)
def test_pow_is_exact_when_the_result_is_representable(dtype):
    """(r^d)^(n/d) is r^n, for small odd multiples r of powers of two, subnormal results too."""
    odd = [*range(1, 40, 2), 255, 2047, 4095, 2**26 - 1]
    roots = [m * Fraction(2) ** e for m in odd for e in (-537, -74, -37, -12, -5, -1, 0, 1, 9, 30)]
    rows = [
        (sign * root**d, Fraction(n, d), (sign * root) ** n)
        for root in roots
        for sign, d in ((1, 1), (-1, 1), (1, 2), (1, 4), (1, 8))
        for n in (*range(-3, 12), 15, 23, 33)
    ]
    rows = [row for row in rows if all(is_representable(number, dtype) for number in row)]
    base, exponent, power = np.array(rows, np.float64).T
    assert_exact(lw.pow(base.astype(dtype), exponent.astype(dtype)), power)


@pytest.mark.parametrize(
    ("name", "arguments", "dtype", "right", "ulp"),
    [
        ("fmod", (1e308, 0.5), "float64", 0.0, 0),
        ("pow", (-0.0, 0.5), "float64", 0.0, 0),
        ("pow", (-math.inf, 0.5), "float64", math.inf, 0),
        ("sinh", (89,), "float32", 2.2448064e38, 1),
        ("erf", (3.9004288,), "float32", 0.99999994, 1),
        ("log", (1e-40,), "float32", -92.10341, 1),
        ("logaddexp", (0, -40), "float64", 4.248354255291589e-18, 3),
        ("log1mexp", (-1e-20,), "float64", -46.051701859880914, 3),
    ],
)
def test_inputs_that_other_libraries_got_wrong(name, arguments, dtype, right, ulp):
    # A Python scalar exponent is where shortcuts such as sqrt for 0.5 break special cases.
    result = getattr(lw, name)(np.array(arguments[:1], dtype), *arguments[1:])
    bits = f"i{result.itemsize}"
    assert abs(int(result.view(bits)[0]) - int(np.array(right, dtype).view(bits))) <= ulp
