"""The true first derivatives of the special functions. None is for one that lanewise refuses."""

import gmpy2
import numpy as np
from gmpy2 import const_pi, exp, log, log1p, mpfr, sqrt
from scipy import special

from tools.accuracy.special import references, values
from tools.accuracy.special.values import (
    bessel,
    betaln,
    cospi,
    erfcinv,
    erfcx,
    erfinv,
    gammaln,
    log_of_inverse,
    more_bits,
    polygamma,
    scaled_bessel,
    sinc,
    sinpi,
    spread,
)

# For differences that cancel as much as the square of an argument, or of its reciprocal.
_cancels = more_bits(lambda *arguments: 2 * spread(*arguments) + 64)


def _bell(x):
    return 2 * exp(-x * x) / sqrt(const_pi())


def _over_x(order_one, x):
    return order_one / x if x else mpfr(0.5)


@_cancels
def _exprel_slope(x):
    return (exp(min(x, 1e6)) * (x - 1) + 1) / (x * x) if x else mpfr(0.5)


@more_bits(lambda a, b: spread(b / a) if b < a else 0)
def _digamma_gap(a, b):
    return gmpy2.digamma(a) - gmpy2.digamma(a + b) if a > 0 and b > 0 else gmpy2.nan()


@_cancels
def _gamma_density(a, x):
    return exp((a - 1) * log(x) - x - gammaln(a)) if a > 0 and x > 0 else gmpy2.nan()


@_cancels
def _beta_density(a, b, x):
    if not (a > 0 and b > 0 and 0 < x < 1):
        return gmpy2.nan()
    return exp((a - 1) * log(x) + (b - 1) * log1p(-x) - betaln(a, b))


def _box_cox(logarithm):
    return (
        lambda x, lmbda: exp((lmbda - 1) * logarithm(x)),
        lambda x, lmbda: logarithm(x) ** 2 * _exprel_slope(lmbda * logarithm(x)),
    )


def _inverse_by_y(y, lmbda):
    return exp(log_of_inverse(y, lmbda) * (1 - lmbda))


def _inverse_by_lmbda(y, lmbda):
    logarithm = log_of_inverse(y, lmbda)
    return -_inverse_by_y(y, lmbda) * logarithm**2 * _exprel_slope(lmbda * logarithm)


def _if_positive(*partials):
    """At and below 0, the first argument is outside the smooth part of the domain."""
    return tuple(lambda x, y, f=f: f(x, y) if x > 0 else gmpy2.nan() for f in partials)


PARTIALS = {
    "cbrt": (lambda x: 1 / (3 * gmpy2.cbrt(x) ** 2),),
    "exp10": (lambda x: gmpy2.exp10(x) * log(10),),
    "sinpi": (lambda x: const_pi() * cospi(x),),
    "cospi": (lambda x: -const_pi() * sinpi(x),),
    "sinc": (_cancels(lambda x: x and (gmpy2.cos(const_pi() * x) - sinc(x)) / x),),
    "exprel": (_exprel_slope,),
    "logit": (lambda p: 1 / (p * (1 - p)),),
    "entr": (lambda x: -1 - log(x),),
    "ndtr": (lambda x: _bell(x / sqrt(2)) / sqrt(8),),
    "log_ndtr": (lambda x: sqrt(2 / const_pi()) / erfcx(-x / sqrt(2)),),
    "ndtri": (lambda p: sqrt(8) / _bell(erfcinv(2 * p)),),
    "erfcx": (_cancels(lambda x: 2 * x * erfcx(x) - _bell(0)),),
    "erfinv": (lambda x: 1 / _bell(erfinv(x)),),
    "erfcinv": (lambda x: -1 / _bell(erfcinv(x)),),
    "gamma": (lambda x: gmpy2.gamma(x) * gmpy2.digamma(x),),
    "gammaln": (gmpy2.digamma,),
    "digamma": (lambda x: polygamma(mpfr(1), x),),
    "i0": (lambda x: bessel(1, x),),
    "i1": (lambda x: bessel(0, x) - _over_x(bessel(1, x), x),),
    "i0e": (_cancels(lambda x: scaled_bessel(1, x) - gmpy2.sign(x) * scaled_bessel(0, x)),),
    "i1e": (
        _cancels(
            lambda x: (
                scaled_bessel(0, x) - _over_x(scaled_bessel(1, x), x) - abs(scaled_bessel(1, x))
            )
        ),
    ),
    "j0": (lambda x: -gmpy2.j1(x),),
    "j1": (lambda x: gmpy2.j0(x) - _over_x(gmpy2.j1(x), x),),
    "xlog1py": (lambda x, y: log1p(y), lambda x, y: x / (1 + y)),
    "rel_entr": _if_positive(lambda x, y: log(x / y) + 1, lambda x, y: -x / y),
    "kl_div": _if_positive(lambda x, y: log(x / y), lambda x, y: 1 - x / y),
    "huber": _if_positive(
        lambda delta, r: max(abs(r) - delta, mpfr(0)), lambda delta, r: max(-delta, min(r, delta))
    ),
    "pseudo_huber": _if_positive(
        lambda delta, r: r**4 / (delta + gmpy2.hypot(delta, r)) ** 2 / gmpy2.hypot(delta, r),
        lambda delta, r: delta * r / gmpy2.hypot(delta, r),
    ),
    "boxcox": _box_cox(log),
    "boxcox1p": _box_cox(log1p),
    "inv_boxcox": (_inverse_by_y, _inverse_by_lmbda),
    "inv_boxcox1p": (_inverse_by_y, _inverse_by_lmbda),
    "polygamma": (None, lambda n, x: polygamma(n + 1, x) if n < 2**24 else gmpy2.nan()),
    "beta": (
        lambda a, b: values.beta(a, b) * _digamma_gap(a, b),
        lambda a, b: values.beta(a, b) * _digamma_gap(b, a),
    ),
    "betaln": (_digamma_gap, lambda a, b: _digamma_gap(b, a)),
    "gammainc": (None, _gamma_density),
    "gammaincc": (None, lambda a, x: -_gamma_density(a, x)),
    "betainc": (None, None, _beta_density),
}


def _gamma_scale(x):
    return np.where(x < 0, np.abs(special.gamma(x)), 0)


# See `tools.accuracy.derivatives`.
SCALES = {
    "sinc": lambda x: np.where(np.abs(x) > 1, 0.25 / np.abs(x), 0),
    "entr": lambda x: (np.abs(x - 0.4) < 0.4) * 0.25,
    "rel_entr": lambda x, y: (np.abs(x / y - 0.4) < 0.4) * 0.25,
    "gamma": _gamma_scale,
    "gammaln": references.SCALES["digamma"],
    "polygamma": lambda n, x: references.SCALES["polygamma"](n + 1, x),
    "i1e": lambda x: (np.abs(np.abs(x) - 1.55) < 0.5) / 32,
    "j0": references.SCALES["j1"],
    "j1": lambda x: 4 * references.SCALES["j0"](x),
}
