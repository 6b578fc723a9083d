"""The true value of every float function, by MPFR, and an output's distance from it."""

import math
from dataclasses import dataclass
from functools import cache

import gmpy2
import ml_dtypes
import numpy as np
from gmpy2 import mpfr

from tools.accuracy.special import references
from tools.accuracy.special import values as special

# Truncating keeps a value just under a power of two, such as tanh(50), in its own binade.
WORKING = gmpy2.context(precision=128, round=gmpy2.RoundToZero)
_WHOLE_PRODUCT = gmpy2.context(precision=4400)  # Holds any float64 a b + c exactly.
_JUST_OVER_HALF = math.nextafter(0.5, 1)


def _extreme(pick):
    def extreme(a, b):
        if gmpy2.is_nan(a) or gmpy2.is_nan(b):
            return gmpy2.nan()
        return pick(a, b, key=lambda x: (x, not gmpy2.is_signed(x)))

    return extreme


_minimum, _maximum = _extreme(min), _extreme(max)


def _remainder(a, b):
    rest = gmpy2.fmod(a, b)
    if rest == 0:
        return gmpy2.copy_sign(rest, b)
    return rest + b if (rest < 0) != (b < 0) else rest


def _softplus(x):
    return _maximum(x, mpfr(0)) + gmpy2.log1p(gmpy2.exp(-abs(x)))


def _sigmoid(x):
    return 1 / (1 + gmpy2.exp(-x)) if x > 0 else gmpy2.exp(x) / (1 + gmpy2.exp(x))


def _gated(gate):
    return lambda x: mpfr("-0") if x == -math.inf else x * gate(x)


def _log1mexp(x):
    return gmpy2.log1p(-gmpy2.exp(x)) if x < -1 else gmpy2.log(-gmpy2.expm1(x))


def _logaddexp(a, b):
    return a + gmpy2.const_log2() if a == b else _maximum(a, b) + _softplus(-abs(a - b))


def _logaddexp2(a, b):
    return a + 1 if a == b else _maximum(a, b) + gmpy2.log1p(gmpy2.exp2(-abs(a - b))) / gmpy2.log(2)


def _logsubexp(a, b):
    return a if b == -math.inf else a + _log1mexp(b - a)


_IN_MPFR = """
    sqrt square fmod exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan
    sinh cosh tanh asinh acosh atanh erf erfc atan2 hypot
"""

# Each takes and returns `mpfr`s, and works at the precision of the current context.
FUNCTIONS = {name: getattr(gmpy2, name) for name in _IN_MPFR.split()} | {
    "add": gmpy2.add,
    "subtract": gmpy2.sub,
    "multiply": gmpy2.mul,
    "divide": gmpy2.div,
    "negative": lambda x: -x,
    "positive": lambda x: x,
    "abs": abs,
    "sign": lambda x: x if gmpy2.is_nan(x) else mpfr(gmpy2.sign(x)),
    "reciprocal": lambda x: 1 / x,
    "fma": _WHOLE_PRODUCT.fma,
    "copysign": gmpy2.copy_sign,
    "minimum": _minimum,
    "maximum": _maximum,
    "clip": lambda x, low, high: _minimum(_maximum(x, low), high),
    "remainder": _remainder,
    "floor": gmpy2.rint_floor,
    "ceil": gmpy2.rint_ceil,
    "trunc": gmpy2.rint_trunc,
    "rint": _WHOLE_PRODUCT.rint,
    "round": _WHOLE_PRODUCT.rint,
    "pow": pow,
    "rsqrt": lambda x: 1 / gmpy2.sqrt(x),
    "sigmoid": _sigmoid,
    "log_sigmoid": lambda x: -_softplus(-x),
    "softplus": _softplus,
    "silu": _gated(_sigmoid),
    "gelu": _gated(lambda x: gmpy2.erfc(-x / gmpy2.sqrt(2)) / 2),
    "relu": lambda x: _maximum(x, mpfr(0)),
    "log1mexp": _log1mexp,
    "xlogy": lambda x, y: mpfr(0) if x == 0 and not gmpy2.is_nan(y) else x * gmpy2.log(y),
    "logaddexp": _logaddexp,
    "logaddexp2": _logaddexp2,
    "logsubexp": _logsubexp,
    **special.FUNCTIONS,
}

# Their results cancel, so an ULP is taken at max(a, b) where that is the larger in magnitude.
LOG_SPACE = ("logaddexp", "logaddexp2", "logsubexp")
_SCALES = dict.fromkeys(LOG_SPACE, np.maximum) | references.SCALES

_RANGES = {
    **dict.fromkeys(("sin", "cos", "tanh", "erf", "sinpi", "cospi", "sinc", "j0"), (-1, 1)),
    **dict.fromkeys(("ndtr", "i0e", "gammainc", "gammaincc", "betainc"), (0, 1)),
    "i0": (1, math.inf),
    **dict.fromkeys(("asin", "atan"), (-math.pi / 2, math.pi / 2)),
    "acos": (0, math.pi),
    "atan2": (-math.pi, math.pi),
    "cosh": (1, math.inf),
    "expm1": (-1, math.inf),
    "erfc": (0, 2),
    "sigmoid": (0, 1),
}


@dataclass(frozen=True)
class Format:
    """A binary float format: its significant bits, and its normal numbers' exponents."""

    precision: int
    min_exponent: int
    max_exponent: int
    largest: float

    def spacing_exponent(self, x: mpfr) -> int:
        """log2 of the format's spacing at a finite `x`."""
        exponent = gmpy2.get_exp(x) - 1 if x else self.min_exponent
        return min(max(exponent, self.min_exponent), self.max_exponent) - self.precision + 1

    def nearest(self, x: mpfr) -> float:
        """`x` rounded to this format, ties to even."""
        if not gmpy2.is_regular(x):
            return float(x)
        shift = self.spacing_exponent(x)
        steps = _WHOLE_PRODUCT.rint(_WHOLE_PRODUCT.div(x, 2.0**shift))
        result = float(steps) * 2.0**shift
        return result if abs(result) <= self.largest else math.copysign(math.inf, result)


@cache
def float_format(dtype) -> Format:
    info = ml_dtypes.finfo(dtype)
    return Format(int(info.nmant) + 1, int(info.minexp), int(info.maxexp) - 1, float(info.max))


def widen(array: np.ndarray) -> np.ndarray:
    """As float64, without the warning that a signalling NaN sets off."""
    with np.errstate(invalid="ignore"):
        return array.astype(np.float64)


def exact(name: str, *inputs: np.ndarray) -> list[mpfr]:
    """The function's true value at each element of its one-dimensional `inputs`."""
    with gmpy2.context(WORKING):
        return list(map(FUNCTIONS[name], *(map(mpfr, widen(x).tolist()) for x in inputs)))


def rounded(values: list[mpfr], dtype) -> np.ndarray:
    """`values`, each rounded once to `dtype`."""
    return np.array(list(map(float_format(np.dtype(dtype)).nearest, values))).astype(dtype)


def rounded_range(name: str, dtype) -> tuple[float, float]:
    """The least and greatest result that a function may give in `dtype`."""
    low, high = _RANGES.get(name, (-math.inf, math.inf))
    form = float_format(np.dtype(dtype))
    return form.nearest(mpfr(low)), form.nearest(mpfr(high))


def ulp_distances(outputs: np.ndarray, values: list[mpfr], scales=None) -> np.ndarray:
    """How far each output is from its true value, in units of the spacing at that value.

    At most 0.5 means correctly rounded: a tie that went to odd counts as just over. A wrong NaN,
    a wrong sign (of zero too), an early overflow and a missed zero count as infinite.
    At a scale that is not NaN, the spacing there is used if it is wider, and signs are not judged.
    """
    form = float_format(outputs.dtype)
    scales = [math.nan] * len(values) if scales is None else widen(scales).tolist()
    with gmpy2.context(WORKING):
        rows = zip(widen(outputs).tolist(), values, scales, strict=True)
        return np.array([_distance(*row, form) for row in rows])


def _distance(output: float, value: mpfr, scale: float, form: Format) -> float:
    if not (math.isfinite(output) and gmpy2.is_finite(value)):
        both_nan = math.isnan(output) and gmpy2.is_nan(value)
        return 0.0 if both_nan or output == form.nearest(value) else math.inf
    if math.isnan(scale):
        if (math.copysign(1, output) < 0) != gmpy2.is_signed(value) or (output and not value):
            return math.inf
        spacing = math.ldexp(1, form.spacing_exponent(value))
    else:
        spacing = math.ldexp(1, form.spacing_exponent(max(abs(value), abs(mpfr(scale)))))
    distance = abs(value - output) / spacing
    if distance > 0.5 or (distance == 0.5 and output / spacing % 2):
        return max(float(distance), _JUST_OVER_HALF)
    return float(distance)


@np.errstate(all="ignore")
def scales_of(name: str, arguments: list[np.ndarray], dtype) -> np.ndarray | None:
    """For float64 `arguments`, the least size at which an ULP is taken, if the function has one."""
    scales = _SCALES if np.dtype(dtype) == np.float64 else _SCALES | references.NARROWER_SCALES
    return np.abs(scales[name](*arguments)) if name in scales else None


def ulp_errors(name: str, inputs: list[np.ndarray], outputs: np.ndarray) -> np.ndarray:
    """The error of each of a function's `outputs`, as `ulp_distances` counts it."""
    scales = scales_of(name, list(map(widen, inputs)), outputs.dtype)
    return ulp_distances(outputs, exact(name, *inputs), scales)
