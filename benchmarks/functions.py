"""The library's math functions as each peer spells them."""

from functools import partial
from operator import attrgetter

import numpy as np
from scipy import special

from benchmarks import peers

ELEMENTARY = [
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan"),
    *("asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
]
TWO_ARGUMENTS = ["pow", "atan2", "hypot"]


def log1mexp(x):
    return np.where(x > -0.693, np.log(-np.expm1(x)), np.log1p(-np.exp(x)))


def gelu(x):
    return 0.5 * x * (1 + special.erf(x * 0.5**0.5))


def _spelled(formula, in_torch, in_jax, in_scipy=None):
    """`formula` is the quickest NumPy code for a function, however inaccurate in the tails."""
    return (
        {"numpy": peers.direct(formula)}
        | ({"scipy": peers.direct(in_scipy)} if in_scipy else {})
        | peers.pytorch(attrgetter(in_torch))
        | peers.jax_jit(attrgetter(in_jax))
        | peers.numexpr(formula)
        | peers.numba(formula)
    )


def _activation(formula, name):
    return _spelled(formula, f"nn.functional.{name}", f"nn.{name}")


PEERS = {
    name: _spelled(getattr(np, name), name, f"numpy.{name}") for name in ELEMENTARY + TWO_ARGUMENTS
} | {
    "erf": _spelled(special.erf, "erf", "lax.erf"),
    "erfc": _spelled(special.erfc, "erfc", "lax.erfc"),
    "rsqrt": _spelled(lambda x: 1 / np.sqrt(x), "rsqrt", "lax.rsqrt"),
    "sigmoid": _spelled(lambda x: 1 / (1 + np.exp(-x)), "sigmoid", "nn.sigmoid", special.expit),
    "log_sigmoid": _spelled(
        lambda x: -np.log1p(np.exp(-x)),
        "nn.functional.logsigmoid",
        "nn.log_sigmoid",
        special.log_expit,
    ),
    "softplus": _activation(lambda x: np.log1p(np.exp(x)), "softplus"),
    "silu": _activation(lambda x: x / (1 + np.exp(-x)), "silu"),
    "gelu": _activation(gelu, "gelu")
    | peers.jax_jit(lambda jax: partial(jax.nn.gelu, approximate=False)),
    "relu": _spelled(lambda x: np.maximum(x, 0), "relu", "nn.relu"),
    "log1mexp": peers.numpy_code(log1mexp),
    "xlogy": _spelled(lambda x, y: x * np.log(y), "xlogy", "scipy.special.xlogy", special.xlogy),
}
