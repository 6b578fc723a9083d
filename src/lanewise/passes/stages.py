"""From a graph to a program: the passes in order, and the lowering of each nest to a stage."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import replace

from lanewise.graph.graph import Graph
from lanewise.graph.terms import Index, Input, Term, Update
from lanewise.passes.buffers import Overwrite, assign_buffers
from lanewise.passes.folds import lower_folds
from lanewise.passes.forward import with_reads_forwarded
from lanewise.passes.lower import Lowering
from lanewise.passes.nests import Nest, Nests
from lanewise.passes.program import Buffer, Program, Stage, Use
from lanewise.passes.regions import with_loops_split
from lanewise.passes.reshapes import with_reshapes_last
from lanewise.passes.stores import with_stores


def cut_into_stages(graph: Graph, dense: Container[int]) -> Program:
    """`dense` has the positions of the arrays that are in C order."""
    shapes = tuple(
        t.shape for t, at in zip(graph.outputs, graph.targets, strict=True) if at is None
    )
    graph = with_reshapes_last(with_reads_forwarded(graph))
    graph = with_stores(with_loops_split(graph), dense)
    nests, values = Nests(graph), _Values(graph)
    stages = [values.stage(nest) for nest in nests.in_order if nest.results]
    overwrites = [
        Overwrite(values.number(t), values.number(b), rest) for t, b, rest in nests.patches
    ]
    outputs = list(map(values.number, nests.outputs))
    program = assign_buffers(graph, dense, values.buffers, stages, overwrites, outputs)
    return replace(program, shapes=shapes)


class _Values:
    """A buffer of its own for each value in memory. A later pass lets them share."""

    def __init__(self, graph: Graph) -> None:
        self.buffers: list[Buffer] = []
        self._graph = graph
        self._numbers: dict[Term | int, int] = {}
        self._written: set[Term] = set()

    def number(self, value: Term | int) -> int:
        if value not in self._numbers:
            self._numbers[value] = len(self.buffers)
            self.buffers.append(self._new_buffer(value))
        return self._numbers[value]

    def stage(self, nest: Nest) -> Stage:
        lowering = Lowering(lambda t: (self.number(t), self.buffers[self.number(t)]), self._written)
        fold = lower_folds(nest.folds, lowering) if nest.folds else None
        writes = tuple(Use(self.number(to), subscripts) for _, to, subscripts in nest.results)
        values = tuple(
            lowering.value(result.source, self.buffers[use.buffer].type).node
            for result, use in zip(nest.results, writes, strict=True)
        )
        self._written.update(to for _, to, _ in nest.results if isinstance(to, Term))
        reads, scalars = tuple(lowering.reads), tuple(lowering.scalars)
        return Stage(nest.shape, reads, writes, values, fold, nest.sweep, scalars)

    def _new_buffer(self, value: Term | int) -> Buffer:
        term = self._graph.outputs[value] if isinstance(value, int) else value
        if value is term and type(term) is Input:
            return Buffer("input", term.type, term.shape, term.detail)
        if value is term and type(term) is Index:
            return Buffer("index", term.type, term.shape)
        is_rounded = value is not term or type(term) is Update
        return Buffer("temporary", term.type if is_rounded else term.type.carrier, term.shape)
