"""Calls that differ only in their numbers share a trace, and give what a fresh trace would."""

import math

import numpy as np
import pytest

import lanewise as lw
from tests.layouts import assert_same_bits

X = np.linspace(-2, 2, 37, dtype=np.float32)
FLOATS = [0.3, 0.7, 1.5, 2.5, 2.0, 0.5, -1.0, 0.0, -0.0, 1.0, -3.25, math.inf, math.nan, 1e300, 0.9]
INTEGERS = [5, 6, 7, 9, 2, 0, 1, -1, 127, 128, -129, 2**40, 2**70, 11]


def outcome(call, *args):
    try:
        with np.errstate(all="ignore"):
            return np.asarray(call(*args))
    except (ArithmeticError, TypeError, ValueError) as error:
        return type(error)


def check(function, x, numbers):
    kernel = lw.kernel(function)
    for number in numbers * 2:
        got, expected = outcome(kernel, x, number), outcome(lw.kernel(function), x, number)
        if isinstance(expected, type):
            assert got is expected, number
        else:
            assert_same_bits(got, expected)


def under_masks(x, p):
    y = x.copy()
    y[x > p * 0 + 0.5] = x[x > (p < 2) * 0.5 + p * 0]
    return y


def catching(x, p):
    try:
        return x * math.floor(p)
    except TypeError:
        return x * 0


FUNCTIONS = {
    "arithmetic": lambda x, p: np.exp(-p * x) * (1 - p) / (p**2 + 1) + p % 2,
    "division": lambda x, p: x * (1 / p),
    "an unused error": lambda x, p: (1 / p, x + 1)[1],
    "a complex root": lambda x, p: x * p**0.5,
    "branch": lambda x, p: x + p if p > 1 else x * p if p else -x,
    "max": lambda x, p: x * max(p, 1.25),
    "exponent": lambda x, p: x**p,
    "base": lambda x, p: p**x,
    "math": lambda x, p: x * math.copysign(1, p),
    "ufunc": lambda x, p: x * np.sqrt(p) + lw.tanh(p),
    "comparison": lambda x, p: x >= p,
    "where and clip": lambda x, p: np.where(x > 0, p, np.clip(x, -p, p)),
    "returned": lambda x, p: p,
    "text": lambda x, p: x * len(str(p)),
    "masks": under_masks,
    "catching": catching,
    "gradient to it": lw.grad(lambda x, p: np.sin(p * x), 1),
    "gradient": lw.grad(lambda x, p: np.sin(p * x * 1.0)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("kind", [float, np.float64])
def test_floats(name, kind):
    check(FUNCTIONS[name], X, list(map(kind, FLOATS)))


@pytest.mark.parametrize("name", ["arithmetic", "exponent", "comparison", "where and clip"])
@pytest.mark.parametrize("dtype", ["int8", "float16"])
def test_integers(name, dtype):
    check(FUNCTIONS[name], (X * 50).astype(dtype), INTEGERS)


def test_an_axis_or_a_count_is_never_carried_over():
    check(lambda x, n: sum(x for _ in range(n)), X, [1, 2, 3, 4, 5, 6, 7])
    check(lambda x, n: x.sum(n), np.arange(16.0).reshape(2, 2, 2, 2), [0, 1, 2, 3, -1, 4])


def test_a_built_in_with_an_integer(traces):
    x = np.arange(9, dtype=np.uint8)
    for n in range(256):
        assert_same_bits(lw.add(x, n), x + n)
    assert len(traces) <= 3
    with pytest.raises(OverflowError):
        lw.add(x, 256)


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_an_optimiser_is_traced_twice(traces, library):
    def step(p, g, count, *, rate, beta=0.9, floor):
        p -= rate * g / (1 - beta**count) + math.sqrt(floor)

    make = pytest.importorskip(library).asarray
    kernel, ours, theirs = lw.kernel(step), make(X.copy()), X.copy()
    for count in range(1, 40):
        kernel(ours, make(X), count, rate=0.1 / count, floor=1e-6)
        step(theirs, X, count, rate=0.1 / count, floor=1e-6)
    assert len(traces) == 2
    kernel(ours, make(X), 50, rate=0.1, floor=4.0)
    step(theirs, X, 50, rate=0.1, floor=4.0)
    assert_same_bits(np.asarray(ours), theirs)


def test_a_fit_that_varies_many_parameters_in_turn(traces):
    optimize = pytest.importorskip("scipy.optimize")

    @lw.kernel
    def model(x, a, b, c, d, e, f):
        return a * np.exp(-b * x * x) + c * np.sin(d * x) + e * x + f

    x, truth = np.linspace(-3, 3, 200), (2, 1.5, 0.5, 3, -1, 4)
    found, _ = optimize.curve_fit(model, x, model.__wrapped__(x, *truth), np.add(truth, 0.2))
    np.testing.assert_allclose(found, truth)
    assert len(traces) <= 1 + 2 * len(truth)


def test_a_changed_global_drops_the_shared_trace():
    scale = 1.0
    kernel = lw.kernel(lambda x, p: x * (p * scale))
    for step in range(20):
        scale = float(step // 8)
        assert_same_bits(kernel(X, step / 4), X * (step / 4 * scale))


def test_check_nans_and_dask_see_the_new_number():
    kernel = lw.kernel(lambda x, p: np.log(x * x + p))
    for p in (1.0, 2.0, 3.0, 4.0):
        kernel(X, p)
    with lw.check_nans(), pytest.raises(FloatingPointError, match=r"-5\.0"):
        kernel(X, -5.0)
    lazy = pytest.importorskip("dask.array").from_array(X, 10)
    for p in (1.0, 2.0, 3.0, 4.0):
        assert_same_bits(kernel(lazy, p).compute(), kernel(X, p))


def test_autograd_uses_each_calls_own_number():
    torch = pytest.importorskip("torch")
    kernel, x = lw.kernel(lambda x, p: x * x * (p + 1)), torch.ones(3, requires_grad=True)
    results = [kernel(x, float(p)) for p in range(8)]
    assert [torch.autograd.grad(y[0], x)[0][0] for y in results] == list(range(2, 18, 2))
