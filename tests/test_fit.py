"""The fitter finds best approximations, and its recipes give the coefficients that are in use."""

import mpmath
import pytest

from lanewise.approx.coefficients.nudges import NUDGES
from lanewise.types.element import FLOAT64
from tools.fit import nudges
from tools.fit.__main__ import FAMILIES, generate, path_of
from tools.fit.recipe import PRECISION, minimax


def test_the_best_cubic_for_a_fourth_power_is_chebyshevs():
    with mpmath.workprec(PRECISION):
        fitted = minimax(lambda x: x**4, (-1, 1), range(4), FLOAT64, scale=lambda x: 1)
    assert fitted == pytest.approx([-1 / 8, 0, 1, 0], abs=1e-3)


@pytest.mark.parametrize("family", FAMILIES)
def test_recipes_reproduce_the_coefficients(family):
    assert generate(family) == path_of(family).read_text()


@pytest.mark.parametrize("name", nudges.functions())
def test_the_search_reproduces_the_nudges(name):
    assert nudges.entries(name) == NUDGES[name]
