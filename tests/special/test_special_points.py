"""Landmarks, second derivatives at special points and in the tails, and what is refused."""

import itertools
import math
import subprocess
import sys

import gmpy2
import numpy as np
import pytest

import lanewise as lw
from tools.accuracy import derivatives, oracle
from tools.accuracy.special import values


def test_exact_results():
    assert lw.gamma(np.arange(1.0, 24)).tolist() == [math.factorial(n) for n in range(23)]
    assert lw.exp10(np.arange(23.0)).tolist() == [float(10**n) for n in range(23)]
    whole = np.arange(-255, 256, dtype=np.float32)
    assert np.array_equal(lw.cbrt(whole * whole * whole), whole)
    assert not lw.sinpi(whole).any() and not lw.cospi(whole + 0.5).any()
    for dtype in (np.float32, np.float64):
        assert {f(dtype(0)) for f in (lw.sinc, lw.exprel, lw.erfcx, lw.i0, lw.i0e, lw.j0)} == {1}
        assert (lw.ndtr(dtype(0)), lw.ndtri(dtype(0.5)), lw.logit(dtype(0.5))) == (0.5, 0, 0)
        assert not lw.gammaln(dtype([1, 2])).any() and lw.betaln(dtype(1), 1) == 0


@pytest.mark.parametrize(
    ("function", "arguments", "right"),
    [
        (lw.grad(lw.log_ndtr), [0.0], 0.7978845608028654),
        (lw.grad(lw.grad(lw.log_ndtr)), [-30.0], -0.9988962284881099),
        (lw.grad(lw.exprel), [0.0], 0.5),
        (lw.exprel, [np.float32(90)], 1.3560036603e37),
        (lw.grad(lw.xlog1py), [0.0, 1.0], math.log(2)),
        (lw.grad(lw.boxcox, 1), [2.0, 0.0], math.log(2) ** 2 / 2),
        (lw.boxcox, [100.0, 155.0], 10**310 / 155),
        (lw.pseudo_huber, np.float32([1e20, 1]), 0.5),
        (lw.grad(lw.sinc), [np.float32(1e-6)], -(math.pi**2) / 3e6),
        (lw.grad(lw.rel_entr, 1), np.float32([1, 1e-20]), -1e20),
        (lw.grad(lw.grad(lw.logaddexp2)), [0.0, 0.0], math.log(2) / 4),
    ],
)
def test_where_a_composed_formula_fails(function, arguments, right):
    result = function(*arguments)
    assert math.isclose(result, right, rel_tol=4 * np.finfo(result.dtype).eps)


AROUND_ZERO = [0, 1e-9, -1e-3, 0.3, -1.1, 2.2]
TAILS = [-35.1, 35.1]
PROBABILITIES = [1e-100, 1e-9, 0.3, 0.5, 1 - 1e-9]
POSITIVE = [1e-9, 0.3, 1, 2, 7.5, 1e9]
RATES = [0, 1e-9, -0.4, 1, 2, 3]

POINTS = {
    "cbrt": [[-1e-100, 0.3, 1e100]],
    "exp10 sinpi cospi sinc ndtr i0 i1 j0 j1": [AROUND_ZERO + TAILS],
    "exprel": [[*AROUND_ZERO, -1e9, 712]],
    "log_ndtr": [[*AROUND_ZERO, *TAILS, -1e9]],
    "erfcx": [[*AROUND_ZERO, -26, 20, 35.1, 1e9]],
    "i0e i1e": [[*AROUND_ZERO[1:], *TAILS, 1e9]],
    "logit entr ndtri erfcinv": [PROBABILITIES],
    "erfinv": [[0, *PROBABILITIES[1:]]],
    "gamma": [[*POSITIVE[:-1], -2.3, 150]],
    "gammaln digamma": [[*POSITIVE, -2.3]],
    "polygamma": [[0, 1, 4], [*POSITIVE, -2.3]],
    "xlog1py": [[0, 2], [0, -0.5, 1e9]],
    "logaddexp2": [[0, -100, 3], [0, 3]],
    "rel_entr kl_div betaln": [POSITIVE[:-1], POSITIVE],
    "beta": [POSITIVE[1:-1], POSITIVE[1:]],
    "huber": [[0.5], [0, 0.3, -7]],
    "pseudo_huber": [[1e-9, 1, 1e9], [0, 1e-9, -2, 1e20]],
    "boxcox": [POSITIVE, RATES],
    "boxcox1p": [[0, -0.5, *POSITIVE], RATES],
    "inv_boxcox inv_boxcox1p": [[0, 1e-9, -0.2, 2], RATES],
    "gammainc gammaincc": [[0.3, 1, 2, 400], [1e-9, 0.6, 30, 420]],
    "betainc": [[0.3, 1, 2, 40], [0.5, 1, 50], [1e-6, 0.3, 0.99]],
}
GRIDS = {name: grid for names, grid in POINTS.items() for name in names.split()}


def test_every_function_has_points():
    assert set(values.FUNCTIONS) <= set(GRIDS)


def difference_quotient(function, point, position):
    with gmpy2.context(precision=400):
        step = gmpy2.mpfr(abs(point[position]) or 1) * 2.0**-90
        above, below = (
            function(*(gmpy2.mpfr(x) + h * (i == position) for i, x in enumerate(point)))
            for h in (step, -step)
        )
        return float((above - below) / (2 * step))


@pytest.mark.parametrize("name", GRIDS)
def test_second_derivatives(name):
    function, partials = getattr(lw, name), derivatives.EVERY_PARTIAL[name]
    points = list(itertools.product(*GRIDS[name]))
    positions = tuple(i for i, partial in enumerate(partials) if partial)
    for first in positions:
        found = lw.grad(lw.grad(function, first), positions)(*np.array(points, float).T.copy())
        for second, results in zip(positions, found, strict=True):
            for point, result in zip(points, results, strict=True):
                right = difference_quotient(partials[first], point, second)
                slack = 1e-45 * (result == 0)  # The quotient's own error.
                assert result == pytest.approx(right, rel=1e-11, abs=slack), (point, first, second)


def test_densities_at_the_ends():
    shapes, zero = np.array([0.5, 1, 1.5, 2, 3]), np.zeros(5)
    slope = lw.grad(lw.gammainc, 1)
    assert slope(shapes, zero).tolist() == [math.inf, 1, 0, 0, 0]
    assert lw.grad(slope, 1)(shapes, zero).tolist() == [-math.inf, -1, math.inf, 1, 0]
    slope = lw.grad(lw.betainc, 2)
    assert slope(shapes, 3.0, zero).tolist() == [math.inf, 3, 0, 0, 0]
    assert lw.grad(slope, 2)(3.0, shapes, zero + 1).tolist() == [math.inf, 6, -math.inf, -12, 0]


@pytest.mark.parametrize(
    ("name", "position", "argument"),
    [("gammainc", 0, "a"), ("gammaincc", 0, "a"), ("betainc", 1, "b"), ("polygamma", 0, "n")],
)
def test_a_missing_derivative_is_an_error(name, position, argument):
    arguments = [np.full(3, 1.0)] * len(derivatives.EVERY_PARTIAL[name])
    with pytest.raises(lw.TraceError, match=f"{name} with respect to {argument}"):
        lw.grad(getattr(lw, name), position)(*arguments)


@pytest.mark.parametrize("held", [lw.stop_gradient, np.floor])
def test_a_shape_that_is_held_fixed_needs_no_derivative(held):
    x = np.array([1.0, 2.0])
    slope = lw.grad(lambda x: lw.gammainc(held(x), x))(x)
    assert slope == pytest.approx(x ** (x - 1) * np.exp(-x))


def test_too_high_a_derivative_of_a_table_is_an_error():
    function = lw.i0e
    for _ in range(5):
        function = lw.grad(function)
    with pytest.raises(lw.TraceError, match="so many times"):
        function(np.ones(3))


@pytest.mark.parametrize("shape", [1e3, 1e9, 1e15, 1e30])
def test_huge_shapes_near_the_mean(shape):
    """A series would need about sqrt(shape) terms here."""
    deviations = np.array([-30, -4.01, -3.99, -0.1, 0, 1, 3.99, 4.01, 30]) / math.sqrt(shape)
    shapes = np.full(deviations.size, shape)
    for name, inputs in [
        ("gammainc", [shapes, shape * (1 + deviations)]),
        ("gammaincc", [shapes, shape * (1 + deviations)]),
        ("betainc", [shapes, 3 * shapes, 0.25 * (1 + deviations)]),
    ]:
        assert oracle.ulp_errors(name, inputs, getattr(lw, name)(*inputs)).max() < 16


def test_tables_load_on_first_use():
    program = """
import sys, lanewise as lw
def loaded():
    tables = "lanewise.approx.coefficients."
    return {name for name in ("gamma", "bessel", "normal") if tables + name in sys.modules}
assert not loaded()
lw.j0(1.0)
assert loaded() == {"bessel"}
"""
    subprocess.run([sys.executable, "-c", program], check=True)
