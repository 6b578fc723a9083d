"""The arguments of quantization functions, as `Expr`s of known types and ranges."""

from __future__ import annotations

import math
from typing import Any

from lanewise.graph import expr
from lanewise.graph.context import current, number_type
from lanewise.graph.expr import Expr, operand, operand_type
from lanewise.graph.terms import literal
from lanewise.ops.cast import cast
from lanewise.ops.quantization.checked import require
from lanewise.types.element import FLOAT32, INT4, STORAGE_TYPES, UINT4, ElementType, element_type
from lanewise.types.encoding import rounded
from lanewise.types.promotion import ARRAY, OperandType


def number(value: int | float, element: ElementType, *, compiled_in: bool = False) -> Expr:
    return Expr(literal(value, element) if compiled_in else expr.number(value, element))


def is_typed(value: Any) -> bool:
    """Whether `value` has a type of its own, as Python's numbers and lists of them do not."""
    if type(value) is Expr:
        return not value.is_weak
    return number_type(value) not in (int, float, list, tuple, range)


def numbers(function: str, name: str, value: Any) -> Expr:
    """An argument that may hold integers or floats."""
    try:
        array = operand(value)
    except TypeError as error:
        raise TypeError(f"{function}: {name}: {error}") from None
    if array.type in (INT4, UINT4):
        return array.to(array.type.carrier)
    if array.type.kind == "bool" or array.type in STORAGE_TYPES:
        raise TypeError(f"{function}: {name} is {array.type}; `cast` it to a type for arithmetic")
    return array


def integers(function: str, name: str, value: Any) -> Expr:
    """An argument that must hold integers."""
    array = numbers(function, name, value)
    if not array.type.is_integer:
        raise TypeError(f"{function}: {name} is {array.type}, but must be of an integer type")
    return array


def bounded(
    function: str,
    name: str,
    value: Any,
    element: ElementType,
    limits: tuple[int, float] | None = None,
) -> Expr:
    """Integers that are required to lie within `limits`, by default `element`'s, as `element`.

    Those that do not fit `element` are clamped to it. A 4-bit type is given as its carrier.
    """
    low, high = limits or (int(element.min), int(element.max))
    wording = f"{low} or more" if high == math.inf else f"from {low} to {high}"
    if number_type(value) is int:
        require(name, value, low <= value <= high, wording)
        return number(min(max(value, int(element.min)), int(element.max)), element.carrier)
    array = integers(function, name, value)
    if int(array.type.min) < low:
        require(name, array, array >= low, wording)
    if int(array.type.max) > high:
        require(name, array, array <= high, wording)
    clamped: Expr = cast(array, element, saturate=True)
    return clamped.to(element.carrier)


def quantized_type(function: str, dtype: Any, name: str = "dtype") -> ElementType:
    element = element_type(dtype)
    if not element.is_integer or element.bits > 32:
        raise TypeError(f"{function}: {name} is {element}, but must be an integer of 4 to 32 bits")
    return element


def quantized_range(function: str, qmin: Any, qmax: Any, element: ElementType) -> tuple[Expr, Expr]:
    """`qmin` and `qmax` as `element`, whose own limits stand in for None."""
    if number_type(qmin) is int and number_type(qmax) is int and qmin > qmax:
        raise ValueError(f"{function}: qmin is {qmin}, but must be at most qmax, which is {qmax}")
    low, high = (
        number(int(limit), element.carrier, compiled_in=True)
        if value is None
        else bounded(function, name, value, element)
        for name, value, limit in (("qmin", qmin, element.min), ("qmax", qmax, element.max))
    )
    if qmin is not None and qmax is not None and (type(qmin), type(qmax)) != (int, int):
        require("qmin", low, low <= high, "at most qmax")
    return low, high


def scale_beside(function: str, scale: Any, other: OperandType) -> Expr:
    """`scale` in the float type that it meets `other` in, which is float32 or float64."""
    if type(scale) is Expr and scale.type in STORAGE_TYPES:
        scale = scale.to(FLOAT32)
    array = numbers(function, "scale", scale)
    promotion = current().promotion
    given = [other, operand_type(array)] if is_typed(scale) else [other._replace(strength=ARRAY)]
    element = promotion.floating(promotion.common(given)).carrier
    # PyTorch would have made a Python float a float32 on the way to float64.
    is_number = number_type(scale) in (int, float)
    array = number(scale, element) if is_number else array.to(element)
    value = rounded(scale, element) if is_number else array
    require("scale", value, (value > 0) & (value < math.inf), f"positive and finite in {element}")
    return array
