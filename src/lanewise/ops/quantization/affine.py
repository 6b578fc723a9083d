"""Affine quantization, in which the integer q stands for (q - zero_point) scale."""

from __future__ import annotations

import math
from typing import Any

from lanewise.graph.context import number_type
from lanewise.graph.expr import Expr, operand, operand_type
from lanewise.ir.primitives import clamp, greater, is_nan, select
from lanewise.ir.value import Value, constant
from lanewise.ops.cast import cast
from lanewise.ops.definition import op
from lanewise.ops.quantization.checked import checked, require
from lanewise.ops.quantization.parameters import (
    bounded,
    integers,
    is_typed,
    numbers,
    quantized_range,
    quantized_type,
    scale_beside,
)
from lanewise.ops.rounding import check_ties, round
from lanewise.ops.selection import where
from lanewise.ops.signatures import as_given
from lanewise.types.element import (
    FLOAT64,
    FLOAT_TYPES,
    INT8,
    INT32,
    INT64,
    STORAGE_TYPES,
    UINT64,
    ElementType,
    element_type,
    signed,
    unsigned,
)
from lanewise.types.encoding import encode
from lanewise.types.promotion import ARRAY, OperandType


def _nearest(ratio: Value, ties: str) -> Value:
    nearest: Value = round(ratio, ties=ties)
    return select(is_nan(ratio), 0, nearest)


@op(as_given)
def _quantize(
    ratio: Value, zero_point: Value, qmin: Value, qmax: Value, *, ties: str, dtype: ElementType
) -> Value:
    exact = FLOAT64 if dtype.bits == 32 else ratio.type
    zero, low, high = (each.to(signed(exact.bits)) for each in (zero_point, qmin, qmax))
    # Adding `shifter` rounds to even. The bits of positive floats near it count like integers,
    # and those further off at least keep their order.
    shifter = constant(1.5 * 2.0**exact.fraction_bits, exact)
    steps = ratio if ties == "even" else round(ratio, ties=ties)
    shifted = select(is_nan(ratio), shifter, greater(steps.to(exact) + shifter, 0))
    return clamp(shifted.bits + (zero - shifter.bits), low, high).to(dtype.carrier)


def _is_small_float(element: ElementType) -> bool:
    return element.is_float and element in STORAGE_TYPES


def _is_zero(zero_point: Any) -> bool:
    return number_type(zero_point) is int and bool(zero_point == 0)


@checked
def quantize(
    x: Any,
    scale: Any,
    zero_point: Any = 0,
    *,
    dtype: Any = None,
    ties: str = "even",
    qmin: Any = None,
    qmax: Any = None,
) -> Any:
    """x / scale, rounded, plus the zero point, clamped to [qmin, qmax]: ONNX's QuantizeLinear.

    The result's type is `dtype`, else the zero point's if it has one, else int8. NaN gives the
    zero point. Ties go to "even", "away" from zero or "up".

    To a float of 4 or 8 bits it is `cast(x / scale, dtype, saturate=True)`, with no zero point.
    """
    name = "quantize"
    check_ties(name, ties)
    if dtype is not None and _is_small_float(element_type(dtype)):
        if not _is_zero(zero_point) or ties != "even" or qmin is not None or qmax is not None:
            raise TypeError(f"{name}: a float takes no zero_point, ties, qmin or qmax")
        x = numbers(name, "x", x)
        scale = scale_beside(name, scale, operand_type(x))
        return cast(_ratio(x.to(scale.type), scale), dtype, saturate=True)
    if dtype is None and is_typed(zero_point):
        integers(name, "zero_point", zero_point)
        element = quantized_type(
            name, operand(zero_point).type, "dtype, which defaults to the zero point's,"
        )
    else:
        element = quantized_type(name, INT8 if dtype is None else dtype)
    x = numbers(name, "x", x)
    scale = scale_beside(name, scale, operand_type(x))
    return _quantize(
        x.to(scale.type) / scale,
        bounded(name, "zero_point", zero_point, element),
        *quantized_range(name, qmin, qmax, element),
        ties=ties,
        dtype=element,
    )


@op(as_given)
def _steps_from(q: Value, zero_point: Value, *, dtype: ElementType) -> Value:
    """q - zero_point, rounded once."""
    if q.type.bits < 64:
        wide = INT32 if q.type.bits < 32 else INT64
        return (q.to(wide) - zero_point.to(wide)).to(dtype)
    is_below = q < zero_point
    distance = select(is_below, zero_point - q, q - zero_point).view(UINT64).to(dtype)
    return select(is_below, -distance, distance)


@op(as_given, derivative=(lambda dy, y, scale, x: dy, None))
def _or_nan(scale: Value, x: Value) -> Value:
    """NaN for a bad scale. One of 0, which is the largest size in a block of zeros, does for 0."""
    # As unsigned integers, the positive finite floats run from 1 to just below infinity.
    bits = scale.view(unsigned(scale.type.bits))
    checked = select(bits - 1 < encode(math.inf, scale.type) - 1, scale, math.nan)
    return select(x == 0, select(scale == 0, 0, checked), checked)


@checked
def dequantize(q: Any, scale: Any, zero_point: Any = 0, *, dtype: Any = "float32") -> Any:
    """(q - zero_point) scale: ONNX's DequantizeLinear.

    In a kernel or on a GPU, a scale that is not positive and finite gives NaN. But at a scale of
    0, the zero point gives 0. q may also be a float of 4 or 8 bits, with no zero point.
    """
    name = "dequantize"
    element = element_type(dtype)
    if element not in FLOAT_TYPES:
        raise TypeError(f"{name}: dtype is {element}, but must be a float of 16 to 64 bits")
    scale = scale_beside(name, scale, OperandType(element, ARRAY))
    if type(q) is Expr and _is_small_float(q.type):
        if not _is_zero(zero_point):
            raise TypeError(f"{name}: a float takes no zero_point")
        steps = q.to(scale.type)
    else:
        whole = integers(name, "q", q)
        zero = bounded(name, "zero_point", zero_point, operand(q).type)
        steps = _steps_from(whole, zero, dtype=scale.type)
    return (steps * _or_nan(scale, steps)).to(element)


@op(as_given, derivative=(None,) * 4)
def _clamped_steps(
    ratio: Value, zero_point: Value, qmin: Value, qmax: Value, *, ties: str
) -> Value:
    """`quantize` less its zero point, in floats throughout."""
    zero = clamp(zero_point, qmin, qmax)
    q = clamp(_nearest(ratio, ties).to(zero.type) + zero, qmin, qmax)
    return (q - zero).to(ratio.type)


def _ratio(x: Expr, scale: Expr) -> Any:
    return where((x == 0) & (scale == 0), 0, x / scale)


def _is_inside(x: Expr, scale: Expr, *grid: Expr, ties: str) -> Any:
    ratio = _ratio(x, scale)
    return _clamped_steps(ratio, *grid, ties=ties) == round(ratio, ties=ties)


def _to_x(dy: Expr, y: Expr, *operands: Expr, ties: str) -> Any:
    return where(_is_inside(*operands, ties=ties), dy, 0)


def _to_scale(dy: Expr, y: Expr, x: Expr, scale: Expr, *grid: Expr, ties: str) -> Any:
    ratio = _ratio(x, scale)
    steps = _clamped_steps(ratio, *grid, ties=ties)
    return dy * where(_is_inside(x, scale, *grid, ties=ties), steps - ratio, steps)


def _to_zero_point(dy: Expr, y: Expr, x: Expr, scale: Expr, *grid: Expr, ties: str) -> Any:
    return where(_is_inside(x, scale, *grid, ties=ties) | (x != x), 0, -dy * scale)


@op(as_given, derivative=(_to_x, _to_scale, _to_zero_point, None, None))
def _fake_quantize(
    x: Value, scale: Value, zero_point: Value, qmin: Value, qmax: Value, *, ties: str
) -> Value:
    steps = _clamped_steps(x / scale, zero_point, qmin, qmax, ties=ties)
    result: Value = steps * _or_nan(scale, x)
    return result


@checked
def fake_quantize(
    x: Any, scale: Any, zero_point: Any = 0, *, qmin: Any, qmax: Any, ties: str = "even"
) -> Any:
    """`quantize` and then `dequantize`, in x's float type, for training with quantization.

    The gradient to x is 1 where the rounded value lies in [qmin, qmax], and 0 elsewhere. Those to
    the scale and the zero point are learned step size quantization's. To be learned, the zero
    point may be a float, which is rounded to nearest.
    """
    name = "fake_quantize"
    check_ties(name, ties)
    x = numbers(name, "x", x)
    if not x.type.is_float:
        raise TypeError(f"{name}: x is {x.type}, but must be of a float type")
    if qmin is None or qmax is None:
        raise TypeError(f"{name}: qmin and qmax must be integers, not None")
    scale = scale_beside(name, scale, operand_type(x))
    # Any sum or difference of integers in a short range is exact in float32.
    is_short = all(number_type(limit) is int and abs(limit) <= 2**23 for limit in (qmin, qmax))
    exact = scale.type if is_short else FLOAT64
    low, high = (limit.to(exact) for limit in quantized_range(name, qmin, qmax, INT64))
    zero = numbers(name, "zero_point", zero_point)
    whole = round(zero).to(exact)
    if is_short and number_type(zero_point) is int:
        require("zero_point", zero_point, qmin <= zero_point <= qmax, "from qmin to qmax")
    else:
        require("zero_point", zero, (whole >= low) & (whole <= high), "from qmin to qmax")
    return _fake_quantize(x.to(scale.type), scale, whole, low, high, ties=ties).to(x.type)
