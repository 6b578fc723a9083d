"""A GPU as a device: stages become launches. Planning and printing them needs no GPU."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lanewise.codegen.gpu.map_entry import MapEntry
from lanewise.codegen.gpu.thread import BLOCK
from lanewise.codegen.instructions.ptx import Ptx
from lanewise.codegen.nest import Axis
from lanewise.passes.program import Program
from lanewise.runtime.gpu.folds import fold_launches
from lanewise.runtime.gpu.launch import Entry, Launch, geometry_of, operands_of, words_of
from lanewise.runtime.jit import translate
from lanewise.runtime.layout import Layout, memory_order, merged_axes
from lanewise.runtime.plan import PlacedStage

PTX = Ptx()
_ELEMENTS_PER_THREAD = 8
_MAX_COPIES = 4


def ptx_of(entry: Entry) -> str:
    text: str = translate(entry.module(), PTX, text=True)
    return text


@dataclass(frozen=True)
class Gpu:
    target: Ptx

    def prepare(
        self, program: Program, stages: Sequence[PlacedStage], layouts: list[Layout]
    ) -> list[Launch]:
        launches: list[Launch] = []
        for placed in stages:
            if placed.stage.fold:
                launches += fold_launches(self.target, program, placed, layouts)
            else:
                launches += self._map(program, placed)
        return launches

    def describe(self, executable: Sequence[Launch], form: str) -> str:
        entries = dict.fromkeys(launch.entry for launch in executable)
        return "\n".join(str(e.module()) if form == "llvm" else ptx_of(e) for e in entries)

    def _map(self, program: Program, placed: PlacedStage) -> Iterator[Launch]:
        stage, shape = placed.stage, placed.shape
        if 0 in shape:
            return
        operands = operands_of(program, placed)
        sizes = tuple(operand.kind.type.itemsize for operand in operands)
        order = memory_order(shape, placed.writes[:1])
        axes = merged_axes(shape, order, placed.reads + placed.writes) or [Axis(1, sizes)]
        geometry = geometry_of(self.target, operands, axes, len(axes))
        widest = max(sizes)
        elements = _ELEMENTS_PER_THREAD // 2 if widest == 8 else _ELEMENTS_PER_THREAD
        copies = max(min(elements // geometry.lanes, _MAX_COPIES), 1)
        vectors = -(-math.prod(shape) // geometry.lanes)
        blocks = -(-vectors // (BLOCK * copies))
        entry = MapEntry(geometry, stage.values, copies)
        yield Launch(entry, blocks, operands, words_of([vectors], axes))


GPU = Gpu(PTX)
