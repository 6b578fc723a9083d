"""Plain reductions in every layout.

Direct calls against NumPy and PyTorch eager. A cell is the geometric mean of a fixed sample of
types and layouts; `--all` with filters runs more. The arrays are about square, but for the one with
an inner axis of 3.
"""

import itertools
from functools import partial

import numpy as np

import lanewise as lw
from benchmarks import layouts, peers
from benchmarks.case import Case
from benchmarks.catalogue import if_accepted, is_drawn, table_of
from benchmarks.data import power_of_two
from benchmarks.setting import ALL_THREADS, Setting

SETTINGS = [Setting(), Setting(ALL_THREADS)]

# At each size, the default sample draws one in this many.
ONE_IN = {64: 12, 4096: 4, 2**16: 4, 2**20: 4, 2**25: 40}
NUMBERS = ["float32", "float64", "int8", "int32"]
TYPES = {
    **dict.fromkeys(("sum", "argmax", "argmin", "cumsum"), (*NUMBERS, "bool")),
    **dict.fromkeys(("max", "min", "mean", "var", "std"), NUMBERS),
    **dict.fromkeys(("any", "all"), ("bool", "float32")),
}
IN_TORCH = {"max": "amax", "min": "amin"}
# Each has a layout of `benchmarks.layouts`, and an axis.
WALKS = {
    "whole": ("dense", None),
    "rows": ("dense", 1),
    "columns": ("dense", 0),
    "transposed rows": ("transposed", 1),
    "every other element": ("every other element", 0),
    "rows of 3": ("inner axis of 3", 1),
    "3 columns": ("inner axis of 3", 0),
}


def inputs(name, dtype, walk, size, rng):
    """Truth values never let a search stop early, which would leave nothing to time."""
    layout, axis = WALKS[walk]
    is_search = name in ("any", "all") or (dtype == "bool" and "arg" in name)
    (x,) = layouts.arrange(layout, [(-100, 100)], size, np.dtype(dtype), rng)
    if is_search or dtype == "bool":
        x[...] = name in ("all", "argmin") if is_search else rng.random(x.shape) < 0.5
    return [x, axis]


def in_torch(name, x, axis):
    import torch

    options = {"correction": 0} if name in ("var", "std") else {}
    call = partial(getattr(torch, IN_TORCH.get(name, name)), peers.to_torch(x), **options)
    return call if axis is None else partial(call, axis)


def cases(setting):
    for name, size, walk in itertools.product(TYPES, ONE_IN, WALKS):
        for dtype in TYPES[name]:
            yield Case(
                table_of(size),
                name,
                power_of_two(size),
                f"{dtype} {walk}",
                inputs=partial(inputs, name, dtype, walk, size),
                lanewise=peers.direct(getattr(lw, name)),
                peers={
                    "numpy": peers.direct(getattr(np, name)),
                    "torch": partial(if_accepted, partial(in_torch, name)),
                },
                # The peers sum float32 in float32.
                tolerance=0.05 if dtype == "float32" and "arg" not in name else None,
                by_default=is_drawn(ONE_IN[size], name, dtype, walk, size),
            )
