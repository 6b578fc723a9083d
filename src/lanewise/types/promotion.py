"""Which type operands of different types meet in, by NumPy's rules or by PyTorch's."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from lanewise.types.element import (
    BFLOAT16,
    BOOL,
    BY_DTYPE,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT64,
    ElementType,
)

_CATEGORY = {"bool": 0, "uint": 1, "int": 1, "float": 2}

# How firmly an operand holds on to its type.
PYTHON_SCALAR, ZERO_DIMENSIONAL, ARRAY = range(3)


class OperandType(NamedTuple):
    element: ElementType
    strength: int


PYTHON_TYPES = {
    bool: OperandType(BOOL, PYTHON_SCALAR),
    int: OperandType(INT64, PYTHON_SCALAR),
    float: OperandType(FLOAT64, PYTHON_SCALAR),
}


class Promotion:
    """NumPy 2's rules, extended to bfloat16."""

    def pair(self, a: ElementType, b: ElementType) -> ElementType:
        if a is b:
            return a
        if {a, b} == {FLOAT16, BFLOAT16}:
            return FLOAT32
        if BFLOAT16 in (a, b):
            met = self.pair(FLOAT16, b if a is BFLOAT16 else a)
            return BFLOAT16 if met is FLOAT16 else met
        return BY_DTYPE[np.promote_types(a.dtype, b.dtype)]

    def common(self, operands: Sequence[OperandType]) -> ElementType:
        """The type that `operands` are converted to."""
        # NumPy's pairing is not associative: floats go first, as in `np.result_type`.
        firm = sorted(
            (o.element for o in operands if o.strength > PYTHON_SCALAR),
            key=lambda element: not element.is_float,
        )
        met = reduce(self.pair, firm, BOOL)
        for element, strength in operands:
            if strength == PYTHON_SCALAR and outranks(element, met):
                met = element
        return met

    def floating(self, element: ElementType) -> ElementType:
        """The type that `element` enters a float function as."""
        return element if element.is_float else self.pair(element, FLOAT32)

    def quotient(self, element: ElementType) -> ElementType:
        """The type that `element` is divided or averaged in."""
        return element if element.is_float else FLOAT64


class TorchPromotion(Promotion):
    """PyTorch's rules, given its default float type."""

    def __init__(self, default_float: ElementType) -> None:
        self.default_float = default_float

    def pair(self, a: ElementType, b: ElementType) -> ElementType:
        if a.is_float != b.is_float:
            return a if a.is_float else b
        return super().pair(a, b)

    def common(self, operands: Sequence[OperandType]) -> ElementType:
        met = BOOL
        for strength in (ARRAY, ZERO_DIMENSIONAL, PYTHON_SCALAR):
            group = reduce(self.pair, (o.element for o in operands if o.strength == strength), BOOL)
            if outranks(group, met):
                met = self.default_float if strength == PYTHON_SCALAR and group.is_float else group
        return met

    def floating(self, element: ElementType) -> ElementType:
        return element if element.is_float else self.default_float

    def quotient(self, element: ElementType) -> ElementType:
        return self.floating(element)


NUMPY_PROMOTION = Promotion()


def outranks(a: ElementType, b: ElementType) -> bool:
    """Whether `a` is of a higher category than `b`, in the order bool, integer, float."""
    return _CATEGORY[a.kind] > _CATEGORY[b.kind]


def is_same_kind_cast(source: ElementType, target: ElementType) -> bool:
    """NumPy's "same_kind" rule, which `out=` and in-place operators follow."""
    return not outranks(source, target) and (source.kind, target.kind) != ("int", "uint")
