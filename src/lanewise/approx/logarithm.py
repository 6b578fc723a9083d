"""The logarithm's core: x = 2^e (1 + r) / c, so ln x = e ln 2 - ln c + ln(1 + r).

c is from a table, and has so few bits that r is exact. On either side of x = 1 it is a power of
two and the first two terms cancel exactly, which keeps small results accurate.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from lanewise.approx.coefficients.exponential import LN_2
from lanewise.approx.coefficients.logarithm import (
    LOG_CUBIC,
    LOG_CURVE,
    LOG_INVERSES,
    LOG_OFFSETS,
    LOG_RATIO,
    LOG_RATIO_NEAR_ONE,
)
from lanewise.approx.double_word import DoubleWord, exact_product, product_plus
from lanewise.approx.exponential import Exponential
from lanewise.approx.polynomial import polynomial
from lanewise.ir.primitives import exponent, fma, log_significand, lookup, significand
from lanewise.ir.value import Operand, Value
from lanewise.types.element import FLOAT64, unsigned
from lanewise.types.encoding import encode


def split_log(
    x: Value, offsets: Sequence[Sequence[float]], *, of_magnitude: bool = False
) -> tuple[list[Value], Value]:
    """(words, r) with log x = sum(words) + log(1 + r), in the base that `offsets` was made for.

    There is a word for each table of offsets, infinite at 0 and at infinity. Below 0, r is NaN,
    unless the logarithm is `of_magnitude`.
    """
    element = x.type
    inverses = LOG_INVERSES[element]
    e, m = exponent(x), significand(x) if of_magnitude else log_significand(x)
    index = m.bits >> (element.fraction_bits - int(math.log2(len(inverses))))

    def word(table: Sequence[float]) -> Value:
        offset, log_of_two = lookup(table, index, element), table[-1]
        return fma(e, log_of_two, offset) if log_of_two else offset

    return list(map(word, offsets)), fma(m, lookup(inverses, index, element), -1)


def log_terms(x: Value, extra: Operand | None = None) -> tuple[Value, Value]:
    """ln x + extra as an exact term and a rounded one that is no larger than their sum.

    `extra` is a small correction: low / x, for the logarithm of a double word.
    """
    (whole, low), r = split_log(x, LOG_OFFSETS[x.type])
    low = low if extra is None else low + extra
    return whole, r + fma(r * r, polynomial(r, LOG_CURVE[x.type]), low)


def log_plus(x: Value, extra: Operand | None = None) -> Value:
    """ln x + extra, for a small correction `extra`."""
    exact, rest = log_terms(x, extra)
    return exact + rest


def log_to_base(x: Value, offsets: Sequence[Sequence[float]], series: Sequence[float]) -> Value:
    """log x in the base that `offsets` and `series` were made for."""
    (whole, low), r = split_log(x, offsets)
    slope, *rest = series
    return whole + fma(r, slope, fma(r, polynomial(r, rest), low))


def log_words(x: Value) -> DoubleWord:
    """ln |x| to 10 bits more than float32 holds, or 12 more than float64. NaN unless finite."""
    (whole, low), r = split_log(x, LOG_OFFSETS[x.type], of_magnitude=True)
    third, *rest = LOG_CUBIC[x.type]
    # ln(1 + r) = r + r^2 curve, with both factors of the last term in two words.
    square = exact_product(r, r)
    curve, curve_low = product_plus(r, third, -0.5)
    curve_low = fma(square.high, polynomial(r, rest), curve_low)
    low = fma(square.high, curve_low, fma(square.low, curve, low))
    high = whole + (r + fma(square.high, curve, low))
    return DoubleWord(high, fma(square.high, curve, (whole - high) + r) + low)


def log1p_of_small(t: Value) -> DoubleWord:
    """ln(1 + t) for -1/2 <= t <= 1, with no table. The high word alone is within 1.3 ULP."""
    return product_plus(*_log1p_less_t(t, LOG_RATIO[t.type]), t)


def log_of_quotient(a: Value, b: Value) -> Value:
    """ln(a / b) within 3 ULP, with no table, where a, b and a / b are well within the normals."""
    # The difference of their bits is nearly log2(a / b). With that rounded to k, a is near 2^k b.
    element, place = a.type, a.type.fraction_bits
    gap = (a.bits - b.bits + (1 << place - 1)) & -(1 << place)
    near, magic = (b.bits + gap).view(element), 2.0**place
    biased = (gap + encode(1.0, element)).view(unsigned(element.bits)) >> place
    k = (biased | encode(magic, element)).view(element) - (magic + element.bias)
    s = (a - near) / (a + near)
    series = fma(s * s * s, polynomial(s * s, LOG_RATIO[element]), s + s)
    return fma(k, LN_2[element][0], series)


def log_one_minus(power: Exponential, addend: Operand) -> Value:
    """ln(1 - power) + addend, for a power that is a normal number of at most 1 - eps."""
    element, minus_scale = power.r.type, power.normal_scale(-1)
    # The power of two that brings 1 - power to about [0.7, 1.4]. It need not wait for the growth.
    fraction = (1 << element.fraction_bits) - 1
    mirror = encode(1.0, element) + encode(0.7, element) + fraction
    lift = ((mirror - fma(minus_scale, power.r, 1 + minus_scale).bits) & ~fraction).view(element)
    # 1 - power = (1 + t) / lift. A power near 0 and one near 1 both keep their digits.
    lifted = lift * minus_scale
    t, low = product_plus(lifted, power.growth(), (lift - 1) + lifted)
    e, (ln2_high, ln2_low) = exponent(lift), LN_2[element]
    if element is FLOAT64:  # In float32 the high word happens to be near enough.
        low = fma(e, -ln2_low, low)
    rest = fma(*_log1p_less_t(t, LOG_RATIO_NEAR_ONE[element]), low)
    return (fma(e, -ln2_high, t) + addend) + rest


def _log1p_less_t(t: Value, series: Sequence[float]) -> tuple[Value, Value]:
    """Two factors of ln(1 + t) - t."""
    # ln(1 + t) is 2 atanh(s), and 2 s = t - s t keeps the rounding of s out of the leading term.
    s = t / (t + 2)
    square = s * s
    return s, fma(square, polynomial(square, series), -t)
