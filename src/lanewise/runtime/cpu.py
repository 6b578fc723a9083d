"""The CPU as a device: stages become steps for the thread pool."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import NamedTuple, Protocol

from lanewise.codegen.builder import Module
from lanewise.passes.program import Program
from lanewise.runtime.fold_steps import fold_steps
from lanewise.runtime.jit import MachineCode, host_target, translate
from lanewise.runtime.layout import Layout
from lanewise.runtime.map_steps import map_steps
from lanewise.runtime.plan import PlacedStage
from lanewise.runtime.pool import Step, executable
from lanewise.runtime.words import Words


class Loop(Hashable, Protocol):
    def module(self) -> Module:
        """A module that defines `loop`, with `nest.LOOP_PARAMETERS`."""


class Executable(NamedTuple):
    table: Words
    loops: tuple[Loop, ...]


@lru_cache(maxsize=512)
def compile_loop(loop: Loop) -> tuple[Loop, MachineCode]:
    return loop, MachineCode(loop.module(), ["loop"])


class Cpu:
    def prepare(
        self, program: Program, stages: Sequence[PlacedStage], layouts: list[Layout]
    ) -> Executable:
        steps, compiled = [], {}
        for placed in stages:
            calls = (
                fold_steps(host_target(), program, placed, layouts)
                if placed.stage.fold
                else map_steps(host_target(), program, placed)
            )
            for loop, table, units, grain, nanoseconds in calls:
                first, compiled[first] = compile_loop(loop)
                address = compiled[first].addresses["loop"]
                steps.append(Step(address, Words(table), units, grain, round(nanoseconds)))
        return Executable(executable(steps, keep=compiled), tuple(compiled))

    def describe(self, executable: Executable, form: str) -> str:
        modules = [loop.module() for loop in executable.loops]
        if form == "llvm":
            return "\n".join(map(str, modules))
        return "\n".join(translate(module, host_target(), text=True) for module in modules)


CPU = Cpu()
