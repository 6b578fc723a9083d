"""The GPU entry point of an element-wise stage."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from lanewise.codegen.builder import Module
from lanewise.codegen.evaluate import leaves
from lanewise.codegen.gpu.lanes import evaluate_lanes
from lanewise.codegen.gpu.thread import BLOCK, Geometry, entry_point, scalars_of
from lanewise.ir.node import Node


@dataclass(frozen=True)
class MapEntry:
    """Each thread computes `copies` vectors, a block apart. Its one count is of all vectors."""

    geometry: Geometry
    values: tuple[Node, ...]
    copies: int

    @cached_property
    def scalars(self) -> list[Node]:
        return scalars_of(self.values)

    def module(self) -> Module:
        target, operands = self.geometry.target, len(self.geometry.accesses)
        roots, lanes = self.values, self.geometry.lanes
        arguments = leaves(roots, "argument")
        module = Module(target.attributes)
        with entry_point(module, self.geometry, self.scalars, counts=1) as thread:
            first = thread.block * (BLOCK * self.copies) + thread.in_block
            items = [first + copy * BLOCK for copy in range(self.copies)]
            with thread.function.when(first < thread.counts[0]):
                places = [thread.locate_vector(i, i < thread.counts[0], thread.axes) for i in items]
                loaded = thread.load([node.attribute for node in arguments], places)
                known = thread.scalars | dict(zip(arguments, loaded, strict=True))
                active = thread.active(roots, places)
                results = evaluate_lanes(
                    thread.function, target, roots, known, lanes, self.copies, active
                )
                thread.store(range(operands - len(roots), operands), places, results)
        return module
