"""Gradients of terms, and the two functions that steer them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lanewise.graph.expr import Expr
from lanewise.graph.operation import Typing
from lanewise.graph.terms import Term, broadcast, literal
from lanewise.ir.value import Value
from lanewise.ops.definition import op
from lanewise.ops.reductions import extremes, sums
from lanewise.ops.signatures import ANY
from lanewise.passes.differentiate import pull_back
from lanewise.types.element import BOOL
from lanewise.types.promotion import PYTHON_SCALAR, OperandType, Promotion

__all__ = ["stop_gradient", "straight_through"]


@op(ANY, derivative=(None,))
def stop_gradient(x: Value) -> Value:
    """x, with no gradient passing back through it."""
    return x


def _as_value(promotion: Promotion, operands: Sequence[OperandType], options: Any) -> Typing:
    value, x = operands
    if value.element.is_float and value.strength != PYTHON_SCALAR:
        return (value.element, x.element), value.element
    return ANY(promotion, operands, options)


@op(_as_value, derivative=(None, lambda dy, y, value, x: dy))
def straight_through(value: Value, x: Value) -> Value:
    """Exactly `value`, whose whole gradient goes to x instead."""
    return value


def gradients(seeds: Sequence[tuple[Term, Expr]], sources: Sequence[Term]) -> list[Expr]:
    """The gradient of each source, with its shape and type, given those of some results."""
    found = pull_back(seeds, sources, _Sums())
    return [
        filled(0, source) if gradient is None else gradient.to(source.type)
        for source, gradient in zip(sources, found, strict=True)
    ]


class _Sums:
    def total(self, x: Expr, axes: tuple[int, ...]) -> Expr:
        total: Expr = (extremes.any if x.type is BOOL else sums.sum)(x, axes, keepdims=True)
        return total

    def running(self, x: Expr, axis: int, reverse: bool) -> Expr:
        running: Expr = sums.cumsum(x, axis, reverse=reverse)
        return running.to(x.type)


def filled(number: int, like: Term) -> Expr:
    return Expr(broadcast(literal(number, like.type), like.shape))
