"""An Adam step, in place, in each library's best form. Every contender updates its own copies."""

from functools import partial

import numpy as np

from benchmarks import peers
from benchmarks.setting import current_threads

RATE, BETA1, BETA2, EPSILON = 1e-3, 0.9, 0.999, 1e-8
INTERVALS = [(-1, 1), (-1, 1), (-1, 1), (0.01, 1)]


def step(p, g, m, v):
    """A late step: the bias corrections have reached 1."""
    m += (1 - BETA1) * (g - m)
    v += (1 - BETA2) * (g * g - v)
    p -= RATE * m / (np.sqrt(v) + EPSILON)
    return p, m, v


def on_copies(contender):
    return lambda *arrays: contender(*(x.copy() for x in arrays))


def _torch_fused(torch):
    count = torch.tensor(1e6)
    options = {"lr": RATE, "beta1": BETA1, "beta2": BETA2, "eps": EPSILON, "weight_decay": 0}

    def fused_step(p, g, m, v):
        torch._fused_adam_(
            [p], [g], [m], [v], [], [count], amsgrad=False, maximize=False, **options
        )
        return p, m, v

    return fused_step


def _jax_donating(p, g, m, v):
    jax = peers.import_jax()
    jitted = jax.jit(peers.translate(step, np=jax.numpy), donate_argnums=(0, 2, 3))
    g, *state = map(jax.numpy.array, (g, p, m, v))

    def call():
        state[:] = jax.block_until_ready(jitted(state[0], g, *state[1:]))
        return state

    return call


def _constants(dtype):
    return map(dtype.type, (RATE, 1 - BETA1, 1 - BETA2, EPSILON))


def _numexpr(p, g, m, v):
    import numexpr

    rate, c1, c2, epsilon = _constants(p.dtype)
    names = {"p": p, "g": g, "m": m, "v": v, "rate": rate, "c1": c1, "c2": c2, "epsilon": epsilon}

    def call():
        numexpr.evaluate("m + c1 * (g - m)", names, out=m)
        numexpr.evaluate("v + c2 * (g * g - v)", names, out=v)
        numexpr.evaluate("p - rate * m / (sqrt(v) + epsilon)", names, out=p)
        return p, m, v

    return call


def _numba(*arrays):
    import numba

    rate, c1, c2, epsilon = _constants(arrays[0].dtype)

    @numba.njit(fastmath=True, error_model="numpy", parallel=current_threads() > 1)
    def loop(p, g, m, v):
        for i in numba.prange(p.size):
            m[i] += c1 * (g[i] - m[i])
            v[i] += c2 * (g[i] * g[i] - v[i])
            p[i] -= rate * m[i] / (np.sqrt(v[i]) + epsilon)
        return p, m, v

    return partial(loop, *arrays)


PEERS = peers.pytorch(lambda torch: peers.translate(step, np=torch)) | {
    "torch": peers.pytorch(_torch_fused)["torch"],
    "jax": _jax_donating,
    "numpy": on_copies(peers.direct(step)),
    "numexpr": on_copies(_numexpr),
    "numba": on_copies(_numba),
}
