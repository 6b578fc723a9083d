"""Functions that give one of their operands."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lanewise.graph.context import current, number_type
from lanewise.graph.expr import Expr, operand, operand_type
from lanewise.graph.operation import Typing
from lanewise.ir import primitives
from lanewise.ir.value import Value
from lanewise.ops.definition import composite, op
from lanewise.ops.signatures import ANY
from lanewise.types.element import BOOL
from lanewise.types.promotion import OperandType, Promotion

__all__ = ["clip", "maximum", "minimum", "where"]


def _selection(promotion: Promotion, operands: Sequence[OperandType], options: Any) -> Typing:
    element = promotion.common(operands[1:])
    return (BOOL, element, element), element


def _to_first(dy: Expr, y: Expr, condition: Expr, a: Expr, b: Expr) -> Any:
    return where(condition, dy, 0)


def _to_second(dy: Expr, y: Expr, condition: Expr, a: Expr, b: Expr) -> Any:
    return where(condition, 0, dy)


@op(_selection, derivative=(None, _to_first, _to_second))
def where(condition: Value, a: Value, b: Value) -> Value:
    """a where the condition holds, else b."""
    return primitives.select(condition, a, b)


def _share(dy: Expr, wins: Expr, ties: Expr) -> Any:
    return where(wins, where(ties, dy * 0.5, dy), 0)


@op(
    ANY,
    derivative=(
        lambda dy, y, a, b: _share(dy, ~(a > b), a == b),
        lambda dy, y, a, b: _share(dy, ~(b > a), a == b),
    ),
)
def minimum(a: Value, b: Value) -> Value:
    """The smaller of a and b. NaN is passed on, and -0.0 is below 0.0."""
    return primitives.minimum(a, b) if a.type.is_float else primitives.lesser(a, b)


@op(
    ANY,
    derivative=(
        lambda dy, y, a, b: _share(dy, ~(a < b), a == b),
        lambda dy, y, a, b: _share(dy, ~(b < a), a == b),
    ),
)
def maximum(a: Value, b: Value) -> Value:
    """The larger of a and b. NaN is passed on, and 0.0 is above -0.0."""
    return primitives.maximum(a, b) if a.type.is_float else primitives.greater(a, b)


@op(
    ANY,
    derivative=(
        lambda dy, y, x, low: where(x < low, 0, dy),
        lambda dy, y, x, low: where(x < low, dy, 0),
    ),
)
def _at_least(x: Value, low: Value) -> Value:
    return maximum.operation.lowering(x, low)


@op(
    ANY,
    derivative=(
        lambda dy, y, x, high: where(x > high, 0, dy),
        lambda dy, y, x, high: where(x > high, dy, 0),
    ),
)
def _at_most(x: Value, high: Value) -> Value:
    return minimum.operation.lowering(x, high)


@composite
def clip(x: Any, min: Any = None, max: Any = None) -> Any:
    """`minimum(maximum(x, min), max)`. Either bound may be None."""
    x = operand(x)
    # A Python int beyond the type's range bounds nothing, and is no error.
    if x.type.is_integer and number_type(min) is int and min <= int(x.type.min):
        min = None
    if x.type.is_integer and number_type(max) is int and max >= int(x.type.max):
        max = None
    # All three meet at once: a Python float and an integer x alone would give float64.
    types = [operand_type(each) for each in (x, min, max) if each is not None]
    x = x.to(current().promotion.common(types))
    x = x if min is None else _at_least(x, min)
    return x if max is None else _at_most(x, max)
