"""The loop that runs a series of steps on one block of rows after another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from lanewise.codegen.builder import Module
from lanewise.codegen.nest import LOOP_PARAMETERS
from lanewise.runtime.pool import Step, call_loop
from lanewise.runtime.words import Words, counted, each
from lanewise.schedule.row_blocks import Blocks


def block_table(blocks: Blocks, steps: Sequence[Step], buffers: int) -> Words:
    moves = [
        Words([buffer, blocks.first * stride, blocks.rows * stride])
        for buffer, stride in blocks.strides.items()
    ]
    return Words([buffers, counted(moves), counted(list(map(Words, steps)))])


@dataclass(frozen=True)
class BlockLoop:
    """For each block in its range, moves the buffers' addresses there and runs every step."""

    def module(self) -> Module:
        module = Module()
        with module.define("void", "loop", LOOP_PARAMETERS) as function:
            table, addresses, scalars, begin, end = function.parameters
            moved = function.emit("ptr", f"alloca ptr, {table[0] * 2}")
            with function.counting(begin, end) as block:
                with each(table.pointer(1)) as (_, move):
                    start = addresses.pointer(move[0] % table[0])
                    moved[move[0]] = start + (move[1] + move[2] * block)
                with each(table.pointer(2)) as (_, step):
                    units = step[Step._fields.index("units")]
                    call_loop(step, moved, scalars, function.operand(0), units)
        return module
