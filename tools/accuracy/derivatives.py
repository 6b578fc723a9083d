"""The true first derivatives of the smooth functions, by MPFR."""

import gmpy2
import numpy as np
from gmpy2 import cos, cosh, exp, expm1, log, sin, sinh, sqrt

from tools.accuracy import oracle
from tools.accuracy.special import derivatives as special

_sigmoid = oracle.FUNCTIONS["sigmoid"]


def _bell(x):
    return 2 * exp(-x * x) / sqrt(gmpy2.const_pi())


# One formula for each argument.
PARTIALS = {
    "divide": (lambda a, b: 1 / b, lambda a, b: -a / b**2),
    "square": (lambda x: 2 * x,),
    "reciprocal": (lambda x: -1 / x**2,),
    "sqrt": (lambda x: 1 / (2 * sqrt(x)),),
    "rsqrt": (lambda x: -1 / (2 * x * sqrt(x)),),
    "exp": (exp,),
    "exp2": (lambda x: gmpy2.exp2(x) * log(2),),
    "expm1": (exp,),
    "log": (lambda x: 1 / x,),
    "log2": (lambda x: 1 / (x * log(2)),),
    "log10": (lambda x: 1 / (x * log(10)),),
    "log1p": (lambda x: 1 / (1 + x),),
    "sin": (cos,),
    "cos": (lambda x: -sin(x),),
    "tan": (lambda x: 1 / cos(x) ** 2,),
    "asin": (lambda x: 1 / sqrt(1 - x * x),),
    "acos": (lambda x: -1 / sqrt(1 - x * x),),
    "atan": (lambda x: 1 / (1 + x * x),),
    "sinh": (cosh,),
    "cosh": (sinh,),
    "tanh": (lambda x: 1 / cosh(x) ** 2,),
    "asinh": (lambda x: 1 / sqrt(x * x + 1),),
    "acosh": (lambda x: 1 / sqrt(x * x - 1),),
    "atanh": (lambda x: 1 / (1 - x * x),),
    "erf": (_bell,),
    "erfc": (lambda x: -_bell(x),),
    "sigmoid": (lambda x: _sigmoid(x) * _sigmoid(-x),),
    "log_sigmoid": (lambda x: _sigmoid(-x),),
    "softplus": (_sigmoid,),
    "silu": (lambda x: _sigmoid(x) * (1 + x * _sigmoid(-x)),),
    "gelu": (lambda x: (gmpy2.erfc(-x / sqrt(2)) + x / sqrt(2) * _bell(x / sqrt(2))) / 2,),
    "log1mexp": (lambda x: -1 / expm1(-x),),
    "pow": (lambda a, b: b * a**b / a, lambda a, b: a**b * log(a)),
    "atan2": (lambda y, x: x / (x * x + y * y), lambda y, x: -y / (x * x + y * y)),
    "hypot": (lambda a, b: a / gmpy2.hypot(a, b), lambda a, b: b / gmpy2.hypot(a, b)),
    "xlogy": (lambda x, y: log(y), lambda x, y: x / y),
    "logaddexp": (lambda a, b: _sigmoid(a - b), lambda a, b: _sigmoid(b - a)),
    "logsubexp": (lambda a, b: -1 / expm1(b - a), lambda a, b: -1 / expm1(a - b)),
    "logaddexp2": (
        lambda a, b: _sigmoid((a - b) * log(2)),
        lambda a, b: _sigmoid((b - a) * log(2)),
    ),
}

EVERY_PARTIAL = PARTIALS | special.PARTIALS


def _near(zero: float, reach: float, size: float):
    return lambda x: (np.abs(x - zero) < reach) * size


# Where a derivative is a difference that passes through zero, an ULP is taken at no less than the
# size of what cancels. These give that size from float64 arguments.
_SCALES = {"silu": _near(-1.2785, 0.5, 0.125), "gelu": _near(-0.7518, 0.5, 0.125)} | special.SCALES


@np.errstate(all="ignore")
def ulp_errors(name: str, position: int, inputs: list[np.ndarray], gradient: np.ndarray):
    """The errors of a gradient to one argument, and 0 wherever the function is not smooth."""
    with gmpy2.context(oracle.WORKING):
        columns = [map(gmpy2.mpfr, oracle.widen(x).tolist()) for x in inputs]
        values = list(map(EVERY_PARTIAL[name][position], *columns))
    pairs = zip(oracle.exact(name, *inputs), values, strict=True)
    smooth = np.array([gmpy2.is_finite(value) and gmpy2.is_finite(slope) for value, slope in pairs])
    smooth &= np.isfinite([oracle.widen(x) for x in inputs]).all(axis=0)
    scales = _SCALES[name](*map(oracle.widen, inputs)) if name in _SCALES else np.zeros(smooth.size)
    return np.where(smooth, oracle.ulp_distances(gradient, values, np.nan_to_num(scales)), 0)
