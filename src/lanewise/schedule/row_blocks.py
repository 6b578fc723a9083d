"""Running a series of stages on one block of rows after another, while the block is in cache."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from lanewise.graph.indexing import Shape
from lanewise.passes.program import Program, Use
from lanewise.schedule.layout import Layout, Strides, memory_order
from lanewise.schedule.plan import PlacedStage

_BLOCK_BYTES = 32 << 10
_LONGEST_ROW_BYTES = 1 << 20
_FEWEST_BLOCKS = 8
_ROWS_TOGETHER = 16
"""A multiple of this many rows fills whole vectors of results."""


class Blocks(NamedTuple):
    """So many equal `blocks` of the same stages, starting at row `first`."""

    stages: Sequence[PlacedStage]
    """As they are for the first block of the arrays."""
    first: int
    rows: int
    blocks: int
    strides: dict[int, int]
    """Each buffer's stride from row to row. Past the last buffer, the numbers start again for the
    same memory as a table to look up in."""


def in_blocks(program: Program, stages: Sequence[PlacedStage]) -> Iterator[PlacedStage | Blocks]:
    """The stages in order, with each series that can go block by block as `Blocks`."""
    while stages:
        blocks = _blocked(program, stages)
        yield from blocks or stages[:1]
        stages = stages[len(blocks[0].stages) if blocks else 1 :]


def _blocked(program: Program, stages: Sequence[PlacedStage]) -> list[Blocks]:
    """The whole blocks and the rows left over, if a series starts with the first stage."""
    stage, shape, reads = stages[0][:3]
    if not (stage.sweep and reads) or math.prod(shape) < 2:
        return []
    axis = _outermost(shape, reads)
    widest = max(program.kind(use).type.itemsize for use in stage.reads)
    row_bytes = math.prod(shape) // shape[axis] * widest
    rows = max(_BLOCK_BYTES // row_bytes, 1)
    rows = rows & -_ROWS_TOGETHER or rows
    count, rest = divmod(shape[axis], rows)
    if count < _FEWEST_BLOCKS or row_bytes > _LONGEST_ROW_BYTES:
        return []
    series, strides = _row_by_row(program, stages, axis)
    if len(series) < 2:
        return []

    def blocks(first: int, rows: int, count: int) -> Blocks:
        parts = [_first_rows(placed, own, rows, shape[axis]) for placed, own in series]
        return Blocks(parts, first, rows, count, strides)

    return [blocks(0, rows, count), *([blocks(count * rows, rest, 1)] if rest else [])]


def _first_rows(placed: PlacedStage, axis: int, rows: int, total: int) -> PlacedStage:
    shape = placed.shape
    return placed._replace(shape=(*shape[:axis], shape[axis] // total * rows, *shape[axis + 1 :]))


class _Reach(NamedTuple):
    """What one use of a buffer touches in the first row."""

    subscript: Hashable
    """The buffer's axis that follows the rows alone, and how; None if there is none."""
    low: float
    high: float
    """Its bytes lie in [low, high)."""


def _row_by_row(
    program: Program, stages: Sequence[PlacedStage], first_axis: int
) -> tuple[list[tuple[PlacedStage, int]], dict[int, int]]:
    """The leading stages in which no row needs another, each with its axis, and buffers' strides.

    A row is one position along the first stage's axis. A later stage may have another shape, in
    which each row is several positions of its outermost axis.
    """
    series: list[tuple[PlacedStage, int]] = []
    strides: dict[int, int] = {}
    reaches: dict[int, list[_Reach]] = defaultdict(list)
    written: set[int] = set()
    rows = stages[0].shape[first_axis]
    for placed in stages:
        stage, shape, sweep = placed.stage, placed.shape, placed.stage.sweep
        if math.prod(shape) < rows:
            break
        is_alike = shape == stages[0].shape
        axis = first_axis if is_alike else _outermost(shape, placed.reads + placed.writes)
        span, rest = divmod(shape[axis], rows)
        if rest or (sweep and (sweep.kind != "reduce" or axis in sweep.axes)):
            break
        row, walks = _first_rows(placed, axis, 1, rows).shape, placed.reads + placed.writes
        for use, along, offset in zip(
            stage.reads + stage.writes, walks, placed.offsets, strict=True
        ):
            reaches[use.buffer].append(_reach(program, use, axis, row, along, offset))
        # A lookup counts from the start of its table, which so must not move with the rows.
        reads = tuple(
            use._replace(buffer=use.buffer + len(program.buffers)) if use.way == "address" else use
            for use in stage.reads
        )
        steps = [
            (use.buffer, along[axis] * span)
            for use, along in zip(reads + stage.writes, walks, strict=True)
        ]
        if any(strides.setdefault(buffer, step) != step for buffer, step in steps):
            break
        written.update(use.buffer for use in stage.writes)
        if not all(_rows_are_apart(reaches[buffer], strides[buffer]) for buffer in written):
            break
        series.append((placed._replace(stage=replace(stage, reads=reads)), axis))
    return series, strides


def _outermost(shape: Shape, walks: Sequence[Strides]) -> int:
    return [axis for axis in memory_order(shape, walks) if shape[axis] > 1][-1]


def _reach(
    program: Program, use: Use, axis: int, row: Shape, along: Strides, offset: int
) -> _Reach:
    if use.way == "address":
        return _Reach(None, -math.inf, math.inf)
    pairs = enumerate(use.subscripts) if use.way == "element" else ()
    following = (
        (i, start, steps[0][1], row[axis])
        for i, (start, steps) in pairs
        if [a for a, _ in steps] == [axis]
    )
    low, high = Layout(program.kind(use).type, row, along).extent
    return _Reach(next(following, None), offset + low, offset + high)


def _rows_are_apart(reaches: Sequence[_Reach], stride: int) -> bool:
    """Whatever is written must be used at the same row by all, and at no other."""
    subscripts, lows, highs = zip(*reaches, strict=True)
    is_one_row = len(set(subscripts)) == 1 and subscripts[0] is not None
    return is_one_row or bool(max(highs) - min(lows) <= abs(stride))
