"""The largest and smallest elements, and whether any or all are true."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lanewise.graph.expr import Expr
from lanewise.graph.monoid import Element, Monoid, Over, State, in_pairs
from lanewise.ir.primitives import greater, is_nan, lesser, select
from lanewise.ir.value import Value, constant
from lanewise.ops.comparison import isnan
from lanewise.ops.reductions.folding import (
    Axis,
    Reduction,
    array,
    axes_of,
    is_empty,
    reduce,
    squeezed,
)
from lanewise.ops.reductions.sums import count_true
from lanewise.ops.selection import where
from lanewise.types.element import BOOL, ElementType

__all__ = ["all", "any", "max", "min"]


@dataclass(frozen=True)
class Extreme(Monoid):
    """The largest element, or the smallest. NaN is passed on, and -0.0 is below 0.0."""

    type: ElementType
    largest: bool

    @property
    def result(self) -> ElementType:
        return self.type

    def identity(self) -> State:
        if self.type.is_float:
            return (constant(-math.inf if self.largest else math.inf, self.type.carrier),)
        return (constant(int(self.type.min if self.largest else self.type.max), self.type),)

    def combine(self, earlier: State, later: State) -> State:
        return self.absorb(earlier, later)

    def absorb(self, state: State, *elements: Element) -> State:
        values = [x for (x,) in elements]
        if self.type is BOOL:
            merge = Value.__or__ if self.largest else Value.__and__
            return (merge(state[0], in_pairs(merge, values)),)
        # These keep a NaN only as their second operand, which the state is.
        pick = greater if self.largest else lesser
        best = pick(in_pairs(pick, values), state[0])
        if not self.type.is_float:
            return (best,)
        # The largest has a minus sign only if all have, and the smallest if any has.
        bits, magnitude = [x.bits for x in (*values, *state)], int(best.bits.type.max)
        if self.largest:
            signed = best.bits & (functools.reduce(Value.__and__, bits) | magnitude)
        else:
            signed = best.bits | (functools.reduce(Value.__or__, bits) & ~magnitude)
        has_nan = in_pairs(Value.__or__, list(map(is_nan, values)))
        return (select(has_nan, math.nan, signed.view(best.type)),)

    def finish(self, state: State) -> Value:
        # A NaN may have taken the sign of a later element, and a format stores that bit.
        (best,) = state
        return select(is_nan(best), math.nan, best) if self.type.is_float else best

    def is_settled(self, state: State) -> Value | None:
        return None if self.type is not BOOL else state[0] if self.largest else ~state[0]

    def gradients(self, dy: Any, y: Any, operands: Sequence[Any], over: Over) -> Sequence[Any]:
        (x,) = operands
        wins = (x == y) | isnan(x)
        ties = count_true(wins, over.axes, x.type).to(dy.type)
        return (where(wins, dy / ties, 0),)


def _extreme(name: str, x: Any, axis: Axis, keepdims: bool, largest: bool) -> Expr:
    x = array(name, x)
    axes = axes_of(name, x, axis)
    if is_empty(x, axes):
        operation = "maximum" if largest else "minimum"
        raise ValueError(
            f"zero-size array to reduction operation {operation} which has no identity"
        )
    return squeezed(reduce(Extreme(x.type, largest), [x], axes), axes, keepdims)


@Reduction
def max(x: Any, axis: Axis = None, *, keepdims: bool = False) -> Any:
    """The largest element over `axis`. NaN is passed on."""
    return _extreme("max", x, axis, keepdims, largest=True)


@Reduction
def min(x: Any, axis: Axis = None, *, keepdims: bool = False) -> Any:
    """The smallest element over `axis`. NaN is passed on."""
    return _extreme("min", x, axis, keepdims, largest=False)


def _truth(name: str, x: Any, axis: Axis, keepdims: bool, largest: bool) -> Expr:
    x = array(name, x).to(BOOL)
    axes = axes_of(name, x, axis)
    return squeezed(reduce(Extreme(BOOL, largest), [x], axes), axes, keepdims)


@Reduction
def any(x: Any, axis: Axis = None, *, keepdims: bool = False) -> Any:
    """Whether any element over `axis` is non-zero. It stops at the first that is."""
    return _truth("any", x, axis, keepdims, largest=True)


@Reduction
def all(x: Any, axis: Axis = None, *, keepdims: bool = False) -> Any:
    """Whether every element over `axis` is non-zero. It stops at the first that is not."""
    return _truth("all", x, axis, keepdims, largest=False)
