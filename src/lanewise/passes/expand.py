"""Primitives that a target lacks, written in simpler ones with the same bits."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache, partial

from lanewise.ir.control import Body
from lanewise.ir.node import Node, postorder
from lanewise.ir.primitives import (
    clamp,
    element_address,
    fetch,
    floor,
    greater,
    is_nan,
    is_not_positive_normal,
    lesser,
    rare,
    select,
    trunc,
)
from lanewise.ir.simplify import build
from lanewise.ir.value import Value, constant
from lanewise.types.element import (
    BFLOAT16,
    FLOAT4_E2M1FN,
    FLOAT8_E8M0FNU,
    FLOAT32,
    FLOAT64,
    INT32,
    UINT8,
    UINT32,
    UINT64,
    ElementType,
    signed,
    unsigned,
)
from lanewise.types.encoding import encode

_WHOLE_SHIFTER = 1.5 * 2.0**52
"""Floats near this are one apart, so a small whole number added to it shows in its bits."""


def expand(roots: Sequence[Node], lacks: Callable[[Node], bool]) -> tuple[Node, ...]:
    """`roots` with each primitive that the target `lacks` replaced by its expansion."""

    @cache
    def expand_body(body: Body) -> Body:
        condition, *updates = expand(body.roots, lacks)
        return Body(condition, tuple(updates), body.is_unbounded)

    new: dict[Node, Node] = {}
    for node in postorder(roots):
        args = tuple(new[arg] for arg in node.args)
        if node.primitive == "loop":
            body, position = node.attribute
            new[node] = Node("loop", args, node.type, (expand_body(body), position))
        elif lacks(node):
            new[node] = _EXPANSIONS[node.primitive](node.type, *map(Value, args)).node
        elif args == node.args:
            new[node] = node
        else:
            new[node] = build(node.primitive, args, node.type, node.attribute)
    return tuple(new[root] for root in roots)


def _power_of_two(n: Value) -> Value:
    """2^n, for a whole n that is the exponent of a normal number."""
    element = n.type
    biased = n + (2.0**element.fraction_bits + element.bias)
    return (biased.bits << element.fraction_bits).view(element)


def _gather(element: ElementType, start: Value, index: Value, size: Value) -> Value:
    return fetch(element_address(start, index, size, element), element)


def _ldexp(element: ElementType, x: Value, n: Value) -> Value:
    n = floor(n)
    highest, lowest = element.bias, 1 - element.bias
    # A step down stops a significand's width short of the subnormals, so only the last rounds.
    down = lowest + element.fraction_bits + 1
    scaled, rest = x, n
    for _ in range(2):
        step = select(rest > highest, highest, select(rest < lowest, constant(down, element), 0))
        scaled, rest = scaled * _power_of_two(step), rest - step
    in_steps = scaled * _power_of_two(clamp(rest, lowest, highest))
    return rare(abs(n) > -lowest, in_steps, x * _power_of_two(n))


def _exponent(element: ElementType, x: Value) -> Value:
    def of_usual(x: Value) -> Value:
        magic = constant(2.0**element.fraction_bits, element)
        field = x.view(unsigned(element.bits)) >> element.fraction_bits
        return (field.bits | magic.bits).view(element) - (magic + element.bias)

    a = abs(x)
    small = select(x == 0, -math.inf, of_usual(a * 2.0**64) - 64)
    unusual = select(a < 1, small, select(a < math.inf, of_usual(a), a))
    return rare(is_not_positive_normal(x), unusual, of_usual(x))


def _significand(element: ElementType, x: Value, lowest: float = -math.inf) -> Value:
    def of_normal(x: Value) -> Value:
        fraction = x.bits & ((1 << element.fraction_bits) - 1)
        return (fraction | encode(1.0, element)).view(element)

    unusual = select(x >= lowest, of_normal(select(abs(x) < 1, x * 2.0**64, x)), math.nan)
    return rare(is_not_positive_normal(x), unusual, of_normal(x))


def _convert(element: ElementType, x: Value) -> Value:
    if x.type.is_integer and element.is_integer:
        return _to_or_from_nibble(x, element)
    if x.type.is_integer:
        return _from_wide_integer(x)
    if element.is_integer:
        return _to_wide_integer(x).view(element)
    if FLOAT8_E8M0FNU in (x.type, element):
        return _from_exponent(x) if element is FLOAT32 else _to_exponent(x)
    return _widen(x) if element is FLOAT32 else _narrow(x, element)


def _to_or_from_nibble(x: Value, element: ElementType) -> Value:
    """In memory, the upper half of a 4-bit integer's byte is written as 0 and never read."""
    nibble = (x.view(UINT8) & 15).view(element)
    return (nibble ^ 8) - 8 if element.kind == "int" and element.width == 8 else nibble


def _from_exponent(x: Value) -> Value:
    """float8_e8m0fnu is float32's exponent field, except that code 0 is 2^-127 and not 0."""
    field = x.view(UINT8).to(INT32) << FLOAT32.fraction_bits
    power = greater(field, encode(float(x.type.min), FLOAT32)).view(FLOAT32)
    return select(power == math.inf, math.nan, power)


def _to_exponent(x: Value) -> Value:
    """The nearest power of two, ties upward. It is NaN for all but positive finite numbers."""
    nearest = (x.view(UINT32) + (1 << FLOAT32.fraction_bits - 1)) >> FLOAT32.fraction_bits
    code = select(x.bits < encode(1.5 * float(FLOAT8_E8M0FNU.min), FLOAT32), 0, nearest)
    return select(x > 0, code, 255).to(UINT8).view(FLOAT8_E8M0FNU)


def _from_wide_integer(n: Value) -> Value:
    """A 64-bit integer as float64. Its halves convert exactly, so only their sum rounds."""
    # Each half is laid in the fraction of a power of two. An offset makes the upper one unsigned.
    bits, offset = n.view(UINT64), -int(n.type.min)
    upper = (bits >> 32 ^ encode(2.0**84 + offset, FLOAT64)).view(FLOAT64)
    lower = (bits & 0xFFFF_FFFF | encode(2.0**52, FLOAT64)).view(FLOAT64)
    return (upper - (2.0**84 + offset + 2.0**52)) + lower


def _to_wide_integer(x: Value) -> Value:
    def exactly(half: Value) -> Value:
        return (half + _WHOLE_SHIFTER).bits - encode(_WHOLE_SHIFTER, FLOAT64)

    upper = trunc(x * 2.0**-32)
    return (exactly(upper) << 32) + exactly(trunc(x - upper * 2.0**32))


def _widen(x: Value) -> Value:
    """A float of 4 to 16 bits as float32."""
    narrow = x.type
    if narrow is BFLOAT16:
        return (x.view(unsigned(16)).to(UINT32) << 16).view(FLOAT32)
    bits = x.view(signed(narrow.bits)).to(INT32)
    sign_bit = 1 << (narrow.width - 1)
    magnitude = bits & (sign_bit - 1)
    aligned = magnitude << (FLOAT32.fraction_bits - narrow.fraction_bits)
    rebiased = aligned + ((FLOAT32.bias - narrow.bias) << FLOAT32.fraction_bits)
    subnormal = magnitude.to(FLOAT32) * 2.0 ** (1 - narrow.bias - narrow.fraction_bits)
    finite = select(magnitude < 1 << narrow.fraction_bits, subnormal.bits, rebiased)
    if narrow is FLOAT4_E2M1FN:
        # As in ml_dtypes, any bit above the magnitude makes it negative.
        return select(bits == magnitude, finite.view(FLOAT32), -finite.view(FLOAT32))
    if not narrow.has_negative_zero:
        return select(bits == -sign_bit, math.nan, (finite | (bits & -(2**31))).view(FLOAT32))
    special = aligned | encode(math.inf, FLOAT32)
    unsigned_result = select(magnitude > encode(float(narrow.max), narrow), special, finite)
    return (unsigned_result | (bits & -(2**31))).view(FLOAT32)


def _narrow(x: Value, narrow: ElementType) -> Value:
    """A float32 rounded to a float of 4 to 16 bits."""
    dropped = FLOAT32.fraction_bits - narrow.fraction_bits
    all_ones = (1 << (narrow.width - 1)) - 1

    def to_nearest_even(bits: Value) -> Value:
        return (bits + ((1 << (dropped - 1)) - 1) + ((bits >> dropped) & 1)) >> dropped

    if narrow is BFLOAT16:
        code = select(is_nan(x), all_ones, to_nearest_even(x.view(UINT32)))
        return code.to(unsigned(16)).view(narrow)
    magnitude = abs(x)
    rebias = (FLOAT32.bias - narrow.bias) << FLOAT32.fraction_bits
    normal = to_nearest_even(magnitude.view(UINT32) - rebias)
    # Adding a number whose spacing is the subnormals' makes the FPU do their rounding.
    magic = constant(2.0 ** (1 - narrow.bias + dropped), FLOAT32)
    subnormal = (magnitude + magic).view(UINT32) - magic.view(UINT32)
    code = select(magnitude < float(narrow.smallest_normal), subnormal, normal)
    # What overflows becomes what infinity does: infinity, NaN, or in float4 the largest number.
    code = lesser(code, encode(math.inf, narrow))
    sign = (x.view(UINT32) >> (32 - narrow.width)) & (all_ones + 1)
    if narrow.has_infinity:
        code = select(is_nan(x), all_ones, code)
    elif narrow is FLOAT4_E2M1FN:  # It has no NaN, and ml_dtypes gives a zero of the other sign.
        code, sign = select(is_nan(x), sign ^ (all_ones + 1), code), select(is_nan(x), 0, sign)
    elif not narrow.has_negative_zero:
        sign = select(code == 0, 0, sign)
    return (code | sign).to(unsigned(narrow.bits)).view(narrow)


_EXPANSIONS: dict[str, Callable[..., Value]] = {
    "gather": _gather,
    "ldexp": _ldexp,
    "exponent": _exponent,
    "significand": _significand,
    "log_significand": partial(_significand, lowest=0),
    "convert": _convert,
    "shortcut": lambda element, condition, quick, general: general,
}
