"""The same functions in NumPy (with SciPy and ml_dtypes), PyTorch and JAX, on NumPy arrays."""

from collections.abc import Callable

import jax
import numpy as np
import scipy.special
import torch

from tools.accuracy.special import values

jax.config.update("jax_enable_x64", True)

VERSIONS = {
    "NumPy": np.__version__,
    "SciPy": scipy.__version__,
    "PyTorch": torch.__version__,
    "JAX": jax.__version__,
}


def _find(name: str, renamed: dict[str, Callable], *modules) -> Callable | None:
    return renamed.get(name) or next((getattr(m, name) for m in modules if hasattr(m, name)), None)


def _numpy(name: str) -> Callable | None:
    renamed = {"sigmoid": scipy.special.expit, "log_sigmoid": scipy.special.log_expit}
    function = _find(name, renamed, *[np] * (name not in values.FUNCTIONS), scipy.special)
    return function and (lambda *arrays: function(*arrays).astype(arrays[0].dtype))


def _torch(name: str) -> Callable | None:
    functional = torch.nn.functional
    renamed = {
        "log_sigmoid": functional.logsigmoid,
        "j0": torch.special.bessel_j0,
        "j1": torch.special.bessel_j1,
        "polygamma": lambda n, x: torch.stack(list(map(torch.polygamma, map(int, n), x))),
    }
    modules = [torch.special] if name in values.FUNCTIONS else [torch, functional]
    function = _find(name, renamed, *modules)

    def call(*arrays):
        dtype = arrays[0].dtype
        tensors = (
            torch.from_numpy(x.view(np.uint8)).view(getattr(torch, dtype.name)) for x in arrays
        )
        return function(*tensors).view(torch.uint8).numpy().view(dtype)

    return function and call


def _jax(name: str) -> Callable | None:
    renamed = {
        "gelu": lambda x: jax.nn.gelu(x, approximate=False),
        "log1mexp": lambda x: jax.nn.log1mexp(-x),
        "polygamma": lambda n, x: jax.scipy.special.polygamma(n.astype(int), x).astype(x.dtype),
    }
    function = _find(name, renamed, jax.numpy, jax.scipy.special, jax.nn, jax.lax)
    return function and (lambda *arrays: np.asarray(jax.jit(function)(*arrays)))


def spellings(name: str) -> dict[str, Callable | None]:
    """Each library's version of a function, or None where it has none."""
    return {"NumPy": _numpy(name), "PyTorch": _torch(name), "JAX": _jax(name)}
