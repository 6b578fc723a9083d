"""`Value`: one lane of one type, with operators that build primitives.

There is no promotion here. Operands have one type, and a Python number takes that type.
Each float operator rounds once, to nearest even. Integer operators wrap.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import NoReturn

from lanewise.ir.node import Node, constant_node
from lanewise.ir.simplify import build
from lanewise.types.element import BOOL, ElementType, signed
from lanewise.types.encoding import Number


class Value:
    __slots__ = ("node",)

    def __init__(self, node: Node) -> None:
        self.node = node

    @property
    def type(self) -> ElementType:
        return self.node.type

    def to(self, element: ElementType) -> Value:
        """Convert: to a float with one rounding, between integers by wrapping, bool as 0 or 1.

        A float goes to an integer toward zero. If it does not fit, the result is some integer
        that differs between targets, so it must not reach a result: `cast` clamps first.
        Floats narrower than float32 convert to and from float32 only.
        """
        if element is BOOL:
            return self if self.type is BOOL else self != 0
        return Value(build("convert", (self.node,), element))

    def view(self, element: ElementType) -> Value:
        """The same bits as another type of the same size."""
        if element.bits != self.type.bits:
            raise TypeError(f"cannot view {self.type} as {element}")
        return Value(build("view", (self.node,), element))

    @property
    def bits(self) -> Value:
        """The same bits as a signed integer."""
        return self.view(signed(self.type.bits))

    def __add__(self, other: Operand) -> Value:
        return primitive("add", self, other)

    def __radd__(self, other: Operand) -> Value:
        return primitive("add", self, other)

    def __sub__(self, other: Operand) -> Value:
        return primitive("subtract", self, other)

    def __rsub__(self, other: Operand) -> Value:
        return primitive("subtract", other, self)

    def __mul__(self, other: Operand) -> Value:
        return primitive("multiply", self, other)

    def __rmul__(self, other: Operand) -> Value:
        return primitive("multiply", self, other)

    def __truediv__(self, other: Operand) -> Value:
        return primitive("divide", self, other)

    def __rtruediv__(self, other: Operand) -> Value:
        return primitive("divide", other, self)

    def __neg__(self) -> Value:
        return primitive("negate", self)

    def __abs__(self) -> Value:
        return primitive("abs", self) if self.type.kind in ("float", "int") else self

    def __and__(self, other: Operand) -> Value:
        return primitive("and", self, other)

    def __or__(self, other: Operand) -> Value:
        return primitive("or", self, other)

    def __xor__(self, other: Operand) -> Value:
        return primitive("xor", self, other)

    def __invert__(self) -> Value:
        return self ^ -1

    def __lshift__(self, count: Operand) -> Value:
        """The count is read as unsigned; the width or more gives 0."""
        return primitive("shift_left", self, count)

    def __rshift__(self, count: Operand) -> Value:
        """Arithmetic if signed. A count of the width or more leaves only the sign."""
        return primitive("shift_right", self, count)

    def __lt__(self, other: Operand) -> Value:
        return primitive("less", self, other, result=BOOL)

    def __le__(self, other: Operand) -> Value:
        return primitive("less_equal", self, other, result=BOOL)

    def __gt__(self, other: Operand) -> Value:
        return primitive("less", other, self, result=BOOL)

    def __ge__(self, other: Operand) -> Value:
        return primitive("less_equal", other, self, result=BOOL)

    def __eq__(self, other: Operand) -> Value:  # type: ignore[override]
        return primitive("equal", self, other, result=BOOL)

    def __ne__(self, other: Operand) -> Value:  # type: ignore[override]
        return primitive("not_equal", self, other, result=BOOL)

    def __bool__(self) -> NoReturn:
        raise TypeError("a Value has no truth value until it runs: use select or rare")


Operand = Value | Number


def constant(number: Number, element: ElementType) -> Value:
    return Value(constant_node(number, element))


def same_type(*operands: Operand) -> tuple[Node, ...]:
    """The nodes of `operands`, whose Python numbers take the one type that the rest have."""
    elements = {operand.type for operand in operands if isinstance(operand, Value)}
    if len(elements) != 1:
        raise TypeError(f"operands must have exactly one type, not {elements or 'none'}")
    (element,) = elements
    return tuple(o.node if isinstance(o, Value) else constant_node(o, element) for o in operands)


def primitive(
    name: str, *operands: Operand, result: ElementType | None = None, attribute: Hashable = None
) -> Value:
    """Apply a primitive to operands of one type, which is also the result's unless given."""
    args = same_type(*operands)
    return Value(build(name, args, result or args[0].type, attribute))
