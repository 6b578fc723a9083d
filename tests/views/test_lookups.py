"""Lookups, products and masks, against NumPy."""

import ml_dtypes
import numpy as np
import pytest

import lanewise as lw
from tests.ptx.simulated_gpu import on_simulated_gpu
from tests.views.against_numpy import check, numbers

TABLE, INDEX = numbers((10, 12)), numbers((10, 7), "int64", 1)
LOOKUPS = {
    "rows": lambda t, i: t[i] + 1,
    "one row": lambda t, i: t[3][i],
    "pairs": lambda t, i: t[i, i[::-1]],
    "columns": lambda t, i: t[1:, i[0]],
    "a list": lambda t, i: t[[2, -1, 2]],
    "a computed table": lambda t, i: (t * t)[:, 0][i],
    "twice": lambda t, i: i[0][i[:, 0] % 7],
    "take": lambda t, i: (np.take(t, i), t.take(i, 1)),
    "take with modes": lambda t, i: [np.take(t, 30 * i, mode=m) for m in ("wrap", "clip")],
    "take_along_axis": lambda t, i: np.take_along_axis(t, i, 1),
    "under a reduction": lambda t, i: t[0][i].sum(1),
}


@pytest.mark.parametrize("name", LOOKUPS)
def test_lookups(name):
    check(LOOKUPS[name], TABLE, INDEX)
    check(LOOKUPS[name], numbers((24, 10))[::-2].T, INDEX.astype(np.int8))


@pytest.mark.parametrize("name", ["rows", "pairs", "take_along_axis", "under a reduction"])
def test_on_a_gpu(name):
    check(LOOKUPS[name], TABLE, INDEX, run=lambda *args: on_simulated_gpu(LOOKUPS[name], *args))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", ml_dtypes.bfloat16, "float32", "f8"])
@pytest.mark.parametrize("length", [3, 16, 40, 256])
def test_tables_of_each_width(dtype, length):
    index = np.random.default_rng(0).integers(0, length, 300).astype(np.uint8)
    check(lambda t, i: t[i], numbers(length, "int8").astype(dtype), index)


def test_empty_indices():
    check(lambda t, i: t[i] * 2, TABLE, INDEX[:0])


def test_a_table_that_is_then_overwritten():
    def permute(x, i):
        x[...] = x[i]

    check(permute, numbers(100), np.arange(100)[::-1].copy())


@pytest.mark.parametrize("bad", [10, -11, 2**40, -(2**63), 2**63 - 1])
def test_an_index_out_of_range_writes_nothing(bad):
    @lw.kernel
    def look_up(out, table, index):
        out[:] = table[index]

    out, index = np.zeros(70), INDEX.ravel().copy()
    for _ in range(3):
        look_up(out.copy(), TABLE[:, 0], index)
    index[33] = bad
    for _ in range(2):
        with pytest.raises(IndexError, match="out of bounds"):
            look_up(out, TABLE[:, 0], index)
    assert not out.any()


def test_an_unsigned_index_is_not_taken_for_a_negative_one():
    with pytest.raises(IndexError):
        lw.kernel(lambda t, i: t[i])(np.zeros(200), np.array([1, 255], np.uint8))


POINTS = np.array([-np.inf, -20, -9, -8.5, -0.0, 0, 0.3, 4, 9, 20, np.inf, np.nan] * 3)


@pytest.mark.parametrize("count", [1, 2, 7, 33, 300])
def test_searches(count):
    def search(edges, x):
        return np.searchsorted(edges, x), edges.searchsorted(x, "right"), np.digitize(x, edges)

    check(search, np.sort(numbers(count)), POINTS)


@pytest.mark.parametrize("count", [2, 3, 16, 33, 300])
def test_interp(count):
    xp, fp = np.linspace(-9, 9, count), numbers(count) / 7
    x = np.concatenate([POINTS, xp, np.linspace(-10, 10, 99)])
    check(lambda x, xp, fp: np.interp(x, xp, fp, right=7), x, xp, fp)


def test_interp_with_jumps_and_infinities():
    xp, fp = np.array([-9, 0, 0, 4, 9, 20.0]), np.array([1, 2, 3, np.inf, np.inf, 0])
    check(lambda *args: np.interp(*args), np.append(POINTS, [2, 5, 10]), xp, fp)


def test_falling_bins():
    check(lambda x, bins: np.digitize(x, bins), POINTS, np.array([4.0, 1, -3]), strict=False)


PRODUCTS = {
    "matmul": lambda x, m: x @ m.T,
    "from the left": lambda x, m: m @ x[0].T,
    "vector": lambda x, m: (x @ m[0], m[0] @ m[1]),
    "dot": lambda x, m: np.dot(x, m) + x.dot(m[0])[..., None],
    "outer": lambda x, m: np.outer(x[0], m[1]),
    "inner": lambda x, m: np.inner(x, m),
    "tensordot": lambda x, m: np.tensordot(x, m, (2, 1)),
    "einsum": lambda x, m: np.einsum("...j,ij->...i", x, m),
    "implicit": lambda x, m: np.einsum("abj,jc", x, m),
    "rows": lambda x, m: np.einsum("ijk,ijk->i", x, x),
    "quadratic form": lambda x, m: np.einsum("...i,ij,...j", x[..., :2], m[:2, :2], x[..., 1:]),
    "cross": lambda x, m: np.cross(x, m[0]),
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_short_products(name):
    check(PRODUCTS[name], numbers((5, 21, 3), "float32"), numbers((3, 3), "float32", 1))


def test_products_promote_and_wrap():
    check(PRODUCTS["matmul"], numbers((40, 3), "uint8"), numbers((3, 3), "float32"))
    check(PRODUCTS["matmul"], numbers((40, 3), "int8") * 9, numbers((3, 3), "int8"))
    check(PRODUCTS["matmul"], numbers((40, 3), "float16"), numbers((3, 3), "float16"))
    check(PRODUCTS["matmul"], numbers((0, 3)), numbers((3, 3)))


def test_a_long_product_goes_to_numpy():
    a, b = numbers((20, 30)), numbers((30, 40))
    assert check(lambda a, b: a @ b + 1, a, b, strict=False).explain(a, b).library_calls


def test_a_product_of_the_wrong_shapes():
    with pytest.raises(ValueError, match="matmul"):
        lw.kernel(lambda a, b: a @ b)(np.ones((5, 3)), np.ones((1, 3)))


def piecewise(x):
    y, small = np.empty_like(x), x < 2
    y[small] = x[small] * 2
    y[~small] = x[~small] - 1
    return y


def update_under_mask(x):
    x[x > 0] *= 3
    x[x < -5] = 0


def rows_under_mask(x):
    x[x[:, 0] > 0] = x[0]
    x[1:][x[1:] == 4] += 1


MASKS = {
    "piecewise": piecewise,
    "update": update_under_mask,
    "rows": rows_under_mask,
    "reductions": lambda x: (x[x > 0].sum(), (x[x < 0] ** 2).mean(), x[x < 3].max()),
    "nothing picked": lambda x: (x[x > 99].sum(), x[x > 99].any()),
}


@pytest.mark.parametrize("name", MASKS)
def test_masks(name):
    check(MASKS[name], numbers((9, 21)))


def test_a_selection_that_is_returned():
    check(lambda x: x[x > 0] * 2, numbers((9, 21)), strict=False)


def test_the_maximum_of_nothing_is_an_error():
    kernel = lw.kernel(lambda x: x[x > 0].max())
    assert kernel(np.ones(5)) == 1
    with pytest.raises(ValueError, match="zero-size"):
        kernel(-np.ones(5))
