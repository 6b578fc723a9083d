"""Sine, cosine and tangent."""

# Derivative rules name operations that are defined further down.
# mypy: disable-error-code="has-type"

from __future__ import annotations

from collections.abc import Callable

from lanewise.approx.angle import MODERATE, Angle, flip_sign, of_angle, reduce_roughly, sine
from lanewise.approx.coefficients.trigonometric import (
    COT_TAIL,
    ROUGH_COT,
    ROUGH_SIN,
)
from lanewise.approx.double_word import DoubleWord, product_plus
from lanewise.approx.polynomial import polynomial
from lanewise.ir.primitives import fma, greater, rare, select
from lanewise.ir.value import Value
from lanewise.ops.definition import op
from lanewise.ops.signatures import FLOATS
from lanewise.types.element import FLOAT16, FLOAT32, FLOAT64, ElementType
from lanewise.types.encoding import encode

__all__ = ["cos", "sin", "tan"]

# Below this, sin and tan round to x, and cos to 1.
_TINY = {FLOAT32: 2.0**-13, FLOAT64: 2.0**-28}


@op(FLOATS, ulp=1, nudged=True, derivative=lambda dy, y, x: dy * cos(x), typical=(-10, 10))
def sin(x: Value) -> Value:
    """The sine of x, in radians."""
    return _odd_function(sine, x)


@op(FLOATS, ulp=1, nudged=True, derivative=lambda dy, y, x: -dy * sin(x), typical=(-10, 10))
def cos(x: Value) -> Value:
    """The cosine of x, in radians."""
    return of_angle(sine, _magnitude(x), quarter_turns=1)


@op(FLOATS, ulp=1, nudged=True, derivative=lambda dy, y, x: dy * (1 + y * y), typical=(-10, 10))
def tan(x: Value) -> Value:
    """The tangent of x, in radians."""
    return _odd_function(_tangent, x)


@sin.narrow
def _(x: Value, element: ElementType) -> Value:
    return _unless_huge(x, element, _rough_sine(x, element, phase=0), sin(x))


@cos.narrow
def _(x: Value, element: ElementType) -> Value:
    return _unless_huge(x, element, _rough_sine(x, element, phase=0.5), cos(x))


@tan.narrow
def _(x: Value, element: ElementType) -> Value:
    quadrant, r = reduce_roughly(x, quarter_turns=1)
    c = polynomial(r * r, (1, *ROUGH_COT[element]))
    even = quadrant & 1 == 0
    return _unless_huge(x, element, select(even, r, -c) / select(even, c, r), tan(x))


def _rough_sine(x: Value, element: ElementType, phase: float) -> Value:
    """sin(x + phase pi)."""
    half_turns, r = reduce_roughly(x, quarter_turns=2, phase=phase)
    return flip_sign(r * polynomial(r * r, (1, *ROUGH_SIN[element])), half_turns << 31)


def _unless_huge(x: Value, element: ElementType, rough: Value, careful: Value) -> Value:
    return rough if element is FLOAT16 else rare(abs(x) > MODERATE[x.type], careful, rough)


def _magnitude(x: Value) -> Value:
    """|x|, kept from the subnormals, on which CPUs multiply slowly."""
    unsigned = x.bits & (1 << x.type.bits - 1) - 1
    return greater(encode(_TINY[x.type], x.type), unsigned).view(x.type)


def _odd_function(function: Callable[[Angle], Value], x: Value) -> Value:
    """An odd `function` that is the identity on tiny numbers."""
    # The bits that `_magnitude` changed are the sign, and the way back down to a tiny x.
    magnitude = _magnitude(x)
    return (of_angle(function, magnitude).bits + (x.bits - magnitude.bits)).view(x.type)


def _tangent(angle: Angle) -> Value:
    # With c = r cot r, whose series converges quickly, the quadrants hold r / c and -c / r in turn.
    quadrant, (r, low) = angle
    first, *rest = COT_TAIL[r.type]
    square = r * r
    c, c_low = product_plus(square, first, 1)
    c_low = fma(square * square, polynomial(square, rest), c_low)
    low = fma(low, square, low)  # c ignores `low`, and 1 + r^2 more weight makes up for that.

    even = quadrant & 1 == 0
    numerator = DoubleWord(select(even, r, -c), select(even, low, -c_low))
    denominator = DoubleWord(select(even, c, r), select(even, c_low, low))
    inverse = 1 / denominator.rounded()
    ratio = numerator.high * inverse
    residual = fma(-ratio, denominator.high, numerator.high) + numerator.low
    return fma(fma(-ratio, denominator.low, residual), inverse, ratio)
