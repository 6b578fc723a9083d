"""Built-in functions that branch or loop, written as functions of numbers themselves."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from lanewise.scalar.arithmetic import choose, function_of_reals, real


def defines(function: Any) -> bool:
    """What these functions read never changes, and an error in one is its caller's."""
    return type(function) is FunctionType and function.__globals__ is globals()


def forward(function: Any, args: Any, kwargs: Any) -> Any:
    return function(*args, **kwargs)


def appended(items: Any, item: Any) -> Any:
    return (*items, item)


def _reduce(function: Any, items: Any, *initial: Any) -> Any:
    if not initial:
        initial, items = tuple(items), tuple(items)[1:]
    result = initial[0]
    for item in items:
        result = function(result, item)
    return result


def _min(*args: Any) -> Any:
    items = tuple(args[0]) if len(args) == 1 else args
    least = items[0]
    for item in items[1:]:
        least = choose(item < least, item, least)
    return least


def _max(*args: Any) -> Any:
    items = tuple(args[0]) if len(args) == 1 else args
    most = items[0]
    for item in items[1:]:
        most = choose(item > most, item, most)
    return most


def _sum(items: Any, start: Any = 0) -> Any:
    return functools.reduce(operator.add, items, start)


def _prod(items: Any, *, start: Any = 1) -> Any:
    return functools.reduce(operator.mul, items, start)


def _any(items: Any) -> Any:
    return functools.reduce(lambda found, item: found | bool(item), items, False)


def _all(items: Any) -> Any:
    return functools.reduce(lambda holds, item: holds & bool(item), items, True)


def _divmod(a: Any, b: Any) -> Any:
    return a // b, a % b


def _round(number: Any, ndigits: Any = None) -> Any:
    if ndigits is not None:
        return np.round(number, ndigits)
    return int(np.rint(number) if isinstance(number, (float, np.floating)) else number)


def _pow(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return base**exp
    if exp < 0 or not 0 < mod <= 3_037_000_500:
        raise ValueError("pow takes no negative exponent, and a modulus whose square fits int64")
    power, base, exp, mod = 1 % int(mod), int(base % mod), int(exp), int(mod)
    while exp:
        power = choose(exp & 1, power * base % mod, power)
        base, exp = base * base % mod, exp >> 1
    return power


def _log(x: Any, base: Any = None) -> Any:
    logarithm = function_of_reals("log", x)
    return logarithm if base is None else logarithm / function_of_reals("log", base)


def _hypot(*sides: Any) -> Any:
    length = abs(real(sides[0]))
    for side in sides[1:]:
        length = function_of_reals("hypot", length, side)
    return length


def _modf(x: Any) -> Any:
    whole = function_of_reals("trunc", x)
    return math.copysign(choose(math.isinf(x), 0, x - whole), x), whole


def _isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    distance: Any = abs(real(a) - real(b))
    is_near = distance <= max(rel_tol * max(abs(a), abs(b)), abs_tol)
    return (a == b) | (is_near & math.isfinite(distance))


def _gcd(*integers: Any) -> Any:
    a = 0
    for b in integers:
        while b:
            a, b = b, a % b
    return abs(int(a))


def _lcm(*integers: Any) -> Any:
    multiple = 1
    for each in integers:
        multiple = abs(multiple // math.gcd(multiple, each) * int(each))
    return multiple


def _isqrt(n: Any) -> Any:
    if n < 0:
        raise ValueError("isqrt() argument must be nonnegative")
    root = np.uint64(min(math.sqrt(n), 2.0**32 - 1))
    return int(root) - (root * root > np.uint64(n))


def _polyval(p: Any, x: Any) -> Any:
    return functools.reduce(lambda y, coefficient: y * x + coefficient, p, 0 * x)


def _searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    low, high = 0, len(a)
    while low < high:
        middle = (low + high) >> 1
        is_passed = (a[middle] <= v if side == "right" else a[middle] < v) | (v != v)
        low, high = choose(is_passed, middle + 1, low), choose(is_passed, high, middle)
    return np.int64(low)


def _interp(x: Any, xp: Any, fp: Any) -> Any:
    x = np.float64(x)
    if x <= xp[0] or x >= xp[-1]:
        return choose(x <= xp[0], fp[0], fp[-1])
    i = min(np.searchsorted(xp, x, "right"), len(xp) - 1)
    start, value = np.float64(xp[i - 1]), np.float64(fp[i - 1])
    return (fp[i] - value) / (xp[i] - start) * (x - start) + value


def _magnitude(n: Any) -> Any:
    return np.uint64(n if isinstance(n, np.unsignedinteger) else abs(int(n)))


def _bit_length(n: Any) -> Any:
    length, rest = 0, _magnitude(n)
    for shift in (32, 16, 8, 4, 2, 1):
        is_longer = rest >> shift != 0
        length, rest = length + choose(is_longer, shift, 0), choose(is_longer, rest >> shift, rest)
    return length + int(rest)


def _bit_count(n: Any) -> Any:
    bits = _magnitude(n)
    bits -= bits >> 1 & 0x5555_5555_5555_5555
    bits = (bits & 0x3333_3333_3333_3333) + (bits >> 2 & 0x3333_3333_3333_3333)
    return int((bits + (bits >> 4) & 0x0F0F_0F0F_0F0F_0F0F) * 0x0101_0101_0101_0101 >> 56)


SOURCES: dict[Any, Callable[..., Any]] = {
    **{min: _min, max: _max, sum: _sum, any: _any, all: _all},
    **{divmod: _divmod, round: _round, pow: _pow},
    **{math.log: _log, math.hypot: _hypot, math.modf: _modf, math.isclose: _isclose},
    **{math.gcd: _gcd, math.lcm: _lcm, math.isqrt: _isqrt, math.prod: _prod},
    **{
        functools.reduce: _reduce,
        np.polyval: _polyval,
        np.searchsorted: _searchsorted,
        np.interp: _interp,
    },
    np.power: lambda base, exponent: base**exponent,
    math.degrees: lambda x: real(x) * (180 / math.pi),
    math.radians: lambda x: real(x) * (math.pi / 180),
}
METHODS: dict[str, Callable[..., Any]] = {
    "bit_length": _bit_length,
    "bit_count": _bit_count,
    "is_integer": lambda x: x % 1 == 0,
    "astype": lambda x, dtype: np.dtype(dtype).type(x),
}
"""Those of numbers."""
