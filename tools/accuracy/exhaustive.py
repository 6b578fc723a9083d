"""The worst error of a function over all 2^32 float32 inputs, at a nanosecond or two each.

Every input goes through the function, but few go through a reference. A run of 1,024 consecutive
floats is so short that a polynomial through nine reference values stands in for the rest.
Where none fits, every float of the run gets a reference value. A run goes to `screen`, and so to
MPFR, if its error comes near the bound, or if it is the worst of its binade.
"""

import math
from collections.abc import Callable, Iterable

import numba
import numpy as np

from tools.accuracy import oracle, screen
from tools.accuracy.screen import MARGIN, Worst
from tools.accuracy.special.references import HANKEL_FROM, hankel

BINADES = range(512)  # Each value of the sign and exponent fields.
_RUN = 1024
_RUNS = 2**23 // _RUN
_RUNS_IN_CACHE = 32
_FLOAT64_BIAS = 1023

_NODES = np.rint((1 - np.cos(np.linspace(0, np.pi, 9))) * (_RUN - 1) / 2).astype(np.uint32)
_BASIS = np.polynomial.chebyshev.chebvander(np.linspace(-1, 1, _RUN), 5).T.copy()
_FIT = np.linalg.pinv(_BASIS[:, _NODES])
_OFFSETS = np.arange(_RUNS_IN_CACHE * _RUN, dtype=np.uint32)

_NEGLIGIBLE = 1e-60  # Stands for all smaller references: it keeps their sign, and is smooth.
_UNTRUSTED = 1e300  # A reference that no output is near, which sends its run to the screen.

# NumPy leaves these to the hardware's correctly rounded instructions, so bits must be equal.
EXACT = {
    name: getattr(np, name)
    for name in (
        *("negative", "positive", "abs", "sign", "square", "reciprocal", "sqrt"),
        *("floor", "ceil", "trunc", "rint", "round"),
    )
} | {"relu": screen.REFERENCES["relu"]}

_LARGE_ANGLES = {"sin": 1, "cos": 1, "tan": 1, "j0": HANKEL_FROM, "j1": HANKEL_FROM}

References = Callable[[slice], np.ndarray]


def _floats(binade: int, runs: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    starts = ((binade << 23) + runs * _RUN).astype(np.uint32)
    return (starts[:, None] + offsets).view(np.float32)


def _references(name: str, x: np.ndarray) -> np.ndarray:
    values = screen.overflowed(screen.REFERENCES[name](oracle.widen(x)), np.float32)
    return np.copysign(np.maximum(np.abs(values), _NEGLIGIBLE), values)


def _by_interpolation(name: str, binade: int) -> References:
    values = _references(name, _floats(binade, np.arange(_RUNS), _NODES))
    weights = values @ _FIT
    misfit = np.abs(weights @ _BASIS[:, _NODES] - values) / screen.spacing_at(values, np.float32)
    fits = (misfit < MARGIN / 8).all(axis=1)
    constant = (values == values[:, :1]).all(axis=1) | np.isnan(values).all(axis=1)
    weights[constant | ~fits] = 0
    weights[constant, 0] = values[constant, 0]

    def references(runs: slice) -> np.ndarray:
        found, unfit = weights[runs] @ _BASIS, np.flatnonzero(~(fits | constant)[runs])
        if unfit.size:
            found[unfit] = _references(name, _floats(binade, runs.start + unfit, _OFFSETS[:_RUN]))
        return found

    return references


def _by_angle_addition(name: str, binade: int) -> References:
    """For large angles, where no polynomial fits: sin(a + b) = sin a cos b + cos a sin b."""
    starts = oracle.widen(_floats(binade, np.arange(_RUNS), _OFFSETS[:1])).ravel()
    steps = oracle.widen(_floats(binade, np.arange(1), _OFFSETS[:_RUN])).ravel() - starts[0]
    basis = np.array([np.cos(steps), np.sin(steps)])
    sin, cos = np.sin(starts), np.cos(starts)
    weights = {"sin": np.stack([sin, cos], axis=1), "cos": np.stack([cos, -sin], axis=1)}

    def references(runs: slice) -> np.ndarray:
        if name in ("j0", "j1"):
            x = starts[runs, None] + steps
            return hankel(int(name[1]), x, *(weights[f][runs] @ basis for f in ("sin", "cos")))
        if name == "tan":
            values = (weights["sin"][runs] @ basis) / (weights["cos"][runs] @ basis)
        else:
            values = weights[name][runs] @ basis
        _distrust_cancellation(values.ravel())
        return values

    return references


@numba.njit
def _distrust_cancellation(values):
    for i in range(values.size):
        values[i] = values[i] if 2.0**-15 < abs(values[i]) < 2.0**15 else _UNTRUSTED


@numba.njit(error_model="numpy")
def _largest_in_each_run(outputs, references, scales, low, high, largest):
    """`screen.estimated_errors` and the range check, fused. Errors compare as their bits."""
    for run in range(outputs.shape[0]):
        bits = 0
        for i in range(outputs.shape[1]):
            got, value = np.float64(outputs[run, i]), references[run, i]
            scale = scales[run, i]
            size = scale if scale > abs(value) else value
            exponent = ((np.float64(size).view(np.int64) >> 52) & 2047) - _FLOAT64_BIAS
            spacing_exponent = min(max(exponent, -126), 127) - 23
            per_ulp = np.int64((_FLOAT64_BIAS - spacing_exponent) << 52).view(np.float64)
            error = 0.0 if got == value else abs(got - value) * per_ulp
            signs = np.float64(got).view(np.int64) ^ np.float64(value).view(np.int64)
            is_wrong = (
                (signs < 0) & (scale != scale) | (got < low) | (got > high) | (error != error)
            )
            error = math.inf if is_wrong else error
            error = 0.0 if (got != got) & (value != value) else error
            bits = max(bits, np.float64(error).view(np.int64))
        largest[run] = np.int64(bits).view(np.float64)


@numba.njit
def _mismatches_in_each_run(outputs, expected, largest):
    for run in range(outputs.shape[0]):
        differs = False
        for i in range(outputs.shape[1]):
            a, b = np.float32(outputs[run, i]), np.float32(expected[run, i])
            differs |= (a.view(np.int32) != b.view(np.int32)) & ((a == a) | (b == b))
        largest[run] = math.inf if differs else 0.0


def _estimates(name: str, function: Callable, binade: int) -> np.ndarray:
    """The largest error in each run of a binade: right to within `MARGIN`, or too large."""
    if _LARGE_ANGLES.get(name, math.inf) <= 2.0 ** (binade % 256 - 127) < 2.0**128:
        references = _by_angle_addition(name, binade)
    elif name not in EXACT:
        references = _by_interpolation(name, binade)
    low, high = oracle.rounded_range(name, np.float32)
    bits, largest = np.empty_like(_OFFSETS), np.empty(_RUNS)
    x = bits.view(np.float32).reshape(-1, _RUN)
    y, no_scales = np.empty_like(x), np.full_like(x, np.nan)
    for first in range(0, _RUNS, _RUNS_IN_CACHE):
        runs = slice(first, first + _RUNS_IN_CACHE)
        np.add(_OFFSETS, (binade << 23) + first * _RUN, out=bits)
        function(x, out=y)
        if name in EXACT:
            _mismatches_in_each_run(y, EXACT[name](x), largest[runs])
        else:
            scales = oracle.scales_of(name, [x], np.float32)
            scales = no_scales if scales is None else scales.astype(np.float32)
            _largest_in_each_run(y, references(runs), scales, low, high, largest[runs])
    return largest


def _judged(name: str, function: Callable, binade: int, runs: np.ndarray) -> Worst:
    x = _floats(binade, runs, _OFFSETS[:_RUN]).ravel()
    y = function(x)
    errors = screen.errors(name, [x], y)
    low, high = oracle.rounded_range(name, np.float32)
    return screen.worst_of(np.where((y < low) | (y > high), np.inf, errors), [x])


@np.errstate(all="ignore")
def sweep(name: str, function: Callable, bound: float, binades: Iterable[int] = BINADES) -> Worst:
    """The worst input. Past `bound`, only the worst-looking runs of each binade are judged."""
    worst = Worst(0.0, (0.0,))
    for binade in binades:
        estimates = _estimates(name, function, binade)
        doubtful = estimates > bound - 10 * MARGIN
        runs = np.flatnonzero(doubtful)
        runs = runs[np.argsort(-estimates[runs])]
        best_of_rest = np.where(doubtful, 0, estimates).argmax()
        if estimates[best_of_rest] > worst.error + MARGIN:
            runs = np.append(runs, best_of_rest)
        for first in range(0, runs.size, _RUNS_IN_CACHE):
            found = _judged(name, function, binade, runs[first : first + _RUNS_IN_CACHE])
            worst = max(worst, found)
            if found.error > bound:
                break
    return worst
