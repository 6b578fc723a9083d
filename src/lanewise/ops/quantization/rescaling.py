"""Scaling an int32 accumulator by a real number, in integer arithmetic alone."""

from __future__ import annotations

import math
from typing import Any

from lanewise.graph.context import number_type
from lanewise.ir.primitives import (
    clamp,
    copysign,
    exponent,
    greater,
    multiply_fractions,
    multiply_high,
    rare,
    select,
    shortcut,
    significand,
)
from lanewise.ir.value import Value, constant
from lanewise.ops.cast import convert
from lanewise.ops.definition import op
from lanewise.ops.quantization.checked import checked, require
from lanewise.ops.quantization.fixed_point import half, shift_to_nearest
from lanewise.ops.quantization.parameters import (
    bounded,
    integers,
    is_typed,
    number,
    numbers,
    quantized_range,
    quantized_type,
)
from lanewise.ops.rounding import round
from lanewise.ops.signatures import as_given, uniform
from lanewise.types.element import FLOAT64, INT32, INT64, UINT32, ElementType

_SHIFTS = -31, 30
_MIN, _MAX = -(2**31), 2**31 - 1
_FROM_FLOAT64 = uniform(lambda promotion, element: FLOAT64, INT32)


def _split(r: Value) -> tuple[Value, Value]:
    m = round(copysign(significand(r), r) * 2.0**30, ties="away")
    carries = m == 2.0**31
    m, s = select(carries, 2.0**30, m), exponent(r) + 1 + carries.to(FLOAT64)
    has_pair = (s >= _SHIFTS[0]) & (s < math.inf)
    return select(has_pair, m, 0).to(INT32), select(has_pair, s, 0).to(INT32)


@op(_FROM_FLOAT64)
def _multiplier(r: Value) -> Value:
    return _split(r)[0]


@op(_FROM_FLOAT64)
def _shift(r: Value) -> Value:
    return _split(r)[1]


@checked
def quantize_multiplier(r: Any) -> Any:
    """The int32 pair (m, s) that `requantize` takes, with r = m 2^(s - 31) as TFLite rounds it.

    0, and any r whose s would be below -31, give (0, 0). So does an r that is not finite, in a
    kernel or on a GPU.
    """
    r = number(r, FLOAT64) if number_type(r) is float else numbers("quantize_multiplier", "r", r)
    require("r", r, abs(r.to(FLOAT64)) < math.inf, "finite")
    return _multiplier(r), _shift(r)


def _rounded_once(x: Value, m: Value, s: Value) -> Value:
    count = (30 - s).to(INT64)
    return half((x.to(INT64) * m.to(INT64)) >> count)


def _rounded_twice(x: Value, m: Value, s: Value) -> Value:
    left, right = greater(s, 0), greater(-s, 0)
    lowest = constant(_MIN, INT32) >> left
    shifted = select(x > ~lowest, _MAX, greater(x, lowest) << left)
    return shift_to_nearest(multiply_fractions(shifted, m), right.view(UINT32), "away")


def _scaled_down(x: Value, m: Value, s: Value, rounding: str) -> tuple[Value, Value]:
    """The rounded product in 32 bits throughout, and where s is not negative enough for that."""
    if rounding == "single":
        upper, highest_shift = multiply_high(x, m), -2
    else:
        # Taking 1 from a negative number turns ties up into ties away.
        product, highest_shift = multiply_fractions(x, m), -1
        upper = product + (product >> 31)
    count = highest_shift - s
    return half(upper >> (count & 31)), count.view(UINT32) > highest_shift - _SHIFTS[0]


_ROUNDINGS = {"double": _rounded_twice, "single": _rounded_once}


@op(as_given)
def _requantize(
    x: Value,
    m: Value,
    s: Value,
    zero_point: Value,
    qmin: Value,
    qmax: Value,
    *,
    rounding: str,
    dtype: ElementType,
) -> Value:
    wide = INT64 if dtype.bits == 32 else INT32
    general = convert(_ROUNDINGS[rounding](x, m, clamp(s, *_SHIFTS)), dtype=wide, saturate=True)
    usual, is_unusual = _scaled_down(x, m, s, rounding)
    # Like `usual`, it is held to half of the range, so that adding the zero point cannot overflow.
    general = clamp(general, int(wide.min) // 2, int(wide.max) // 2)
    scaled = shortcut(is_unusual, general, rare(is_unusual, general, usual.to(wide)))
    zero, low, high = (each.to(wide) for each in (zero_point, qmin, qmax))
    return clamp(scaled + zero, low, high).to(dtype.carrier)


@checked
def requantize(
    x: Any,
    m: Any,
    s: Any,
    zero_point: Any = 0,
    *,
    rounding: str,
    dtype: Any = "int8",
    qmin: Any = None,
    qmax: Any = None,
) -> Any:
    """The int32 x times m 2^(s - 31), rounded, plus the zero point, clamped to [qmin, qmax].

    rounding="double" is gemmlowp's: `round_mulh_saturate` of m and x shifted left by max(s, 0),
    saturating, then `rounding_shift_right` by max(-s, 0) with ties away from zero.
    rounding="single" rounds the exact product once, with ties up.

    s is from -31 to 30. In a kernel or on a GPU it is clamped to that.
    """
    name = "requantize"
    if rounding not in tuple(_ROUNDINGS):
        raise ValueError(f"{name}: rounding is {rounding!r}, but must be 'double' or 'single'")
    if is_typed(x) and int((x := integers(name, "x", x)).type.max) > _MAX:
        raise TypeError(f"{name}: x is {x.type}, but must be int32 or narrower")
    element = quantized_type(name, dtype)
    return _requantize(
        bounded(name, "x", x, INT32),
        bounded(name, "m", m, INT32),
        bounded(name, "s", s, INT32, _SHIFTS),
        bounded(name, "zero_point", zero_point, element),
        *quantized_range(name, qmin, qmax, element),
        rounding=rounding,
        dtype=element,
    )
