"""A small notation for writing LLVM IR as text, with structured control flow."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

WORD = 8
"""The bytes in an `i64`, the unit of every table that Python hands to compiled code."""


class Register:
    """A typed operand. Its operators emit signed integer arithmetic; `pointer + n` is in bytes."""

    __slots__ = ("function", "name", "type")

    def __init__(self, function: Function, kind: str, name: str) -> None:
        self.function, self.type, self.name = function, kind, name

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def binary(self, opcode: str, other: Register | int) -> Register:
        return self.function.emit(self.type, f"{opcode} {self}, {self._like(other).name}")

    def compare(self, predicate: str, other: Register | int) -> Register:
        count, vector, _ = self.type.partition(" x ")
        kind = f"{count} x i1>" if vector else "i1"
        return self.function.emit(kind, f"{predicate} {self}, {self._like(other).name}")

    def cast(self, opcode: str, kind: str) -> Register:
        return self if kind == self.type else self.function.emit(kind, f"{opcode} {self} to {kind}")

    def select(self, if_true: Register, if_false: Register | int) -> Register:
        text = f"select {self}, {if_true}, {if_true._like(if_false)}"
        return self.function.emit(if_true.type, text)

    def min(self, other: Register | int) -> Register:
        return (self < other).select(self, other)

    def max(self, other: Register | int) -> Register:
        return (self > other).select(self, other)

    def load(self, kind: str, suffix: str = "") -> Register:
        return self.function.emit(kind, f"load {kind}, {self}{suffix}")

    def store(self, value: Register | int, suffix: str = "") -> None:
        self.function.do(f"store {self.function.operand(value)}, {self}{suffix}")

    def word(self, index: Register | int) -> Register:
        """The address of word `index` of the table that this points to."""
        return self + index * WORD

    def pointer(self, index: Register | int) -> Register:
        return self.word(index).load("ptr")

    def __getitem__(self, index: Register | int) -> Register:
        return self.word(index).load("i64")

    def __setitem__(self, index: Register | int, value: Register | int) -> None:
        self.word(index).store(value)

    def __add__(self, other: Register | int) -> Register:
        if isinstance(other, int) and other == 0:
            return self
        if self.type.startswith("ptr"):
            offset = self.function.operand(other)
            return self.function.emit(self.type, f"getelementptr i8, {self}, {offset}")
        return self.binary("add", other)

    def __sub__(self, other: Register | int) -> Register:
        return self.binary("sub", other)

    def __mul__(self, other: Register | int) -> Register:
        return self.binary("mul", other)

    def __floordiv__(self, other: Register | int) -> Register:
        """Of numbers that are not negative, like `%`."""
        return self.binary("udiv", other)

    def __mod__(self, other: Register | int) -> Register:
        return self.binary("urem", other)

    def __and__(self, other: Register | int) -> Register:
        return self.binary("and", other)

    def __or__(self, other: Register | int) -> Register:
        return self.binary("or", other)

    def __invert__(self) -> Register:
        return self.binary("xor", -1)

    def __lt__(self, other: Register | int) -> Register:
        return self.compare("icmp slt", other)

    def __le__(self, other: Register | int) -> Register:
        return self.compare("icmp sle", other)

    def __gt__(self, other: Register | int) -> Register:
        return self.compare("icmp sgt", other)

    def __ge__(self, other: Register | int) -> Register:
        return self.compare("icmp sge", other)

    def equals(self, other: Register | int) -> Register:
        return self.compare("icmp eq", other)

    def differs(self, other: Register | int) -> Register:
        return self.compare("icmp ne", other)

    def _like(self, other: Register | int) -> Register:
        return other if isinstance(other, Register) else self.function.constant(self.type, other)


class Variable:
    """A mutable local. LLVM promotes it to a register."""

    def __init__(self, function: Function, initial: Register | int) -> None:
        self._type = function.operand(initial).type
        self._slot = function.stack(self._type)
        self._slot.store(initial)

    @property
    def value(self) -> Register:
        return self._slot.load(self._type)

    @value.setter
    def value(self, value: Register | int) -> None:
        self._slot.store(value)


class Loop:
    def __init__(self, function: Function, end: str) -> None:
        self._function, self._end = function, end

    def continue_if(self, condition: Register) -> None:
        """Go on with the body if `condition` holds, else leave the loop."""
        rest = self._function.label()
        self._function.do(f"br {condition}, label %{rest}, label %{self._end}")
        self._function.begin(rest)


class Function:
    def __init__(self, module: Module, head: str, parameters: Sequence[str], tail: str) -> None:
        self.module = module
        self.parameters = [Register(self, kind, f"%a{i}") for i, kind in enumerate(parameters)]
        self.block = "entry"
        self._header = f"define {head}({', '.join(map(str, self.parameters))}) {tail} {{\nentry:"
        self._slots: list[str] = []
        self._lines: list[str] = []
        self._names = 0
        self._counters: dict[str, Variable] = {}

    def __str__(self) -> str:
        return "\n".join([self._header, *self._slots, *self._lines, "}"])

    def constant(self, kind: str, number: int) -> Register:
        """An integer, a vector of equal integers, or a pointer."""
        if kind.startswith("ptr"):
            return Register(self, kind, f"inttoptr (i64 {number} to {kind})")
        if kind.startswith("<"):
            return Register(self, kind, f"splat ({kind.partition(' x ')[2][:-1]} {number})")
        return Register(self, kind, str(number))

    def operand(self, value: Register | int) -> Register:
        return value if isinstance(value, Register) else self.constant("i64", value)

    def symbol(self, name: str, kind: str = "ptr") -> Register:
        return Register(self, kind, f"@{name}")

    def emit(self, kind: str, instruction: str) -> Register:
        result = self._fresh(kind)
        self._lines.append(f"  {result.name} = {instruction}")
        return result

    def do(self, instruction: str) -> None:
        self._lines.append(f"  {instruction}")

    def call(self, kind: str, callee: str | Register, *args: Register | int) -> Register:
        """Call a function pointer, or a function by name, which is declared if it is foreign."""
        operands = [self.operand(arg) for arg in args]
        if isinstance(callee, str):
            self.module.declare(kind, callee, [operand.type for operand in operands])
            callee = self.symbol(callee)
        text = f"call {kind} {callee.name}({', '.join(map(str, operands))})"
        if kind != "void":
            return self.emit(kind, text)
        self.do(text)
        return Register(self, kind, "")

    def stack(self, kind: str, alignment: int | None = None) -> Register:
        slot = self._fresh("ptr")
        self._slots.append(
            f"  {slot.name} = alloca {kind}" + f", align {alignment}" * bool(alignment)
        )
        return slot

    def variable(self, initial: Register | int) -> Variable:
        return Variable(self, initial)

    def counter(self, name: str) -> Variable:
        """The function's one `i64` variable of this name, which is 0 on entry."""
        if name not in self._counters:
            self._counters[name] = self.variable(0)
            self._slots.append(self._lines.pop())
        return self._counters[name]

    def return_(self, value: Register | int | None = None) -> None:
        """Return. Whatever is emitted next, until the enclosing block ends, is unreachable."""
        self.do("ret void" if value is None else f"ret {self.operand(value)}")
        self.begin(self.label())

    def label(self) -> str:
        self._names += 1
        return f"b{self._names}"

    def begin(self, label: str) -> None:
        self._lines.append(f"{label}:")
        self.block = label

    @contextmanager
    def when(self, condition: Register, *, unlikely: bool = False) -> Iterator[None]:
        body, end = self.label(), self.label()
        weights = ', !prof !{!"branch_weights", i32 1, i32 2000}' if unlikely else ""
        self.do(f"br {condition}, label %{body}, label %{end}{weights}")
        self.begin(body)
        yield
        self.do(f"br label %{end}")
        self.begin(end)

    def either(self, condition: Register) -> Iterator[bool]:
        """`for holds in either(condition):` emits its body once for each side."""
        sides, end = {True: self.label(), False: self.label()}, self.label()
        self.do(f"br {condition}, label %{sides[True]}, label %{sides[False]}")
        for holds, label in sides.items():
            self.begin(label)
            yield holds
            self.do(f"br label %{end}")
        self.begin(end)

    def switch(self, value: Register, cases: int) -> Iterator[int]:
        """`for case in switch(value, n):` emits its body once for each value below n."""
        labels, end = [self.label() for _ in range(cases)], self.label()
        targets = " ".join(f"{value.type} {i}, label %{label}" for i, label in enumerate(labels))
        self.do(f"switch {value}, label %{end} [{targets}]")
        for case, label in enumerate(labels):
            self.begin(label)
            yield case
            self.do(f"br label %{end}")
        self.begin(end)

    @contextmanager
    def loop(self) -> Iterator[Loop]:
        start, end = self.label(), self.label()
        self.do(f"br label %{start}")
        self.begin(start)
        yield Loop(self, end)
        self.do(f"br label %{start}")
        self.begin(end)

    @contextmanager
    def counting(
        self, start: Register | int, stop: Register | int, step: Register | int = 1
    ) -> Iterator[Register]:
        """`for i in range(start, stop, step)`."""
        counter = self.variable(start)
        with self.loop() as loop:
            i = counter.value
            loop.continue_if(i < stop)
            yield i
            counter.value = i + step

    def _fresh(self, kind: str) -> Register:
        self._names += 1
        return Register(self, kind, f"%v{self._names}")


class Module:
    def __init__(self, attributes: str = "") -> None:
        self._attributes = attributes
        self._functions: dict[str, Function] = {}
        self._declarations: dict[str, str] = {}
        self._globals: dict[str, str] = {}

    def __str__(self) -> str:
        foreign = (text for name, text in self._declarations.items() if name not in self._functions)
        definitions = (f"@{name} = {text}" for text, name in self._globals.items())
        return "\n".join([*definitions, *foreign, *map(str, self._functions.values()), ""])

    @contextmanager
    def define(
        self, kind: str, name: str, parameters: Sequence[str], prefix: str = ""
    ) -> Iterator[Function]:
        """Define a function. One that gives a value must `return_` it on every path."""
        head, tail = f"{prefix} {kind} @{name}".strip(), f"nounwind {self._attributes}"
        function = self._functions[name] = Function(self, head, parameters, tail)
        yield function
        function.do("ret void" if kind == "void" else "unreachable")

    def declare(self, kind: str, name: str, parameters: Sequence[str]) -> None:
        if name not in self._declarations:
            self._declarations[name] = f"declare {kind} @{name}({', '.join(parameters)})"

    def declare_external(self, name: str) -> None:
        self._declarations[name] = f"@{name} = external global i64"

    def define_global(self, definition: str) -> str:
        """The name of a global with this definition. Equal definitions are shared."""
        return self._globals.setdefault(definition, f"g{len(self._globals)}")
