"""Integer arithmetic that rounds and saturates, as fixed-point hardware does."""

from __future__ import annotations

import math
from typing import Any

from lanewise.ir import primitives
from lanewise.ir.primitives import select
from lanewise.ir.value import Value
from lanewise.ops.definition import op
from lanewise.ops.quantization.checked import checked
from lanewise.ops.quantization.parameters import bounded, integers
from lanewise.ops.rounding import check_ties
from lanewise.ops.signatures import as_given, uniform
from lanewise.types.element import INT8, INT16, INT32, ElementType, unsigned
from lanewise.types.promotion import Promotion


def _integer(promotion: Promotion, element: ElementType) -> ElementType:
    if not element.is_integer:
        raise TypeError("takes integers that have a common integer type")
    return element


def _up_to_32_bits(promotion: Promotion, element: ElementType) -> ElementType:
    if _integer(promotion, element).bits > 32:
        raise TypeError("takes integers of 8, 16 or 32 bits")
    return element


@op(uniform(_integer))
def add_saturate(a: Value, b: Value) -> Value:
    """a + b, clamped to the integer type."""
    return primitives.add_saturate(a, b)


@op(uniform(_integer))
def subtract_saturate(a: Value, b: Value) -> Value:
    """a - b, clamped to the integer type."""
    return primitives.subtract_saturate(a, b)


@op(uniform(_up_to_32_bits))
def round_mulh_saturate(a: Value, b: Value) -> Value:
    """The product of two fixed-point fractions: a b / 2^d to nearest, ties up, saturated.

    d is the type's bits, less one if it is signed. On signed types this is Arm's SQRDMULH, where
    MIN times MIN gives MAX. It takes integers of 8, 16 or 32 bits.
    """
    element = a.type
    if element in (INT16, INT32):
        return primitives.multiply_fractions(a, b)
    wide, d = (INT16, 7) if element is INT8 else (unsigned(2 * element.bits), element.bits)
    product = (a.to(wide) * b.to(wide) + (1 << (d - 1))) >> d
    return primitives.lesser(product, int(element.max)).to(element)


def half(x: Value) -> Value:
    """x / 2 with ties up. After a shift that is one short, this makes it a rounding shift."""
    return x - (x >> 1)


def shift_to_nearest(x: Value, k: Value, ties: str) -> Value:
    """x / 2^k to nearest, for any unsigned k as wide as x."""
    count = (k - 1).view(x.type)
    halves = x >> count
    nearest = half(halves)
    if ties == "even":
        is_tie_above_even = (halves << count == x) & (halves & 3 == 1)
        nearest = select(is_tie_above_even, halves >> 1, nearest)
    elif ties == "away" and x.type.kind == "int":
        magnitude = half(abs(x).view(k.type) >> (k - 1)).view(x.type)
        nearest = select(x < 0, -magnitude, magnitude)
    return select(k == 0, x, nearest)


@op(as_given)
def _rounding_shift_right(x: Value, k: Value, *, ties: str) -> Value:
    return shift_to_nearest(x, k, ties)


@checked
def rounding_shift_right(x: Any, k: Any, *, ties: str = "away") -> Any:
    """x / 2^k to nearest, with ties "away" from zero, "up" or to "even", in x's integer type.

    k may be any integer from 0 up. In a kernel or on a GPU, a negative k counts as 0.
    """
    name = "rounding_shift_right"
    check_ties(name, ties)
    x = integers(name, "x", x)
    k = bounded(name, "k", k, unsigned(x.type.bits), (0, math.inf))
    return _rounding_shift_right(x, k, ties=ties)
