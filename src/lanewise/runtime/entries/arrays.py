"""Tests on NumPy arrays, in compiled code: an array's layout, and whether arrays overlap."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lanewise.codegen.builder import Function, Module, Register
from lanewise.runtime.entries.objects import (
    FASTCALL,
    HEADER,
    ArrayField,
    immortal,
    is_exactly,
    new_reference,
    scratch,
)
from lanewise.runtime.words import Words

ARRAY_EXPORTS = ("are_apart",)
MAX_FREE_LENGTHS = 32
LONGEST_FREE_LENGTH = 2**31 - 1
"""Positions along a longer axis need a wider type."""

_C_CONTIGUOUS, _WRITEABLE = 0x1, 0x400


class Signature(NamedTuple):
    """All that `matches` may ask of an array."""

    dtype: Any
    flags: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """Zeros for an array in C order."""

    @classmethod
    def of(cls, array: Any) -> Signature:
        flags = array.flags.num & (_C_CONTIGUOUS | _WRITEABLE)
        strides = (0,) * array.ndim if flags & _C_CONTIGUOUS else array.strides
        return cls(array.dtype, flags, array.shape, strides)

    @property
    def is_dense(self) -> bool:
        return bool(self.flags & _C_CONTIGUOUS)

    def pattern(self, free: Mapping[int, int], bound: set[int]) -> tuple[Any, ...]:
        """The dtype, and then the other words that `matches` takes.

        `free` numbers the lengths that may change, as long as the equal ones stay equal. The
        first pattern to meet one binds it, and adds it to `bound`.
        """
        words = [self.dtype, len(self.shape), self.flags]
        for length, stride in zip(self.shape, self.strides, strict=True):
            words += [
                -1 - 2 * free[length] - (length in bound) if length in free else length,
                stride,
            ]
            bound.add(length)
        return tuple(words)


def pattern_words(pattern: tuple[Any, ...]) -> Words:
    return Words([id(pattern[0]), *pattern[1:]], keep=pattern[0])


def free_lengths(signatures: Sequence[Signature], fixed: Container[int] = ()) -> dict[int, int]:
    """Numbers for the lengths that only arrays in C order have."""
    strided = {length for each in signatures if not each.is_dense for length in each.shape}
    lengths = dict.fromkeys(length for each in signatures for length in each.shape)
    free = [
        n for n in lengths if 1 < n <= LONGEST_FREE_LENGTH and n not in strided and n not in fixed
    ]
    return {length: number for number, length in enumerate(free[:MAX_FREE_LENGTHS])}


def define_array_tests(module: Module) -> None:
    with module.define("i1", "matches", ["ptr"] * 3, "internal") as function:
        _matches(function)
    with module.define("ptr", "are_apart", FASTCALL) as function:
        _are_apart(function)


def _small_field(fields: Register, field: ArrayField) -> Register:
    return fields.word(field).load("i32").cast("zext", "i64")


def _matches(function: Function) -> None:
    """`matches(value, pattern, free lengths)`."""
    value, words, lengths = function.parameters
    fields = value + HEADER

    def fail_if(condition: Register) -> None:
        with function.when(condition):
            function.return_(function.constant("i1", 0))

    fail_if(~is_exactly(value, np.ndarray))
    flags = _small_field(fields, ArrayField.FLAGS) & (_C_CONTIGUOUS | _WRITEABLE)
    fail_if(_small_field(fields, ArrayField.RANK).differs(words[1]) | flags.differs(words[2]))
    dtypes = fields.pointer(ArrayField.DTYPE), words.pointer(0)
    with function.when(dtypes[0].differs(dtypes[1])):
        # An unpickled array has a dtype object of its own. Its class tells most others apart.
        fail_if((dtypes[0] + HEADER)[-1].differs((dtypes[1] + HEADER)[-1]))
        fail_if(function.call("i8", "PyArray_EquivTypes", *dtypes).equals(0))
    with function.counting(0, words[1]) as axis:
        length, code = fields.pointer(ArrayField.SHAPE)[axis], words[axis * 2 + 3]
        stride = fields.pointer(ArrayField.STRIDES)[axis]
        fail_if((flags & _C_CONTIGUOUS).equals(0) & stride.differs(words[axis * 2 + 4]))
        fail_if((code >= 0) & length.differs(code))
        with function.when(code < 0):
            fail_if((length < 2) | (length > LONGEST_FREE_LENGTH))
            with function.when((~code & 1).equals(0)):
                lengths[~code // 2] = length
            fail_if(lengths[~code // 2].differs(length))
    function.return_(function.constant("i1", 1))


def _are_apart(function: Function) -> None:
    """`are_apart(n, *arrays)`: whether none of the first n arrays lies within another's bounds.

    The arrays are sorted by address, so that a call with thousands does not compare every pair.
    """
    _, args, count, _ = function.parameters
    written, count = function.call("i64", "PyLong_AsLongLong", args.pointer(0)), count - 1
    verdict = function.variable(immortal(function, True))
    with scratch(count * 2) as spans:
        with function.counting(0, count) as i:
            low, high = _bounds(args.pointer(i + 1) + HEADER)
            spans[i * 2], spans[i * 2 + 1] = low * 2 + (i < written).cast("zext", "i64"), high
        _shell_sort(spans, count)
        any_end, written_end = function.variable(0), function.variable(0)
        with function.counting(0, count) as i:
            low, is_written = spans[i * 2] // 2, (spans[i * 2] & 1).differs(0)
            high = spans[i * 2 + 1]
            with function.when(low < high):
                with function.when(low < is_written.select(any_end.value, written_end.value)):
                    verdict.value = immortal(function, False)
                any_end.value = any_end.value.max(high)
                written_end.value = written_end.value.max(is_written.select(high, 0))
    function.return_(new_reference(verdict.value))


def _bounds(fields: Register) -> tuple[Register, Register]:
    function, data = fields.function, fields[ArrayField.DATA]
    itemsize = (fields.pointer(ArrayField.DTYPE) + HEADER)[ArrayField.ITEMSIZE_IN_DTYPE]
    low, high = function.variable(data), function.variable(data + itemsize)
    is_empty = function.variable(function.constant("i1", 0))
    with function.counting(0, _small_field(fields, ArrayField.RANK)) as axis:
        length = fields.pointer(ArrayField.SHAPE)[axis]
        span = (length - 1) * fields.pointer(ArrayField.STRIDES)[axis]
        low.value, high.value = low.value + span.min(0), high.value + span.max(0)
        is_empty.value |= length.equals(0)
    return low.value, is_empty.value.select(low.value, high.value)


def _shell_sort(pairs: Register, count: Register) -> None:
    """By each pair's first word."""
    function = pairs.function
    gap = function.variable(count)
    with function.loop() as rounds:
        rounds.continue_if(gap.value > 1)
        gap.value = step = (gap.value + 1) // 3
        with function.counting(step, count) as i:
            key, other, place = pairs[i * 2], pairs[i * 2 + 1], function.variable(i)
            with function.loop() as moving:
                moving.continue_if(place.value >= step)
                here, before = pairs.word(place.value * 2), pairs.word((place.value - step) * 2)
                moving.continue_if(before[0] > key)
                here[0], here[1] = before[0], before[1]
                place.value -= step
            pairs[place.value * 2], pairs[place.value * 2 + 1] = key, other
