"""The corpus: functions of eight packages, taken by a rule that never looks at lanewise.

The candidates are the public functions of the modules in `MODULES`, the methods in `METHODS` of
every public class there, and SciPy's continuous distributions. One is taken if some entry of
`RECIPES` fits it: undecorated, it then gives numbers, the same ones twice, in a time that is short
and about linear. Each package then keeps an even spread of `PER_PACKAGE`, in order of name.
"""

import importlib
import inspect
import math
import time
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import partial

import numpy as np

PER_PACKAGE = {"scipy": 160}
DEFAULT_PER_PACKAGE = 60
SMALL = 1_000
LONGEST_SMALL_CALL = 2e-3

MODULES = {
    "skimage": "color exposure filters metrics util",
    "statsmodels": "genmod.families.links robust.norms robust.scale tools.eval_measures "
    "nonparametric.kernels nonparametric.kernels_asymmetric distributions.copula.transforms",
    "astropy": "modeling.functional_models modeling.powerlaws stats coordinates.angles.utils",
    "librosa": "core.convert core.spectrum util",
    "pvlib": "atmosphere iam irradiance pvsystem shading solarposition temperature tools",
    "colour": "algebra models",
    "sklearn": "metrics preprocessing utils.extmath",
}
METHODS = ("__call__", "inverse", "deriv", "rho", "psi", "weights", "evaluate")


def _vector(size):
    return (size,)


def _image(size):
    return math.isqrt(size), math.isqrt(size)


def _colours(size):
    return *_image(size // 3), 3


RECIPES = [
    (shape, all_arrays) for all_arrays in (True, False) for shape in (_vector, _image, _colours)
]
"""A shape, and whether every required parameter gets an array, or only the first."""


@dataclass(frozen=True)
class Entry:
    name: str
    function: Callable
    arguments: Callable[[int], tuple]
    """For about so many elements. Each call gives new arrays with the same values."""


def entries(packages=None):
    for package in packages or ["scipy", *MODULES]:
        candidates = _distributions() if package == "scipy" else _candidates(package)
        found = sorted(filter(None, map(_first_that_fits, candidates)), key=lambda e: e.name)
        count = min(len(found), PER_PACKAGE.get(package, DEFAULT_PER_PACKAGE))
        yield from (found[i * len(found) // count] for i in range(count))


def _distributions():
    from scipy import stats
    from scipy.stats._distr_params import distcont

    for name, shapes in dict(distcont).items():
        distribution = getattr(stats, name)
        low, high = np.clip(distribution.support(*shapes), -3, 3)
        low, high = (
            (low, high) if low < high else (distribution.support(*shapes)[0] + k for k in (0, 3))
        )

        def arguments(size, low=low, high=high, shapes=shapes):
            return low + (high - low) * _uniform((size,), 0), *shapes

        for method in ("pdf", "cdf", "_pdf", "_cdf"):
            is_formula = f"_{method.strip('_')}" in vars(type(distribution))
            if is_formula and name not in ("levy_stable", "studentized_range"):  # They integrate.
                yield [
                    Entry(f"scipy.stats.{name}.{method}", getattr(distribution, method), arguments)
                ]


def _candidates(package):
    seen = set()
    for part in MODULES[package].split():
        module = importlib.import_module(f"{package}.{part}")
        for name in sorted(n for n in dir(module) if not n.startswith("_")):
            value = getattr(module, name)
            if not str(getattr(value, "__module__", "")).startswith(package) or id(value) in seen:
                continue
            seen.add(id(value))
            for label, function in _callables(value):
                yield list(_calls(f"{module.__name__}.{name}{label}", function))


def _callables(value):
    if inspect.isfunction(value):
        yield "", value
    names = [name for name in METHODS if inspect.isclass(value) and name in vars(value)]
    if names and (instance := _quietly(value)) is not None:
        yield from ((f".{name}", getattr(instance, name)) for name in names)


def _calls(name, function):
    parameters = inspect.signature(function).parameters.values()
    count = sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)
    for shape, all_arrays in RECIPES if count else ():
        if all_arrays or count > 1:
            yield Entry(
                name, function, partial(_arguments, shape, count if all_arrays else 1, count)
            )


def _arguments(shape, arrays, count, size):
    return tuple(_uniform(shape(size), i) if i < arrays else 0.3 + 0.1 * i for i in range(count))


def _uniform(shape, seed):
    return np.random.default_rng(seed).uniform(0.05, 0.95, shape)


def _first_that_fits(calls):
    for entry in calls:
        first, second = (
            numbers(_quietly(entry.function, *entry.arguments(SMALL))) for _ in range(2)
        )
        if first and second and all(map(partial(np.array_equal, equal_nan=True), first, second)):
            small = _seconds(entry, SMALL)
            is_quick = small < LONGEST_SMALL_CALL and _seconds(entry, 4 * SMALL) < 8 * small
            return entry if is_quick else None
    return None


def _seconds(entry, size):
    def once():
        arguments, start = entry.arguments(size), time.thread_time()
        result = _quietly(entry.function, *arguments)
        return math.inf if result is None else time.thread_time() - start

    return min(once() for _ in range(3))


def _quietly(function, *args):
    with warnings.catch_warnings(), redirect_stdout(None):
        warnings.simplefilter("ignore")
        try:
            return function(*args)
        except Exception:
            return None


def numbers(result):
    """The arrays and numbers in a result, or None if it holds anything else."""
    if isinstance(result, tuple | list | dict):
        parts = [numbers(x) for x in (result.values() if isinstance(result, dict) else result)]
        return [x for part in parts for x in part] if all(parts) else None
    is_numeric = isinstance(result, np.ndarray | np.generic | int | float)
    return [result] if is_numeric and np.asarray(result).dtype.kind in "biufc" else None
