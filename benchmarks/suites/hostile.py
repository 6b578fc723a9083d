"""Hostile data.

The math functions on 65,536 values that send other libraries down slow paths, against NumPy with
SciPy on the same values. A cell is the geometric mean over the functions. "Mixed" is typical data
with one value in 32 replaced by one of the other kinds. Results are not compared here, since the
peers' formulas fail on such values.
"""

import math
from functools import partial

import ml_dtypes
import numpy as np

import lanewise as lw
from benchmarks import peers
from benchmarks.case import Case
from benchmarks.data import FLOATS, typical_intervals, uniform
from benchmarks.functions import PEERS
from benchmarks.setting import Setting

SETTINGS = [Setting()]
SIZE = 2**16

# The magnitudes of each kind of data, from a generator and the type's limits.
MAGNITUDES = {
    "subnormal": lambda rng, info: rng.uniform(0.01, 1, SIZE) * float(info.smallest_normal),
    "NaN": lambda rng, info: np.full(SIZE, np.nan),
    "infinite": lambda rng, info: np.full(SIZE, np.inf),
    "huge": lambda rng, info: float(info.max) ** rng.uniform(0.5, 1, SIZE),
}


def cases(setting):
    for name, contenders in PEERS.items():
        function = getattr(lw, name)
        for dtype in FLOATS:
            for kind in [*MAGNITUDES, "mixed"]:
                yield Case(
                    "Against NumPy",
                    kind,
                    dtype.name,
                    name,
                    inputs=partial(inputs, typical_intervals(function), kind, dtype),
                    lanewise=peers.direct(function),
                    peers={peer: c for peer, c in contenders.items() if peer in ("numpy", "scipy")},
                    tolerance=math.inf,
                )


def inputs(intervals, kind, dtype, rng):
    if kind != "mixed":
        return [hostile(kind, dtype, rng) for _ in intervals]
    arrays = uniform(intervals, SIZE, dtype)(rng)
    for x in arrays:
        for other in MAGNITUDES:
            np.copyto(x, hostile(other, dtype, rng), where=rng.random(SIZE) < 1 / 128)
    return arrays


def hostile(kind, dtype, rng):
    magnitudes = MAGNITUDES[kind](rng, ml_dtypes.finfo(dtype))
    return np.copysign(magnitudes, rng.uniform(-1, 1, SIZE)).astype(dtype)
