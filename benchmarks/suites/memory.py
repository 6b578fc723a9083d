"""Memory-bound kernels.

2^25 elements, against a plain copy that moves as many bytes as the kernel reads and writes: the
faster of NumPy's and PyTorch's. A ratio of 1x is the copy's rate.
"""

import math
from functools import partial

import numpy as np

import lanewise as lw
from benchmarks import peers
from benchmarks.case import Case
from benchmarks.data import uniform
from benchmarks.setting import ALL_THREADS, Setting

SETTINGS = [Setting(), Setting(ALL_THREADS)]
SIZE = 2**25

NEW_COPY = {
    "numpy": peers.direct(np.copy),
    "torch": lambda x: peers.to_torch(x).clone,
}
EXISTING_COPY = {
    "numpy": lambda x: partial(np.copyto, np.empty_like(x), x),
    "torch": lambda x: partial(peers.to_torch(x).copy_, peers.to_torch(x)),
}


def cases(setting):
    for name, function, arity, dtype in (
        ("negative", lw.negative, 1, "float32"),
        ("2 * x + 1", lw.kernel(lambda x: 2 * x + 1), 1, "float64"),
        ("2 * x + 1", lw.kernel(lambda x: 2 * x + 1), 1, "bfloat16"),
        ("add", lw.add, 2, "float32"),
        ("add", lw.add, 2, "int8"),
        ("a * b + c", lw.kernel(lambda a, b, c: a * b + c), 3, "float32"),
    ):
        for column, ours, copies in (
            ("new result", peers.direct(function), NEW_COPY),
            ("out=", partial(into_existing, function), EXISTING_COPY),
        ):
            yield Case(
                "Against a copy",
                f"{name}, {dtype}",
                column,
                inputs=uniform([(-10, 10)] * arity, SIZE, dtype),
                lanewise=ours,
                peers={peer: partial(with_equal_traffic, copy) for peer, copy in copies.items()},
                tolerance=math.inf,
            )


def into_existing(function, *inputs):
    return partial(function, *inputs, out=np.empty_like(inputs[0]))


def with_equal_traffic(copy, *inputs):
    moved = (len(inputs) + 1) * inputs[0].nbytes
    return copy(np.ones(moved // 2, np.uint8))
