"""Reading Python's and NumPy's objects from compiled code."""

from __future__ import annotations

from enum import IntEnum

import numpy as np

from lanewise.codegen.builder import Function, Module, Register

HEADER = object.__basicsize__
FASTCALL = ("ptr", "ptr", "i64", "ptr")
"""An entry point takes its `self`, the arguments, how many are positional, and the keywords."""


class ArrayField(IntEnum):
    """The words of an ndarray after the object's header. NumPy keeps them stable."""

    DATA, RANK, SHAPE, STRIDES, BASE, DTYPE, FLAGS = range(7)


def immortal(function: Function, value: object) -> Register:
    """An object that lives as long as the process."""
    return function.constant("ptr", id(value))


def new_reference(value: Register) -> Register:
    value.function.call("void", "Py_IncRef", value)
    return value


def is_exactly(value: Register, kind: type) -> Register:
    return (value + HEADER).pointer(-1).equals(id(kind))


def is_numpy_number(value: Register) -> Register:
    kinds = (value + HEADER).pointer(-1), immortal(value.function, np.number)
    return value.function.call("i32", "PyType_IsSubtype", *kinds).differs(0)


def tuple_item(items: Register, index: Register | int) -> Register:
    return items.function.call("ptr", "PyTuple_GetItem", items, index)


def define_data_of(module: Module) -> None:
    with module.define("ptr", "data_of", ["ptr"], "internal") as function:
        _data_of(function)


def _data_of(function: Function) -> None:
    """The memory of an array, a float or a NumPy number, or the address that an int is."""
    (value,) = function.parameters
    with function.when(is_exactly(value, float)):
        function.return_(value + HEADER)
    with function.when(is_exactly(value, int)):
        function.return_(function.call("ptr", "PyLong_AsVoidPtr", value))
    with function.when(~is_exactly(value, np.ndarray)), function.when(is_numpy_number(value)):
        function.return_(value + HEADER)
    function.return_((value + HEADER).pointer(ArrayField.DATA))
