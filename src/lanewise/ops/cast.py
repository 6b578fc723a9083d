"""Conversion between element types, with one rounding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lanewise.graph.expr import OPERATIONS, apply, operand
from lanewise.graph.operation import Elementwise, Typing
from lanewise.ir.primitives import clamp, greater, is_nan, lesser, select
from lanewise.ir.value import Value
from lanewise.ops.definition import composite
from lanewise.types.element import BOOL, FLOAT32, FLOAT64, INT32, ElementType, element_type
from lanewise.types.promotion import OperandType, Promotion

__all__ = ["cast"]


def convert(x: Value, *, dtype: ElementType, saturate: bool = False) -> Value:
    """`cast` on one lane. Like every lowering, it gives a narrow float as float32."""
    if dtype is BOOL or x.type is BOOL:
        return x.to(dtype.carrier)
    if dtype.is_float:
        return _to_float(x, dtype, saturate)
    if x.type.is_float:
        return _float_to_integer(x, dtype)
    if saturate and int(dtype.min) > int(x.type.min):
        x = greater(x, int(dtype.min))
    if saturate and int(dtype.max) < int(x.type.max):
        x = lesser(x, int(dtype.max))
    return x.to(dtype)


def _to_float(x: Value, element: ElementType, saturate: bool) -> Value:
    if element.carrier is element:
        x = x.to(element)
    elif x.type is FLOAT32 or x.type.bits <= 16:
        x = x.to(FLOAT32)
    else:
        x = rounded_to_odd(_exact_enough(x).to(FLOAT64))
    if saturate:
        x = clamp(x, float(element.min), float(element.max))
    return x.to(element).to(element.carrier)


def _sticky(bits: Value, dropped: int) -> Value:
    """`bits` with the lowest `dropped` cleared, and the next one set if any of those was."""
    low = (1 << dropped) - 1
    return (bits | ((bits & low) + low)) & ~low


def rounded_to_odd(x: Value) -> Value:
    """A float64 as a float32 that rounds to any narrower float just as it would itself."""
    # Thirteen bits are two more than float16 has, and fit where bfloat16 is subnormal.
    return _sticky(x.bits, 53 - 13).view(FLOAT64).to(FLOAT32)


def _exact_enough(x: Value) -> Value:
    """A 64-bit integer, rounded to odd if float64 would have to round it."""
    if x.type.is_float or x.type.bits < 64:
        return x
    return select((abs(x) >> 53) != 0, _sticky(x, 64 - 53), x)


def _float_to_integer(x: Value, element: ElementType) -> Value:
    low, high = int(element.min), int(element.max)
    x = select(is_nan(x), 0, x) if low else x
    if element.bits <= x.type.fraction_bits:
        inside = lesser(greater(x, low), high)
        return inside.to(INT32 if element.bits < 32 else element).to(element)
    return select(x >= high + 1, high, greater(x, low).to(element))


def _signature(promotion: Promotion, operands: Sequence[OperandType], options: Any) -> Typing:
    return [operands[0].element], options["dtype"]


@composite
def cast(x: Any, dtype: Any, *, saturate: bool = False) -> Any:
    """x as another element type.

    A float result is rounded once, to nearest even; it overflows to infinity, or with `saturate`
    to the largest finite value. A float goes to an integer toward zero and is clamped, with NaN
    as 0. An integer wraps, or with `saturate` is clamped. Anything non-zero is true.
    """
    options = (("dtype", element_type(dtype)), ("saturate", bool(saturate)))
    return apply(OPERATIONS["cast"], (operand(x),), options)


OPERATIONS["cast"] = vars(cast)["operation"] = Elementwise(
    "cast", _signature, convert, (lambda dy, y, x, **options: dy,), owner=cast
)
