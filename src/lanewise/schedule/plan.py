"""Planning a program for given strides, on any device."""

from __future__ import annotations

import math
import struct
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from lanewise.graph.indexing import Shape
from lanewise.graph.terms import Scalar, Term
from lanewise.passes.program import Buffer, Program, Stage, Use, c_order
from lanewise.schedule.layout import Layout, Strides, dense_strides, memory_order
from lanewise.types.element import UINT8

_PACKING = {"float": "d", "int": "q", "uint": "Q", "bool": "Q"}
_CONVERSIONS: dict[str, type] = {"float": float, "int": int, "uint": int, "bool": bool}
_SCRATCH_ALIGNMENT = 256

NO_ARRAY = -1


class PlacedStage(NamedTuple):
    """A stage with its loop nest's shape, and each operand's strides along that nest."""

    stage: Stage
    shape: Shape
    reads: list[Strides]
    writes: list[Strides]
    offsets: list[int]
    """Of each operand's first element, in bytes: the reads' and then the writes'."""
    is_fresh: list[bool]
    """For each write, whether it is the first to a new output."""
    first_scalar: int


class Device(Hashable, Protocol):
    def prepare(
        self, program: Program, stages: Sequence[PlacedStage], layouts: list[Layout]
    ) -> Any:
        """Compile what is needed to launch `stages`. Scratch space is appended to `layouts`."""

    def describe(self, executable: Any, form: str) -> str:
        """The text of what `prepare` gave."""


@dataclass(frozen=True)
class Plan:
    program: Program
    allocations: tuple[Layout, ...]
    """The new outputs, and then one array for all the scratch space, if any is needed."""
    places: tuple[tuple[int, int], ...]
    """Each buffer's array, counted over the given ones and then the new, and its offset there."""
    scalars: tuple[Term, ...]
    """What each of the executable's scalar words holds."""
    executable: Any

    def packed(self, numbers: Sequence[Any]) -> bytes:
        """The scalar words. Each takes eight bytes, which the compiled code narrows."""
        values = [
            _CONVERSIONS[term.type.kind](
                numbers[term.detail] if type(term) is Scalar else math.prod(term.detail)
            )
            for term in self.scalars
        ]
        return struct.pack("".join([_PACKING[term.type.kind] for term in self.scalars]), *values)

    def addresses(self, arrays: Sequence[int]) -> list[int]:
        """The buffers' addresses, given those of the arrays."""
        return [0 if array == NO_ARRAY else arrays[array] + offset for array, offset in self.places]


def make_plan(device: Device, program: Program, strides: Sequence[Strides]) -> Plan:
    """`strides` are those of the given arrays."""
    known: dict[int, Layout] = {}
    for i, (role, element, shape, number, _) in enumerate(program.buffers):
        if role == "input":
            known[i] = Layout(element, shape, strides[number])
        elif role == "index":
            known[i] = Layout(element, shape, dense_strides(shape, c_order(shape), 1))
    stages: list[PlacedStage] = []
    scalars: list[Term] = []
    for stage in program.stages:
        stages.append(_place(program, stage, known, len(scalars)))
        scalars += stage.scalars
    layouts = [known[i] for i in range(len(known))]
    executable = device.prepare(program, stages, layouts)

    allocations = list(map(_reshaped, (layouts[i] for i in program.outputs), program.shapes))
    places = {buffer: (len(strides) + i, 0) for i, buffer in enumerate(program.outputs)}
    scratch = 0
    for i, layout in enumerate(layouts):
        role = program.buffers[i].role if i < len(program.buffers) else "temporary"
        if role == "temporary":
            places[i] = len(strides) + len(allocations), scratch
            scratch += (layout.nbytes // _SCRATCH_ALIGNMENT + 1) * _SCRATCH_ALIGNMENT
        elif role != "output":
            places[i] = program.buffers[i].number if role == "input" else NO_ARRAY, 0
    if scratch:
        allocations.append(Layout(UINT8, (scratch,), (1,)))
    in_order = tuple(places[i] for i in range(len(layouts)))
    return Plan(program, tuple(allocations), in_order, tuple(scalars), executable)


def _reshaped(layout: Layout, shape: Shape) -> Layout:
    strides = dense_strides(shape, c_order(shape), layout.type.itemsize)
    return layout if shape == layout.shape else Layout(layout.type, shape, strides)


def _place(program: Program, stage: Stage, known: dict[int, Layout], scalar: int) -> PlacedStage:
    """Lay out the stage's new arrays in the order that its operands have in memory."""

    def walk(use: Use) -> tuple[int, Strides]:
        layout = known[use.buffer]
        if program.buffers[use.buffer].role == "index":  # It counts elements, not bytes.
            layout = layout._replace(type=UINT8)
        return layout.walk(use, len(stage.shape))

    reads = list(map(walk, stage.reads))
    is_fresh = [
        use.buffer not in known and program.buffers[use.buffer].role == "output"
        for use in stage.writes
    ]
    for use in stage.writes:
        if use.buffer not in known:
            order = memory_order(stage.shape, [strides for _, strides in reads])
            known[use.buffer] = _layout(program.buffers[use.buffer], use, order)
    writes = list(map(walk, stage.writes))
    return PlacedStage(
        stage,
        stage.shape,
        [strides for _, strides in reads],
        [strides for _, strides in writes],
        [offset for offset, _ in reads + writes],
        is_fresh,
        scalar,
    )


def _layout(buffer: Buffer, use: Use, nest_order: Sequence[int]) -> Layout:
    """The axes that the nest does not walk are outermost, so a stack of arrays lies in planes."""

    def place(axis: int) -> int:
        steps = use.subscripts[axis].steps
        return nest_order.index(steps[0][0]) if steps else len(nest_order)

    order = buffer.order or sorted(c_order(buffer.shape), key=place)
    return Layout(
        buffer.type, buffer.shape, dense_strides(buffer.shape, order, buffer.type.itemsize)
    )
