"""Recipes for cbrt and exp10."""

from mpmath import cbrt, ln10, mpf

from lanewise.types.element import FLOAT32, FLOAT64
from tools.fit.recipe import columns, minimax, nearest, recipe, split


@recipe()
def ln_10(element):
    """ln 10 in two words."""
    return split(ln10, element)


@recipe()
def cbrt_guess(element):
    """m^(-2/3) = P(m) on [1, 2], roughly."""
    terms = range({FLOAT32: 6, FLOAT64: 5}[element])
    return minimax(lambda m: cbrt(m) / m, (1, 2), terms, element)


@recipe()
def cbrt_steps(element):
    """2^j and 2^(-2j/3), by j modulo 4."""
    powers = (mpf(2) ** j for j in (0, 1, 2, -1))
    return columns((float(power), nearest(cbrt(power) / power, element)) for power in powers)
