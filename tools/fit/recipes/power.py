"""Recipes for the powers."""

from mpmath import mpf, sqrt

from lanewise.types.element import FLOAT32, FLOAT64
from tools.fit.recipe import minimax, recipe

# Reading a float's bits as its logarithm is too low by up to 0.086. This is about the middle.
SEED_OFFSET = mpf(45) / 1000
SEED_ERROR = 0.0705  # The largest |1 - x y^2| that the seed y leaves.


@recipe()
def rsqrt_seed(element):
    """The bits of 1 / sqrt(x) are about this, minus half of the bits of x."""
    return int((element.bias - SEED_OFFSET) * 3 * 2 ** (element.fraction_bits - 1))


def _step(reach, degree, element):
    terms = range(1, degree + 1)
    return minimax(lambda e: 1 / sqrt(1 - e), (-reach, reach), terms, element, known=lambda e: 1)


@recipe()
def rsqrt_steps(element):
    """One P for each refinement, with 1 / sqrt(1 - e) = 1 + e P(e)."""
    steps = {FLOAT32: [(SEED_ERROR, 4)], FLOAT64: [(SEED_ERROR, 2), (1e-4, 3)]}[element]
    return [_step(*step, element) for step in steps]
