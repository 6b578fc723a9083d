"""The true values of the special functions, from MPFR, and from mpmath where MPFR has none.

Each takes and returns `mpfr`s. At an infinity and outside the domain, it is SciPy's value,
except for the beta function, where SciPy follows no one rule.
"""

import functools
import math

import gmpy2
import mpmath
from gmpy2 import const_pi, erfc, exp, expm1, inf, is_finite, is_nan, log, log1p, mpfr, nan, sqrt
from scipy import special

_EXACT = gmpy2.context(precision=2200)  # Holds any sum of two float64 numbers.


def more_bits(bits):
    """Run a function with `bits` more precision, which may depend on its arguments."""

    def decorate(function):
        @functools.wraps(function)
        def precise(*arguments):
            extra = bits(*arguments) if callable(bits) else bits
            with gmpy2.context(gmpy2.get_context(), precision=_precision() + extra):
                return function(*arguments)

        return precise

    return decorate


def _precision():
    return gmpy2.get_context().precision


def spread(*numbers):
    """How many bits lie between the largest and the smallest of `numbers` and 1."""
    exponents = [0, *(gmpy2.get_exp(x) for x in numbers if gmpy2.is_regular(x))]
    return max(exponents) - min(exponents)


def _in_mpmath(function, *arguments):
    with mpmath.workprec(_precision()):
        value = function(*(mpmath.mpf(mpmath.mpmathify(x)) for x in arguments))
    sign, digits, exponent, _ = value._mpf_
    return (-1) ** sign * mpfr(digits) * gmpy2.exp2(exponent)


def _or_scipy(name, is_inside, finite=slice(None)):
    """SciPy's NaN, infinity or limit, unless `is_inside` holds and those arguments are `finite`."""

    def decorate(function):
        def extended(*arguments):
            if all(map(is_finite, arguments[finite])) and is_inside(*arguments):
                return function(*arguments)
            return mpfr(float(getattr(special, name)(*map(float, arguments))))

        return extended

    return decorate


def is_pole(x):
    return x <= 0 and (gmpy2.is_integer(x) or x == -math.inf)


def sinpi(x):
    if not is_finite(x):
        return nan()
    turn = gmpy2.fmod(x, 2)
    return gmpy2.copy_sign(mpfr(0), x) if gmpy2.is_integer(x) else _sin_of_half_turns(turn)


@more_bits(64)
def _sin_of_half_turns(x):
    return (
        mpfr(gmpy2.sign(x) * (2 - abs(2 * x))) if abs(x) % 1 == 0.5 else gmpy2.sin(const_pi() * x)
    )


@more_bits(64)
def cospi(x):
    return sinpi(0.5 - abs(gmpy2.fmod(x, 2))) + 0


def sinc(x):
    return mpfr(1) if x == 0 else sinpi(x) / (const_pi() * x) + 0


@more_bits(64)
def erfcx(x):
    if x < 1e4 or is_nan(x):
        return inf() if x < -1e4 else exp(x * x) * erfc(x)
    term = total = 1 / (x * sqrt(const_pi()))
    for k in range(1, _precision() // 16):
        term *= (0.5 - k) / (x * x)
        total += term
    return total


@more_bits(16)
def ndtr(x):
    return erfc(-x / sqrt(2)) / 2


def log_ndtr(x):
    return log(erfcx(-x / sqrt(2)) / 2) - x * x / 2 if x < 0 else log1p(-ndtr(-x))


def _newton(function, slope, target, start):
    y = mpfr(float(start))
    for _ in range(20):
        step = (function(y) - target) / slope(y)
        y -= step
        if abs(step) <= abs(y) * 2.0 ** (-_precision() // 2 - 8):
            return y
    raise ArithmeticError("Newton's method did not converge")


@more_bits(16)
def erfinv(x):
    if not abs(x) < 0.5:
        return gmpy2.sign(x) * erfcinv(1 - abs(x)) if is_finite(x) else nan()
    slope = 2 / sqrt(const_pi())
    return x and _newton(gmpy2.erf, lambda y: slope * exp(-y * y), x, special.erfinv(float(x)))


@_or_scipy("erfcinv", lambda x: 0 < x < 2)
def erfcinv(x):
    if x > 0.5:
        return -erfcinv(2 - x) if x >= 1.5 else erfinv(1 - x)
    start, slope = special.erfcinv(max(float(x), 1e-307)), -2 / sqrt(const_pi())
    return _newton(lambda y: log(erfc(y)), lambda y: slope / erfcx(y), log(x), start)


def scaled_bessel(order, x):
    """exp(-|x|) I(x)."""
    if not gmpy2.is_regular(x):
        size = mpfr(x == 0 and order == 0)
        return x if is_nan(x) else gmpy2.copy_sign(size, x) if order else size
    return _in_mpmath(lambda x: mpmath.besseli(order, x) * mpmath.exp(-abs(x)), x)


def bessel(order, x):
    if not is_finite(x):
        return nan()
    return scaled_bessel(order, x) * exp(min(abs(x), 1e4))


@_or_scipy("gammaln", lambda x: True)
def gammaln(x):
    return gmpy2.lgamma(x)[0]


def _hurwitz(s, x, unit):
    """The sum over k >= 0 of (unit / (x + k))^s: in full, or with a far Euler-Maclaurin tail."""
    total = mpfr(0)
    while x < 4 * s + 100:
        term = exp(s * log(unit / x))
        total, x = total + term, x + 1
        if term <= total * 2.0**-200:
            return total
    tail, term = x / (s - 1) + 0.5, s / (2 * x)
    for j, number in _bernoulli_numbers():
        tail += term * number
        term *= (s + j - 1) * (s + j) / ((j + 1) * (j + 2) * x * x)
    return total + tail * exp(s * log(unit / x))


@functools.cache
def _bernoulli_numbers():
    return [(j, gmpy2.mpq(*mpmath.bernfrac(j))) for j in range(2, 50, 2)]


@more_bits(lambda n, x: spread(n) + 32)
def polygamma(n, x):
    if n == 0:
        return gmpy2.digamma(x)
    if not (n > 0 and gmpy2.is_integer(n)) or is_nan(x):
        return nan()
    s, sign = n + 1, -1 if gmpy2.fmod(n, 2) == 0 else 1
    if is_pole(x) or x == math.inf:
        return sign * (inf() if x <= 0 else mpfr(0))
    if x < 0 and sign < 0 and gmpy2.is_integer(2 * x):
        x = 1 - x  # The reflection formula's cotangent is odd about each half-integer.
    if x > 0:
        unit, total = x, _hurwitz(s, x, x)
    else:
        below = gmpy2.rint_ceil(x) - x
        unit = min(below, 1 - below)
        total = _hurwitz(s, 1 - below, unit) + sign * _hurwitz(s, below, unit)
        total -= sign * _hurwitz(s, 1 - x, unit)
    return sign * total * exp(gammaln(s) - s * log(unit))


@more_bits(lambda a, b: spread(max(abs(a), abs(b), mpfr(1))) + 64)
def _log_beta(a, b):
    """The logarithm of the magnitude, and the sign."""
    (a, b), s = sorted((a, b)), _EXACT.add(a, b)
    if is_nan(a) or is_nan(b) or a == math.inf:
        return nan(), 1
    if is_pole(a) and b > 0 and gmpy2.is_integer(b) and -math.inf < s <= 0:
        return _log_beta(1 - s, b)[0], -1 if gmpy2.fmod(b, 2) else 1
    if is_pole(a) or is_pole(b):
        return inf(), 1
    if b == math.inf:
        return -a * b, gmpy2.lgamma(a)[1]
    if is_pole(s):
        return -inf(), 1
    logs, signs = zip(*map(gmpy2.lgamma, (a, b, s)), strict=True)
    return logs[0] + logs[1] - logs[2], math.prod(signs)


def betaln(a, b):
    return _log_beta(a, b)[0]


def beta(a, b):
    logarithm, sign = _log_beta(a, b)
    return sign * exp(logarithm)


# The incomplete functions come from their series of positive terms where that is short, and else
# from quadrature. The library uses neither method. mpmath's own fail for large shapes.
_SHORT = 2000


def _series(ratio):
    """1 + r(0) + r(0) r(1) + ..."""
    term = total = mpfr(1)
    for k in range(100 * _SHORT):
        term *= ratio(k)
        total += term
        if gmpy2.get_exp(total) - gmpy2.get_exp(term) > _precision() or not term:
            return total
    raise ArithmeticError("the series did not converge")


def _one_minus(tail):
    """1 - tail(), again with more bits if it cancels, until it is far below every float."""
    for bits in (64, 1200):
        rest = more_bits(bits)(lambda: 1 - tail())()
        if rest > 2.0**-60:
            break
    return rest if rest > gmpy2.exp2(-1150) else mpfr(0)


def _tails(log_density, y, slope, curvature):
    """The integrals of a log-concave density up to y and from y, by a double-exponential rule."""
    width, top = gmpy2.copy_sign(1 / (abs(slope) + sqrt(curvature)), -slope), log_density(y)
    total = mpfr(0)
    for t in (mpfr(k) / 16 for k in range(-72, 80) if top > -1e4):
        u = exp(t - exp(-t))
        total += exp(log_density(y + width * u)) * u * (1 + exp(-t))
    near = total * abs(width) / 16
    return (near, 1 - near) if width < 0 else (1 - near, near)


@more_bits(lambda a, x, is_upper: max(gmpy2.get_exp(a), 0) + 16)
def _gamma_tail(a, x, is_upper):
    def lower():
        return exp(a * log(x) - x - gammaln(a + 1)) * _series(lambda k: x / (a + (k + 1)))

    if x <= _SHORT:
        return _one_minus(lower) if is_upper else min(lower(), mpfr(1))
    norm = gammaln(a)
    return _tails(lambda y: a * y - exp(y) - norm, log(x), a - x, x)[is_upper]


@_or_scipy("betainc", lambda a, b, x: a > 0 and b > 0 and 0 < x < 1)
@more_bits(lambda a, b, x: max(gmpy2.get_exp(a + b), 0) + 16)
def betainc(a, b, x):
    def lower(a, b, x):
        front = exp(a * log(x) + b * log1p(-x) - betaln(a, b)) / a
        return front * _series(lambda k: x * (a + b + k) / (a + (k + 1)))

    if (a + b) * min(x, 1 - x) <= _SHORT:
        return min(lower(a, b, x), mpfr(1)) if x <= 0.5 else _one_minus(lambda: lower(b, a, 1 - x))
    norm = betaln(a, b)

    def log_density(y):
        return -a * log1p(exp(-y)) - b * log1p(exp(y)) - norm

    return _tails(log_density, log(x / (1 - x)), a - (a + b) * x, (a + b) * x * (1 - x))[0]


def _are_positive(*arguments):
    return min(arguments) > 0


@more_bits(128)
def _kl_div(x, y):
    return x * log(x / y) - x + y


def _pseudo_huber(delta, r):
    return delta * r * r / (delta + gmpy2.hypot(delta, r)) if is_finite(r) else abs(r)


def exprel(x):
    return mpfr(1) if x == 0 else x if x == math.inf else expm1(x) / x


def _box_cox(logarithm, lmbda):
    return expm1(lmbda * logarithm) / lmbda if lmbda and logarithm else logarithm


def log_of_inverse(y, lmbda):
    return log1p(lmbda * y) / lmbda if lmbda and y else y


def _of_finite_power(name, function):
    return _or_scipy(name, lambda x, lmbda: True, slice(1, 2))(function)


ONE_ARGUMENT = {
    "cbrt": gmpy2.cbrt,
    "exp10": gmpy2.exp10,
    "sinpi": sinpi,
    "cospi": cospi,
    "sinc": sinc,
    "exprel": exprel,
    "logit": more_bits(64)(lambda p: log(p / (1 - p)) if p != 1 else inf()),
    "entr": _or_scipy("entr", _are_positive)(lambda x: -x * log(x)),
    "ndtr": ndtr,
    "log_ndtr": log_ndtr,
    "ndtri": lambda p: 0 - sqrt(2) * erfcinv(2 * p),
    "erfcx": erfcx,
    "erfinv": erfinv,
    "erfcinv": erfcinv,
    "gamma": gmpy2.gamma,
    "gammaln": gammaln,
    "digamma": gmpy2.digamma,
    "i0": functools.partial(bessel, 0),
    "i1": functools.partial(bessel, 1),
    "i0e": functools.partial(scaled_bessel, 0),
    "i1e": functools.partial(scaled_bessel, 1),
    "j0": _or_scipy("j0", lambda x: True)(gmpy2.j0),
    "j1": _or_scipy("j1", lambda x: True)(gmpy2.j1),
}

TWO_ARGUMENTS = {
    "xlog1py": lambda x, y: mpfr(0) if x == 0 and not is_nan(y) else x * log1p(y),
    "rel_entr": _or_scipy("rel_entr", _are_positive)(more_bits(64)(lambda x, y: x * log(x / y))),
    "kl_div": _or_scipy("kl_div", _are_positive)(_kl_div),
    "huber": _or_scipy("huber", lambda delta, r: delta > 0)(
        lambda delta, r: r * r / 2 if abs(r) <= delta else delta * (abs(r) - delta / 2)
    ),
    "pseudo_huber": _or_scipy("pseudo_huber", lambda delta, r: delta > 0, slice(1))(_pseudo_huber),
    "boxcox": _of_finite_power("boxcox", lambda x, lmbda: _box_cox(log(x), lmbda)),
    "boxcox1p": _of_finite_power("boxcox1p", lambda x, lmbda: _box_cox(log1p(x), lmbda)),
    "inv_boxcox": _of_finite_power("inv_boxcox", lambda y, lmbda: exp(log_of_inverse(y, lmbda))),
    "inv_boxcox1p": _of_finite_power(
        "inv_boxcox1p", lambda y, lmbda: expm1(log_of_inverse(y, lmbda))
    ),
    "polygamma": polygamma,
    "beta": beta,
    "betaln": betaln,
    "gammainc": _or_scipy("gammainc", _are_positive)(lambda a, x: _gamma_tail(a, x, False)),
    "gammaincc": _or_scipy("gammaincc", _are_positive)(lambda a, x: _gamma_tail(a, x, True)),
}

FUNCTIONS = ONE_ARGUMENT | TWO_ARGUMENTS | {"betainc": betainc}
