"""xarray objects keep their dims and coordinates."""

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from scipy import special

import lanewise as lw

VALUES = np.random.default_rng(0).normal(size=(3, 4))
COORDS = {"t": [10, 20, 30], "x": list("abcd"), "height": ("x", [1.0, 2, 3, 4]), "run": 1}
FULL = xr.DataArray(VALUES, dims=("t", "x"), coords=COORDS, name="u", attrs={"units": "K"})
A = FULL.where(FULL < 1)
B = xr.DataArray(VALUES.T[:, :2], dims=("x", "z"), coords={"x": list("abcd"), "run": 2})


def assert_same(got, expected):
    xr.testing.assert_allclose(got, expected, rtol=1e-13)
    xr.testing.assert_identical(got.isnull(), expected.isnull())


FUNCTIONS = {
    "by name": lambda a, b: np.exp(-a * a) * b,
    "the other way": lambda a, b: b - a,
    "one source": lambda a, b: lw.tanh(a) * np.arange(4),
    "anomaly": lambda a, b: (a - a.mean("t")) / a.std(dim="x", ddof=1),
    "dims dropped": lambda a, b: (a * b).sum(dim=["x", "t"]) / a.sizes["x"],
    "everything": lambda a, b: np.max(a) + a.count() + b.min(skipna=False),
    "cumsum": lambda a, b: a.cumsum("x"),
    "methods": lambda a, b: a.fillna(0).clip(max=0.5).where(b > 0),
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("is_lazy", [False, True])
def test_a_kernel_gives_what_xarray_gives(name, is_lazy):
    got = lw.kernel(FUNCTIONS[name], strict=True)(A.chunk(x=3) if is_lazy else A, B)
    assert isinstance(got.data, da.Array) == is_lazy
    assert_same(got.compute(), FUNCTIONS[name](A, B))


def test_labels_align():
    other = A.isel(x=[3, 1], t=[0, 1])
    assert_same(lw.add(A, other), A + other)
    assert_same(lw.kernel(lambda a, b: (a * b).mean("x"))(A, other), (A * other).mean("x"))
    assert_same(lw.kernel(lambda a, b: b - a.mean("x"))(A, other), other - A.mean("x"))
    assert_same(lw.kernel(lambda a, b: a.fillna(b))(A, other), A.fillna(other))
    with xr.set_options(arithmetic_join="exact"), pytest.raises(ValueError, match="exact"):
        lw.add(A, other)


def test_reductions_take_dim():
    assert_same(lw.mean(FULL, dim="t"), FULL.mean("t"))
    assert_same(
        lw.logsumexp(FULL, dim=("x",)), FULL.reduce(special.logsumexp, "x", keep_attrs=True)
    )
    assert_same(lw.softmax(FULL, dim="t"), FULL.copy(data=special.softmax(VALUES, 0)))
    assert_same(lw.argmax(FULL, dim="x"), FULL.argmax("x"))
    with pytest.raises(ValueError, match="'y' is not among"):
        lw.sum(FULL, dim="y")


def test_datasets_and_variables():
    dataset = xr.Dataset({"a": A, "b": 2 * A})
    assert_same(lw.kernel(lambda x: x - x.mean("t"))(dataset), dataset - dataset.mean("t"))
    assert_same(lw.exp(A.variable), np.exp(A.variable))


def test_a_dim_of_two_sizes_is_an_error():
    with pytest.raises(ValueError, match=r"'n'.* conflicting dimension sizes"):
        lw.add(xr.DataArray([1.0], dims="n"), xr.DataArray([1.0, 2, 3], dims="n"))


def test_cumsum_along_a_dim():
    x = xr.DataArray(np.arange(6.0).reshape(2, 3), dims=("a", "b"))
    xr.testing.assert_identical(lw.cumsum(x, dim="b"), x.cumsum("b"))


def test_a_dataset_keeps_its_attrs_and_unused_coordinates():
    dataset = xr.Dataset({"a": A}, coords={"unused": [1, 2]}, attrs={"title": "runs"})
    xr.testing.assert_identical(lw.kernel(lambda d: d * 2)(dataset), dataset * 2)
    doubled = lw.multiply(dataset, 2)
    xr.testing.assert_equal(doubled, dataset * 2)
    assert doubled.attrs == dataset.attrs
    assert_same(
        lw.kernel(lambda d: np.exp(d.a) * d["a"], strict=True)(dataset),
        np.exp(dataset.a) * dataset.a,
    )


def test_attrs_are_read_and_merged_anew_in_each_call():
    def celsius(x, y):
        return (x - 273 if getattr(x, "units", "C") == "K" else x) * y

    kernel = lw.kernel(celsius)
    for x in (A, A.assign_attrs(units="C"), A.drop_attrs(), A.assign_attrs(source="b").rename("v")):
        assert_same(kernel(x, FULL), celsius(x, FULL))


def test_an_update_reaches_the_callers_array():
    def halves(x):
        before = x + 0
        x /= 2
        x.values[0, 0] = 5
        return before - x

    kernel = lw.kernel(halves)
    for _ in range(2):
        ours, theirs = FULL.copy(), FULL.copy()
        assert_same(kernel(ours), halves(theirs))
        assert_same(ours, theirs)


@pytest.mark.parametrize("is_lazy", [False, True])
def test_a_gradient_has_its_arguments_labels(is_lazy):
    gradient = lw.grad(lambda x, w: (x * x * w).sum())(FULL.chunk() if is_lazy else FULL, B)
    xr.testing.assert_allclose(gradient.compute(), FULL.copy(data=2 * VALUES * B.values.sum(1)))


def test_a_total_that_the_library_updates():
    def total(x):
        y = x.sum()
        y.values[...] += 1
        return y * 2

    assert_same(lw.kernel(total)(FULL), total(FULL))
