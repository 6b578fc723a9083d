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

from lanewise.codegen.control import CONTROL
from lanewise.codegen.evaluate import leaves, steady_nodes
from lanewise.codegen.instructions.portable import Target
from lanewise.codegen.interleaving import Bundle
from lanewise.codegen.map_loop import CACHE_LINE
from lanewise.codegen.nest import Axis
from lanewise.ir.node import Node, postorder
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


_Walk = tuple[Operand, tuple[int, ...]]
"""An operand, and its stride along each axis."""


def unrolled(work: Work) -> Work:
    """Without its innermost axis. Reads that do not move along that axis are shared."""
    values: list[Node] = []
    reads: list[_Walk] = []
    writes: list[_Walk] = []
    arguments, walks = leaves(work.values, "argument"), _walks(work)
    for position in range(work.axes[0].length):
        own = {node: argument(len(reads) + node.attribute, node.type).node for node in arguments}
        values += substituted(work.values, own)
        moved = [(x._replace(offset=x.offset + position * s[0]), s[1:]) for x, s in walks]
        reads += moved[: work.reads]
        writes += moved[work.reads :]
    return _work(values, reads, writes, work.axes[1:])


def with_repeated_rows_packed(work: Work, scratch: list[Layout]) -> list[Work]:
    """If a strided row is broadcast to all rows, what follows from such rows is computed first.

    It goes to new buffers in `scratch`, which the last nest finds dense.
    """
    inner, *outer = work.axes
    if min(inner.length, math.prod(axis.length for axis in outer)) < _PACK_FROM:
        return [work]
    repeated = [
        node
        for node in leaves(work.values, "argument")
        if inner.strides[node.attribute] and not any(a.strides[node.attribute] for a in outer)
    ]
    is_strided = any(abs(inner.strides[n.attribute]) > n.type.itemsize for n in repeated)
    if not is_strided or any(node.primitive in CONTROL for node in postorder(work.values)):
        return [work]
    steady = steady_nodes(work.values, repeated + leaves(work.values, "scalar"))
    reached = postorder(work.values, lambda node: () if node in steady else node.args)
    packed = [node for node in reached if node in steady and leaves([node], "argument")]

    operands = _walks(work)
    reads, writes, rows = operands[: work.reads], operands[work.reads :], []
    for node in packed:
        row = Operand(len(scratch), Buffer("temporary", node.type, (inner.length,)), 0)
        rows.append((row, (node.type.itemsize, *[0] * len(outer))))
        scratch.append(Layout(node.type, (inner.length,), (node.type.itemsize,)))
    arguments = {node: argument(k, node.type).node for k, node in enumerate(packed, len(reads))}
    values = substituted(work.values, arguments)
    return [_work(packed, reads, rows, [inner]), _work(values, reads + rows, writes, work.axes)]


def _walks(work: Work) -> list[_Walk]:
    return [(x, tuple(axis.strides[k] for axis in work.axes)) for k, x in enumerate(work.operands)]


def _work(
    values: Sequence[Node], reads: Sequence[_Walk], writes: Sequence[_Walk], axes: Sequence[Axis]
) -> Work:
    """With the lengths of `axes`, and only the distinct reads that `values` use."""
    used: dict[_Walk, int] = {}
    arguments = {
        node: argument(used.setdefault(reads[node.attribute], len(used)), node.type).node
        for node in leaves(values, "argument")
    }
    operands, walks = zip(*used, *writes, strict=True)
    axes = [Axis(axis.length, tuple(walk[i] for walk in walks)) for i, axis in enumerate(axes)]
    return Work(substituted(values, arguments), operands, axes)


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
