"""cbrt and exp10."""

from __future__ import annotations

import math

from lanewise.approx import coefficients
from lanewise.approx.double_word import exact_product
from lanewise.approx.exponential import overflow_limit, split_exp, underflow_limit
from lanewise.approx.polynomial import polynomial
from lanewise.ir.primitives import clamp, copysign, exponent, fma, lookup, select, significand
from lanewise.ir.value import Value
from lanewise.ops.definition import op
from lanewise.ops.signatures import FLOATS
from lanewise.types.element import FLOAT64

__all__ = ["cbrt", "exp10"]

_LN_10 = 2.302585092994046


@op(FLOATS, ulp=1, derivative=lambda dy, y, x: dy * _cbrt_slope(x), typical=(-100, 100))
def cbrt(x: Value) -> Value:
    """The real cube root."""
    # |x| = 8^q z, where z = 2^j m and j = e - 3 q is -1, 0 or 1. Modulo 4, j is e + q.
    element, e, m = x.type, exponent(x), significand(x)
    q = fma(e, 1 / 3, 1.5 * 2.0**element.fraction_bits)  # The integer is in the lowest bits.
    scale, step = (lookup(t, (q + e).bits, element) for t in coefficients.roots.CBRT_STEPS[element])
    z, s = m * scale, polynomial(m, coefficients.roots.CBRT_GUESS[element]) * step
    if element is FLOAT64:  # A step of third order takes s closer to z^(-2/3).
        miss = fma(-(z * s), z * s * s, 1)
        s = fma(s * miss, fma(miss, 2 / 9, 1 / 3), s)
    # One step of Newton's method, from a residual that is exact.
    y = z * s
    square = exact_product(y, y)
    y = fma(fma(-square.low, y, fma(-square.high, y, z)), s * (1 / 3), y)
    root = (y.bits + (q.bits << element.fraction_bits)).view(element)
    return select(abs(e) < math.inf, copysign(root, x), x)


@op(FLOATS, derivative=lambda dy, y, x: dy * (-2 / 3 * y / x))
def _cbrt_slope(x: Value) -> Value:
    root: Value = cbrt(x)
    return 1 / 3 / (root * root)


@op(FLOATS, ulp=1, derivative=lambda dy, y, x: dy * (y * _LN_10), typical=(-10, 10))
def exp10(x: Value) -> Value:
    """10 raised to x."""
    x = clamp(x, underflow_limit(x.type) / _LN_10, overflow_limit(x.type) / _LN_10)
    high, low = coefficients.roots.LN_10[x.type]
    product = exact_product(x, high)
    return split_exp(product.high, fma(x, low, product.low)).rounded()
