"""Exact functions of a float's representation: frexp, ldexp and nextafter."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from lanewise.graph.context import current
from lanewise.graph.expr import Expr, operand_type
from lanewise.graph.operation import Typing
from lanewise.ir import primitives
from lanewise.ir.primitives import clamp, copysign, exponent, is_nan, select, significand
from lanewise.ir.value import Value, constant
from lanewise.ops.cast import cast
from lanewise.ops.definition import composite, op
from lanewise.ops.signatures import FLOATS
from lanewise.types.element import INT32, ElementType
from lanewise.types.promotion import OperandType, Promotion

__all__ = ["frexp", "ldexp", "nextafter"]


def _float_and_integer(
    promotion: Promotion, operands: Sequence[OperandType], options: Any
) -> Typing:
    x, n = operands
    if n.element.is_float:
        raise TypeError("takes an integer as its exponent")
    element = promotion.floating(promotion.common([x]))
    return (element, n.element), element


@op(_float_and_integer, derivative=(lambda dy, y, x, n: ldexp(dy, n), None))
def ldexp(x: Value, n: Value) -> Value:
    """x 2^n for an integer n, rounded once if it is subnormal."""
    reach = 3 * x.type.bias
    return primitives.ldexp(x, clamp(n.to(x.type), -reach, reach))


def _float_type(*operands: Any) -> ElementType:
    return FLOATS(current().promotion, list(map(operand_type, operands)), {})[1]


@composite
def frexp(x: Any) -> tuple[Expr, Expr]:
    """(m, n) with x = m 2^n and 1/2 <= |m| < 1. n is an int32. 0, inf and NaN give (x, 0)."""
    x = cast(x, _float_type(x))
    return _mantissa(x), _exponent(x)


@op(FLOATS, derivative=lambda dy, y, x: ldexp(dy, -_exponent(x)))
def _mantissa(x: Value) -> Value:
    return select(abs(exponent(x)) < math.inf, copysign(significand(x) * 0.5, x), x)


@op(lambda promotion, operands, options: ([operands[0].element], INT32))
def _exponent(x: Value) -> Value:
    return select(abs(exponent(x)) < math.inf, exponent(x) + 1, 0).to(INT32)


@composite
def nextafter(x: Any, towards: Any) -> Any:
    """The float that follows x in the direction of `towards`, or `towards` if they are equal."""
    return _next(x, towards, element=_float_type(x, towards))


@op(FLOATS, derivative=(lambda dy, y, x, towards, element: dy, None))
def _next(x: Value, towards: Value, *, element: ElementType) -> Value:
    bits = x.to(element).bits
    x, towards = (each.to(element).to(x.type) for each in (x, towards))
    # Magnitudes count as their bits do.
    step = select((towards > x) ^ (x < 0), constant(1, bits.type), -1)
    moved = (select(x == 0, 1, bits + step)).view(element).to(x.type)
    result = select(x == towards, towards, select(x == 0, copysign(moved, towards), moved))
    return select(is_nan(x) | is_nan(towards), x + towards, result)
