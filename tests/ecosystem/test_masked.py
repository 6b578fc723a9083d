"""A kernel follows `numpy.ma`. Our own functions honour a mask, or refuse it."""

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


def unmasks(a, b):
    y = a * 2
    y[a.mask] = 0
    return y + 1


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
    "unmasking": unmasks,
    "std of NaN": lambda a, b: a * (np.ma.array(a.data + np.nan).std() is np.ma.masked),
    "astype": lambda a, b: a.astype("f4"),
    "getmaskarray": lambda a, b: np.ma.getmaskarray(a * b),
    "np.where": lambda a, b: np.where(b > 0, np.log(b), a),
    "the masked constant": lambda a, b: a * (a[1].sum() is np.ma.masked),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_kernel_gives_what_numpy_gives(name):
    a, b = masked(0), masked(1)
    with np.errstate(all="ignore"):
        got, expected = lw.kernel(FUNCTIONS[name])(a, b), FUNCTIONS[name](a, b)
    assert_same(got, expected)
    np.testing.assert_allclose(np.asarray(got), np.asarray(expected), 1e-6)
    assert getattr(got, "fill_value", None) == getattr(expected, "fill_value", None)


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
    got = lw.kernel(lambda a, b: lw.where(b > 0, np.log(b), a))(a, b)
    assert_same(got, np.ma.where(b > 0, np.ma.log(b), a))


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
    ],
)
def test_a_mask_is_never_ignored(call):
    a = masked(0)
    with pytest.raises(TypeError, match="MaskedArray"):
        call(a)
    assert_same(a, masked(0))


def test_a_ufunc_shares_its_operands_mask_as_in_numpy():
    a = masked(0)
    assert np.shares_memory(lw.kernel(lambda x: -x)(a).mask, a.mask) == np.shares_memory(
        (-a).mask, a.mask
    )


def test_a_gradient_skips_what_is_masked():
    a = masked(0)
    assert_same(lw.grad(lambda x: x * x.sum())(a), a * 0 + 2 * a.sum())


def test_operators_and_ufuncs_fuse():
    kernel = lw.kernel(lambda a, b: np.sqrt(a / b + 1) ** 2 - a.mean() > 0, strict=True)
    assert kernel(masked(0), masked(1)).mask[1].all()
