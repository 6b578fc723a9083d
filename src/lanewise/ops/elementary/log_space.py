"""Sums and differences of numbers that are held as their logarithms."""

from __future__ import annotations

import math

from lanewise.approx.coefficients.logarithm import LOG2_SERIES
from lanewise.approx.double_word import DoubleWord, exact_sum, multiply, ordered_sum, product_plus
from lanewise.approx.exponential import (
    LIFT,
    LOG2_E,
    Exponential,
    decay,
    one_minus,
    split_exp,
    split_exp2,
    underflow_limit,
)
from lanewise.approx.logarithm import log1p_of_small, log_one_minus, log_plus
from lanewise.approx.rough import rough_softplus_excess
from lanewise.ir.primitives import fma, greater, is_nan, lesser, rare, select
from lanewise.ir.value import Value, constant
from lanewise.ops.definition import op
from lanewise.ops.selection import where
from lanewise.ops.signatures import FLOATS
from lanewise.types.element import ElementType

__all__ = ["log1mexp", "logaddexp", "logaddexp2", "logsubexp"]

_LN_2 = math.log(2)


@op(
    FLOATS,
    ulp=3,
    derivative=(lambda dy, y, a, b: dy * _share(a, b), lambda dy, y, a, b: dy * _share(b, a)),
    typical=((-10, 10), (-10, 10)),
)
def logaddexp(a: Value, b: Value) -> Value:
    """log(e^a + e^b), without overflow, and with no cut-off for a small term."""
    larger = greater(a, b)
    # The sum is exact unless `larger` is so far above 0 that the result would not notice.
    gap, gap_low = ordered_sum(lesser(b, a), -larger)
    excess = _log1p(split_exp(gap, gap_low))
    total = (larger + excess.high) + excess.low
    return select(gap > underflow_limit(a.type), total, select(is_nan(a), a, larger))


def _log1p(power: Exponential) -> DoubleWord:
    """ln(1 + power), for a power of at most 1."""
    scale = power.normal_scale(LIFT) / LIFT
    t, t_low = product_plus(scale, power.growth(), scale)
    high, low = log1p_of_small(t)
    # The weight of t's low word is 1 / (1 + t), and a constant is near enough.
    return DoubleWord(high, fma(t_low, 0.7, low))


@logaddexp.narrow
def _(a: Value, b: Value, element: ElementType) -> Value:
    return greater(a, b) + rough_softplus_excess(select(a == b, 0, a - b), element)


@op(
    FLOATS,
    ulp=3,
    derivative=(lambda dy, y, a, b: dy * _share2(a, b), lambda dy, y, a, b: dy * _share2(b, a)),
    typical=((-10, 10), (-10, 10)),
)
def logaddexp2(a: Value, b: Value) -> Value:
    """log2(2^a + 2^b), without overflow, and with no cut-off for a small term."""
    larger = greater(a, b)
    gap = ordered_sum(lesser(b, a), -larger)
    log2_e = DoubleWord(*(constant(word, a.type) for word in LOG2_SERIES[a.type][:2]))
    excess = multiply(_log1p(_power_of_two(gap)), log2_e)
    total = select(a == b, a + 1, (larger + excess.high) + excess.low)  # Exactly 0 at -1.
    return select(gap.high > underflow_limit(a.type) * LOG2_E, total, select(is_nan(a), a, larger))


def _power_of_two(x: DoubleWord) -> Exponential:
    shifted, r = split_exp2(x.high)
    return Exponential(shifted, fma(x.low, _LN_2, r))


@op(
    FLOATS,
    ulp=3,
    derivative=(
        lambda dy, y, a, b: dy * where((a == -math.inf) & (a == b), 0, 1 + _odds(a, b)),
        lambda dy, y, a, b: dy * -_odds(a, b),
    ),
    typical=((0, 10), (-10, 0)),
)
def logsubexp(a: Value, b: Value) -> Value:
    """log(e^a - e^b): -inf where a equals b, and NaN where a is the smaller or both are inf."""
    gap, gap_low = exact_sum(b, -a)
    close = select((a == b) & (a < math.inf), -math.inf, a + log_plus(-gap))
    extreme = select(gap < -1, a - _ratio(b, a).rounded(), close)
    return rare(_is_extreme(gap), extreme, log_one_minus(split_exp(gap, gap_low), a))


@op(FLOATS, ulp=3, nudged=True, derivative=lambda dy, y, x: dy * -_odds(0, x), typical=(-10, 0))
def log1mexp(x: Value) -> Value:
    """log(1 - e^x) for x <= 0, without cancellation at either end."""
    extreme = select(x < -1, -decay(x).rounded(), log_plus(-x))
    return rare(_is_extreme(x), extreme, log_one_minus(split_exp(x), -0.0))


def _is_extreme(x: Value) -> Value:
    """Whether log(1 - e^x) is as good as log(-x), or as -e^x and nearly subnormal."""
    return ~(x < -float(x.type.eps)) | (x < math.log(x.type.smallest_normal) + 1)


def _ratio(smaller: Value, larger: Value) -> Exponential:
    """e^(smaller - larger). Rounding the difference alone would cost up to 2^5 ULP."""
    high, low = exact_sum(smaller, -larger)
    return decay(high, select(high > underflow_limit(high.type), low, 0))


@op(
    FLOATS,
    derivative=(
        lambda dy, y, a, b: dy * (y * _share(b, a)),
        lambda dy, y, a, b: dy * -(y * _share(b, a)),
    ),
)
def _share(a: Value, b: Value) -> Value:
    """e^a / (e^a + e^b), and 0 where both terms are 0."""
    return _share_by_ratio(a, b, _ratio(lesser(b, a), greater(a, b)).rounded())


@op(
    FLOATS,
    derivative=(
        lambda dy, y, a, b: dy * (y * _share2(b, a) * _LN_2),
        lambda dy, y, a, b: dy * -(y * _share2(b, a) * _LN_2),
    ),
)
def _share2(a: Value, b: Value) -> Value:
    """The same in base 2."""
    gap = exact_sum(lesser(b, a), -greater(a, b))
    vanishes = gap.high < underflow_limit(a.type) * LOG2_E
    return _share_by_ratio(a, b, select(vanishes, 0, _power_of_two(gap).rounded()))


def _share_by_ratio(a: Value, b: Value, ratio: Value) -> Value:
    t = select(a == b, 1, ratio)
    return select((a == b) & (a == -math.inf), 0, select(a < b, t, 1) / (1 + t))


@op(
    FLOATS,
    derivative=(
        lambda dy, y, a, b: dy * -(y * (1 + y)),
        lambda dy, y, a, b: dy * (y * (1 + y)),
    ),
)
def _odds(a: Value, b: Value) -> Value:
    """e^b / (e^a - e^b) for b <= a, and 0 where both terms are 0."""
    power = _ratio(b, a)
    odds = power.rounded() / one_minus(power).rounded()
    return select(b > a, math.nan, select((a == b) & (a == -math.inf), 0, odds))
