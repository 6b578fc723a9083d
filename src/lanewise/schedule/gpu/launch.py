"""One launch of a GPU entry point, and the choices that all kinds of stage share."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple, Protocol

from lanewise.codegen.access import Access
from lanewise.codegen.builder import Module
from lanewise.codegen.gpu.thread import WIDEST_ACCESS, Geometry
from lanewise.codegen.instructions.ptx import Ptx
from lanewise.codegen.nest import Axis
from lanewise.ir.node import Node
from lanewise.passes.program import Buffer, Program
from lanewise.schedule.layout import Strides
from lanewise.schedule.plan import PlacedStage

_NARROW_LIMIT = 2**31 - 2**27
"""Leaves room for the positions past the end that the last threads compute."""
_MAX_LANES = 8


class Entry(Hashable, Protocol):
    @property
    def scalars(self) -> list[Node]: ...

    def module(self) -> Module:
        """A module that defines `entry`, with the parameters that `Geometry` describes."""


class Operand(NamedTuple):
    buffer: int
    kind: Buffer
    strides: Strides
    """Along the axes of the loop nest."""
    offset: int = 0

    def flipped(self, axis: int, length: int) -> Operand:
        strides = (*self.strides[:axis], -self.strides[axis], *self.strides[axis + 1 :])
        return self._replace(
            strides=strides, offset=self.offset + self.strides[axis] * (length - 1)
        )

    def with_axis(self) -> Operand:
        return self._replace(strides=(*self.strides, 0))


class Launch(NamedTuple):
    entry: Entry
    blocks: int
    operands: Sequence[Operand]
    words: Sequence[int]
    """The entry's counts and axes."""
    first_scalar: int = 0

    def parameters(self, addresses: Sequence[int], scalars: Sequence[int]) -> list[int]:
        return [
            *[addresses[operand.buffer] + operand.offset for operand in self.operands],
            *[scalars[self.first_scalar + node.attribute] for node in self.entry.scalars],
            *self.words,
        ]


def operands_of(program: Program, placed: PlacedStage) -> list[Operand]:
    """The stage's reads, then its writes."""
    uses, strides = (*placed.stage.reads, *placed.stage.writes), placed.reads + placed.writes
    return [
        Operand(use.buffer, program.kind(use), along, offset)
        for use, along, offset in zip(uses, strides, placed.offsets, strict=True)
    ]


def words_of(counts: Sequence[int], axes: Sequence[Axis]) -> list[int]:
    return [*counts, *(word for axis in axes for word in (axis.length, *axis.strides))]


def geometry_of(
    target: Ptx,
    operands: Sequence[Operand],
    axes: Sequence[Axis],
    vector_rank: int,
    parts: Axis | None = None,
) -> Geometry:
    """Vectors are numbered over the first `vector_rank` axes, and used where loads get wider."""
    inner = axes[0]
    accesses = tuple(map(_access, (operand.kind for operand in operands), inner.strides))
    dense = [access.type.itemsize for access in accesses if access.pattern == "dense"]
    lanes = min(WIDEST_ACCESS // max(dense, default=WIDEST_ACCESS), _MAX_LANES)
    if any(access.pattern == "strided" for access in accesses):
        lanes = 1
    while vector_rank > 1 and inner.length % lanes:
        lanes //= 2
    reaches = [sum(a.length * abs(a.strides[k]) for a in axes) for k in range(len(operands))]
    positions = math.prod(axis.length for axis in axes if axis is not parts)
    is_wide = max(positions, *reaches) > _NARROW_LIMIT
    return Geometry(target, accesses, len(axes), lanes, is_wide)


def _access(kind: Buffer, stride: int) -> Access:
    if kind.role == "index":
        return Access(kind.type, "index")
    access = Access.of(kind.type, stride)
    return access if access.pattern in ("dense", "uniform") else Access(kind.type, "strided")
