"""Running a series of stages on one block of rows after another, while the block is in cache."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from lanewise.passes.program import Program, Use
from lanewise.schedule.layout import memory_order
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
    """Each buffer's stride from row to row."""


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
    axis = [axis for axis in memory_order(shape, reads) if shape[axis] > 1][-1]
    widest = max(program.kind(use).type.itemsize for use in stage.reads)
    row_bytes = math.prod(shape) // shape[axis] * widest
    rows = max(_BLOCK_BYTES // row_bytes, 1)
    rows = rows & -_ROWS_TOGETHER or rows
    count, rest = divmod(shape[axis], rows)
    if count < _FEWEST_BLOCKS or row_bytes > _LONGEST_ROW_BYTES:
        return []
    series, strides = _row_by_row(stages, axis)
    if len(series) < 2:
        return []

    def blocks(first: int, rows: int, count: int) -> Blocks:
        block = (*shape[:axis], rows, *shape[axis + 1 :])
        return Blocks([s._replace(shape=block) for s in series], first, rows, count, strides)

    return [blocks(0, rows, count), *([blocks(count * rows, rest, 1)] if rest else [])]


def _row_by_row(
    stages: Sequence[PlacedStage], axis: int
) -> tuple[list[PlacedStage], dict[int, int]]:
    """The leading stages in which no row along `axis` needs another, and each buffer's stride."""
    series: list[PlacedStage] = []
    strides: dict[int, int] = {}
    rows: dict[int, set[Hashable]] = defaultdict(set)
    written: set[int] = set()
    for placed in stages:
        stage, sweep = placed.stage, placed.stage.sweep
        mixes_rows = sweep and (sweep.kind != "reduce" or axis in sweep.axes)
        if placed.shape != stages[0].shape or mixes_rows:
            break
        uses = list(zip(stage.reads + stage.writes, placed.reads + placed.writes, strict=True))
        written.update(use.buffer for use in stage.writes)
        for use, _ in uses:
            rows[use.buffer].add(_row(use, axis))
        # Whatever is written must be used at the same row by all, and at no other.
        if any(len(rows[buffer]) > 1 or None in rows[buffer] for buffer in written):
            break
        if any(strides.setdefault(use.buffer, along[axis]) != along[axis] for use, along in uses):
            break
        series.append(placed)
    return series, strides


def _row(use: Use, axis: int) -> Hashable:
    """The buffer's axis that follows the nest's `axis` alone, with its subscript."""
    pairs = enumerate(use.subscripts) if use.way == "element" else ()
    return next((pair for pair in pairs if [a for a, _ in pair[1].steps] == [axis]), None)
