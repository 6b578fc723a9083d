"""What each exactly specified function must return, on every type.

Types come from NumPy's own ufuncs, integer results from Python's integers, and float results
from MPFR.
"""

import math
import operator

import gmpy2
import ml_dtypes
import numpy as np

from tools.accuracy import oracle

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOATS = ("float16", "bfloat16", "float32", "float64")
INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
TYPES = ("bool", *INTEGERS, *FLOATS)
STORAGE = ("float8_e4m3fn", "float8_e5m2")


def is_float(dtype) -> bool:
    return "float" in np.dtype(dtype).name


def numbers(x: np.ndarray) -> list:
    """The elements as Python numbers."""
    return (oracle.widen(x) if is_float(x.dtype) else x).ravel().tolist()


def wrapped(integers, dtype) -> np.ndarray:
    if np.dtype(dtype) == bool:
        return np.array([bool(n) for n in integers], bool)
    return np.array([n % 2**64 for n in integers], np.uint64).astype(dtype)


def differences(actual: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Where two arrays of one type differ in their bits. Any NaN counts as any other."""
    bits = f"u{actual.itemsize}"
    with np.errstate(invalid="ignore"):
        both_nan = (actual != actual) & (expected != expected)
    return (actual.view(bits) != expected.view(bits)) & ~both_nan


def assert_same(actual: np.ndarray, expected: np.ndarray, inputs=()) -> None:
    """Fail, showing the first few `inputs` at fault, unless type, shape and bits all agree."""
    got, wanted = ((x.dtype, x.shape) for x in (actual, expected))
    assert got == wanted, f"got {got}, expected {wanted}"
    wrong = differences(actual, expected)
    if wrong.any():
        shown = (np.broadcast_to(x, wrong.shape)[wrong][:4] for x in (actual, expected, *inputs))
        got, wanted, *at = map(numbers, shown)
        raise AssertionError(f"{wrong.sum()} wrong: got {got}, expected {wanted}, at {at}")


@np.errstate(invalid="ignore")
def cast(x: np.ndarray, dtype, saturate: bool = False) -> np.ndarray:
    dtype, values = np.dtype(dtype), numbers(x)
    if is_float(dtype):
        if saturate:
            largest = oracle.float_format(dtype).largest
            values = [math.copysign(largest, v) if abs(v) > largest else v for v in values]
        nearest = oracle.float_format(dtype).nearest
        result = np.array([nearest(gmpy2.mpfr(v, 64)) if v == v else v for v in values]).astype(
            dtype
        )
    elif dtype.kind != "b" and (saturate or is_float(x.dtype)):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        result = wrapped([int(min(max(v, low), high)) if v == v else 0 for v in values], dtype)
    else:
        result = wrapped(values, dtype)
    return result.reshape(x.shape)


def _fmod(a: int, b: int) -> int:
    return abs(a) % abs(b) * (-1 if a < 0 else 1) if b else 0


def _pow(a: int, b: int) -> int:
    return pow(a, abs(b), 2**64) if b >= 0 or abs(a) == 1 else 0


_ON_INTEGERS = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "abs": abs,
    "sign": lambda a: (a > 0) - (a < 0),
    "square": lambda a: a * a,
    "reciprocal": lambda a: a if abs(a) == 1 else 0,
    "fma": lambda a, b, c: a * b + c,
    "relu": lambda a: max(a, 0),
    "minimum": min,
    "maximum": max,
    "clip": lambda a, low, high: min(max(a, low), high),
    "fmod": _fmod,
    "remainder": lambda a, b: a % b if b else 0,
    "floor_divide": lambda a, b: a // b if b else 0,
    "pow": _pow,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "bitwise_invert": lambda a: not a if isinstance(a, bool) else ~a,
    "bitwise_left_shift": lambda a, n: a << (n if 0 <= n < 64 else 64),
    "bitwise_right_shift": lambda a, n: a >> (n if 0 <= n < 64 else 64),
} | dict.fromkeys(("positive", "floor", "ceil", "trunc", "round"), lambda a: a)

COMPARISONS = {
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}

_TESTS = COMPARISONS | {
    "isnan": math.isnan,
    "isinf": math.isinf,
    "isfinite": math.isfinite,
    "signbit": lambda a: math.copysign(1, a) < 0,
    "logical_and": lambda a, b: bool(a) and bool(b),
    "logical_or": lambda a, b: bool(a) or bool(b),
    "logical_xor": lambda a, b: bool(a) != bool(b),
    "logical_not": operator.not_,
}

_ROUNDED_ONCE = "divide sqrt copysign rint where"
EXACT = (*_ON_INTEGERS, *_TESTS, *_ROUNDED_ONCE.split())


def _stand_in(operand):
    """NumPy's name for an operand's type, with float16 in the place of bfloat16."""
    if type(operand) in (int, float):
        return type(operand)
    dtype = np.asarray(operand).dtype
    return np.dtype(np.float16) if dtype == BFLOAT16 else dtype


def _numpy_loop(name: str, operands) -> list[np.dtype]:
    stand_ins = [_stand_in(operand) for operand in operands]
    # These are not ufuncs, or in NumPy 2.0 give floats for integers.
    if name in ("where", "clip", "fma", "relu", "round", "floor", "ceil", "trunc"):
        first = name == "where"
        met = np.result_type(*[t() if isinstance(t, type) else t for t in stand_ins[first:]])
        met = np.dtype(np.int8) if name in ("fma", "relu") and met.kind == "b" else met
        return [np.dtype(bool)] * first + [met] * (len(operands) - first + 1)
    ufunc = getattr(np, name, None)
    if not isinstance(ufunc, np.ufunc):
        ufunc = np.exp if len(operands) == 1 else np.hypot
    return list(ufunc.resolve_dtypes((*stand_ins, None)))


def loop_types(name: str, operands) -> list[np.dtype]:
    """The types that the operands are converted to, then the result's. May raise `TypeError`."""
    given = {getattr(operand, "dtype", None) for operand in operands[name == "where" :]}
    narrow = [dtype for dtype in (np.dtype(np.float16), BFLOAT16) if dtype in given]
    half = narrow[0] if len(narrow) == 1 else np.dtype(np.float32)
    return [half if dtype == np.float16 else dtype for dtype in _numpy_loop(name, operands)]


def promoted(name: str, operands) -> tuple[list[np.ndarray], np.dtype]:
    """The operands as the function sees them, broadcast together, and the result's type."""
    *types, result = loop_types(name, operands)
    arrays = map(np.asarray, operands)
    arrays = [x if x.dtype == t else cast(x, t) for x, t in zip(arrays, types, strict=True)]
    return np.broadcast_arrays(*arrays), result


@np.errstate(all="ignore")
def result(name: str, *operands) -> np.ndarray:
    """The correctly rounded, or exact, result of calling a function on arrays and numbers."""
    arrays, dtype = promoted(name, operands)
    flat = [x.ravel() for x in arrays]
    if name == "where":
        values = np.where(*flat)
    elif name in _TESTS:
        values = wrapped(map(_TESTS[name], *map(numbers, flat)), bool)
    elif not is_float(dtype):
        values = wrapped(map(_ON_INTEGERS[name], *map(numbers, flat)), dtype)
    elif name == "copysign":  # MPFR has no negative NaN.
        values = np.copysign(*map(oracle.widen, flat)).astype(dtype)
    elif name == "floor_divide":  # Defined as NumPy's, which does narrow floats in float32.
        carrier = np.promote_types(dtype, np.float32)
        values = np.floor_divide(*(x.astype(carrier) for x in flat)).astype(dtype)
    else:
        values = oracle.rounded(oracle.exact(name, *flat), dtype)
    return values.reshape(arrays[0].shape)
