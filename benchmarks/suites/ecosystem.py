"""pandas, xarray and Dask.

`exp(-decay * x * x) * tanh(3 * y)` on float32 as a kernel, beside the same code in each library.
"bare array" is the same kernel on the NumPy arrays inside. Dask runs on two worker processes of
one thread each, from persisted chunks to persisted chunks.
"""

import contextlib
import functools
import itertools
import warnings

import numpy as np

import lanewise as lw
from benchmarks.case import Case
from benchmarks.data import uniform
from benchmarks.setting import Setting

SETTINGS = [Setting()]
SIDE = 2**11


def ripple(x, y, decay):
    return np.exp(-decay * x * x) * np.tanh(3 * y)


def standardised(x, y, decay):
    z = ripple(x, y, decay)
    return (z - z.mean()) / z.std()


def series(x):
    import pandas

    return pandas.Series(x.ravel(), copy=False)


def data_frame(x):
    import pandas

    return pandas.DataFrame(x.reshape(64, -1).T, copy=False)


def data_array(x):
    import xarray

    return xarray.DataArray(x, coords={"time": np.arange(SIDE), "place": np.arange(SIDE) / 2})


def in_container(function, container):
    return lambda *inputs: functools.partial(function, *map(container, inputs), 0.5)


def on_cluster(function, client):
    def prepare(*inputs):
        import dask.array
        from distributed import wait

        client()
        with warnings.catch_warnings(action="ignore"):  # Dask would rather load the data itself.
            arrays = [dask.array.from_array(x, chunks=2**22).persist() for x in inputs]
        wait(arrays)
        # A new scalar each time, or Dask would find the last result still on its workers.
        decays = itertools.count(0.5, 1e-9)

        def call():
            result = function(*arrays, next(decays)).persist()
            wait(result)
            return result

        return call

    return prepare


def cases(setting):
    kernel = lw.kernel(ripple)
    containers = {"Series": series, "DataFrame": data_frame, "DataArray": data_array}
    for name, container in containers.items():
        yield Case(
            "2^22 elements",
            name,
            inputs=uniform([(-3, 3)] * 2, (SIDE, SIDE), "float32"),
            lanewise=in_container(kernel, container),
            peers={"its own library": in_container(ripple, container)},
            references={"bare array": in_container(kernel, np.asarray)},
        )

    with contextlib.ExitStack() as stack:

        @functools.cache
        def client():
            from distributed import Client

            workers = {"n_workers": 2, "threads_per_worker": 1}
            return stack.enter_context(
                Client(host="127.0.0.1", dashboard_address="127.0.0.1:0", **workers)
            )

        for name, function in (("element-wise", ripple), ("standardised", standardised)):
            yield Case(
                "Dask, 2^26 elements in 16 chunks",
                name,
                inputs=uniform([(-3, 3)] * 2, 2**26, "float32"),
                lanewise=on_cluster(lw.kernel(function), client),
                peers={"dask": on_cluster(function, client)},
            )
