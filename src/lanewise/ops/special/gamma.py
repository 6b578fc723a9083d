"""The gamma function and its logarithm."""

from __future__ import annotations

import math

from lanewise.approx import coefficients
from lanewise.approx.logarithm import log_terms
from lanewise.approx.pieces import end_of
from lanewise.approx.polynomial import polynomial
from lanewise.ir.control import piecewise
from lanewise.ir.primitives import fma, ldexp, lesser, rare, select
from lanewise.ir.value import Value
from lanewise.ops.definition import op
from lanewise.ops.signatures import FLOATS
from lanewise.ops.special.extended import Extended, branch
from lanewise.ops.special.half_turns import sinpi
from lanewise.ops.special.polygamma import digamma, is_pole, polygamma
from lanewise.ops.special.stirling import log_gamma_ratio, stirling_remainder
from lanewise.types.element import FLOAT64

__all__ = ["gamma", "gammaln", "lgamma"]

# Nearer to 0 than this, gamma(x) is 1 / x on either side.
_TINY = 2.0**-60
_OVERFLOWED = 200


@op(FLOATS, ulp=4, derivative=lambda dy, y, x: dy * _gamma_slope(x), typical=(0.1, 20))
def gamma(x: Value) -> Value:
    """The gamma function, which is (x - 1)! at a positive integer. NaN at a negative integer."""
    return _times_gamma(1, x)


@op(FLOATS, derivative=lambda dy, y, x: dy * (y * digamma(x) + gamma(x) * polygamma(1, x)))
def _gamma_slope(x: Value) -> Value:
    return _times_gamma(digamma(lesser(_OVERFLOWED, x)).to(FLOAT64), x)


def _times_gamma(factor: Value | float, x: Value) -> Value:
    log, divisor = _split_gamma(lesser(_OVERFLOWED, x))
    power = log.power()
    result = ldexp((divisor.like(power.unscaled() * factor) / divisor).value, power.n)
    return select((x < 0) & is_pole(x), math.nan, result.to(x.type))


def _split_gamma(x: Value) -> list[Extended]:
    """(log, divisor), where gamma(x) = e^log / divisor."""
    wide, a = Extended.of(x), Extended.of(abs(x))
    is_small = a.high < 1
    z = a + is_small.to(FLOAT64)
    log = (z - 0.5) * z.log() - z + stirling_remainder(z)
    # gamma(-a) = pi / (sin(-pi a) gamma(1 + a))
    reflected = [
        -log + coefficients.gamma.LOG_PI[FLOAT64],
        wide.like(sinpi(wide.high)) * select(is_small, 1, a.high),
    ]
    return branch(x < -_TINY, reflected, [log, wide.like(select(is_small, wide.high, 1))])


@op(
    FLOATS,
    ulp=4,
    derivative=lambda dy, y, x: dy * digamma(x),
    typical=(0.1, 20),
    aliases=("lgamma",),
)
def gammaln(x: Value) -> Value:
    """The logarithm of the gamma function's magnitude."""
    whole, rest = log_terms(x)
    # From 1/2 to 8 it is (x - 1) (x - 2) times a smooth function. Below, x is raised by 1.
    is_small = x < 0.5
    u = select(is_small, x, x - 1)
    zeros, ratio = fma(u, u, -u) + 0, log_gamma_ratio(u + 1)
    moderate = fma(zeros, ratio, select(is_small, -(whole + rest), 0))
    t, constant = 1 / x, coefficients.gamma.LOG_ROOT_TWO_PI[FLOAT64][0] - 0.5
    error = fma(t, polynomial(t * t, coefficients.gamma.STIRLING_SERIES[x.type]), constant)
    large = fma(x - 0.5, (whole - 1) + rest, error)
    end = end_of(coefficients.gamma.LOG_GAMMA_RATIO[x.type])
    positive = piecewise((x < end, moderate), otherwise=large)

    log, divisor = _split_gamma(x)
    at_pole = select(x == -math.inf, x, math.inf)  # As in SciPy.
    return rare(x < 0, select(is_pole(x), at_pole, (log - divisor.log()).rounded()), positive)


lgamma = gammaln
