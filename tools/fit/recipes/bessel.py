"""Recipes for the Bessel functions. Each gives a pair: for order 0, and for order 1."""

import gmpy2
from mpmath import atan2, besseli, besselj, besseljzero, exp, mpf, nint, pi

from lanewise.types.element import FLOAT32, FLOAT64
from tools.fit.pieces import FINE, PIECES, Layout, asymptotic, tabulate
from tools.fit.recipe import PRECISION, minimax, nearest, recipe

ORDERS = (0, 1)
# The first piece is short, since it is expanded about one of its ends.
SCALED_LAYOUT = Layout(scale=1, offset=1.5, bits=1, start=0, end=22.25)
# The asymptotic series is this accurate only further out.
FINE_LAYOUT = Layout(scale=1, offset=2, bits=1, start=0, end=29.5)


def _scaled_function(order, layout, element, accuracy=None, anchors=()):
    def scaled(x):
        return besseli(order, x) * exp(-x)

    series = [mpf(1)]
    for k in range(1, 40):
        series.append(series[-1] * ((2 * k - 1) ** 2 - 4 * order**2) / (8 * k))
    return (
        tabulate(scaled, layout, element, accuracy=accuracy, anchors=anchors),
        asymptotic(series, 1 / layout.end, element, accuracy),
    )


@recipe()
def scaled_i(element):
    """exp(-x) I(x). Its pieces, then sqrt(2 pi x) times it as a series in 1 / x."""
    return [_scaled_function(order, SCALED_LAYOUT, element, anchors=[0]) for order in ORDERS]


@recipe(FLOAT64)
def fine_scaled_i(element):
    """The same, accurate enough to be differentiated."""
    return [_scaled_function(order, FINE_LAYOUT, element, FINE) for order in ORDERS]


def _layout(order):
    """Pieces of width pi, with a zero of J near the middle of each but the first."""
    scale, offset = nearest(1 / (PIECES * pi), FLOAT32), 1 + (0.75 - order / 2) / PIECES
    return Layout(scale, offset, bits=3, start=0, end=22.75 + 1.5 * order)


@recipe()
def j_pieces(element):
    """J(x), expanded about 0 and about its zeros."""

    def pieces(order):
        anchors = [0, *(besseljzero(order, k) for k in range(1, PIECES))]
        return tabulate(lambda x: besselj(order, x), _layout(order), element, anchors=anchors)

    return list(map(pieces, ORDERS))


def _polar(order, t):
    """x (J^2 + Y^2), and how far the phase is past x - (2 order + 1) pi / 4, at x = 1 / t."""
    with gmpy2.context(precision=PRECISION):  # MPFR's Y is far quicker than mpmath's.
        x = gmpy2.mpfr(str(1 / t))
        j, y = (mpf(str(f(order, x))) for f in (gmpy2.jn, gmpy2.yn))
    phase = atan2(y, j) - 1 / t + (2 * order + 1) * pi / 4
    return (j * j + y * y) / t, phase - 2 * pi * nint(phase / (2 * pi))


def _beyond_pieces(order):
    return 0, 1 / mpf(_layout(order).end)


@recipe()
def j_modulus(element):
    """J(x) = sqrt(t P(t^2)) cos(x - (2 order + 1) pi / 4 + t Q(t^2)), with t = 1 / x. This is P."""
    terms = range(0, {FLOAT32: 5, FLOAT64: 13}[element], 2)
    return [
        minimax(lambda t, n=n: _polar(n, t)[0], _beyond_pieces(n), terms, element) for n in ORDERS
    ]


@recipe()
def j_phase(element):
    """And this is Q."""
    terms = range(1, {FLOAT32: 6, FLOAT64: 14}[element], 2)
    return [
        minimax(lambda t, n=n: _polar(n, t)[1], _beyond_pieces(n), terms, element) for n in ORDERS
    ]
