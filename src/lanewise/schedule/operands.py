"""The operands of an element-wise loop nest, and what a short last axis does to them.

Over an (H, W, 3) image, no vector fits along the last axis. So the nest is unrolled along it: the
loop runs over pixels, and has a read and a write for each channel. Operands that then take turns in
memory form a `Bundle`.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from lanewise.codegen.evaluate import leaves
from lanewise.codegen.instructions.portable import Target
from lanewise.codegen.interleaving import Bundle
from lanewise.codegen.map_loop import CACHE_LINE
from lanewise.codegen.nest import Axis
from lanewise.ir.node import Node
from lanewise.ir.primitives import argument
from lanewise.passes.program import Buffer, substituted
from lanewise.schedule.layout import Layout

LONGEST_RECORD = 8
_PACK_FROM = 32
_ELEMENTS_PER_FIELD = 4
"""In sparser records, it is as quick to load the wanted elements one by one."""


class Operand(NamedTuple):
    buffer: int
    kind: Buffer
    offset: int


class Work(NamedTuple):
    """A stage over merged axes. `operands` has the reads and then a write for each value."""

    values: tuple[Node, ...]
    operands: Sequence[Operand]
    axes: list[Axis]

    @property
    def reads(self) -> int:
        return len(self.operands) - len(self.values)


def unrolled(work: Work) -> Work:
    """Without its innermost axis. Reads that do not move along that axis are shared."""
    inner, *outer = work.axes
    strides = list(zip(*(axis.strides for axis in outer), strict=True))

    def at(position: int, k: int) -> tuple[Operand, tuple[int, ...]]:
        operand = work.operands[k]
        return operand._replace(offset=operand.offset + position * inner.strides[k]), strides[k]

    reads: dict[tuple[Operand, tuple[int, ...]], int] = {}
    values: list[Node] = []
    writes = []
    for position in range(inner.length):
        arguments = {}
        for node in leaves(work.values, "argument"):
            number = reads.setdefault(at(position, node.attribute), len(reads))
            arguments[node] = argument(number, node.type).node
        values += substituted(work.values, arguments)
        writes += [at(position, k) for k in range(work.reads, len(work.operands))]
    operands, walks = zip(*reads, *writes, strict=True)
    axes = [Axis(axis.length, tuple(walk[i] for walk in walks)) for i, axis in enumerate(outer)]
    return Work(tuple(values), operands, axes)


def with_repeated_rows_packed(work: Work, scratch: list[Layout]) -> tuple[list[Work], Work]:
    """A strided row that is broadcast to all rows is first copied, to a new buffer in `scratch`."""
    inner, *outer = work.axes
    if min(inner.length, math.prod(axis.length for axis in outer)) < _PACK_FROM:
        return [], work
    copies, operands, strides = [], list(work.operands), list(inner.strides)
    for k, operand in enumerate(work.operands[: work.reads]):
        element, is_repeated = operand.kind.type, not any(axis.strides[k] for axis in outer)
        if is_repeated and operand.kind.role != "index" and abs(strides[k]) > element.itemsize:
            operands[k], strides[k] = Operand(len(scratch), operand.kind, 0), element.itemsize
            scratch.append(Layout(element, (inner.length,), (element.itemsize,)))
            row = Axis(inner.length, (inner.strides[k], element.itemsize))
            copies.append(Work((argument(0, element).node,), [operand, operands[k]], [row]))
    return copies, Work(work.values, operands, [Axis(inner.length, tuple(strides)), *outer])


def bundles(target: Target, work: Work, nest: Sequence[Axis]) -> Iterator[Bundle]:
    alike: dict[Hashable, list[int]] = defaultdict(list)
    for k, (buffer, kind, offset) in enumerate(work.operands):
        period, misfit = divmod(nest[0].strides[k], kind.type.itemsize)
        if kind.role != "index" and not misfit and 0 < period <= LONGEST_RECORD:
            walk = tuple(axis.strides[k] for axis in nest)
            alike[k < work.reads, buffer, offset % kind.type.itemsize, walk].append(k)
    for group in alike.values():
        element = work.operands[group[0]].kind.type
        period = nest[0].strides[group[0]] // element.itemsize
        reach = period if period > 1 else LONGEST_RECORD
        pending = sorted((work.operands[k].offset // element.itemsize, k) for k in group)
        while pending:
            first = pending[0][0]
            members = [(place - first, k) for place, k in pending if place - first < reach]
            pending = pending[len(members) :]
            fields, operands = zip(*members, strict=True)
            bundle = Bundle(element, period, operands, fields)
            if _is_quicker(target, bundle, is_read=group[0] < work.reads):
                yield bundle


def _is_quicker(target: Target, bundle: Bundle, is_read: bool) -> bool:
    element, period, _, fields = bundle
    if period == 1:
        # Where a vector is as wide as a cache line, each load of a shifted operand takes two.
        is_wide = target.register_bytes >= CACHE_LINE and element.itemsize >= 4
        return is_read and is_wide and fields[-1] > 0
    is_possible = is_read or bundle.is_full or target.has_mask_registers
    return is_possible and period <= _ELEMENTS_PER_FIELD * len(fields)
