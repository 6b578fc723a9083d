"""The compiled entry point of a kernel: an interpreter for the steps that its traces recorded.

A step reads an attribute, calls a function, or is a *guard*, which tests a value. The steps of all
of a kernel's traces form one tree, laid out depth first. A guard that fails jumps to the next
branch, and past the last one the call goes to Python, to be traced.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

from lanewise.codegen.builder import Function, Module, Register
from lanewise.codegen.instructions.portable import Target
from lanewise.runtime.entries.arrays import MAX_FREE_LENGTHS
from lanewise.runtime.entries.objects import (
    FASTCALL,
    HEADER,
    fields_of,
    immortal,
    is_exactly,
    latest_table,
    new_reference,
    scratch,
    tuple_item,
)
from lanewise.runtime.pool import Shared, shared

INTERPRETER_EXPORTS = ("interpret",)


class Opcode(IntEnum):
    # Guards.
    ARGUMENTS = 0
    """`detail` positional arguments, and the keywords' names or None."""
    IS = 1
    TYPE = 2
    SAME = 3
    """The third operand says so, unless the first two are plainly the same."""
    ARRAY = 4
    """`detail` is the address of a pattern."""
    # Reads, which give MISSING and no error.
    ATTRIBUTE = 5
    ITEM = 6
    DICT_ITEM = 7
    # Calls. `detail` is the address of the keywords' names, or 0.
    CALL = 8
    """Of a function with no effect. If it raises, tracing will, from the user's own line."""
    RUN = 9
    TUPLE = 10
    LOG = 11
    """The one list of this call in which effects note that they have happened."""
    RETURN = 12


LAST_GUARD = Opcode.ARRAY
CONSTANT, SLOT, ARGUMENT = range(3)
"""The low two bits of an operand. The rest are an object's address, or a number."""
NO_STEP = -1


class Header(NamedTuple):
    """A step's first words. Its operands follow, and then the slots that it is the last to use."""

    opcode: int
    slot: int
    detail: int
    otherwise: int
    """Where to go if it fails, in words from the table's start."""
    operands: int
    freed: int


TABLE_HEADER = 2
"""A table starts with the number of slots, and the most operands of any step."""


class _Missing:
    def __repr__(self) -> str:
        return "MISSING"


MISSING = _Missing()


def define_interpreter(module: Module, target: Target) -> None:
    with module.define("ptr", "call_purely", FASTCALL, "internal") as function:
        _call_purely(function)
    with module.define("ptr", "interpret", FASTCALL) as function:
        _Interpreter(function).emit(target)


def _call_purely(function: Function) -> None:
    """The result; MISSING if the function raises; or null if the error came from elsewhere.

    A signal's handler may raise anything, within any call. Only the function's own error repeats.
    """
    result = function.call("ptr", "PyObject_Vectorcall", *function.parameters)
    with function.when(result.differs(0)):
        function.return_(result)
    with function.when(
        function.call("i32", "PyErr_ExceptionMatches", immortal(function, Exception)).equals(0)
    ):
        function.return_(result)
    error = function.stack("[3 x ptr]")
    function.call("void", "PyErr_Fetch", *(error.word(i) for i in range(3)))
    again = function.call("ptr", "PyObject_Vectorcall", *function.parameters)
    with function.when(again.differs(0)):
        function.call("void", "Py_DecRef", again)
        function.call("void", "PyErr_Restore", *(error.pointer(i) for i in range(3)))
        function.return_(result)
    function.call("void", "PyErr_Clear")
    for i in range(3):
        function.call("void", "Py_DecRef", error.pointer(i))
    function.return_(immortal(function, MISSING))


class _Interpreter:
    """`self` holds the table, `trace(*args)`, and `resume(log, *args)` for after an effect."""

    def __init__(self, function: Function) -> None:
        self.function, self.null = function, function.constant("ptr", 0)
        self.state, self.args, self.positional, self.names = function.parameters
        self.lengths = function.stack(f"[{MAX_FREE_LENGTHS} x i64]")
        self.log, self.result = function.variable(self.null), function.variable(self.null)
        self.is_over = function.variable(function.constant("i1", 0))

    def emit(self, target: Target) -> None:
        function = self.function
        owner, table = latest_table(self.state)
        is_paused = shared(function, Shared.REPLAY_PAUSES)[0].differs(0)
        position = function.variable(is_paused.select(function.operand(NO_STEP), TABLE_HEADER))
        mode = target.use_default_float_mode(function)
        with scratch(table[0] + table[1]) as self.slots:
            self.values = self.slots.word(table[0])
            with function.counting(0, table[0]) as i:
                self.slots[i] = 0
            with function.loop() as steps:
                steps.continue_if(position.value.differs(NO_STEP) & ~self.is_over.value)
                position.value = self.step(table, position.value)
            with function.counting(0, table[0]) as i, function.when(self.slots[i].differs(0)):
                self.release(self.slots.pointer(i))
        target.set_float_mode(mode)
        self.release(owner)
        with function.when(~self.is_over.value):
            self.result.value = self.trace()
        self.release(self.log.value)
        function.return_(self.result.value)

    def trace(self) -> Register:
        function = self.function
        callee = function.variable(new_reference(tuple_item(self.state, 1)))
        with function.when(self.log.value.differs(0)):
            self.release(callee.value)
            resume = tuple_item(self.state, 2)
            callee.value = function.call("ptr", "PyMethod_New", resume, self.log.value)
        given = self.args, self.positional, self.names
        result = function.call("ptr", "PyObject_Vectorcall", callee.value, *given)
        self.release(callee.value)
        return result

    def release(self, value: Register) -> None:
        self.function.call("void", "Py_DecRef", value)

    def step(self, table: Register, position: Register) -> Register:
        """Run one step, and give the position of the next."""
        function, words = self.function, table.word(position)
        self.header = header = {name: word[0] for name, word in fields_of(words, Header).items()}
        operands = words.word(len(Header._fields))
        with function.counting(0, header["operands"]) as i:
            word = operands[i]
            self.values[i] = word
            with function.when((word & 3).differs(CONSTANT)):
                self.values[i] = (word & 3).equals(SLOT).select(self.slots, self.args)[word // 4]
        self.holds = function.variable(function.constant("i1", 1))
        handlers: list[Callable[[], None]] = [getattr(self, f"on_{o.name.lower()}") for o in Opcode]
        for opcode in function.switch(header["opcode"], len(handlers)):
            handlers[opcode]()
        freed = operands.word(header["operands"])
        with function.when(self.holds.value), function.counting(0, header["freed"]) as i:
            self.store(freed[i], self.null)
        following = position + header["operands"] + header["freed"] + len(Header._fields)
        return self.holds.value.select(following, header["otherwise"])

    def operand(self, number: int) -> Register:
        return self.values.pointer(number)

    def store(self, slot: Register, value: Register) -> None:
        old, self.slots[slot] = self.slots.pointer(slot), value
        with self.function.when(old.differs(0)):
            self.release(old)

    def give(self, value: Register) -> None:
        """Take over a new reference, or end the call if it is null."""
        self.is_over.value = value.equals(0)
        self.store(self.header["slot"], value)

    def give_or_missing(self, value: Register) -> None:
        found = self.function.variable(value)
        with self.function.when(value.equals(0)):
            self.function.call("void", "PyErr_Clear")
            found.value = new_reference(immortal(self.function, MISSING))
        self.give(found.value)

    def are_equal(self, a: Register, b: Register) -> Register:
        equals = self.function.constant("i32", 2)
        return self.function.call("i32", "PyObject_RichCompareBool", a, b, equals) > 0

    def on_arguments(self) -> None:
        function = self.function
        names = self.names.equals(0).select(immortal(function, None), self.names)
        self.holds.value = self.positional.equals(self.header["detail"])
        with function.when(self.holds.value & names.differs(self.operand(0))):
            self.holds.value = self.are_equal(names, self.operand(0))

    def on_is(self) -> None:
        self.holds.value = self.operand(0).equals(self.operand(1))

    def on_type(self) -> None:
        self.holds.value = (self.operand(0) + HEADER).pointer(-1).equals(self.operand(1))

    def on_same(self) -> None:
        function, a, b = self.function, self.operand(0), self.operand(1)
        with function.when(a.differs(b)):
            self.holds.value = (a + HEADER)[-1].equals((b + HEADER)[-1])
            is_float, is_plain = is_exactly(b, float), is_exactly(b, int) | is_exactly(b, str)
            with function.when(self.holds.value & is_float):
                self.holds.value = (a + HEADER)[0].equals((b + HEADER)[0])
            with function.when(self.holds.value & is_plain):
                self.holds.value = self.are_equal(a, b)
            with function.when(self.holds.value & ~is_float & ~is_plain):
                call = self.operand(2), self.values, 2, self.null
                verdict = function.call("ptr", "PyObject_Vectorcall", *call)
                self.holds.value, self.is_over.value = verdict.equals(id(True)), verdict.equals(0)
                self.release(verdict)

    def on_array(self) -> None:
        pattern = self.header["detail"].cast("inttoptr", "ptr")
        self.holds.value = self.function.call(
            "i1", "matches", self.operand(0), pattern, self.lengths
        )

    def on_attribute(self) -> None:
        self.give_or_missing(self.python("PyObject_GetAttr"))

    def on_item(self) -> None:
        self.give_or_missing(self.python("PyObject_GetItem"))

    def on_dict_item(self) -> None:
        function = self.function
        if sys.version_info < (3, 13):
            self.give_or_missing(new_reference(self.python("PyDict_GetItemWithError")))
        else:  # Without the GIL, a borrowed item may be gone at once.
            found = function.stack("ptr")
            function.call("i32", "PyDict_GetItemRef", self.operand(0), self.operand(1), found)
            self.give_or_missing(found.load("ptr"))

    def python(self, name: str) -> Register:
        return self.function.call("ptr", name, self.operand(0), self.operand(1))

    def call(self, through: str) -> Register:
        function, names = self.function, self.header["detail"].cast("inttoptr", "ptr")
        positional = function.variable(self.header["operands"] - 1)
        with function.when(names.differs(0)):
            positional.value -= function.call("i64", "PyTuple_Size", names)
        args = self.values.word(1)
        return function.call("ptr", through, self.operand(0), args, positional.value, names)

    def on_call(self) -> None:
        result = self.call("call_purely")
        self.holds.value = result.differs(id(MISSING))
        with self.function.when(self.holds.value):
            self.give(result)

    def on_run(self) -> None:
        self.give(self.call("PyObject_Vectorcall"))

    def on_tuple(self) -> None:
        function, count = self.function, self.header["operands"]
        made = function.call("ptr", "PyTuple_New", count)
        with function.when(made.differs(0)), function.counting(0, count) as i:
            function.call("i32", "PyTuple_SetItem", made, i, new_reference(self.values.pointer(i)))
        self.give(made)

    def on_log(self) -> None:
        with self.function.when(self.log.value.equals(0)):
            self.log.value = self.function.call("ptr", "PyList_New", 0)
        self.give(new_reference(self.log.value))

    def on_return(self) -> None:
        self.result.value = new_reference(self.operand(0))
        self.is_over.value = self.function.constant("i1", 1)
