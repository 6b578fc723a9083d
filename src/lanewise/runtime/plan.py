"""Planning a program for given shapes and strides, on any device."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

from lanewise.passes.program import Program, Stage
from lanewise.runtime.entries.replay import Hazard
from lanewise.runtime.layout import Layout, Strides, dense_strides, memory_order
from lanewise.runtime.native import default_float_mode
from lanewise.trace.term import Shape

Targets = tuple[int | None, ...]
"""For each output, the position of the call's array that it overwrites, or None for a new one."""


class PlacedStage(NamedTuple):
    """A stage with its loop nest's shape, and each operand's strides along that nest."""

    stage: Stage
    shape: Shape
    reads: list[Strides]
    writes: list[Strides]
    is_callers: list[bool]
    """For each write, whether the caller gave the array. A new one's pages are not mapped yet."""


class Device(Hashable, Protocol):
    def prepare(
        self, program: Program, stages: Sequence[PlacedStage], layouts: list[Layout]
    ) -> Any:
        """Compile what is needed to launch `stages`. Scratch space is appended to `layouts`."""

    def describe(self, executable: Any, form: str) -> str:
        """The text of what `prepare` gave."""


@dataclass(frozen=True)
class Plan:
    layouts: tuple[Layout, ...]
    sources: tuple[int | None, ...]
    """For each buffer, its position among the call's arrays, if it is one of them."""
    allocated: tuple[int, ...]
    hazards: tuple[Hazard, ...]
    executable: Any


@lru_cache(maxsize=512)
def make_plan(
    device: Device,
    program: Program,
    shapes: tuple[Shape, ...],
    strides: tuple[Strides, ...],
    targets: Targets,
) -> Plan:
    """`shapes` are those of the graph's terms, and `strides` those of the call's arrays."""
    sources: list[int | None] = []
    known: dict[int, Layout] = {}
    for i, (role, element, term, number) in enumerate(program.buffers):
        source = number if role == "input" else targets[number] if role == "output" else None
        sources.append(source)
        shape = shapes[term]
        if source is not None:
            known[i] = Layout(element, shape, strides[source])
        elif role == "index":
            known[i] = Layout(element, shape, dense_strides(shape, memory_order(shape, []), 1))
    given = set(known)

    stages = [_place(program, stage, shapes, known) for stage in program.stages]
    layouts = [known[i] for i in range(len(known))]
    hazards = tuple(_hazards(program, stages, layouts, sources))
    with default_float_mode():
        executable = device.prepare(program, stages, layouts)
    sources += [None] * (len(layouts) - len(sources))
    allocated = tuple(i for i in range(len(layouts)) if i not in given)
    return Plan(tuple(layouts), tuple(sources), allocated, hazards, executable)


def _place(
    program: Program, stage: Stage, shapes: Sequence[Shape], known: dict[int, Layout]
) -> PlacedStage:
    """Lay out the stage's new arrays in the order that its operands have in memory."""
    shape = shapes[stage.domain]
    reads = [known[buffer].along(axes, len(shape)) for buffer, axes in stage.reads]
    order = memory_order(shape, reads)
    is_callers = [buffer in known for buffer, _ in stage.writes]
    for buffer, axes in stage.writes:
        if buffer not in known:
            _, element, term, _ = program.buffers[buffer]
            own_order = [axes.index(axis) for axis in order if axis in axes]
            own_order += [i for i, axis in enumerate(axes) if axis is None]
            strides = dense_strides(shapes[term], own_order, element.itemsize)
            known[buffer] = Layout(element, shapes[term], strides)
    writes = [known[buffer].along(axes, len(shape)) for buffer, axes in stage.writes]
    return PlacedStage(stage, shape, reads, writes, is_callers)


def _hazards(
    program: Program,
    stages: Sequence[PlacedStage],
    layouts: Sequence[Layout],
    sources: Sequence[int | None],
) -> list[Hazard]:
    """Every pair of the caller's arrays, one of them written, that must not overlap freely."""
    callers = [i for i, source in enumerate(sources) if source is not None and layouts[i].size]
    hazards = []
    for number, placed in enumerate(stages):
        for (written, _), strides in zip(placed.stage.writes, placed.writes, strict=True):
            for other in callers if written in callers else ():
                if other == written:
                    continue
                # An input may be the output itself if each element is last read as it is written.
                # Earlier stages of the same shape may take turns with this one, so they count too.
                may_coincide = (
                    program.buffers[other].role == "input"
                    and layouts[other].type.itemsize == layouts[written].type.itemsize
                    and all(
                        i <= number and read_strides == strides
                        for i, reader in enumerate(stages)
                        if i >= number or reader.shape == placed.shape
                        for use, read_strides in zip(reader.stage.reads, reader.reads, strict=True)
                        if use.buffer == other
                    )
                )
                (low, high), (other_low, other_high) = (
                    layouts[written].extent,
                    layouts[other].extent,
                )
                hazards.append(
                    Hazard(written, other, low - other_high, high - other_low, may_coincide)
                )
    return hazards
