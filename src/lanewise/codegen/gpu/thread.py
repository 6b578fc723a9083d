"""What every GPU entry point starts with: its parameters, and finding a thread's elements."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from lanewise.codegen.access import Access, from_memory, to_memory
from lanewise.codegen.builder import WORD, Function, Module, Register
from lanewise.codegen.evaluate import Copies, leaves
from lanewise.codegen.instructions.ptx import Ptx
from lanewise.codegen.vectors import (
    assemble,
    extract,
    integers,
    lane_type,
    memory_type,
    splat,
    vector,
)
from lanewise.ir.control import has_loop
from lanewise.ir.node import Node

BLOCK = 128
"""The threads in a block."""
WIDEST_ACCESS = 16
_MAX_PARAMETER_BYTES = 32_764


@dataclass(frozen=True)
class Geometry:
    """What an entry point's indexing is compiled for.

    Its parameters are 64-bit words: each operand's address, then the `scalars` that it uses,
    then `counts` numbers of its own, then for each axis its length and each operand's stride.
    """

    target: Ptx
    accesses: tuple[Access, ...]
    rank: int
    lanes: int
    is_wide: bool
    """Whether positions or byte offsets need more than 31 bits."""


class ThreadAxis(NamedTuple):
    length: Register
    strides: list[Register]


class Place(NamedTuple):
    """A vector's byte offset in each operand, and how many of its lanes exist."""

    offsets: list[Register]
    lanes: Register


def scalars_of(roots: Sequence[Node]) -> list[Node]:
    return sorted(leaves(roots, "scalar"), key=lambda node: int(node.attribute))


@contextmanager
def entry_point(
    module: Module, geometry: Geometry, scalars: Sequence[Node], counts: int
) -> Iterator[Thread]:
    operands = len(geometry.accesses)
    words = operands + len(scalars) + counts + geometry.rank * (1 + operands)
    if words * WORD > _MAX_PARAMETER_BYTES:
        raise ValueError(
            f"a loop over {operands} arrays and {len(scalars)} scalars needs {words * WORD:,} "
            f"bytes of parameters, and a GPU takes {_MAX_PARAMETER_BYTES:,}; split the kernel"
        )
    with module.define("void", "entry", ["i64"] * words, geometry.target.entry_prefix) as function:
        yield Thread(function, geometry, scalars, counts)


class Thread:
    def __init__(
        self, function: Function, geometry: Geometry, scalars: Sequence[Node], counts: int
    ) -> None:
        self.function, self.geometry = function, geometry
        self.index_type = "i64" if geometry.is_wide else "i32"
        target, words = geometry.target, iter(function.parameters)

        def index() -> Register:
            return next(words).cast("trunc", self.index_type)

        self._bases = [next(words).cast("inttoptr", target.pointer) for _ in geometry.accesses]
        self.scalars: dict[Node, Copies] = {
            node: [splat(next(words).cast("bitcast", lane_type(node.type)), geometry.lanes)]
            for node in scalars
        }
        self.counts = [index() for _ in range(counts)]
        self.axes = [
            ThreadAxis(index(), [index() for _ in geometry.accesses]) for _ in range(geometry.rank)
        ]
        self.block, self.in_block = (
            target.special_register(function, name).cast("zext", self.index_type)
            for name in ("ctaid", "tid")
        )

    def zero(self) -> Register:
        return self.function.constant(self.index_type, 0)

    def locate(
        self, item: Register, axes: Sequence[ThreadAxis], start: Sequence[Register] | None = None
    ) -> list[Register]:
        """The byte offsets of position `item`, counted over `axes` from the first outward."""
        offsets = list(start or [self.zero()] * len(self._bases))
        for number, (length, strides) in enumerate(axes, 1):
            index = item
            if number < len(axes):
                item = index // length
                index -= item * length
            offsets = [o + stride * index for o, stride in zip(offsets, strides, strict=True)]
        return offsets

    def locate_vector(
        self,
        item: Register,
        exists: Register,
        axes: Sequence[ThreadAxis],
        start: Sequence[Register] | None = None,
    ) -> Place:
        """Vector number `item`, where vectors run along `axes[0]`; with more axes they fill it."""
        lanes, (columns, strides) = self.geometry.lanes, axes[0]
        if len(axes) > 1:
            per_row = columns // lanes
            row = item // per_row
            item -= row * per_row
            start = self.locate(row, axes[1:], start)
        column = item * lanes
        steps = [
            self.function.constant(self.index_type, access.step)
            if access.step is not None
            else stride
            for access, stride in zip(self.geometry.accesses, strides, strict=True)
        ]
        offsets = self.locate(column, [ThreadAxis(columns, steps)], start)
        return Place(offsets, exists.select((columns - column).min(lanes), 0))

    def load(self, operands: Sequence[int], places: Sequence[Place]) -> list[Copies]:
        """Each operand's vectors. Lanes that do not exist repeat one that does, or are 0."""
        function, lanes = self.function, self.geometry.lanes
        kinds = [vector(lanes, memory_type(self.geometry.accesses[k].type)) for k in operands]
        slots = [
            [function.variable(Register(function, kind, "zeroinitializer")) for _ in places]
            for kind in kinds
        ]
        for whole in function.either(self._are_whole(operands, places)):
            for copy, place in enumerate(places):
                with function.when(function.constant("i1", 1) if whole else place.lanes > 0):
                    for k, slot in zip(operands, slots, strict=True):
                        slot[copy].value = self._load(k, place, whole)
        # An index may be the base of a `fetch`, which reads in lanes that do not exist too.
        for k, slot in zip(operands, slots, strict=True):
            for copy, place in enumerate(places):
                if self.geometry.accesses[k].pattern == "index":
                    slot[copy].value = self._load(k, place, whole=False)
        return [
            [from_memory(copy.value, self.geometry.accesses[k].type) for copy in slot]
            for k, slot in zip(operands, slots, strict=True)
        ]

    def active(self, roots: Sequence[Node], places: Sequence[Place]) -> Copies | None:
        """The lanes that exist, if `roots` have a loop, which the others might never leave."""
        if not has_loop(roots):
            return None
        numbers = integers(self.function, self.index_type, range(self.geometry.lanes))
        return [numbers < splat(place.lanes, self.geometry.lanes) for place in places]

    def store(
        self, operands: Sequence[int], places: Sequence[Place], values: Sequence[Copies]
    ) -> None:
        function, accesses = self.function, self.geometry.accesses
        for whole in function.either(self._are_whole(operands, places)):
            for k, copies in zip(operands, values, strict=True):
                for place, value in zip(places, copies, strict=True):
                    x = to_memory(value, accesses[k].type)
                    if whole and accesses[k].pattern == "dense":
                        self._address(k, place).store(x, f", align {self._alignment(k)}")
                        continue
                    for lane in range(self.geometry.lanes):
                        with function.when(place.lanes > lane):
                            self._address(k, place, lane).store(extract(x, lane))

    def _load(self, k: int, place: Place, whole: bool) -> Register:
        access, lanes = self.geometry.accesses[k], self.geometry.lanes
        kind = memory_type(access.type)
        if access.pattern == "index":
            first = self._address(k, place).cast("ptrtoint", "i64")
            stride = splat(self.axes[0].strides[k].cast("sext", "i64"), lanes)
            return splat(first, lanes) + integers(self.function, "i64", range(lanes)) * stride
        if access.pattern == "uniform":
            return splat(self._address(k, place).load(kind), lanes)
        if whole and access.pattern == "dense":
            return self._address(k, place).load(
                vector(lanes, kind), f", align {self._alignment(k)}"
            )
        picks = (lane if whole else (place.lanes - 1).min(lane) for lane in range(lanes))
        return assemble([self._address(k, place, lane).load(kind) for lane in picks])

    def _address(self, k: int, place: Place, lane: Register | int = 0) -> Register:
        first = self._bases[k] + place.offsets[k]
        return (
            first if isinstance(lane, int) and not lane else first + self.axes[0].strides[k] * lane
        )

    def _alignment(self, k: int) -> int:
        return min(self.geometry.lanes * self.geometry.accesses[k].type.itemsize, WIDEST_ACCESS)

    def _are_whole(self, operands: Sequence[int], places: Sequence[Place]) -> Register:
        """Whether every lane exists and every dense vector is aligned for one instruction."""
        tests = [place.lanes.equals(self.geometry.lanes) for place in places]
        for k in operands if self.geometry.lanes > 1 else ():
            if self.geometry.accesses[k].pattern == "dense":
                # Along one axis all vectors are aligned alike.
                for place in places if self.geometry.rank > 1 else places[:1]:
                    address = self._address(k, place).cast("ptrtoint", "i32")
                    tests.append((address & (self._alignment(k) - 1)).equals(0))
        return reduce(Register.__and__, tests)
