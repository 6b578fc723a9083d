"""The table that describes a loop nest to compiled code, written in Python and read in LLVM.

Its words are the rank; each operand's buffer; each operand's byte offset; and then, for each
axis from the innermost out, its length and each operand's stride.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from lanewise.codegen.builder import Register

LOOP_PARAMETERS = ("ptr", "ptr", "ptr", "i64", "i64")
"""Every CPU loop takes its table, the buffers' addresses, the scalars and a range of work."""


class Axis(NamedTuple):
    length: int
    strides: tuple[int, ...]
    """In bytes, one for each operand."""


def nest_words(buffers: Sequence[int], offsets: Sequence[int], axes: Sequence[Axis]) -> list[int]:
    words = [len(axes), *buffers, *offsets]
    for axis in axes:
        words += [axis.length, *axis.strides]
    return words


class Nest:
    """Reads a table that `nest_words` made."""

    def __init__(self, table: Register, addresses: Register, operands: int) -> None:
        self._table, self._addresses, self._operands = table, addresses, operands

    def length(self, axis: Register | int) -> Register:
        return self._axis(axis)[0]

    def strides(self, axis: Register | int) -> list[Register]:
        words = self._axis(axis)
        return [words[1 + k] for k in range(self._operands)]

    def trailer(self) -> Register:
        """The word after the last axis, for a loop that has one."""
        return self._axis(self._table[0])[0]

    def locate(self, position: Register, first_axis: Register | int) -> list[Register]:
        """Each operand's address at `position`, counted over the axes from `first_axis` out."""
        table, function = self._table, self._table.function
        addresses = [
            function.variable(self._addresses.pointer(table[1 + k]) + table[1 + self._operands + k])
            for k in range(self._operands)
        ]
        rest = function.variable(position)
        with function.counting(first_axis, table[0]) as axis:
            length = self.length(axis)
            index, rest.value = rest.value % length, rest.value // length
            for address, stride in zip(addresses, self.strides(axis), strict=True):
                address.value += stride * index
        return [address.value for address in addresses]

    def _axis(self, axis: Register | int) -> Register:
        return self._table.word(axis * (1 + self._operands) + 1 + 2 * self._operands)
