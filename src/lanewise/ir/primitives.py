"""The primitives that are not operators of `Value`.

Each is exact or correctly rounded, so all targets agree on every bit (any NaN counts as any
other: never let a NaN's sign or payload reach a result that is not NaN).
"""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.ir.node import Node
from lanewise.ir.simplify import build
from lanewise.ir.value import Operand, Value, primitive, same_type
from lanewise.types.element import BFLOAT16, ElementType, signed, unsigned
from lanewise.types.encoding import Number, encode


def argument(position: int, element: ElementType) -> Value:
    """The graph's input at `position`."""
    return Value(Node("argument", (), element, position))


def select(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    sides = same_type(if_true, if_false)
    return Value(build("select", (condition.node, *sides), sides[0].type))


def rare(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    """`select`, but what only `if_true` needs is skipped when no lane needs it. It nests."""
    sides = same_type(if_true, if_false)
    return Value(build("rare", (condition.node, *sides), sides[0].type))


def shortcut(condition: Value, quick: Operand, general: Value) -> Value:
    """`general`, which `quick` must equal bit for bit wherever `condition` holds.

    A loop in which the condition is fixed computes only one side. Any other ignores `quick`.
    """
    sides = same_type(quick, general)
    return Value(build("shortcut", (condition.node, *sides), general.type))


def fma(a: Operand, b: Operand, c: Operand) -> Value:
    """a b + c, rounded once."""
    return primitive("fma", a, b, c)


def sqrt(x: Value) -> Value:
    return primitive("sqrt", x)


def floor(x: Value) -> Value:
    return primitive("floor", x)


def ceil(x: Value) -> Value:
    return primitive("ceil", x)


def trunc(x: Value) -> Value:
    return primitive("trunc", x)


def rint(x: Value) -> Value:
    """The nearest integer, ties to even."""
    return primitive("rint", x)


def copysign(magnitude: Operand, sign: Value) -> Value:
    return primitive("copysign", magnitude, sign)


def is_nan(x: Value) -> Value:
    return x != x


def is_not_positive_normal(x: Value) -> Value:
    # The sum wraps to a negative number for an infinity or a NaN.
    smallest = 1 << x.type.fraction_bits
    return x.bits + smallest < 2 * smallest


def lesser(a: Operand, b: Operand) -> Value:
    """`a if a < b else b`, so a NaN on either side gives `b`. One instruction on x86."""
    return primitive("lesser", a, b)


def greater(a: Operand, b: Operand) -> Value:
    """`a if a > b else b`, so a NaN on either side gives `b`. One instruction on x86."""
    return primitive("greater", a, b)


def clamp(x: Value, low: Operand, high: Operand) -> Value:
    """`x` held to [low, high]. A NaN `x` stays NaN."""
    return lesser(high, greater(low, x))


def minimum(a: Operand, b: Operand) -> Value:
    """IEEE 754 minimum of floats: passes NaN on, and puts -0.0 below 0.0."""
    return primitive("minimum", a, b)


def maximum(a: Operand, b: Operand) -> Value:
    """IEEE 754 maximum of floats: passes NaN on, and puts -0.0 below 0.0."""
    return primitive("maximum", a, b)


def ldexp(x: Operand, n: Value) -> Value:
    """x 2^floor(n), rounded once. `n` is a float of x's type, finite unless x is NaN."""
    return primitive("ldexp", x, n)


def exponent(x: Value) -> Value:
    """floor(log2 |x|) as a float, for subnormals too: -inf at 0, inf at an infinity."""
    return primitive("exponent", x)


def significand(x: Value) -> Value:
    """|x| / 2^exponent(x), in [1, 2): 1 at 0 and at an infinity, NaN at NaN."""
    return primitive("significand", x)


def log_significand(x: Value) -> Value:
    """`significand`, but NaN below 0, where there is no logarithm."""
    return primitive("log_significand", x)


def shorten(x: Value) -> Value:
    """A float32 as the nearest bfloat16, ties toward zero: much cheaper than ties to even.

    A NaN must be one that arithmetic made from bfloat16 values and constants.
    """
    return primitive("shorten", x, result=BFLOAT16)


def lookup(table: Sequence[Number], index: Value, element: ElementType) -> Value:
    """`table[index % len(table)]`, for a table whose length is a power of two.

    `index` is an integer as wide as `element`. Short tables are held in registers.
    """
    if len(table) & (len(table) - 1) or index.type.bits != element.bits:
        raise ValueError("a table has 2^k entries, each as wide as its index")
    entries = tuple(encode(entry, element) for entry in table)
    if len(set(entries)) == 1 or index.node.number is not None:
        entry = entries[int(index.node.number or 0) % len(entries)]
        return Value(Node("constant", (), element, entry))
    index = _without_sign_fill(index, len(table)).view(signed(element.bits))
    return Value(Node("lookup", (index.node,), element, entries))


def _without_sign_fill(index: Value, count: int) -> Value:
    """An index with the same low bits, and no arithmetic shift, which AVX2 lacks for 64 bits."""
    if index.node.primitive != "shift_right":
        return index
    x, places = map(Value, index.node.args)
    if (shift := places.node.number) is None or count << int(shift) > 1 << x.type.bits:
        return index
    return x.view(unsigned(x.type.bits)) >> shift


def fetch(address: Value, element: ElementType, *, may_adjoin: bool = False) -> Value:
    """The element at an int64 address, which must be readable in every lane, active or not.

    `may_adjoin` is a hint that the lanes' elements often lie one after another.
    """
    return Value(Node("fetch", (address.node,), element, may_adjoin or None))


def element_address(start: Value, index: Value, size: Value, element: ElementType) -> Value:
    """Within the table at `start`, whatever the index."""
    return start + clamp(index, 0, size - 1) * element.itemsize


def gather(start: Value, index: Value, size: Value, element: ElementType, most: int) -> Value:
    """Element `index` of the table at address `start`, whose `size` is about `most` and no more.

    An index out of range gives any value, and reads nothing outside the table. The attribute counts
    the blocks of 64 bytes that a short table reaches into, and is 0 for a long one.
    """
    blocks = -(-most * element.itemsize // 64)
    args = start.node, index.node, size.node
    return Value(Node("gather", args, element, blocks if blocks <= 16 else 0))


def quotient(a: Operand, b: Operand) -> Value:
    """Integer division toward zero. Dividing by 0 gives 0, and MIN / -1 wraps."""
    return primitive("quotient", a, b)


def leading_zeros(x: Value) -> Value:
    return primitive("leading_zeros", x)


def multiply_high(a: Operand, b: Operand) -> Value:
    """floor(a b / 2^bits), for integers of up to 32 bits."""
    return primitive("multiply_high", a, b)


def multiply_fractions(a: Operand, b: Operand) -> Value:
    """a b / 2^(bits - 1) to nearest, ties up, saturated, for int16 and int32."""
    return primitive("multiply_fractions", a, b)


def add_saturate(a: Operand, b: Operand) -> Value:
    return primitive("add_saturate", a, b)


def subtract_saturate(a: Operand, b: Operand) -> Value:
    return primitive("subtract_saturate", a, b)
