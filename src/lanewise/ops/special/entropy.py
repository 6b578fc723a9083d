"""Logarithms of probabilities: logit, xlog1py, and the terms of entropies and divergences."""

from __future__ import annotations

import math
from typing import Any

from lanewise.approx.double_word import ordered_sum
from lanewise.approx.logarithm import log_plus
from lanewise.approx.polynomial import polynomial
from lanewise.ir.primitives import copysign, fma, is_nan, lesser, rare, select
from lanewise.ir.value import Operand, Value
from lanewise.ops.definition import op
from lanewise.ops.elementary.logarithm import log, log1p
from lanewise.ops.selection import where
from lanewise.ops.signatures import FLOATS
from lanewise.ops.special.extended import Extended
from lanewise.types.element import FLOAT64

__all__ = ["entr", "kl_div", "logit", "rel_entr", "xlog1py"]

_PROBABILITY = (0.001, 0.999)
_POSITIVE = (0.01, 10)


@op(FLOATS, ulp=4, derivative=lambda dy, y, p: dy * _logit_slope(p), typical=_PROBABILITY)
def logit(p: Value) -> Value:
    """log(p / (1 - p)), the inverse of `sigmoid`."""
    # With s the smaller of p and 1 - p, its size is log(1 + (1 - 2 s) / s).
    s = lesser(p, 1 - p)
    odds, low = ordered_sum(1, fma(s, -2, 1) / s)
    # The low word's weight is 1 / odds. Where it matters, that is close to 2 s.
    size = log_plus(odds, low * (s + s))
    return copysign(rare(s < float(p.type.smallest_normal), -log_plus(s), size), p - 0.5)


@op(FLOATS, derivative=lambda dy, y, p: dy * ((2 * p - 1) * y * y))
def _logit_slope(p: Value) -> Value:
    return 1 / fma(-p, p, p)


@op(
    FLOATS,
    ulp=4,
    derivative=(
        lambda dz, z, x, y: dz * log1p(y),
        lambda dz, z, x, y: dz * (x / where((x == 0) & (y == -1), 1, 1 + y)),
    ),
    typical=((-10, 10), (-0.9, 10)),
)
def xlog1py(x: Value, y: Value) -> Value:
    """x log(1 + y), and 0 where x is 0 unless y is NaN."""
    return select((x == 0) & ~is_nan(y), 0, x * log1p(y))


@op(FLOATS, ulp=4, derivative=lambda dy, y, x: dy * (-1 - log(x)), typical=_PROBABILITY)
def entr(x: Value) -> Value:
    """-x log(x): 0 at 0, and -inf below it."""
    return select(x < 0, -math.inf, select(x == 0, 0, -x * log_plus(x)))


def _ratio(x: Any, y: Any) -> Any:
    """x / y, and 0 where both are 0: along x = 0, the slope of x log(y) is 0."""
    return x / where((x == 0) & (y == 0), 1, y)


@op(
    FLOATS,
    ulp=4,
    derivative=(
        lambda dz, z, x, y: dz * (_log_ratio(x, y) + 1),
        lambda dz, z, x, y: dz * -_ratio(x, y),
    ),
    typical=(_POSITIVE, _POSITIVE),
)
def rel_entr(x: Value, y: Value) -> Value:
    """x log(x / y): 0 where x is 0 and y is not negative, and inf if either is negative."""
    inside = (Extended.of(x).log_over(Extended.of(y)) * Extended.of(x)).rounded()
    return _divergence(x, y, inside, x * (x - y), 0)


@op(
    FLOATS,
    ulp=4,
    derivative=(
        lambda dz, z, x, y: dz * _log_ratio(x, y),
        lambda dz, z, x, y: dz * _kl_div_slope(x, y),
    ),
    typical=(_POSITIVE, _POSITIVE),
)
def kl_div(x: Value, y: Value) -> Value:
    """x log(x / y) - x + y: y where x is 0 and y is not negative, and inf if either is negative."""
    a, b = Extended.of(x), Extended.of(y)
    return _divergence(x, y, deviance(a, b - a, a.log_over(b)).rounded(), math.nan, y)


def deviance(count: Extended, gap: Extended, log_ratio: Extended) -> Extended:
    """count log(count / mean) + gap, given that logarithm and the normalised gap mean - count."""
    # With m = gap / count it is gap m (1/2 - m/3 + m^2/4 - ...), in which nothing cancels.
    m = gap / count
    terms = range(3, 13 if count.element is FLOAT64 else 8)
    series = m.high * polynomial(m.high, [(-1) ** k / k for k in terms])
    near = gap * m * (m.like(0.5) + series)
    far = (log_ratio - 1) * count + (count + gap)
    return near.where(abs(m.high) < 2.0**-6, far)


def _divergence(x: Value, y: Value, inside: Value, at_infinity: Operand, at_zero: Operand) -> Value:
    outside = select((x == 0) & (y >= 0), at_zero, select(is_nan(x) | is_nan(y), x + y, math.inf))
    are_positive = (x > 0) & (y > 0)
    is_usual = are_positive & (x < math.inf) & (y < math.inf)
    return rare(~is_usual, select(are_positive, at_infinity, outside), inside)


@op(FLOATS, derivative=(lambda dz, z, x, y: dz / x, lambda dz, z, x, y: -dz / y))
def _log_ratio(x: Value, y: Value) -> Value:
    is_usual = (x > 0) & (y > 0) & (x < math.inf) & (y < math.inf)
    return rare(~is_usual, log_plus(x / y), Extended.of(x).log_over(Extended.of(y)).rounded())


@op(FLOATS, derivative=(lambda dz, z, x, y: -dz / y, lambda dz, z, x, y: dz * (x / y / y)))
def _kl_div_slope(x: Value, y: Value) -> Value:
    return select(x == 0, 1, (y - x) / y)
