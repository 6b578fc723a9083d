"""What recipes are written with. A recipe maps an element type to numbers that it holds exactly."""

import logging
from dataclasses import dataclass
from types import FunctionType

import gmpy2
import mpmath
import numpy as np
from mpmath import mpf

from lanewise.types.element import FLOAT32, FLOAT64, ElementType
from tools.fit.exchange import solve_minimax

PRECISION = 256
POINTS_PER_TERM = 24
# A float64 of this many bits has a lower half of zeros, so a table of them is half the size.
UPPER_HALF_BITS = 21

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recipe:
    """Becomes `NAME = {element: make(element)}` in the generated file."""

    make: FunctionType
    elements: tuple[ElementType, ...]


def recipe(*elements):
    """Declare a recipe for `elements` (float32 and float64 if none are given).

    It returns a number, or sequences of numbers nested to any depth. Its docstring is copied.
    """
    return lambda make: Recipe(make, elements or (FLOAT32, FLOAT64))


def nearest(number, element, bits=None):
    """`number` rounded to `element`'s precision, or to `bits` significant bits."""
    with mpmath.workprec(bits or element.fraction_bits + 1):
        return float(+mpf(number))


def split(number, element, words=2, bits=None):
    """Floats that add up to `number`, largest first. All but the last have `bits` bits."""
    parts = []
    for remaining in reversed(range(words)):
        parts.append(nearest(number - mpmath.fsum(parts), element, bits if remaining else None))
    return tuple(parts)


def accurate_point(f, inverse, near, element):
    """Floats (x, y) with x close to `near` and y within 1/256 of a unit of f(x).

    This is Gal's accurate table: its entries need no low word.
    """
    y = element.dtype.type(nearest(f(near), element))
    while True:
        x = nearest(inverse(mpf(float(y))), element)
        if abs(f(mpf(x)) - float(y)) < float(np.spacing(y)) / 256:
            return x, float(y)
        y *= element.dtype.type(1 - 2**-20)


def minimax(f, interval, terms, element, *, known=None, scale=None, double_words=0, short=0):
    """Coefficients c, held by `element`, for f(x) ~ known(x) + sum of c[i] x^terms[i].

    The largest error relative to `scale(x)`, by default f(x), is minimised. A term may also be a
    function of x. Coefficients are rounded in order, and the rest are fitted again after each.
    The first `double_words` of them come as two floats each, high then low, in one flat tuple.
    The first `short` of them have `UPPER_HALF_BITS` bits.
    Fit an odd or even function on the positive half of its interval.
    """
    low, high = map(mpf, interval)
    count = POINTS_PER_TERM * (len(terms) + 1)
    angles = (mpf(2 * i + 1) / (2 * count) for i in range(count))
    rows = []
    for x in ((low + high - (high - low) * mpmath.cospi(angle)) / 2 for angle in angles):
        exact = f(x)
        row = [term(x) if callable(term) else x**term for term in terms]
        row.append(exact - known(x) if known else exact)
        weight = 1 / abs(scale(x) if scale else exact)
        rows.append([entry * weight for entry in row])

    with gmpy2.context(precision=PRECISION):
        table = np.array([[gmpy2.mpfr(str(entry)) for entry in row] for row in rows])
        errors = table[:, -1]
        coefficients = []
        for i in range(len(terms)):
            best = mpf(str(solve_minimax(table[:, i:-1], errors)[0]))
            best = nearest(best, element, UPPER_HALF_BITS) if i < short else best
            words = split(best, element, 2 if i < double_words else 1)
            errors = errors - table[:, i] * sum(map(gmpy2.mpfr, words))
            coefficients += words
        worst = float(gmpy2.log2(max(abs(errors))))
    log.info("    %d terms on [%.6g, %.6g]: error 2^%.2f", len(terms), low, high, worst)
    return tuple(coefficients)


def columns(rows):
    """One table for each position in `rows`: what `lookup` takes, from one fit per interval."""
    return tuple(zip(*rows, strict=True))
