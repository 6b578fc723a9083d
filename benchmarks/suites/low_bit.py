"""Low-bit formats.

gguf's block functions and torchao's quantizers, each as it is and unchanged under `lw.kernel`, on
4,194,304 normally distributed float32 weights.

Stochastic rounding draws its random bits in the same loop. It is timed beside a plain cast, on
67,108,864 float32 elements, which come from memory.
"""

import importlib
import math
from functools import partial

import lanewise as lw
from benchmarks import peers
from benchmarks.case import Case
from benchmarks.setting import Setting

SETTINGS = [Setting()]
WEIGHTS = 2**22
FROM_MEMORY = 2**26


def weights(rng, row=32, size=WEIGHTS):
    return [rng.standard_normal((size // row, row), "float32")]


def gguf_format(name):
    return getattr(importlib.import_module("gguf.quants"), name)


def gguf_blocks(name, rng):
    """gguf cannot quantize to every format. Bytes below 60 make only finite scales."""
    format = gguf_format(name)
    return [rng.integers(0, 60, (WEIGHTS // format.block_size, format.type_size), "uint8")]


def gguf(name, direction, decorate, x):
    return partial(decorate(getattr(gguf_format(name), f"{direction}_blocks")), x)


def torchao(name, decorate, x):
    """Its results are viewed as bytes, which the benchmark can compare."""
    import torch
    from torchao.prototype.mx_formats.mx_tensor import to_mx
    from torchao.prototype.mx_formats.nvfp4_tensor import nvfp4_quantize

    function, *options = {
        "MXFP8": (to_mx, torch.float8_e4m3fn, 32),
        "MXFP4": (to_mx, torch.float4_e2m1fn_x2, 32),
        "NVFP4": (nvfp4_quantize, 16),
    }[name]
    call = partial(decorate(function), peers.to_torch(x), *options)
    return lambda: tuple(part.view(torch.uint8) for part in call())


def with_and_without(row, prepare, inputs):
    return Case(
        "Quantizers",
        row,
        inputs=inputs,
        lanewise=partial(prepare, lw.kernel),
        peers={"undecorated": partial(prepare, lambda function: function)},
        elements=WEIGHTS,
        tolerance=0,
    )


@lw.kernel
def round_stochastically(x, key):
    return lw.cast(x, "bfloat16", noise=lw.random_bits(key, x.shape))


def cases(setting):
    for name in ("Q8_0", "Q4_0", "Q5_1"):
        yield with_and_without(f"gguf, to {name}", partial(gguf, name, "quantize"), weights)
    for name in ("Q8_0", "Q4_0", "Q5_1", "Q4_K"):
        prepare = partial(gguf, name, "dequantize")
        yield with_and_without(f"gguf, from {name}", prepare, partial(gguf_blocks, name))
    for name in ("MXFP8", "MXFP4", "NVFP4"):
        prepare = partial(torchao, name)
        yield with_and_without(f"torchao, to {name}", prepare, partial(weights, row=2048))
    yield Case(
        "Stochastic rounding",
        "float32 to bfloat16",
        inputs=partial(weights, row=2048, size=FROM_MEMORY),
        lanewise=lambda x: partial(round_stochastically, x, 1),
        peers={"lanewise's plain cast": lambda x: partial(lw.cast, x, "bfloat16")},
        tolerance=math.inf,
    )
