"""Choosing the CPU loop nests of a reduction or a scan.

These choices fix the order of summation, so they follow from shapes, strides and types alone:
never from the target or the thread count.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from lanewise.codegen.access import Access
from lanewise.codegen.evaluate import leaves
from lanewise.codegen.fold.loop import ROW_BYTES, FoldLoop, Method, fold_words
from lanewise.codegen.instructions.portable import Target
from lanewise.codegen.nest import Axis
from lanewise.codegen.fold.quads import QUAD, is_transposed
from lanewise.ir.node import Node, constant_node, postorder
from lanewise.passes.program import Fold, Program, fold_leaves, merging
from lanewise.runtime.layout import Layout, memory_order, merged_axes
from lanewise.runtime.map_steps import LoopCall
from lanewise.runtime.plan import PlacedStage
from lanewise.types.element import BOOL, ElementType

_FEW_LANES = 8
"""An axis shorter than this wastes too much of a vector."""
_SHORT_ROW = 56
"""Up to this length, transposing rows costs less than combining each one's lanes."""
_STRIP = 4096
_LONGEST_SCAN_PIECE = 1024
_TASKS = 256
"""With fewer strips or rows than this, the folded axis is cut into pieces for threads to share."""
_TASK_ELEMENTS = 16_384
_TASK_STEPS = 128
_LONG_SCAN = 256
_NANOSECONDS_PER_ROW = 4
_NANOSECONDS_PER_BYTE_COMPUTED = 0.0014
_NANOSECONDS_PER_BYTE_READ = 0.006
_NANOSECONDS_PER_SCATTERED_ELEMENT = 0.05


class _Operand(NamedTuple):
    buffer: int
    type: ElementType
    is_index: bool = False
    offset: int = 0

    def access(self, stride: int) -> Access:
        return Access(self.type, "index") if self.is_index else Access.of(self.type, stride)


@dataclass(frozen=True)
class _Work:
    """A nest to fold. Each axis has the strides of the reads and then of the writes."""

    fold: Fold
    start: tuple[Node, ...]
    values: tuple[Node, ...]
    operands: Sequence[_Operand]
    folded: Sequence[Axis]
    kept: Sequence[Axis]
    parked: Node | None = None
    has_flag: bool = False

    @property
    def reads(self) -> int:
        return len(self.operands) - len(self.values)

    def moved(self, axis: Axis, steps: int) -> _Work:
        """The same work, starting so many steps along `axis`."""
        pairs = zip(self.operands, axis.strides, strict=True)
        moved = [o._replace(offset=o.offset + steps * stride) for o, stride in pairs]
        return replace(self, operands=moved)


def fold_steps(
    target: Target, program: Program, placed: PlacedStage, layouts: list[Layout] | None
) -> Iterator[LoopCall]:
    """Scratch buffers are appended to `layouts`. Without it, a reduction is not cut into pieces."""
    stage, shape, strides = placed.stage, placed.shape, placed.reads + placed.writes
    assert stage.fold and stage.sweep
    operands = [
        _Operand(buffer, program.buffers[buffer].type, program.buffers[buffer].role == "index")
        for buffer, _ in (*stage.reads, *stage.writes)
    ]
    in_memory = [s for s, o in zip(placed.reads, operands, strict=False) if not o.is_index]
    order = memory_order(shape, in_memory)
    kind, axes = stage.sweep
    folded = merged_axes(shape, [axis for axis in order if axis in axes], strides)
    kept = merged_axes(shape, [axis for axis in order if axis not in axes], strides)
    if not _size(kept) or (kind != "reduce" and not _size(folded)):
        return
    if not _size(folded):
        folded = [_dense(operands, 0)]
    work = _Work(
        stage.fold, stage.fold.identity, stage.values, operands, folded, kept, stage.parked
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

    def reduction(self, work: _Work, folds_innermost: bool) -> Iterator[LoopCall]:
        work, method = _arranged(work, folds_innermost)
        outputs, steps = _size(work.kept), _size(work.folded)
        width = 1 if method == "rows" else min(outputs, _STRIP)
        fewest_steps = max(_TASK_ELEMENTS // width, _TASK_STEPS, width // 8)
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
        partial = _into(work, states)
        if method == "rows" and work.fold.is_settled:
            flags = self.scratch([BOOL], work.kept, 1)
            yield self.call(_cleared(work, flags), "columns")
            partial = replace(_beside(partial, flags, len(partial.operands)), has_flag=True)
        for piece in _pieces(partial, cut, length, _steps_of(partial, states)):
            yield self.call(piece, method)

        merge = _beside(replace(work, folded=[]), states, work.reads)
        merge = replace(
            merge,
            fold=merging(work.fold, work.reads),
            parked=None,
            folded=[Axis(pieces, _steps_of(merge, states))],
        )
        yield self.call(*_arranged(merge, folds_innermost=outputs == 1))

    def scan(self, work: _Work) -> Iterator[LoopCall]:
        """With too few lanes, pieces of the axis are the lanes. Each starts from the sum before."""
        work, steps = replace(work, kept=_lanes_first(work.kept, _FEW_LANES)), _size(work.folded)
        if steps < _LONG_SCAN or (work.kept and work.kept[0].length >= _FEW_LANES):
            yield self.call(work, "scan")
            return
        # An odd multiple of four, so that the lanes' addresses fall in different cache sets.
        length = min(math.isqrt(steps), _LONGEST_SCAN_PIECE) & -(2 * QUAD) | QUAD
        states = self.states(work, steps // length + 1)

        totals = _into(work, states)
        step = _steps_of(totals, states)
        yield self.call(replace(totals, folded=[totals.folded[0]._replace(length=0)]), "columns")
        whole, *_ = _pieces(totals.moved(Axis(0, step), 1), 0, length, step)
        yield self.call(*_arranged(whole, folds_innermost=True))

        running = _Work(
            merging(work.fold, 0),
            work.fold.identity,
            fold_leaves("state", work.start),
            states.operands * 2,
            [Axis(steps // length + 1, states.step * 2)],
            [Axis(axis.length, axis.strides * 2) for axis in states.kept],
        )
        yield from self.scan(running)

        start = fold_leaves("argument", work.start, work.reads)
        resumed = replace(_beside(work, states, work.reads), start=start)
        for piece in _pieces(resumed, 0, length, _steps_of(resumed, states)):
            yield self.call(replace(piece, kept=_lanes_first(piece.kept, _FEW_LANES)), "scan")

    def states(self, work: _Work, pieces: int) -> _Scratch:
        return self.scratch([node.type for node in work.start], work.kept, pieces)

    def scratch(self, types: Sequence[ElementType], kept: Sequence[Axis], pieces: int) -> _Scratch:
        def strides(elements: int) -> tuple[int, ...]:
            return tuple(elements * element.itemsize for element in types)

        assert self.layouts is not None
        operands = [_Operand(i, element) for i, element in enumerate(types, len(self.layouts))]
        self.layouts.extend(Layout(t, (pieces * _size(kept),), (t.itemsize,)) for t in types)
        axes = [Axis(axis.length, strides(_size(kept[:i]))) for i, axis in enumerate(kept)]
        return _Scratch(operands, axes, strides(_size(kept)))

    def call(self, work: _Work, method: Method) -> LoopCall:
        operands = work.operands
        folded, kept = (axes or [_dense(operands, 1)] for axes in (work.folded, work.kept))
        across, along = (
            tuple(map(_Operand.access, operands, a[0].strides)) for a in (kept, folded)
        )
        loop, per_element, per_output = _timed(
            FoldLoop(
                self.target,
                method,
                work.fold,
                work.start,
                work.values,
                across,
                along,
                work.parked,
                work.has_flag,
            )
        )
        buffers, offsets = [o.buffer for o in operands], [o.offset for o in operands]
        outputs = _size(kept)
        grain = 1 if method == "rows" else 16 if any(map(is_transposed, across, along)) else 256
        nanoseconds = outputs * (_size(folded) * per_element + per_output)
        return LoopCall(
            loop, fold_words(buffers, offsets, folded, kept), outputs, grain, nanoseconds
        )


class _Scratch(NamedTuple):
    """Arrays that hold a value for each output and each piece of the folded axes."""

    operands: list[_Operand]
    kept: Sequence[Axis]
    step: tuple[int, ...]
    """The strides from one piece to the next."""


@lru_cache(maxsize=256)
def _timed(loop: FoldLoop) -> tuple[FoldLoop, float, float]:
    """The loop, and roughly the nanoseconds that it takes for an element and for an output."""
    per_element, per_output = (
        sum(node.type.itemsize for node in nodes if node.args) * _NANOSECONDS_PER_BYTE_COMPUTED
        for nodes in (loop.body, postorder(loop.values))
    )
    for node in leaves(loop.fold.elements, "argument"):
        access = (loop.along if loop.method == "rows" else loop.across)[node.attribute]
        if access.pattern not in ("uniform", "index"):
            per_element += node.type.itemsize * _NANOSECONDS_PER_BYTE_READ
            per_element += _NANOSECONDS_PER_SCATTERED_ELEMENT * (access.pattern != "dense")
    return loop, per_element, per_output + _NANOSECONDS_PER_ROW * (loop.method == "rows")


def _arranged(work: _Work, folds_innermost: bool) -> tuple[_Work, Method]:
    """The axes with the best for vectors first, and the method that suits them."""
    folded, kept = _lanes_first(work.folded, 2 * _FEW_LANES), _lanes_first(work.kept, _FEW_LANES)
    steps, lanes = (_size(axes[:1]) for axes in (folded, kept))
    is_kept_dense = not folds_innermost and _size(work.kept[:1]) >= _FEW_LANES
    if (steps > _SHORT_ROW and not is_kept_dense) or lanes < min(steps, _FEW_LANES):
        return replace(work, folded=folded), "rows"
    return replace(work, folded=folded, kept=kept), "columns"


def _lanes_first(axes: Sequence[Axis], enough: int) -> Sequence[Axis]:
    if not axes or axes[0].length >= enough:
        return axes
    best = _longest(axes)
    return [axes[best], *axes[:best], *axes[best + 1 :]]


def _pieces(work: _Work, cut: int, length: int, step: Sequence[int]) -> Iterator[_Work]:
    """Folded axis `cut` in pieces of `length`, and then what is left. Each piece is an output."""
    axis = work.folded[cut]
    whole, rest = divmod(axis.length, length)
    across = Axis(whole, tuple(a * length + b for a, b in zip(axis.strides, step, strict=True)))

    def folded(steps: int) -> list[Axis]:
        return [*work.folded[:cut], Axis(steps, axis.strides), *work.folded[cut + 1 :]]

    yield replace(work, folded=folded(length), kept=[*work.kept, across])
    if rest:
        yield replace(work.moved(across, whole), folded=folded(rest))


def _beside(work: _Work, scratch: _Scratch, at: int, dropped: int = 0) -> _Work:
    """`work` with the scratch arrays among its operands, in place of `dropped` of them."""

    def spliced(axis: Axis, strides: tuple[int, ...]) -> Axis:
        return Axis(axis.length, (*axis.strides[:at], *strides, *axis.strides[at + dropped :]))

    return replace(
        work,
        operands=[*work.operands[:at], *scratch.operands, *work.operands[at + dropped :]],
        folded=[spliced(axis, (0,) * len(scratch.operands)) for axis in work.folded],
        kept=[spliced(a, own.strides) for a, own in zip(work.kept, scratch.kept, strict=True)],
    )


def _into(work: _Work, states: _Scratch) -> _Work:
    """`work` with its raw states as its results."""
    unfinished = _beside(work, states, work.reads, dropped=len(work.values))
    return replace(unfinished, values=fold_leaves("state", work.start))


def _steps_of(work: _Work, scratch: _Scratch) -> tuple[int, ...]:
    """Each operand's stride from one piece of `scratch` to the next."""
    strides = {o.buffer: s for o, s in zip(scratch.operands, scratch.step, strict=True)}
    return tuple(strides.get(operand.buffer, 0) for operand in work.operands)


def _cleared(work: _Work, flags: _Scratch) -> _Work:
    """Work that writes False to `flags`, as the fold of no elements."""
    false = (constant_node(False, BOOL),)
    nothing = Fold(false, false, false, false, None, false)
    return _Work(nothing, false, false, flags.operands, [], flags.kept)


def _dense(operands: Sequence[_Operand], length: int) -> Axis:
    """An axis of length 0 or 1, with the strides that most calls have."""
    return Axis(length, tuple(operand.type.itemsize for operand in operands))


def _longest(axes: Sequence[Axis]) -> int:
    return max(range(len(axes)), key=lambda i: axes[i].length)


def _size(axes: Sequence[Axis]) -> int:
    return math.prod(axis.length for axis in axes)
