"""Gradients through views, lookups, products and masks, against differences of NumPy's results."""

import numpy as np
import pytest

import lanewise as lw
from tests.views.against_numpy import numbers
from tests.views.test_lookups import INDEX, LOOKUPS, MASKS, PRODUCTS
from tests.views.test_views import ALL


def assert_gradient(function, x):
    """Of a weighted sum of all results, and of x as the function leaves it."""

    def loss(x):
        x = x.copy()
        results = function(x)
        results = results if isinstance(results, tuple | list) else [results]
        arrays = [x, *(each for each in results if each is not None)]
        return sum((y * numbers(y.shape, seed=i)).sum() for i, y in enumerate(arrays))

    steps = np.eye(x.size).reshape(-1, *x.shape) * 1e-5
    expected = np.reshape([(loss(x + step) - loss(x - step)) / 2e-5 for step in steps], x.shape)
    np.testing.assert_allclose(lw.grad(loss)(x), expected, rtol=1e-6, atol=1e-6)


def smooth(shape):
    return np.random.default_rng(0).normal(size=shape)


@pytest.mark.parametrize("name", ALL)
def test_views(name):
    assert_gradient(ALL[name], smooth((6, 12)))


@pytest.mark.parametrize("name", [name for name in LOOKUPS if name != "twice"])
def test_lookups(name):
    assert_gradient(lambda table: LOOKUPS[name](table, INDEX), smooth((10, 12)))


def test_interp():
    assert_gradient(lambda x: np.interp(x[0], np.arange(-2.0, 3) + x[1] / 9, x[2]), smooth((3, 5)))


@pytest.mark.parametrize("name", PRODUCTS)
def test_short_products(name):
    assert_gradient(lambda x: PRODUCTS[name](x[1:], x[0, :3]), smooth((3, 4, 3)))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x @ x[0].T,
        lambda x: x[0, 0] @ x[1].T,
        lambda x: (x[:1] @ x.mT, np.dot(x, x[0].T)),
        lambda x: np.einsum("aij,bkj->ik", x, x),
        lambda x: np.tensordot(x, x[0], axes=([2], [1])),
    ],
)
def test_long_products(function):
    assert_gradient(function, smooth((2, 3, 10)))


@pytest.mark.parametrize("name", [name for name in MASKS if name != "nothing picked"])
def test_masks(name):
    assert_gradient(MASKS[name], 3 * smooth((4, 9)))


def test_second_derivatives():
    first = lw.grad(lambda x: (np.roll(x, 1) * x[::-1] ** 2).sum() + (x[INDEX] ** 3).sum())
    assert_gradient(first, smooth(10))
