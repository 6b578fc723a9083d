"""Recipes for the logarithms."""

from mpmath import atanh, e, floor, log, log1p, mpf

from lanewise.types.element import FLOAT32, FLOAT64
from tools.fit.recipe import UPPER_HALF_BITS, columns, minimax, nearest, recipe

INTERVALS = {FLOAT32: 8, FLOAT64: 16}
DEGREE = {FLOAT32: 6, FLOAT64: 10}
# High words are multiples of this, so that adding any exponent's share to one is exact.
UNIT = {FLOAT32: mpf(2) ** -16, FLOAT64: mpf(2) ** (1 - UPPER_HALF_BITS)}


def _remainders(inverse, j, count):
    return [inverse * (1 + mpf(end) / count) - 1 for end in (j, j + 1)]


def reduced(element):
    ends = [
        r
        for j, inverse in enumerate(log_inverses.make(element))
        for r in _remainders(inverse, j, INTERVALS[element])
    ]
    return min(ends), max(ends)


def _offsets(base, element):
    # Rounded down: the low word of log 2 must not turn an infinite exponent's sign.
    exact = [-log(inverse, base) for inverse in log_inverses.make(element)]
    highs = [floor(offset / UNIT[element]) * UNIT[element] for offset in exact]
    return columns((float(h), nearest(x - h, element)) for x, h in zip(exact, highs, strict=True))


def _series(base, element):
    terms = range(1, DEGREE[element] + 1)
    return minimax(lambda r: log(1 + r, base), reduced(element), terms, element, double_words=1)


@recipe()
def log_inverses(element):
    """For each of N equal parts of [1, 2), a c with |m c - 1| <= 1/N.

    Each c is a multiple of 1/2N, which makes m c - 1 exact. The ends are 1 and 1/2.
    """
    count = INTERVALS[element]
    choices = [k / (2 * count) for k in range(count, 2 * count + 1)]
    inner = [
        min(choices, key=lambda c: max(map(abs, _remainders(c, j, count))))
        for j in range(1, count - 1)
    ]
    return 1.0, *inner, 0.5


@recipe()
def log_offsets(element):
    """High and low words of -ln c."""
    return _offsets(e, element)


@recipe()
def log2_offsets(element):
    """High and low words of -log2 c."""
    return _offsets(2, element)


@recipe()
def log10_offsets(element):
    """High and low words of -log10 c."""
    return _offsets(10, element)


@recipe()
def log_curve(element):
    """ln(1 + r) = r + r^2 P(r) for r = m c - 1."""
    terms = range(2, DEGREE[element] + 1)
    return minimax(log1p, reduced(element), terms, element, known=lambda r: r)


@recipe()
def log2_series(element):
    """log2(1 + r) = r P(r), with the constant term of P in two words."""
    return _series(2, element)


@recipe()
def log10_series(element):
    """log10(1 + r) = r P(r), with the constant term of P in two words."""
    return _series(10, element)


@recipe()
def log_cubic(element):
    """ln(1 + r) = r - r^2 / 2 + r^3 P(r)."""
    terms = range(3, {FLOAT32: 8, FLOAT64: 12}[element] + 1)
    return minimax(log1p, reduced(element), terms, element, known=lambda r: r - r * r / 2)


def _ratio(reach, degree, element):
    terms = range(3, degree + 1, 2)
    return minimax(lambda s: 2 * atanh(s), (0, reach), terms, element, known=lambda s: 2 * s)


@recipe()
def log_ratio(element):
    """ln((1 + s) / (1 - s)) = 2 s + s^3 P(s^2) for |s| <= 1/3."""
    return _ratio(mpf(1) / 3, {FLOAT32: 9, FLOAT64: 21}[element], element)


@recipe()
def log_ratio_near_one(element):
    """The same for |s| <= 0.19."""
    return _ratio(mpf(19) / 100, {FLOAT32: 7, FLOAT64: 15}[element], element)
