"""Conversion between element types, with one rounding."""

from __future__ import annotations

from typing import Any

from lanewise.graph.expr import OPERATIONS, Expr, apply, operand
from lanewise.graph.inference import broadcast_shapes
from lanewise.graph.operation import Elementwise
from lanewise.ir.primitives import clamp, copysign, floor, greater, is_nan, lesser, select
from lanewise.ir.value import Value
from lanewise.ops.definition import composite, op
from lanewise.ops.signatures import as_given
from lanewise.types.element import (
    BFLOAT16,
    BOOL,
    FLOAT8_E8M0FNU,
    FLOAT32,
    FLOAT64,
    INT32,
    UINT32,
    ElementType,
    element_type,
    unsigned,
)

__all__ = ["cast"]


def convert(x: Value, *, dtype: ElementType, saturate: bool = False) -> Value:
    """`cast` on one lane. Like every lowering, it gives a narrow float as float32."""
    if dtype is BOOL or (x.type is BOOL and dtype is not FLOAT8_E8M0FNU):
        return x.to(dtype.carrier)
    if dtype.is_float:
        return _to_float(x, dtype, saturate)
    if x.type.is_float:
        return _float_to_integer(x, dtype)
    if saturate and int(dtype.min) > int(x.type.min):
        x = greater(x, int(dtype.min))
    if saturate and int(dtype.max) < int(x.type.max):
        x = lesser(x, int(dtype.max))
    wrapped = x.to(dtype.carrier)
    return wrapped if saturate else wrapped.to(dtype).to(dtype.carrier)


def _to_float(x: Value, element: ElementType, saturate: bool) -> Value:
    if element.carrier is element:
        x = x.to(element)
    elif x.type is FLOAT32 or x.type.bits <= 16:
        x = x.to(FLOAT32)
    elif x.type is FLOAT64 and element is FLOAT8_E8M0FNU:
        # It has no zero, so a tiny number must stay positive.
        x = rounded_to_odd(select(x > 0, greater(x, float(element.min)), x))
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
        return inside.to(INT32 if element.bits < 32 else element).to(element.carrier)
    return select(x >= high + 1, high, greater(x, low).to(element))


@op(as_given, derivative=(lambda dy, y, x, noise, **options: dy, None))
def _by_chance(x: Value, noise: Value, *, dtype: ElementType, saturate: bool) -> Value:
    """Stochastic rounding of a float32 or float64 to a coarser type.

    Say x is 0.3 of a step beyond its neighbour on the side of zero. The noise is read as a fraction
    of its own range, and x goes on to the next neighbour if 0.3 and that add up to 1 or more.
    """
    extra = noise.type.bits - 32
    noise = (noise >> max(extra, 0)).to(UINT32) << max(-extra, 0)
    if not dtype.is_float:
        return convert(copysign(_to_whole(abs(x), noise), x), dtype=dtype)
    # Among normal numbers the dropped bits are that distance, and a carry out of them is the step.
    dropped, bits = x.type.fraction_bits - dtype.fraction_bits, x.view(unsigned(x.type.bits))
    aligned = noise.to(bits.type) << max(dropped - 32, 0) >> max(32 - dropped, 0)
    if (x.type, dtype, saturate) == (FLOAT32, BFLOAT16, False):  # The upper half is the result.
        code = select(is_nan(x), 0x7FFF_FFFF, bits + aligned) >> 16
        return code.to(unsigned(16)).view(dtype).to(FLOAT32)
    chosen = ((bits + aligned) >> dropped << dropped).view(x.type)
    if dtype.bias < x.type.bias or dtype is FLOAT8_E8M0FNU:
        smallest = float(dtype.smallest_normal)
        step = smallest * 2.0**-dtype.fraction_bits
        subnormal = copysign(_to_whole(abs(x) * (1 / step), noise) * step, x)
        if dtype is FLOAT8_E8M0FNU:  # Its smallest number is one step, and it has no zero.
            subnormal, smallest = select(x > 0, greater(subnormal, step), x), 2 * step
        chosen = select(abs(x) < smallest, subnormal, chosen)
    return convert(select(is_nan(x), x, chosen), dtype=dtype, saturate=saturate)


def _to_whole(magnitude: Value, noise: Value) -> Value:
    whole = floor(magnitude)
    distance = ((magnitude - whole) * 2.0**32).to(UINT32)
    return select(noise > ~distance, whole + 1, whole)


def _cast_by_chance(x: Expr, dtype: ElementType, saturate: bool, noise: Expr) -> Expr:
    if noise.type.kind != "uint" or noise.type.width < 8 or noise.is_weak:
        raise TypeError(f"cast: noise is {noise.type}, but must be uint8, uint16, uint32 or uint64")
    if dtype is BOOL or (x.type.is_integer and x.type.bits == 64 and dtype.is_float):
        raise TypeError(f"cast: noise cannot round {x.type} to {dtype}")
    shape = broadcast_shapes("cast", (x.term.shape, noise.term.shape))
    if x.type.is_integer and x.type.bits == 32 and dtype.is_float:
        x = x.to(FLOAT64)
    elif dtype.is_float or x.type.is_float:
        x = x.to(FLOAT64 if x.type is FLOAT64 else FLOAT32)
    if not x.type.is_float or (dtype.is_float and dtype.bits >= x.type.bits):
        exact: Expr = cast(x, dtype, saturate=saturate)
        return exact.broadcast_to(shape)
    rounded: Expr = _by_chance(x, noise, dtype=dtype, saturate=saturate)
    return rounded


@composite
def cast(x: Any, dtype: Any, *, saturate: bool = False, noise: Any = None) -> Any:
    """x as another element type.

    A float result is rounded once, to nearest even; it overflows to infinity, or with `saturate`
    to the largest finite value. A float goes to an integer toward zero and is clamped, with NaN
    as 0. An integer wraps, or with `saturate` is clamped. Anything non-zero is true.

    With `noise`, unsigned random bits such as `random_bits` gives, x is rounded stochastically: to
    one of its two neighbours, with the chances that make the mean x. Exact values, infinities and
    NaN convert as they do without it.
    """
    if noise is not None:
        return _cast_by_chance(operand(x), element_type(dtype), bool(saturate), operand(noise))
    options = (("dtype", element_type(dtype)), ("saturate", bool(saturate)))
    return apply(OPERATIONS["cast"], (operand(x),), options)


OPERATIONS["cast"] = vars(cast)["operation"] = Elementwise(
    "cast", as_given, convert, (lambda dy, y, x, **options: dy,), reads_storage=True, owner=cast
)
