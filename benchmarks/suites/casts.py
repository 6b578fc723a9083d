"""Casts among the float types.

One direct call on 65,536 normally distributed elements. NumPy has ml_dtypes' casts.
"""

from functools import partial

import lanewise as lw
from benchmarks import peers
from benchmarks.case import Case
from benchmarks.setting import Setting

SETTINGS = [Setting()]
FLOATS = ["float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"]


def against_each_peer(source, target):
    dtype = lw.element_type(target).dtype

    def pytorch(x):
        import torch

        return partial(peers.to_torch(x).to, getattr(torch, target))

    for table, peer in {
        "Against NumPy": {"numpy": lambda x: partial(x.astype, dtype)},
        "Against PyTorch": {"torch": pytorch},
    }.items():
        yield Case(
            table,
            f"from {source}",
            f"to {target}",
            inputs=lambda rng: [rng.normal(0, 1, 2**16).astype(source)],
            lanewise=lambda x: partial(lw.cast, x, dtype),
            peers=peer,
        )


def cases(setting):
    for source in FLOATS:
        for target in FLOATS:
            if source != target:
                yield from against_each_peer(source, target)
