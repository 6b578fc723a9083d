"""Folding with vectors along the folded axis: each output has a state in every lane."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.codegen.access import Strip, first_lanes
from lanewise.codegen.builder import Register, Variable
from lanewise.codegen.fold.emitter import Emitter, Known, assign, bind, prefetch, values_of
from lanewise.codegen.fold.quads import QUAD
from lanewise.codegen.vectors import shuffle

_UNORDERED = "monotonic, align 8"
_NEAR, _FAR = 8 << 10, 32 << 10
"""How far ahead to prefetch. A loop that computes much fetches the whole next block of rows."""


class Rows(Emitter):
    def fold_strip(self, starts: Sequence[Register], count: Register) -> None:
        function = self.function
        with function.counting(0, count) as row:
            own = [strip.address(row) for strip in self.strips(starts)]
            if self.loop.has_flag:
                self.fold_piece(row, own)
            else:
                self.fold_row(row, own)

    def fold_piece(self, row: Register, starts: Sequence[Register]) -> None:
        """The flag names a piece that has settled, by where its state goes. Later ones give up."""
        function, flag = self.function, starts[-1]
        piece = starts[self.first_write].cast("ptrtoint", "i64")
        settled = function.emit("i64", f"load atomic i64, {flag} {_UNORDERED}")
        for is_needed in function.either(piece < settled):
            if not is_needed:
                self.keep(row, self.evaluate(self.fold.identity, {}, 1))
                continue
            with function.when(~self.fold_row(row, starts)):
                function.do(f"store atomic {piece}, {flag} {_UNORDERED}")

    def fold_row(self, row: Register, starts: Sequence[Register]) -> Register:
        """Gives whether the state is still open, rather than settled."""
        function = self.function
        state = list(map(function.variable, self.evaluate(self.fold.identity, {}, self.lanes)))
        is_open = function.variable(function.constant("i1", 1))
        with self.runs(starts) as addresses:
            strips = self.strips_along(addresses)
            steady = [strips[node.attribute].load(0, self.lanes) for node in self.steady]
            known = self.constants | bind(self.steady, steady)
            self.hoist(known)
            with self.if_wanted(known):
                self.run(strips, known, state, is_open)
        self.keep(row, self.merged(values_of(state)))
        return is_open.value

    def keep(self, row: Register, state: Sequence[Register]) -> None:
        for part, value in zip(self.stack, state, strict=True):
            part.store(row, value)

    def run(
        self, strips: Sequence[Strip], known: Known, state: list[Variable], is_open: Variable
    ) -> None:
        """Absorb one run along the first folded axis: by fours, then one vector at a time."""
        function, lanes = self.function, self.lanes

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

        ahead = _NEAR if self.loop.is_light else _FAR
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
        half = self.lanes
        while half := half // 2:
            # LLVM cannot compile all arithmetic on one-lane vectors, so the last step has two.
            picks = [range(k, k + half) if half > 1 else (k, k) for k in (0, half)]
            low, high = ([shuffle(x, x, lanes) for x in state] for lanes in picks)
            state = self.combined(low, high)
        return [shuffle(x, x, [0]) for x in state]
