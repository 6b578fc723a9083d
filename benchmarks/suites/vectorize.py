"""Functions of numbers.

The functions of `benchmarks/scalar_functions.py` under `@lw.vectorize` and `@numba.vectorize`, on
inputs in random order. Numba has fast math, and where there are several threads also its parallel
target. Its float32 functions compute in float64 wherever they meet a Python float, by its rules.

A first call compiles a function and runs it on 100 elements, in a process where the library has
already compiled another.
"""

import importlib
import math
import time
from functools import partial

import numpy as np

import lanewise as lw
from benchmarks import peers
from benchmarks.case import Case, Figure
from benchmarks.data import uniform
from benchmarks.scalar_functions import FUNCTIONS
from benchmarks.setting import ALL_THREADS, Setting

SETTINGS = [Setting(), Setting(ALL_THREADS)]
SIZE = 2**16


def numba_ufunc(function, target):
    def prepare(*inputs):
        import numba

        operands = tuple(numba.from_dtype(x.dtype) for x in inputs)
        result = numba.from_dtype(lw.vectorize(function)(*(x[:1] for x in inputs)).dtype)
        ufunc = numba.vectorize([result(*operands)], target=target, fastmath=True)(function)
        return partial(getattr(ufunc, "ufunc", ufunc), *inputs)

    return prepare


def first_call(library, function, inputs):
    vectorize = importlib.import_module(library).vectorize
    vectorize(lambda x: math.exp(x) if x > 0 else x)(np.ones(100))
    arrays, start = inputs(np.random.default_rng()), time.perf_counter()
    vectorize(function)(*arrays)
    return 1e3 * (time.perf_counter() - start)


def cases(setting):
    targets = {"numba": "cpu"} | ({"numba parallel": "parallel"} if setting.threads > 1 else {})
    for function, dtypes, intervals in FUNCTIONS if setting.threads == 1 else ():
        for library in ("lanewise", "numba"):
            measure = partial(first_call, library, function, uniform(intervals, 100, dtypes[-1]))
            yield Figure(
                f"First call of {function.__name__}, {dtypes[-1]}, {library}", "ms", measure
            )
    for function, dtypes, intervals in FUNCTIONS:
        for dtype in dtypes:
            # An escape time is chaotic, so any difference in rounding changes a few of them.
            is_chaotic = function.__name__ == "mandelbrot"
            yield Case(
                "Calls",
                f"{function.__name__}, {dtype}",
                inputs=uniform(intervals, SIZE, dtype),
                lanewise=peers.direct(lw.vectorize(function)),
                peers={name: numba_ufunc(function, target) for name, target in targets.items()},
                tolerance=math.inf if is_chaotic else None,
            )
