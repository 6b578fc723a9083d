"""Choosing the CPU loop nest of an element-wise stage: order axes, merge them, then block."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from lanewise.codegen.access import Access, Pattern
from lanewise.codegen.instructions.portable import Target
from lanewise.codegen.map_loop import CACHE_LINE, MapLoop
from lanewise.codegen.nest import Axis, nest_words
from lanewise.codegen.staging import BLOCK, JOINED
from lanewise.ir.control import likely_trips
from lanewise.ir.node import postorder
from lanewise.passes.program import Buffer, Program
from lanewise.schedule.layout import Layout, memory_order, merged_axes
from lanewise.schedule.operands import (
    LONGEST_RECORD,
    Operand,
    Work,
    bundles,
    unrolled,
    with_repeated_rows_packed,
)
from lanewise.schedule.plan import PlacedStage

_GRAIN = 1024
_SHORT_ROW = 6
_LONGEST_UNROLLED = 4
_MOST_UNROLLED_NODES = 1_500
_SMALL_PLANE = 64
_SMALL_PLANES_TOGETHER = 64
_CROSS_FROM = 16
_JOIN_FROM_ROWS = 16
_STAGED: dict[Pattern, Pattern] = {"dense": "rows", "uniform": "column"}
_MAX_STAGED = 8
"""Each staged operand takes up to 16 KB of the stack, of which a thread may have little."""
_UNBOUNDED = 2**62
_STREAM_FROM_BYTES = 16 << 20
_NANOSECONDS_PER_INSTRUCTION = 0.09
_NANOSECONDS_PER_BYTE = 0.006
_NANOSECONDS_PER_SCATTERED_ELEMENT = 0.2
_NANOSECONDS_PER_ROW = 2


class LoopCall(NamedTuple):
    """A `pool.Step` whose loop is not compiled yet."""

    loop: Any
    table: list[int]
    units: int
    grain: int
    nanoseconds: float


def map_steps(
    target: Target, program: Program, placed: PlacedStage, scratch: list[Layout] | None = None
) -> Iterator[LoopCall]:
    """Without `scratch`, the stage runs on a part at a time, which is to stay in cache."""
    work = _work_of(program, placed)
    for each in [work] if scratch is None else with_repeated_rows_packed(work, scratch):
        yield from _calls(target, each, may_stream=scratch is not None)


def _calls(target: Target, work: Work, *, may_stream: bool) -> Iterator[LoopCall]:
    values, operands, axes = work
    buffers, kinds, first_offsets = zip(*operands, strict=True)
    for offsets, nest, accesses in _nests(axes, kinds, work.reads):
        units = math.prod(axis.length for axis in nest)
        is_staged = any(access.pattern in (*_STAGED.values(), "crossed") for access in accesses)
        is_joined = any(access.pattern in _STAGED.values() for access in accesses)
        short_row = max(1 << (axes[0].length - 1).bit_length(), 4) if is_joined else 0
        bundled = () if is_staged else tuple(bundles(target, work, nest))
        loop = MapLoop(target, values, accesses, False, short_row, bundled)
        if len(axes) > 1 and nest[0].length in (16, 32) and nest[0].length < loop.tile[0]:
            loop = replace(loop, row_lanes=nest[0].length)
        is_large = nest[0].length > BLOCK and units * loop.output_step >= _STREAM_FROM_BYTES
        loop, each = _timed(replace(loop, streams=True) if is_large and may_stream else loop)
        nanoseconds = units * (each + _NANOSECONDS_PER_ROW / max(nest[0].length, 1))
        if len(axes) == 1:  # Then the table serves for any length.
            nest[0] = Axis(_UNBOUNDED, nest[0].strides)
        starts = [first + more for first, more in zip(first_offsets, offsets, strict=True)]
        table = [*nest_words(buffers, starts, nest), axes[0].length]
        yield LoopCall(loop, table, units, _GRAIN, nanoseconds)


def outer_axis(program: Program, placed: PlacedStage) -> int | None:
    """The stage's outermost axis, if one loop walks it in order."""
    if placed.stage.fold or 0 in placed.shape:
        return None
    work = _work_of(program, placed)
    kinds = [operand.kind for operand in work.operands]
    if _joined_accesses(work.axes, kinds, work.reads) or _plane_to_block(work.axes):
        return None
    if _has_small_planes(work.axes):
        return None
    order = memory_order(placed.shape, placed.writes[:1])
    return next((axis for axis in reversed(order) if placed.shape[axis] > 1), 0)


def _work_of(program: Program, placed: PlacedStage) -> Work:
    stage, shape, reads, writes, offsets = placed[:5]
    uses = zip((*stage.reads, *stage.writes), offsets, strict=True)
    operands = [Operand(use.buffer, program.kind(use), offset) for use, offset in uses]
    axes = merged_axes(shape, memory_order(shape, writes[:1]), reads + writes)
    if not axes or 0 in shape:
        axes = [Axis(math.prod(shape), tuple(each.kind.type.itemsize for each in operands))]
    work = Work(stage.values, operands, axes)
    return unrolled(work) if _is_worth_unrolling(work) else work


def _is_worth_unrolling(work: Work) -> bool:
    inner, *outer = work.axes
    if not outer or inner.length > _LONGEST_UNROLLED or outer[0].length < _JOIN_FROM_ROWS:
        return False
    if inner.length * len(postorder(work.values)) > _MOST_UNROLLED_NODES:
        return False
    joined = _joined_accesses(work.axes, [each.kind for each in work.operands], work.reads)
    if joined is None:
        return True
    # Joining is best if it stages each operand only once, or if their rows lie far apart.
    gaps = [
        stride // access.type.itemsize
        for access, stride in zip(joined, outer[0].strides, strict=True)
        if access.pattern in _STAGED.values() and stride
    ]
    return bool(gaps) and all(0 < gap <= LONGEST_RECORD for gap in gaps)


def _nests(
    axes: list[Axis], kinds: Sequence[Buffer], reads: int
) -> Iterator[tuple[Sequence[int], list[Axis], tuple[Access, ...]]]:
    """Nests of two or more axes that cover `axes` between them, with offsets and accesses."""
    if accesses := _joined_accesses(axes, kinds, reads):
        short, rows, *rest = axes
        # A staged operand's stride along the joined row is that between its short ones.
        strides = tuple(
            across if access.pattern in _STAGED.values() else along
            for access, along, across in zip(accesses, short.strides, rows.strides, strict=True)
        )
        for offsets, block, across in _split(rows, JOINED // short.length & -16):
            yield offsets, [Axis(block.length * short.length, strides), across, *rest], accesses
        return
    zeros = (0,) * len(kinds)
    nests = [(zeros, axes if len(axes) > 1 else [*axes, Axis(1, zeros)])]
    if pair := _plane_to_block(axes):
        rest = [axis for i, axis in enumerate(axes) if i not in pair]
        nests = [
            (offsets, [block, axes[pair[1]], across, *rest])
            for offsets, block, across in _split(axes[pair[0]], BLOCK)
        ]
    elif _has_small_planes(axes):
        inner, few, many, *rest = axes
        nests = [
            (offsets, [inner, block, few, across, *rest])
            for offsets, block, across in _split(many, _SMALL_PLANES_TOGETHER)
        ]
    for offsets, nest in nests:
        each = [_access(kind, nest, k, k < reads) for k, kind in enumerate(kinds)]
        for k in [k for k, access in enumerate(each) if access.pattern == "crossed"][_MAX_STAGED:]:
            each[k] = Access(kinds[k].type, "strided")
        yield offsets, nest, tuple(each)


def _has_small_planes(axes: Sequence[Axis]) -> bool:
    """Whether the third axis had better go second, since each new plane costs divisions."""
    is_small = len(axes) > 2 and axes[0].length * axes[1].length <= _SMALL_PLANE
    return is_small and axes[2].length >= _SMALL_PLANES_TOGETHER


def _split(axis: Axis, size: int) -> Iterator[tuple[tuple[int, ...], Axis, Axis]]:
    """Blocks of `size`, then what is left: byte offsets, the axis in a block, and that across."""
    blocks, remainder = divmod(axis.length, size)
    across = tuple(stride * size for stride in axis.strides)
    if blocks:
        yield (0,) * len(across), Axis(size, axis.strides), Axis(blocks, across)
    if remainder:
        offsets = tuple(stride * blocks for stride in across)
        yield offsets, Axis(remainder, axis.strides), Axis(1, across)


def _joined_accesses(
    axes: Sequence[Axis], kinds: Sequence[Buffer], reads: int
) -> tuple[Access, ...] | None:
    """The accesses if short rows are joined, which needs outputs whose rows adjoin."""
    if len(axes) < 2 or axes[0].length > JOINED // 16 or axes[1].length < _JOIN_FROM_ROWS:
        return None
    accesses = []
    for k, kind in enumerate(kinds):
        access = _access(kind, axes, k, is_read=False)
        if axes[1].strides[k] != axes[0].strides[k] * axes[0].length:
            if k >= reads or access.pattern not in _STAGED:
                return None
            access = Access(kind.type, _STAGED[access.pattern])
        accesses.append(access)
    staged = sum(access.pattern in _STAGED.values() for access in accesses)
    return tuple(accesses) if staged <= _MAX_STAGED else None


def _access(kind: Buffer, nest: Sequence[Axis], k: int, is_read: bool) -> Access:
    if kind.role == "index":
        return Access(kind.type, "index" if nest[0].strides[k] else "address")
    columns, rows = nest[:2]
    access = Access.of(kind.type, columns.strides[k])
    is_crossed = (
        is_read
        and access.pattern == "strided"
        and rows.strides[k] == kind.type.itemsize
        and columns.length <= BLOCK
        and min(columns.length, rows.length) >= _CROSS_FROM
    )
    return Access(kind.type, "crossed") if is_crossed else access


@lru_cache(maxsize=256)
def _timed(loop: MapLoop) -> tuple[MapLoop, float]:
    """The loop, and roughly the nanoseconds that it takes for an element."""
    instructions = len(loop.body) * likely_trips(loop.body)
    arithmetic = instructions * _NANOSECONDS_PER_INSTRUCTION / loop.tile[0]
    bundled = {k for bundle in loop.bundles for k in bundle.operands}
    accesses = (Access(a.type, "dense") if k in bundled else a for k, a in enumerate(loop.accesses))
    return loop, max(arithmetic, sum(map(_access_nanoseconds, accesses)))


def _access_nanoseconds(access: Access) -> float:
    if access.pattern in ("strided", "crossed"):
        return _NANOSECONDS_PER_SCATTERED_ELEMENT
    return 0 if access.is_fixed else access.type.itemsize * _NANOSECONDS_PER_BYTE


def _plane_to_block(axes: Sequence[Axis]) -> tuple[int, int] | None:
    """The axis to run vectors along, a block at a time, and the one to cross within a block."""
    inner = axes[0]
    if inner.length <= _SHORT_ROW:
        return next(((i, 0) for i, axis in enumerate(axes) if axis.length > 4 * _SHORT_ROW), None)
    # An operand that is transposed to the output uses the rest of each cache line on later rows.
    for k, stride in enumerate(inner.strides):
        for i, axis in enumerate(axes):
            if 0 < abs(axis.strides[k]) < CACHE_LINE <= abs(stride):
                return 0, i
    return None
