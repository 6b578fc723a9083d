"""The largest and smallest elements, where they are, and whether any or all are true."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lanewise.ir.primitives import greater, is_nan, lesser, rare, select
from lanewise.ir.value import Value, constant
from lanewise.ops.comparison import isnan
from lanewise.ops.reductions.folding import (
    Axis,
    Reduction,
    array,
    axes_of,
    axis_of,
    count,
    positions,
    reduce,
    squeezed,
)
from lanewise.ops.reductions.sums import count_true
from lanewise.ops.selection import where
from lanewise.trace.monoid import Element, Monoid, Over, State, in_pairs
from lanewise.trace.tracer import Tracer
from lanewise.types.element import BOOL, INT32, INT64, ElementType

__all__ = ["all", "any", "argmax", "argmin", "max", "min"]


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

    def is_settled(self, state: State) -> Value | None:
        return None if self.type is not BOOL else state[0] if self.largest else ~state[0]

    def gradients(self, dy: Any, y: Any, operands: Sequence[Any], over: Over) -> Sequence[Any]:
        (x,) = operands
        wins = (x == y) | isnan(x)
        ties = count_true(wins, over.axes, x.type).to(dy.type)
        return (where(wins, dy / ties, 0),)


@dataclass(frozen=True)
class Winner(Monoid):
    """Of (value, position) pairs, the first that is extreme or NaN. The result is its position."""

    extreme: Extreme
    index: ElementType
    """An integer type that holds every position."""

    @property
    def result(self) -> ElementType:
        return self.index

    @property
    def in_order(self) -> Monoid:
        return _WinnerInOrder(self.extreme, self.index)

    def identity(self) -> State:
        # If no element beats this value then all equal it, and the first wins.
        return *self.extreme.identity(), constant(0, self.index)

    def combine(self, earlier: State, later: State) -> State:
        (a, i), (b, j) = earlier, later
        replaces = self._beats(b, a) | (~self._beats(a, b) & (j < i))
        return select(replaces, b, a), select(replaces, j, i)

    def finish(self, state: State) -> Value:
        return state[1]

    def _beats(self, a: Value, b: Value) -> Value:
        low, high = (b, a) if self.extreme.largest else (a, b)
        return ~(high <= low) & ~is_nan(b) if a.type.is_float else low < high


@dataclass(frozen=True)
class _WinnerInOrder(Winner):
    """A tie goes to what came before, so positions are never compared."""

    def absorb(self, state: State, *elements: Element) -> State:
        def better(earlier: State, later: State) -> State:
            replaces = self._beats(later[0], earlier[0])
            return tuple(select(replaces, b, a) for a, b in zip(earlier, later, strict=True))

        def better_number(earlier: State, later: State) -> State:
            (a, i), (b, j) = earlier, later
            pick, replaces = (greater, a < b) if self.extreme.largest else (lesser, b < a)
            return pick(b, a), select(replaces, j, i)

        pairs = list(map(tuple, elements))
        best, position = better(state, in_pairs(better, pairs))
        if best.type.is_float:
            has_nan = in_pairs(Value.__or__, [is_nan(x) for x, _ in pairs])
            usual = better_number(state, in_pairs(better_number, pairs))
            return rare(has_nan, best, usual[0]), rare(has_nan, position, usual[1])
        if best.type.itemsize > 2:
            return best, position
        # Positions fill several times as many registers as these values, which soon stop rising.
        (best,) = self.extreme.absorb(state[:1], *(pair[:1] for pair in pairs))
        return best, rare(self._beats(best, state[0]), position, state[1])

    def is_settled(self, state: State) -> Value | None:
        return self.extreme.is_settled(state[:1])


def _extreme(name: str, x: Any, axis: Axis, keepdims: bool, largest: bool) -> Tracer:
    x = array(name, x)
    axes = axes_of(name, x, axis)
    if not count(x, axes):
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


def _winner(name: str, x: Any, axis: int | None, keepdims: bool, largest: bool) -> Tracer:
    x = array(name, x)
    axes = axes_of(name, x, None) if axis is None else (axis_of(name, x, axis),)
    if not count(x, axes):
        raise ValueError(f"attempt to get {name} of an empty sequence")
    is_narrow = x.type.itemsize <= 4 and count(x, axes) <= INT32.max
    winner = Winner(Extreme(x.type, largest), INT32 if is_narrow else INT64)
    first = reduce(winner, [x, positions(x, axes).to(winner.index)], axes)
    return squeezed(first.to(INT64), axes, keepdims)


@Reduction
def argmax(x: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    """The position of the first largest element, or NaN, along `axis` or in the flat array."""
    return _winner("argmax", x, axis, keepdims, largest=True)


@Reduction
def argmin(x: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    """The position of the first smallest element, or NaN, along `axis` or in the flat array."""
    return _winner("argmin", x, axis, keepdims, largest=False)


def _truth(name: str, x: Any, axis: Axis, keepdims: bool, largest: bool) -> Tracer:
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
