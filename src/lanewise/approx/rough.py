"""Cheaper cores, in float32, for results that are about to be rounded to a 16-bit `element`."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.approx.coefficients.rough import ROUGH_EXP2, ROUGH_EXP2M1, ROUGH_LOG
from lanewise.approx.exponential import LOG2_E
from lanewise.approx.logarithm import log1p_of_small, split_log
from lanewise.approx.polynomial import polynomial
from lanewise.ir.primitives import fma, greater, ldexp, lesser
from lanewise.ir.value import Value
from lanewise.types.element import BFLOAT16, FLOAT32, ElementType
from lanewise.types.encoding import encode

_SHIFTER = 1.5 * 2.0**FLOAT32.fraction_bits


def _split(x: Value, rate: float, shift: int) -> tuple[Value, Value, Value]:
    """n, 2^(n + shift) and r, where rate x = n + r. The power must be a normal number."""
    shifter = _SHIFTER + FLOAT32.bias + shift
    shifted = fma(x, rate, shifter)
    n = shifted - shifter
    return n, (shifted.bits << FLOAT32.fraction_bits).view(FLOAT32), fma(x, rate, -n)


def rough_exp2(x: Value, element: ElementType, rate: float = 1) -> Value:
    """2^(rate x), for an `x` that is NaN or at most 2^15 in magnitude if `element` is bfloat16.

    For float16 the result must be a normal float32.
    """
    n, power, r = _split(x, rate, 0)
    unscaled = polynomial(r, (1, *ROUGH_EXP2[element]))
    return ldexp(unscaled, n) if element is BFLOAT16 else power * unscaled


def rough_exp_factors(
    x: Value, element: ElementType, shift: int, scale: float = 1
) -> tuple[Value, Value]:
    """Two factors of scale e^x, for a `scale` that is a power of two.

    The first is about 2^shift e^x, and must be a normal number. Their product need not be.
    """
    _, power, r = _split(x, LOG2_E, shift)
    return power, polynomial(r, [c * scale * 2.0**-shift for c in (1, *ROUGH_EXP2[element])])


def rough_expm1(x: Value, element: ElementType) -> Value:
    """e^x - 1 for -80 <= x <= 89. It works on half, since 2^n may overflow before the result."""
    _, half, r = _split(x, LOG2_E, -1)
    return 2 * fma(half, r * polynomial(r, ROUGH_EXP2M1[element]), half - 0.5)


def rough_sinh(a: Value, element: ElementType) -> Value:
    """sinh(a) for 0 <= a <= 91, from 2^n and 2^-n times the even and odd parts of 2^r."""
    shift = -4
    _, up, r = _split(a, LOG2_E, shift)
    down = greater(2 * encode(2.0**shift, FLOAT32) - up.bits, 0).view(FLOAT32)
    series = [c * 2.0 ** (-1 - shift) for c in (1, *ROUGH_EXP2M1[element])]
    even, odd = (polynomial(r * r, series[parity::2]) for parity in (0, 1))
    return fma(up - down, even, (up + down) * r * odd)


def rough_softplus_excess(x: Value, element: ElementType) -> Value:
    """ln(1 + e^-|x|)."""
    power, rest = rough_exp_factors(-lesser(100, abs(x)), element, shift=32)
    return log1p_of_small(power * rest).high


def rough_log_to_base(x: Value, constants: Sequence[Sequence[float]], scale: float = 1) -> Value:
    """scale log(x) in the base that `constants` was made for. `scale` is a power of two."""
    offsets, series = ([c * scale for c in numbers] for numbers in constants)
    (whole,), r = split_log(x, [offsets])
    return fma(r, polynomial(r, series), whole)


def rough_log(x: Value, element: ElementType, scale: float = 1) -> Value:
    return rough_log_to_base(x, ROUGH_LOG[element], scale)
