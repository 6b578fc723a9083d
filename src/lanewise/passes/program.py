"""A program: the loops that compute a graph, and the buffers between them. It has no shapes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

from lanewise.ir.node import Node
from lanewise.types.element import ElementType

Axes = tuple[int | None, ...]
"""For each axis of an array, the loop axis that runs along it; None if it has length 1."""


class Buffer(NamedTuple):
    """An array that a loop reads or writes. An "index" has no memory: an element is its offset."""

    role: Literal["input", "output", "temporary", "index"]
    type: ElementType
    term: int
    """The position in the graph of a term that has this buffer's shape."""
    number: int = 0
    """Which of the call's arrays an input is, or which of the graph's outputs an output is."""


class Use(NamedTuple):
    """One way in which a loop walks a buffer."""

    buffer: int
    axes: Axes


@dataclass(frozen=True)
class Stage:
    """One loop nest: `values[i]` goes to `writes[i]`, and argument i of the nodes is `reads[i]`."""

    domain: int
    """The position in the graph of a term that has the loop nest's shape."""
    reads: tuple[Use, ...]
    writes: tuple[Use, ...]
    values: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Program:
    buffers: tuple[Buffer, ...]
    stages: tuple[Stage, ...]
