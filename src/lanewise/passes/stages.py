"""Cutting a graph into loop nests."""

from __future__ import annotations

from lanewise.passes.lower import Lowering
from lanewise.passes.program import Buffer, Program, Stage, Use
from lanewise.trace.graph import Graph
from lanewise.trace.term import INPUT, Shape, Term


def cut_into_stages(graph: Graph) -> Program:
    """One stage for each shape of output. The outputs are the first buffers, in order."""
    buffers = {
        Buffer("output", term.type, graph.position[term], number): number
        for number, term in enumerate(graph.outputs)
    }

    def buffer_of(term: Term) -> int:
        if term.operation is INPUT:
            buffer = Buffer("input", term.type, graph.position[term], term.detail)
        else:
            buffer = Buffer("index", term.type, graph.position[term])
        return buffers.setdefault(buffer, len(buffers))

    by_shape: dict[Shape, list[int]] = {}
    for number, term in enumerate(graph.outputs):
        by_shape.setdefault(term.shape, []).append(number)

    stages = []
    for shape, numbers in by_shape.items():
        lowering = Lowering(graph, buffer_of)
        values = tuple(lowering.stored(graph.outputs[number]).node for number in numbers)
        writes = tuple(Use(number, tuple(range(len(shape)))) for number in numbers)
        domain = graph.position[graph.outputs[numbers[0]]]
        stages.append(Stage(domain, tuple(lowering.reads), writes, values))
    return Program(tuple(buffers), tuple(stages))
