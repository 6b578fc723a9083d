"""Dask arrays stay lazy, and a reduction never sees a chunk's own total."""

import subprocess
import sys
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pytest

import lanewise as lw

X = np.random.default_rng(0).normal(size=(23, 17)) * 5


def lazy(x=X, chunks=(4, 5)):
    return da.from_array(x, chunks=chunks)


@pytest.fixture(autouse=True)
def deep_trees():
    with dask.config.set(split_every=4):
        yield


@lw.kernel
def ripple(x, row, decay):
    return np.exp(-decay * x * x) * np.tanh(3 * row)


def test_an_elementwise_kernel_is_one_task_a_chunk_with_the_same_bits():
    x, row = lazy(), lazy(X[0], 5)
    y = ripple(x, row, 0.5)
    assert len(y.dask) - len(x.dask) - len(row.dask) == x.npartitions
    assert y.chunks == x.chunks
    np.testing.assert_array_equal(y.compute(), ripple(X, X[0], 0.5), strict=True)
    np.testing.assert_array_equal(ripple(x, X[0], 0.25).compute(), ripple(X, X[0], 0.25))


def test_nothing_is_computed_until_it_is_asked_for():
    def fail():
        raise ZeroDivisionError

    y = lw.softmax(da.from_delayed(dask.delayed(fail)(), (10**6,), "float32"))
    assert (y.shape, y.dtype) == ((10**6,), np.float32)
    with pytest.raises(ZeroDivisionError):
        y.compute()


def assigns(x):
    y = x * 2
    row = y[1] + 0
    y[1:-1] = x[2:] - x[:-2]
    return y + row


FUNCTIONS = {
    "centre": lambda x: x - x.mean(),
    "standardise": lambda x: (x - x.mean(0)) / x.std(axis=1, keepdims=True),
    "softmax": lambda x: (lw.softmax(x, axis=0), lw.log_softmax(x)),
    "logsumexp": lambda x: (lw.logsumexp(x * 200), lw.logsumexp(x, axis=1, b=abs(x))),
    "positions": lambda x: (x.argmax(), np.round(x).argmin(axis=0), (x > 0).argmax(1)),
    "counts": lambda x: ((x > 0).sum(), (x > 9).any(0), lw.allclose(x, x + 1e-12)),
    "scans": lambda x: (x.cumsum(0), lw.logcumsumexp(x + x[...].max(0), reverse=True)),
    "shapes": lambda x: (x / x.size, np.ones_like(x), x.T[:, None], x.sum(axis=())),
    "stencil": lambda x: x[2:, 1:-1] + x[:-2, 1:-1] - 2 * x[1:-1, ::-1][:, 1:-1],
    "joined": lambda x: (np.roll(x, 3, 0) - np.pad(x[1:, ::2], ((0, 1), (8, 0))), np.stack([x, x])),
    "reshaped": lambda x: (x[1:].reshape(11, -1) * 2, x.T.ravel()[5::7], np.repeat(x, 2, 1)),
    "windows": lambda x: np.lib.stride_tricks.sliding_window_view(x * 2, 3, 0).sum(-1),
    "lookup": lambda x: np.take(x[0] * 2, (x * x).astype(int), mode="clip"),
    "assigned": assigns,
    "written in NumPy": lambda x: (np.triu(x), np.diff(x, axis=0)),
    "picked": lambda x: x[x > 0].sum(),
    "narrow": lambda x: x.astype("float16").max(1) + x.astype("float32").sum(1),
    "gradient": lambda x: lw.grad(lambda x: lw.logsumexp(np.sin(x), axis=0))(x),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_reductions_are_over_the_whole_array(name):
    kernel = lw.kernel(FUNCTIONS[name])
    got, expected = (y if isinstance(y, tuple) else (y,) for y in (kernel(lazy()), kernel(X)))
    for y, computed, whole in zip(got, dask.compute(*got), expected, strict=True):
        assert (y.shape, y.dtype) == (whole.shape, whole.dtype)
        np.testing.assert_allclose(computed, whole, rtol=1e-12, atol=1e-13, strict=True)


def test_empty_chunks_and_arrays():
    assert lw.max(lazy(X[0], ((0, 9, 0, 8),))).compute() == X[0].max()
    assert lw.logsumexp(lazy(np.empty((0, 3)))).compute() == -np.inf


def test_chunks_are_converted_to_the_type_that_the_array_claims():
    x = lazy().map_blocks(lambda chunk: chunk.astype("int16"), dtype="float64")
    np.testing.assert_array_equal(lw.exp(x).compute(), lw.exp(np.trunc(X)), strict=True)


def test_check_nans_names_the_function_and_the_index_in_the_whole_array():
    with lw.check_nans(), pytest.raises(FloatingPointError, match=r"sqrt .* \(7,\)"):
        lw.sqrt(lazy(6.5 - np.arange(9), 2))


def test_every_chunk_sees_the_values_of_the_call():
    rng, weights = np.random.default_rng(0), np.ones(17)
    y = lw.kernel(lambda x: x * weights + rng.normal())(lazy(np.ones_like(X)))
    weights[:] = np.nan
    assert (y.compute() == 1 + np.random.default_rng(0).normal()).all()


def test_an_update_rebinds():
    def difference(old):
        new = old
        new += 1
        return new - old

    assert (lw.kernel(difference)(lazy(np.arange(9.0), 2)).compute() == 1).all()


def test_dasks_own_functions_fuse():
    x = lazy()
    y = lw.kernel(lambda x: da.where(x > 0, da.exp(x), 0).astype("f4"), strict=True)(x)
    assert len(y.dask) - len(x.dask) == x.npartitions


def test_a_library_call_is_lazy():
    y = lw.kernel(lambda x: np.exp(x.map_overlap(np.negative, 1) @ x.T / 100) + 1)(lazy())
    np.testing.assert_allclose(y.compute(), np.exp(-X @ X.T / 100) + 1)


def test_a_task_leaves_the_cores_to_dask():
    script = """
import dask.array as da, lanewise as lw, os
lw.set_num_threads(4)
y = lw.exp(da.ones(2**22, chunks=2**21))
before = len(os.listdir("/proc/self/task"))
y.compute(scheduler="synchronous")
assert len(os.listdir("/proc/self/task")) == before and lw.get_num_threads() == 4
"""
    if sys.platform != "linux":
        pytest.skip("counts threads in /proc")
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: lw.exp(x, out=np.empty(x.shape)), "lazy"),
        (lambda x: lw.exp(x[x > 0]), "compute_chunk_sizes"),
        (lambda x: lw.exp(da.ma.masked_less(x, 0)), "MaskedArray"),
        (lambda x: lw.add(x, np.ma.masked_less(X, 0)), "MaskedArray"),
    ],
)
def test_refusals(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call(lazy())


def test_a_cluster_that_loses_a_worker():
    subprocess.run(
        [sys.executable, Path(__file__).with_name("cluster.py")], check=True, timeout=300
    )


def test_plus_is_the_array_itself_and_the_real_part_is_another():
    def update(a):
        same, other = +a, a.real
        same[0], other[1] = 5, 7
        return other

    for function in (update, lw.kernel(update)):
        a = da.ones(2)
        assert function(a).compute().tolist() == [1, 7] and a.compute().tolist() == [5, 1]
