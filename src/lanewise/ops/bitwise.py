"""Logic on truth values and on the bits of integers."""

from __future__ import annotations

from lanewise.ir.value import Value
from lanewise.ops.definition import op
from lanewise.ops.signatures import BITS, INTEGERS, LOGICAL

__all__ = [
    "bitwise_and",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_not",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "invert",
    "left_shift",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "right_shift",
]


@op(LOGICAL)
def logical_and(a: Value, b: Value) -> Value:
    """Whether a and b are both non-zero."""
    return a & b


@op(LOGICAL)
def logical_or(a: Value, b: Value) -> Value:
    """Whether a or b is non-zero."""
    return a | b


@op(LOGICAL)
def logical_xor(a: Value, b: Value) -> Value:
    """Whether exactly one of a and b is non-zero."""
    return a ^ b


@op(LOGICAL)
def logical_not(x: Value) -> Value:
    """Whether x is zero."""
    return ~x


@op(BITS)
def bitwise_and(a: Value, b: Value) -> Value:
    """a & b."""
    return a & b


@op(BITS)
def bitwise_or(a: Value, b: Value) -> Value:
    """a | b."""
    return a | b


@op(BITS)
def bitwise_xor(a: Value, b: Value) -> Value:
    """a ^ b."""
    return a ^ b


@op(BITS, aliases=("invert", "bitwise_not"))
def bitwise_invert(x: Value) -> Value:
    """~x."""
    return ~x


@op(INTEGERS, aliases=("left_shift",))
def bitwise_left_shift(x: Value, count: Value) -> Value:
    """x << count. A count that is negative, or the width or more, gives 0."""
    return x << count


@op(INTEGERS, aliases=("right_shift",))
def bitwise_right_shift(x: Value, count: Value) -> Value:
    """x >> count. A count that is negative, or the width or more, gives 0, or -1 if x < 0."""
    return x >> count


invert = bitwise_not = bitwise_invert
left_shift = bitwise_left_shift
right_shift = bitwise_right_shift
