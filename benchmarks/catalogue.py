"""Every element-wise function that NumPy or SciPy can do, with its types, inputs and peers."""

import zlib
from functools import partial
from operator import attrgetter

import numpy as np

from benchmarks import layouts, peers
from benchmarks.data import FLOATS, typical_intervals
from benchmarks.functions import PEERS
from lanewise.ops import special
from lanewise.ops.definition import OPS

INTEGERS = [np.dtype(np.int8), np.dtype(np.int32)]
IN_TORCH = {"equal": "eq", "rint": "round", "bitwise_invert": "bitwise_not"}
NOT_UFUNCS = {
    "clip": (np.clip, [(-100, 100), (-50, -10), (10, 50)]),
    "fma": (lambda a, b, c: a * b + c, [(1, 100)] * 3),
    "isclose": (np.isclose, [(1, 100)] * 2),
    "round": (np.round, [(-100, 100)]),
    "where": (np.where, [(0, 2), (1, 100), (1, 100)]),
}
NAMES = [
    name
    for name in dict.fromkeys([*OPS, *NOT_UFUNCS])
    if name in PEERS or name in NOT_UFUNCS or hasattr(np, name)
    if not hasattr(special, name)  # These have a suite of their own.
]


def is_drawn(one_in, *labels):
    """Whether a case is in a fixed sample of one in so many. None draws nothing."""
    return one_in is not None and zlib.crc32(" ".join(map(str, labels)).encode()) % one_in == 0


def table_of(size):
    return "Small arrays" if size == 64 else "Arrays of 4,096 elements or more"


def layouts_of(name):
    return layouts.FOR_ANY_FUNCTION + layouts.FOR_TWO_OR_MORE * (len(intervals_of(name)) > 1)


def ufunc_of(name):
    return getattr(np, name) if isinstance(getattr(np, name, None), np.ufunc) else None


def types_of(name):
    """The types that NumPy has a loop for, with float32 or int32 first."""
    ufunc = ufunc_of(name)
    codes = {loop[0] for loop in ufunc.types} if ufunc and name not in PEERS else {"f"}
    types = FLOATS * ("f" in codes) + INTEGERS * ("i" in codes)
    return sorted(types, key=lambda dtype: dtype.itemsize != 4)


def intervals_of(name):
    if name in NOT_UFUNCS:
        return NOT_UFUNCS[name][1]
    if OPS[name].typical:
        return typical_intervals(OPS[name])
    return [(1, 100), (1, 7)][: OPS[name].arity]


def inputs(name, layout, size, dtype, rng):
    first, *others = layouts.arrange(layout, intervals_of(name), size, dtype, rng)
    return [first < 1 if name == "where" else first, *others]


def peers_of(name):
    if name in PEERS:
        known = PEERS[name]
    else:
        in_numpy = NOT_UFUNCS[name][0] if name in NOT_UFUNCS else getattr(np, name)
        known = {"numpy": peers.direct(in_numpy)}
        if name != "fma":
            known |= peers.pytorch(attrgetter(IN_TORCH.get(name, name)))
    chosen = {peer: known[peer] for peer in ("numpy", "scipy") if peer in known}
    return chosen | ({"torch": partial(if_accepted, known["torch"])} if "torch" in known else {})


def if_accepted(contender, *operands):
    """Many of PyTorch's functions refuse a Python number, mixed types or some one type."""
    call = contender(*operands)
    try:
        call()
    except (TypeError, RuntimeError):
        return None
    return call
