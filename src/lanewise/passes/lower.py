"""Lowering terms to primitives, for one loop nest."""

from __future__ import annotations

from collections.abc import Callable, Container
from typing import NamedTuple

from lanewise.ir.node import Node, postorder
from lanewise.ir.primitives import argument
from lanewise.ir.value import Value
from lanewise.passes.program import Axes, Use
from lanewise.trace.graph import Graph
from lanewise.trace.term import BROADCAST, INPUT, LITERAL, REINDEX, SCALAR, Elementwise, Term
from lanewise.types.element import FLOAT64, INT64, ElementType


class Placed(NamedTuple):
    """A term, and the loop axes that run along its own."""

    term: Term
    axes: Axes

    @property
    def args(self) -> list[Placed]:
        term, axes = self
        if term.operation is REINDEX:
            (arg,) = term.args
            along = dict(zip(term.detail, axes, strict=True))
            return [Placed(arg, tuple(along.get(axis) for axis in range(len(arg.shape))))]
        if term.operation is BROADCAST or isinstance(term.operation, Elementwise):
            return [Placed(arg, axes[len(axes) - len(arg.shape) :]) for arg in term.args]
        return []


class Lowering:
    """Lowers the terms of one stage, and collects the buffers that they read.

    `buffer_of` gives the buffer of an input, an index, or a term in `kept`, which an earlier stage
    wrote in its carrier type. The stage's own reductions and scans are put in `folded`.
    """

    def __init__(
        self, graph: Graph, buffer_of: Callable[[Term], int], kept: Container[Term] = ()
    ) -> None:
        self.reads: dict[Use, int] = {}
        self.folded: dict[Term, Value] = {}
        self._buffer_of, self._kept = buffer_of, kept
        self._scalars = {term: i for i, term in enumerate(graph.scalar_terms)}
        self._values: dict[Placed, Value] = {}

    def stored(self, placed: Placed) -> Value:
        """A term rounded to its own type."""
        return self._about_to_round(placed).to(placed.term.type)

    def carried(self, root: Placed) -> Value:
        """A term in its carrier type."""

        def needed(placed: Placed) -> list[Placed]:
            return [] if placed in self._values or placed.term in self._kept else placed.args

        for placed in postorder([root], needed):
            if placed not in self._values:
                self._values[placed] = self._lower(placed)
        return self._values[root]

    def _lower(self, placed: Placed) -> Value:
        term, operation = placed.term, placed.term.operation
        if term in self._kept:
            return self._read(placed, term.type.carrier)
        if term in self.folded:
            return self.folded[term]
        if operation is LITERAL:
            return Value(Node("constant", (), term.type.carrier, term.detail))
        if operation is SCALAR:
            passed = FLOAT64 if term.type.is_float else INT64
            return Value(Node("scalar", (), passed, self._scalars[term])).to(term.type.carrier)
        args = [self._values[arg] for arg in placed.args]
        if isinstance(operation, Elementwise):
            if _is_cast(term) and term.args[0].type is term.type:
                args = [self._about_to_round(placed.args[0])]
            return operation.lowering(*args, **dict(term.detail))
        return args[0] if args else self._read(placed, term.type).to(term.type.carrier)

    def _read(self, placed: Placed, element: ElementType) -> Value:
        use = Use(self._buffer_of(placed.term), placed.axes)
        return argument(self.reads.setdefault(use, len(self.reads)), element)

    def _about_to_round(self, placed: Placed) -> Value:
        """A value that will be rounded to its 16-bit type, which may be cheaper or more exact."""
        while placed.term.operation in (BROADCAST, REINDEX) and placed.term not in self._kept:
            (placed,) = placed.args
        term, operation = placed.term, placed.term.operation
        if (
            isinstance(operation, Elementwise)
            and operation.narrow_lowering
            and term not in self._kept
            and term.type.carrier is not term.type
            and all(arg.operation is INPUT or _is_cast(arg) for arg in map(under_views, term.args))
        ):
            args = map(self.carried, placed.args)
            return operation.narrow_lowering(*args, term.type, **dict(term.detail))
        return self.carried(placed)


def whole(term: Term) -> Placed:
    """A term that has the loop nest's shape."""
    return Placed(term, tuple(range(len(term.shape))))


def under_views(term: Term) -> Term:
    """The term whose elements `term` only repeats or moves."""
    while term.operation in (BROADCAST, REINDEX):
        (term,) = term.args
    return term


def _is_cast(term: Term) -> bool:
    return term.operation.name == "cast"
