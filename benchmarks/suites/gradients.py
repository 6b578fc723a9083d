"""Gradients.

A forward and a backward pass, given the gradient of the result, on rows of 1,024 elements. In the
first table the kernel is PyTorch's own line under the decorator, called through autograd; lanewise
spells `mish` and `gelu` with one exponential each. In the second it is the textbook formula on
NumPy arrays, called as `f(x)` and `f.backward(dy, x)`.

The peers are the same in both. PyTorch has its own fused `mish`, `gelu` and `silu`. JAX gets both
passes in one compiled call, so it shares work between them as a step through a deep network cannot.

The last table times a whole feed-forward block, two matrix products with the activation between
them, where a second thread pool would compete with PyTorch's for the cores.
"""

from functools import partial
from itertools import product

import ml_dtypes
import numpy as np

import lanewise as lw
from benchmarks import peers
from benchmarks.case import Case
from benchmarks.data import power_of_two
from benchmarks.setting import ALL_THREADS, Setting

SETTINGS = [Setting(), Setting(threads=ALL_THREADS)]
ROW, WIDTH = 1024, 64
NUMPY_FORMS = {
    "mish": lambda x: x * np.tanh(lw.softplus(x)),
    "tanh-GELU": lambda x: 0.5 * x * (1 + np.tanh(0.7978845608028654 * (x + 0.044715 * x * x * x))),
    "SwiGLU": lambda gate, x: lw.silu(gate) * x,
    "logsumexp": lambda x: lw.logsumexp(x, -1),
}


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


def on_numpy_arrays(name, dy, *inputs):
    function = lw.kernel(NUMPY_FORMS[name])
    return lambda: (function(*inputs), function.backward(dy, *inputs))


def in_one_jit(name, jax):
    def step(dy, *inputs):
        y, pull_back = jax.vjp(jax_forms(jax)[name], *inputs)
        return y, pull_back(dy)

    return step


def draw(name, size, dtype, rng):
    shape = (size // ROW, ROW)
    shapes = [shape[:1] if name == "logsumexp" else shape, *[shape] * (1 + (name == "SwiGLU"))]
    return [rng.normal(0, 2, shape).astype(dtype) for shape in shapes]


def between_products(name, wrap, x, first, second):
    import torch

    activation = wrap(torch_forms(torch)[name])
    x, first, second = map(peers.to_torch, (x, first, second))
    return lambda: activation(x @ first) @ second


def draw_block(rows, rng):
    shapes = (rows, WIDTH), (WIDTH, ROW), (ROW, WIDTH)
    return [rng.normal(0, 0.5, shape).astype(np.float32) for shape in shapes]


def cases(setting):
    wrappers = {"torch": lambda f: f, "torch.compile": peers.torch_compile}
    dtypes = map(np.dtype, (np.float32, ml_dtypes.bfloat16))
    for name, dtype, size in product(NUMPY_FORMS, dtypes, (2**16, 2**22)):
        theirs = {who: partial(through_autograd, name, wrap) for who, wrap in wrappers.items()}
        ours = {
            "Through autograd": partial(through_autograd, name, lw.kernel),
            "On NumPy arrays": partial(on_numpy_arrays, name),
        }
        for table, contender in ours.items():
            yield Case(
                table,
                name,
                f"{dtype.name}, {power_of_two(size)}",
                inputs=partial(draw, name, size, dtype),
                lanewise=contender,
                peers=theirs | peers.jax_jit(partial(in_one_jit, name)),
                # The peers round bfloat16 at each step.
                tolerance=0.25 if dtype.itemsize == 2 else None,
            )
    for name, size in product(("mish", "tanh-GELU"), (2**16, 2**20)):
        yield Case(
            "Between two matrix products",
            f"{name}, {power_of_two(size)}",
            inputs=partial(draw_block, size // ROW),
            lanewise=partial(between_products, name, lw.kernel),
            peers={who: partial(between_products, name, wrap) for who, wrap in wrappers.items()},
            elements=size,
        )
