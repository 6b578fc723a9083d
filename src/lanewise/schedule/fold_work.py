"""A fold's nest with its operands, and the ways to cut it up and pass states through memory."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from lanewise.codegen.access import Access
from lanewise.codegen.nest import Axis
from lanewise.ir.node import Node, constant_node, postorder
from lanewise.passes.program import Fold, fold_leaves, substituted
from lanewise.types.element import INT32, INT64, ElementType


class Operand(NamedTuple):
    buffer: int
    type: ElementType
    is_index: bool = False
    offset: int = 0

    def access(self, stride: int) -> Access:
        return Access(self.type, "index") if self.is_index else Access.of(self.type, stride)


@dataclass(frozen=True)
class Work:
    """A nest to fold. Each axis has the strides of the reads and then of the writes."""

    fold: Fold
    start: tuple[Node, ...]
    values: tuple[Node, ...]
    operands: Sequence[Operand]
    folded: Sequence[Axis]
    kept: Sequence[Axis]
    spilled: Node | None = None
    has_flag: bool = False

    @property
    def reads(self) -> int:
        return len(self.operands) - len(self.values)

    @property
    def is_in_order(self) -> bool:
        """Whether there are indices, and each rises as the folded axes are walked."""
        indices = [k for k, operand in enumerate(self.operands) if operand.is_index]
        return bool(indices) and all(
            outer.strides[k] >= inner.length * inner.strides[k]
            for k in indices
            for inner, outer in pairwise(self.folded)
        )

    def with_narrow_indices(self) -> Work:
        """An index that is only ever used as an int32 is counted in int32."""
        nodes = postorder([*self.fold.elements, *self.values])
        operands, narrow = list(self.operands), {}
        for k, operand in enumerate(operands):
            wide = Node("argument", (), INT64, k)
            cut = Node("convert", (wide,), INT32)
            users = {node for node in nodes if wide in node.args}
            if operand.is_index and users == {cut} and wide not in self.fold.elements:
                operands[k] = operand._replace(type=INT32)
                narrow[cut] = Node("argument", (), INT32, k)
        fold = replace(self.fold, elements=substituted(self.fold.elements, narrow))
        return replace(self, fold=fold, values=substituted(self.values, narrow), operands=operands)

    def moved(self, axis: Axis, steps: int) -> Work:
        """The same work, starting so many steps along `axis`."""
        pairs = zip(self.operands, axis.strides, strict=True)
        moved = [o._replace(offset=o.offset + steps * stride) for o, stride in pairs]
        return replace(self, operands=moved)


class Scratch(NamedTuple):
    """Arrays that hold a value for each output and each piece of the folded axes."""

    operands: list[Operand]
    kept: Sequence[Axis]
    step: tuple[int, ...]
    """The strides from one piece to the next."""


def in_pieces(work: Work, cut: int, length: int, step: Sequence[int]) -> Iterator[Work]:
    """Folded axis `cut` in pieces of `length`, and then what is left. Each piece is an output."""
    axis = work.folded[cut]
    whole, rest = divmod(axis.length, length)
    across = Axis(whole, tuple(a * length + b for a, b in zip(axis.strides, step, strict=True)))

    def folded(steps: int) -> list[Axis]:
        return [*work.folded[:cut], Axis(steps, axis.strides), *work.folded[cut + 1 :]]

    yield replace(work, folded=folded(length), kept=[*work.kept, across])
    if rest:
        yield replace(work.moved(across, whole), folded=folded(rest))


def beside(work: Work, scratch: Scratch, at: int, dropped: int = 0) -> Work:
    """`work` with the scratch arrays among its operands, in place of `dropped` of them."""

    def spliced(axis: Axis, strides: tuple[int, ...]) -> Axis:
        return Axis(axis.length, (*axis.strides[:at], *strides, *axis.strides[at + dropped :]))

    return replace(
        work,
        operands=[*work.operands[:at], *scratch.operands, *work.operands[at + dropped :]],
        folded=[spliced(axis, (0,) * len(scratch.operands)) for axis in work.folded],
        kept=[spliced(a, own.strides) for a, own in zip(work.kept, scratch.kept, strict=True)],
    )


def unfinished(work: Work, states: Scratch) -> Work:
    """`work` with its raw states as its results."""
    moved = beside(work, states, work.reads, dropped=len(work.values))
    return replace(moved, values=fold_leaves("state", work.start))


def steps_of(work: Work, scratch: Scratch) -> tuple[int, ...]:
    """Each operand's stride from one piece of `scratch` to the next."""
    strides = {o.buffer: s for o, s in zip(scratch.operands, scratch.step, strict=True)}
    return tuple(strides.get(operand.buffer, 0) for operand in work.operands)


def clearing(work: Work, flags: Scratch) -> Work:
    """Work that writes a number above every address to `flags`, as the fold of no elements."""
    top = (constant_node(int(INT64.max), INT64),)
    nothing = Fold(top, top, top, top, None, top)
    return Work(nothing, top, top, flags.operands, [], flags.kept)


def size_of(axes: Sequence[Axis]) -> int:
    return math.prod(axis.length for axis in axes)
