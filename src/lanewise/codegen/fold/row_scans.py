"""Scanning with vectors along the scanned axis. It regroups the elements, so it is for integers."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.codegen.builder import Register
from lanewise.codegen.fold.emitter import Emitter, assign, bind, values_of
from lanewise.codegen.vectors import shuffle


class RowScans(Emitter):
    def fold_strip(self, starts: Sequence[Register], count: Register) -> None:
        function, loop, lanes = self.function, self.loop, self.lanes
        with function.counting(0, count) as row:
            strips = self.strips_along([strip.address(row) for strip in self.strips(starts)])
            known = self.inputs(loop.start, strips, function.operand(0), lanes, None)
            before = list(map(function.variable, self.evaluate(loop.start, known, lanes)))
            for i, filled in self.vectors(self.steps, lanes):
                known = self.inputs(self.repeated, strips, i, lanes, filled) | self.constants
                within = self.prefixes(self.elements(known, 1, filled))
                known |= bind(self.state, self.combined(values_of(before), within))
                results = self.evaluate(loop.values, known, lanes, filled)
                for strip, result in zip(strips[self.stores], results, strict=True):
                    strip.store(i, result, filled)
                total = [shuffle(x, x, [lanes - 1] * lanes) for x in within]
                assign(before, self.combined(values_of(before), total))

    def prefixes(self, elements: Sequence[list[Register]]) -> list[Register]:
        """In each lane, the state of the elements up to it, by doubling the reach."""
        lanes, identity = self.lanes, self.evaluate(self.fold.identity, {}, self.lanes)
        state = self.absorbed(identity, elements)
        for doubling in range(lanes.bit_length() - 1):
            picks = range(lanes - (1 << doubling), 2 * lanes - (1 << doubling))
            earlier = [shuffle(*pair, picks) for pair in zip(identity, state, strict=True)]
            state = self.combined(earlier, state)
        return state
