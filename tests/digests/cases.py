"""Fixed inputs for every element-wise function and type, and the digests of their results.

This needs only NumPy and ml_dtypes. Inputs are made by integer arithmetic alone, so they are the
same on every machine. `python -m tests.digests` stores new digests.
"""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import ml_dtypes
import numpy as np

STORE = Path(__file__).with_name("digests.json")
LENGTH = 8192

FLOATS = ("float16", "bfloat16", "float32", "float64")
SIGNED = ("int8", "int16", "int32", "int64")
INTEGERS = (*SIGNED, "uint8", "uint16", "uint32", "uint64")
NUMBERS = (*INTEGERS, *FLOATS)
TYPES = ("bool", *NUMBERS)
TIES = ("even", "away", "up")
STORAGE = ("float8_e4m3fn", "float8_e5m2")

# Compilers like to rewrite these into instructions that treat NaNs or rounding differently.
_EXPRESSIONS = {
    "either_above": lambda a, b, c: (a > c) | (b > c),
    "neither_below": lambda a, b, c: ~(a <= c) & ~(b <= c),
    "product_minus": lambda a, b, c: a * b - c,
}


def _random_bits(stream: int) -> np.ndarray:
    """SplitMix64."""
    z = (np.arange(LENGTH, dtype=np.uint64) + stream * LENGTH + 1) * 0x9E3779B97F4A7C15
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9
    z = (z ^ z >> 27) * 0x94D049BB133111EB
    return z ^ z >> 31


def _float_patterns(dtype: np.dtype, bits: np.ndarray, dice: np.ndarray) -> list[np.ndarray]:
    info = ml_dtypes.finfo(dtype)
    shift, bias, top = int(info.nmant), 1 - int(info.minexp), 2 ** int(info.nexp) - 1
    sign, fraction = bits >> 63 << (info.bits - 1), bits & (2**shift - 1)
    moderate = sign | (bias - 6 + dice % 14) << shift
    edge_exponents = np.array([0, 0, 1, bias - 1, bias, top - 1, top, top], np.uint64)[dice % 8]
    edge_fractions = np.array([0, 0, 1, 2**shift - 1], np.uint64)[dice // 8 % 4]
    return [
        (bias - 1 - dice % 4) << shift | fraction,
        moderate | fraction,
        moderate | fraction >> (shift - 2) << (shift - 2),
        sign | (bias + dice % min(bias, 66)) << shift | fraction,
        sign | edge_exponents << shift | edge_fractions,
        bits,
    ]


def _integer_patterns(dtype: np.dtype, bits: np.ndarray, dice: np.ndarray) -> list[np.ndarray]:
    width = 8 * dtype.itemsize
    shorter = (bits.view(np.int64) >> (64 - width + dice % width).view(np.int64)).view(np.uint64)
    return [dice % 70, shorter, dice % 7 - 3, shorter, (1 << bits % width) + dice % 3 - 1, bits]


@cache
def operand(name: str, position: int) -> np.ndarray:
    """Stretches of ordinary numbers, so that common paths run alone, then all kinds mixed."""
    dtype = np.dtype(name)
    bits, dice, kinds = (_random_bits(3 * position + i) for i in range(3))
    if name == "bool":
        return bits % 2 == 1
    patterns = (_float_patterns if "float" in name else _integer_patterns)(dtype, bits, dice)
    stretch = np.arange(LENGTH) * 8 // LENGTH
    kinds = np.where(stretch < 3, stretch, (kinds % len(patterns)).astype(int))
    array = np.choose(kinds, patterns).astype(f"u{dtype.itemsize}").view(dtype)
    array.flags.writeable = False
    return array


@dataclass(frozen=True)
class Case:
    """One call: `lanewise.<function>(*inputs(), **options)`."""

    function: str
    types: tuple[str, ...]
    options: dict = field(default_factory=dict)

    def __str__(self) -> str:
        options = (f"{key}={value}" for key, value in self.options.items())
        return f"{self.function}({', '.join([*self.types, *options])})"

    def inputs(self) -> list[np.ndarray]:
        if self.types in (("float16",), ("bfloat16",)):
            return [np.arange(2**16).astype(np.uint16).view(self.types[0])]
        return [operand(name, position) for position, name in enumerate(self.types)]

    def kernel(self, library):
        """The call within a kernel, which clamps parameters that a direct call would refuse."""
        function = _EXPRESSIONS.get(self.function) or getattr(library, self.function)

        def body(*arrays):
            result = function(*arrays, **self.options)
            return result[0] ^ result[1] if isinstance(result, tuple) else result

        return library.kernel(body)

    def call(self, library, *arrays):
        if self in QUANTIZATION or self.function in _EXPRESSIONS:
            return self.kernel(library)(*arrays)
        return getattr(library, self.function)(*arrays, **self.options)


def digest(result: np.ndarray) -> str:
    """A hash of a result's type and bits, in which any NaN counts as any other."""
    bits = result.view(f"u{result.itemsize}").copy()
    with np.errstate(invalid="ignore"):
        bits[result != result] = np.iinfo(bits.dtype).max
    return hashlib.sha256(result.dtype.name.encode() + bits.tobytes()).hexdigest()[:16]


@cache
def stored() -> dict[str, str]:
    """The digest of each case, by `str(case)`."""
    return json.loads(STORE.read_text())


def _cases(functions: str, arity: int, types, **options) -> list[Case]:
    return [Case(name, (t,) * arity, options) for name in functions.split() for t in types]


MATH = [
    *_cases("exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan", 1, FLOATS),
    *_cases("sinh cosh tanh asinh acosh atanh erf erfc rsqrt sigmoid log_sigmoid", 1, FLOATS),
    *_cases("softplus silu gelu relu log1mexp exp_minus_approx", 1, FLOATS),
    *_cases("pow atan2 hypot xlogy logaddexp logsubexp fmod remainder floor_divide", 2, FLOATS),
]

# Their 16-bit results are the float32 ones, rounded.
SPECIAL = [
    *_cases("cbrt exp10 sinpi cospi sinc exprel logit entr ndtr log_ndtr ndtri", 1, FLOATS[2:]),
    *_cases("erfcx erfinv erfcinv gamma gammaln digamma i0 i1 i0e i1e j0 j1", 1, FLOATS[2:]),
    *_cases("logaddexp2 xlog1py rel_entr kl_div huber pseudo_huber beta betaln", 2, FLOATS[2:]),
    *_cases("boxcox boxcox1p inv_boxcox inv_boxcox1p polygamma gammainc gammaincc", 2, FLOATS[2:]),
    *_cases("betainc", 3, FLOATS[2:]),
    *_cases("nextafter", 2, FLOATS),
    *(Case("ldexp", (t, "int16")) for t in FLOATS[2:]),
]

ARITHMETIC = [
    *_cases("negative positive abs sign square reciprocal", 1, NUMBERS),
    *_cases("sqrt floor ceil trunc rint isnan isinf isfinite signbit", 1, FLOATS),
    *(case for ties in TIES for case in _cases("round", 1, FLOATS, ties=ties)),
    *_cases("stop_gradient", 1, FLOATS),
    *_cases("logical_not", 1, TYPES),
    *_cases("bitwise_invert", 1, ("bool", *INTEGERS)),
    *_cases("add multiply minimum maximum logical_and logical_or logical_xor", 2, TYPES),
    *_cases("equal not_equal less less_equal greater greater_equal", 2, TYPES),
    *_cases("subtract", 2, NUMBERS),
    *_cases("divide copysign isclose straight_through", 2, FLOATS),
    *_cases("bitwise_and bitwise_or bitwise_xor", 2, ("bool", *INTEGERS)),
    *_cases("pow fmod remainder floor_divide bitwise_left_shift bitwise_right_shift", 2, INTEGERS),
    *_cases(" ".join(_EXPRESSIONS), 3, FLOATS),
    *_cases("fma clip", 3, NUMBERS),
    *(Case("where", ("bool", t, t)) for t in TYPES),
]

CASTS = [
    Case("cast", (source,), {"dtype": target})
    for source in (*TYPES, *STORAGE)
    for target in (*TYPES, *STORAGE)
]

QUANTIZATION = [
    *_cases("add_saturate subtract_saturate", 2, INTEGERS),
    *_cases("round_mulh_saturate", 2, [t for t in INTEGERS if "64" not in t]),
    *(case for ties in TIES for case in _cases("rounding_shift_right", 2, INTEGERS, ties=ties)),
    *(
        Case("requantize", ("int32", "int32", "int32", "int8"), {"rounding": rounding})
        for rounding in ("single", "double")
    ),
    *(
        Case("requantize", ("int32", "int32", "int8"), {"rounding": rounding, "dtype": "int32"})
        for rounding in ("single", "double")
    ),
    *(Case("quantize", (f, f, q)) for f in FLOATS for q in ("int8", "uint8", "int16", "int32")),
    *(Case("dequantize", (q, "float32", q)) for q in ("int8", "uint8", "int16", "int32")),
    *(Case("fake_quantize", (f, f, "int8"), {"qmin": -128, "qmax": 127}) for f in FLOATS),
    Case("quantize_multiplier", ("float64",)),
]

CASES = [*MATH, *ARITHMETIC, *CASTS, *QUANTIZATION, *SPECIAL]
