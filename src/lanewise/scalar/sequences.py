"""Ranges, and iterating over and indexing what a function of numbers may read."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from lanewise.graph.expr import OPERATIONS, Expr, apply, operand_type
from lanewise.graph.terms import Literal, address
from lanewise.ir.value import Value
from lanewise.ops.definition import op
from lanewise.ops.signatures import ANY
from lanewise.scalar import values
from lanewise.scalar.errors import Refusal
from lanewise.scalar.terms import Entry, Fetch
from lanewise.scalar.values import Mask, as_term
from lanewise.types.element import BOOL, INT64

MOST_UNROLLED = 512


class Range(NamedTuple):
    """A `range`, and an iterator over one, whose `start` is the next item."""

    start: Any
    stop: Any
    step: Any
    is_natural: bool
    """Whether the items rise from 0 or more."""
    table: Table | None = None
    """If there is one, the items are its rows at these positions."""

    def length(self) -> int | None:
        """The number of items, if all lanes and all calls have the same."""
        if any(type(each) is not int for each in self[:3]):
            return None
        return max(-((self.start - self.stop) // self.step), 0)

    def has_next(self) -> Mask:
        rises = values.truth(self.step > 0)
        below = values.conjunction(rises, values.truth(self.start < self.stop))
        above = values.conjunction(values.negation(rises), values.truth(self.start > self.stop))
        return values.disjunction(below, above)

    def advanced(self) -> tuple[Range, Any]:
        item = self.start if self.table is None else self.table.at(self.start)
        return self._replace(start=self.start + self.step), item

    def iterator(self) -> Range:
        return self

    def items(self) -> tuple[Any, ...]:
        if (count := self.length()) is None or count > MOST_UNROLLED:
            raise Refusal(
                f"this needs a sequence of a constant length, of at most {MOST_UNROLLED}",
                "Loop over a `range` with `for`.",
            )
        positions = range(self.start, self.stop, self.step)
        return tuple(positions if self.table is None else map(self.table.at, positions))

    def reversed(self) -> Range:
        last = self.start - ((self.start - self.stop) // self.step + 1) * self.step
        return Range(last, self.start - self.step, -self.step, is_natural=False)


class Items(NamedTuple):
    """An iterator over a sequence whose length is known. A loop over one is unrolled."""

    rest: tuple[Any, ...]

    def has_next(self) -> Mask:
        return bool(self.rest)

    def advanced(self) -> tuple[Items, Any]:
        return Items(self.rest[1:]), self.rest[0]

    def items(self) -> tuple[Any, ...]:
        return self.rest


class Table(NamedTuple):
    """An array that the function reads, after indices into its first `depth` axes."""

    array: Expr
    depth: int = 0
    position: Any = 0
    """Those indices as one number, in C order."""

    @property
    def shape(self) -> tuple[int, ...]:
        if type(self.array) is not Expr or type(self.depth) is not int:
            raise Refusal("which array this is must not depend on the elements")
        return self.array.shape[self.depth :]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> Any:
        return self.array.type.dtype

    def at(self, index: Any) -> Any:
        position = self.position * self.shape[0] + index
        if self.ndim > 1:
            return Table(self.array, self.depth + 1, position)
        flat = self.array.flat()
        numbers = [as_term(each, INT64) for each in (position, flat.shape[0])]
        entry = Expr(Fetch((address(flat.term), *numbers), flat.type, ()))
        return _entry_of(entry, _indexed_array(flat).sliced(0, slice(1)).reshape(()))

    def iterator(self) -> Range:
        return Range(0, self.shape[0], 1, is_natural=False, table=self)

    def items(self) -> tuple[Any, ...]:
        return self.iterator().items()


@op(ANY)
def _indexed_array(x: Value) -> Value:
    """It has no derivative, so asking for the gradient of a table is an error, and not 0."""
    return x


@op(ANY, derivative=(None, lambda dy, y, entry, first: dy))
def _entry_of(entry: Value, first: Value) -> Value:
    return entry


def adopted(value: Any) -> Any:
    """Something that was read from outside, as a function of numbers holds it."""

    def adopt(leaf: Any) -> Any:
        if type(leaf) is Expr and leaf.ndim:
            return Table(leaf)
        return range_of(leaf.start, leaf.stop, leaf.step) if type(leaf) is range else leaf

    return value if type(value) in (Table, Range) else values.mapped(adopt, value)


def plain(value: Any) -> Any:
    """An argument as a library's function takes it."""
    if type(value) is Table and not value.depth:
        return value.array
    if type(value) in (Table, Range, Items):
        return value.items()
    return tuple(map(plain, value)) if type(value) is tuple else value


def as_index(value: Any) -> Any:
    """An integer as a Python int, or as an `Expr` that promotes like one."""
    if operand_type(values.checked_number(value)).element.is_float:
        raise Refusal("an integer is needed here, not a float", "Convert it with `int`.")
    if type(value) is Expr:
        return Expr(as_term(value, INT64), is_weak=True)
    return int(value)


def range_of(*bounds: Any) -> Range:
    if not 1 <= len(bounds) <= 3:
        raise TypeError(f"range takes one to three arguments, not {len(bounds)}")
    start, stop, step, *_ = map(as_index, (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1))
    is_natural = type(start) is type(step) is int and start >= 0 < step
    return Range(start, stop, step, is_natural)


def item_at(items: tuple[Any, ...], index: Expr) -> Any:
    """`items[index]` for an index that is in range: from a table, or by a chain of choices."""
    if all(isinstance(item, tuple) and len(item) == len(items[0]) for item in items):
        return tuple(item_at(column, index) for column in zip(*items, strict=True))
    like = values.common_type_of(*map(values.checked_number, items))
    entries = [as_term(item, like.element) for item in items]
    if like.element is not BOOL and all(type(entry) is Literal for entry in entries):
        bits = tuple(entry.detail for entry in entries)
        return values.typed(Entry((index.term,), like.element, (), bits), like)
    chosen = Expr(entries[0])
    for position, entry in enumerate(entries[1:], 1):
        chosen = apply(OPERATIONS["where"], (index == position, Expr(entry), chosen))
    return values.typed(chosen.term, like)
