"""What a call that goes through Python needs of compiled code."""

from __future__ import annotations

from lanewise.codegen.builder import Function, Module
from lanewise.codegen.instructions.portable import Target
from lanewise.runtime.entries.objects import (
    FASTCALL,
    HEADER,
    ArrayField,
    immortal,
    new_reference,
    scratch,
)

LAUNCH_EXPORTS = ("launch", "address_of", "swap_float_mode")


def define_launch(module: Module, target: Target) -> None:
    with module.define("ptr", "launch", FASTCALL) as function:
        _launch(function)
    with module.define("ptr", "address_of", FASTCALL) as function:
        data = (function.parameters[1].pointer(0) + HEADER).pointer(ArrayField.DATA)
        function.return_(function.call("ptr", "PyLong_FromVoidPtr", data))
    with module.define("ptr", "swap_float_mode", FASTCALL) as function:
        _swap_float_mode(function, target)


def _launch(function: Function) -> None:
    """`launch(scalars, executable, team, *buffers)`. All but the first are addresses."""
    _, args, count, _ = function.parameters
    with scratch(count) as addresses:
        with function.counting(1, count) as i:
            addresses[i] = function.call("ptr", "PyLong_AsVoidPtr", args.pointer(i))
        scalars = function.call("ptr", "PyBytes_AsString", args.pointer(0))
        table, team = addresses.pointer(1), addresses.pointer(2)
        status = function.call("i64", "run", table, addresses.word(3), scalars, team, 1)
    with function.when(status < 0):
        function.return_(function.constant("ptr", 0))
    function.return_(new_reference(immortal(function, None)))


def _swap_float_mode(function: Function, target: Target) -> None:
    """Set the floating-point mode to the argument, or to the default. Gives the old one."""
    _, args, count, _ = function.parameters
    old = target.use_default_float_mode(function)
    with function.when(count > 0):
        target.set_float_mode(function.call("i64", "PyLong_AsLongLong", args.pointer(0)))
    function.return_(function.call("ptr", "PyLong_FromLongLong", old))
