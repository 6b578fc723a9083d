"""pow and rsqrt."""

from __future__ import annotations

import math
from collections.abc import Collection
from functools import reduce

from lanewise.approx.coefficients.logarithm import LOG2_OFFSETS, LOG2_SERIES
from lanewise.approx.coefficients.power import RSQRT_SEED, RSQRT_STEPS
from lanewise.approx.double_word import exact_product, exact_sum, multiply
from lanewise.approx.exponential import split_exp
from lanewise.approx.logarithm import log_to_base, log_words
from lanewise.approx.polynomial import polynomial
from lanewise.approx.rough import rough_exp2
from lanewise.ir.primitives import (
    clamp,
    copysign,
    exponent,
    fma,
    is_nan,
    is_not_positive_normal,
    ldexp,
    lookup,
    rare,
    select,
    shortcut,
    significand,
    sqrt,
    trunc,
)
from lanewise.ir.value import Value, constant
from lanewise.ops.definition import op
from lanewise.ops.elementary.logarithm import log
from lanewise.ops.selection import where
from lanewise.ops.signatures import FLOATS, NUMBERS
from lanewise.types.element import ElementType, unsigned
from lanewise.types.encoding import encode

__all__ = ["pow", "rsqrt"]

# A power whose logarithm is past this is 0 or infinite, whatever float it is multiplied by.
_REACH = 2048


@op(
    NUMBERS,
    ulp=1,
    derivative=(
        lambda dz, z, x, y: dz * _scaled_pow(y, x, y, shift=-1),
        lambda dz, z, x, y: dz * _scaled_pow(log(where((x == 0) & (y >= 0), 1, x)), x, y, shift=0),
    ),
    typical=((0.01, 100), (-2, 2)),
    aliases=("power",),
)
def pow(x: Value, y: Value) -> Value:
    """x raised to y.

    Integer powers wrap. A negative integer exponent gives 0, unless x is 1 or -1.
    """
    if x.type.is_integer:
        return _integer_pow(x, y)
    logarithm = multiply(log_words(x), y)
    return _with_special_cases(x, y, split_exp(*logarithm).rounded(), logarithm.high, _REACH)


@pow.narrow
def _(x: Value, y: Value, element: ElementType) -> Value:
    logarithm = y * log_to_base(abs(x), LOG2_OFFSETS[x.type], LOG2_SERIES[x.type])
    return _with_special_cases(x, y, rough_exp2(logarithm, element), logarithm, 4 * element.bias)


def _with_special_cases(
    x: Value, y: Value, magnitude: Value, logarithm: Value, reach: int
) -> Value:
    """x^y from a `magnitude` that is right wherever its `logarithm` is within `reach` of 0."""
    special = _with_sign(x, y, select(abs(logarithm) < reach, magnitude, _limit(x, y)))
    root = select(x == -math.inf, math.inf, sqrt(x + 0))  # The sum makes -0.0 positive.
    simple = {2: x * x, 3: _cube(x), 4: _fourth_power(x), 0.5: root, -1: 1 / x}
    for degree, power in simple.items():
        special = rare(y == degree, power, special)
    # One test on bits tells whether x is negative or the logarithm out of range.
    is_unusual = copysign(logarithm, x).view(unsigned(x.type.bits)) >= encode(reach, x.type)
    general = rare(_is_among(y, simple) | is_unusual, special, magnitude)
    # An error under 1 ULP leaves the general path no choice at exponents of 0 and 1.
    return _with_shortcuts(y, simple | {0: constant(1, x.type), 1: x}, general)


def _is_among(y: Value, degrees: Collection[float]) -> Value:
    """One comparison, for degrees that differ in the three bits around the exponent's last."""
    place = y.type.fraction_bits - 1
    slots = {encode(degree, y.type) >> place & 7: degree for degree in degrees}
    return y == lookup([slots.get(i, math.nan) for i in range(8)], y.bits >> place, y.type)


def _with_shortcuts(y: Value, powers: dict[float, Value], general: Value) -> Value:
    """`general`, which is `powers[y]` if y is among them. Any other fixed y costs one test."""
    (first, quick), *rest = powers.items()
    is_listed = y == first
    for degree, power in rest:
        quick, is_listed = shortcut(y == degree, power, quick), is_listed | (y == degree)
    return shortcut(is_listed, quick, general)


def _limit(x: Value, y: Value) -> Value:
    """|x|^y where its logarithm is out of range or not finite."""
    a = abs(x)
    extreme = select((a > 1) ^ (y > 0), 0, constant(math.inf, x.type))
    return select((y == 0) | (a == 1), 1, select(is_nan(x) | is_nan(y), math.nan, extreme))


def _with_sign(x: Value, y: Value, magnitude: Value, shift: int = 0) -> Value:
    """x^(y + shift) from its magnitude."""
    whole, odd = trunc(y) == y, trunc(y * 0.5) != y * 0.5
    signed = select(whole & (odd ^ shift % 2), copysign(magnitude, x), magnitude)
    return select((x < 0) & (x > -math.inf) & ~whole, math.nan, signed)


def _cube(x: Value) -> Value:
    x = _barely_overflowing(x, 3)
    high, low = exact_product(x, x)
    return fma(high, x, low * x)


def _fourth_power(x: Value) -> Value:
    x = _barely_overflowing(x, 4)
    high, low = exact_product(x, x)
    return fma(high, high, (low + low) * high)


def _barely_overflowing(x: Value, degree: int) -> Value:
    """x, held to where its power overflows but that power's low word does not."""
    limit = 2.0 ** (x.type.bias // degree + 1)
    return clamp(x, -limit, limit)


@op(
    FLOATS,
    derivative=(
        lambda dz, z, c, x, y, shift: dz * _scaled_pow(1, x, y, shift=shift),
        lambda dz, z, c, x, y, shift: dz * _scaled_pow(c * (y + shift), x, y, shift=shift - 1),
        lambda dz, z, c, x, y, shift: dz * _scaled_pow(c * log(x), x, y, shift=shift),
    ),
)
def _scaled_pow(c: Value, x: Value, y: Value, *, shift: int) -> Value:
    """c x^(y + shift), and 0 where c is 0. Neither the sum nor the power is rounded on its own."""
    degree = exact_sum(shift, y)
    logarithm = multiply(log_words(x), degree if shift else y)
    power = split_exp(*logarithm)
    size = ldexp(power.unscaled() * significand(c), power.n + exponent(c))
    limit = _limit(x, degree.high)
    size = rare(~(abs(logarithm.high) < _REACH), select(limit == 0, 0, limit * abs(c)), size)
    result = _with_sign(x, y, size, shift) * copysign(1, c)
    # The derivatives of small literal powers fold to a product.
    for n in range(4):
        product = reduce(Value.__mul__, [x] * n, c)
        result = select(y == n - shift, product, result)
    return select(c == 0, 0, result)


def _integer_pow(x: Value, y: Value) -> Value:
    power = _by_squaring(x, y.view(unsigned(y.type.bits)), 0)
    if x.type.kind == "uint":
        return power
    # Two's complement keeps the parity of a negative exponent, which is all that 1 and -1 need.
    return select((y < 0) & (abs(x) != 1), 0, power)


def _by_squaring(x: Value, y: Value, start: int) -> Value:
    """x^(y >> start). Each run of bits is twice as long as the last, and skipped if it can be."""
    stop = max(2 * start, 4)
    power = constant(1, x.type)
    for bit in range(start, stop):
        power, x = select(y & (1 << bit) != 0, power * x, power), x * x
    if stop == y.type.bits:
        return power
    return rare(y >> stop != 0, power * _by_squaring(x, y, stop), power)


@op(
    FLOATS, ulp=3, nudged=True, derivative=lambda dy, y, x: dy * (-0.5 * y / x), typical=(0.01, 100)
)
def rsqrt(x: Value) -> Value:
    """1 / sqrt(x)."""
    # Halving the bits halves the logarithm, which is a first guess within 3.5%.
    y = (RSQRT_SEED[x.type] - (x.view(unsigned(x.type.bits)) >> 1)).view(x.type)
    for step in RSQRT_STEPS[x.type]:
        error = fma(-(x * y), y, 1)
        y = fma(y * error, polynomial(error, step), y)
    return rare(is_not_positive_normal(x), 1 / sqrt(x), y)
