"""Entry points that Python calls as it would a C extension's, in LLVM IR.

A call through Python costs microseconds, which is more than a small array takes. So each call
leaves a record under its *fingerprint*: the types, shapes and strides of its arrays and the
values of its other arguments. The next call with that fingerprint is replayed from the record.

A call on C-ordered arrays of one shape has a second fingerprint, which leaves the shape out. A
record under that one is for one element, and is scaled to each call's size.
"""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from lanewise.codegen.builder import Function, Module, Register
from lanewise.codegen.instructions.portable import Target
from lanewise.runtime.pool import Shared, shared
from lanewise.runtime.words import Words, each

MAX_REPLAYED = 64
"""The most arguments, and the most buffers, of a call that is replayed."""
MAX_SCALED = 2**21
"""Larger calls are worth a plan of their own."""
_MAX_RANK = 8
_HEADER = object.__basicsize__
_C_CONTIGUOUS, _WRITEABLE = 0x1, 0x400
_FASTCALL = ("ptr", "ptr", "i64", "ptr")


class _Array(IntEnum):
    """The words of an ndarray after the object's header. NumPy keeps them stable."""

    DATA, RANK, SHAPE, STRIDES, BASE, DTYPE, FLAGS = range(7)


class Record(NamedTuple):
    executable: Words
    scalars: Words
    guards: Words
    """Each is a callable, and the object that it must give."""
    buffers: Words
    hazards: Words
    results: Words
    """Each is a buffer, and whether a 0-d one becomes a scalar; or `ABSENT`, and an object."""
    is_tuple: int
    veto: Words | int = 0
    """A record with no guards or hazards, which must give False or the call is left to Python."""


class Source(NamedTuple):
    """Where a buffer comes from."""

    argument: int
    """A position among the call's arguments, or `ALLOCATED` or `ABSENT`."""
    dtype: int = 0
    rank: int = 0
    shape: Words | int = 0
    """0 in a scaled record, for the call's shape."""
    strides: Words | int = 0


class Hazard(NamedTuple):
    """Two buffers may overlap if `low < address[other] - address[written] < high`."""

    written: int
    other: int
    low: int
    high: int
    may_coincide: int
    """Whether it is harmless for both to start at the same address."""


ALLOCATED, ABSENT = -1, -2
EXPORTS = ("launch", "address_of", "swap_float_mode", "fingerprints", "replay")


def define_entries(module: Module, target: Target) -> None:
    with module.define("ptr", "data_of", ["ptr"], "internal") as function:
        _data_of(function)
    with module.define("ptr", "launch", _FASTCALL) as function:
        _launch(function)
    with module.define("ptr", "address_of", _FASTCALL) as function:
        data = function.call("ptr", "data_of", function.parameters[1].pointer(0))
        function.return_(function.call("ptr", "PyLong_FromVoidPtr", data))
    with module.define("ptr", "swap_float_mode", _FASTCALL) as function:
        _swap_float_mode(function, target)
    with module.define("ptr", "fingerprint", [*_FASTCALL, "ptr"], "internal") as function:
        _fingerprint(function)
    with module.define("ptr", "fingerprints", _FASTCALL) as function:
        pair = function.call("ptr", "PyTuple_New", 2)
        for i, scaling in enumerate((function.constant("ptr", 0), function.stack("[2 x i64]"))):
            key = function.call("ptr", "fingerprint", *function.parameters, scaling)
            function.call("i32", "PyTuple_SetItem", pair, i, key)
        function.return_(pair)
    with module.define(
        "ptr", "replay_record", ["ptr", "ptr", "i64", "ptr"], "internal"
    ) as function:
        _replay_record(function)
    with module.define("ptr", "replay", _FASTCALL) as function:
        _replay(function)


def _fields(table: Register, layout: type[Record | Source | Hazard]) -> dict[str, Register]:
    return {name: table.word(i) for i, name in enumerate(layout._fields)}


def _object(function: Function, value: object) -> Register:
    """An object that lives as long as the process."""
    return function.constant("ptr", id(value))


def _new_reference(value: Register) -> Register:
    value.function.call("void", "Py_IncRef", value)
    return value


def _is(value: Register, kind: type) -> Register:
    return (value + _HEADER).pointer(-1).equals(id(kind))


def _is_numpy_number(value: Register) -> Register:
    kinds = (value + _HEADER).pointer(-1), _object(value.function, np.number)
    return value.function.call("i32", "PyType_IsSubtype", *kinds).differs(0)


def _item(items: Register, index: Register | int) -> Register:
    return items.function.call("ptr", "PyTuple_GetItem", items, index)


def _data_of(function: Function) -> None:
    """The memory of an array, a float or a NumPy number, or the address that an int is."""
    (value,) = function.parameters
    with function.when(_is(value, float)):
        function.return_(value + _HEADER)
    with function.when(_is(value, int)):
        function.return_(function.call("ptr", "PyLong_AsVoidPtr", value))
    with function.when(~_is(value, np.ndarray)), function.when(_is_numpy_number(value)):
        function.return_(value + _HEADER)
    function.return_((value + _HEADER).pointer(_Array.DATA))


def _launch(function: Function) -> None:
    """`launch(scalars, executable, team, *buffers)`."""
    _, args, count, _ = function.parameters
    addresses = function.emit("ptr", f"alloca ptr, {count}")
    with function.counting(1, count) as i:
        addresses[i] = function.call("ptr", "data_of", args.pointer(i))
    scalars = function.call("ptr", "PyBytes_AsString", args.pointer(0))
    table, team = addresses.pointer(1), addresses.pointer(2)
    with function.when(function.call("i64", "run", table, addresses.word(3), scalars, team, 1) < 0):
        function.return_(function.constant("ptr", 0))
    function.return_(_new_reference(_object(function, None)))


def _swap_float_mode(function: Function, target: Target) -> None:
    """Set the floating-point mode to the argument, or to the default. Gives the old one."""
    _, args, count, _ = function.parameters
    old = target.use_default_float_mode(function)
    with function.when(count > 0):
        target.set_float_mode(function.call("i64", "PyLong_AsLongLong", args.pointer(0)))
    function.return_(function.call("ptr", "PyLong_FromLongLong", old))


def _fingerprint(function: Function) -> None:
    """The call's fingerprint as bytes, or None. `self[2]` says if floats count as arrays.

    Unless `scaling` is null, it is the one without the shape, and the size and shape go there.
    """
    state, args, positional, names, scaling = function.parameters
    shared_rank = function.variable(0)
    words = function.stack(f"[{MAX_REPLAYED * (2 * _MAX_RANK + 4)} x i64]")
    size = function.variable(0)

    def push(word: Register | int) -> None:
        words[size.value] = word
        size.value += 1

    def give_up_if(condition: Register) -> None:
        with function.when(condition):
            function.return_(_new_reference(_object(function, None)))

    def push_array(fields: Register) -> None:
        rank = fields.word(_Array.RANK).load("i32").cast("zext", "i64")
        give_up_if(rank > _MAX_RANK)
        push(fields[_Array.DTYPE])
        flags = fields.word(_Array.FLAGS).load("i32").cast("zext", "i64")
        push(flags & _WRITEABLE | rank)
        shape = fields.pointer(_Array.SHAPE)
        with function.when(scaling.equals(0)), function.counting(0, rank) as axis:
            push(shape[axis])
            push(fields.pointer(_Array.STRIDES)[axis])
        with function.when(scaling.differs(0) & (rank > 0)):
            with function.when(shared_rank.value.equals(0)):
                shared_rank.value, scaling[1] = rank, shape
            give_up_if((flags & _C_CONTIGUOUS).equals(0) | shared_rank.value.differs(rank))
            scaling[0] = 1
            with function.counting(0, rank) as axis:
                give_up_if(shape[axis].differs(scaling.pointer(1)[axis]))
                scaling[0] *= shape[axis]
            give_up_if(scaling[0] > MAX_SCALED)

    def push_other(value: Register) -> None:
        content = function.variable(value.cast("ptrtoint", "i64"))
        with function.when(_is(value, float)):
            content.value = _item(state, 2).differs(id(True)).select((value + _HEADER)[0], 0)
        with function.when(_item(state, 2).equals(id(True)) & _is_numpy_number(value)):
            content.value = 0
        with function.when(_is(value, int)):
            overflow = function.stack("i32")
            content.value = function.call("i64", "PyLong_AsLongLongAndOverflow", value, overflow)
            give_up_if(overflow.load("i32").differs(0))
        # No dtype is a class, so this word also tells the argument from an array.
        push((value + _HEADER)[-1])
        push(content.value)

    keywords = function.variable(0)
    with function.when(names.differs(0)):
        keywords.value = function.call("i64", "PyTuple_Size", names)
    give_up_if(positional + keywords.value > MAX_REPLAYED)
    push(scaling.equals(0).select(keywords.value, ~keywords.value))
    with function.counting(0, keywords.value) as i:
        push(_item(names, i))
    with function.counting(0, positional + keywords.value) as i:
        value = args.pointer(i)
        for is_array in function.either(_is(value, np.ndarray)):
            push_array(value + _HEADER) if is_array else push_other(value)
    give_up_if(scaling.differs(0) & shared_rank.value.equals(0))
    function.return_(function.call("ptr", "PyBytes_FromStringAndSize", words, size.value * 8))


def _replay(function: Function) -> None:
    """Replay from the dict `self[0]` of (address, keep-alive) pairs, or else call `self[1]`."""
    state, args, positional, names = function.parameters
    scaling = function.stack("[2 x i64]")
    scaling[0], scaling[1] = 1, 0
    tries = shared(function, Shared.REPLAY_PAUSES)[0].equals(0).select(function.operand(2), 0)
    with function.counting(0, tries) as is_scaled:
        mode = is_scaled.differs(0).select(scaling, 0)
        key = function.call("ptr", "fingerprint", *function.parameters, mode)
        with function.when(key.equals(0)):
            function.return_(key)
        found = function.call("ptr", "PyDict_GetItemWithError", _item(state, 0), key)
        function.call("void", "Py_DecRef", key)
        with function.when(found.differs(0)):
            record = function.call("ptr", "data_of", _item(_new_reference(found), 0))
            result = function.call(
                "ptr", "replay_record", record, args, scaling[0], scaling.pointer(1)
            )
            function.call("void", "Py_DecRef", found)
            with function.when(result.differs(id(NotImplemented))):
                function.return_(result)
    fallback = _item(state, 1)
    function.return_(function.call("ptr", "PyObject_Vectorcall", fallback, args, positional, names))


def _replay_record(function: Function) -> None:
    """The call's result, null on an error, or a borrowed NotImplemented if it is Python's case."""
    table, args, scale, shape = function.parameters
    record = {name: word.load("ptr") for name, word in _fields(table, Record).items()}
    objects, addresses = (function.stack(f"[{MAX_REPLAYED} x ptr]") for _ in range(2))
    null = function.constant("ptr", 0)

    with each(record["guards"]) as (_, guard):
        bound = function.call("ptr", "PyObject_CallNoArgs", guard.pointer(0))
        function.call("void", "Py_DecRef", bound)
        with function.when(bound.differs(guard.pointer(1))):
            function.call("void", "PyErr_Clear")
            function.return_(_object(function, NotImplemented))

    with function.when(record["veto"].differs(0)):
        verdict = function.call("ptr", "replay_record", record["veto"], args, 1, null)
        with function.when(verdict.equals(0)):
            function.return_(verdict)
        function.call("void", "Py_DecRef", verdict)
        with function.when(verdict.differs(id(np.False_))):
            function.return_(_object(function, NotImplemented))

    failed = function.variable(function.constant("i1", 0))
    with each(record["buffers"]) as (i, buffer):
        source = _fields(buffer, Source)
        position = source["argument"][0]
        objects[i] = addresses[i] = null
        with function.when(position >= 0):
            objects[i] = _new_reference(args.pointer(position))
        with function.when(position.equals(ALLOCATED) & ~failed.value):
            objects[i] = _allocate(source, shape)
            failed.value = objects[i].equals(0)
        with function.when(objects[i].differs(0)):
            addresses[i] = function.call("ptr", "data_of", objects.pointer(i))

    result = function.variable(null)
    with function.when(~failed.value):
        for overlap in function.either(_any_hazard(record["hazards"], addresses, scale)):
            if overlap:
                result.value = _object(function, NotImplemented)
                continue
            scalars = record["scalars"]
            status = function.call(
                "i64", "run", record["executable"], addresses, scalars, null, scale
            )
            with function.when(status.equals(0)):
                result.value = _results(record, objects)
    with each(record["buffers"]) as (i, _):
        function.call("void", "Py_DecRef", objects.pointer(i))
    function.return_(result.value)


def _allocate(source: dict[str, Register], call_shape: Register) -> Register:
    function = source["dtype"].function
    null, flags = function.constant("ptr", 0), function.constant("i32", 0)
    dtype, rank = (
        _new_reference(source["dtype"].load("ptr")),
        source["rank"][0].cast("trunc", "i32"),
    )
    shape = source["shape"].load("ptr")
    layout = rank, shape.equals(0).select(call_shape, shape), source["strides"].load("ptr")
    kind = _object(function, np.ndarray)
    return function.call("ptr", "PyArray_NewFromDescr", kind, dtype, *layout, null, flags, null)


def _any_hazard(hazards: Register, addresses: Register, scale: Register) -> Register:
    found = hazards.function.variable(hazards.function.constant("i1", 0))
    with each(hazards) as (_, table):
        hazard = {name: word[0] for name, word in _fields(table, Hazard).items()}
        distance = addresses[hazard["other"]] - addresses[hazard["written"]]
        harmless = distance.equals(0) & hazard["may_coincide"].differs(0)
        near = (distance > hazard["low"] * scale) & (distance < hazard["high"] * scale)
        found.value |= near & ~harmless
    return found.value


def _results(record: dict[str, Register], objects: Register) -> Register:
    function, is_tuple = objects.function, record["is_tuple"].differs(0)
    whole = function.variable(_object(function, None))
    with function.when(is_tuple):
        whole.value = function.call("ptr", "PyTuple_New", record["results"][0])
        with function.when(whole.value.equals(0)):
            function.return_(whole.value)
    with function.when(~is_tuple & record["results"][0].equals(0)):
        _new_reference(whole.value)
    with each(record["results"]) as (i, result):
        is_buffer = result[0].differs(ABSENT)
        place = is_buffer.select(objects.word(result[0]), result.word(1))
        item = function.variable(_new_reference(place.load("ptr")))
        with function.when(is_buffer & result[1].differs(0)):
            item.value = function.call("ptr", "PyArray_Return", item.value)
        for in_tuple in function.either(is_tuple):
            if in_tuple:
                function.call("i32", "PyTuple_SetItem", whole.value, i, item.value)
            else:
                whole.value = item.value
    return whole.value
