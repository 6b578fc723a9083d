"""Type rules: the types that an operation's operands are converted to, and its result's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from lanewise.graph.operation import Signature, Typing
from lanewise.types.element import BOOL, FLOAT64, INT8, INT64, UINT64, ElementType
from lanewise.types.promotion import PYTHON_SCALAR, OperandType, Promotion


def uniform(
    adjust: Callable[[Promotion, ElementType], ElementType], result: ElementType | None = None
) -> Signature:
    """Operands meet in one type, after `adjust`. That is also the result's, unless it is given."""

    def signature(promotion: Promotion, operands: Sequence[OperandType], options: Any) -> Typing:
        element = adjust(promotion, promotion.common(operands))
        return [element] * len(operands), result or element

    return signature


def as_given(promotion: Promotion, operands: Sequence[OperandType], options: Any) -> Typing:
    """The signature of an operation whose operands are converted already."""
    elements = [each.element for each in operands]
    return elements, options.get("dtype", elements[0])


def _not_bool(promotion: Promotion, element: ElementType) -> ElementType:
    if element is BOOL:
        raise TypeError("takes numbers; for bools use `logical_xor` or `logical_not`")
    return element


def _bool_as_int8(promotion: Promotion, element: ElementType) -> ElementType:
    return INT8 if element is BOOL else element


def _not_float(promotion: Promotion, element: ElementType) -> ElementType:
    if element.is_float:
        raise TypeError("takes integers that have a common integer type")
    return element


def _floats(promotion: Promotion, operands: Sequence[OperandType], options: Any) -> Typing:
    element = promotion.floating(promotion.common(operands))
    # int16 and uint16 meet in int32, but NumPy takes the first float that holds each of them.
    if all(o.element.is_integer and o.strength != PYTHON_SCALAR for o in operands):
        element = reduce(promotion.pair, (promotion.floating(o.element) for o in operands))
    return [element] * len(operands), element


def _comparison(promotion: Promotion, operands: Sequence[OperandType], options: Any) -> Typing:
    element = promotion.common(operands)
    if element is FLOAT64 and all(operand.element.is_integer for operand in operands):
        # No type holds both int64 and uint64, so the lowering compares them as they are.
        return [INT64 if o.element.kind == "int" else UINT64 for o in operands], BOOL
    return [element] * len(operands), BOOL


ANY = uniform(lambda promotion, element: element)
FLOATS: Signature = _floats
QUOTIENT = uniform(lambda promotion, element: promotion.quotient(element))
NUMBERS = uniform(_bool_as_int8)
STRICT_NUMBERS = uniform(_not_bool)
BITS = uniform(_not_float)
INTEGERS = uniform(
    lambda promotion, element: _not_float(promotion, _bool_as_int8(promotion, element))
)
PREDICATE = uniform(lambda promotion, element: element, BOOL)
LOGICAL = uniform(lambda promotion, element: BOOL)
COMPARISON: Signature = _comparison
