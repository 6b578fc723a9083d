"""The loop that runs a series of steps on one tile, or one seam between tiles, after another."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lanewise.codegen.builder import Module
from lanewise.codegen.nest import LOOP_PARAMETERS
from lanewise.runtime.pool import Step, call_loop
from lanewise.runtime.words import Words, counted, each
from lanewise.schedule.time_tiles import Tiles


def tile_steps(loop: int, tiles: Tiles, steps: Sequence[Step]) -> Iterator[Step]:
    """The trapezoids, and then the seams. `loop` is the address of a `TileLoop`."""
    count = -(-max(member.rows.stop for member in tiles.members) // tiles.rows)
    for is_seam in (False, True):
        parts, nanoseconds = [], 0
        for (_, rows, before, after), step in zip(tiles.members, steps, strict=True):
            start, stop = (-after, before) if is_seam else (before, tiles.rows - after)
            if start < stop:
                ends = start - rows.start, stop - rows.start
                parts.append(Words([*ends, len(rows), step.units // len(rows), Words(step)]))
                nanoseconds += step.nanoseconds * (stop - start) // tiles.rows
        if parts:
            table = Words([tiles.rows, counted(parts)])
            yield Step(loop, table, count + is_seam, 1, 0, nanoseconds)


@dataclass(frozen=True)
class TileLoop:
    """For each tile in its range, runs each step on those of its rows that belong to the tile."""

    def module(self) -> Module:
        module = Module()
        with module.define("void", "loop", LOOP_PARAMETERS) as function:
            table, addresses, scalars, begin, end = function.parameters
            with function.counting(begin, end) as tile, each(table.pointer(1)) as (_, part):
                start, stop, rows, row_units = (part[i] for i in range(4))
                start, stop = (tile * table[0] + start).max(0), (tile * table[0] + stop).min(rows)
                with function.when(start < stop):
                    call_loop(
                        part.pointer(4), addresses, scalars, start * row_units, stop * row_units
                    )
        return module
