"""The exact remainder of one float by another, in a fixed number of steps."""

from __future__ import annotations

import math

from lanewise.ir.primitives import (
    exponent,
    floor,
    fma,
    ldexp,
    lesser,
    rare,
    rint,
    select,
    significand,
    trunc,
)
from lanewise.ir.value import Value
from lanewise.types.element import FLOAT32, FLOAT64

# After this many squarings, a power of two that is an ordinary whole number spans any exponent gap.
_SQUARINGS = {FLOAT32: 4, FLOAT64: 6}


def modulo(a: Value, b: Value) -> Value:
    """a - b floor(a / b) without rounding, for a and b that are not negative."""
    whole = trunc(a / b)  # Rounding can make it one too large.
    near = _lifted(fma(-whole, lesser(float(b.type.max), b), a), b)
    far = select((a == math.inf) | (b == 0), math.nan, _modulo_by_squaring(a, b))
    return rare(whole >= 2.0 ** (a.type.fraction_bits + 1), far, near)


def _modulo_by_squaring(a: Value, b: Value) -> Value:
    """With a = n 2^gap and b = m in units of b's last place, this is n (2^gap mod m) mod m."""
    f = a.type.fraction_bits
    n, m = significand(a) * 2.0**f, significand(b) * 2.0**f
    gap = exponent(a) - exponent(b)
    inverse = 1 / m

    def reduced(u: Value) -> Value:
        """A number congruent to a small multiple u of m, and at most about m / 2 in magnitude."""
        return fma(-rint(u * inverse), m, u)

    def product(u: Value, v: Value) -> Value:
        """A number congruent to u v and under m in magnitude, for reduced u and v."""
        high = u * v
        return fma(-rint(high / m), m, high) + fma(u, v, -high)

    squarings = _SQUARINGS[a.type]
    power = ldexp(1.0, floor(gap * 2.0**-squarings))
    gap_bits = (gap + 2.0**f).bits
    for bit in reversed(range(squarings)):
        square = product(power, power)
        power = reduced(select(gap_bits & 1 << bit == 0, square, square + square))
    return ldexp(_lifted(product(power, reduced(n)), m), exponent(b) - f)


def _lifted(residue: Value, modulus: Value) -> Value:
    return select(residue < 0, residue + modulus, residue)
