"""Recipes for the exponentials."""

from mpmath import exp, ln2

from lanewise.types.element import FLOAT32, FLOAT64
from tools.fit.recipe import minimax, recipe, split


@recipe()
def ln_2(element):
    """ln 2 in two words."""
    return split(ln2, element)


@recipe()
def exp_tail(element):
    """exp(r) = 1 + r + r^2 P(r) for |r| <= ln(2) / 2."""
    degree = {FLOAT32: 6, FLOAT64: 11}[element]
    return minimax(exp, (-ln2 / 2, ln2 / 2), range(2, degree + 1), element, known=lambda r: 1 + r)
