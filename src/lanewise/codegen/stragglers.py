"""Running unbounded loops so that a few slow elements do not hold up the rest.

A tile runs until its last lane has finished. If one element in fifty takes a thousand trips and
the others take five, nearly every tile takes a thousand. So a tile gives up on its stragglers, and
queues their positions. Once they fill a tile of their own, they are computed again from the start.
Nothing is stored for them until then, and no bit changes, since no lane depends on another.

Starting again wastes trips, so a tile waits until half of its lanes have been idle for half of the
time. At least half of every tile is finished, so the queue drains.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import reduce

from lanewise.codegen.access import Access, Strip, first_lanes
from lanewise.codegen.builder import WORD, Function, Register, Variable
from lanewise.codegen.copies import Copies, Variables, any_lane, both
from lanewise.codegen.instructions.portable import Target
from lanewise.codegen.vectors import extract, from_bits, lanes_of
from lanewise.ir.node import Node
from lanewise.types.element import BOOL, ElementType

_INSTRUCTIONS_TO_QUEUE = 512
"""About what it costs to take a tile apart. A loop runs for longer before it is worth it."""
_FEWEST_TRIPS = 4


class Stragglers:
    """The lanes of one tile that its loops have given up on: at most `limit` of them."""

    def __init__(self, target: Target, lanes: int, copies: int, limit: Register) -> None:
        self._function, self._target, self._limit = limit.function, target, limit
        self._nothing = [from_bits(self._function, BOOL, lanes, 0)] * copies
        self.masks = Variables(target, self._nothing)

    def watch(self, active: Variables, instructions: int) -> Callable[[], None]:
        """Call this before a loop, and what it gives in each trip. It looks ever less often."""
        function, first = self._function, max(_INSTRUCTIONS_TO_QUEUE // instructions, _FEWEST_TRIPS)
        trips, wait = function.variable(first), function.variable(first)
        was_sparse = function.variable(function.constant("i1", 0))
        active.value = both(self._target, active.value, [~mask for mask in self.masks.value])

        def trip() -> None:
            wait.value -= 1
            with function.when(wait.value.equals(0), unlikely=True):
                wait.value = trips.value
                trips.value *= 2
                unfinished = list(map(Register.__or__, active.value, self.masks.value))
                with function.when(was_sparse.value):
                    self.masks.value, active.value = unfinished, self._nothing
                was_sparse.value = reduce(Register.__add__, map(_count, unfinished)) <= self._limit

        return trip


def _count(mask: Register) -> Register:
    bits = mask.cast("bitcast", f"i{lanes_of(mask)}").cast("zext", "i64")
    return mask.function.call("i64", "llvm.ctpop.i64", bits)


Compute = Callable[[dict[Node, Copies], Copies, Stragglers], list[Copies]]
"""Gives a tile's results from its arguments and the lanes that exist."""


class QueuedRow:
    """Emits a row in tiles, each taken from the arrays or from the queue."""

    def __init__(
        self,
        function: Function,
        target: Target,
        tile: tuple[int, int],
        reads: Mapping[Node, Strip],
        writes: Sequence[tuple[ElementType, Strip]],
    ) -> None:
        self.function, self.target, self.reads, self.writes = function, target, reads, writes
        self.lanes, self.copies = tile
        self.size = self.lanes * self.copies
        self.queue = function.stack(f"[{2 * self.size + 1} x i64]")
        self.positions = function.stack(f"[{self.size} x i64]")

    def emit(self, begin: Register, end: Register, compute: Compute) -> None:
        function, size = self.function, self.size
        i, queued = function.variable(begin), function.variable(0)
        with function.loop() as tiles:
            tiles.continue_if((i.value < end) | (queued.value > 0))
            first = i.value
            is_retry = (queued.value >= size) | (first >= end)
            count = is_retry.select(queued.value, end - first).min(size)
            counts = [(count - k * self.lanes).max(0).min(self.lanes) for k in range(self.copies)]
            loaded = {node: self._variables(node.type) for node in self.reads}
            for retries in function.either(is_retry):
                if retries:
                    queued.value -= count
                    self._gather(self.queue + queued.value * WORD, count, loaded)
                    continue
                i.value += count
                for node, strip in self.reads.items():
                    loaded[node].value = [
                        strip.load(first + k * self.lanes, self.lanes, filled)
                        for k, filled in enumerate(counts)
                    ]

            limit = count.equals(size).select(function.operand(size // 2), -1)
            stragglers = Stragglers(self.target, self.lanes, self.copies, limit)
            active = [first_lanes(filled, self.lanes) for filled in counts]
            results = compute({node: x.value for node, x in loaded.items()}, active, stragglers)

            for scatters in function.either(
                is_retry | any_lane(self.target, stragglers.masks.value)
            ):
                if scatters:
                    with function.when(~is_retry), function.counting(0, count) as lane:
                        self.positions[lane] = first + lane
                    self._scatter(results, count, stragglers.masks.value, queued)
                    continue
                for (_, strip), result in zip(self.writes, results, strict=True):
                    for k, filled in enumerate(counts):
                        strip.store(first + k * self.lanes, result[k], filled)

    def _gather(self, queue: Register, count: Register, loaded: Mapping[Node, Variables]) -> None:
        staged = {node: self._staged(node.type, loaded[node].value) for node in self.reads}
        with self.function.counting(0, count) as lane:
            self.positions[lane] = position = queue[lane]
            for node, strip in self.reads.items():
                staged[node].store(lane, strip.load(position, 1))
        for node, strip in staged.items():
            loaded[node].value = [
                strip.load(k, self.lanes) for k in range(0, self.size, self.lanes)
            ]

    def _scatter(
        self, results: Sequence[Copies], count: Register, unfinished: Copies, queued: Variable
    ) -> None:
        """Queue the unfinished lanes and store the others, with no branch to mispredict."""
        function = self.function
        staged = [self._staged(e, x) for (e, _), x in zip(self.writes, results, strict=True)]
        flags, finished = self._staged(BOOL, unfinished), function.stack(f"[{self.size} x i64]")
        total = function.variable(0)
        with function.counting(0, count) as lane:
            is_unfinished = extract(flags.load(lane, 1), 0)
            self.queue[queued.value], finished[total.value] = self.positions[lane], lane
            queued.value += is_unfinished.cast("zext", "i64")
            total.value += (~is_unfinished).cast("zext", "i64")
        with function.counting(0, total.value) as k:
            for (_, strip), source in zip(self.writes, staged, strict=True):
                strip.store(self.positions[finished[k]], source.load(finished[k], 1))

    def _variables(self, element: ElementType) -> Variables:
        zeros = from_bits(self.function, element, self.lanes, 0)
        return Variables(self.target, [zeros] * self.copies)

    def _staged(self, element: ElementType, value: Copies) -> Strip:
        """A tile on the stack, where a lane can be picked at run time."""
        room = self.function.stack(f"[{self.size * element.itemsize} x i8]", 64)
        strip = Strip(self.target, Access(element, "dense"), room, self.function.operand(0))
        for k, x in enumerate(value):
            strip.store(k * self.lanes, x)
        return strip
