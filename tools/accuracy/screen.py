"""Finds the worst output quickly: float64 references screen, and MPFR judges."""

from typing import NamedTuple

import numpy as np
from scipy import special

from tools.accuracy import oracle
from tools.accuracy.oracle import float_format, widen
from tools.accuracy.special import references

# Far more than a float64 reference is off by, in ULP of float32 or anything narrower.
MARGIN = 1e-4
_JUDGED_AT_ONCE = 256


def _gated(gate):
    return lambda x: np.where(x == -np.inf, -0.0, x * gate(x))


def _log1mexp(x):
    return np.where(x < -1, np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


_IN_NUMPY = """
    exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh
    pow atan2 hypot logaddexp logaddexp2
"""

REFERENCES = {name: getattr(np, name) for name in _IN_NUMPY.split()} | {
    "erf": special.erf,
    "erfc": special.erfc,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": special.expit,
    "log_sigmoid": lambda x: -np.logaddexp(0, -x),
    "softplus": lambda x: np.logaddexp(0, x),
    "silu": _gated(special.expit),
    "gelu": _gated(special.ndtr),
    "relu": lambda x: np.where(x <= 0, 0, x),
    "log1mexp": _log1mexp,
    "xlogy": special.xlogy,
    "logsubexp": lambda a, b: np.where(b == -np.inf, a, a + _log1mexp(b - a)),
    **references.REFERENCES,
}


class Worst(NamedTuple):
    """The largest error found, in ULP, and the arguments that gave it."""

    error: float
    arguments: tuple[float, ...]

    def __str__(self) -> str:
        at = ", ".join(f"{x!r} ({x.hex()})" for x in self.arguments)
        return f"{self.error:.4f} ULP at {at}"


def spacing_at(values: np.ndarray, dtype) -> np.ndarray:
    """The spacing of `dtype` at float64 `values`."""
    form = float_format(np.dtype(dtype))
    exponents = np.frexp(np.clip(np.abs(values), 2.0**form.min_exponent, form.largest))[1]
    return np.ldexp(1.0, exponents - form.precision)


def overflowed(values: np.ndarray, dtype) -> np.ndarray:
    """Float64 `values`, with infinity for those that round to it in `dtype`."""
    largest = float_format(np.dtype(dtype)).largest
    threshold = largest + spacing_at(np.float64(largest), dtype) / 2
    return np.where(np.abs(values) >= threshold, np.copysign(np.inf, values), values)


@np.errstate(all="ignore")
def estimated_errors(name: str, inputs: list[np.ndarray], outputs: np.ndarray) -> np.ndarray:
    """What `oracle.ulp_errors` gives, to within `MARGIN`, for types narrower than float64."""
    arguments, got = [widen(x) for x in inputs], widen(outputs)
    values = REFERENCES[name](*arguments)
    scales = oracle.scales_of(name, arguments, outputs.dtype)
    scales = np.nan if scales is None else scales
    errors = np.abs(got - values) / spacing_at(np.fmax(np.abs(values), scales), outputs.dtype)
    errors[np.isinf(got) & (got == overflowed(values, outputs.dtype))] = 0
    errors[np.isnan(errors)] = np.inf
    has_wrong_sign = (np.signbit(got) != np.signbit(values)) | ((values == 0) & (got != 0))
    errors[has_wrong_sign & np.isnan(scales)] = np.inf
    errors[np.isnan(got) & np.isnan(values)] = 0
    return errors


def errors(name: str, inputs: list[np.ndarray], outputs: np.ndarray) -> np.ndarray:
    """Each output's error in ULP. The largest, and any that might be, come from MPFR."""
    if outputs.dtype == np.float64 or name not in REFERENCES:
        return oracle.ulp_errors(name, inputs, outputs)
    found = estimated_errors(name, inputs, outputs)
    judged = np.zeros(found.size, bool)
    # Once one error is known to be infinite, or all to be negligible, no other can matter.
    while found.max() > MARGIN and found[judged].max(initial=0) < np.inf:
        close = np.flatnonzero((found >= found.max() - MARGIN) & ~judged)[:_JUDGED_AT_ONCE]
        if not close.size:
            break
        found[close] = oracle.ulp_errors(name, [x[close] for x in inputs], outputs[close])
        judged[close] = True
    return found


def worst_of(found: np.ndarray, inputs: list[np.ndarray]) -> Worst:
    index = found.argmax()
    return Worst(float(found[index]), tuple(float(x[index]) for x in inputs))


def worst(name: str, inputs: list[np.ndarray], outputs: np.ndarray) -> Worst:
    return worst_of(errors(name, inputs, outputs), inputs)
