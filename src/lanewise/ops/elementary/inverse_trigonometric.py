"""Inverse sine, cosine and tangent."""

from __future__ import annotations

import math

from lanewise.approx.coefficients.inverse_trigonometric import (
    ASIN_TAIL,
    ATAN_CENTRES,
    ATAN_TAIL_TO_HALF,
    ATAN_TAIL_TO_QUARTER,
    QUARTER_PI,
    ROUGH_ACOS,
    ROUGH_ASIN,
    ROUGH_ATAN,
)
from lanewise.approx.coefficients.trigonometric import HALF_PI
from lanewise.approx.double_word import ordered_sum
from lanewise.approx.interval import is_outside
from lanewise.approx.polynomial import polynomial
from lanewise.approx.reciprocal import rough_reciprocal
from lanewise.ir.primitives import clamp, copysign, fma, greater, lesser, lookup, rare, select, sqrt
from lanewise.ir.value import Operand, Value, constant
from lanewise.ops.definition import op
from lanewise.ops.elementary.hypotenuse import _over_squared_norm, sides
from lanewise.ops.signatures import FLOATS
from lanewise.types.element import ElementType

__all__ = ["acos", "arccos", "arcsin", "arctan", "arctan2", "asin", "atan", "atan2"]


@op(
    FLOATS,
    ulp=1,
    nudged=True,
    derivative=lambda dy, y, x: dy / ((1 - x) * (1 + x)) ** 0.5,
    typical=(-1, 1),
    aliases=("arcsin",),
)
def asin(x: Value) -> Value:
    """The inverse sine of x, in [-pi/2, pi/2]."""
    # Past 1/2, asin|x| = pi/2 - 2 asin(chord / 2), where chord = sqrt(2 - 2|x|).
    far, chord_squared, square = _fold_at_half(x)
    high, low, _ = HALF_PI[x.type]
    chord = sqrt(chord_squared)
    leading = high - chord
    missed = _root_minus(chord_squared, high - leading, -low)
    tail = _asin_tail(select(far, chord, x), square, select(far, missed, 0))
    return copysign(select(far, leading - tail, x + tail), x)


@op(
    FLOATS,
    ulp=1,
    nudged=True,
    derivative=lambda dy, y, x: -dy / ((1 - x) * (1 + x)) ** 0.5,
    typical=(-1, 1),
    aliases=("arccos",),
)
def acos(x: Value) -> Value:
    """The inverse cosine of x, in [0, pi]."""
    # With chord as in asin, this is 2 asin(chord / 2) above 1/2, pi minus that below -1/2,
    # and pi/2 - asin(x) between.
    far, chord_squared, square = _fold_at_half(x)
    high, low, _ = HALF_PI[x.type]
    base = select(far, high - copysign(high, x), high)
    step = select(far, copysign(sqrt(chord_squared), x), -x)
    leading = base + step
    taken = leading - base
    missed = select(far, _root_minus(chord_squared, taken, 0), step - taken)
    return leading + _asin_tail(step, square, fma(base, low / high, missed))


@asin.narrow
def _(x: Value, element: ElementType) -> Value:
    far, chord_squared, square = _fold_at_half(x)
    angle = select(far, sqrt(chord_squared), x) * polynomial(square, (1, *ROUGH_ASIN[element]))
    return copysign(select(far, math.pi / 2 - angle, angle), x)


@acos.narrow
def _(x: Value, element: ElementType) -> Value:
    angle = sqrt(1 - abs(x)) * polynomial(abs(x), ROUGH_ACOS[element])
    return select(x < 0, math.pi - angle, angle)


def _fold_at_half(x: Value) -> tuple[Value, Value, Value]:
    """Whether |x| > 1/2, 2 - 2|x|, and the square of the series' argument."""
    far = abs(x) > 0.5
    chord_squared = fma(abs(x), -2, 2)
    return far, chord_squared, select(far, chord_squared * 0.25, x * x)


def _root_minus(square: Value, estimate: Value, plus: Operand) -> Value:
    """What `estimate` lacks of the nearer square root of `square`, added to `plus`."""
    return fma(fma(-estimate, estimate, square), rough_reciprocal(estimate, 0.5), plus)


def _asin_tail(step: Value, square: Value, plus: Value) -> Value:
    return fma(step * square, polynomial(square, ASIN_TAIL[step.type]), plus)


@op(
    FLOATS,
    ulp=1,
    nudged=True,
    derivative=lambda dy, y, x: dy * _over_squared_norm(1, x),
    typical=(-10, 10),
    aliases=("arctan",),
)
def atan(x: Value) -> Value:
    """The inverse tangent of x, in [-pi/2, pi/2]."""
    # atan(a) = atan(c) + atan(t), with t = (a - c) / (1 + a c) and a centre c that keeps t small.
    a = lesser(2.0**60, abs(x))
    half_binade = clamp(a, 0.1875, 2).bits >> x.type.fraction_bits - 1
    c, angle = (lookup(table, half_binade, x.type) for table in ATAN_CENTRES[x.type])
    t = (a - c) / fma(a, c, 1)
    square = t * t
    return copysign(angle + fma(t * square, polynomial(square, ATAN_TAIL_TO_QUARTER[x.type]), t), x)


@op(
    FLOATS,
    ulp=1,
    derivative=(
        lambda dz, z, y, x: dz * _over_squared_norm(x, y),
        lambda dz, z, y, x: -dz * _over_squared_norm(y, x),
    ),
    typical=((-10, 10), (-10, 10)),
    aliases=("arctan2",),
)
def atan2(y: Value, x: Value) -> Value:
    """The angle of the point (x, y) from the positive x axis, in [-pi, pi]."""
    # Turn the point onto the nearest axis or diagonal, which leaves a slope t of at most 1/2.
    short, long = _in_safe_range(*sides(x, y))
    diagonal = short + short > long
    rise = select(diagonal, short - long, short)
    run = ordered_sum(long, select(diagonal, short, 0))
    t = rise / run.high
    residual = fma(-t, run.low, fma(-t, run.high, rise))

    # The angle's magnitude is |k pi / 4 + atan(t)|.
    side = copysign(2, x)
    k = select(abs(y) > abs(x), -side, side - 2)
    k = select(diagonal, k + 1, k)
    quarter_high, quarter_low = QUARTER_PI[x.type]
    high, low = ordered_sum(k * quarter_high, t)
    # 0.9 stands for the derivative of atan, which is between 0.8 and 1.
    low = fma(k, quarter_low, fma(residual, rough_reciprocal(run.high, 0.9), low))
    square = t * t
    return copysign(high + fma(t * square, polynomial(square, ATAN_TAIL_TO_HALF[x.type]), low), y)


@atan2.narrow
def _(y: Value, x: Value, element: ElementType) -> Value:
    short, long = sides(x, y)
    long = greater(2.0**-140, long)  # Less than any 16-bit number, so this changes only 0 / 0.
    t = select(short == long, 1, short / long)
    angle = t * polynomial(t * t, (1, *ROUGH_ATAN[element]))
    angle = select(abs(y) > abs(x), math.pi / 2 - angle, angle)
    return copysign(select(x.bits < 0, math.pi - angle, angle), y)


def _in_safe_range(short: Value, long: Value) -> tuple[Value, Value]:
    """Sides in the same ratio, the longer far from 0 and from overflow.

    The ratio of two zeros counts as 0, and that of two infinities as 1.
    """
    bias = long.type.bias
    extreme = is_outside(long, 2.0 ** -(bias // 2), 2.0 ** (bias - 3))
    scale = select(long > 1, 1 / 16, constant(2.0 ** (bias * 3 // 4), long.type))
    no_ratio = (long == 0) | (long == math.inf)
    limit = select(short == math.inf, 1, short * 0)
    return (
        rare(extreme, select(no_ratio, limit, short * scale), short),
        rare(extreme, select(no_ratio, 1, long * scale), long),
    )


arccos, arcsin, arctan, arctan2 = acos, asin, atan, atan2
