"""Basics.

What a first user meets, in float32. Mish is `x * tanh(log1p(exp(x)))`, and "torch.mish" is
PyTorch's built-in. "Small calls" gives nanoseconds a call. "More threads" compares lanewise with
itself on one thread. Start-up times are the least of five fresh processes, and memory is as
`tracemalloc` sees it, which includes NumPy's buffers.
"""

import itertools
import os
import subprocess
import sys
import tracemalloc
from functools import partial

import numpy as np

import lanewise as lw
from benchmarks import peers
from benchmarks.case import Case, Figure
from benchmarks.data import power_of_two, uniform
from benchmarks.functions import PEERS
from benchmarks.setting import ALL_THREADS, Setting

SETTINGS = [Setting(), Setting(ALL_THREADS)]


def mish(x):
    return x * np.tanh(np.log1p(np.exp(x)))


FUSED_MISH = lw.kernel(mish)
MISH_PEERS = peers.numpy_code(mish) | {
    "torch.mish": peers.pytorch(lambda torch: torch.nn.functional.mish)["torch"]
}


def cases(setting):
    for name, size, function, contenders in (
        ("exp", 2**16, lw.exp, PEERS["exp"]),
        ("mish", 2**16, FUSED_MISH, MISH_PEERS),
        ("mish", 2**24, FUSED_MISH, MISH_PEERS),
    ):
        row = f"{name}, {power_of_two(size)}"
        yield Case(
            "Exp and mish",
            row,
            inputs=data(size),
            lanewise=peers.direct(function),
            peers=contenders,
        )
    yield Figure("Peak memory of mish on 2^24 elements, beyond its output", "bytes", extra_memory)
    if setting.threads == 1:
        yield from small_calls()
        yield from changing_scalars()
        yield from start_up()
    else:
        yield from more_threads(setting.threads)  # Last, as it changes the thread count.


def data(size):
    return uniform([(-10, 10)], size, np.float32)


def small_calls():
    for name, ours, numpys in (("exp", lw.exp, np.exp), ("mish", FUSED_MISH, mish)):
        yield Case(
            "Small calls",
            f"{name}, 64 elements",
            inputs=data(64),
            lanewise=peers.direct(ours),
            peers={"numpy": peers.direct(numpys)},
            elements=1,
        )


def ripple(x, decay):
    return np.exp(-decay * x * x) * np.tanh(3 * x)


def changing_scalars():
    def as_argument(wrap, x):
        function, decays = wrap(ripple), itertools.count(0.5, 1e-12)
        return lambda: function(x, next(decays))

    yield Case(
        "Small calls",
        "a kernel with a new scalar, 4,096 elements",
        inputs=uniform([(-3, 3)], 4096, np.float32),
        lanewise=partial(as_argument, lw.kernel),
        peers={"numpy": partial(as_argument, lambda function: function)},
        elements=1,
    )


def more_threads(threads):
    for name, function in (("negative", lw.negative), ("exp", lw.exp), ("mish", FUSED_MISH)):
        for size in (2**12, 2**14, 2**16, 2**18, 2**20, 2**24):
            yield Case(
                "More threads",
                power_of_two(size),
                name,
                inputs=data(size),
                lanewise=peers.direct(partial(call_with_threads, threads, function)),
                peers={"one": peers.direct(partial(call_with_threads, 1, function))},
            )


def call_with_threads(threads, function, x):
    if lw.get_num_threads() != threads:
        lw.set_num_threads(threads)
    return function(x)


def start_up():
    dependencies = "import numpy as np, ml_dtypes"
    imported = f"{dependencies}, lanewise as lw; x = np.ones(64, np.float32)"
    llvm_loaded = f"{imported}; lw.negative(x)"
    first_mish = "lw.kernel(lambda x: x * np.tanh(np.log1p(np.exp(x))))(x)"
    for name, setup, statement in (
        ("`import lanewise`, after NumPy and ml_dtypes", dependencies, "import lanewise"),
        ("First call of exp, which loads LLVM", imported, "lw.exp(x)"),
        ("First call of exp once LLVM is loaded", llvm_loaded, "lw.exp(x)"),
        ("First call of mish once LLVM is loaded", llvm_loaded, first_mish),
    ):
        yield Figure(name, "ms", partial(milliseconds_in_a_fresh_process, setup, statement))


def milliseconds_in_a_fresh_process(setup, statement):
    program = f"import timeit; print(timeit.timeit({statement!r}, {setup!r}, number=1))"
    # With bytecode cached, as it is in an installed package.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, "-c", program]
    runs = (subprocess.check_output(command, env=environment) for _ in range(5))
    return 1e3 * min(map(float, runs))


def extra_memory():
    x = np.ones(2**24, np.float32)
    FUSED_MISH(x)
    tracemalloc.start()
    result = FUSED_MISH(x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak - result.nbytes
