"""A body may use all of Python. Each function here is called on several inputs, over and over."""

import collections
import contextlib
import copy
import dataclasses
import enum
import functools
import itertools
import math
import numbers
import operator
import traceback
import types
import warnings
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pytest
from numpy import asarray as as_array

import lanewise as lw
from tests.kernels.undecorated import assert_like_undecorated

CALLS = [
    lambda: (np.linspace(0.1, 2, 6), 0.5),
    lambda: (np.linspace(-1, 3, 6), 2.5),
    lambda: (np.linspace(-3, -1, 9, dtype="float32"), 0.0),
]
KEPT, NOT_KEPT = [], []


def kept(function):
    KEPT.append(function)
    return function


def not_kept(function):
    NOT_KEPT.append(function)
    return function


class Mode(enum.Enum):
    LINEAR = 1
    LOG = 2


class Point(NamedTuple):
    x: object
    y: object

    def norm(self):
        return np.hypot(self.x, self.y)


@dataclasses.dataclass(frozen=True, slots=True)
class Fit:
    values: object
    error: object


class Dual:
    __array_ufunc__ = None

    def __init__(self, value, slope):
        self.value, self.slope = value, slope

    def __mul__(self, other):
        return Dual(self.value * other, self.slope * other)

    __rmul__ = __mul__

    def __neg__(self):
        return self * -1

    def __getitem__(self, index):
        return (self.value, self.slope)[index]


class Base:
    gain = 2.0

    def scale(self, x):
        return x * self.gain

    @classmethod
    def make(cls):
        return cls()

    @staticmethod
    def shift(x):
        return x + 1


class Derived(Base):
    def scale(self, x):
        return super().scale(x) + self.offset

    @property
    def offset(self):
        return self.gain / 4

    def __getattr__(self, name):
        if name != "fallback":
            raise AttributeError(name)
        return 7


MODEL, MODE, SETTINGS = Derived(), Mode.LOG, {"low": 0.25, "high": 1.5}


def doubling(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return 2 * function(*args, **kwargs)

    return wrapper


@doubling
def decorated(x, *, power=2):
    return x**power


@functools.cache
def weights(n):
    return np.arange(n) / n


@contextlib.contextmanager
def quiet():
    with np.errstate(all="ignore"):
        yield 3


@kept
def conversions(x, a):
    return as_array(x) * np.float64(a), np.array(x, dtype="f4"), np.array([a, 1.0]), np.asarray(a)


@kept
def classes(x, a):
    own = Derived.make()
    own.gain = a
    return MODEL.scale(x), own.scale(x), own.shift(x), own.fallback, hasattr(own, "absent")


@kept
def own_operators(x, a):
    value, slope = -(x * Dual(x, 1.0) * a)
    return value, slope


@kept
def records(x, a):
    return Fit(x * a, Point(x, a).norm()), Point(x + 1, a), {"x": x, 3: [x - a]}


@kept
def decorators_and_caches(x, a):
    return decorated(x) + decorated(x, power=3) + weights(len(x)) * functools.partial(max, a)(1)


@kept
def comprehensions(x, a):
    terms = {n: x**n * a for n in range(3)}
    pairs = [p * q for p, q in itertools.pairwise(terms.values())]
    return sum(pairs), sum(t for t in terms.values()), functools.reduce(operator.sub, pairs)


@kept
def generators(x, a):
    def steps(y):
        for _ in range(2):
            y = y * a + 1
            yield y
        yield from (y, x)

    first, *rest = steps(x)
    return first, list(map(np.negative, rest)), dict(zip("ab", rest, strict=False))


@kept
def closures(x, a):
    total = 0

    def add(term):
        nonlocal total
        total = total + term

    add(x), add(a)
    return total


@kept
def starred(x, a):
    return np.clip(*[x], **{"a_min": SETTINGS["low"], "a_max": a}), {**SETTINGS}, [*SETTINGS]


@kept
def patterns(x, a):
    match x, Point(a, MODE), SETTINGS:
        case np.ndarray(ndim=1), Point(float(value), Mode.LOG), {"low": low}:
            return x * value + low
    return None


@kept
def questions(x, a):
    mean = x.mean()
    return (
        *(type(x) is np.ndarray, isinstance(mean, float), np.isscalar(mean), type(a), x is x),
        *(isinstance(mean, numbers.Real), hasattr(x, "units"), getattr(x, "T", None) is None),
        *(x[x > 2.9].shape[0] == 1, callable(x), np.iterable(x), x.flags.c_contiguous, x.strides),
    )


@kept
def branches(x, a):
    if np.any(x < 0) and a:
        return -x
    return x * (2 if x.max() > 1 or a > 1 else 3)


@kept
def iteration(x, a):
    root, steps = np.abs(x) + 1, 0
    while np.max(np.abs(root * root - np.abs(x))) > 1e-3:
        root, steps = (root + np.abs(x) / root) / 2, steps + 1
    return root, steps


@kept
def values_in_python(x, a):
    peak = float(x.max())
    return x / math.sqrt(abs(peak) + a), int(x.sum()), x[0].item(), f"{x.max():.2f} {a!r:>6}"


@kept
def python_numbers(x, a):
    return x * (round(a) + a // 2 + min(a, 1) + divmod(a, 2)[1] + math.exp(-a) + (a > 1))


@kept
def caught_errors(x, a):
    try:
        scale = 1 / a
    except ZeroDivisionError:
        scale = 0
    try:
        return x * SETTINGS["absent"]
    except KeyError:
        return x * scale


@kept
def contexts(x, a):
    with quiet() as three, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return np.sort(np.log(x)) * three


@kept
def imports(x, a):
    import numpy.linalg
    from scipy.special import expit

    return expit(x) * numpy.linalg.norm(x)


@kept
def library_calls(x, a):
    spectrum = np.fft.rfft(np.sort(x * a))
    values, counts = np.unique(x.round(), return_counts=True)
    return np.abs(spectrum) * np.median(x), values * counts, np.nonzero(x > 0), x.tolist()


@kept
def own_arrays(x, a):
    table = np.zeros((2, len(x)))
    table[0], table[1, 1:] = x, a
    small = np.eye(2)
    small[0, 1] = 3
    small.T[0] *= a
    return small @ table, small


@kept
def library_writes(x, a):
    y = x * a
    before = y + 1
    y[[0, 0, 2]] = 5
    np.add.at(y, [1, 1], 2)
    y.sort()
    return before, y


@kept
def library_views(x, a):
    y = x * 1
    bits = y.view(f"i{y.itemsize}")
    bits[0] = 0
    y += a
    return y, bits != 0


@kept
def copies(x, a):
    twin, nested = copy.copy(x), copy.deepcopy({"x": [x]})
    twin += a
    return twin, nested


@kept
def other_numbers(x, a):
    return x * float(Fraction(1, 3)), np.exp(1j * x), np.datetime64("2020") + np.arange(2)


@kept
def standard_containers(x, a):
    groups, queue = collections.defaultdict(list), collections.deque([x], 2)
    groups["a"].append(x * a)
    queue.append(types.SimpleNamespace(y=x + 1).y)
    return groups["a"], list(queue), sorted([2, a, 1], key=operator.neg), a in (0.5, 1)


@not_kept
def callbacks(x, a):
    from scipy.optimize import brentq

    y = x * a
    return y + brentq(lambda t: np.sum(t + y), -50, 50), np.apply_along_axis(lambda r: r * a, 0, y)


@not_kept
def local_class(x, a):
    class Local:
        value = x * a

        def twice(self):
            return self.value * 2

    return Local().twice()


@pytest.mark.parametrize("function", KEPT + NOT_KEPT, ids=lambda function: function.__name__)
def test_it_gives_what_the_undecorated_function_gives(function):
    assert_like_undecorated(function, *CALLS, is_cached=function in KEPT)


def test_a_function_without_source():
    namespace = {"np": np}
    exec("def f(x, a):\n    return np.asarray(x)[1:] * a", namespace)
    assert_like_undecorated(namespace["f"], *CALLS)


def test_a_closure_or_generator_that_is_returned_holds_real_arrays():
    def lazy(x):
        y = x * 2
        return (lambda: y + 1), (y * n for n in range(2))

    later, multiples = lw.kernel(lazy)(np.ones(2))
    assert type(later()) is np.ndarray and later().tolist() == [3, 3]
    assert [each.tolist() for each in multiples] == [[0, 0], [2, 2]]


def test_an_error_keeps_its_type_and_its_lines():
    def helper(x):
        if np.any(x < 0):
            raise ValueError("negative", x.min())
        return np.sqrt(x)

    kernel = lw.kernel(lambda x: helper(x) + 1)
    for _ in range(3):
        kernel(np.ones(3))
    with pytest.raises(ValueError) as raised:
        kernel(-np.ones(3))
    assert raised.value.args == ("negative", -1) and type(raised.value.args[1]) is np.float64
    lines = [frame.line for frame in traceback.extract_tb(raised.tb) if frame.filename == __file__]
    assert lines[-2:] == [
        "kernel = lw.kernel(lambda x: helper(x) + 1)",
        'raise ValueError("negative", x.min())',
    ]


def test_a_warning_is_given_in_each_call_from_its_own_line():
    def noisy(x):
        warnings.warn("careful", DeprecationWarning, stacklevel=1)
        return x + 1

    kernel = lw.kernel(noisy)
    for _ in range(3):
        with pytest.warns(DeprecationWarning, match="careful") as caught:
            kernel(np.ones(2))
        assert (caught[0].filename, caught[0].lineno) == (
            __file__,
            noisy.__code__.co_firstlineno + 1,
        )


def test_a_loop_over_single_elements_is_refused():
    def by_hand(x):
        for i in range(len(x)):
            with contextlib.suppress(Exception):
                x[i] = x[i] * 2

    x = np.ones(10**6)
    with pytest.raises(lw.TraceError, match=r"x\[i\] = x\[i\] \* 2\n.*vectorize` or Numba"):
        lw.kernel(by_hand)(x)
    assert (x == 1).all()


def test_strict_refuses_a_library_call_and_explain_names_it():
    def ranked(x):
        return np.sort(x * 2) + 1

    with pytest.raises(lw.TraceError, match=r"numpy\.sort(.|\n)*return np.sort"):
        lw.kernel(strict=True)(ranked)(np.ones(3))
    report = lw.kernel(ranked).explain(np.ones(3))
    assert (report.loops, report.library_calls, report.is_cached) == (2, ("numpy.sort",), True)
    assert "return np.sort(x * 2) + 1" in str(report)


def test_explain_shows_the_line_that_keeps_a_trace_from_being_kept_and_writes_nothing():
    history, x = [], np.ones(3)

    def recorded(x):
        x += 1
        history.insert(0, 1)

    report = lw.kernel(recorded).explain(x)
    assert not report.is_cached and "history.insert(0, 1)" in str(report)
    assert x.tolist() == [1, 1, 1]
