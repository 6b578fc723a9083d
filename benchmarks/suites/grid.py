"""Every function, size and layout.

Each element-wise function that NumPy or SciPy can do, called directly and through a kernel,
against them and PyTorch eager. (The others are in the suites of their own fields.) A cell is the
geometric mean of its cases. By default these are a fixed sample: `add` and `exp` in float32
everywhere, every function in float32 or int32 on 4,096 dense elements, and at each size up to 2^20
a draw of functions, types and interfaces in all layouts. `--all` runs the whole grid, which takes
days; give it filters.

"Transposed" turns the first operand only. "Inner axis of 3" is a broadcast row of three, or for
one operand three columns of four. "In place" includes each library's own copy, to restore the data.
"""

import itertools
from functools import partial

import numpy as np

import lanewise as lw
from benchmarks import peers
from benchmarks.case import Case
from benchmarks.catalogue import (
    NAMES,
    inputs,
    is_drawn,
    layouts_of,
    peers_of,
    table_of,
    types_of,
    ufunc_of,
)
from benchmarks.data import power_of_two
from benchmarks.setting import ALL_THREADS, Setting

SETTINGS = [Setting(), Setting(ALL_THREADS)]

# At each size, the default sample draws one in this many.
ONE_IN = {64: 40, 4096: 30, 2**16: 30, 2**20: 60, 2**25: None}


def cases(setting):
    for name in NAMES:
        yield from cases_of(name)


def cases_of(name):
    function = getattr(lw, name)
    interfaces = {"direct": function, "kernel": as_kernel(function)}
    types = types_of(name)
    for size, dtype, interface, layout in itertools.product(
        ONE_IN, types, interfaces, layouts_of(name)
    ):
        ours, theirs = peers.direct(interfaces[interface]), peers_of(name)
        if layout == "in place":
            if not (ufunc := ufunc_of(name)) or any(loop[-1] == "?" for loop in ufunc.types[1:]):
                continue
            ours = in_place(ours, lambda out, x: lw.positive(x, out=out))
            theirs = {peer: in_place(contender, np.copyto) for peer, contender in theirs.items()}
        yield Case(
            table_of(size),
            layout,
            power_of_two(size),
            f"{name} {dtype} {interface}",
            inputs=partial(inputs, name, layout, size, dtype),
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
    return is_drawn(ONE_IN[size], name, dtype, interface, size)


def as_kernel(function):
    return lw.kernel(lambda *operands: function(*operands))


def in_place(contender, copy):
    """The contender with its result written over its first operand, which each call restores."""

    def prepare(first, *others):
        call = contender(first.copy(), *others)
        out = call.args[0]
        if isinstance(out, np.ndarray):
            restore = partial(copy, out, first)
        else:
            restore = partial(out.copy_, peers.to_torch(first))

        def restore_and_call():
            restore()
            return call(out=out)

        return restore_and_call

    return prepare
