"""Fused workloads.

The formulas of `benchmarks/workloads.py` and `benchmarks/adam.py` under `@lw.kernel`, beside the
same code in each peer. For Adam, "torch" is PyTorch's own fused optimiser and JAX gets donated
buffers.
"""

import lanewise as lw
from benchmarks import adam, peers
from benchmarks.case import Case
from benchmarks.data import power_of_two, uniform
from benchmarks.setting import ALL_THREADS, Setting
from benchmarks.workloads import WORKLOADS

SETTINGS = [Setting(), Setting(ALL_THREADS)]


def cases(setting):
    for size in (2**16, 2**24):
        table = f"{power_of_two(size)} elements"
        for name, dtype, intervals, function in WORKLOADS:
            yield Case(
                table,
                f"{name}, {dtype}",
                inputs=uniform(intervals, size, dtype),
                lanewise=peers.direct(lw.kernel(function)),
                peers=peers.numpy_code(function),
            )
        yield Case(
            table,
            "Adam step, float32",
            inputs=uniform(adam.INTERVALS, size, "float32"),
            lanewise=adam.on_copies(peers.direct(lw.kernel(adam.step))),
            peers=adam.PEERS,
        )
