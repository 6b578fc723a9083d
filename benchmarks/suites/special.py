"""Special functions.

One direct call on 65,536 elements, drawn evenly from the intervals that the function declares as
typical, against SciPy, PyTorch eager and `jax.jit`. NumPy takes part in `cbrt`, `sinc`, `sinpi` and
`cospi`. A cell gives the ratio, lanewise's time, and the fastest peer with its time.
"""

import math
from functools import partial
from operator import attrgetter

import numpy as np
from scipy import special

import lanewise as lw
from benchmarks import peers
from benchmarks.case import Case, Figure
from benchmarks.data import typical_intervals, uniform
from benchmarks.setting import Setting
from benchmarks.suites.basics import milliseconds_in_a_fresh_process
from examples.negative_binomial import negative_log_likelihood

SETTINGS = [Setting(), Setting(avx2=True)]
SIZE, ROWS = 2**16, 10**6
TYPES = ("float32", "float64")

IN_ALL = "gammaln digamma erfinv ndtr log_ndtr ndtri logit entr xlog1py i0 i1 i0e i1e"
IN_ALL += " gammainc gammaincc"
IN_JAX = "gamma beta betaln betainc rel_entr kl_div"
IN_SCIPY = "erfcinv exprel huber pseudo_huber boxcox boxcox1p inv_boxcox inv_boxcox1p"
# In float64, JAX's beta and PyTorch's J agree with SciPy to under half the digits.
ROUGH_IN_A_PEER = ("beta", "betaln", "j0", "j1")


def spelled(function, in_torch=None, in_jax=None, *, in_numpy=False):
    """The peers that have a function. A name is looked up in `torch` or `jax`."""
    found = {"numpy" if in_numpy else "scipy": peers.direct(function)}
    for pick, make, name in ((in_torch, peers.pytorch, "torch"), (in_jax, peers.jax_jit, "jax")):
        if pick:
            found[name] = make(attrgetter(pick) if isinstance(pick, str) else pick)[name]
    return found


def of_half_turns(name):
    def formula(library):
        return lambda x: getattr(library, name)(math.pi * x)

    return spelled(formula(np), formula, lambda jax: formula(jax.numpy), in_numpy=True)


PEERS = {
    **{
        name: spelled(getattr(special, name), f"special.{name}", f"scipy.special.{name}")
        for name in IN_ALL.split()
    },
    **{n: spelled(getattr(special, n), None, f"scipy.special.{n}") for n in IN_JAX.split()},
    **{name: spelled(getattr(special, name)) for name in IN_SCIPY.split()},
    "erfcx": spelled(special.erfcx, "special.erfcx"),
    "j0": spelled(special.j0, "special.bessel_j0"),
    "j1": spelled(special.j1, "special.bessel_j1"),
    "sinc": spelled(np.sinc, "sinc", "numpy.sinc", in_numpy=True),
    "cbrt": spelled(special.cbrt, None, "numpy.cbrt") | {"numpy": peers.direct(np.cbrt)},
    "exp10": spelled(
        special.exp10, lambda torch: partial(torch.pow, 10), lambda jax: partial(jax.numpy.pow, 10)
    ),
    "sinpi": of_half_turns("sin"),
    "cospi": of_half_turns("cos"),
}
POLYGAMMA = spelled(special.polygamma, "special.polygamma", "scipy.special.polygamma")


def polygamma_inputs(order, dtype, rng):
    return [order, *uniform([(0.1, 20)], SIZE, dtype)(rng)]


def likelihood_inputs(dtype, rng):
    X = rng.normal(size=(ROWS, 10))
    theta = np.append(rng.normal(0, 0.3, 10), -1)
    y = rng.negative_binomial(math.e, 1 / (1 + np.exp(X @ theta[:-1] - 1)))
    return [x.astype(dtype) for x in (theta, X, y)]


def likelihood_in_jax(jax):
    names = {"np": jax.numpy, "gammaln": jax.scipy.special.gammaln}
    return jax.value_and_grad(peers.translate(negative_log_likelihood, **names))


def first_call(name):
    """In float64, once LLVM is loaded."""
    setup = "import numpy as np, lanewise as lw; x = np.ones(1024); lw.negative(x)"
    arguments = ", ".join("x" * {"betainc": 3}.get(name, 2))
    return milliseconds_in_a_fresh_process(setup, f"lw.{name}({arguments})")


def cases(setting):
    table = "Typical inputs"
    for dtype in TYPES:
        for name, contenders in sorted(PEERS.items()):
            function = getattr(lw, name)
            inputs = uniform(typical_intervals(function), SIZE, dtype)
            yield Case(
                table,
                name,
                dtype,
                inputs=inputs,
                lanewise=peers.direct(function),
                peers=contenders,
                tolerance=1e-4 if name in ROUGH_IN_A_PEER else None,
            )
        for order in (1, 3):
            yield Case(
                table,
                f"polygamma({order}, x)",
                dtype,
                inputs=partial(polygamma_inputs, order, dtype),
                lanewise=peers.direct(lw.polygamma),
                peers=POLYGAMMA,
            )
        yield Case(
            "Negative-binomial likelihood and gradient, on a million rows of 10",
            "examples/negative_binomial.py",
            dtype,
            inputs=partial(likelihood_inputs, dtype),
            lanewise=peers.direct(lw.value_and_grad(negative_log_likelihood)),
            peers=peers.jax_jit(likelihood_in_jax),
            elements=ROWS,
            tolerance=0.01 if dtype == "float32" else None,  # JAX sums float32 in float32.
        )
    for name in ("betainc", "polygamma", "gammainc"):  # The three with the most code.
        yield Figure(f"First call of {name} once LLVM is loaded", "ms", partial(first_call, name))
