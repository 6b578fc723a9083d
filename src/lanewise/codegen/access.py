"""Loading and storing vectors along one axis of an array."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from lanewise.codegen.builder import Register
from lanewise.codegen.instructions.portable import Target
from lanewise.codegen.vectors import (
    assemble,
    extract,
    integers,
    lanes_of,
    memory_type,
    shuffle,
    splat,
    suffix,
    vector,
)
from lanewise.types.element import BOOL, ElementType

Pattern = Literal[
    "dense",
    "uniform",
    "reversed",
    "alternate",
    "strided",
    "index",
    "address",
    "crossed",
    "rows",
    "column",
]
"""The elements of an "index" are their own addresses, and an "address" is one that stays the same.
The last three are staged: "crossed" by a `Transposer`, and short rows that are dense ("rows") or
uniform ("column") by a `Joiner`."""
_STEPS: dict[Pattern, int] = {"dense": 1, "uniform": 0, "reversed": -1, "alternate": 2}
_PATTERNS = {step: pattern for pattern, step in _STEPS.items()}
_UNALIGNED = ", align 1"


@dataclass(frozen=True)
class Access:
    """How an operand's elements lie along a loop's vector axis. Code is compiled for each."""

    type: ElementType
    pattern: Pattern

    @staticmethod
    def of(element: ElementType, stride: int) -> Access:
        step, misfit = divmod(stride, element.itemsize)
        return Access(element, "strided" if misfit else _PATTERNS.get(step, "strided"))

    @property
    def is_fixed(self) -> bool:
        return self.pattern in ("uniform", "address")

    @property
    def step(self) -> int | None:
        """The stride in bytes, if the pattern fixes it."""
        return _STEPS[self.pattern] * self.type.itemsize if self.pattern in _STEPS else None


class Strip:
    """An operand along the vector axis: element i is at `start + i * stride`."""

    def __init__(self, target: Target, access: Access, start: Register, stride: Register) -> None:
        self._target, self._function = target, start.function
        self._type, self._pattern = access.type, access.pattern
        self._memory = memory_type(access.type)
        self._start = start
        self._stride = stride if access.step is None else self._function.operand(access.step)

    def address(self, i: Register | int) -> Register:
        return self._start + self._stride * i

    def load(self, i: Register | int, lanes: int, count: Register | None = None) -> Register:
        """`lanes` elements from element `i` on. With a `count`, only that many are touched."""
        address = self.address(i)
        if self._pattern == "address":
            return splat(self._start.cast("ptrtoint", self._memory), lanes)
        if self._pattern == "index":
            stride = splat(self._stride.cast("trunc", self._memory), lanes)
            steps = integers(self._function, self._memory, range(lanes)) * stride
            return splat(address.cast("ptrtoint", self._memory), lanes) + steps
        if self._pattern == "uniform":
            return from_memory(splat(address.load(self._memory, _UNALIGNED), lanes), self._type)
        if count is None:
            return from_memory(self._load_whole(address, lanes), self._type)
        return from_memory(self._load_part(address, lanes, count), self._type)

    def store(
        self, i: Register | int, x: Register, count: Register | None = None, *, stream: bool = False
    ) -> None:
        """Store `x`, or its first `count` lanes. `stream` needs an address aligned to `x`."""
        address, x, lanes = self.address(i), to_memory(x, self._type), lanes_of(x)
        if count is not None:
            self._store_part(address, x, count)
        elif stream:
            size = lanes * self._type.itemsize
            address.store(x, f", align {min(size & -size, 64)}, !nontemporal !{{i32 1}}")
        else:
            self._store_whole(address, x)

    def copy(self, i: Register, lanes: int, count: Register, to: Register) -> None:
        """Copy `count` elements to dense memory, which has room for `lanes`."""
        if self._is_maskable or self._pattern == "uniform":
            to.store(to_memory(self.load(i, lanes, count), self._type), _UNALIGNED)
        else:
            self._copy_each(self.address(i), count, to)

    def _copy_each(self, address: Register, count: Register, to: Register) -> None:
        with self._function.counting(0, count) as lane:
            element = (address + self._stride * lane).load(self._memory, _UNALIGNED)
            (to + lane * self._type.itemsize).store(element)

    def _store_whole(self, address: Register, x: Register) -> None:
        if self._pattern == "dense":
            address.store(x, _UNALIGNED)
            return
        for lane in range(lanes_of(x)):
            (address + self._stride * lane).store(extract(x, lane), _UNALIGNED)

    def _load_whole(self, address: Register, lanes: int) -> Register:
        def run(first: int) -> Register:
            kind = vector(lanes, self._memory)
            return (address + first * self._type.itemsize).load(kind, _UNALIGNED)

        if self._pattern == "dense":
            return run(0)
        if self._pattern == "reversed":
            backwards = run(1 - lanes)
            return shuffle(backwards, backwards, reversed(range(lanes)))
        if self._pattern == "alternate":
            # The second load starts one element early, so that it ends on the last one wanted.
            picks = [*range(0, lanes, 2), *range(lanes + 1, 2 * lanes, 2)]
            return shuffle(run(0), run(lanes - 1), picks)
        addresses = (address + self._stride * lane for lane in range(lanes))
        return assemble([each.load(self._memory, _UNALIGNED) for each in addresses])

    def _load_part(self, address: Register, lanes: int, count: Register) -> Register:
        function, kind = self._function, vector(lanes, self._memory)
        zeros = Register(function, kind, "zeroinitializer")
        if self._is_maskable:
            name, unaligned = f"llvm.masked.load.{suffix(zeros)}.p0", function.constant("i32", 1)
            return function.call(kind, name, address, unaligned, first_lanes(count, lanes), zeros)
        result = function.variable(zeros)
        for is_whole in function.either(count.equals(lanes)):
            if is_whole:
                result.value = self._load_whole(address, lanes)
                continue
            staged = function.stack(kind)
            staged.store(zeros)
            self._copy_each(address, count, staged)
            result.value = staged.load(kind)
        return result.value

    def _store_part(self, address: Register, x: Register, count: Register) -> None:
        function = self._function
        if self._is_maskable:
            store_masked(address, x, first_lanes(count, lanes_of(x)))
            return
        for is_whole in function.either(count.equals(lanes_of(x))):
            if is_whole:
                self._store_whole(address, x)
                continue
            staged = function.stack(x.type)
            staged.store(x)
            with function.counting(0, count) as lane:
                element = (staged + lane * self._type.itemsize).load(self._memory)
                (address + self._stride * lane).store(element, _UNALIGNED)

    @property
    def _is_maskable(self) -> bool:
        return self._pattern == "dense" and self._target.masks_memory(self._type)


def store_masked(address: Register, x: Register, mask: Register) -> None:
    name, unaligned = f"llvm.masked.store.{suffix(x)}.p0", x.function.constant("i32", 1)
    x.function.call("void", name, x, address, unaligned, mask)


def first_lanes(count: Register, lanes: int) -> Register:
    """The mask of the first `count` lanes."""
    lane = "i32" if lanes <= 16 else "i8"
    return integers(count.function, lane, range(lanes)) < splat(count.cast("trunc", lane), lanes)


def from_memory(x: Register, element: ElementType) -> Register:
    return x.differs(0) if element is BOOL else x


def to_memory(x: Register, element: ElementType) -> Register:
    return x.cast("zext", vector(lanes_of(x), "i8")) if element is BOOL else x
