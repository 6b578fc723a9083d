"""The beta function and its logarithm."""

from __future__ import annotations

import math

from lanewise.approx import coefficients
from lanewise.approx.coefficients.exponential import LN_2
from lanewise.ir.primitives import (
    copysign,
    floor,
    fma,
    greater,
    is_nan,
    lesser,
    rint,
    select,
    sqrt,
)
from lanewise.ir.value import Value, constant
from lanewise.ops.definition import op
from lanewise.ops.signatures import FLOATS
from lanewise.ops.special.extended import Extended, branch, scaled_product
from lanewise.ops.special.half_turns import cospi, sinpi
from lanewise.ops.special.polygamma import is_pole, polygamma, polygamma_gap
from lanewise.ops.special.stirling import stirling_error
from lanewise.types.element import FLOAT64

__all__ = ["beta", "betaln"]

_LN_4 = tuple(2 * word for word in LN_2[FLOAT64])
_TYPICAL = ((0.1, 20), (0.1, 20))


@op(
    FLOATS,
    ulp=8,
    derivative=(lambda dy, y, a, b: dy * _slope(a, b), lambda dy, y, a, b: dy * _slope(b, a)),
    typical=_TYPICAL,
)
def beta(a: Value, b: Value) -> Value:
    """gamma(a) gamma(b) / gamma(a + b)."""
    log, sign = _log_and_sign(a, b)
    return log.exp(sign).to(a.type)


@op(
    FLOATS,
    derivative=(
        lambda dy, y, a, b: (
            -dy * (y * polygamma_gap(a, b, order=0) + beta(a, b) * polygamma_gap(a, b, order=1))
        ),
        lambda dy, y, a, b: (
            -dy * (y * polygamma_gap(b, a, order=0) + beta(a, b) * polygamma(1, a + b))
        ),
    ),
)
def _slope(a: Value, b: Value) -> Value:
    """B (digamma(a) - digamma(a + b)). For a tiny b, either factor may be out of range."""
    (log, sign), x, h = _log_and_sign(a, b), a.to(FLOAT64), b.to(FLOAT64)
    is_linear = (h > 0) & (h < x * 2.0**-100)
    step = select(is_linear, x * 2.0**-100, h)
    gap, power = polygamma_gap(x, step, order=0), log.power()
    factors = [power.unscaled() * -sign, gap, select(is_linear, h, 1)]
    return scaled_product(factors, power.n, [select(is_linear, step, 1)]).to(a.type)


@op(
    FLOATS,
    ulp=4,
    derivative=(
        lambda dy, y, a, b: -dy * polygamma_gap(a, b, order=0),
        lambda dy, y, a, b: -dy * polygamma_gap(b, a, order=0),
    ),
    typical=_TYPICAL,
)
def betaln(a: Value, b: Value) -> Value:
    """The logarithm of the beta function's magnitude."""
    return _log_and_sign(a, b)[0].rounded()


def _log_and_sign(a: Value, b: Value) -> tuple[Extended, Value]:
    """For p <= q, s = p + q, and S(x) = sin(pi x) / pi, reflection gives a negative p's B(p, q):

    s > 0:      1 / (S(p) q B(1 - p, s))
    q > 0 >= s: S(s) B(1 - s, q) / S(p)
    q < 0:      S(s) / (S(p) S(q) (1 - s) B(1 - p, 1 - q))
    """
    p, q = Extended.of(select(is_nan(a), a, lesser(a, b))), Extended.of(greater(a, b))
    s = p + q
    are_negative, sum_is_positive = q.high < 0, s.high > 0
    first = (1 - p).where(are_negative | sum_is_positive, (1 - s).normalised())
    second = (1 - q).where(are_negative, s.where(sum_is_positive, q))
    is_ordered = first.high < second.high
    reflected = [first.where(is_ordered, second), second.where(is_ordered, first)]
    is_unusual = ~((p.high > 0) & (q.high < math.inf))
    log = _log_beta(*branch(is_unusual, reflected, [p, q]))

    # A whole q can cancel a pole of gamma(p). S(s) / S(p) is then (-1)^q.
    is_cancelled = (q.high > 0) & (floor(q.high) == q.high) & (s.high <= 0) & (s.high > -math.inf)
    top = p.like(1).where(sum_is_positive, _sine_over_pi(s) / (1 - s).where(are_negative, 1))
    top = p.like(cospi(q.high)).where(is_cancelled, top)
    sine = p.like(1).where(is_cancelled, _sine_over_pi(p))
    other = _sine_over_pi(q).where(are_negative, q.where(sum_is_positive, 1))
    unusual = (
        top.log() - sine.log() - other.log() + (-log).where(are_negative | sum_is_positive, log)
    )
    sign = copysign(1, top.high) * copysign(1, sine.high) * copysign(1, other.high)

    has_pole = (is_pole(p.high) & ~is_cancelled) | is_pole(q.high)
    limit = select(p.high < math.inf, -p.high * math.inf, math.nan)
    unusual = p.like(limit).where(q.high == math.inf, unusual)
    unusual = p.like(math.inf).where(has_pole & ~is_nan(a) & ~is_nan(b), unusual)
    sign = select(has_pole | (top.high == 0) | (p.high > 0), 1, sign)
    log, signed = branch(is_unusual, [unusual, p.like(sign)], [log, p.like(1)])
    return log.where((abs(p.high) != 1) | (q.high != 1), 0), signed.high


def _sine_over_pi(x: Extended) -> Extended:
    within_turn = (x - rint(x.high * 0.5) * 2).normalised()
    whole = rint(within_turn.high)
    sine = x.like(
        sinpi((within_turn - whole).value) * select(abs(whole) == 1, constant(-1, FLOAT64), 1)
    )
    return x.where(abs(x.high) < 2.0**-60, sine * coefficients.gamma.OVER_PI[FLOAT64])


def _log_beta(p: Extended, q: Extended) -> Extended:
    """ln B(p, q) for 0 < p <= q, by Stirling's formula for p, q and s = p + q:

    p ln(p / q) - s ln(1 + p / q) + ln sqrt(2 pi s / (p q)), and the formula's three errors.
    """
    # An argument below 1 is raised by B(p, q) = B(p + 1, q) s / p.
    s, p_is_small, q_is_small = p.high + q.high, p.high < 1, q.high < 1
    factor = select(p_is_small, s, 1) / select(q_is_small, q.high, 1) * select(q_is_small, s + 1, 1)
    divisor = select(p_is_small, p.high, 1)
    p, q = p + p_is_small.to(FLOAT64), q + q_is_small.to(FLOAT64)

    ratio = p / q
    excess = ratio.log1p()
    # The logarithm passes through 0, so a float32 result needs these to be as good as they come.
    first, second, both = (stirling_error(z, FLOAT64) for z in (p.high, q.high, p.high + q.high))
    root = sqrt(fma(ratio.high, math.tau, math.tau) / p.high)
    rest = p.like(factor * (root / 4)).log_over(p.like(divisor)) + _LN_4 + (first + (second - both))
    return (ratio.log() - excess) * p - excess * q + rest
