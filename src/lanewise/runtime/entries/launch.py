"""What a call that goes through Python needs of compiled code."""

from __future__ import annotations

from lanewise.codegen.builder import Function, Module
from lanewise.codegen.instructions.portable import Target
from lanewise.runtime.entries.objects import FASTCALL, immortal, new_reference

LAUNCH_EXPORTS = ("launch", "address_of", "swap_float_mode")


def define_launch(module: Module, target: Target) -> None:
    with module.define("ptr", "launch", FASTCALL) as function:
        _launch(function)
    with module.define("ptr", "address_of", FASTCALL) as function:
        data = function.call("ptr", "data_of", function.parameters[1].pointer(0))
        function.return_(function.call("ptr", "PyLong_FromVoidPtr", data))
    with module.define("ptr", "swap_float_mode", FASTCALL) as function:
        _swap_float_mode(function, target)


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
    function.return_(new_reference(immortal(function, None)))


def _swap_float_mode(function: Function, target: Target) -> None:
    """Set the floating-point mode to the argument, or to the default. Gives the old one."""
    _, args, count, _ = function.parameters
    old = target.use_default_float_mode(function)
    with function.when(count > 0):
        target.set_float_mode(function.call("i64", "PyLong_AsLongLong", args.pointer(0)))
    function.return_(function.call("ptr", "PyLong_FromLongLong", old))
