"""Every function, size and layout.

Each element-wise function that NumPy or SciPy can do, called directly and through a kernel,
against them and PyTorch eager. (The others are in the suites of their own fields.) A cell is the
geometric mean of its cases. By default these are a fixed sample: `add` and `exp` in float32
everywhere, every function in float32 or int32 on 4,096 dense elements, and at each size up to 2^20
a draw of functions, types and interfaces in all layouts. `--all` runs the whole grid, which takes
days; give it filters.

"Transposed" turns the first operand only. "Inner axis of 3" is a broadcast row of three, or for
one operand three columns of four. "In place" includes, for everyone, a copy that restores the data.
"""

import itertools
import zlib
from functools import partial
from operator import attrgetter

import numpy as np

import lanewise as lw
from benchmarks import layouts, peers
from benchmarks.case import Case
from benchmarks.data import FLOATS, power_of_two, typical_intervals
from benchmarks.functions import PEERS
from benchmarks.setting import ALL_THREADS, Setting
from lanewise.ops.definition import OPS

SETTINGS = [Setting(), Setting(ALL_THREADS)]

# At each size, the default sample draws one in this many.
ONE_IN = {64: 40, 4096: 30, 2**16: 30, 2**20: 60, 2**25: None}
INTEGERS = [np.dtype(np.int8), np.dtype(np.int32)]
IN_TORCH = {"equal": "eq", "rint": "round", "bitwise_invert": "bitwise_not"}
NOT_UFUNCS = {
    "clip": (np.clip, [(-100, 100), (-50, -10), (10, 50)]),
    "fma": (lambda a, b, c: a * b + c, [(1, 100)] * 3),
    "isclose": (np.isclose, [(1, 100)] * 2),
    "round": (np.round, [(-100, 100)]),
    "where": (np.where, [(0, 2), (1, 100), (1, 100)]),
}


def cases(setting):
    for name in dict.fromkeys([*OPS, *NOT_UFUNCS]):
        if name in PEERS or name in NOT_UFUNCS or hasattr(np, name):
            yield from cases_of(name)


def cases_of(name):
    function = getattr(lw, name)
    interfaces = {"direct": function, "kernel": as_kernel(function)}
    types, intervals = types_of(name), intervals_of(name)
    arrangements = layouts.FOR_ANY_FUNCTION + layouts.FOR_TWO_OR_MORE * (len(intervals) > 1)
    for size, dtype, interface, layout in itertools.product(
        ONE_IN, types, interfaces, arrangements
    ):
        ours, theirs = peers.direct(interfaces[interface]), peers_of(name)
        if layout == "in place":
            if not (ufunc := ufunc_of(name)) or any(loop[-1] == "?" for loop in ufunc.types[1:]):
                continue
            ours, theirs = in_place(ours), {peer: in_place(c) for peer, c in theirs.items()}
        yield Case(
            "Small arrays" if size == 64 else "Arrays of 4,096 elements or more",
            layout,
            power_of_two(size),
            f"{name} {dtype} {interface}",
            inputs=partial(inputs, name, layout, intervals, size, dtype),
            lanewise=ours,
            peers=theirs,
            elements=size,
            # NumPy's formulas may do a part in the narrower of two types.
            tolerance=1e-4 if (layout, dtype) == ("mixed types", np.float64) else None,
            by_default=is_sampled(name, dtype, interface, layout, size, dtype == types[0]),
        )


def is_sampled(name, dtype, interface, layout, size, is_first_type):
    everywhere = name in ("add", "exp") or (layout, size) == ("dense", 4096)
    if everywhere and is_first_type and interface == "direct":
        return True
    draw = zlib.crc32(f"{name} {dtype} {interface} {size}".encode())
    return ONE_IN[size] is not None and draw % ONE_IN[size] == 0


def as_kernel(function):
    return lw.kernel(lambda *operands: function(*operands))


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


def inputs(name, layout, intervals, size, dtype, rng):
    first, *others = layouts.arrange(layout, intervals, size, dtype, rng)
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
    """Many of PyTorch's functions refuse a Python number or mixed types."""
    call = contender(*operands)
    try:
        call()
    except (TypeError, RuntimeError):
        return None
    return call


def in_place(contender):
    """The contender with its result written over its first operand, which each call restores."""

    def prepare(first, *others):
        call = contender(first.copy(), *others)
        out = call.args[0]
        if isinstance(out, np.ndarray):
            restore = partial(np.copyto, out, first)
        else:
            restore = partial(out.copy_, peers.to_torch(first))

        def restore_and_call():
            restore()
            return call(out=out)

        return restore_and_call

    return prepare
