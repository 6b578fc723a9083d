"""Lowering terms to primitives, for one loop nest.

Views cost nothing here: they only change where the terms below them are read. In a nest over
`(a * b)[1:]`, position i places the product at i + 1, and so reads `a[i + 1]` and `b[i + 1]`.
"""

from __future__ import annotations

from collections.abc import Callable, Container
from functools import lru_cache
from typing import NamedTuple

from lanewise.graph import indexing
from lanewise.graph.indexing import IndexMap, Subscript
from lanewise.graph.operation import Options
from lanewise.graph.terms import (
    ADDRESS,
    Apply,
    Gather,
    Index,
    Input,
    Literal,
    Reshape,
    Scalar,
    Size,
    Term,
    View,
    under_views,
)
from lanewise.ir.node import Node, postorder
from lanewise.ir.primitives import argument, element_address, fetch, gather
from lanewise.ir.value import Value
from lanewise.passes.program import Buffer, Use
from lanewise.types.element import FLOAT64, INT64, ElementType

_LONG_ROW = 16
"""A lookup of whole rows that are this long loads vectors of them."""


class Placed(NamedTuple):
    """A term, and which of its elements each position of the nest needs."""

    term: Term
    subscripts: IndexMap
    is_flat: bool = False
    """Whether there is one subscript, which counts the elements in C order."""

    @property
    def args(self) -> list[Placed]:
        term, index, is_flat = self
        if type(term) is View:
            return [Placed(term.args[0], indexing.compose(term.detail, index))]
        if type(term) is Reshape:
            (arg,) = term.args
            if not is_flat and (split := indexing.splitting(arg.shape, term.shape)):
                return [Placed(arg, indexing.compose(split, index))]
            return [
                Placed(arg, index if is_flat else (indexing.flattened(index, term.shape),), True)
            ]
        if term.is_pointwise or type(term) is Gather:
            return list(map(self._broadcast, term.args[type(term) is Gather :]))
        return []

    def _broadcast(self, arg: Term) -> Placed:
        if not arg.shape or (self.is_flat and is_uniform(arg)):
            return Placed(arg, (Subscript(),) * len(arg.shape))
        if arg.shape == self.term.shape:
            return Placed(arg, self.subscripts, self.is_flat)
        stretch = indexing.broadcasting(arg.shape, len(self.term.shape))
        return Placed(arg, indexing.compose(stretch, self.subscripts))


def whole(term: Term) -> Placed:
    """A term that has the loop nest's shape."""
    return Placed(term, indexing.identity(term.shape))


def is_uniform(term: Term) -> bool:
    return under_views(term).size == 1


class Lowering:
    """Lowers the terms of one stage, and collects the buffers and scalars that they read.

    `buffer_of` gives the number and the buffer of an input, an index, or a term in `stored`, which
    an earlier stage wrote. The stage's own reductions and scans are put in `folded`.
    """

    def __init__(
        self, buffer_of: Callable[[Term], tuple[int, Buffer]], stored: Container[Term]
    ) -> None:
        self.reads: dict[Use, int] = {}
        self.scalars: dict[Term, int] = {}
        self.folded: dict[Term, Value] = {}
        self._buffer_of, self._stored = buffer_of, stored
        self._values: dict[Placed, Value] = {}

    def value(self, placed: Placed, element: ElementType) -> Value:
        """A term as `element`, which is its own type or that type's carrier."""
        if element.carrier is element:
            return self.carried(placed)
        return self._about_to_round(placed).to(element)

    def carried(self, root: Placed) -> Value:
        """A term in its carrier type."""
        args: dict[Placed, list[Placed]] = {}

        def needed(placed: Placed) -> list[Placed]:
            if placed in self._values or placed.term in self._stored:
                return []
            args[placed] = placed.args
            return args[placed]

        for placed in postorder([root], needed):
            if placed not in self._values:
                operands = [self._values[arg] for arg in args.get(placed, ())]
                self._values[placed] = self._lower(placed, operands)
        return self._values[root]

    def _lower(self, placed: Placed, args: list[Value]) -> Value:
        term = placed.term
        if term in self._stored or type(term) in (Input, Index):
            number, buffer = self._buffer_of(term)
            use = Use(number, placed.subscripts, "flat" if placed.is_flat else "element")
            return self._read(use, buffer.type).to(term.type.carrier)
        if term in self.folded:
            return self.folded[term]
        if isinstance(term, Apply):
            if term.name == "cast" and term.args[0].type is term.type:
                args = [self._about_to_round(placed.args[0])]
            return _lowered(term.operation.lowering, term.options, *[arg.node for arg in args])
        if type(term) is Literal:
            return Value(Node("constant", (), term.type.carrier, term.detail))
        if type(term) in (Scalar, Size):
            passed = FLOAT64 if term.type.is_float else INT64
            number = self.scalars.setdefault(term, len(self.scalars))
            return Value(Node("scalar", (), passed, number)).to(term.type.carrier)
        if type(term) is Gather and term.detail == ADDRESS:
            return self._start(under_views(term.args[0]))
        if type(term) is Gather:
            return self._gathered(term, *args)
        if term.is_pointwise or type(term) in (View, Reshape):
            return args[0]
        raise TypeError(f"cannot lower a term of kind {term.name}")

    def _gathered(self, term: Term, index: Value, size: Value) -> Value:
        table, parts = under_views(term.args[0]), term.args[1].args
        start, element = self._start(table), self._buffer_of(table)[1].type
        if any(type(part) is Index and part.shape[-1] >= _LONG_ROW for part in parts):
            found = fetch(element_address(start, index, size, element), element, may_adjoin=True)
        else:
            found = gather(start, index, size, element, table.size)
        return found.to(table.type.carrier)

    def _start(self, table: Term) -> Value:
        return self._read(Use(self._buffer_of(table)[0], (), "address"), INT64)

    def _read(self, use: Use, element: ElementType) -> Value:
        return argument(self.reads.setdefault(use, len(self.reads)), element)

    def _about_to_round(self, placed: Placed) -> Value:
        """A value that will be rounded to its 16-bit type, which may be cheaper or more exact."""
        while type(placed.term) in (View, Reshape) and placed.term not in self._stored:
            (placed,) = placed.args
        term = placed.term
        if (
            isinstance(term, Apply)
            and term.operation.narrow_lowering
            and term not in self._stored
            and term.type.carrier is not term.type
            and all(arg.name in ("input", "cast", "update") for arg in map(under_views, term.args))
        ):
            args = map(self.carried, placed.args)
            return term.operation.narrow_lowering(*args, term.type, **dict(term.options))
        return self.carried(placed)


@lru_cache(maxsize=2048)
def _lowered(lowering: Callable[..., Value], options: Options, *args: Node) -> Value:
    """Cached, since the steps of a Python loop lower to the same nodes."""
    return lowering(*map(Value, args), **dict(options))
