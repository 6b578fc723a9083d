"""Giving memory to values: writing in place wherever no later read would notice.

Each value starts with a buffer of its own. Take `u[1:-1] = u[2:] + u[:-2]` and then `u[0] = 0`.
The first update reads the old u at other positions than it writes, so it keeps its own buffer, and
the two ends are copied there. The second writes into that same buffer. The last value is then
copied to the caller's u, since the first stage was still reading that when it wrote.

At the end, temporaries whose lives do not overlap share memory, and copies that would change
nothing are dropped.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from lanewise.graph import indexing
from lanewise.graph.graph import Graph, Order
from lanewise.graph.indexing import Box, IndexMap, Shape
from lanewise.ir.primitives import argument
from lanewise.passes.program import Buffer, Program, Stage, Use, c_order

_LEND_FROM_ELEMENTS = 1 << 18
"""Smaller temporaries are best kept in the scratch space, where all are aligned alike."""


class Overwrite(NamedTuple):
    """Buffer `new` is `old` with some elements changed. Stages write only those."""

    new: int
    old: int
    rest: Sequence[Box] | None
    """The elements that stay, or None if they are best copied with all the others."""


class _Touch(NamedTuple):
    stage: int
    use: Use | None
    """None for all of the buffer, in no order."""


def assign_buffers(
    graph: Graph,
    dense: Container[int],
    buffers: list[Buffer],
    stages: list[Stage],
    overwrites: Sequence[Overwrite],
    outputs: Sequence[int],
) -> Program:
    """`outputs` has the buffer that holds each of the graph's outputs."""
    memory = _Memory(buffers, stages, dense)
    targets = {
        value: at for value, at in zip(outputs, graph.targets, strict=True) if at is not None
    }
    for value in outputs:
        memory.reads[value].append(_Touch(len(stages), None))
    memory.overwrite_in_place(overwrites, targets)
    new = [
        memory.as_output(value, order)
        for value, order in zip(outputs, graph.orders, strict=True)
        if value not in targets
    ]
    for value, target in targets.items():
        memory.write_to_input(value, target)
    return _with_shared_temporaries(memory.buffers, memory.final_stages(), new)


class _Memory:
    """Buffers that share memory form a class, which goes by the number of its oldest member."""

    def __init__(self, buffers: list[Buffer], stages: list[Stage], dense: Container[int]) -> None:
        self.buffers, self._stages, self._dense = buffers, stages, dense
        self.reads: dict[int, list[_Touch]] = defaultdict(list)
        self._writes: dict[int, list[_Touch]] = defaultdict(list)
        self._merged: dict[int, int] = {}
        self._copies: dict[int, list[Stage]] = defaultdict(list)  # By the stage that they precede.
        self._inputs = {b.number: i for i, b in enumerate(buffers) if b.role == "input"}
        for number, stage in enumerate(stages):
            for use in stage.reads:
                self.reads[use.buffer].append(_Touch(number, use if use.way == "element" else None))
                if use.way != "element":
                    buffer = buffers[use.buffer]
                    buffers[use.buffer] = buffer._replace(order=c_order(buffer.shape))
            for use in stage.writes:
                self._writes[use.buffer].append(_Touch(number, use))

    def overwrite_in_place(self, overwrites: Sequence[Overwrite], targets: dict[int, int]) -> None:
        """A caller's array may hold only the earlier states of what it ends up as."""
        older = {each.new: each.old for each in overwrites}
        destined: dict[int, int] = {}
        for value, target in targets.items():
            while destined.setdefault(value, target) == target and value in older:
                value = older[value]
        spans = {new: (self._writes[new][0].stage, self._writes[new][-1].stage) for new in older}
        for each in overwrites:
            self.reads[each.old].append(_Touch(spans[each.new][1], None))
        for new, old, rest in sorted(overwrites, key=lambda each: spans[each.new]):
            (first, last), home = spans[new], self._class(old)
            self.reads[home].remove(_Touch(last, None))
            buffer = self.buffers[home]
            is_ours = buffer.role != "input" or destined.get(new) == buffer.number
            if is_ours and (self._merge(new, home) or self._merge_after_staging(new, home, last)):
                continue
            whole = tuple(map(range, buffer.shape))
            for box in [whole] if rest is None else rest:
                self._copy(old, new, box, before=first if rest is None else last + 1)
            self.reads[home].append(_Touch(last, None))
            self._writes[new].insert(0, _Touch(first, None))

    def as_output(self, value: int, order: Order | None) -> int:
        home = self._class(value)
        buffer = self.buffers[home]
        if buffer.role == "temporary" and (order is None or buffer.order in (None, order)):
            self.buffers[home] = buffer._replace(role="output", order=buffer.order or order)
            return home
        self.buffers.append(Buffer("output", buffer.type, buffer.shape, order=order))
        self._copy(value, len(self.buffers) - 1, tuple(map(range, buffer.shape)), len(self._stages))
        return len(self.buffers) - 1

    def write_to_input(self, value: int, target: int) -> None:
        home = self._class(value)
        buffer = self.buffers[home]
        if target not in self._inputs:
            self._inputs[target] = len(self.buffers)
            self.buffers.append(Buffer("input", buffer.type, buffer.shape, target))
        callers = self._inputs[target]
        if home != callers and not (buffer.role == "temporary" and self._merge(home, callers)):
            self._copy(value, callers, tuple(map(range, buffer.shape)), len(self._stages))

    def final_stages(self) -> list[Stage]:
        def moved(uses: Sequence[Use]) -> tuple[Use, ...]:
            return tuple([use._replace(buffer=self._class(use.buffer)) for use in uses])

        stages = []
        for number in range(len(self._stages) + 1):
            stages += [*self._copies.get(number, ()), *self._stages[number : number + 1]]
        return [replace(s, reads=moved(s.reads), writes=moved(s.writes)) for s in stages]

    def _class(self, buffer: int) -> int:
        while buffer in self._merged:
            buffer = self._merged[buffer]
        return buffer

    def _merge(self, new: int, old: int) -> bool:
        """Let class `new` use the memory of class `old`, if that changes nothing that is read."""
        order, buffer = self.buffers[new].order, self.buffers[old]
        if order and buffer.role == "input" and buffer.number not in self._dense:
            return False
        writes = self._writes[new]
        start = min(write.stage for write in writes)
        self.reads[old] = later = [read for read in self.reads[old] if read.stage >= start]
        if any(self._conflict(read, write) for read in later for write in writes):
            return False
        self._merged[new] = old
        self.buffers[old] = buffer._replace(order=buffer.order or order)
        self.reads[old] += self.reads.pop(new, ())
        self._writes[old] += self._writes.pop(new)
        return True

    def _merge_after_staging(self, new: int, old: int, last: int) -> bool:
        """Write small pieces elsewhere, and copy them into `old` after stage `last` has read it."""
        writes, reads, buffer = self._writes[new], self.reads[old], self.buffers[new]
        size = sum(math.prod(self._stages[write.stage].shape) for write in writes)
        is_read_later = any(r.stage > last or (r.stage == last and not r.use) for r in reads)
        if 4 * size > math.prod(buffer.shape) or is_read_later:
            return False
        self._writes[new], self.reads[old] = [_Touch(last, None)], []
        if not self._merge(new, old):
            self._writes[new], self.reads[old] = writes, reads
            return False
        staging = len(self.buffers)
        self.buffers.append(Buffer("temporary", buffer.type, buffer.shape))
        for number, use in writes:
            assert use
            stage, staged = self._stages[number], use._replace(buffer=staging)
            uses = tuple(staged if each == use else each for each in stage.writes)
            self._stages[number] = replace(stage, writes=uses)
            self._copy_part(staging, new, use.subscripts, stage.shape, before=last + 1)
        return True

    def _conflict(self, read: _Touch, write: _Touch) -> bool:
        if read.stage < write.stage:
            return False
        if read.use is None or write.use is None:
            return True
        if read.stage == write.stage and read.use.subscripts == write.use.subscripts:
            return False  # A loop loads each element before it stores it.
        boxes = (
            indexing.bounds(use.subscripts, self._stages[stage].shape)
            for stage, use in ((read.stage, read.use), (write.stage, write.use))
        )
        return not indexing.are_disjoint(*boxes)

    def _copy(self, source: int, destination: int, box: Box, before: int) -> None:
        self._copy_part(source, destination, *indexing.of_box(box), before)

    def _copy_part(
        self, source: int, destination: int, index: IndexMap, shape: Shape, before: int
    ) -> None:
        value = argument(0, self.buffers[source].type).node
        stage = Stage(shape, (Use(source, index),), (Use(destination, index),), (value,))
        self._copies[before].append(stage)


def _with_shared_temporaries(
    buffers: Sequence[Buffer], stages: Sequence[Stage], outputs: Sequence[int]
) -> Program:
    """From the last stage back, so that a temporary can use an output that is not yet written."""
    first_use = {use.buffer: s for s in reversed(stages) for use in (*s.reads, *s.writes)}
    final = [buffers[old] for old in outputs]
    numbers = {old: new for new, old in enumerate(outputs)}
    free: dict[Hashable, list[int]] = defaultdict(list)

    def number(old: int) -> int:
        if old not in numbers:
            role, element, shape, _, order = buffers[old]
            alike = free[element, shape] if role == "temporary" else []
            numbers[old] = next(
                (i for i in alike[::-1] if order in (None, final[i].order)), len(final)
            )
            if numbers[old] == len(final):
                final.append(buffers[old])
            else:
                alike.remove(numbers[old])
        return numbers[old]

    def renumbered(uses: Sequence[Use]) -> tuple[Use, ...]:
        return tuple([Use(number(use.buffer), use.subscripts, use.way) for use in uses])

    new_stages = []
    for stage in reversed(stages):
        writes, reads = renumbered(stage.writes), renumbered(stage.reads)
        new_stages.append(replace(stage, reads=reads, writes=writes))
        for old in dict.fromkeys(use.buffer for use in stage.writes):
            role, element, shape, _, order = buffers[old]
            is_lent = role == "output" and order and math.prod(shape) >= _LEND_FROM_ELEMENTS
            if first_use[old] is stage and (role == "temporary" or is_lent):
                free[element, shape].append(numbers[old])
    new_stages = list(_without_repeated_copies(reversed(new_stages)))
    return Program(tuple(final), tuple(new_stages), tuple(range(len(outputs))))


def _without_repeated_copies(stages: Iterable[Stage]) -> Iterator[Stage]:
    """Time steps go back and forth between two buffers, whose borders need copying only once."""
    twins: dict[int, set[tuple[int, Box]]] = defaultdict(set)  # What holds the same, and where.
    for stage in stages:
        boxes = [indexing.bounds(use.subscripts, stage.shape) for use in stage.writes]
        is_copy = _is_copy(stage, boxes[0])
        if is_copy and (stage.reads[0].buffer, boxes[0]) in twins[stage.writes[0].buffer]:
            continue
        yield stage
        for (buffer, _, _), written in zip(stage.writes, boxes, strict=True):
            for other, box in list(twins[buffer]):
                if not indexing.are_disjoint(box, written):
                    twins[buffer].discard((other, box))
                    twins[other].discard((buffer, box))
        if is_copy:
            source, destination = stage.reads[0].buffer, stage.writes[0].buffer
            twins[source].add((destination, boxes[0]))
            twins[destination].add((source, boxes[0]))


def _is_copy(stage: Stage, box: Box) -> bool:
    """Whether it copies all of `box` to the same place in another buffer, and does nothing else."""
    if stage.fold or [value.primitive for value in stage.values] != ["argument"]:
        return False
    read, write = stage.reads[0], stage.writes[0]
    return (
        len(stage.reads) == 1
        and read[1:] == write[1:]
        and indexing.of_box(box) == (write.subscripts, stage.shape)
    )
