"""Gradients through branches and loops, against closed forms."""

import math

import numpy as np
import pytest

import lanewise as lw
from tests.vectorize.dual import Dual
from tests.vectorize.programs import function_of, inputs, program

RNG = np.random.default_rng(0)


@lw.vectorize
def kepler(mean, eccentricity):
    anomaly = mean
    for _ in range(50):
        error = anomaly - eccentricity * math.sin(anomaly) - mean
        step = error / (1 - eccentricity * math.cos(anomaly))
        anomaly -= step
        if abs(step) < 1e-13:
            break
    return anomaly


def test_a_converged_newton_loop_has_the_implicit_derivative():
    mean, eccentricity = RNG.uniform(0.1, 3, 500), RNG.uniform(0, 0.8, 500)
    anomaly = kepler(mean, eccentricity)
    slope = 1 / (1 - eccentricity * np.cos(anomaly))
    by_mean, by_eccentricity = lw.grad(kepler, (0, 1))(mean, eccentricity)
    np.testing.assert_allclose(by_mean, slope, rtol=1e-11)
    np.testing.assert_allclose(by_eccentricity, np.sin(anomaly) * slope, rtol=1e-11)
    curvature = -eccentricity * np.sin(anomaly) * slope**3
    np.testing.assert_allclose(lw.grad(lw.grad(kepler))(mean, eccentricity), curvature, atol=1e-9)


def test_a_side_that_is_not_taken_adds_nothing():
    f = lw.vectorize(lambda x: math.sqrt(x) if x > 0 else (3 * x if x < -1 else 5))
    assert lw.grad(f)(np.array([-2, -0.5, 0, 4])).tolist() == [3, 0, 0, 0.25]


def test_a_constant_start_may_meet_an_infinite_slope():
    @lw.vectorize
    def nested_root(a, n):
        y = 0.0
        for _ in range(n):
            y = math.sqrt(y) + a
        return y

    assert lw.grad(nested_root)(np.full(3, 4.0), np.arange(3)).tolist() == [0, 1, 1.25]


def test_nested_loops_several_results_and_broadcasting():
    @lw.vectorize
    def powers(x, scale, n):
        total = 0
        for k in range(n):
            term = scale
            for _ in range(k):
                term *= x
            total += term
        return total, n, x * scale

    x, n, k = RNG.uniform(0.5, 1, 50).astype(np.float32), np.arange(50) % 7, np.arange(7)[:, None]
    dx, dscale = lw.grad(powers, (0, 1))(x, np.float32([2]), n)
    assert dx.dtype == np.float32
    np.testing.assert_allclose(dx, 2 * (k * x ** (k - 1.0) * (k < n)).sum(0) + 2, rtol=1e-5)
    np.testing.assert_allclose(dscale, [(x**k * (k < n)).sum() + x.sum()], rtol=1e-5)


def test_the_gradient_of_a_table_is_refused():
    def loss(table, i):
        return lw.vectorize(lambda i: table[i] * 2)(i)

    with pytest.raises(TypeError, match="cannot differentiate"):
        lw.grad(loss)(np.ones(3), np.arange(3))


def test_pytorchs_autograd():
    torch = pytest.importorskip("torch")
    args = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in ([1, 2], [0.3, 0.6])]
    assert torch.autograd.gradcheck(kepler, args)


@pytest.mark.parametrize("seed", range(1, 17, 2))
def test_a_generated_program_against_dual_numbers(seed):
    f, (x, y, n) = function_of(program(seed, depth=2)), inputs(seed)
    with np.errstate(all="ignore"):
        slopes = [f(Dual(a, 1), Dual(b, 0), k)[0].slope for a, b, k in zip(x, y, n, strict=True)]
    found, expected = lw.grad(lw.vectorize(f))(x, y, n), np.array(slopes)
    is_smooth = np.isfinite(expected)
    assert is_smooth.any()
    np.testing.assert_allclose(found[is_smooth], expected[is_smooth], rtol=1e-7, atol=1e-9)
