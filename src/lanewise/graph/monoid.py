"""Reductions and scans. Each is a monoid, so its elements may be taken in any order."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from lanewise.ir.value import Value
from lanewise.types.element import ElementType

T = TypeVar("T")
State = tuple[Value, ...]
Element = Sequence[Value]
"""The operands at one position, with 16-bit floats as float32."""


class Monoid(ABC):
    """A state that sums up some elements. Subclasses are frozen dataclasses.

    Apart from rounding, `combine` is associative and commutative.
    """

    @property
    @abstractmethod
    def result(self) -> ElementType: ...

    @abstractmethod
    def identity(self) -> State:
        """The state of no elements."""

    @abstractmethod
    def combine(self, earlier: State, later: State) -> State: ...

    def absorb(self, state: State, *elements: Element) -> State:
        """The state with one more element, or with four."""
        return self.combine(state, in_pairs(self.combine, list(map(tuple, elements))))

    def finish(self, state: State) -> Value:
        """The result, in its carrier type."""
        return state[0]

    def is_settled(self, state: State) -> Value | None:
        """Whether no further element can change the state; None if that is not worth asking."""
        return None

    def gradients(self, dy: Any, y: Any, operands: Sequence[Any], over: Over) -> Sequence[Any]:
        """The gradients of the first so many operands, on `Expr`s. The rest have none."""
        return ()

    @property
    def accumulator(self) -> Monoid:
        """Monoids with the same accumulator and operands differ only in `finish`."""
        return self

    @property
    def in_order(self) -> Monoid:
        """The same but quicker, for a loop in which each state absorbs its positions in C order."""
        return self


class Over(NamedTuple):
    """The `detail` of a `Fold` term."""

    monoid: Monoid
    axes: tuple[int, ...]
    """In increasing order. A scan has one."""
    scans: bool = False
    reverse: bool = False

    def __str__(self) -> str:
        return f"{self.monoid}, axes={self.axes}" + ", reverse" * self.reverse


@dataclass(frozen=True)
class _Wrapper(Monoid):
    inner: Monoid

    @property
    def result(self) -> ElementType:
        return self.inner.result

    def finish(self, state: State) -> Value:
        return self.inner.finish(state)

    def identity(self) -> State:
        return self.inner.identity()

    def combine(self, earlier: State, later: State) -> State:
        return self.inner.combine(earlier, later)

    def is_settled(self, state: State) -> Value | None:
        return self.inner.is_settled(state)


@dataclass(frozen=True)
class Merged(_Wrapper):
    """`inner` over elements that are its states: one operand for each of their parts."""


@dataclass(frozen=True)
class Part(_Wrapper):
    """`inner`, unfinished: the result is one part of its state. Parts share one loop."""

    number: int

    @property
    def result(self) -> ElementType:
        return self.identity()[self.number].type

    @property
    def accumulator(self) -> Monoid:
        return self.inner.accumulator

    def absorb(self, state: State, *elements: Element) -> State:
        return self.inner.absorb(state, *elements)

    def finish(self, state: State) -> Value:
        return state[self.number]


@dataclass(frozen=True)
class Gated(_Wrapper):
    """`inner` with one more operand, a bool that is the same all along the axes.

    Where it is false nobody will look at the result, so a loop may skip the work.
    """

    @property
    def accumulator(self) -> Monoid:
        return Gated(self.inner.accumulator)

    def absorb(self, state: State, *elements: Element) -> State:
        return self.inner.absorb(state, *(element[:-1] for element in elements))

    def gradients(self, dy: Any, y: Any, operands: Sequence[Any], over: Over) -> Sequence[Any]:
        return self.inner.gradients(dy, y, operands[:-1], over)


def in_pairs(merge: Callable[[T, T], T], items: Sequence[T]) -> T:
    """A power of two of items, merged as a balanced tree."""
    while len(items) > 1:
        items = list(map(merge, items[::2], items[1::2]))
    return items[0]


def parts(monoid: Monoid) -> list[Monoid]:
    return [Part(monoid, number) for number in range(len(monoid.identity()))]
