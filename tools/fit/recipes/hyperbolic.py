"""Recipes for the hyperbolic functions."""

from functools import cache
from itertools import pairwise

from mpmath import atanh, coth, floor, log, mpf, sinh, tanh

from lanewise.types.element import FLOAT32, FLOAT64
from tools.fit.recipe import columns, minimax, nearest, recipe

# tanh's intervals are binades. The last one ends where tanh has rounded to 1.
EDGES = {
    FLOAT32: (0, 0.25, 0.5, 1, 2, 4, 8, 9.25),
    FLOAT64: (0, 0.25, 0.5, 1, 2, 4, 8, 16, 19.25),
}
TABLE_LENGTH = 8
FIRST_SLOT = 4  # The last three exponent bits of 1/8, in either type.


@recipe()
def sinh_curve(element):
    """sinh(x) = x + x^3 P(x^2) for |x| <= 1."""
    terms = range(3, {FLOAT32: 9, FLOAT64: 17}[element] + 1, 2)
    return minimax(sinh, (0, 1), terms, element, known=lambda x: x)


def _anchor(low, high, element):
    """A float c in the interval whose tanh is very nearly a float too, and that float."""
    if low == 0:
        return 0.0, 0.0
    # Left of the middle, because tanh is more sensitive on that side.
    start = mpf(nearest(atanh(nearest(tanh(low + (high - low) * 0.25), element)), element))
    spacing = 2 ** (floor(log(start, 2)) - element.fraction_bits)
    candidates = (start + i * spacing for i in range(256))
    best = min(candidates, key=lambda c: abs(tanh(c) - nearest(tanh(c), element)))
    return float(best), nearest(tanh(best), element)


@cache
def _intervals(element):
    edges = EDGES[element]
    return [(*ends, *_anchor(*ends, element)) for ends in pairwise(edges)]


@recipe()
def tanh_limit(element):
    """From here on tanh rounds to 1."""
    return EDGES[element][-1]


@recipe()
def tanh_anchors(element):
    """Tables of c and tanh(c), indexed by the last bits of a number's exponent."""
    slots = [(0.0, 0.0)] * TABLE_LENGTH
    for i, (_, _, *anchor) in enumerate(_intervals(element)):
        slots[(FIRST_SLOT + i) % TABLE_LENGTH] = anchor
    return columns(slots)


@recipe()
def tanh_fraction(element):
    """N and D with r coth(r) = 1 + r^2 N(r^2) / D(r^2), weighted by the effect on tanh(c + r)."""
    top, degree = {FLOAT32: (1, 2), FLOAT64: (4, 4)}[element]
    intervals = _intervals(element)

    def excess(r):
        return r * coth(r) - 1

    def tolerance(distance):
        return min(
            abs((1 + excess(r) + t * r) ** 2 * tanh(c + r) / ((1 - mpf(t) ** 2) * r))
            for low, high, c, t in intervals
            for r in (distance, -distance)
            if low <= c + r <= high
        )

    # Multiplied through by D, whose leading coefficient is 1, the problem is linear.
    terms = [*range(2, 2 * top + 3, 2)]
    terms += [lambda r, k=k: -excess(r) * r ** (2 * k) for k in range(degree)]
    reach = max(max(c - low, high - c) for low, high, c, _ in intervals)
    fitted = minimax(
        lambda r: excess(r) * r ** (2 * degree), (0, reach), terms, element, scale=tolerance
    )
    return fitted[: top + 1], (*fitted[top + 1 :], 1.0)
