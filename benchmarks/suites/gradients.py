"""Gradients.

A forward and a backward pass, given the gradient of the result. lanewise and PyTorch both go
through PyTorch's autograd, and PyTorch has its own fused `mish`, `gelu` and `silu`. JAX gets both
passes in one compiled call, so it may share work between them as no training step can. Rows have
1,024 elements.
"""

from functools import partial

import ml_dtypes
import numpy as np

import lanewise as lw
from benchmarks import peers
from benchmarks.case import Case
from benchmarks.data import power_of_two
from benchmarks.setting import ALL_THREADS, Setting

SETTINGS = [Setting(), Setting(threads=ALL_THREADS)]
ROW = 1024


def torch_forms(torch):
    functional = torch.nn.functional
    return {
        "mish": lambda x: functional.mish(x),
        "tanh-GELU": lambda x: functional.gelu(x, approximate="tanh"),
        "SwiGLU": lambda gate, x: functional.silu(gate) * x,
        "logsumexp": lambda x: torch.logsumexp(x, -1),
    }


def jax_forms(jax):
    return {
        "mish": jax.nn.mish,
        "tanh-GELU": jax.nn.gelu,
        "SwiGLU": lambda gate, x: jax.nn.silu(gate) * x,
        "logsumexp": partial(jax.nn.logsumexp, axis=-1),
    }


def through_autograd(name, wrap, dy, *inputs):
    import torch

    function, dy = wrap(torch_forms(torch)[name]), peers.to_torch(dy)
    inputs = [peers.to_torch(x).requires_grad_() for x in inputs]

    def step():
        y = function(*inputs)
        return y, torch.autograd.grad(y, inputs, dy)

    return step


def in_one_jit(name, jax):
    def step(dy, *inputs):
        y, pull_back = jax.vjp(jax_forms(jax)[name], *inputs)
        return y, pull_back(dy)

    return step


def draw(name, size, dtype, rng):
    shape = (size // ROW, ROW)
    shapes = [shape[:1] if name == "logsumexp" else shape, *[shape] * (1 + (name == "SwiGLU"))]
    return [rng.normal(0, 2, shape).astype(dtype) for shape in shapes]


def cases(setting):
    wrappers = {"torch": lambda f: f, "torch.compile": peers.torch_compile}
    for name in ("mish", "tanh-GELU", "SwiGLU", "logsumexp"):
        contenders = {who: partial(through_autograd, name, wrap) for who, wrap in wrappers.items()}
        for dtype in map(np.dtype, (np.float32, ml_dtypes.bfloat16)):
            for size in (2**16, 2**22):
                yield Case(
                    "Forward and backward",
                    name,
                    f"{dtype.name}, {power_of_two(size)}",
                    inputs=partial(draw, name, size, dtype),
                    lanewise=partial(through_autograd, name, lw.kernel),
                    peers=contenders | peers.jax_jit(partial(in_one_jit, name)),
                    # The peers round bfloat16 at each step.
                    tolerance=0.25 if dtype.itemsize == 2 else None,
                )
