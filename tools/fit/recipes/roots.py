"""Recipes for cbrt and exp10."""

from mpmath import cbrt, ln10, mpf

from lanewise.types.element import FLOAT32, FLOAT64
from tools.fit.recipe import minimax, nearest, recipe, split


@recipe()
def ln_10(element):
    """ln 10 in two words."""
    return split(ln10, element)


@recipe()
def inverse_cbrt(element):
    """m^(-1/3) = P(m) on [1, 2]: a first guess."""
    terms = range({FLOAT32: 6, FLOAT64: 4}[element])
    return minimax(lambda m: 1 / cbrt(m), (1, 2), terms, element)


@recipe()
def inverse_cbrt_steps(element):
    """2^(-j/3)."""
    return tuple(nearest(1 / cbrt(mpf(2) ** j), element) for j in range(4))
