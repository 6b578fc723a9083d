"""Choosing the CPU loop nests of a reduction or a scan.

These choices fix the order of summation, so they follow from shapes, strides and types alone:
never from the target or the thread count.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from lanewise.codegen.evaluate import leaves
from lanewise.codegen.fold.loop import ROW_BYTES, FoldLoop, Method, fold_words
from lanewise.codegen.fold.quads import QUAD, is_transposed
from lanewise.codegen.instructions.portable import Target
from lanewise.codegen.nest import Axis
from lanewise.ir.control import likely_trips
from lanewise.ir.node import postorder
from lanewise.passes.program import Program, fold_leaves, merging
from lanewise.schedule.fold_work import (
    Operand,
    Scratch,
    Work,
    beside,
    clearing,
    in_pieces,
    size_of,
    steps_of,
    unfinished,
)
from lanewise.schedule.layout import Layout, memory_order, merged_axes
from lanewise.schedule.map_steps import LoopCall
from lanewise.schedule.plan import PlacedStage
from lanewise.types.element import INT64, ElementType

_FEW_LANES = 8
"""An axis shorter than this wastes too much of a vector."""
_SHORT_ROW = 63
"""Up to this length, transposing rows costs less than combining each one's lanes."""
_STRIP = 4096
"""The columns that one task takes."""
_TASKS = 256
"""With fewer strips or rows than this, the folded axis is cut into pieces for threads to share."""
_TASK_ELEMENTS = 16_384
_TASK_STEPS = 128
"""A piece has at least this many elements and steps."""
_SEARCH_BYTES = 256 << 10
"""A search has longer pieces, since each is slow until it has met a good candidate."""
_LONG_SCAN = 256
_ROW_SCAN_PIECE = 1 << 16
_LONGEST_SCAN_PIECE = 1024
_NANOSECONDS_PER_ROW = 4
_NANOSECONDS_PER_BYTE_COMPUTED = 0.0014
_NANOSECONDS_PER_BYTE_READ = 0.006
_NANOSECONDS_PER_SCATTERED_ELEMENT = 0.05


def fold_steps(
    target: Target, program: Program, placed: PlacedStage, layouts: list[Layout] | None
) -> Iterator[LoopCall]:
    """Scratch buffers are appended to `layouts`. Without it, a reduction is not cut into pieces."""
    stage, shape, strides = placed.stage, placed.shape, placed.reads + placed.writes
    assert stage.fold and stage.sweep
    uses = (*stage.reads, *stage.writes)
    operands = [
        Operand(use.buffer, kind.type, kind.role == "index", offset)
        for use, kind, offset in zip(uses, map(program.kind, uses), placed.offsets, strict=True)
    ]
    in_memory = [s for s, o in zip(placed.reads, operands, strict=False) if not o.is_index]
    order = memory_order(shape, in_memory)
    kind, axes = stage.sweep
    folded = merged_axes(shape, [axis for axis in order if axis in axes], strides)
    kept = merged_axes(shape, [axis for axis in order if axis not in axes], strides)
    if not size_of(kept) or (kind != "reduce" and not size_of(folded)):
        return
    if not size_of(folded):
        folded = [_dense(operands, 0)]
    work = Work(
        stage.fold, stage.fold.identity, stage.values, operands, folded, kept, stage.spilled
    )
    planner = _Planner(target, layouts)
    if kind == "reduce":
        innermost = next((axis for axis in order if shape[axis] > 1), None)
        yield from planner.reduction(work, innermost in axes)
        return
    if kind == "reverse scan" and folded:
        ((length, forward),) = folded
        backward = Axis(length, tuple(-stride for stride in forward))
        work = replace(work.moved(folded[0], length - 1), folded=[backward])
    yield from planner.scan(work)


@dataclass(frozen=True)
class _Planner:
    target: Target
    layouts: list[Layout] | None

    def reduction(self, work: Work, folds_innermost: bool) -> Iterator[LoopCall]:
        work, method = _arranged(work, folds_innermost)
        in_order = work.fold.in_order if work.is_in_order else None
        work = replace(work, fold=in_order or work.fold)
        if not work.spilled:
            work = work.with_narrow_indices()
        outputs, steps = size_of(work.kept), size_of(work.folded)
        width = 1 if method == "rows" else min(outputs, _STRIP)
        fewest = _SEARCH_BYTES // work.start[0].type.itemsize if in_order else _TASK_ELEMENTS
        fewest_steps = max(fewest // width, _TASK_STEPS, width // 8)
        tasks = min(_TASKS * width // outputs, steps // fewest_steps)
        if tasks < 2 or self.layouts is None:
            yield self.call(work, method)
            return

        tasks = 1 << tasks.bit_length() - 1
        enough = [i for i, axis in enumerate(work.folded) if axis.length >= tasks]
        cut = enough[-1] if enough else _longest(work.folded)
        length = max(work.folded[cut].length // tasks, 1)
        if cut == 0 and length >= _TASK_STEPS:  # Leave no ragged end in each piece.
            length &= -(QUAD * ROW_BYTES if method == "rows" and length > _STRIP else QUAD)
        pieces = -(-work.folded[cut].length // length)
        states = self.states(work, pieces)
        partial = unfinished(work, states)
        pieces_interleave = cut < len(work.folded) - 1
        if method == "rows" and work.fold.is_settled and not (in_order and pieces_interleave):
            flags = self.scratch([INT64], work.kept, 1)
            yield self.call(clearing(work, flags), "columns")
            partial = replace(beside(partial, flags, len(partial.operands)), has_flag=True)
        for piece in in_pieces(partial, cut, length, steps_of(partial, states)):
            yield self.call(piece, method)

        merge = beside(replace(work, folded=[]), states, work.reads)
        merge = replace(
            merge,
            fold=merging(work.fold, work.reads),
            spilled=None,
            folded=[Axis(pieces, steps_of(merge, states))],
        )
        yield self.call(*_arranged(merge, folds_innermost=outputs == 1))

    def scan(self, work: Work) -> Iterator[LoopCall]:
        """With too few lanes, pieces of the axis are the lanes. Each starts from the sum before."""
        work, steps = replace(work, kept=_lanes_first(work.kept, _FEW_LANES)), size_of(work.folded)
        method: Method = "row scan" if _suits_row_scan(work) else "scan"
        long = 4 * _ROW_SCAN_PIECE if method == "row scan" else _LONG_SCAN
        if steps < long or (work.kept and work.kept[0].length >= _FEW_LANES):
            yield self.call(work, method)
            return
        # An odd multiple of four, so that the lanes' addresses fall in different cache sets.
        length = min(math.isqrt(steps), _LONGEST_SCAN_PIECE) & -(2 * QUAD) | QUAD
        length = _ROW_SCAN_PIECE if method == "row scan" else length
        states = self.states(work, steps // length + 1)

        totals = unfinished(work, states)
        step = steps_of(totals, states)
        yield self.call(replace(totals, folded=[totals.folded[0]._replace(length=0)]), "columns")
        whole, *_ = in_pieces(totals.moved(Axis(0, step), 1), 0, length, step)
        yield self.call(*_arranged(whole, folds_innermost=True))

        running = Work(
            merging(work.fold, 0),
            work.fold.identity,
            fold_leaves("state", work.start),
            states.operands * 2,
            [Axis(steps // length + 1, states.step * 2)],
            [Axis(axis.length, axis.strides * 2) for axis in states.kept],
        )
        yield from self.scan(running)

        start = fold_leaves("argument", work.start, work.reads)
        resumed = replace(beside(work, states, work.reads), start=start)
        for piece in in_pieces(resumed, 0, length, steps_of(resumed, states)):
            yield self.call(replace(piece, kept=_lanes_first(piece.kept, _FEW_LANES)), method)

    def states(self, work: Work, pieces: int) -> Scratch:
        return self.scratch([node.type for node in work.start], work.kept, pieces)

    def scratch(self, types: Sequence[ElementType], kept: Sequence[Axis], pieces: int) -> Scratch:
        def strides(elements: int) -> tuple[int, ...]:
            return tuple(elements * element.itemsize for element in types)

        assert self.layouts is not None
        operands = [Operand(i, element) for i, element in enumerate(types, len(self.layouts))]
        self.layouts.extend(Layout(t, (pieces * size_of(kept),), (t.itemsize,)) for t in types)
        axes = [Axis(axis.length, strides(size_of(kept[:i]))) for i, axis in enumerate(kept)]
        return Scratch(operands, axes, strides(size_of(kept)))

    def call(self, work: Work, method: Method) -> LoopCall:
        operands = work.operands
        folded, kept = (axes or [_dense(operands, 1)] for axes in (work.folded, work.kept))
        across, along = (tuple(map(Operand.access, operands, a[0].strides)) for a in (kept, folded))
        loop, per_element, per_output = _timed(
            FoldLoop(
                self.target,
                method,
                work.fold,
                work.start,
                work.values,
                across,
                along,
                work.spilled,
                work.has_flag,
            )
        )
        buffers, offsets = [o.buffer for o in operands], [o.offset for o in operands]
        outputs = size_of(kept)
        grain = 1 if loop.is_by_rows else 16 if any(map(is_transposed, across, along)) else 256
        nanoseconds = outputs * (size_of(folded) * per_element + per_output)
        return LoopCall(
            loop, fold_words(buffers, offsets, folded, kept), outputs, grain, nanoseconds
        )


@lru_cache(maxsize=256)
def _timed(loop: FoldLoop) -> tuple[FoldLoop, float, float]:
    """The loop, and roughly the nanoseconds that it takes for an element and for an output."""
    per_element, per_output = (
        sum(node.type.itemsize for node in nodes if node.args) * _NANOSECONDS_PER_BYTE_COMPUTED
        for nodes in (loop.body, postorder(loop.values))
    )
    per_element *= likely_trips(loop.body)
    for node in leaves(loop.fold.elements, "argument"):
        access = (loop.along if loop.is_by_rows else loop.across)[node.attribute]
        if access.pattern not in ("uniform", "index"):
            per_element += node.type.itemsize * _NANOSECONDS_PER_BYTE_READ
            per_element += _NANOSECONDS_PER_SCATTERED_ELEMENT * (access.pattern != "dense")
    return loop, per_element, per_output + _NANOSECONDS_PER_ROW * loop.is_by_rows


def _arranged(work: Work, folds_innermost: bool) -> tuple[Work, Method]:
    """The axes with the best for vectors first, and the method that suits them."""
    folded, kept = _lanes_first(work.folded, 2 * _FEW_LANES), _lanes_first(work.kept, _FEW_LANES)
    steps, lanes = (size_of(axes[:1]) for axes in (folded, kept))
    is_kept_dense = not folds_innermost and size_of(work.kept[:1]) >= _FEW_LANES
    if (steps > _SHORT_ROW and not is_kept_dense) or lanes < min(steps, _FEW_LANES):
        return replace(work, folded=folded), "rows"
    return replace(work, folded=folded, kept=kept), "columns"


def _suits_row_scan(work: Work) -> bool:
    """Whether the state is of integers, and the results lie densely along a long enough axis."""
    if size_of(work.folded) < 2 * _FEW_LANES or any(n.type.is_float for n in work.start):
        return False
    return work.folded[0].strides[-1] == work.operands[-1].type.itemsize


def _lanes_first(axes: Sequence[Axis], enough: int) -> Sequence[Axis]:
    if not axes or axes[0].length >= enough:
        return axes
    best = _longest(axes)
    return [axes[best], *axes[:best], *axes[best + 1 :]]


def _dense(operands: Sequence[Operand], length: int) -> Axis:
    """An axis of length 0 or 1, with the strides that most calls have."""
    return Axis(length, tuple(operand.type.itemsize for operand in operands))


def _longest(axes: Sequence[Axis]) -> int:
    return max(range(len(axes)), key=lambda i: axes[i].length)
