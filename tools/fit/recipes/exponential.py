"""Recipes for the exponentials."""

from mpmath import expm1, ln2, log, mpf

from lanewise.types.element import FLOAT32, FLOAT64
from tools.fit.recipe import UPPER_HALF_BITS, columns, minimax, nearest, recipe, split

STEPS = 8
# Half a step, and a little for the rounding of x / ln 2.
REDUCED = (-ln2 / (2 * STEPS) * 1.001, ln2 / (2 * STEPS) * 1.001)


@recipe()
def ln_2(element):
    """ln 2 in two words."""
    return split(ln2, element)


@recipe()
def exp_steps(element):
    """Tables of t and d with 2^(j/8) = t exp(d)."""
    powers = [2 ** (mpf(j) / STEPS) for j in range(STEPS)]
    short = [nearest(power, element, UPPER_HALF_BITS) for power in powers]
    return columns((t, nearest(log(p / t), element)) for p, t in zip(powers, short, strict=True))


@recipe()
def exp_curve(element):
    """exp(r) - 1 = r + r^2 P(r) within half a step of 0, to a small relative error."""
    degree = {FLOAT32: 4, FLOAT64: 8}[element]
    return minimax(expm1, REDUCED, range(2, degree + 1), element, known=lambda r: r)
