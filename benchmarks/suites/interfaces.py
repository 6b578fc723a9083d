"""Every interface.

The functions of the `grid` suite on other arrays than NumPy's, against the same call in that
library, and `backward` against PyTorch's autograd, which has kept its forward pass. A cell is the
geometric mean of a fixed sample of functions, types and layouts; `--all` with filters runs more.
Dask has chunks of 2^20 elements and its threaded scheduler, and its times include building the
graph.
"""

import itertools
from functools import partial

import numpy as np

import lanewise as lw
from benchmarks import peers
from benchmarks.case import Case
from benchmarks.catalogue import NAMES, inputs, is_drawn, layouts_of, peers_of, types_of, ufunc_of
from benchmarks.data import power_of_two
from benchmarks.setting import ALL_THREADS, Setting, current_threads
from lanewise.ops.definition import OPS

SETTINGS = [Setting(), Setting(ALL_THREADS)]

# At each size, the default sample draws one in this many.
ONE_IN = {64: 100, 4096: 60, 2**16: 60, 2**20: 100, 2**25: None}
# Labelled arrays broadcast by their labels.
UNLABELLED_LAYOUTS = ["inner axis of 3", "broadcast row", "broadcast column"]


def with_pandas(function, *operands):
    import pandas

    kinds = {1: pandas.Series, 2: pandas.DataFrame}
    return partial(function, *(kinds[x.ndim](x, copy=False) if np.ndim(x) else x for x in operands))


def with_xarray(function, *operands):
    import xarray

    return partial(function, *(xarray.DataArray(x) if np.ndim(x) else x for x in operands))


def with_dask(function, *operands):
    import dask.array

    def chunked(x):
        rows = max(2**20 * len(x) // x.size, 1)
        return dask.array.from_array(x, chunks=(rows, *x.shape[1:]), name=False)

    lazy = [chunked(x) if np.ndim(x) else x for x in operands]
    return lambda: function(*lazy).compute(num_workers=current_threads())


def our_backward(function, *operands):
    return partial(function.backward, np.ones_like(function(*operands)), *operands)


def torch_backward(forward, *operands):
    import torch

    if (call := forward(*operands)) is None:
        return None
    leaves = [x.requires_grad_() for x in call.args if torch.is_tensor(x)]
    y = call()
    return partial(torch.autograd.grad, y, leaves, torch.ones_like(y), retain_graph=True)


def contenders(name, interface, dtype, layout):
    """Ours and the peers, or None if the interface has no such call."""
    function, in_torch = getattr(lw, name), peers_of(name).get("torch")
    if interface == "PyTorch":
        return in_torch and (peers.pytorch(lambda torch: function)["torch"], {"torch": in_torch})
    if interface == "backward":
        is_smooth = name in OPS and (OPS[name].ulp or name in ("add", "multiply", "divide", "sqrt"))
        if not is_smooth or dtype.kind == "i" or layout == "scalar operand":
            return None
        return partial(our_backward, function), {"torch": partial(torch_backward, in_torch)}
    is_labelled = interface != "Dask"
    if not ufunc_of(name) or dtype.itemsize == 2 or (is_labelled and layout in UNLABELLED_LAYOUTS):
        return None
    wrap = {"pandas": with_pandas, "xarray": with_xarray, "Dask": with_dask}[interface]
    return partial(wrap, function), {interface.lower(): partial(wrap, ufunc_of(name))}


def cases(setting):
    interfaces = ("backward", "PyTorch", "pandas", "xarray", "Dask")
    for interface, size, name in itertools.product(interfaces, ONE_IN, NAMES):
        for dtype, layout in itertools.product(types_of(name), layouts_of(name)):
            if layout == "in place" or not (both := contenders(name, interface, dtype, layout)):
                continue
            is_everywhere = name in ("add", "exp") and (dtype, layout) == (np.float32, "dense")
            yield Case(
                "Against each library's own call",
                interface,
                power_of_two(size),
                f"{name} {dtype} {layout}",
                inputs=partial(inputs, name, layout, size, dtype),
                lanewise=both[0],
                peers=both[1],
                elements=size,
                # PyTorch's gradients round at each step, and cancel in the tails.
                tolerance=0.3 if interface == "backward" else None,
                by_default=is_everywhere
                or is_drawn(ONE_IN[size], name, dtype, interface, layout, size),
            )
