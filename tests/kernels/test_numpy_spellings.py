"""Each NumPy and SciPy spelling gives, in a kernel, what it gives outside one."""

import numpy as np
import pytest
from scipy import special

import lanewise as lw
from tests.kernels.undecorated import assert_like_undecorated

EDGES = [-np.inf, -30.5, -2.5, -1, -0.3, -0.0, 0, 1e-9, 0.5, 0.50001, 1, 1.5, 7.25, np.inf, np.nan]


def assert_alike(function, *args, rtol=None):
    """The kernel's results and its effect on the arguments are the function's."""
    ours, theirs = ([a.copy() if isinstance(a, np.ndarray) else a for a in args] for _ in "ab")
    with np.errstate(all="ignore"):
        expected = function(*theirs)
    got = lw.kernel(function)(*ours)
    results = [got, expected] if isinstance(expected, tuple) else [(got,), (expected,)]
    for a, b in zip((*results[0], *ours), (*results[1], *theirs), strict=True):
        a, b = np.asarray(a), np.asarray(b)
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        if a.dtype.kind == "f":
            np.testing.assert_allclose(a, b, rtol=rtol or 8 * np.finfo(a.dtype).eps)
        else:
            np.testing.assert_array_equal(a, b)


def grid(dtype):
    x, y = np.meshgrid(np.array(EDGES, dtype), np.array(EDGES, dtype))
    return x, y


def names(module, text):
    return [pytest.param(getattr(module, name), id=name) for name in text.split()]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "ufunc",
    names(np, "fabs conjugate deg2rad degrees fmax fmin heaviside float_power modf divmod")
    + names(np, "absolute arctan2 power true_divide mod rint logaddexp2")
    + names(
        special, "erf erfc expit log_expit xlogy xlog1py expm1 log1p inv_boxcox1p exp2 exp10 logit"
    )
    + names(special, "entr rel_entr huber pseudo_huber exprel boxcox1p inv_boxcox"),
)
def test_ufuncs(ufunc, dtype):
    x, y = grid(dtype)
    assert_alike(lambda *a: ufunc(*a), *(x, y)[: ufunc.nin], rtol=200 * np.finfo(dtype).eps)


@pytest.mark.parametrize("name", ["kl_div", "boxcox"])
def test_where_scipy_loses_digits_the_spelling_is_our_function(name):
    """tests/special holds these to their exact values."""
    x, y = grid("float64")
    ours, theirs = getattr(lw, name)(x, y), getattr(special, name)
    np.testing.assert_array_equal(lw.kernel(lambda a, b: theirs(a, b))(x, y), ours)
    np.testing.assert_array_equal(np.isfinite(ours), np.isfinite(theirs(x, y)))


def test_ndtr_holds_in_the_left_tail():
    assert_alike(lambda x: special.log_ndtr(x), np.linspace(-90, 6, 97), rtol=1e-14)
    assert_alike(lambda x: special.ndtr(x), np.linspace(-12, 6, 50, dtype="float32"))


def test_scipy_keeps_its_own_result_types():
    assert_alike(lambda n: special.expit(n), np.arange(-3, 4, dtype="int16"))
    assert_alike(lambda x: special.erf(x), np.linspace(-1, 1, 5, dtype="float16"))


ELEMENTWISE = {
    "round": lambda x, y: (np.round(x), x.round(1), np.around(x * 10, -1)),
    "round of integers": lambda x, y: np.round((x > 0) * 15, -1),
    "fix": lambda x, y: np.fix(x),
    "clip": lambda x, y: (np.clip(x, -1, 1), x.clip(max=y), np.clip(0.5, x, None)),
    "isclose": lambda x, y: (np.isclose(x, y, 1e-4), np.isclose(x, 1, equal_nan=True)),
    "infinities": lambda x, y: (np.isposinf(x), np.isneginf(x)),
    "nan_to_num": lambda x, y: (np.nan_to_num(x), np.nan_to_num(y, False, 1, 2, -3)),
    "select": lambda x, y: np.select([x > 1, y > 0], [x, 2], default=-1),
    "piecewise": lambda x, y: np.piecewise(x, [x < 0, x > 1], [np.exp, 3, lambda v: -v]),
    "copyto": lambda x, y: np.copyto(x, y, where=y > 0) or np.putmask(y, x > 1, 4) or x,
    "place": lambda x, y: np.place(x, y > 0, 2 * np.extract(y > 0, y)) or x,
    "polyval": lambda x, y: np.polyval([2, 0.5, -1], np.clip(x, -1, 1)),
    "isin": lambda x, y: np.isin(x, [1, 1.5]),
    "like": lambda x, y: (np.zeros_like(x), np.ones_like(x, "i2"), np.full_like(x > 0, 2.5, int)),
    "out and where": lambda x, y: np.add(x, 1, out=y, where=x > 0),
    "dtype": lambda x, y: (np.add(x, y, dtype="float64"), np.fabs(x, dtype=np.float64)),
    "attributes": lambda x, y: x.astype(y.dtype) * x.ndim + x.shape[0] / x.size + x.real.itemsize,
    "result_type": lambda x, y: x.astype(np.result_type(x, 1.0, np.int32)),
    "broadcast": lambda x, y: np.broadcast_arrays(x, 2)[1] + np.broadcast_to(y, (2, *y.shape)),
    "axes": lambda x, y: x.T[None] * np.moveaxis(y[..., None], -1, 0).squeeze().reshape(1, 15, -1),
    "outer": lambda x, y: np.subtract.outer(x, y),
}


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_functions_and_methods(name):
    assert_alike(ELEMENTWISE[name], *grid("float32"))


REDUCTIONS = {
    "methods": lambda x: (x.sum(0), x.mean(), x.var(1, ddof=1), x.max(1, None, True), x.argmin(0)),
    "dtype": lambda x: (np.sum(x > 0, dtype="int8"), x.mean(dtype="f8"), np.cumsum(x, 1, "f8")),
    "where": lambda x: (np.sum(x, 1, where=x > 0, initial=2), np.std(x, where=x > 0)),
    "initial": lambda x: np.min(x, axis=0, initial=-1.0, where=x < 1),
    "selection": lambda x: (np.log(x[x > 0]).sum(), x[x < 0].mean(), x[x < 0].max(initial=-9)),
    "truth": lambda x: (np.any(x > 2, 0), (x[x > 0] > 0).all(), np.allclose(x, x + 1e-3)),
    "ufunc methods": lambda x: (np.add.reduce(x), np.logaddexp.accumulate(x + 9, axis=1)),
    "others": lambda x: (np.ptp(x, 0), np.count_nonzero(x > 0), np.linalg.norm(x, 1, axis=1)),
    "skipping NaN": lambda x: tuple(
        f(np.sqrt(x), axis=0)
        for f in (np.nansum, np.nanmean, np.nanstd, np.nanmax, np.nanmin, np.nancumsum)
    ),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", REDUCTIONS)
def test_reductions(name):
    x = np.random.default_rng(0).normal(size=(5, 7)).astype("float32")
    x[:, 3] = -abs(x[:, 3])
    assert_alike(REDUCTIONS[name], x, rtol=1e-5)


def test_sinc():
    assert_alike(lambda x: np.sinc(x), np.array([-2.5, 0, 1e-30, 0.3]))


def constant_under_mask(x):
    y = x.copy()
    y[x < 0] = 0
    return y


def function_under_mask(x):
    y = np.empty_like(x)
    y[x > 0] = np.log(x[x > 0]) * 2
    y[~(x > 0)] = np.ones_like(x[~(x > 0)])
    return y


def update_under_mask(x):
    x[np.isfinite(x)] += 1


def nested_masks(x):
    part = x[x > 0]
    part[part > 1] = np.sqrt(part[part > 1])
    x[x > 0] = part


def rows_under_mask(x):
    rows = np.arange(len(x)) % 2 == 0
    x[rows] = x[rows, :] * np.arange(15, dtype="float32")


def assignment_casts(x):
    n = np.zeros_like(x, dtype=np.int32)
    n[abs(x) < 9] = x[abs(x) < 9]
    x[...] = n
    x[:] *= 2


@pytest.mark.parametrize(
    "function",
    [
        constant_under_mask,
        function_under_mask,
        update_under_mask,
        nested_masks,
        rows_under_mask,
        assignment_casts,
    ],
)
def test_mask_idioms(function):
    assert_alike(function, grid("float32")[0])


def other_mask(x):
    x[x > 0] = x[x < 0]


def whole_array_under_mask(x):
    x[x > -9] = x


def update_of_viewed(x):
    column = x[:, None]
    x += 1
    return column


AWKWARD = {
    "selection returned": lambda x: x[x > 0] * 2,
    "its length": lambda x: x * len(x[x > 0]),
    "another mask": other_mask,
    "no mask": whole_array_under_mask,
    "view": update_of_viewed,
    "slice": lambda x: x[1:],
    "element": lambda x: x[0],
    "indices": lambda x: np.where(x > 0),
    "function": lambda x: np.sort(x),
    "ufunc": lambda x: special.gamma(x),
    "ufunc method": lambda x: np.subtract.reduce(x),
    "method": lambda x: x.tolist(),
    "keyword": lambda x: np.zeros_like(x, order="F"),
    "ufunc keyword": lambda x: np.exp(x, casting="unsafe"),
    "same name": lambda x: special.round(x),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_what_has_no_plain_spelling(name):
    calls = (lambda: (np.array([-1.0, 2.0]),), lambda: (np.array([3.0, 2.0]),))
    assert_like_undecorated(AWKWARD[name], *calls, is_cached=None)


def test_gradients_pass_only_under_the_mask():
    x = np.array([-1.0, 0.0, 4.0])
    assert lw.grad(function_under_mask)(x).tolist() == [0, 0, 0.5]
    assert lw.grad(lambda x: np.sqrt(x[x > 0]).sum())(x).tolist() == [0, 0, 0.25]
