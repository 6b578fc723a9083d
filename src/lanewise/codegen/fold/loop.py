"""What a fold's loop is compiled for, and the table that it reads."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from lanewise.codegen.access import Access
from lanewise.codegen.builder import Module
from lanewise.codegen.evaluate import leaves
from lanewise.codegen.fold.columns import Columns
from lanewise.codegen.fold.quads import QUAD
from lanewise.codegen.fold.row_scans import RowScans
from lanewise.codegen.fold.rows import Rows
from lanewise.codegen.instructions.portable import Target
from lanewise.codegen.nest import LOOP_PARAMETERS, Axis, nest_words
from lanewise.ir.control import with_bodies
from lanewise.ir.node import Node, common_arguments, postorder
from lanewise.passes.expand import expand
from lanewise.passes.program import Fold

Method = Literal["rows", "columns", "scan", "row scan"]

_FEW_NODES = 16
ROW_BYTES = 64
"""A row's elements are dealt in turn to as many states as this many bytes hold elements."""


def fold_words(
    buffers: Sequence[int], offsets: Sequence[int], folded: Sequence[Axis], kept: Sequence[Axis]
) -> list[int]:
    """The count of folded axes, the count of runs along the first, and the whole nest."""
    runs = math.prod(axis.length for axis in folded[1:])
    return [len(folded), runs, *nest_words(buffers, offsets, [*folded, *kept])]


@dataclass(frozen=True)
class FoldLoop:
    """Folds a range of the positions of the kept axes.

    By "rows", and in a "row scan", vectors lie along the first folded axis. By "columns", and in
    a "scan", they lie across the first kept axis, and each lane is an output of its own. The
    operands are the reads, then the writes, then the flag if there is one.
    """

    target: Target
    method: Method
    fold: Fold
    start: tuple[Node, ...]
    """The state before the first element. By rows it is the identity."""
    values: tuple[Node, ...]
    across: tuple[Access, ...]
    along: tuple[Access, ...]
    spilled: Node | None = None
    """A value to leave in the last read at each position."""
    has_flag: bool = False
    """Whether a word tells the pieces of one row that an earlier one has settled the result."""

    @property
    def scans(self) -> bool:
        return self.method in ("scan", "row scan")

    @property
    def is_by_rows(self) -> bool:
        return self.method in ("rows", "row scan")

    @cached_property
    def body(self) -> list[Node]:
        """What is computed for each element."""
        roots = [*self.fold.elements, *self.fold.absorb, *self.values * self.scans]
        return with_bodies(postorder(expand(roots, self.target.lacks), common_arguments))

    @property
    def is_light(self) -> bool:
        """Whether loading and looping cost more than the arithmetic."""
        return len(self.body) <= _FEW_NODES

    @cached_property
    def lanes(self) -> int:
        if self.method == "row scan":
            return max(self.target.register_bytes // 8, QUAD)
        if self.method != "rows":
            per_register = self.target.register_bytes // max(self._widest_read(self.across), 4)
            return max(self.target.tile(self.body)[0], per_register, QUAD)
        indices = [
            n
            for n in leaves(self.fold.elements, "argument")
            if self.along[n.attribute].pattern == "index"
        ]
        nodes = postorder(self.fold.elements)
        computed = (n for n in nodes if n.primitive != "scalar" and n not in indices)
        widest = max((node.type.itemsize for node in computed), default=1)
        return ROW_BYTES // max(self._widest_read(self.along), widest // 2)

    def _widest_read(self, accesses: Sequence[Access]) -> int:
        read = [accesses[node.attribute] for node in leaves(self.fold.elements, "argument")]
        moving = [access for access in read if access.pattern not in ("uniform", "index")]
        return max((access.type.itemsize for access in moving), default=8)

    def module(self) -> Module:
        module = Module(self.target.attributes)
        with module.define("void", "loop", LOOP_PARAMETERS) as function:
            {"rows": Rows, "row scan": RowScans}.get(self.method, Columns)(self, function).emit()
        return module
