"""Reductions and scans on a GPU, as passes of threads that never communicate.

A pass folds parts into states in scratch memory, and the next pass folds those. The parts depend
on shapes and strides alone and nothing is atomic, so results repeat exactly.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from lanewise.codegen.evaluate import leaves
from lanewise.codegen.gpu.fold_entry import FoldEntry
from lanewise.codegen.gpu.thread import BLOCK
from lanewise.codegen.instructions.ptx import Ptx
from lanewise.codegen.nest import Axis
from lanewise.graph.indexing import Shape
from lanewise.ir.node import Node
from lanewise.passes.program import Buffer, Fold, Program, fold_leaves, merging
from lanewise.schedule.gpu.launch import Launch, Operand, geometry_of, operands_of, words_of
from lanewise.schedule.layout import Layout, dense_strides, memory_order, merged_axes
from lanewise.schedule.plan import PlacedStage

_THREADS = 2**18
"""Enough to fill the largest GPUs."""
_MIN_PART = 32
"""Elements. A shorter part would write about as much as it reads."""
_MAX_UNSHARED = 128
_COALESCING_PARTS = 16
_MAX_SCAN_PART = 64
_ELEMENTS_IN_FLIGHT = 16
_MAX_COPIES = 4


@dataclass(frozen=True)
class _Pass:
    shape: Shape
    order: Sequence[int]
    """The axes from the innermost in memory out."""
    folded: tuple[int, ...]
    reads: Sequence[Operand]
    writes: Sequence[Operand]
    fold: Fold
    values: tuple[Node, ...]
    scans: bool

    def axes(self, operands: Sequence[Operand], *, folded: bool) -> list[Axis]:
        order = [axis for axis in self.order if (axis in self.folded) == folded]
        axes = merged_axes(
            self.shape, order, [operand.strides[: len(self.shape)] for operand in operands]
        )
        return axes or [Axis(1, (0,) * len(operands))]

    @property
    def length(self) -> int:
        return math.prod(self.shape[axis] for axis in self.folded)

    @property
    def kept_shape(self) -> Shape:
        return tuple(1 if axis in self.folded else n for axis, n in enumerate(self.shape))

    @property
    def folds_lanes(self) -> bool:
        return next((axis in self.folded for axis in self.order if self.shape[axis] > 1), True)


def fold_launches(
    target: Ptx, program: Program, placed: PlacedStage, layouts: list[Layout]
) -> Iterator[Launch]:
    stage, shape = placed.stage, placed.shape
    assert stage.fold and stage.sweep
    operands = operands_of(program, placed)
    if stage.sweep.kind == "reverse scan":
        (axis,) = stage.sweep.axes
        operands = [operand.flipped(axis, shape[axis]) for operand in operands]
    sources = [operands[node.attribute] for node in leaves(stage.fold.elements, "argument")]
    order = memory_order(shape, [each.strides for each in sources if each.kind.role != "index"])
    reads, writes = operands[: len(stage.reads)], operands[len(stage.reads) :]
    scans = stage.sweep.kind != "reduce"
    work = _Pass(shape, order, stage.sweep.axes, reads, writes, stage.fold, stage.values, scans)
    if 0 not in (shape if scans else work.kept_shape):
        yield from _launches(target, work, layouts)


def _launches(target: Ptx, work: _Pass, layouts: list[Layout]) -> Iterator[Launch]:
    parts = _parts(work)
    if parts == 1:
        yield _launch(target, work, parts, in_runs=True)
        return

    # The parts lie along a new last axis, which every other operand is broadcast over.
    rank, shape = len(work.shape), (*work.kept_shape, parts)
    order = [rank, *work.order] if work.folds_lanes else [*work.order, rank]
    scratch = []
    for part in work.fold.identity:
        layout = Layout(part.type, shape, dense_strides(shape, order, part.type.itemsize))
        strides = tuple(s * (n > 1) for s, n in zip(layout.strides, shape, strict=True))
        scratch.append(Operand(len(layouts), Buffer("temporary", part.type, shape), strides))
        layouts.append(layout)
    states = fold_leaves("state", work.fold.identity)
    partial = replace(work, writes=scratch, values=states, scans=False)
    yield _launch(target, partial, parts, in_runs=work.scans)

    others = [] if work.scans else [each.with_axis() for each in work.reads]
    merged = merging(work.fold, len(others))
    writes = scratch if work.scans else [each.with_axis() for each in work.writes]
    values = states if work.scans else work.values
    merge = _Pass(shape, order, (rank,), [*others, *scratch], writes, merged, values, work.scans)
    yield from _launches(target, merge, layouts)
    if work.scans:
        previous = [each._replace(offset=-each.strides[rank]) for each in scratch]
        yield _launch(target, work, parts, in_runs=True, carries=previous)


def _parts(work: _Pass) -> int:
    """How many threads share the elements of one result."""
    if work.length <= _MAX_UNSHARED:
        return 1
    wanted = _THREADS // math.prod(work.kept_shape)
    if work.folds_lanes:
        wanted = max(wanted, work.length // _MAX_SCAN_PART if work.scans else _COALESCING_PARTS)
    parts = max(min(wanted, work.length // _MIN_PART), 1)
    return 1 << (parts.bit_length() - 1)


def _launch(
    target: Ptx, work: _Pass, parts: int, *, in_runs: bool, carries: Sequence[Operand] = ()
) -> Launch:
    """`in_runs` gives each part consecutive elements, as a scan needs, instead of every n-th."""
    operands = [*work.reads, *carries, *work.writes]
    rank = len(work.shape)
    across_parts = Axis(parts, tuple((*each.strides, 0)[rank] for each in operands))
    vector_axes = work.axes(operands, folded=work.folds_lanes)
    axes = [*vector_axes, *work.axes(operands, folded=not work.folds_lanes), across_parts]
    geometry = geometry_of(target, operands, axes, len(vector_axes), across_parts)

    lanes, kept, folded = geometry.lanes, math.prod(work.kept_shape), work.length
    # A run's length is the same in every pass of a scan, whatever its vectors' width.
    run = -(-folded // (parts * _ELEMENTS_IN_FLIGHT)) * _ELEMENTS_IN_FLIGHT
    if work.folds_lanes:
        folded, run = -(-folded // lanes), run // lanes
    else:
        kept = -(-kept // lanes)
    steps = (run, 1, run) if in_runs else (1, parts, folded)
    carried = tuple(range(len(work.reads), len(work.reads) + len(carries)))
    copies = min(_ELEMENTS_IN_FLIGHT // lanes, _MAX_COPIES)
    entry = FoldEntry(
        geometry,
        work.fold,
        work.values,
        len(vector_axes),
        work.folds_lanes,
        work.scans,
        carried,
        copies,
    )
    return Launch(
        entry, -(-kept * parts // BLOCK), operands, words_of([kept, folded, *steps], axes)
    )
