"""The ufuncs of `scipy.special`. Each gets traced arrays of one float type."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

import lanewise as lw
from lanewise.ops.definition import BUILTINS
from lanewise.types.element import FLOAT64

# SciPy's names for functions that we have.
_BUILTIN_NAMES = {
    "erf": "erf",
    "erfc": "erfc",
    "exp2": "exp2",
    "expit": "sigmoid",
    "expm1": "expm1",
    "log1p": "log1p",
    "log_expit": "log_sigmoid",
    "xlogy": "xlogy",
}
_WRITTEN: dict[str, Callable[..., Any]] = {}


@cache
def ufuncs() -> dict[Any, Callable[..., Any]]:
    special = import_module("scipy.special")
    builtins = {theirs: BUILTINS[ours] for theirs, ours in _BUILTIN_NAMES.items()}
    return {getattr(special, name): f for name, f in (builtins | _WRITTEN).items()}


def _spelled(function: Callable[..., Any]) -> Callable[..., Any]:
    _WRITTEN[function.__name__] = function
    return function


@_spelled
def exp10(x: Any) -> Any:
    return lw.pow(10.0, x)


@_spelled
def exprel(x: Any) -> Any:
    return lw.where(x == 0, 1, lw.where(x == math.inf, x, lw.expm1(x) / x))


@_spelled
def logit(p: Any) -> Any:
    # Near one half the quotient is near 1, and its logarithm would lose digits.
    middle = lw.log1p((2 * p - 1) / (1 - p))
    return lw.where((p > 0.25) & (p < 0.75), middle, lw.log(p / (1 - p)))


@_spelled
def ndtr(x: Any) -> Any:
    # In the left tail, the rounding of the argument is magnified x^2 times.
    return (0.5 * lw.erfc(x.to(FLOAT64) * -math.sqrt(0.5))).to(x.type)


@_spelled
def log_ndtr(x: Any) -> Any:
    wide = x.to(FLOAT64)
    tail = ndtr(-abs(wide))
    # Before the tail underflows, its asymptotic series 1 - 1/x^2 + 3/x^4 - ... takes over.
    series, step = 1.0, 1 / (wide * wide)
    for odd in range(13, 0, -2):
        series = 1 - odd * step * series
    far = -0.5 * wide * wide + lw.log(series / (-wide * math.sqrt(2 * math.pi)))
    return lw.where(wide > 0, lw.log1p(-tail), lw.where(wide < -30, far, lw.log(tail))).to(x.type)


@_spelled
def xlog1py(x: Any, y: Any) -> Any:
    return lw.where((x == 0) & ~lw.isnan(y), 0, x * lw.log1p(y))


@_spelled
def entr(x: Any) -> Any:
    return lw.where(x < 0, -math.inf, lw.where(x == 0, 0, -x * lw.log(x)))


@_spelled
def rel_entr(x: Any, y: Any) -> Any:
    ratio = x / y
    is_normal = (ratio >= float(x.type.smallest_normal)) & (ratio < math.inf)
    far = lw.where(is_normal, lw.log(ratio), lw.log(x) - lw.log(y))
    log_ratio = lw.where((ratio > 0.5) & (ratio < 2), lw.log1p((x - y) / y), far)
    return _divergence(x, y, x * log_ratio, 0)


@_spelled
def kl_div(x: Any, y: Any) -> Any:
    a, b = x.to(FLOAT64), y.to(FLOAT64)  # The terms cancel.
    return _divergence(x, y, (a * lw.log(a / b) - a + b).to(x.type), y)


def _divergence(x: Any, y: Any, inside: Any, at_zero: Any) -> Any:
    is_inside = (x > 0) & (y > 0) | lw.isnan(x) | lw.isnan(y)
    return lw.where((x == 0) & (y >= 0), at_zero, lw.where(is_inside, inside, math.inf))


@_spelled
def huber(delta: Any, r: Any) -> Any:
    loss = lw.where(abs(r) <= delta, 0.5 * r * r, delta * (abs(r) - 0.5 * delta))
    return lw.where(delta < 0, math.inf, loss)


@_spelled
def pseudo_huber(delta: Any, r: Any) -> Any:
    loss = delta * delta * lw.expm1(0.5 * lw.log1p(lw.square(r / delta)))
    return lw.where(delta < 0, math.inf, lw.where((delta == 0) | (r == 0), 0, loss))


@_spelled
def boxcox(x: Any, power: Any) -> Any:
    return _boxcox_of_log(lw.log(x), power)


@_spelled
def boxcox1p(x: Any, power: Any) -> Any:
    return _boxcox_of_log(lw.log1p(x), power)


def _boxcox_of_log(log: Any, power: Any) -> Any:
    is_linear = (power == 0) | (abs(power * log) < float(log.type.smallest_normal))
    return lw.where(is_linear, log, lw.expm1(power * log) / power)


@_spelled
def inv_boxcox(y: Any, power: Any) -> Any:
    return lw.exp(lw.where(power == 0, y, lw.log1p(power * y) / power))


@_spelled
def inv_boxcox1p(y: Any, power: Any) -> Any:
    return lw.expm1(lw.where(power == 0, y, lw.log1p(power * y) / power))
