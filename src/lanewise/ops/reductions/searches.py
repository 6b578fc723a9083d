"""Where the largest and smallest elements are."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from lanewise.graph.expr import Expr
from lanewise.graph.monoid import Element, Monoid, State, in_pairs
from lanewise.ir.primitives import greater, is_nan, lesser, rare, select
from lanewise.ir.value import Value, constant
from lanewise.ops.reductions.extremes import Extreme
from lanewise.ops.reductions.folding import (
    Reduction,
    array,
    axes_of,
    axis_of,
    counter_type,
    is_empty,
    positions,
    reduce,
    squeezed,
)
from lanewise.types.element import BOOL, INT64, ElementType

__all__ = ["argmax", "argmin"]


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


@dataclass(frozen=True)
class _FirstTrue(Monoid):
    """Of (bool, position) pairs, the first true one's position, or else 0."""

    index: ElementType
    is_in_order: bool = False

    @property
    def result(self) -> ElementType:
        return self.index

    @property
    def in_order(self) -> Monoid:
        return _FirstTrue(self.index, is_in_order=True)

    def identity(self) -> State:
        return (constant(int(self.index.max), self.index),)

    def combine(self, earlier: State, later: State) -> State:
        return (lesser(earlier[0], later[0]),)

    def absorb(self, state: State, *elements: Element) -> State:
        (first,), (none,) = state, self.identity()
        found = in_pairs(lesser, [select(holds, position, none) for holds, position in elements])
        may_win = in_pairs(Value.__or__, [holds for holds, _ in elements])
        may_win &= first == none if self.is_in_order else True
        return (rare(may_win, lesser(first, found), first),)

    def is_settled(self, state: State) -> Value | None:
        return state[0] != self.identity()[0] if self.is_in_order else None

    def finish(self, state: State) -> Value:
        return select(state[0] == self.identity()[0], 0, state[0])


def _winner(name: str, x: Any, axis: int | None, keepdims: bool, largest: bool) -> Expr:
    x = array(name, x)
    axes = axes_of(name, x, None) if axis is None else (axis_of(name, x, axis),)
    if is_empty(x, axes):
        raise ValueError(f"attempt to get {name} of an empty sequence")
    index = counter_type(x, axes, x.type)
    monoid: Monoid = Winner(Extreme(x.type, largest), index)
    if x.type is BOOL:
        monoid, x = _FirstTrue(index), x if largest else ~x
    first = reduce(monoid, [x, positions(x, axes).to(index)], axes)
    return squeezed(first.to(INT64), axes, keepdims)


@Reduction
def argmax(x: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    """The position of the first largest element, or NaN, along `axis` or in the flat array."""
    return _winner("argmax", x, axis, keepdims, largest=True)


@Reduction
def argmin(x: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    """The position of the first smallest element, or NaN, along `axis` or in the flat array."""
    return _winner("argmin", x, axis, keepdims, largest=False)
