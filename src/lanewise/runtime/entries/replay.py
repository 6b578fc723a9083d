"""Running a call again from its record, without entering Python.

A call through Python costs microseconds, which is more than a small array takes. So each call
leaves a record under its fingerprint. One under the fingerprint without a shape is for one element,
and is scaled to each call's size.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lanewise.codegen.builder import Function, Module, Register
from lanewise.codegen.instructions.portable import Target
from lanewise.runtime.entries.fingerprint import KINDS, MAX_REPLAYED, SCALED, fingerprint
from lanewise.runtime.entries.objects import FASTCALL, immortal, new_reference, tuple_item
from lanewise.runtime.pool import Shared, shared
from lanewise.runtime.words import Words, each

REPLAY_EXPORTS = ("replay",)
ALLOCATED, ABSENT = -1, -2


class Record(NamedTuple):
    executable: Words
    scalars: Words
    guards: Words
    buffers: Words
    hazards: Words
    results: Words
    """Each is a buffer, and whether a 0-d one becomes a scalar; or `ABSENT`, and an object."""
    is_tuple: int
    veto: Words | int = 0
    """A record with no guards or hazards, which must give False or the call is left to Python."""
    formula: int = 0
    """A callable that stands in for `scalars`: it gives them as bytes, or None to decline."""
    arguments: int = 0


class Binding(NamedTuple):
    """A `Guard`, by addresses. `expected` is 0 if the name must be unbound."""

    owner: int
    name: int
    expected: int
    is_item: int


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


def define_replay(module: Module, target: Target) -> None:
    with module.define(
        "ptr", "replay_record", ["ptr"] * 3 + ["i64", "ptr"], "internal"
    ) as function:
        _replay_record(function)
    with module.define("ptr", "replay", FASTCALL) as function:
        _replay(function, target)


def _fields(table: Register, layout: type[NamedTuple]) -> dict[str, Register]:
    return {name: table.word(i) for i, name in enumerate(layout._fields)}


def _replay(function: Function, target: Target) -> None:
    """Replay from the dict `self[0]` of (address, keep-alive) pairs, or else call `self[1]`."""
    state, args, positional, names = function.parameters
    scaling, is_paused = function.stack("[2 x i64]"), shared(function, Shared.REPLAY_PAUSES)[0]
    with function.counting(0, is_paused.equals(0).select(function.operand(KINDS), 0)) as kind:
        key = fingerprint(kind, scaling)
        with function.when(key.equals(0)):
            function.return_(key)
        found = function.call("ptr", "PyDict_GetItemWithError", tuple_item(state, 0), key)
        function.call("void", "Py_DecRef", key)
        with function.when(found.differs(0)):
            record = function.call("ptr", "data_of", tuple_item(new_reference(found), 0))
            with function.when(kind.differs(SCALED)):
                scaling[0], scaling[1] = 1, 0
            result = _with_its_scalars(record, args, scaling, target)
            function.call("void", "Py_DecRef", found)
            with function.when(result.differs(id(NotImplemented))):
                function.return_(result)
    fallback = tuple_item(state, 1)
    function.return_(function.call("ptr", "PyObject_Vectorcall", fallback, args, positional, names))


def _with_its_scalars(
    record: Register, args: Register, scaling: Register, target: Target
) -> Register:
    function, fields = record.function, _fields(record, Record)
    null, formula = function.constant("ptr", 0), fields["formula"].load("ptr")
    scalars, packed = function.variable(fields["scalars"].load("ptr")), function.variable(null)
    result = function.variable(immortal(function, NotImplemented))
    with function.when(formula.differs(0)):
        mode, count = target.use_default_float_mode(function), fields["arguments"][0]
        packed.value = function.call("ptr", "PyObject_Vectorcall", formula, args, count, null)
        target.set_float_mode(mode)
        scalars.value, result.value = null, packed.value.equals(0).select(null, result.value)
        with function.when(packed.value.differs(0) & packed.value.differs(id(None))):
            scalars.value = function.call("ptr", "PyBytes_AsString", packed.value)
    with function.when(formula.equals(0) | scalars.value.differs(0)):
        given = record, args, scalars.value, scaling[0], scaling.pointer(1)
        result.value = function.call("ptr", "replay_record", *given)
    function.call("void", "Py_DecRef", packed.value)
    return result.value


def _replay_record(function: Function) -> None:
    """The call's result, null on an error, or a borrowed NotImplemented if it is Python's case."""
    table, args, scalars, scale, shape = function.parameters
    record = {name: word.load("ptr") for name, word in _fields(table, Record).items()}
    objects, addresses = (function.stack(f"[{MAX_REPLAYED} x ptr]") for _ in range(2))
    null = function.constant("ptr", 0)

    with each(record["guards"]) as (_, guard), function.when(_has_changed(guard)):
        function.return_(immortal(function, NotImplemented))

    with function.when(record["veto"].differs(0)):
        its_scalars = _fields(record["veto"], Record)["scalars"].load("ptr")
        verdict = function.call("ptr", "replay_record", record["veto"], args, its_scalars, 1, null)
        with function.when(verdict.equals(0)):
            function.return_(verdict)
        function.call("void", "Py_DecRef", verdict)
        with function.when(verdict.differs(id(np.False_))):
            function.return_(immortal(function, NotImplemented))

    failed = function.variable(function.constant("i1", 0))
    with each(record["buffers"]) as (i, buffer):
        source = _fields(buffer, Source)
        position = source["argument"][0]
        objects[i] = addresses[i] = null
        with function.when(position >= 0):
            objects[i] = new_reference(args.pointer(position))
        with function.when(position.equals(ALLOCATED) & ~failed.value):
            objects[i] = _allocate(source, shape)
            failed.value = objects[i].equals(0)
        with function.when(objects[i].differs(0)):
            addresses[i] = function.call("ptr", "data_of", objects.pointer(i))

    result = function.variable(null)
    with function.when(~failed.value):
        for overlap in function.either(_any_hazard(record["hazards"], addresses, scale)):
            if overlap:
                result.value = immortal(function, NotImplemented)
                continue
            status = function.call(
                "i64", "run", record["executable"], addresses, scalars, null, scale
            )
            with function.when(status.equals(0)):
                result.value = _results(record, objects)
    with each(record["buffers"]) as (i, _):
        function.call("void", "Py_DecRef", objects.pointer(i))
    function.return_(result.value)


def _has_changed(guard: Register) -> Register:
    function = guard.function
    owner, name, expected, is_item = (word.load("ptr") for word in _fields(guard, Binding).values())
    bound = function.variable(expected)
    for in_dict in function.either(is_item.differs(0)):
        if in_dict:
            bound.value = function.call("ptr", "PyDict_GetItemWithError", owner, name)
        else:
            bound.value = function.call("ptr", "PyObject_GetAttr", owner, name)
            function.call("void", "Py_DecRef", bound.value)
    with function.when(bound.value.equals(0)):
        function.call("void", "PyErr_Clear")
    return bound.value.differs(expected)


def _allocate(source: dict[str, Register], call_shape: Register) -> Register:
    function = source["dtype"].function
    null, flags = function.constant("ptr", 0), function.constant("i32", 0)
    dtype, rank = (
        new_reference(source["dtype"].load("ptr")),
        source["rank"][0].cast("trunc", "i32"),
    )
    shape = source["shape"].load("ptr")
    layout = rank, shape.equals(0).select(call_shape, shape), source["strides"].load("ptr")
    kind = immortal(function, np.ndarray)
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
    whole = function.variable(immortal(function, None))
    with function.when(is_tuple):
        whole.value = function.call("ptr", "PyTuple_New", record["results"][0])
        with function.when(whole.value.equals(0)):
            function.return_(whole.value)
    with function.when(~is_tuple & record["results"][0].equals(0)):
        new_reference(whole.value)
    with each(record["results"]) as (i, result):
        is_buffer = result[0].differs(ABSENT)
        place = is_buffer.select(objects.word(result[0]), result.word(1))
        item = function.variable(new_reference(place.load("ptr")))
        with function.when(is_buffer & result[1].differs(0)):
            item.value = function.call("ptr", "PyArray_Return", item.value)
        for in_tuple in function.either(is_tuple):
            if in_tuple:
                function.call("i32", "PyTuple_SetItem", whole.value, i, item.value)
            else:
                whole.value = item.value
    return whole.value
