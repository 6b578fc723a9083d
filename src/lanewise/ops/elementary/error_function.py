"""The error function, its complement, and the GELU activation that is built on them."""

# Derivative rules name operations that are defined further down.
# mypy: disable-error-code="has-type"

from __future__ import annotations

import math

from lanewise.approx.coefficients.error_function import (
    ERF_END,
    ERF_PIECES,
    ERFC_LAYOUT,
    ERFC_PIECES,
    GELU_SLOPE_PIECES,
    NORMAL_LAYOUT,
    NORMAL_TAIL_PIECES,
    ROUGH_ENDS,
    ROUGH_ERF,
    ROUGH_ERFC,
    ROUGH_NORMAL_TAIL,
)
from lanewise.approx.gaussian import gaussian_tail, locate, times_gaussian
from lanewise.approx.polynomial import polynomial
from lanewise.approx.rough import rough_exp2
from lanewise.graph.expr import Expr
from lanewise.ir.primitives import copysign, fma, greater, lesser, lookup, select
from lanewise.ir.value import Value
from lanewise.ops.definition import op
from lanewise.ops.signatures import FLOATS
from lanewise.types.element import ElementType

__all__ = ["erf", "erfc", "gelu"]


@op(FLOATS, ulp=1, nudged=True, derivative=lambda dy, y, x: dy * _erf_slope(x), typical=(-4, 4))
def erf(x: Value) -> Value:
    """The error function: 2 / sqrt(pi) times the integral of exp(-t^2) from 0 to x."""
    # Eight pieces of equal width. The first is an odd series, which keeps tiny results accurate.
    end = ERF_END[x.type]
    a = lesser(end * 0.999, abs(x))  # Just inside the last piece.
    position = fma(a, 1 / end, 1)  # In [1, 2), so its first three fraction bits tell the piece.
    piece = position.bits >> x.type.fraction_bits - 3
    centre, value, *slope = (lookup(table, piece, x.type) for table in ERF_PIECES[x.type])
    first, h = position < 1.125, a - centre
    return copysign(fma(h, polynomial(select(first, a * a, h), slope), select(first, a, value)), x)


@op(FLOATS, ulp=3, nudged=True, derivative=lambda dy, y, x: -dy * _erf_slope(x), typical=(-4, 4))
def erfc(x: Value) -> Value:
    """1 - erf(x), accurate where that is tiny."""
    a, piece = locate(x, ERFC_LAYOUT[x.type])
    tail = gaussian_tail(1, a, piece, ERFC_PIECES[x.type], rate=1)
    return select(x < 0, 2 - tail, tail)


@op(FLOATS, ulp=3, nudged=True, derivative=lambda dy, y, x: dy * _gelu_slope(x), typical=(-6, 6))
def gelu(x: Value) -> Value:
    """x Phi(x), where Phi is the standard normal distribution function: the exact form of GELU."""
    # gelu(x) = max(x, 0) - |x| Phi(-|x|)
    a, piece = locate(x, NORMAL_LAYOUT[x.type])
    return greater(-0.0, x) - gaussian_tail(a, a, piece, NORMAL_TAIL_PIECES[x.type], rate=0.5)


@erf.narrow
def _(x: Value, element: ElementType) -> Value:
    end, _, _ = ROUGH_ENDS[element]
    a = lesser(end, abs(x))
    piece = fma(a, 7 / end, 2.0**x.type.fraction_bits).bits  # Rounds to the nearest seventh.
    return copysign(a * polynomial(a, [lookup(t, piece, x.type) for t in ROUGH_ERF[element]]), x)


@erfc.narrow
def _(x: Value, element: ElementType) -> Value:
    _, end, _ = ROUGH_ENDS[element]
    tail = rough_exp2(polynomial(lesser(end, abs(x)), ROUGH_ERFC[element]), element)
    return select(x < 0, 2 - tail, tail)


@gelu.narrow
def _(x: Value, element: ElementType) -> Value:
    _, _, end = ROUGH_ENDS[element]
    a = lesser(end, abs(x))
    tail = rough_exp2(polynomial(a, ROUGH_NORMAL_TAIL[element]), element)
    return fma(-a, tail, greater(-0.0, x))


@op(FLOATS, ulp=3, derivative=lambda dy, y, x: -2 * dy * (x * y))
def _erf_slope(x: Value) -> Value:
    """2 exp(-x^2) / sqrt(pi)."""
    return times_gaussian(2 / math.sqrt(math.pi), x, rate=1)


def _gelu_curvature(dy: Expr, y: Expr, x: Expr) -> Expr:
    """dy (2 - x^2) phi(x), in an order that cannot overflow."""
    density = _erf_slope(x * math.sqrt(0.5)) / math.sqrt(8)
    curvature: Expr = dy * (2 * density - x * (x * density))
    return curvature


@op(FLOATS, ulp=8, derivative=_gelu_curvature)
def _gelu_slope(x: Value) -> Value:
    """Phi(x) + x phi(x), whose values at x and -x add up to 1."""
    a, piece = locate(x, NORMAL_LAYOUT[x.type])
    centre, *series = (lookup(table, piece, x.type) for table in GELU_SLOPE_PIECES[x.type])
    tail = times_gaussian(polynomial(a - centre, series), x, rate=0.5)
    return select(x < 0, tail, 1 - tail)
