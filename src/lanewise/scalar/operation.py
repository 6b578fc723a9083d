"""A `Function` as an element-wise operation, of which each result is an application."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, lru_cache, partial
from typing import Any

from lanewise.graph.expr import Expr, apply
from lanewise.graph.operation import Elementwise, Typing
from lanewise.ir.node import Node
from lanewise.ir.value import Value
from lanewise.scalar.tangents import jacobian
from lanewise.scalar.terms import Function
from lanewise.types.promotion import OperandType, Promotion


def applied(function: Function, result: int, operands: Sequence[Expr]) -> Expr:
    """One result of `function` for each element of the broadcast `operands`."""
    options = (("function", function), ("result", result))
    return Expr(apply(_of_arity(len(operands)).operation, operands, options).term)


class _Vectorized:
    def __init__(self, arity: int) -> None:
        self.arity = arity
        rules = tuple(partial(_gradient, position) for position in range(arity))
        self.operation = Elementwise("vectorized", _signature, _lowering, rules, owner=self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _of_arity, (self.arity,)


@cache
def _of_arity(arity: int) -> _Vectorized:
    return _Vectorized(arity)


def _signature(promotion: Promotion, operands: Sequence[OperandType], options: Any) -> Typing:
    function = options["function"]
    return function.parameters, function.graph.outputs[options["result"]].type


def _lowering(*operands: Value, function: Function, result: int) -> Value:
    return _results(function, *(operand.node for operand in operands))[result]


@lru_cache(maxsize=16)
def _results(function: Function, *operands: Node) -> list[Value]:
    return function.lowered(list(map(Value, operands)))


def _gradient(
    position: int, dy: Expr, y: Expr, *operands: Expr, function: Function, result: int
) -> Expr | None:
    derived, slopes = jacobian(function)
    slope = slopes.get((result, position))
    return None if slope is None else dy * applied(derived, slope, operands)
