"""Recipes for the scaled and the inverse error functions."""

from functools import cache

from mpmath import erfc, exp, expm1, fdot, log, mpf, pi, sqrt

from lanewise.types.element import FLOAT64
from tools.fit.pieces import FINE, Layout, asymptotic, tabulate
from tools.fit.recipe import recipe

EXCESS_LAYOUT = Layout(scale=1, offset=2, bits=1, start=0, end=29.5)
CENTRAL_LAYOUT = Layout(scale=1, offset=4, bits=1, start=0, end=59)
REMOTE_LAYOUT = Layout(scale=1, offset=5, bits=1, start=59, end=769)


@cache
def _excess(z):
    return exp(-z * z) / (sqrt(pi) * erfc(z)) - z


def _excess_function(element, accuracy=None):
    # The series follows from K' = 2 K (z + K) - 1.
    series = [mpf(1) / 2]
    for k in range(1, 20):
        series.append(-(k - mpf(1) / 2) * series[-1] - fdot(series, series[::-1]))
    return (
        tabulate(_excess, EXCESS_LAYOUT, element, accuracy=accuracy, anchors=[0]),
        asymptotic(series, EXCESS_LAYOUT.end**-2, element, accuracy),
    )


@recipe()
def excess(element):
    """K, where erfcx(z) = 1 / (sqrt(pi) (z + K(z))). Its pieces, then z K(z) in powers of z^-2."""
    return _excess_function(element)


@recipe(FLOAT64)
def fine_excess(element):
    """The same, accurate enough to be differentiated."""
    return _excess_function(element, FINE)


@cache
def _inverse_ratio(w):
    """erfinv(x) / x, where 1 - x^2 = exp(-w)."""
    if not w:
        return sqrt(pi) / 2
    x = sqrt(-expm1(-w))
    log_tail, y = -w - log(1 + x), sqrt(w)
    while True:  # Newton's method on log erfc, which is concave.
        tail = erfc(y)
        step = (log(tail) - log_tail) * tail * exp(y * y) * sqrt(pi) / 2
        y += step
        if abs(step) < 1e-20:
            return y / x


def _inverse_pieces(factor, element):
    layouts = (CENTRAL_LAYOUT, REMOTE_LAYOUT)
    return [tabulate(lambda w: factor * _inverse_ratio(w), each, element) for each in layouts]


@recipe()
def erfinv_ratio(element):
    """erfinv(x) / x as a function of w = -log(1 - x^2): pieces for small w, and for the rest."""
    return _inverse_pieces(1, element)


@recipe()
def ndtri_ratio(element):
    """The same, times sqrt(2)."""
    return _inverse_pieces(sqrt(2), element)
