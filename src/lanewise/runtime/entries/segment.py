"""Running a graph on NumPy arrays without entering Python.

Planning a call in Python costs microseconds, which is more than a small array takes. So each plan
leaves a record, for the layouts that it suits. The record of a dense element-wise graph is for one
element, and is scaled to each call's size.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lanewise.codegen.builder import Function, Module, Register
from lanewise.runtime.entries.arrays import MAX_FREE_LENGTHS
from lanewise.runtime.entries.objects import (
    FASTCALL,
    HEADER,
    ArrayField,
    fields_of,
    immortal,
    latest_table,
    new_reference,
    scratch,
    tuple_item,
)
from lanewise.runtime.words import Words, each

SEGMENT_EXPORTS = ("run_segment",)
MAX_SCALED = 2**21 - 1
"""Larger calls are worth a plan of their own, whose stores may bypass the cache."""

AS_FLOAT, AS_INTEGER, AS_BOOL = range(3)


class Record(NamedTuple):
    patterns: Words
    """One for each array. The arrays are the first arguments, and the numbers follow."""
    scaled_by: int
    """The array whose size and shape a scaled record takes, or -1."""
    allocations: Words
    results: int
    """How many of the allocations are returned: as None, an array, or a tuple."""
    places: Words
    """A count, and then each buffer's array and offset."""
    scalars: Words
    """A count, and then the scalar words."""
    patches: Words
    """Each is a scalar word, the argument that it comes from, and how."""
    executable: Words


class Allocation(NamedTuple):
    dtype: int
    rank: int
    shape: Words | int
    """0 in a scaled record, as are the strides."""
    strides: Words | int
    is_scalar: int


def define_run_segment(module: Module) -> None:
    with module.define("ptr", "run_record", ["ptr", "ptr", "i64"], "internal") as function:
        _run_record(function)
    with module.define("ptr", "run_segment", FASTCALL) as function:
        _run_segment(function)


def _run_segment(function: Function) -> None:
    """Run the first record in `self[0]` that suits the arrays, or else call `self[1]`."""
    state, args, count, names = function.parameters
    owner, records = latest_table(state)
    lengths = function.stack(f"[{MAX_FREE_LENGTHS} x i64]")
    with each(records) as (_, table):
        record = fields_of(table, Record)
        suits = function.variable(function.constant("i1", 1))
        with each(record["patterns"].load("ptr")) as (i, words), function.when(suits.value):
            suits.value = function.call("i1", "matches", args.pointer(i), words, lengths)
        with function.when(suits.value):
            scale, source = function.variable(1), record["scaled_by"][0]
            with function.when(source >= 0):
                fields = args.pointer(source) + HEADER
                rank = fields.word(ArrayField.RANK).load("i32").cast("zext", "i64")
                with function.counting(0, rank) as axis:
                    scale.value *= fields.pointer(ArrayField.SHAPE)[axis]
            with function.when(scale.value <= MAX_SCALED):
                result = function.call("ptr", "run_record", table, args, scale.value)
                function.call("void", "Py_DecRef", owner)
                function.return_(result)
    function.call("void", "Py_DecRef", owner)
    fallback = tuple_item(state, 1)
    function.return_(function.call("ptr", "PyObject_Vectorcall", fallback, args, count, names))


def _run_record(function: Function) -> None:
    table, args, scale = function.parameters
    record = fields_of(table, Record)
    patterns, allocations, places, template, patches, executable = (
        record[name].load("ptr")
        for name in ("patterns", "allocations", "places", "scalars", "patches", "executable")
    )
    null, given = function.constant("ptr", 0), patterns[0]
    result, failed = function.variable(null), function.variable(function.constant("i1", 0))
    with scratch(allocations[0] + places[0] + template[0]) as made:
        addresses, scalars = made.word(allocations[0]), made.word(allocations[0] + places[0])
        with function.counting(0, template[0]) as i:
            scalars[i] = template[i + 1]
        with each(patches) as (_, patch):
            scalars[patch[0]] = _as_word(args.pointer(patch[1]), patch[2])
        with function.when(patches[0] > 0):
            failed.value = function.call("ptr", "PyErr_Occurred").differs(0)
        with each(allocations) as (i, allocation):
            made[i] = null
            with function.when(~failed.value):
                made[i] = _allocate(fields_of(allocation, Allocation), args, record["scaled_by"][0])
                failed.value = made[i].equals(0)
        with function.when(~failed.value):
            with function.counting(0, places[0]) as i:
                array, addresses[i] = places[i * 2 + 1], 0
                with function.when(array >= 0):
                    source = (array < given).select(args.word(array), made.word(array - given))
                    data = (source.load("ptr") + HEADER)[ArrayField.DATA]
                    addresses[i] = data + places[i * 2 + 2]
            status = function.call("i64", "run", executable, addresses, scalars, null, scale)
            with function.when(status.equals(0)):
                result.value = _results(made, allocations, record["results"][0])
        with function.counting(0, allocations[0]) as i:
            function.call("void", "Py_DecRef", made.pointer(i))
    function.return_(result.value)


def _as_word(number: Register, how: Register) -> Register:
    function, word = number.function, number.function.variable(0)
    with function.when(how.equals(AS_FLOAT)):
        word.value = function.call("double", "PyFloat_AsDouble", number).cast("bitcast", "i64")
    with function.when(how.equals(AS_INTEGER)):
        word.value = function.call("i64", "PyLong_AsUnsignedLongLongMask", number)
    with function.when(how.equals(AS_BOOL)):
        word.value = function.call("i32", "PyObject_IsTrue", number).cast("zext", "i64")
    return word.value


def _allocate(allocation: dict[str, Register], args: Register, scaled_by: Register) -> Register:
    function = args.function
    null, flags = function.constant("ptr", 0), function.constant("i32", 0)
    shape = function.variable(allocation["shape"].load("ptr"))
    with function.when(scaled_by >= 0):
        shape.value = (args.pointer(scaled_by) + HEADER).pointer(ArrayField.SHAPE)
    rank = allocation["rank"][0].cast("trunc", "i32")
    kind, dtype = immortal(function, np.ndarray), new_reference(allocation["dtype"].load("ptr"))
    layout = rank, shape.value, allocation["strides"].load("ptr")
    return function.call("ptr", "PyArray_NewFromDescr", kind, dtype, *layout, null, flags, null)


def _results(made: Register, allocations: Register, count: Register) -> Register:
    function = made.function
    whole = function.variable(immortal(function, None))
    with function.when(count.equals(0)):
        new_reference(whole.value)
    with function.when(count > 1):
        whole.value = function.call("ptr", "PyTuple_New", count)
    with function.counting(0, whole.value.equals(0).select(function.operand(0), count)) as i:
        item = function.variable(new_reference(made.pointer(i)))
        is_scalar = fields_of(allocations.pointer(i + 1), Allocation)["is_scalar"][0]
        with function.when(is_scalar.differs(0)):
            item.value = function.call("ptr", "PyArray_Return", item.value)
        for in_tuple in function.either(count > 1):
            if in_tuple:
                function.call("i32", "PyTuple_SetItem", whole.value, i, item.value)
            else:
                whole.value = item.value
    return whole.value
