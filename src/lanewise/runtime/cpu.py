"""The CPU as a device: stages become steps for the thread pool."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple, Protocol

from lanewise.codegen.builder import Module
from lanewise.passes.program import Program
from lanewise.runtime.block_loop import BlockLoop, block_table
from lanewise.runtime.jit import MachineCode, host_target, translate
from lanewise.runtime.native import native
from lanewise.runtime.pool import Step, executable
from lanewise.runtime.tile_loop import TileLoop, tile_steps
from lanewise.runtime.words import Words
from lanewise.schedule.fold_steps import fold_steps
from lanewise.schedule.layout import Layout
from lanewise.schedule.map_steps import map_steps, outer_axis
from lanewise.schedule.plan import PlacedStage
from lanewise.schedule.row_blocks import Blocks, in_blocks
from lanewise.schedule.spills import with_spills
from lanewise.schedule.time_tiles import Tiles, in_tiles


class Loop(Hashable, Protocol):
    def module(self) -> Module:
        """A module that defines `loop`, with `nest.LOOP_PARAMETERS`."""


class Executable(NamedTuple):
    table: Words
    loops: tuple[Loop, ...]


@lru_cache(maxsize=512)
def compile_loop(loop: Loop) -> tuple[Loop, MachineCode]:
    return loop, MachineCode(loop.module(), ["loop"], native().for_loops)


class Cpu:
    def prepare(
        self, program: Program, stages: Sequence[PlacedStage], layouts: list[Layout]
    ) -> Executable:
        compiled: dict[Loop, MachineCode] = {}

        def address(loop: Loop) -> int:
            first, compiled[first] = compile_loop(loop)
            return compiled[first].addresses["loop"]

        def steps_of(placed: PlacedStage, scratch: list[Layout] | None) -> list[Step]:
            steps_for = fold_steps if placed.stage.fold else map_steps
            calls = steps_for(host_target(), program, placed, scratch)
            return [
                Step(
                    address(loop),
                    Words(table),
                    units,
                    grain,
                    placed.first_scalar,
                    round(nanoseconds),
                )
                for loop, table, units, grain, nanoseconds in calls
            ]

        steps: list[Step] = []
        for part in _parts(program, with_spills(program, stages), layouts):
            if isinstance(part, Blocks):
                inner = [step for placed in part.stages for step in steps_of(placed, None)]
                nanoseconds = part.blocks * sum(step.nanoseconds for step in inner)
                table = block_table(part, inner, len(program.buffers))
                steps.append(Step(address(BlockLoop()), table, part.blocks, 1, 0, nanoseconds))
            elif isinstance(part, Tiles):
                inner = [step for member in part.members for step in steps_of(member.placed, None)]
                steps += tile_steps(address(TileLoop()), part, inner)
            else:
                steps += steps_of(part, layouts)
        return Executable(executable(steps, keep=compiled), tuple(compiled))

    def describe(self, executable: Executable, form: str) -> str:
        modules = [loop.module() for loop in executable.loops]
        if form == "llvm":
            return "\n".join(map(str, modules))
        return "\n".join(translate(module, host_target(), text=True) for module in modules)


def _parts(
    program: Program, stages: Sequence[PlacedStage], layouts: Sequence[Layout]
) -> Iterator[PlacedStage | Blocks | Tiles]:
    pending: list[PlacedStage] = []
    for part in (*in_blocks(program, stages), None):
        if isinstance(part, PlacedStage):
            pending.append(part)
            continue
        yield from in_tiles(pending, layouts, partial(outer_axis, program))
        yield from [part] if part else []
        pending = []


CPU = Cpu()
