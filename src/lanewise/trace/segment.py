"""A segment: one graph as a step of a tape. A trace has several if Python needed a value."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from lanewise.graph.graph import Graph
from lanewise.graph.indexing import Shape
from lanewise.graph.terms import Input, Literal, Scalar, Size, Term
from lanewise.runtime.entries.arrays import Signature, free_lengths, pattern_words
from lanewise.runtime.entries.segment import (
    AS_BOOL,
    AS_FLOAT,
    AS_INTEGER,
    MAX_SCALED,
    Allocation,
    Record,
)
from lanewise.runtime.native import native
from lanewise.runtime.pool import per_unit
from lanewise.runtime.recycling import RECYCLED_BYTES
from lanewise.runtime.words import Words, counted, owner
from lanewise.schedule.plan import Plan
from lanewise.trace.values import is_same

if TYPE_CHECKING:
    from lanewise.trace.library import Library

_MAX_RECORDS = 32
_HOW = {"float": AS_FLOAT, "int": AS_INTEGER, "uint": AS_INTEGER, "bool": AS_BOOL}


@dataclass(frozen=True, eq=False)
class Segment:
    """It takes its arrays and the numbers that vary, and gives None, a result, or a tuple."""

    library: Library
    graph: Graph
    shapes: tuple[Shape, ...]
    """Of the arrays that it was traced on. The tape's guards say which lengths may change."""
    numbers: tuple[Any, ...]
    """For each `Scalar`, its value, or None if it is an argument."""
    are_scalars: tuple[bool, ...]
    """For each new output, whether it is a NumPy scalar and not an array."""

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Segment)
            and (self.library, self.graph, self.shapes)
            == (other.library, other.graph, other.shapes)
            and is_same((self.numbers, self.are_scalars), (other.numbers, other.are_scalars))
        )

    def __hash__(self) -> int:
        return hash(self.graph)

    def __call__(self, *operands: Any) -> Any:
        arrays = operands[: len(self.shapes)]
        given = iter(operands[len(self.shapes) :])
        numbers = [next(given) if number is None else number for number in self.numbers]
        outputs = self.library.evaluate(self.graph_for(arrays), arrays, numbers)
        results = [
            x[()] if scalar else x for x, scalar in zip(outputs, self.are_scalars, strict=True)
        ]
        return tuple(results) if len(results) > 1 else results[0] if results else None

    def graph_for(self, arrays: Sequence[Any]) -> Graph:
        shapes = tuple([self.library.shape(array) for array in arrays])
        return self.graph if shapes == self.shapes else resized(self.graph, self.shapes, shapes)


@lru_cache(maxsize=256)
def resized(graph: Graph, old: tuple[Shape, ...], new: tuple[Shape, ...]) -> Graph:
    lengths = dict(zip(sum(old, ()), sum(new, ()), strict=True))

    def resized(shape: Shape) -> Shape:
        return tuple([lengths.get(length, length) for length in shape])

    def rule(term: Term, args: tuple[Term, ...]) -> Term:
        detail = resized(term.detail) if type(term) is Size else term.detail
        return type(term)(args, term.type, resized(term.shape), detail)

    return graph.rewritten(rule)


def compiled_runner(segment: Segment) -> Callable[..., Any]:
    """The same as a built-in function on NumPy arrays, which enters Python only to plan."""
    records = _Records(segment)
    return native().bind("run_segment", (records.table, records.run_and_record))


class _Records:
    def __init__(self, segment: Segment) -> None:
        self._segment = segment
        self._records: list[Words] = []
        self.table = [owner(counted([]))]

    def run_and_record(self, *operands: Any) -> Any:
        segment = self._segment
        result, arrays = segment(*operands), operands[: len(segment.shapes)]
        graph = segment.graph_for(arrays)
        plan = segment.library.plan(graph, arrays)
        if not any(layout.nbytes in RECYCLED_BYTES for layout in plan.allocations):
            record = Words(self._record(graph, plan, list(map(Signature.of, arrays))))
            self._records = [record, *self._records[: _MAX_RECORDS - 1]]
            self.table[0] = owner(counted(self._records))
        return result

    def _record(self, graph: Graph, plan: Plan, signatures: Sequence[Signature]) -> Record:
        segment = self._segment
        unit = _per_unit(graph, plan, signatures)
        free = free_lengths(signatures) if unit else {}
        bound: set[int] = set()
        patterns = [pattern_words(each.pattern(free, bound)) for each in signatures]
        allocations = []
        for (element, shape, strides), is_scalar in zip(
            plan.allocations, (*segment.are_scalars, False), strict=False
        ):
            lengths, steps = (0, 0) if unit else (Words(shape), Words(strides))
            allocations.append(
                Words(Allocation(id(element.dtype), len(shape), lengths, steps, is_scalar))
            )
        varying = [i for i, number in enumerate(segment.numbers) if number is None]
        arguments = {number: position for position, number in enumerate(varying, len(signatures))}
        patches = [
            Words([word, arguments[term.detail], _HOW[term.type.kind]])
            for word, term in enumerate(plan.scalars)
            if type(term) is Scalar and term.detail in arguments
        ]
        template = plan.packed([0 if number is None else number for number in segment.numbers])
        return Record(
            counted(patterns),
            next(i for i, each in enumerate(signatures) if each.shape) if unit else -1,
            counted(allocations),
            len(segment.are_scalars),
            Words([len(plan.places), *(word for place in plan.places for word in place)]),
            counted(memoryview(template).cast("q").tolist()),
            counted(patches),
            unit or plan.executable.table,
        )


def _per_unit(graph: Graph, plan: Plan, signatures: Sequence[Signature]) -> Words | None:
    """The executable for one element, if the call would be the same loop at every size."""
    shapes = {each.shape for each in signatures if each.shape}
    is_one_loop = (
        len(shapes) == 1
        and all(each.is_dense for each in signatures)
        and all(term.shape in shapes and 1 < term.size <= MAX_SCALED for term in graph.outputs)
        and all(term.is_pointwise or type(term) in (Input, Scalar, Literal) for term in graph.terms)
        and len(plan.allocations) == len(plan.program.outputs)
        and all(layout.is_dense for layout in plan.allocations)
    )
    return per_unit(plan.executable.table) if is_one_loop else None
