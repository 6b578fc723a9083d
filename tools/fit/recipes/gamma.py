"""Recipes for the gamma function and its relatives.

Those that serve `Extended` arithmetic hold float64 numbers for either type of result.
"""

from fractions import Fraction

import numpy as np
from mpmath import (
    bernoulli,
    cot,
    digamma,
    factorial,
    findroot,
    log,
    loggamma,
    mpf,
    pi,
    psi,
)

from lanewise.types.element import FLOAT32, FLOAT64
from tools.fit.pieces import Layout, tabulate
from tools.fit.recipe import minimax, nearest, recipe, split

MODERATE = Layout(scale=1, offset=0, bits=1, start=0.5, end=8)
RECIPROCALS = Layout(scale=1.75, offset=0.125, bits=1, start=0, end=1)
LARGE = (0, 1 / mpf(MODERATE.end))
# In bits. These tables give terms of under 0.1, which are added to logarithms.
REMAINDER_ACCURACY = {FLOAT32: 26, FLOAT64: 54}


@recipe(FLOAT64)
def over_pi(element):
    """1 / pi in two words."""
    return split(1 / pi, element)


@recipe(FLOAT64)
def log_pi(element):
    """ln pi in two words."""
    return split(log(pi), element)


@recipe(FLOAT64)
def log_root_two_pi(element):
    """ln sqrt(2 pi) in two words."""
    return split(log(2 * pi) / 2, element)


@recipe(FLOAT64)
def bernoulli_ratios(element):
    """B(2j) / (2j)!, from j = 1."""
    return tuple(nearest(bernoulli(2 * j) / factorial(2 * j), element) for j in range(1, 11))


def _stirling_error(t):
    return t and loggamma(1 / t) - (t / 2 - 1) * log(t) / t + 1 / t - log(2 * pi) / 2


@recipe()
def stirling_error(element):
    """ln gamma(z) - ((z - 1/2) ln z - z + ln sqrt(2 pi)), as a function of t = 1 / z <= 1."""
    accuracy = REMAINDER_ACCURACY[element]
    return tabulate(_stirling_error, RECIPROCALS, FLOAT64, accuracy=accuracy, anchors=[0])


@recipe()
def stirling_series(element):
    """The same as t P(t^2), for z >= 8."""
    terms = range(1, {FLOAT32: 4, FLOAT64: 12}[element], 2)
    return minimax(_stirling_error, LARGE, terms, element, scale=lambda t: 8)


@recipe()
def log_gamma_ratio(element):
    """ln gamma(x) / ((x - 1) (x - 2))."""
    return tabulate(lambda x: loggamma(x) / ((x - 1) * (x - 2)), MODERATE, element)


def _digamma_zero():
    return findroot(digamma, 1.5)


@recipe()
def digamma_zero(element):
    """The positive zero of digamma, in two words."""
    return split(_digamma_zero(), element)


@recipe()
def digamma_ratio(element):
    """digamma(x) over the distance from that zero."""
    zero = _digamma_zero()
    return tabulate(lambda x: digamma(x) / (x - zero), MODERATE, element)


def _digamma_error(t):
    return -log(t) - t / 2 - digamma(1 / t)


@recipe()
def digamma_error(element):
    """(ln z - t / 2 - digamma(z)) / t^2, as a function of t = 1 / z <= 1."""
    accuracy = REMAINDER_ACCURACY[element] + 6 * (element is FLOAT32)
    return tabulate(lambda t: _digamma_error(t) / t**2, RECIPROCALS, FLOAT64, accuracy=accuracy)


@recipe()
def digamma_series(element):
    """The same as P(t^2), for z >= 8."""
    terms = range(2, {FLOAT32: 5, FLOAT64: 13}[element], 2)
    return minimax(_digamma_error, LARGE, terms, element, scale=lambda t: 2)


@recipe()
def cotangent_series(element):
    """pi cot(pi r) = 1 / r + 1 / (r - 1) + 1 / (r + 1) + r P(r^2), for |r| <= 1/2."""
    terms = range(1, {FLOAT32: 14, FLOAT64: 22}[element], 2)
    return minimax(
        lambda r: pi * cot(pi * r) - 1 / r - 2 * r / (r * r - 1), (0, 0.5), terms, FLOAT64
    )


@recipe()
def trigamma_error(element):
    """(trigamma(z) - t - t^2 / 2) / t^3, as a function of t = 1 / z <= 1."""
    accuracy = element.fraction_bits
    return tabulate(
        lambda t: (psi(1, 1 / t) - t - t * t / 2) / t**3, RECIPROCALS, element, accuracy=accuracy
    )


@recipe()
def uniform_expansion(element):
    """The polynomials f_n(g) of `ops.special.incomplete`, without their vanishing terms.

    They are the Taylor coefficients of y / u, where u u' = y (1 + g u - (1 - g^2) u^2 / 4).
    """
    count = {FLOAT32: 8, FLOAT64: 17}[element]

    def times(a, b):
        return np.convolve(a, b)[:count]

    def polynomial(*coefficients):
        return np.array([*map(Fraction, coefficients), *[Fraction(0)] * count])[:count]

    def product(a, b, n, skip=0):
        """The coefficient of y^n in a b, without the first and last `skip` of its terms."""
        return sum((times(a[i], b[n - i]) for i in range(skip, n + 1 - skip)), polynomial())

    g, quarter = polynomial(0, 1), polynomial(1, 0, -1) / 4
    ratio, inverse = [polynomial(1)], [polynomial(1)]  # The series of u / y and of y / u.
    for n in range(1, count):
        slope = times(g, ratio[n - 1]) - times(quarter, product(ratio, ratio, n - 2))
        ratio.append(slope / (n + 2) - product(ratio, ratio, n, skip=1) / 2)
        inverse.append(-ratio[n] - product(ratio, inverse, n, skip=1))
    return [tuple(map(float, f[n % 2 : n + 1 : 2])) for n, f in enumerate(inverse)]
