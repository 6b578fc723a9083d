"""Folding with vectors along the folded axis: each output has a state in every lane."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.codegen.access import Strip, first_lanes
from lanewise.codegen.builder import Register, Variable
from lanewise.codegen.fold.emitter import Emitter, assign, bind, prefetch, values_of
from lanewise.codegen.fold.quads import QUAD
from lanewise.codegen.vectors import shuffle
from lanewise.passes.program import fold_leaves

_UNORDERED = "monotonic, align 1"
_FEW_NODES = 16
_NEAR, _FAR = 4 << 10, 32 << 10
"""How far ahead to prefetch. A loop that computes much fetches the whole next block of rows."""


class Rows(Emitter):
    def fold_strip(self, starts: Sequence[Register], count: Register) -> None:
        function = self.function
        with function.counting(0, count) as row:
            own = [strip.address(row) for strip in self.strips(starts)]
            state = list(map(function.variable, self.evaluate(self.fold.identity, {}, self.lanes)))
            is_open = function.variable(function.constant("i1", 1))
            if self.loop.has_flag:
                is_open.value = function.emit(
                    "i8", f"load atomic i8, {own[-1]} {_UNORDERED}"
                ).equals(0)
            with function.when(is_open.value), self.runs(own) as addresses:
                self.run(state, addresses, is_open)
            if self.loop.has_flag:
                with function.when(~is_open.value):
                    function.do(f"store atomic i8 1, {own[-1]} {_UNORDERED}")
            for part, merged in zip(self.stack, self.merged(values_of(state)), strict=True):
                part.store(row, merged)

    def run(self, state: list[Variable], starts: Sequence[Register], is_open: Variable) -> None:
        function, lanes = self.function, self.lanes
        operands = zip(self.loop.along, starts, self.step_strides, strict=True)
        strips = [Strip(self.loop.target, *operand) for operand in operands]
        known = self.constants | {n: [strips[n.attribute].load(0, lanes)] for n in self.steady}
        self.hoist(known)

        def absorbed(i: Register, steps: int, count: Register | None) -> list[Register]:
            loaded = {
                node: [
                    strips[node.attribute].load(i + k * lanes, lanes, count) for k in range(steps)
                ]
                for node in self.moving
            }
            loaded |= known
            elements = self.elements(loaded, steps, count)
            for strip in strips[self.stores]:
                for k, value in enumerate(loaded[self.repeated[-1]]):
                    strip.store(i + k * lanes, value, count)
            return self.absorbed(values_of(state), elements)

        ahead = _NEAR if len(self.loop.body) <= _FEW_NODES else _FAR
        quads, i = self.steps & -(QUAD * lanes), function.variable(0)
        with function.loop() as loop:
            loop.continue_if((i.value < quads) & is_open.value)
            assign(state, absorbed(i.value, QUAD, None))
            for node in self.moving:
                if self.loop.along[node.attribute].pattern == "dense":
                    for line in range(0, QUAD * lanes * node.type.itemsize, 64):
                        prefetch(strips[node.attribute].address(i.value) + (ahead + line))
            i.value += QUAD * lanes
            self.check(state, is_open)
        with function.loop() as loop:
            loop.continue_if((i.value < self.steps) & is_open.value)
            count = (self.steps - i.value).min(lanes)
            for part, new in zip(state, absorbed(i.value, 1, count), strict=True):
                part.value = first_lanes(count, lanes).select(new, part.value)
            i.value += lanes
            self.check(state, is_open)

    def check(self, state: list[Variable], is_open: Variable) -> None:
        if self.fold.is_settled:
            known = bind(self.state, values_of(state))
            (settled,) = self.evaluate([self.fold.is_settled], known, self.lanes)
            is_open.value = ~self.loop.target.any_lane(settled)

    def merged(self, state: list[Register]) -> list[Register]:
        """All lanes' states combined into one, by halves."""
        lanes, later = self.lanes, fold_leaves("later", self.state)
        while lanes := lanes // 2:
            low, high = ([shuffle(x, x, range(k, k + lanes)) for x in state] for k in (0, lanes))
            known = bind(self.state, low) | bind(later, high)
            state = self.evaluate(self.fold.combine, known, lanes)
        return state
