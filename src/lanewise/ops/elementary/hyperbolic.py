"""The hyperbolic functions and their inverses."""

from __future__ import annotations

import math

from lanewise.approx.coefficients.hyperbolic import (
    SINH_CURVE,
    TANH_ANCHORS,
    TANH_FRACTION,
    TANH_LIMIT,
)
from lanewise.approx.coefficients.rough import ROUGH_TANH, ROUGH_TANH_LIMIT
from lanewise.approx.double_word import DoubleWord, ordered_sum, product_plus
from lanewise.approx.exponential import LIFT, lifted_decay, overflow_limit, split_exp
from lanewise.approx.logarithm import log_plus, log_terms
from lanewise.approx.polynomial import polynomial
from lanewise.approx.rough import rough_exp_factors, rough_log, rough_sinh
from lanewise.ir.primitives import (
    clamp,
    copysign,
    fma,
    greater,
    lesser,
    lookup,
    rare,
    select,
    sqrt,
)
from lanewise.ir.value import Value
from lanewise.ops import arithmetic
from lanewise.ops.definition import op
from lanewise.ops.signatures import FLOATS
from lanewise.types.element import ElementType

__all__ = ["acosh", "asinh", "atanh", "cosh", "sinh", "tanh"]

# From here on x^2 + 1 and x^2 - 1 are as good as x^2, which still fits in float32.
_HUGE = 2.0**60
# sinh and cosh work on this part of e^x, so that only their last step can overflow.
_PART = 1 / 16


@op(FLOATS, ulp=1, nudged=True, derivative=lambda dy, y, x: dy * cosh(x), typical=(-10, 10))
def sinh(x: Value) -> Value:
    """The hyperbolic sine."""
    a, square = abs(x), x * x
    near = fma(a * square, polynomial(square, SINH_CURVE[x.type]), a)
    high, low = _part_of_exp(a)
    far = (high + (low - _PART**2 / high)) * (0.5 / _PART)
    return copysign(select(a < 1, near, far), x)


@sinh.narrow
def _(x: Value, element: ElementType) -> Value:
    return copysign(rough_sinh(lesser(overflow_limit(element), abs(x)), element), x)


@op(FLOATS, ulp=1, nudged=True, derivative=lambda dy, y, x: dy * sinh(x), typical=(-10, 10))
def cosh(x: Value) -> Value:
    """The hyperbolic cosine."""
    high, low = _part_of_exp(abs(x))
    # The low word enters with the slope of h + _PART^2 / h at the high word.
    inverse = _PART / high
    return (high + fma(low, fma(-inverse, inverse, 1), _PART * inverse)) * (0.5 / _PART)


@cosh.narrow
def _(x: Value, element: ElementType) -> Value:
    a = lesser(overflow_limit(element), abs(x))
    power, rest = rough_exp_factors(a, element, shift=-4, scale=0.5)
    half = power * rest
    return half + 0.25 / half


def _part_of_exp(a: Value) -> DoubleWord:
    """_PART e^a for a >= 0, held to where half of e^a overflows."""
    power = split_exp(lesser(overflow_limit(a.type), a))
    scale = power.normal_scale(_PART)
    return product_plus(scale, power.growth(), scale)


@op(FLOATS, ulp=1, nudged=True, derivative=lambda dy, y, x: dy * _sech_squared(x), typical=(-5, 5))
def tanh(x: Value) -> Value:
    """The hyperbolic tangent."""
    a = lesser(TANH_LIMIT[x.type], abs(x))
    # a = c + r, where c and t = tanh(c) are both floats. Below 1/4 they are 0.
    index = greater(a, 0.125).bits >> x.type.fraction_bits
    c, t = (lookup(table, index, x.type) for table in TANH_ANCHORS[x.type])
    r = a - c
    # tanh(a) = t + (1 - t^2) r / (1 + e), where e = t r + (r coth(r) - 1) is a fraction.
    # e can do with a rough r, and one that is never tiny keeps clear of slow subnormals.
    rough = r + float(x.type.eps) ** 1.5
    numerator, denominator = (polynomial(rough * rough, side) for side in TANH_FRACTION[x.type])
    e = rough * fma(rough, numerator, t * denominator)
    return copysign(fma(fma(-t, t, 1), fma(-r, e / (denominator + e), r), t), x)


@tanh.narrow
def _(x: Value, element: ElementType) -> Value:
    x = clamp(x, -ROUGH_TANH_LIMIT[element], ROUGH_TANH_LIMIT[element])
    numerator, denominator = (polynomial(x * x, side) for side in ROUGH_TANH[element])
    return x * (numerator / denominator)


@op(FLOATS, derivative=lambda dy, y, x: dy * (-2 * y * tanh(x)))
def _sech_squared(x: Value) -> Value:
    """1 - tanh(x)^2, without its cancellation."""
    t = lifted_decay(-2 * abs(x)) / LIFT
    return t / fma(t, fma(t, 0.25, 0.5), 0.25)


@op(
    FLOATS,
    ulp=1,
    nudged=True,
    derivative=lambda dy, y, x: dy * _asinh_slope(x),
    typical=(-10, 10),
    aliases=("arcsinh",),
)
def asinh(x: Value) -> Value:
    """The inverse hyperbolic sine."""
    a = abs(x)
    held = greater(float(x.type.eps) ** 2, a)  # Subnormals would be slow.
    root = sqrt(fma(held, held, 1))
    u, lost = ordered_sum(root, held)
    # One Newton step from ln(u) repairs every rounding so far: (a - sinh ln u) / root.
    twice = u + u
    step = fma(lost, twice, fma(u, (u - root) - root, 1)) / (twice * root)
    return copysign(_or_huge(a, _or_tiny(a, log_plus(u, step), x.type), x.type), x)


@asinh.narrow
def _(x: Value, element: ElementType) -> Value:
    a, square = abs(x), x * x
    near_zero = a * polynomial(square, (1, -1 / 6, 3 / 40))
    result = select(a < 1 / 12, near_zero, rough_log(a + sqrt(square + 1), element))
    return copysign(_or_huge(a, result, element), x)


@op(FLOATS, derivative=lambda dy, y, x: dy * (-x * y * y * y))
def _asinh_slope(x: Value) -> Value:
    return 1 / select(abs(x) > _HUGE, abs(x), sqrt(fma(x, x, 1)))


@op(
    FLOATS,
    ulp=1,
    nudged=True,
    derivative=lambda dy, y, x: dy / (arithmetic.sqrt(x - 1) * arithmetic.sqrt(x + 1)),
    typical=(1, 100),
    aliases=("arccosh",),
)
def acosh(x: Value) -> Value:
    """The inverse hyperbolic cosine."""
    root = sqrt(fma(x, abs(x), -1))  # NaN for every x < 1.
    u = x + root
    # One Newton step from ln(u): (x - cosh ln u) / root. The small term avoids 0 / 0 at x = 1.
    step = fma(u, x - (u - x), -1) / fma(u + u, root, 1 / _HUGE)
    return _or_huge(x, log_plus(u, step), x.type)


@acosh.narrow
def _(x: Value, element: ElementType) -> Value:
    return _or_huge(x, rough_log(x + sqrt(fma(x, abs(x), -1)), element), element)


@op(
    FLOATS,
    ulp=1,
    nudged=True,
    derivative=lambda dy, y, x: dy / ((1 - x) * (1 + x)),
    typical=(-1, 1),
    aliases=("arctanh",),
)
def atanh(x: Value) -> Value:
    """The inverse hyperbolic tangent."""
    a = abs(x)
    # Half the logarithm of (1 + a) / (1 - a), which is w - 1 for w = 2 / (1 - a).
    gap = 1 - a
    w = 2 / gap
    residual = fma(w, a - (1 - gap), fma(-w, gap, 2))
    # The correction is NaN at a = 1, where any finite number will do.
    twice = log_plus(w - 1, lesser(residual / (1 + a), 1))
    return copysign(_or_tiny(a, 0.5 * twice, x.type), x)


@atanh.narrow
def _(x: Value, element: ElementType) -> Value:
    return _or_tiny(x, rough_log((1 + x) / (1 - x), element, scale=0.5), element)


def _or_huge(a: Value, result: Value, element: ElementType) -> Value:
    """`result`, or ln(2 a) where a^2 might overflow."""
    if float(element.max) < _HUGE:
        return result
    exact, rest = log_terms(a)
    return rare(a > _HUGE, exact + (rest + math.log(2)), result)


def _or_tiny(x: Value, result: Value, element: ElementType) -> Value:
    """`result`, or `x` where that is so small that x^3 / 3 is lost in rounding."""
    return select(abs(x) < math.sqrt(float(element.eps) / 2), x, result)
