"""Letting a temporary take the buffer of one that is no longer needed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

from lanewise.passes.program import Program, Use
from lanewise.trace.term import Shape


def with_shared_temporaries(program: Program, shapes: Sequence[Shape]) -> Program:
    """The temporaries become the last buffers. The others keep their order."""
    kinds: dict[int, Hashable] = {
        i: (buffer.type, shapes[buffer.term])
        for i, buffer in enumerate(program.buffers)
        if buffer.role == "temporary"
    }
    if not kinds:
        return program
    originals = [i for i in range(len(program.buffers)) if i not in kinds]
    numbers = {original: number for number, original in enumerate(originals)}
    last_reader = {use.buffer: stage for stage in program.stages for use in stage.reads}
    free: dict[Hashable, list[int]] = defaultdict(list)

    def renumbered(uses: Sequence[Use]) -> tuple[Use, ...]:
        return tuple(Use(numbers[buffer], axes) for buffer, axes in uses)

    stages = []
    for stage in program.stages:
        for buffer in (use.buffer for use in stage.writes if use.buffer in kinds):
            if not free[kinds[buffer]]:
                free[kinds[buffer]].append(len(originals))
                originals.append(buffer)
            numbers[buffer] = free[kinds[buffer]].pop()
        stages.append(
            replace(stage, reads=renumbered(stage.reads), writes=renumbered(stage.writes))
        )
        for buffer in dict.fromkeys(use.buffer for use in stage.reads):
            if buffer in kinds and last_reader[buffer] is stage:
                free[kinds[buffer]].append(numbers[buffer])
    return Program(tuple(program.buffers[i] for i in originals), tuple(stages))
