"""Reading Python's and NumPy's objects from compiled code."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import NamedTuple

from lanewise.codegen.builder import WORD, Function, Register

_WORDS_ON_THE_STACK = 256
HEADER = object.__basicsize__
FASTCALL = ("ptr", "ptr", "i64", "ptr")
"""An entry point takes its `self`, the arguments, how many are positional, and the keywords."""


class ArrayField(IntEnum):
    """The words of an ndarray after the object's header. NumPy keeps them stable."""

    DATA, RANK, SHAPE, STRIDES, BASE, DTYPE, FLAGS = range(7)
    ITEMSIZE_IN_DTYPE = 3


def immortal(function: Function, value: object) -> Register:
    """An object that lives as long as the process."""
    return function.constant("ptr", id(value))


def new_reference(value: Register) -> Register:
    value.function.call("void", "Py_IncRef", value)
    return value


def is_exactly(value: Register, kind: type) -> Register:
    return (value + HEADER).pointer(-1).equals(id(kind))


def tuple_item(items: Register, index: Register | int) -> Register:
    return items.function.call("ptr", "PyTuple_GetItem", items, index)


def latest_table(state: Register) -> tuple[Register, Register]:
    """A new reference that keeps a table alive, and the table.

    `state[0]` is a list of one `words.owner`, which another thread may replace at any moment.
    """
    owner = state.function.call("ptr", "PySequence_GetItem", tuple_item(state, 0), 0)
    return owner, state.function.call("ptr", "PyLong_AsVoidPtr", tuple_item(owner, 0))


def fields_of(table: Register, layout: type[NamedTuple]) -> dict[str, Register]:
    """The address of each field."""
    return {name: table.word(i) for i, name in enumerate(layout._fields)}


@contextmanager
def scratch(words: Register) -> Iterator[Register]:
    """Memory for the block: on the stack if it is little, since a thread may have a small stack."""
    function = words.function
    small = function.stack(f"[{_WORDS_ON_THE_STACK} x i64]")
    memory = function.variable(small)
    with function.when(words > _WORDS_ON_THE_STACK):
        memory.value = function.call("ptr", "PyMem_Malloc", words * WORD)
    with function.when(memory.value.equals(0)):
        function.return_(function.call("ptr", "PyErr_NoMemory"))
    yield memory.value
    with function.when(memory.value.differs(small)):
        function.call("void", "PyMem_Free", memory.value)
