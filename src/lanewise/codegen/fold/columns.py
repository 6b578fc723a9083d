"""Folding and scanning with vectors across the outputs: each lane is one of them."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.codegen.builder import Register, Variable
from lanewise.codegen.fold.emitter import Emitter, Known, assign, prefetch, values_of
from lanewise.codegen.fold.quads import QUAD, Plane, is_transposed
from lanewise.codegen.vectors import lane_type, vector
from lanewise.ir.node import Node

_STRETCH = 8
"""The steps that one vector takes before the next has its turn, so memory is read in order."""
_LANES_AHEAD = 256
"""How far ahead to prefetch. Past the strip's end, that is in the next stretch."""


class Columns(Emitter):
    def fold_strip(self, starts: Sequence[Register], count: Register) -> None:
        function, loop, lanes = self.function, self.loop, self.lanes
        for i, filled in self.vectors(count, lanes):
            known = self.inputs(loop.start, self.strips(starts), i, lanes, filled)
            for part, start in zip(
                self.stack, self.evaluate(loop.start, known, lanes, filled), strict=True
            ):
                part.store(i, start)

        transposes = any(map(is_transposed, loop.across, loop.along))
        stretch = self.steps if transposes else function.operand(_STRETCH)
        with self.runs(starts) as addresses, function.counting(0, self.steps, stretch) as first:
            accesses = zip(loop.across, loop.along, strict=True)
            strides = zip(self.lane_strides, self.step_strides, strict=True)
            planes = [
                Plane(loop.target, *p) for p in zip(accesses, addresses, strides, strict=True)
            ]
            last = (first + stretch).min(self.steps)
            with function.counting(0, count, lanes) as i:
                filled = (count - i).min(lanes)
                known = self.constants | self.load(self.steady, planes, i, filled, first, 1)
                self.hoist(known, filled)
                with self.if_wanted(known):
                    if not transposes:
                        self.prefetch(planes, i, count, first)
                    self.column(planes, known, i, filled, (first, last))

    def column(
        self,
        planes: Sequence[Plane],
        known: Known,
        i: Register,
        count: Register,
        stretch: tuple[Register, Register],
    ) -> None:
        """Take `count` lanes from lane `i` on through a stretch of steps."""
        function, lanes, (first, last) = self.function, self.lanes, stretch
        state = [function.variable(part.load(i, lanes)) for part in self.stack]
        quads = last & -QUAD
        for begin, end, steps in ((first, quads, QUAD), (quads, last, 1)):
            with function.counting(begin, end, steps) as step:
                loaded = known | self.load(self.moving, planes, i, count, step, steps)
                elements = self.elements(loaded, steps, count)
                history = []
                for group in [elements] if self.loop.method == "columns" else zip(elements):
                    history.append(self.absorbed(values_of(state), group))
                    assign(state, history[-1])
                loaded |= zip(self.state, map(list, zip(*history, strict=True)), strict=True)
                roots = self.repeated[len(self.fold.elements) :]
                results = self.side_by_side(roots, loaded, lanes, steps, count)
                for whole in function.either(count.equals(lanes)):
                    for plane, result in zip(planes[self.stores], results, strict=True):
                        plane.store(i, step, result, None if whole else count)
        for part, variable in zip(self.stack, state, strict=True):
            part.store(i, variable.value)

    def prefetch(
        self, planes: Sequence[Plane], i: Register, count: Register, first: Register
    ) -> None:
        ahead = i + count.min(_LANES_AHEAD)
        wraps = ahead >= count
        lane, step = wraps.select(ahead - count, ahead), wraps.select(first + _STRETCH, first)
        for node in self.moving:
            if self.loop.across[node.attribute].pattern == "dense":
                for k in range(_STRETCH):
                    prefetch(planes[node.attribute].strip(step + k).address(lane))

    def load(
        self,
        arguments: Sequence[Node],
        planes: Sequence[Plane],
        i: Register,
        count: Register,
        step: Register,
        steps: int,
    ) -> Known:
        """Only the loads are emitted twice, for whole vectors and for partial ones."""
        function, lanes = self.function, self.lanes

        def slot(node: Node) -> Variable:
            kind = vector(lanes, lane_type(node.type))
            return function.variable(Register(function, kind, "poison"))

        slots = {node: [slot(node) for _ in range(steps)] for node in arguments}
        for whole in function.either(count.equals(lanes)):
            for node, own in slots.items():
                assign(
                    own,
                    planes[node.attribute].load(i, step, steps, lanes, None if whole else count),
                )
        return {node: values_of(own) for node, own in slots.items()}
