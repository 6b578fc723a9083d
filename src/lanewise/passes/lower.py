"""Lowering terms to primitives, for one loop nest."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from lanewise.ir.node import Node, postorder
from lanewise.ir.primitives import argument
from lanewise.ir.value import Value
from lanewise.passes.program import Axes, Use
from lanewise.trace.graph import Graph
from lanewise.trace.term import BROADCAST, INPUT, LITERAL, REINDEX, SCALAR, Elementwise, Term
from lanewise.types.element import FLOAT64, INT64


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

    `buffer_of` gives the buffer that holds a term which is not computed lane by lane.
    """

    def __init__(self, graph: Graph, buffer_of: Callable[[Term], int]) -> None:
        self.reads: dict[Use, int] = {}
        self._buffer_of = buffer_of
        self._scalars = {term: i for i, term in enumerate(graph.scalar_terms)}
        self._values: dict[Placed, Value] = {}

    def carried(self, term: Term) -> Value:
        """`term`, whose shape is the loop nest's, in its carrier type."""
        return self._carried(_whole(term))

    def stored(self, term: Term) -> Value:
        """`term`, whose shape is the loop nest's, rounded to its own type."""
        return self._about_to_round(_whole(term)).to(term.type)

    def _carried(self, root: Placed) -> Value:
        for placed in postorder([root], lambda p: () if p in self._values else p.args):
            if placed not in self._values:
                self._values[placed] = self._lower(placed)
        return self._values[root]

    def _lower(self, placed: Placed) -> Value:
        term, operation = placed.term, placed.term.operation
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
        if args:
            return args[0]
        use = Use(self._buffer_of(term), placed.axes)
        position = self.reads.setdefault(use, len(self.reads))
        return argument(position, term.type).to(term.type.carrier)

    def _about_to_round(self, placed: Placed) -> Value:
        """A value that will be rounded to its 16-bit type, which may be cheaper or more exact."""
        while placed.term.operation in (BROADCAST, REINDEX):
            (placed,) = placed.args
        term, operation = placed.term, placed.term.operation
        if (
            isinstance(operation, Elementwise)
            and operation.narrow_lowering
            and term.type.carrier is not term.type
            and all(arg.operation is INPUT or _is_cast(arg) for arg in term.args)
        ):
            args = map(self._carried, placed.args)
            return operation.narrow_lowering(*args, term.type, **dict(term.detail))
        return self._carried(placed)


def _whole(term: Term) -> Placed:
    return Placed(term, tuple(range(len(term.shape))))


def _is_cast(term: Term) -> bool:
    return term.operation.name == "cast"
