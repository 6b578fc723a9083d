"""Running a series of stages on one block of rows after another, while the block is in cache."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lanewise.codegen.builder import Module
from lanewise.codegen.nest import LOOP_PARAMETERS
from lanewise.passes.program import Program
from lanewise.runtime.layout import memory_order
from lanewise.runtime.plan import PlacedStage
from lanewise.runtime.pool import Step
from lanewise.runtime.words import Words, counted, each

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

    def table(self, steps: Sequence[Step], buffers: int) -> Words:
        moves = [
            Words([buffer, self.first * stride, self.rows * stride])
            for buffer, stride in self.strides.items()
        ]
        return Words([buffers, counted(moves), counted(list(map(Words, steps)))])


@dataclass(frozen=True)
class BlockLoop:
    """For each block in its range, moves the buffers' addresses there and runs every step."""

    def module(self) -> Module:
        module = Module()
        with module.define("void", "loop", LOOP_PARAMETERS) as function:
            table, addresses, scalars, begin, end = function.parameters
            moved = function.emit("ptr", f"alloca ptr, {table[0]}")
            with function.counting(begin, end) as block:
                with each(table.pointer(1)) as (_, move):
                    moved[move[0]] = addresses.pointer(move[0]) + (move[1] + move[2] * block)
                with each(table.pointer(2)) as (_, step):
                    loop, own, units = map(Step._fields.index, ("function", "table", "units"))
                    callee = step.pointer(loop)
                    function.call("void", callee, step.pointer(own), moved, scalars, 0, step[units])
        return module


def in_blocks(program: Program, stages: Sequence[PlacedStage]) -> Iterator[PlacedStage | Blocks]:
    """The stages in order, with each series that can go block by block as `Blocks`."""
    while stages:
        blocks = _blocked(program, stages)
        yield from blocks or stages[:1]
        stages = stages[len(blocks[0].stages) if blocks else 1 :]


def _blocked(program: Program, stages: Sequence[PlacedStage]) -> list[Blocks]:
    """The whole blocks and the rows left over, if a series starts with the first stage."""
    stage, shape, reads, _, _ = stages[0]
    if not (stage.sweep and reads) or math.prod(shape) < 2:
        return []
    axis = [axis for axis in memory_order(shape, reads) if shape[axis] > 1][-1]
    widest = max(program.buffers[use.buffer].type.itemsize for use in stage.reads)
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
    walks: dict[int, tuple[int | None, int]] = {}
    for placed in stages:
        stage, sweep = placed.stage, placed.stage.sweep
        mixes_rows = sweep and (sweep.kind != "reduce" or axis in sweep.axes)
        if placed.shape != stages[0].shape or mixes_rows:
            break
        uses = zip(stage.reads + stage.writes, placed.reads + placed.writes, strict=True)
        own = [
            (use.buffer, (use.axes.index(axis) if strides[axis] else None, strides[axis]))
            for use, strides in uses
        ]
        if any(walks.setdefault(buffer, walk) != walk for buffer, walk in own):
            break
        series.append(placed)
    return series, {buffer: stride for buffer, (_, stride) in walks.items()}
