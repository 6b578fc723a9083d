"""Stencils, views and lookups.

The plain NumPy of `benchmarks/stencils.py` under `@lw.kernel`. Numba runs hand-written loops with
fast math, and JAX runs time steps in `fori_loop`. Time loops take 20 steps. torch.compile gets one
step, which it is called for 20 times: unrolled, it is slow to compile. Out of cache, results
are 32 MB or more, so the peers' times include page faults, which lanewise avoids by reusing memory.
"""

import math
import time
from functools import partial

import numpy as np

import lanewise as lw
from benchmarks import peers
from benchmarks import stencils as s
from benchmarks.case import Case, Figure
from benchmarks.setting import ALL_THREADS, Setting, current_threads

SETTINGS = [Setting(), Setting(ALL_THREADS)]
SIZES = {"In cache": 2**15, "Out of cache": 2**24}


def _numba(loops):
    compiled = []

    def prepare(*inputs):
        import numba

        if not compiled:
            options = {"fastmath": True, "error_model": "numpy", "parallel": current_threads() > 1}
            compiled.append(numba.njit(**options)(peers.translate(loops, prange=numba.prange)))
        return partial(compiled[0], *inputs)

    return {"numba": prepare}


def _compiled(pick):
    return {"torch.compile": peers.pytorch(pick)["torch.compile"]}


def _same_code(function, for_torch=None):
    in_jax = peers.jax_jit(lambda jax: peers.translate(function, np=jax.numpy))
    return in_jax | _compiled(lambda torch: peers.translate(for_torch or function, np=torch))


def _stepping(jax_step, torch_step):
    """Each step takes the state's arrays and gives a tuple of new ones."""

    def in_torch(*inputs):
        step, tensors = peers.torch_compile(torch_step), tuple(map(peers.to_torch, inputs))

        def call():
            state = tensors
            for _ in range(s.STEPS):
                state = step(*state)
            return state

        return call

    def in_jax(jax):
        return lambda *state: jax.lax.fori_loop(0, s.STEPS, lambda _, x: jax_step(*x), state)

    return peers.jax_jit(in_jax) | {"torch.compile": in_torch}


def _relaxing(inside):
    def in_torch(u):
        new = u.clone()
        new[(slice(1, -1),) * u.ndim] = inside(u)
        return (new,)

    return _stepping(lambda u: (u.at[(slice(1, -1),) * u.ndim].set(inside(u)),), in_torch)


def _staggered_step(*fields):
    ex, ey, hz = (x.clone() for x in fields)
    s.staggered_step(ex, ey, hz)
    return ex, ey, hz


def _inputs(n):
    """For about n elements, each workload's inputs as a function of the generator."""
    wide = min(n, 2**22)  # Of float64, this many are out of cache already.
    side, plane, edge, f32 = round(n**0.5), round(wide**0.5), round(wide ** (1 / 3)), np.float32
    image = (side // 2, side // 2 * 2, 3)

    def uniform(*shapes, dtype=np.float64):
        return lambda rng: [rng.random(shape, dtype) for shape in shapes]

    def boxes(rng):
        return [np.cumsum(rng.random((side, 2, 2), f32), 1).reshape(-1, 4) for _ in range(2)]

    return {
        "1-D heat": uniform(wide),
        "2-D Jacobi": uniform((plane, plane)),
        "3-D heat": uniform((edge, edge, edge)),
        "periodic Laplacian": uniform((plane, plane)),
        "flux limiter": uniform(wide),
        "staggered grid": uniform(*[(plane // 2, plane)] * 3),
        "YCbCr, uint8": lambda rng: [rng.integers(0, 256, image, np.uint8)],
        "colour matrix, float32": lambda rng: [rng.random(image, f32), s.TO_XYZ],
        "rotary halves": uniform((8, n // 512, 64), *[(n // 512, 64)] * 2, dtype=f32),
        "rotary pairs": uniform((8, n // 512, 64), *[(n // 512, 32)] * 2, dtype=f32),
        "gated chunks": uniform((n // 512, 1024), dtype=f32),
        "box IoU": boxes,
        "interp": lambda rng: [rng.random(wide), np.sort(rng.random(32)), rng.random(32)],
        "lookup table": lambda rng: [rng.integers(0, 256, n, np.uint8), rng.random(256, f32)],
    }


def _plain(function, loops, for_torch=None):
    return function, _numba(loops) | _same_code(function, for_torch)


def _in_time(inside, loops):
    return s.in_time(inside), _numba(loops) | _relaxing(inside)


WORKLOADS = {
    "1-D heat": _in_time(s.line_inside, s.line_loops),
    "2-D Jacobi": _in_time(s.plane_inside, s.plane_loops),
    "3-D heat": _in_time(s.cube_inside, s.cube_loops),
    "periodic Laplacian": _plain(s.periodic, s.periodic_loops),
    "flux limiter": _plain(s.limiter, s.limiter_loops),
    "staggered grid": (
        s.staggered,
        _numba(s.staggered_loops) | _stepping(s.staggered_step_jax, _staggered_step),
    ),
    "YCbCr, uint8": _plain(s.luma_chroma, s.luma_chroma_loops),
    "colour matrix, float32": _plain(s.colour_matrix, s.colour_matrix_loops),
    "rotary halves": _plain(s.rotary_halves, s.rotary_halves_loops),
    "rotary pairs": _plain(s.rotary_pairs, s.rotary_pairs_loops),
    "gated chunks": _plain(s.gated, s.gated_loops),
    "box IoU": _plain(s.overlaps, s.overlaps_loops),
    "interp": _plain(s.interp, s.interp_loops, s.interp_torch),
    "lookup table": _plain(s.look_up, s.look_up_loops, lambda codes, table: table[codes.int()]),
}


def momentum(parameters, gradients, velocities, rate):
    for p, g, v in zip(parameters, gradients, velocities, strict=True):
        v *= 0.9
        v += g
        p -= rate * v
    return parameters[-1]


def _parameters(count, rng):
    lengths = [(64, 256, 1024, 100)[i % 4] for i in range(count)]
    return [[rng.random(n, np.float32) for n in lengths] for _ in range(3)]


def _on_copies(function):
    return lambda *lists: partial(function, *([x.copy() for x in each] for each in lists), 0.01)


def _thousand_steps(u):
    for _ in range(1000):
        u[1:-1] = s.line_inside(u)


def _thousand_sines(x):
    for _ in range(1000):
        x = np.sin(x)
    return x


def _seconds(function, inputs, calls=1):
    """The least time of so many calls, which for one includes tracing and compiling."""
    lw.kernel(lambda x: x[1:] - x[:-1])(np.ones(9))
    kernel, args, best = lw.kernel(function), inputs(np.random.default_rng(0)), math.inf
    for _ in range(calls):
        start = time.perf_counter()
        kernel(*args)
        best = min(best, time.perf_counter() - start)
    return best


def cases(setting):
    for table, size in SIZES.items():
        for name, inputs in _inputs(size).items():
            function, others = WORKLOADS[name]
            yield Case(
                table,
                name,
                inputs=inputs,
                lanewise=peers.direct(lw.kernel(function, strict=True)),
                peers=others,
                references={"numpy": peers.direct(function)} if size < 2**20 else {},
                tolerance=0.02 if "uint8" in name else None,
                elements=size if name == "box IoU" else None,
                by_default=setting.threads == 1,
            )
    if setting.threads > 1:
        return
    for count in (200, 2000):
        yield Figure(
            f"First call, momentum over {count} arrays",
            "s",
            partial(_seconds, momentum, lambda rng, n=count: [*_parameters(n, rng), 0.01]),
        )
        yield Case(
            "Momentum step, for each array",
            f"{count} arrays",
            inputs=partial(_parameters, count),
            lanewise=_on_copies(lw.kernel(momentum)),
            peers={"numpy": _on_copies(momentum)},
            elements=count,
        )
    steps = partial(_seconds, _thousand_steps, lambda rng: [rng.random(64)])
    yield Figure("First call, 1,000 time steps", "s", steps)
    yield Figure("A time step on 64 points", "ns", lambda: steps(calls=20) * 1e6)
    sines = partial(_seconds, _thousand_sines, lambda rng: [rng.random(64)])
    yield Figure("First call, 1,000 sines", "s", sines)
