"""A mask is honoured, or the call is refused."""

import numpy as np
import pytest

import lanewise as lw


def masked(seed):
    rng = np.random.default_rng(seed)
    mask = rng.random((4, 6)) < 0.3
    mask[1] = True
    return np.ma.array(rng.integers(-3, 4, (4, 6)) / 2, mask=mask, fill_value=-99.0)


def assert_same(got, expected):
    assert type(got) is type(expected)
    np.testing.assert_array_equal(np.ma.getmaskarray(got), np.ma.getmaskarray(expected))
    np.testing.assert_allclose(np.ma.filled(got, 0), np.ma.filled(expected, 0), 1e-14, strict=True)


def accumulates(a, b):
    y = a.copy()
    y += b
    y *= 2
    return y


FUNCTIONS = {
    "arithmetic": lambda a, b: 2 * a - b * b + np.arange(6),
    "domain of a ufunc": lambda a, b: np.log(a) + np.sqrt(b) + np.arcsin(a),
    "division": lambda a, b: a / b + 1 // a + a % b + np.divide(b, a),
    "power": lambda a, b: a**b,
    "comparison": lambda a, b: (a > b) | (a == 0),
    "methods": lambda a, b: a.clip(0, 1).astype("float32") + np.round(b),
    "filled": lambda a, b: a.filled(5) * b.mask + a.count(),
    "centred": lambda a, b: (a - a.mean()) / np.std(b, ddof=1),
    "along an axis": lambda a, b: a.sum(1) + np.max(b, axis=1) + a.min(axis=1) + b.var(axis=1),
    "truth": lambda a, b: (a > 0).any(axis=1) & (b > -2).all(axis=1),
    "cumsum": lambda a, b: a.cumsum(axis=1),
    "whole": lambda a, b: a.sum(),
    "in place": accumulates,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_kernel_gives_what_numpy_gives(name):
    a, b = masked(0), masked(1)
    with np.errstate(all="ignore"):
        assert_same(lw.kernel(FUNCTIONS[name])(a, b), FUNCTIONS[name](a, b))


def test_a_function_keeps_the_mask_and_the_fill_value():
    a = masked(0)
    y = lw.exp(a)
    assert_same(y, np.exp(a))
    assert y.fill_value == -99
    assert not np.shares_memory(y.mask, a.mask)
    assert lw.exp(np.ma.array([1.0])).mask is np.ma.nomask
    assert_same(lw.mean(a, axis=0), a.mean(axis=0))
    assert lw.sum(a[1]) is np.ma.masked


def test_where_takes_the_mask_of_what_it_picks():
    a, b = masked(0), masked(1)
    got = lw.kernel(lambda a, b: np.where(b > 0, np.log(b), a))(a, b)
    assert_same(got, np.ma.where(b > 0, np.ma.log(b), a))


def step(p, g):
    p -= g


@pytest.mark.parametrize(
    "call",
    [
        lambda a: lw.logsumexp(a),
        lambda a: lw.softmax(a),
        lambda a: lw.sum([a, a]),
        lambda a: lw.argmax(a),
        lambda a: lw.allclose(a.data, a),
        lambda a: lw.compare(a, a),
        lambda a: lw.exp(a, out=np.empty(a.shape)),
        lambda a: lw.exp(a.data, out=a),
        lambda a: lw.kernel(lambda x: np.nanmean(x))(a),
        lambda a: lw.kernel(lambda x: np.add.reduce(x))(a),
        lambda a: lw.kernel(lambda x: x * a)(a.data),
        lambda a: lw.kernel(lambda x: a * x)(a.data),
        lambda a: lw.kernel(step)(a, 1.0),
        lambda a: lw.kernel(step)(np.ones(a.shape), a),
        lambda a: lw.grad(lambda x: x / x.sum())(a),
    ],
)
def test_a_mask_is_never_ignored(call):
    a = masked(0)
    with pytest.raises(TypeError, match=r"MaskedArray|as arguments"):
        call(a)
    assert_same(a, masked(0))
