"""Reductions and log space.

Direct calls on values drawn evenly from [-10, 10]. A column gives the shape, with the reduced axis
in brackets; ".T" marks a transposed view. Times are per input element, and for `logmatmulexp` per
product. Peers get its exact form, a `logsumexp` of the broadcast sum: the shortcut through
`matmul` underflows. NumPy has no `logsubexp`, so all peers get `a + log1p(-exp(b - a))`.
"""

import tracemalloc

import numpy as np

import lanewise as lw
from benchmarks import peers
from benchmarks.case import Case, Figure
from benchmarks.data import random_array, uniform
from benchmarks.setting import ALL_THREADS, Setting

SETTINGS = [Setting(), Setting(ALL_THREADS)]
INTERVAL = (-10, 10)

# Each is a shape, an axis, whether it is transposed, and whether float64 is timed by default.
LAYOUTS = [
    ((65536,), 0, False, True),
    ((256, 1000), 1, False, True),
    ((1000, 256), 0, False, True),
    ((32, 100, 80), 1, False, False),
    ((65536, 4), 1, False, False),
    ((25000, 10), 1, False, False),
    ((8192, 32), 1, False, True),
    ((700, 300), 1, True, False),
    ((4096, 4096), 1, False, False),
    ((4096, 4096), 0, False, False),
]


def scipy_special(name):
    def prepare(x, axis):
        import scipy.special

        return peers.direct(getattr(scipy.special, name))(x, axis)

    return {"scipy": prepare}


def rivals(on_cpu, in_torch, in_jax):
    return on_cpu | peers.pytorch(in_torch) | peers.jax_jit(in_jax)


def numpy(function):
    return {"numpy": peers.direct(function)}


FOLDS = {
    "logsumexp": rivals(
        scipy_special("logsumexp"), lambda torch: torch.logsumexp, lambda jax: jax.nn.logsumexp
    ),
    "softmax": rivals(
        scipy_special("softmax"), lambda torch: torch.softmax, lambda jax: jax.nn.softmax
    ),
    "log_softmax": rivals(
        scipy_special("log_softmax"),
        lambda torch: torch.log_softmax,
        lambda jax: jax.nn.log_softmax,
    ),
    "logcumsumexp": rivals(
        numpy(np.logaddexp.accumulate),
        lambda torch: torch.logcumsumexp,
        lambda jax: lambda x, axis: jax.lax.associative_scan(jax.numpy.logaddexp, x, axis=axis),
    ),
    "sum": rivals(numpy(np.sum), lambda torch: torch.sum, lambda jax: jax.numpy.sum),
    "max": rivals(numpy(np.max), lambda torch: torch.amax, lambda jax: jax.numpy.max),
}


def cases(setting):
    yield from folds()
    yield from others()
    if setting.threads == 1:
        yield Figure("Peak memory of `logmatmulexp`, 256 x 256 float32", "KB", peak_kilobytes)


def folds():
    for name, contenders in FOLDS.items():
        for shape, axis, is_transposed, has_float64 in LAYOUTS:
            lengths = [f"[{n}]" if i == axis else str(n) for i, n in enumerate(shape)]
            for dtype in ("float32", "float64"):
                yield Case(
                    name,
                    " x ".join(lengths) + " .T" * is_transposed,
                    dtype,
                    inputs=array_and_axis(shape, axis, is_transposed, dtype),
                    lanewise=peers.direct(getattr(lw, name)),
                    peers=contenders,
                    # Peers that sum in float32 lose digits on long axes.
                    tolerance=1e-3,
                    by_default=(dtype == "float32" or has_float64)
                    and not (name == "logcumsumexp" and 4096 in shape),
                )


def array_and_axis(shape, axis, is_transposed, dtype):
    def inputs(rng):
        x = random_array(rng, INTERVAL, shape, dtype)
        return [np.asfortranarray(x) if is_transposed else x, axis]

    return inputs


def log_difference(a, b):
    return a + np.log1p(-np.exp(b - a))


def log_product(logsumexp):
    return lambda a, b: logsumexp(a[:, :, None] + b[None, :, :], 1)


def scipy_logsumexp(x, axis):
    import scipy.special

    return scipy.special.logsumexp(x, axis)


def others():
    for dtype in ("float32", "float64"):
        yield Case(
            "Other functions",
            "logaddexp, 2^16",
            dtype,
            inputs=uniform([INTERVAL] * 2, 2**16, dtype),
            lanewise=peers.direct(lw.logaddexp),
            peers=rivals(
                numpy(np.logaddexp), lambda torch: torch.logaddexp, lambda j: j.numpy.logaddexp
            ),
        )
        yield Case(
            "Other functions",
            "logsubexp, 2^16",
            dtype,
            inputs=uniform([(0, 10), (-10, 0)], 2**16, dtype),
            lanewise=peers.direct(lw.logsubexp),
            peers=peers.numpy_code(log_difference),
        )
        yield Case(
            "Other functions",
            "logmatmulexp, 256 x 256",
            dtype,
            inputs=uniform([INTERVAL] * 2, (256, 256), dtype),
            lanewise=peers.direct(lw.logmatmulexp),
            peers=rivals(
                {"scipy": peers.direct(log_product(scipy_logsumexp))},
                lambda torch: log_product(torch.logsumexp),
                lambda jax: log_product(jax.nn.logsumexp),
            ),
            elements=256**3,
        )
        for exponent in (16, 22):
            yield Case(
                "Other functions",
                f"allclose of equal arrays, 2^{exponent}",
                dtype,
                inputs=twins(2**exponent, dtype),
                lanewise=peers.direct(lw.allclose),
                peers=rivals(
                    numpy(np.allclose),
                    lambda torch: lambda a, b: torch.isclose(a, b).all(),
                    lambda jax: jax.numpy.allclose,
                ),
            )
    yield Case(
        "Small and approximate",
        "logsumexp of 8 elements, per call",
        inputs=array_and_axis((8,), 0, False, "float64"),
        lanewise=peers.direct(lw.logsumexp),
        peers=scipy_special("logsumexp"),
        elements=1,
    )
    for dtype in ("float32", "float64"):
        yield Case(
            "Small and approximate",
            f"exp_minus_approx, {dtype}, 2^16",
            inputs=uniform([(0, 13)], 2**16, dtype),
            lanewise=peers.direct(lw.exp_minus_approx),
            peers={"numpy": peers.direct(lambda x: np.exp(-x))},
            references={"lanewise exp(-x)": peers.direct(lw.kernel(lambda x: lw.exp(-x)))},
            tolerance=1e-3,
        )


def twins(size, dtype):
    def inputs(rng):
        x = random_array(rng, INTERVAL, size, dtype)
        return [x, x.copy()]

    return inputs


def peak_kilobytes():
    """The result is 256 KB, and the broadcast sum would be 65,536."""
    x = np.zeros((256, 256), np.float32)
    lw.logmatmulexp(x, x)
    tracemalloc.start()
    lw.logmatmulexp(x, x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1024
