"""Huber's loss and its smooth form."""

from __future__ import annotations

import math
from typing import Any

from lanewise.ir.primitives import copysign, fma, greater, is_nan, lesser, select, sqrt
from lanewise.ir.value import Value
from lanewise.ops.definition import op
from lanewise.ops.elementary.hypotenuse import hypot
from lanewise.ops.selection import clip, where
from lanewise.ops.signatures import FLOATS
from lanewise.types.element import FLOAT64

__all__ = ["huber", "pseudo_huber"]

_TYPICAL = ((0.1, 2), (-5, 5))


@op(
    FLOATS,
    ulp=4,
    derivative=(
        lambda dy, y, delta, r: dy * where((abs(r) <= delta) | (delta < 0), 0, abs(r) - delta),
        lambda dy, y, delta, r: dy * where(delta < 0, 0, clip(r, -delta, delta)),
    ),
    typical=_TYPICAL,
)
def huber(delta: Value, r: Value) -> Value:
    """r^2 / 2 where |r| <= delta, and delta (|r| - delta / 2) elsewhere. inf if delta < 0."""
    loss = select(abs(r) <= delta, r * 0.5 * r, delta * fma(delta, -0.5, abs(r)))
    return select(delta < 0, math.inf, loss)


@op(
    FLOATS,
    ulp=4,
    derivative=(
        lambda dy, y, delta, r: dy * _slope_by_delta(delta, r),
        lambda dy, y, delta, r: dy * _slope_by_residual(delta, r),
    ),
    typical=_TYPICAL,
)
def pseudo_huber(delta: Value, r: Value) -> Value:
    """delta^2 (sqrt(1 + (r / delta)^2) - 1). inf if delta < 0."""
    # That is |r| min(delta, |r|) / (adjacent + hypotenuse), which neither cancels nor overflows.
    a, d = abs(r).to(FLOAT64), delta.to(FLOAT64)
    adjacent, _, hypotenuse = _triangle(d, a)
    loss = (a / (adjacent + hypotenuse) * lesser(a, d)).to(r.type)
    loss = fma(delta, 0, loss)  # As in SciPy, an infinite delta gives NaN.
    return select(delta < 0, math.inf, select((delta == 0) | (r == 0), 0, loss))


def _triangle(delta: Value, a: Value) -> tuple[Value, Value, Value]:
    """delta, a and their hypotenuse, all over the larger of the two."""
    ratio = select(is_nan(a), a, lesser(a, delta) / greater(a, delta))
    is_near = a <= delta
    return select(is_near, 1, ratio), select(is_near, ratio, 1), sqrt(fma(ratio, ratio, 1))


def _cosine(delta: Any, r: Any) -> Any:
    return delta / hypot(delta, r)


def _mixed_curvature(dy: Any, y: Any, delta: Any, r: Any) -> Any:
    sine = _cosine(r, delta)
    return dy * (sine * sine * sine)


def _curvature_by_residual(dy: Any, y: Any, delta: Any, r: Any) -> Any:
    return _mixed_curvature(dy, y, r, delta)


def _curvature_by_delta(dy: Any, y: Any, delta: Any, r: Any) -> Any:
    cosine, sine = _cosine(delta, r), _cosine(r, delta)
    versine = sine * sine / (1 + cosine)
    return dy * (-(2 + cosine) * versine * versine)


@op(FLOATS, derivative=(_mixed_curvature, _curvature_by_residual))
def _slope_by_residual(delta: Value, r: Value) -> Value:
    slope = copysign(lesser(abs(r), delta) / _triangle(delta, abs(r))[2], r)
    return select((delta <= 0) & ~is_nan(r), 0, slope)


@op(FLOATS, derivative=(_curvature_by_delta, _mixed_curvature))
def _slope_by_delta(delta: Value, r: Value) -> Value:
    a = abs(r).to(FLOAT64)
    adjacent, opposite, hypotenuse = _triangle(delta.to(FLOAT64), a)
    tangent = opposite / (adjacent + hypotenuse)  # Of half the angle.
    slope = (a * (opposite / hypotenuse) * tangent * tangent).to(r.type)
    return select((delta < 0) | (r == 0), 0, slope)
