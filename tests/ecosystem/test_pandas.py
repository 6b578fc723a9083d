"""pandas objects keep their labels, and pandas' rules are matched or refused."""

import numpy as np
import pandas as pd
import pytest

import lanewise as lw

S = pd.Series([0.5, np.nan, -2.0, 4.0], index=list("abcd"), name="s")
T = pd.Series([1.0, 2.0, 3.0, np.nan], index=list("abcd"), name="t")
SHIFTED = pd.Series([10, 20, 30], index=list("edb"), name="s")
FRAME = pd.DataFrame({"u": S, "v": T, "w": S * T})
MIXED = pd.DataFrame({"n": [1, 2, 3, 5], "x": S.to_numpy(), "m": [4, 0, 1, 2]}, index=S.index)


def assert_same(got, expected):
    assert type(got) is type(expected)
    if isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(got, expected, rtol=1e-6)
    elif isinstance(expected, pd.Series):
        pd.testing.assert_series_equal(got, expected, rtol=1e-6)
    else:
        np.testing.assert_allclose(got, expected, rtol=1e-14)


def edits(a, b):
    y = a * 1
    y += b
    y[y > 1] = 0
    return y


FUNCTIONS = {
    "arithmetic": lambda a, b: np.exp(-a * a) * np.tanh(3 * b),
    "one source": lambda a, b: lw.sqrt(abs(a)) + 1,
    "standardise": lambda a, b: (a - a.mean()) / a.std(),
    "numpy's spelling": lambda a, b: (a - np.max(a, axis=0)) / np.std(b, axis=0),
    "no skipping": lambda a, b: a.sum(skipna=False) + b.count() + b.var(ddof=0) + a.min(),
    "cumsum": lambda a, b: a.cumsum(),
    "truth": lambda a, b: (a * 0).any() | (b * 0 + 1).all(),
    "methods": lambda a, b: a.fillna(0).clip(upper=b).where(b.notna(), -1).mask(a > 3).abs(),
    "edits": edits,
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("args", [(S, T), (FRAME, FRAME * 2)], ids=["series", "frames"])
def test_a_kernel_gives_what_pandas_gives(name, args):
    assert_same(lw.kernel(FUNCTIONS[name])(*args), FUNCTIONS[name](*args))


@pytest.mark.parametrize(
    "args",
    [
        (S, SHIFTED),
        (S, S[::-1]),
        (S, np.arange(4.0)),
        (FRAME, FRAME.iloc[1:, ::-1]),
        (FRAME, pd.Series({"v": 1.0, "u": 2.0, "z": 3.0})),
        (MIXED, MIXED),
        (MIXED, FRAME.rename(columns={"u": "n"})),
    ],
)
def test_alignment(args):
    def mix(a, b):
        y = 2 * a + b * b
        return (y - y.mean()).fillna(7)

    assert_same(lw.kernel(mix)(*args), mix(*args))
    assert_same(lw.multiply(*args), args[0] * args[1])


def test_each_column_keeps_its_own_type():
    assert_same(lw.square(MIXED), MIXED * MIXED)
    assert_same(lw.kernel(lambda x: x.sum())(MIXED), MIXED.sum())


def test_our_functions_keep_labels_and_their_own_meaning():
    assert_same(lw.pow(SHIFTED, -1), SHIFTED * 0)
    assert_same(lw.max(FRAME, axis=1), FRAME.max(axis=1, skipna=False))
    assert_same(lw.softmax(T.dropna()), np.exp(T.dropna()) / np.exp(T).sum())
    assert_same(lw.grad(lambda x: x * x)(S), 2 * S)
    assert_same(lw.exp(pd.Index([0.0])), np.ones(1))


def test_np_where_keeps_labels_but_then_skips_no_nan():
    assert_same(lw.kernel(lambda x: np.where(x > 0, x, 0))(S), S.where(S > 0, 0))
    assert np.isnan(lw.kernel(lambda x: np.where(x > 0, 1, x).mean())(S))


def test_a_result_shares_nothing_with_an_argument():
    y = lw.kernel(lambda x: x)(S)
    y.iloc[0] = 9
    assert S.iloc[0] == 0.5


def step(p, g):
    p -= g


@pytest.mark.parametrize(
    ("function", "args", "words"),
    [
        (lambda a, b: a.fillna(0) + b, (S, SHIFTED), "Align the arguments"),
        (lambda a, b: a + b.sum(), (S, SHIFTED), "Align the arguments"),
        (lambda a, b: (a + b) / len(a), (S, SHIFTED), "Align the arguments"),
        (lambda a, b: a // b, (SHIFTED, SHIFTED), "divide integers"),
        (lambda a: a - a.mean(axis=1), (FRAME,), "for each row"),
        (lambda a: a.sum(axis=1), (MIXED,), "different types"),
        (lambda a: a.median(), (S,), "`.median`"),
        (lambda a: a.sum(min_count=1), (S,), "min_count"),
        (lambda a: a["u"], (FRAME,), "index"),
        (lambda a: a * T, (S,), "capture a Series"),
        (lambda a: T * a, (S,), "as arguments"),
        (lambda a, b: a + b, (S, np.ma.ones(4)), "cannot mix"),
        (lambda state: state.update(m=2 * state["m"]), ({"m": S},), "changed a list or dict"),
        (step, (S, T), "in place"),
        (lambda a: a + 1, (S.astype("Float64"),), "astype"),
    ],
)
def test_refusals(function, args, words):
    with pytest.raises(TypeError, match=words):
        lw.kernel(function)(*args)
