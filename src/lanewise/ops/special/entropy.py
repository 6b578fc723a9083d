"""Logarithms of probabilities: logit, xlog1py, and the terms of entropies and divergences."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from lanewise.approx.double_word import ordered_sum
from lanewise.approx.interval import is_outside
from lanewise.approx.logarithm import log_plus
from lanewise.approx.polynomial import polynomial
from lanewise.ir.primitives import copysign, fma, is_nan, lesser, rare, select
from lanewise.ir.value import Operand, Value
from lanewise.ops.definition import op
from lanewise.ops.elementary.logarithm import log, log1p
from lanewise.ops.selection import where
from lanewise.ops.signatures import FLOATS
from lanewise.ops.special.extended import MODERATE, Extended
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
    return _of_log_ratio(x, y, lambda a, b, log, _: log * a, _outside(x, y, x * (x - y), 0))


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

    def formula(a: Extended, b: Extended, log: Extended, is_moderate: bool) -> Extended:
        if x.type is not FLOAT64:  # Two floats are never so close that float64 would not do.
            return log * a + (b - a)
        result = deviance(a, b - a, log)
        # x log(x / y) may overflow where the result does not.
        return result if is_moderate else result.where(result.high < math.inf, (log - 1) * a + b)

    return _of_log_ratio(x, y, formula, _outside(x, y, math.nan, y))


def deviance(count: Extended, gap: Extended, log_ratio: Extended) -> Extended:
    """count log(count / mean) + gap, given that logarithm and the normalised gap mean - count."""
    # With m = gap / count it is gap m (1/2 - m/3 + m^2/4 - ...), in which nothing cancels.
    m = gap / count
    terms = range(3, 13 if count.element is FLOAT64 else 8)
    series = m.high * polynomial(m.high, [(-1) ** k / k for k in terms])
    near = gap * m * (m.like(0.5) + series)
    return near.where(abs(m.high) < 2.0**-6, log_ratio * count + gap)


def _of_log_ratio(x: Value, y: Value, formula: Callable[..., Extended], outside: Value) -> Value:
    """formula(x, y, ln(x / y), is_moderate) if both are positive and finite, else `outside`."""
    a, b = Extended.of(x), Extended.of(y)
    quick, careful = (
        formula(a, b, a.log_over(b, is_moderate=m), m).rounded() for m in (True, False)
    )
    finite = (float(x.type.smallest_normal) * float(x.type.eps), float(x.type.max))
    moderate = MODERATE if x.type is FLOAT64 else finite
    careful = select(is_outside(x, *finite) | is_outside(y, *finite), outside, careful)
    return rare(is_outside(x, *moderate) | is_outside(y, *moderate), careful, quick)


def _outside(x: Value, y: Value, at_infinity: Operand, at_zero: Operand) -> Value:
    other = select((x == 0) & (y >= 0), at_zero, select(is_nan(x) | is_nan(y), x + y, math.inf))
    return select((x > 0) & (y > 0), at_infinity, other)


@op(FLOATS, derivative=(lambda dz, z, x, y: dz / x, lambda dz, z, x, y: -dz / y))
def _log_ratio(x: Value, y: Value) -> Value:
    return _of_log_ratio(x, y, lambda a, b, log, _: log, log_plus(x / y))


@op(FLOATS, derivative=(lambda dz, z, x, y: -dz / y, lambda dz, z, x, y: dz * (x / y / y)))
def _kl_div_slope(x: Value, y: Value) -> Value:
    return select(x == 0, 1, (y - x) / y)
