"""The length of a plane vector, and the quotients by it that derivatives need."""

# Derivative rules name operations that are defined further down.
# mypy: disable-error-code="has-type"

from __future__ import annotations

import math

from lanewise.approx.interval import is_outside
from lanewise.ir.primitives import fma, greater, lesser, rare, select, sqrt
from lanewise.ir.value import Value, constant
from lanewise.ops.definition import op
from lanewise.ops.signatures import FLOATS

__all__ = ["hypot"]


@op(
    FLOATS,
    ulp=1,
    derivative=(
        lambda dz, z, x, y: dz * _over_norm(x, y),
        lambda dz, z, x, y: dz * _over_norm(y, x),
    ),
    typical=((-10, 10), (-10, 10)),
)
def hypot(x: Value, y: Value) -> Value:
    """sqrt(x^2 + y^2), with no overflow or underflow on the way."""
    total = _sum_of_squares(x, y)
    extreme, scale, inverse = _rescaling(total)
    rescaled = sqrt(_sum_of_squares(x * scale, y * scale)) * inverse
    infinite = (abs(x) == math.inf) | (abs(y) == math.inf)  # Even beside a NaN.
    return rare(extreme, select(infinite, math.inf, rescaled), sqrt(total))


@op(
    FLOATS,
    ulp=3,
    derivative=(
        lambda dz, z, x, y: dz * _over_norm(y, x) * _over_squared_norm(y, x),
        lambda dz, z, x, y: -dz * z * _over_squared_norm(y, x),
    ),
)
def _over_norm(x: Value, y: Value) -> Value:
    """x / sqrt(x^2 + y^2), and 0 at the origin."""
    total = fma(x, x, y * y)
    extreme, scale, _ = _rescaling(total)
    norm = sqrt(_sum_of_squares(x * scale, y * scale))
    rescaled = x * greater(scale, 1) / norm * lesser(scale, 1)  # So that nothing underflows early.
    return rare(extreme, select((x == 0) & (y == 0), x, rescaled), x / sqrt(total))


@op(
    FLOATS,
    ulp=3,
    derivative=(
        lambda dz, z, x, y: dz * (_over_squared_norm(y, x) ** 2 - z * z),
        lambda dz, z, x, y: -2 * dz * z * _over_squared_norm(y, x),
    ),
)
def _over_squared_norm(x: Value, y: Value) -> Value:
    """x / (x^2 + y^2), and 0 at the origin."""
    total = fma(x, x, y * y)
    extreme, scale, _ = _rescaling(total)
    rescaled = x * scale / _sum_of_squares(x * scale, y * scale) * scale
    return rare(extreme, select((x == 0) & (y == 0), x, rescaled), x / total)


def sides(x: Value, y: Value) -> tuple[Value, Value]:
    """The lesser and the greater of |x| and |y|. A NaN ends up in one of them."""
    return lesser(abs(x), abs(y)), greater(abs(y), abs(x))


def _sum_of_squares(x: Value, y: Value) -> Value:
    """x^2 + y^2, of which at most a fifth is rounded twice."""
    # Where the sides are within a factor of 2, use 2 long short + (long - short)^2.
    short, long = sides(x, y)
    least = lesser(long - short, short)
    return fma(long, greater(short + short, long), least * least)


def _rescaling(total: Value) -> tuple[Value, Value, Value]:
    """Whether a sum of squares is out of range, a factor for its sides if so, and its inverse."""
    element = total.type
    extreme = is_outside(total, 64 * float(element.smallest_normal), float(element.max))
    up = 2.0 ** (element.bias * 7 // 10)
    scale = select(total > 1, 1 / up, constant(up, element))
    return extreme, scale, select(total > 1, up, constant(1 / up, element))
