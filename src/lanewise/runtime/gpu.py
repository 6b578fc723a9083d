"""A GPU as a device: stages become launches. Planning and printing them needs no GPU."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from lanewise.codegen.instructions.ptx import Ptx
from lanewise.passes.program import Program
from lanewise.runtime.jit import translate
from lanewise.schedule.gpu.folds import fold_launches
from lanewise.schedule.gpu.launch import Entry, Launch
from lanewise.schedule.gpu.maps import map_launches
from lanewise.schedule.layout import Layout
from lanewise.schedule.plan import PlacedStage

PTX = Ptx()


def ptx_of(entry: Entry) -> str:
    text: str = translate(entry.module(), PTX, text=True)
    # From this version on, parameters may take 32 KB instead of 4 KB.
    return re.sub(r"\.version 7\.\d+", ".version 8.1", text, count=1)


@dataclass(frozen=True)
class Gpu:
    target: Ptx

    def prepare(
        self, program: Program, stages: Sequence[PlacedStage], layouts: list[Layout]
    ) -> list[Launch]:
        launches: list[Launch] = []
        for placed in stages:
            plan = fold_launches if placed.stage.fold else map_launches
            own = plan(self.target, program, placed, layouts)
            launches += [launch._replace(first_scalar=placed.first_scalar) for launch in own]
        return launches

    def describe(self, executable: Sequence[Launch], form: str) -> str:
        entries = dict.fromkeys(launch.entry for launch in executable)
        return "\n".join(str(e.module()) if form == "llvm" else ptx_of(e) for e in entries)


GPU = Gpu(PTX)
