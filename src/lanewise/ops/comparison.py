"""Comparisons and tests, which give bools."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from lanewise.graph.expr import operand
from lanewise.graph.operation import Typing
from lanewise.ir.primitives import greater as larger
from lanewise.ir.primitives import is_nan, lesser, select
from lanewise.ir.value import Value, constant
from lanewise.ops.definition import composite, op
from lanewise.ops.signatures import COMPARISON, PREDICATE
from lanewise.types.element import BOOL, FLOAT64, UINT64, unsigned

__all__ = [
    "equal",
    "greater",
    "greater_equal",
    "isclose",
    "isfinite",
    "isinf",
    "isnan",
    "less",
    "less_equal",
    "not_equal",
    "signbit",
]


def _compare(relation: Callable[[Any, Any], Any], a: Value, b: Value) -> Value:
    if a.type is b.type:
        related: Value = relation(a, b)
        return related
    # An int64 and a uint64: a negative one is the smaller, and otherwise their bits compare.
    signed, if_negative = (b, relation(0, -1)) if a.type is UINT64 else (a, relation(-1, 0))
    return select(signed < 0, if_negative, relation(a.view(UINT64), b.view(UINT64)))


@op(COMPARISON)
def equal(a: Value, b: Value) -> Value:
    """a == b."""
    return _compare(operator.eq, a, b)


@op(COMPARISON)
def not_equal(a: Value, b: Value) -> Value:
    """a != b."""
    return _compare(operator.ne, a, b)


@op(COMPARISON)
def less(a: Value, b: Value) -> Value:
    """a < b."""
    return _compare(operator.lt, a, b)


@op(COMPARISON)
def less_equal(a: Value, b: Value) -> Value:
    """a <= b."""
    return _compare(operator.le, a, b)


@op(COMPARISON)
def greater(a: Value, b: Value) -> Value:
    """a > b."""
    return _compare(operator.gt, a, b)


@op(COMPARISON)
def greater_equal(a: Value, b: Value) -> Value:
    """a >= b."""
    return _compare(operator.ge, a, b)


@op(PREDICATE)
def isnan(x: Value) -> Value:
    """Whether x is NaN."""
    return is_nan(x) if x.type.is_float else constant(False, BOOL)


@op(PREDICATE)
def isinf(x: Value) -> Value:
    """Whether x is an infinity."""
    return abs(x) == math.inf if x.type.is_float else constant(False, BOOL)


@op(PREDICATE)
def isfinite(x: Value) -> Value:
    """Whether x is neither an infinity nor NaN."""
    return abs(x) < math.inf if x.type.is_float else constant(True, BOOL)


@op(PREDICATE)
def signbit(x: Value) -> Value:
    """Whether x has its sign bit set, as -0.0 has."""
    return x.bits < 0 if x.type.kind in ("float", "int") else constant(False, BOOL)


def distance(a: Value, b: Value) -> Value:
    """|a - b| as a float64. Integers are subtracted exactly, and then rounded."""
    if not a.type.is_integer:
        return abs(a.to(FLOAT64) - b.to(FLOAT64))
    if a.type is b.type:
        return (larger(a, b) - lesser(a, b)).view(unsigned(a.type.bits)).to(FLOAT64)
    signed, other = (b, a) if a.type is UINT64 else (a, b)
    across_zero = other.to(FLOAT64) - signed.to(FLOAT64)
    return select(signed < 0, across_zero, distance(signed.view(UINT64), other))


def _closeness(promotion: Any, operands: Any, options: Any) -> Typing:
    elements, _ = COMPARISON(promotion, operands[:2], options)
    return (*elements, FLOAT64, FLOAT64), BOOL


@op(_closeness)
def _is_close(a: Value, b: Value, rtol: Value, atol: Value, *, equal_nan: bool) -> Value:
    within = distance(a, b) <= atol + rtol * abs(b.to(FLOAT64))
    close = within & (abs(a) < math.inf) & (abs(b) < math.inf) if a.type.is_float else within
    close |= _compare(operator.eq, a, b)
    return close | (is_nan(a) & is_nan(b)) if equal_nan else close


@composite
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    """Whether |a - b| <= atol + rtol |b|, judged in float64. An infinity matches only itself."""
    return _is_close(a, b, operand(rtol), atol, equal_nan=bool(equal_nan))
