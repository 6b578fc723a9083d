"""A function of numbers on other libraries' arrays."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import lanewise as lw

N, STEPS = np.array([1, 6, 27, 7]), [0, 8, 111, 16]


def steps_to_one(n):
    """Never ends for 0."""
    steps = 0
    while n != 1:
        n, steps = 3 * n + 1 if n % 2 else n // 2, steps + 1
    return steps


collatz = lw.vectorize(steps_to_one)


@lw.vectorize
def checked(n, start=0):
    if n < 1:
        raise ValueError(f"{n} is not positive")
    return start + steps_to_one(n), n > 6


def test_pandas():
    pd = pytest.importorskip("pandas")
    series = pd.Series(N, index=list("abcd"))
    pd.testing.assert_series_equal(collatz(series), pd.Series(STEPS, index=list("abcd")))
    assert collatz(series.to_frame("n")).n.tolist() == STEPS
    assert checked(series, start=1)[0].d == 17
    with pytest.raises(ValueError, match="0 is not positive"):
        checked(series - 1)


def test_masked_elements_are_not_computed():
    n = np.ma.masked_equal([6, 0], 0)
    assert checked(n)[0].tolist() == collatz(n).tolist() == [8, None]


def test_xarray():
    xr = pytest.importorskip("xarray")
    steps, _ = checked(xr.DataArray(N, dims="x"), xr.DataArray([0, 100], dims="y"))
    assert steps.dims == ("x", "y")
    assert steps[:, 0].values.tolist() == STEPS


def test_dask_raises_when_it_computes():
    da = pytest.importorskip("dask.array")
    n = da.from_array(N, chunks=2)
    assert collatz(n).compute().tolist() == STEPS
    assert checked(n)[0].compute().tolist() == STEPS
    steps, _ = checked(n - 1)
    with pytest.raises(ValueError, match="0 is not positive"):
        steps.compute()


def test_the_example_recovers_the_smile():
    pytest.importorskip("pandas")
    example = Path(__file__).parents[2] / "examples" / "implied_volatility.py"
    options = runpy.run_path(str(example))["main"]()
    assert (options.volatility.isna() == (options.price == 0)).all()
    assert (options.volatility - options.smile).abs().max() < 1e-6
