"""Each library in its best form.

A contender is a function of a case's NumPy inputs. It converts and compiles, untimed, and returns
the call to time, or None if its library cannot do the case. Libraries are imported only then, so
the PyTorch and JAX contenders take `pick`, a function from the module to the function to time:

    peers.pytorch(lambda torch: torch.nn.functional.silu) | peers.jax_jit(lambda jax: jax.nn.silu)
"""

import math
import types
from functools import partial

import ml_dtypes
import numpy as np

from benchmarks.expression import spell
from benchmarks.setting import current_threads


def direct(function):
    """The contender that calls `function` on the NumPy inputs as they are."""
    return lambda *inputs: partial(function, *inputs)


def to_torch(x):
    """An array as a tensor with the same strides, in PyTorch's own memory if it is dense."""
    import torch

    if not isinstance(x, np.ndarray):
        return x
    if x.dtype.type.__module__ == "ml_dtypes":
        tensor = torch.from_numpy(x.view(f"i{x.itemsize}")).view(getattr(torch, x.dtype.name))
    else:
        tensor = torch.from_numpy(x)
    return tensor.clone() if x.flags.forc else tensor


def to_numpy(x):
    """Any contender's result as an array."""
    if not type(x).__module__.startswith("torch"):
        return np.asarray(x)
    import torch

    name = str(x.dtype).removeprefix("torch.")
    if hasattr(ml_dtypes, name):
        bits = getattr(torch, f"int{8 * x.itemsize}")
        return x.detach().view(bits).numpy().view(getattr(ml_dtypes, name))
    return (x.int_repr() if x.is_quantized else x.detach()).numpy()


def torch_compile(function):
    """`function` under torch.compile, for fixed shapes."""
    import torch

    def call(*inputs):
        return function(*inputs)

    # Compiled code is kept per code object, and past eight versions PyTorch falls back to eager.
    call.__code__ = call.__code__.replace()
    options = {"cpp.threads": current_threads()}
    return torch.compile(call, dynamic=False, fullgraph=True, options=options)


def pytorch(pick):
    """PyTorch, eager and compiled."""

    def prepare(wrap, *inputs):
        import torch

        return partial(wrap(pick(torch)), *map(to_torch, inputs))

    return {
        "torch": partial(prepare, lambda f: f),
        "torch.compile": partial(prepare, torch_compile),
    }


def import_jax():
    import jax
    import jax.scipy.special

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    return jax


def jax_jit(pick):
    """JAX, with its arrays already on the device and other inputs compiled in."""

    def prepare(*inputs):
        jax = import_jax()
        function = pick(jax)
        static = [i for i, x in enumerate(inputs) if not isinstance(x, np.ndarray)]
        jitted = jax.jit(lambda *inputs: function(*inputs), static_argnums=static)
        held = [x if i in static else jax.device_put(x) for i, x in enumerate(inputs)]
        if isinstance(jitted(*held), jax.Array):
            return lambda: jitted(*held).block_until_ready()
        return lambda: jax.block_until_ready(jitted(*held))

    return {"jax": prepare}


def numexpr(function):
    """An element-wise NumPy function with one result, precompiled by numexpr."""

    def prepare(*inputs):
        import numexpr

        if _has_16_bit_floats(inputs):
            return None
        text, arrays, constants = spell(function, inputs)
        operands = arrays | {name: np.asarray(value) for name, value in constants.items()}
        signature = [(name, numexpr.necompiler.getType(x)) for name, x in operands.items()]
        try:
            program = numexpr.NumExpr(text, signature)
        except (TypeError, NotImplementedError):  # It lacks one of the functions.
            return None
        return partial(program, *operands.values(), ex_uses_vml=False)

    return {"numexpr": prepare}


def numba(function):
    """An element-wise NumPy function with one result, as a Numba ufunc with fast math."""

    def prepare(*inputs):
        import numba

        if _has_16_bit_floats(inputs):
            return None
        text, arrays, constants = spell(function, inputs)
        where = numba.njit(lambda condition, a, b: a if condition else b)
        names = vars(np) | {"erf": math.erf, "erfc": math.erfc, "where": where} | constants
        scalar = eval(f"lambda {', '.join(arrays)}: {text}", names)
        operands = [numba.from_dtype(x.dtype) for x in arrays.values()]
        result = numba.from_dtype(np.result_type(*arrays.values()))
        target = "parallel" if current_threads() > 1 else "cpu"
        ufunc = numba.vectorize([result(*operands)], target=target, fastmath=True)(scalar)
        return partial(getattr(ufunc, "ufunc", ufunc), *arrays.values())

    return {"numba": prepare}


def translate(function, **modules):
    """A copy of `function` in which the given globals name other modules."""
    names = function.__globals__ | modules
    return types.FunctionType(function.__code__.replace(), names, closure=function.__closure__)


def numpy_code(function):
    """Every peer, from element-wise code that names NumPy `np` and scipy.special `special`."""
    return (
        {"numpy": direct(function)}
        | pytorch(lambda torch: translate(function, np=torch, special=torch.special))
        | jax_jit(lambda jax: translate(function, np=jax.numpy, special=jax.scipy.special))
        | numexpr(function)
        | numba(function)
    )


def _has_16_bit_floats(inputs):
    return any(getattr(x, "dtype", None) in (np.float16, ml_dtypes.bfloat16) for x in inputs)
