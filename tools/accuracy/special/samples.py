"""Inputs where special functions go wrong: beside zeros and poles, and at a large shape's mean."""

import numpy as np
from scipy import special

from tools.accuracy.samples import around

_ZEROS = np.concatenate(
    [
        special.jn_zeros(0, 30),
        special.jn_zeros(1, 30),
        [1, 2, 1.4616321449683623, -0.5040830082644554, -2.4570247382208006, -2.7476826467274127],
    ]
)


def _mixed(rng, *choices):
    return np.choose(rng.integers(len(choices), size=len(choices[0])), choices)


def _shapes(rng, count):
    """Positive numbers: everyday ones, whole ones, and those far from 1."""
    powers = (np.exp2(rng.uniform(-low, high, count)) for low, high in ((8, 12), (40, 50)))
    return _mixed(rng, rng.uniform(0, 25, count), rng.integers(1, 60, count) / 2, *powers)


def _deviations(rng, count):
    return _mixed(rng, rng.normal(0, 2, count), rng.normal(0, 4, count), rng.normal(0, 20, count))


def _one_argument(rng, dtype, count):
    poles = -rng.integers(0, 190, count) // rng.choice([1, 8], count).astype(float)
    near = (around(rng, centres, dtype, count) for centres in (poles, _ZEROS))
    return [_mixed(rng, *(rng.uniform(-end, end, count) for end in (1, 9, 40, 190)), *near)]


def _polygamma(rng, dtype, count):
    n = _mixed(rng, *(rng.integers(0, end, count) for end in (3, 8, 30, 160)))
    return [n, _mixed(rng, _shapes(rng, count), *_one_argument(rng, dtype, count))]


def _beta(rng, dtype, count):
    return [_shapes(rng, count) * rng.choice([1, 1, 1, 1, -1], count) for _ in "ab"]


def _incomplete_gamma(rng, dtype, count):
    a = _shapes(rng, count)
    central = np.abs(a + np.sqrt(a) * _deviations(rng, count))
    return [a, _mixed(rng, central, central, _shapes(rng, count), rng.uniform(0, 2, count))]


def _incomplete_beta(rng, dtype, count):
    a, b = (_shapes(rng, count).astype(dtype).astype(float) for _ in "ab")
    logit = np.log((a + 0.5) / (b + 0.5)) + np.sqrt(1 / (a + 1) + 1 / (b + 1)) * _deviations(
        rng, count
    )
    return [a, b, _mixed(rng, *[special.expit(logit)] * 2, rng.uniform(0, 1, count))]


def _box_cox(rng, dtype, count):
    x = _mixed(rng, _shapes(rng, count), rng.uniform(-1, 1, count))
    rates = rng.uniform(-3, 3, count), rng.integers(-2, 3, count), _deviations(rng, count) * 10
    return [x, _mixed(rng, *rates, _shapes(rng, count) * rng.choice([-1, 1], count) / 1000)]


def _two_positive(rng, dtype, count):
    x = _shapes(rng, count)
    near = x * rng.uniform(0.9, 1.1, count), around(rng, x, dtype, count)
    return [x, _mixed(rng, _shapes(rng, count), *near)]


_SEVERAL = {
    "polygamma": _polygamma,
    "beta betaln": _beta,
    "gammainc gammaincc": _incomplete_gamma,
    "betainc": _incomplete_beta,
    "boxcox boxcox1p inv_boxcox inv_boxcox1p": _box_cox,
    "xlog1py rel_entr kl_div huber pseudo_huber": _two_positive,
}
_DRAWS = {name: draw for names, draw in _SEVERAL.items() for name in names.split()}


@np.errstate(all="ignore")
def draw(name: str, dtype, count: int, seed: int = 0) -> list[np.ndarray]:
    """One array per argument."""
    columns = _DRAWS.get(name, _one_argument)(np.random.default_rng(seed), dtype, count)
    return [x.astype(float).astype(dtype) for x in columns]
