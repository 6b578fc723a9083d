"""A call's fingerprint: the types, shapes and strides of its arrays, and its other arguments.

A call on C-ordered arrays of one shape has a second fingerprint, which leaves the shape out.
A third leaves out the values of numbers.
"""

from __future__ import annotations

import numpy as np

from lanewise.codegen.builder import Function, Module, Register
from lanewise.runtime.entries.objects import (
    FASTCALL,
    HEADER,
    ArrayField,
    immortal,
    is_exactly,
    is_numpy_number,
    new_reference,
    tuple_item,
)

FINGERPRINT_EXPORTS = ("fingerprints",)
EXACT, SCALED, WITHOUT_NUMBERS = range(KINDS := 3)
MAX_REPLAYED = 64
"""The most arguments, and the most buffers, of a call that is replayed."""
MAX_SCALED = 2**21 - 1
"""Larger calls are worth a plan of their own, whose stores may bypass the cache."""
_MAX_RANK = 8
_C_CONTIGUOUS, _WRITEABLE = 0x1, 0x400


def define_fingerprints(module: Module) -> None:
    with module.define("ptr", "fingerprint", [*FASTCALL, "ptr", "i64"], "internal") as function:
        _fingerprint(function)
    with module.define("ptr", "fingerprints", FASTCALL) as function:
        keys, scaling = function.call("ptr", "PyTuple_New", KINDS), function.stack("[2 x i64]")
        with function.counting(0, KINDS) as kind:
            function.call("i32", "PyTuple_SetItem", keys, kind, fingerprint(kind, scaling))
        function.return_(keys)


def fingerprint(kind: Register, scaling: Register) -> Register:
    """Of the entry point's own call. The scaled kind leaves the size and shape at `scaling`."""
    wanted = kind.equals(SCALED).select(scaling, 0)
    return kind.function.call("ptr", "fingerprint", *kind.function.parameters, wanted, kind)


def _fingerprint(function: Function) -> None:
    """The call's fingerprint as bytes, or None. `self[2]` says if floats count as arrays.

    Unless `scaling` is null, it is the one without the shape, and the size and shape go there.
    """
    state, args, positional, names, scaling, kind = function.parameters
    shared_rank = function.variable(0)
    words = function.stack(f"[{MAX_REPLAYED * (2 * _MAX_RANK + 4)} x i64]")
    size = function.variable(0)

    def push(word: Register | int) -> None:
        words[size.value] = word
        size.value += 1

    def give_up_if(condition: Register) -> None:
        with function.when(condition):
            function.return_(new_reference(immortal(function, None)))

    def push_array(fields: Register) -> None:
        rank = fields.word(ArrayField.RANK).load("i32").cast("zext", "i64")
        give_up_if(rank > _MAX_RANK)
        push(fields[ArrayField.DTYPE])
        flags = fields.word(ArrayField.FLAGS).load("i32").cast("zext", "i64")
        push(flags & _WRITEABLE | rank)
        shape = fields.pointer(ArrayField.SHAPE)
        with function.when(scaling.equals(0)), function.counting(0, rank) as axis:
            push(shape[axis])
            push(fields.pointer(ArrayField.STRIDES)[axis])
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
        with function.when(is_exactly(value, float)):
            content.value = tuple_item(state, 2).differs(id(True)).select((value + HEADER)[0], 0)
        with function.when(tuple_item(state, 2).equals(id(True)) & is_numpy_number(value)):
            content.value = 0
        with function.when(is_exactly(value, int)):
            overflow = function.stack("i32")
            content.value = function.call("i64", "PyLong_AsLongLongAndOverflow", value, overflow)
            give_up_if(overflow.load("i32").differs(0))
        with function.when(kind.equals(WITHOUT_NUMBERS)):
            is_number = is_exactly(value, float) | is_exactly(value, int) | is_numpy_number(value)
            content.value = is_number.select(function.operand(0), content.value)
        # No dtype is a class, so this word also tells the argument from an array.
        push((value + HEADER)[-1])
        push(content.value)

    keywords = function.variable(0)
    with function.when(names.differs(0)):
        keywords.value = function.call("i64", "PyTuple_Size", names)
    give_up_if(positional + keywords.value > MAX_REPLAYED)
    push(keywords.value * KINDS + kind)
    with function.counting(0, keywords.value) as i:
        push(tuple_item(names, i))
    with function.counting(0, positional + keywords.value) as i:
        value = args.pointer(i)
        for is_array in function.either(is_exactly(value, np.ndarray)):
            push_array(value + HEADER) if is_array else push_other(value)
    give_up_if(scaling.differs(0) & shared_rank.value.equals(0))
    function.return_(function.call("ptr", "PyBytes_FromStringAndSize", words, size.value * 8))
