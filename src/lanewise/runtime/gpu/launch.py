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
from lanewise.passes.program import Buffer

_NARROW_LIMIT = 2**31 - 2**22
"""Leaves room for the positions just past the end that the last threads compute."""
_MAX_LANES = 8


class Entry(Hashable, Protocol):
    @property
    def scalars(self) -> list[Node]: ...

    def module(self) -> Module:
        """A module that defines `entry`, with the parameters that `Geometry` describes."""


class Launch(NamedTuple):
    entry: Entry
    blocks: int
    buffers: Sequence[int]
    words: Sequence[int]
    """The entry's counts and axes."""

    def parameters(self, addresses: Sequence[int], scalars: Sequence[int]) -> list[int]:
        return [
            *(addresses[buffer] for buffer in self.buffers),
            *(scalars[node.attribute] for node in self.entry.scalars),
            *self.words,
        ]


def words_of(counts: Sequence[int], axes: Sequence[Axis]) -> list[int]:
    return [*counts, *(word for axis in axes for word in (axis.length, *axis.strides))]


def geometry_of(
    target: Ptx, kinds: Sequence[Buffer], axes: Sequence[Axis], *, vectors: bool = True
) -> Geometry:
    """Vectors run along `axes[0]`, and only where they make loads wider."""
    inner = axes[0]
    accesses = tuple(map(_access, kinds, inner.strides))
    dense = [access.type.itemsize for access in accesses if access.pattern == "dense"]
    lanes = min(WIDEST_ACCESS // max(dense, default=WIDEST_ACCESS), _MAX_LANES)
    if not vectors or any(access.pattern == "strided" for access in accesses):
        lanes = 1
    while len(axes) > 1 and inner.length % lanes:
        lanes //= 2
    reaches = (sum(axis.length * abs(axis.strides[k]) for axis in axes) for k in range(len(kinds)))
    is_wide = max(math.prod(axis.length for axis in axes), *reaches) > _NARROW_LIMIT
    return Geometry(target, accesses, len(axes), lanes, is_wide)


def _access(kind: Buffer, stride: int) -> Access:
    if kind.role == "index":
        return Access(kind.type, "index")
    access = Access.of(kind.type, stride)
    return access if access.pattern in ("dense", "uniform") else Access(kind.type, "strided")
