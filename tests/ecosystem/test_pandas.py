"""pandas objects keep their labels, and follow pandas' rules."""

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
        assert got.attrs == expected.attrs
    elif isinstance(expected, pd.Series):
        pd.testing.assert_series_equal(got, expected, rtol=1e-6)
        assert got.attrs == expected.attrs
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
    kernel = lw.kernel(FUNCTIONS[name], strict=name not in ("truth", "methods"))
    for _ in range(2):
        assert_same(kernel(*args), FUNCTIONS[name](*args))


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
    assert lw.exp(pd.Index([0.0]))[0] == 1


def shares(s, t):
    own = s.sum()
    total = own
    total += t.sum()
    return own / total


def fills_in_place(s):
    before = s * 2
    s.fillna(0, inplace=True)
    return before + s


def step(p, g):
    p -= 0.5 * g
    return p


def through_an_indexer(s):
    before = s + 1
    s.loc["a"] = 7.0
    return before * s


def adds_a_column(frame):
    frame["y"] = np.hypot(frame.x, frame["n"])
    return frame.y * 2


def renames(s):
    y = s * 2
    y.name = "other"
    y.attrs["unit"] = "m"
    return y + 1


def with_attrs(x, **attrs):
    x = x.copy()
    x.attrs = attrs
    return x


CASES = {
    "np.where": (lambda x: np.where(x > 0, 1, x).mean(), S),
    "fillna before aligning": (lambda a, b: a.fillna(0) + b, S, SHIFTED),
    "fillna from other labels": (lambda a, b: a.fillna(b), S, SHIFTED),
    "sum before aligning": (lambda a, b: (a + b.sum()) / len(a), S, SHIFTED),
    "integers by 0": (lambda a, b: a // (b - 20) + a % 0, SHIFTED, SHIFTED),
    "float32 by 0": (lambda a: a // (a * 0), S.astype("float32")),
    "astype": (lambda a: a.astype("float32") * 2, S),
    "NaN in a bound": (lambda s, low: np.clip(s, low, None), T, S),
    "bounds in the wrong order": (lambda s: s.clip(2, -1), S),
    "round of bools": (lambda s: (s > 0).round(), S),
    "a filler that does not fit": (lambda s: s.fillna(0.1), S.astype("float32")),
    "a NumPy scalar": (lambda s: s * np.float64(2), S.astype("float32")),
    "rows against columns": (lambda a: a - a.mean(axis=1), FRAME),
    "across types": (lambda a: a.sum(axis=1), MIXED),
    "median": (lambda a: a - a.median() + a.sum(min_count=1), S),
    "captured": (lambda a: T * a * T, S),
    "nullable": (lambda a: a + 1, S.astype("Float64")),
    "attrs": (lambda a, b: a * 2 + b, with_attrs(S, unit="m"), with_attrs(T, unit="s")),
    "text": (lambda x: pd.Series(f"{x.max():.2f}"), S),
    "+= on a sum": (shares, S, T),
    "inplace=True": (fills_in_place, S),
    "-=": (step, S, T),
    "loc": (through_an_indexer, S),
    "a new column": (adds_a_column, MIXED),
    "a new name": (renames, S),
}


@pytest.mark.parametrize("name", CASES)
def test_the_result_and_the_arguments_are_the_functions_own(name):
    function, *args = CASES[name]
    kernel = lw.kernel(function)
    for _ in range(2):
        ours, theirs = ([x.copy() for x in args] for _ in range(2))
        assert_same(kernel(*ours), function(*theirs))
        for got, expected in zip(ours, theirs, strict=True):
            assert_same(got, expected)


def test_columns_fuse():
    kernel = lw.kernel(lambda frame: np.exp(-frame.x) * frame["n"], strict=True)
    assert_same(kernel(MIXED), np.exp(-MIXED.x) * MIXED["n"])


def test_a_gradient_passes_through_columns():
    expected = pd.DataFrame({"u": FRAME.v, "v": FRAME.u, "w": 0.0})
    assert_same(lw.grad(lambda frame: frame.u * frame["v"])(FRAME), expected)


def test_a_kept_trace_takes_the_labels_of_each_call():
    kernel = lw.kernel(lambda a, b: a * b + 1)
    for a, b in [(S, S.copy()), (S, T), (T, with_attrs(T, k=1)), (S, T[::-1]), (S[1:], T[1:])]:
        assert_same(kernel(a, b), a * b + 1)


def test_an_argument_is_returned_as_it_is():
    assert lw.kernel(lambda x: x)(S) is S


def test_explain_changes_no_argument():
    p = S.copy()
    lw.kernel(step).explain(p, T)
    assert_same(p, S)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: lw.kernel(lambda s: s.astype(int))(S), ValueError, "non-finite"),
        (lambda: lw.kernel(lambda a, b: a < b)(S, SHIFTED), ValueError, "identically-labeled"),
        (lambda: lw.add(S, np.ma.ones(4)), TypeError, "cannot mix"),
        (lambda: lw.exp(S.astype("Float64")), TypeError, "astype"),
        (lambda: lw.exp(S, out=np.empty(4)), TypeError, "out="),
        (lambda: lw.grad(lambda s: s.rolling(2).mean())(S), lw.TraceError, "differentiate"),
    ],
)
def test_errors(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize("read", [pd.Series.median, lambda s: s.values.sum(), pd.Series.sum])
def test_a_write_to_an_array_shows_in_the_series_that_holds_it(read):
    def bumps(array, s):
        array += 1
        return read(s)

    kernel = lw.kernel(bumps)
    for is_copy in (True, True, False):
        a, b = np.arange(5.0), np.arange(5.0)
        assert kernel(a, pd.Series(a, copy=is_copy)) == bumps(b, pd.Series(b, copy=is_copy))
