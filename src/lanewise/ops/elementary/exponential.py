"""exp, exp2 and expm1."""

from __future__ import annotations

import math

from lanewise.approx.double_word import exact_sum, product_plus
from lanewise.approx.exponential import (
    LOG2_E,
    Exponential,
    overflow_limit,
    split_exp,
    split_exp2,
    split_exp_words,
    underflow_limit,
)
from lanewise.approx.rough import rough_exp2, rough_expm1
from lanewise.ir.primitives import clamp, copysign, fma, greater, ldexp, lesser, rare
from lanewise.ir.value import Value
from lanewise.ops.definition import op
from lanewise.ops.signatures import FLOATS
from lanewise.types.element import ElementType

__all__ = ["exp", "exp2", "expm1"]

_LN_2 = math.log(2)


@op(FLOATS, ulp=1, nudged=True, derivative=lambda dy, y, x: dy * y, typical=(-10, 10))
def exp(x: Value) -> Value:
    """e raised to x."""
    return split_exp(clamp(x, underflow_limit(x.type), overflow_limit(x.type))).rounded()


@exp.narrow
def _(x: Value, element: ElementType) -> Value:
    return rough_exp2(clamp(x, underflow_limit(element), overflow_limit(element)), element, LOG2_E)


@op(FLOATS, ulp=1, nudged=True, derivative=lambda dy, y, x: dy * _exp2_slope(x), typical=(-10, 10))
def exp2(x: Value) -> Value:
    """2 raised to x."""
    return split_exp2(_held_for_exp2(x, x.type)).rounded()


@exp2.narrow
def _(x: Value, element: ElementType) -> Value:
    return rough_exp2(_held_for_exp2(x, element), element)


def _held_for_exp2(x: Value, element: ElementType) -> Value:
    return clamp(x, underflow_limit(element) * LOG2_E, overflow_limit(element) * LOG2_E)


@op(FLOATS, derivative=lambda dy, y, x: dy * (y * _LN_2))
def _exp2_slope(x: Value) -> Value:
    """2^x ln 2, which is finite for a while after 2^x has overflowed."""
    power = split_exp2(_held_for_exp2(x, x.type))
    return ldexp(power.unscaled() * _LN_2, power.n)


@op(FLOATS, ulp=1, nudged=True, derivative=lambda dy, y, x: dy * exp(x), typical=(-10, 10))
def expm1(x: Value) -> Value:
    """e raised to x, minus 1, without cancellation near 0."""
    # Below -40 the result is -1 in either type.
    shifted, r = split_exp_words(greater(-40, x))
    power = Exponential(shifted, r.rounded())
    # With s = 2^n step it is (s - 1) + s r + s r^2 curve. The first two terms may cancel.
    scale = power.normal_scale()
    base = exact_sum(-1, scale)
    high, low = product_plus(scale, r.high, base.high)
    rest = fma(power.r * power.r, power.curve(), r.low)
    result = copysign(high + fma(scale, rest, low + base.low), x)
    # s overflows a little before the result does.
    huge = split_exp(lesser(overflow_limit(x.type), x)).rounded()
    return rare(x > x.type.bias * _LN_2, huge, result)


@expm1.narrow
def _(x: Value, element: ElementType) -> Value:
    return copysign(rough_expm1(clamp(x, -40, 89), element), x)
