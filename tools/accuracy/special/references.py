"""Float64 references for the one-argument functions, and where bounds are absolute."""

import numpy as np
from scipy import special


def _within_turn(x):
    return x - 2 * np.rint(x / 2)


def _sinpi(x):
    whole = np.rint(x)
    sine = np.sin(np.pi * (x - whole)) * (1 - 2 * np.abs(_within_turn(whole)))
    return np.where(sine == 0, np.copysign(0, x), sine)


def _cospi(x):
    return _sinpi(0.5 - np.abs(_within_turn(x))) + 0


def _gammaln(x):
    """SciPy keeps its digits beside 1 and 2 only for complex arguments."""
    result, near = special.gammaln(x), np.abs(np.abs(x - 1.5) - 0.5) < 0.01
    result[near] = special.loggamma(x[near] + 0j).real + 0
    return result


def _digamma(x):
    """SciPy loses digits beside the poles."""
    reflected = special.digamma(1 - x) - np.pi * _cospi(x) / _sinpi(x)
    return np.where((x < 0) & (x != np.rint(x)), reflected, special.digamma(x))


HANKEL_FROM = 1024


def hankel(order, x, sin, cos):
    """J(x) by Hankel's expansion, from the sine and cosine of x."""
    a, mu, sign = np.abs(x), 4 * order**2, np.sign(x)
    t, sin = 0.125 / a, sin * sign
    p = 1 - (mu - 1) * (mu - 9) / 2 * t * t
    q = (mu - 1) * t * (1 - (mu - 9) * (mu - 25) / 6 * t * t)
    along, across = (sin - cos, -sin - cos) if order else (sin + cos, sin - cos)
    return (p * along - q * across) / np.sqrt(np.pi * a) * (sign if order else 1)


def _oscillating(order):
    """SciPy rounds x - pi / 4, which spoils its result for large x."""

    def bessel(x):
        result, far = (special.j1 if order else special.j0)(x), np.abs(x) >= HANKEL_FROM
        result[far] = hankel(order, x[far], np.sin(x[far]), np.cos(x[far]))
        return np.copysign(result, x, where=(x == 0) & bool(order), out=result)

    return bessel


def _modified(scaled):
    return lambda x: scaled(x) * np.exp(np.minimum(np.abs(x), 700)) + x * 0


def _odd(function):
    return lambda x: np.copysign(function(x), x)


_IN_SCIPY = "exp10 exprel logit entr ndtr log_ndtr ndtri erfcx gamma i0e"

REFERENCES = {name: getattr(special, name) for name in _IN_SCIPY.split()} | {
    "cbrt": np.cbrt,
    "sinpi": _sinpi,
    "cospi": _cospi,
    "gammaln": _gammaln,
    "digamma": _digamma,
    "sinc": lambda x: np.where(x == 0, 1, _sinpi(x) / (np.pi * x) + 0),
    "erfinv": _odd(special.erfinv),
    "erfcinv": lambda x: special.erfcinv(x) + 0,
    "i0": _modified(special.i0e),
    "i1": _modified(_odd(special.i1e)),
    "i1e": _odd(special.i1e),
    "j0": _oscillating(0),
    "j1": _oscillating(1),
}


def _amplitude(x):
    return np.where(np.abs(x) > 1, 0.05 / np.sqrt(np.abs(x)), np.nan)


def _cancelled_poles(n, x):
    cancels = (x < 0) & (n % 2 == 0) & ((x % 1 != 0.5) | (n == 0))
    return np.where(cancels, np.minimum(special.gamma(n + 1) * 2**n, 1e308), np.nan)


# Beside a zero that comes of cancelling, an ULP is taken at no less than this. NaN is for nowhere.
SCALES = {
    "j0": _amplitude,
    "j1": _amplitude,
    "gammaln": lambda x: np.where(x < -2, 1, np.nan),
    "digamma": lambda x: np.where(x < 0, 1, np.nan),
    "polygamma": _cancelled_poles,
    "betaln": lambda a, b: np.ones_like(a),
}
# These are computed in float64, so a narrower result holds far closer to a zero.
NARROWER_SCALES = {
    "polygamma": lambda n, x: _cancelled_poles(n, x) * np.where(n == 0, 1, 2.0**-24),
    "betaln": lambda a, b: np.full_like(a, 2.0**-24),
}
