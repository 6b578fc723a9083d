"""What a function of numbers may say, against plain Python on each element."""

import functools
import math
import pickle
from dataclasses import dataclass
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest
import scipy.special

import lanewise as lw

X = np.linspace(-3, 3, 97)
N = np.arange(-20, 77)
COEFFICIENTS = (0.5, -1.25, 3.0, 0.125, 7.0, -2.0)
KNOTS = np.sort(np.random.default_rng(0).uniform(-3, 3, 200))
GRID = np.arange(12.0).reshape(3, 4)
SETTINGS = {"gain": 2.0, "mode": "soft", "weights": [1, 2.5]}


class Pair(NamedTuple):
    low: float
    high: float


@dataclass
class Spring:
    stiffness: float

    @property
    def compliance(self):
        return 1 / self.stiffness

    def force(self, x):
        return self.stiffness * x if x < 0 else x * self.compliance

    def __call__(self, x):
        return -self.force(x)


SPRING = Spring(4.0)


def scaled(x, by=2, *, plus=0):
    return x * by + plus


def shifted_by(offset):
    return lambda x: x + offset


def solve(f, x):
    while abs(f(x)) > 1e-9:
        x -= f(x) / ((f(x + 1e-6) - f(x)) / 1e-6)
    return x


@lw.vectorize
def ramp(x):
    return x if x > 0 else 0


def closures(x, n):
    target = abs(x) + 1

    def error(root):
        return root * root - target

    return solve(error, 1.0) + shifted_by(n)(x)


def helpers(x, n):
    twice = functools.partial(scaled, by=3)
    return scaled(x) + scaled(*(x, n), plus=1) + twice(x) + ramp(x) + SPRING(x)


def loop_else(x, n):
    for divisor in range(2, n):
        if n % divisor == 0:
            break
    else:
        return -1
    return divisor


def ranges(x, n):
    total = 0
    for i in range(n, -3, -4):
        total += i
    for i in reversed(range(1, n, 3)):
        total = (3 * total + i) % 1000
    for i in range(0, n, n % 3 - 1 or 5):
        total += i
    return total


def set_in_a_loop(x, n):
    for i in range(100):
        last = i * x
        if last > 10:
            break
    return last, i


def constant_sequences(x, n):
    y = 0
    for c in COEFFICIENTS[::-1]:
        y = y * x + c
    for k, (a, b) in enumerate(zip(COEFFICIENTS, SETTINGS["weights"], strict=False)):
        y += k * a * b
    return y + COEFFICIENTS[n % 12 - 6] + (x, 1, -x)[n % 3] + ((1, 2), (3, 4))[n & 1][1]


def comprehensions(x, n):
    powers = [x**k / math.factorial(k) for k in range(9)]
    return sum(powers) + max(c * x for c in COEFFICIENTS), any(p > 2 for p in powers)


def tables(x, n):
    low, high = 0, len(KNOTS)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if KNOTS[middle] < x else (low, middle)
    below = 0
    for knot in KNOTS:
        below += knot < x
    return low, below, GRID[n % 3, -1] + GRID[1][n % GRID.shape[1]]


def options(x, n, mode=None):
    if mode is None and SETTINGS["mode"] in ("soft", "hard"):
        return x * SETTINGS["gain"]
    return 1 / 0


def named_results(x, n):
    pair = Pair(min(x, 0), high=max(x, 0))
    return pair if n % 2 else Pair(pair.high, pair.low)


def matching(x, n):
    match n % 5:
        case 0 | 1:
            return x
        case 2 if x > 0:
            return -x
    return 7.0


def walrus(x, n):
    while (half := x / 2) > 0.1:
        x = half
    return x


EXPRESSIONS = """
(x > 0) - (x < 0)
(x > 0) + (n > 0)
n in (1, 5, 9), n not in {2, 3}, not x
-1 < x <= 2 != n
n and x or 3
min(x, 1, n), max((x, -x)), abs(n), +x, ~n
int(x), float(n), bool(n), round(x * 3), round(n), round(x, 1)
math.floor(x), math.ceil(x), math.trunc(x), math.fabs(n), math.copysign(2, x)
divmod(n, 7), divmod(x, -0.75), n << 2, n >> 1
x**2, (x + 9) ** -2, abs(x) ** 0.3, 2**x, n**3, (n + 0.5) ** -1
2 ** (n % 9), pow(n, 5), pow(n, abs(n), 1009)
math.exp(x), math.expm1(x), math.log(n + 21), math.log(n + 21, 3), math.log1p(abs(x))
math.sin(x), math.atan2(x, n), math.tanh(x), math.erf(x), math.hypot(x, n, 2), math.pow(2, n)
math.isnan(x), math.isfinite(x), math.isclose(x, 1, abs_tol=0.2), math.degrees(x), math.fmod(n, 3)
math.modf(x), math.frexp(x), math.ldexp(x, n), math.prod((x, n, 2))
math.gcd(n, 36), math.lcm(n, 6), math.isqrt(n * n * 10**14 + 3), n.bit_length(), n.bit_count()
np.exp(x), np.clip(x, -1, 1), np.where(x > 0, x, n), np.sign(n), np.sinc(x), np.maximum(x, 0.5)
lw.sigmoid(x), lw.clip(x, 0, 1), scipy.special.expit(x), scipy.special.ndtr(x)
sum(x / k for k in range(1, n)), math.prod(k for k in range(n % 9) if k % 2)
all(n % k for k in range(2, n))
np.interp(x, KNOTS, KNOTS[::-1]), np.searchsorted(KNOTS, x)
np.polyval(COEFFICIENTS, x), [[1, 2], [3, 4]][n & 1][0]
math.gamma(x + 3.5), math.lgamma(n + 20.5), math.cbrt(x)
np.float32(x), np.int8(n) * np.int8(1), x * np.pi
np.finfo(float).tiny + x, n < np.iinfo(int).max, np.sqrt(2) * x
isinstance(x, float), isinstance(n, float), x is None, x.is_integer()
"""

FUNCTIONS = [closures, helpers, loop_else, ranges, set_in_a_loop, constant_sequences]
FUNCTIONS += [comprehensions, tables, options, named_results, matching, walrus]


def flat(tree):
    return [leaf for item in tree for leaf in flat(item)] if isinstance(tree, tuple) else [tree]


def assert_like_python(function):
    with np.errstate(all="ignore"):
        rows = [flat(function(x, n)) for x, n in zip(X.tolist(), N.tolist(), strict=True)]
    for found, expected in zip(
        flat(lw.vectorize(function)(X, N)), zip(*rows, strict=True), strict=True
    ):
        assert found.dtype.kind == np.array(expected).dtype.kind
        np.testing.assert_allclose(found, expected, rtol=1e-13, atol=1e-15)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_statements(function):
    assert_like_python(function)


@pytest.mark.parametrize("expression", EXPRESSIONS.strip().splitlines())
def test_expressions(expression):
    names = {
        "math": math,
        "np": np,
        "lw": lw,
        "scipy": scipy,
        "KNOTS": KNOTS,
        "COEFFICIENTS": COEFFICIENTS,
    }
    assert_like_python(eval(f"lambda x, n: ({expression})", names))


def test_domain_errors_give_ieee_results():
    f = lw.vectorize(lambda x: (math.sqrt(x - 1), math.log(x), 1 / x, x + 1 / 0, (x - 8) ** 0.3))
    np.testing.assert_equal(f(0.0), (math.nan, -math.inf, math.inf, math.inf, math.nan))


def geometric(x):
    total, term = 0, 1.0
    for _ in range(10):
        total += term
        term *= x
    return total


@pytest.mark.parametrize(
    ("given", "expected"),
    [(t, t) for t in ("float16", ml_dtypes.bfloat16, "float32", "float64")] + [("int8", "float64")],
)
def test_a_variable_has_the_common_type_of_its_values(given, expected):
    y = lw.vectorize(geometric)(np.array([0, 1], given))
    assert y.dtype == expected
    assert y.tolist() == [1, 10]


def test_a_tolerance_is_not_rounded_to_16_bits():
    assert lw.vectorize(lambda x: abs(x) < 1e-12)(np.float16([0, 1e-7])).tolist() == [True, False]


def test_a_counter_is_compared_exactly_with_a_narrow_integer():
    @lw.vectorize
    def above(n):
        count = 0
        for i in range(1000):
            count += i > n
        return count

    assert above(np.array([0, 200], np.uint8)).tolist() == [999, 799]


def test_it_is_a_kernel():
    f = lw.vectorize(scaled)
    column, row = np.arange(3, dtype=np.float32)[:, None], np.ones(4, np.float32)
    assert f(column, row, plus=0.5).dtype == np.float32
    assert (f(column, by=row, plus=[1, 2, 3, 4]) == column * row + [1, 2, 3, 4]).all()
    assert f(3, 4) == 12
    assert lw.vectorize(lambda: 3)() == 3
    assert f(np.empty((0, 3))).shape == (0, 3)
    out = np.zeros((3, 4), np.float32)
    assert f(column, row, out=out) is out
    assert (lw.kernel(lambda x: ramp(x - 1).sum(axis=0))(out) == 1).all()
    assert pickle.loads(pickle.dumps(ramp))(-2.0) == 0
    assert lw.vectorize(lambda x, y: 1)(column, row).shape == (3, 4)


def test_what_it_reads_is_never_stale(monkeypatch):
    gain, table, spring = 1, np.zeros(3), Spring(1.0)

    @lw.vectorize
    def f(i):
        total = table[i] + spring.force(-1.0) * SETTINGS["gain"] + math.factorial(gain)
        for _ in range(gain):
            total += scaled(1)
        return total

    i = np.arange(3)
    for gain in (1, 1, 2, 3, 9):
        table += gain
        spring.stiffness += 1
        monkeypatch.setitem(SETTINGS, "gain", SETTINGS["gain"] + 1)
        monkeypatch.setattr(scaled, "__defaults__", (gain + 5,))
        assert f(i).tolist() == list(map(f.__wrapped__, range(3)))
