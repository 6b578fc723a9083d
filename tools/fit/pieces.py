"""Tables of eight polynomials, for `lanewise.approx.pieces`.

Each polynomial is a truncated Chebyshev series. That is within a bit of the minimax one, takes a
few dozen values of the function, and shows how many terms an accuracy needs.
"""

from functools import cache
from typing import NamedTuple

import mpmath
import numpy as np
from mpmath import mpf

from lanewise.types.element import FLOAT32, FLOAT64
from tools.fit.recipe import UPPER_HALF_BITS, columns, log, nearest

PIECES = 8
NODES = 32
CENTRES_TRIED = 16
ACCURACY = {FLOAT32: 26, FLOAT64: 55}
"""In bits: the series is cut where it is off by a quarter of a rounding."""
FINE = 70
"""The accuracy of a table that is to be differentiated."""


class Layout(NamedTuple):
    """The piece of x is told by the exponent and the first `bits` fraction bits of its position."""

    scale: float
    offset: float
    bits: int
    start: float
    end: float

    def intervals(self):
        """The pieces, in the order of the last three of those bits."""
        count, found = 2**self.bits, {}
        position = mpf(self.start) * self.scale + self.offset
        exponent = int(mpmath.floor(mpmath.log(position, 2)))
        first = exponent * count + int((position / 2**exponent - 1) * count)
        for i in range(first, first + PIECES):
            edges = (mpmath.ldexp(count + j % count, j // count) / count for j in (i, i + 1))
            low, high = ((edge - self.offset) / self.scale for edge in edges)
            # The exponent's bias is 3 modulo 4.
            found[(i + 3 * count) % PIECES] = max(low, mpf(self.start)), min(high, mpf(self.end))
        return [found[slot] for slot in range(PIECES)]


def tabulate(f, layout, element, *, accuracy=None, anchors=()):
    """(scale, offset, bits, end), then tables of c, f(c) and P, with f(c + h) = f(c) + h P(h).

    A piece that holds one of the `anchors` has it as c. That keeps the digits of results beside a
    zero, and makes a landmark exact. Any other c is chosen for f(c) to be nearly a float.
    """
    f, tolerance = cache(f), mpmath.ldexp(1, -(accuracy or ACCURACY[element]))
    pieces = [_Piece(f, *interval, anchors, element) for interval in layout.intervals()]
    terms = max(piece.terms_for(tolerance) for piece in pieces)
    log.info("    %d pieces of %d terms", PIECES, terms)
    series = [piece.coefficients(terms) for piece in pieces]

    def bits(power):
        pairs = zip(pieces, series, strict=True)
        share = max(abs(own[power]) * piece.reach**power / piece.size for piece, own in pairs)
        return UPPER_HALF_BITS if share < tolerance * 2 ** (UPPER_HALF_BITS - 2) else None

    def rounded(coefficient, width):
        return nearest(coefficient, element, width)

    widths = list(map(bits, range(terms)))
    rows = [
        (float(piece.centre), nearest(f(piece.centre), element), *map(rounded, own, widths))
        for piece, own in zip(pieces, series, strict=True)
    ]
    header = (layout.scale, layout.offset, layout.bits, layout.end)
    return tuple(nearest(number, element) for number in header), *columns(rows)


class _Piece:
    """The Chebyshev series of P on one interval."""

    def __init__(self, f, start, end, anchors, element):
        self.middle, self.radius = (start + end) / 2, (end - start) / 2

        def rounding(x):
            return abs(nearest(f(x), element) / f(x) - 1)

        near_middle = (self.middle + i * self.radius / 997 for i in range(CENTRES_TRIED))
        choices = [x for x in anchors if start <= x <= end] or near_middle
        choices = [mpf(nearest(x, element)) for x in choices]
        self.centre = min(choices, key=rounding) if len(choices) > 1 else choices[0]
        self.reach = max(self.centre - start, end - self.centre)

        cosines = _cosines()
        nodes = [self.middle + self.radius * cosine for cosine in cosines[1]]
        slopes = [(f(x) - f(self.centre)) / (x - self.centre) for x in nodes]
        self.series = [mpmath.fdot(row, slopes) * 2 / NODES for row in cosines]
        self.series[0] /= 2
        # An error in P, over this, is the largest relative error that it makes in f.
        self.size = min(abs(f(x) / (x - self.centre)) for x in nodes)

    def terms_for(self, tolerance):
        tails = (mpmath.fsum(self.series[n:], absolute=True) for n in range(NODES - 2))
        return next(n for n, tail in enumerate(tails) if tail < tolerance * self.size)

    def coefficients(self, terms):
        """The first `terms` of the series, in powers of h."""
        in_unit = np.polynomial.chebyshev.cheb2poly(np.array(self.series[:terms], object))
        unit = np.array([self.centre - self.middle, mpf(1)], object) / self.radius
        total = in_unit[-1:]
        for coefficient in in_unit[-2::-1]:
            total = np.convolve(total, unit)
            total[0] += coefficient
        return list(total)


@cache
def _cosines():
    angles = [mpf(2 * i + 1) / (2 * NODES) for i in range(NODES)]
    return [[mpmath.cospi(k * angle) for angle in angles] for k in range(NODES)]


def asymptotic(coefficients, ratio, element, accuracy=None):
    """As many of an asymptotic series' `coefficients` as count where its variable is `ratio`."""
    kept = []
    for k, coefficient in enumerate(coefficients):
        if kept and abs(coefficient * ratio**k / kept[0]) < 2.0 ** -(accuracy or ACCURACY[element]):
            return tuple(kept)
        kept.append(nearest(coefficient, element))
    raise ArithmeticError("the series does not reach that accuracy")
