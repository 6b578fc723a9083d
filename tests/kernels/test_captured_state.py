"""A kernel never goes stale. Each is called until it is replayed, and only then disturbed."""

import enum
import functools
import random
import sys
import types
from typing import NamedTuple

import numpy as np
import pytest

import lanewise as lw

X = np.arange(1, 5, dtype="float32")
SCALE = 500
TABLE = (1.0, (2.0, 3.0))
settings = types.ModuleType("settings")
settings.scale = 2.0


def assert_follows(function, change, *args):
    kernel, args = lw.kernel(function), args or (X,)
    for _ in range(3):
        before = kernel(*args)
    np.testing.assert_array_equal(before, function(*args))
    change()
    for _ in range(3):
        np.testing.assert_array_equal(kernel(*args), function(*args))
    assert not np.array_equal(before, function(*args))


@pytest.fixture
def rebind(monkeypatch):
    return lambda name, value: lambda: monkeypatch.setitem(globals(), name, value)


def scaled(x):
    return x * SCALE


@pytest.mark.parametrize(
    "function",
    [
        scaled,
        lambda x: scaled(x) + 1,
        lambda x: lw.kernel(scaled)(x),
        lambda x, inner=lw.kernel(scaled): inner(x),  # noqa: B008
        lambda x: sum(x * SCALE for _ in range(2)),
        lambda x: (lambda: x * SCALE)(),
        lambda x: x * globals()["SCALE"],
        lambda x: x * sys.modules[__name__].SCALE,
        lambda x: x + 1 if SCALE > 600 else x * 1,
        functools.partial(lambda helper, x: helper(x), scaled),
    ],
)
def test_global(function, rebind):
    assert_follows(function, rebind("SCALE", 1000))


def test_global_that_changes_type(rebind):
    assert_follows(scaled, rebind("SCALE", np.arange(4.0)))


def test_negative_zero_is_a_change(rebind):
    rebind("SCALE", 0.0)()
    assert_follows(lambda x: np.signbit(x * SCALE), rebind("SCALE", -0.0))


def test_tuple_helper_and_builtin(rebind):
    assert_follows(lambda x: x * TABLE[1][0], rebind("TABLE", (1.0, (5.0,))))
    assert_follows(lambda x: scaled(x), rebind("scaled", np.negative))
    assert_follows(lambda x: abs(x), rebind("abs", np.square))


def test_module_attribute(monkeypatch):
    assert_follows(lambda x: x * settings.scale, lambda: monkeypatch.setattr(settings, "scale", 3))
    assert_follows(lambda x, m=settings: x * m.scale, lambda: setattr(settings, "scale", 4))


def test_closure_variable():
    scale = 2.0

    def change():
        nonlocal scale
        scale = 3.0

    assert_follows(lambda x: x * scale, change)


def test_what_a_function_carries():
    def helper(x, a=1.0, *, b=1.0):
        return x * a * b

    inner, bound = lw.kernel(helper), functools.partial(helper, b=2.0)
    helper.scale = inner.scale = 1.0
    assert_follows(lambda x: helper(x), lambda: setattr(helper, "__defaults__", (2.0,)))
    assert_follows(lambda x: helper(x), lambda: helper.__kwdefaults__.update(b=2.0))
    assert_follows(lambda x: helper(x), lambda: setattr(helper, "__kwdefaults__", {"b": 3.0}))
    assert_follows(lambda x: bound(x), lambda: bound.keywords.update(b=5.0))
    assert_follows(lambda x: bound(x), lambda: bound.keywords.update(a=7.0))
    assert_follows(lambda x: x * [helper][0].scale, lambda: setattr(helper, "scale", 2.0))
    assert_follows(lambda x: x * inner.scale, lambda: setattr(inner, "scale", 2.0))
    assert_follows(lambda x: helper(x), lambda: setattr(helper, "__code__", reloaded.__code__))


def reloaded(x, a, *, b):
    return x + a + b


def test_containers_and_objects():
    config, weights, state = {"scale": 2}, [1.0, 2.0, 3.0, 4.0], types.SimpleNamespace(scale=2)
    assert_follows(lambda x: x * config["scale"], lambda: config.update(scale=3))
    assert_follows(lambda x: x * weights, weights.reverse)
    assert_follows(lambda x, w: x * w[0], weights.reverse, X, weights)
    assert_follows(lambda x, s: x * s.scale, lambda: setattr(state, "scale", 3), X, state)


class Settings:
    scale = 2.0

    @property
    def noise(self):
        return random.random()


def test_attributes_of_a_captured_object(monkeypatch):
    own = Settings()
    assert lw.kernel(lambda x: x * own.scale * Settings.scale).explain(X).is_cached
    noisy = lw.kernel(lambda x: x * own.noise)
    assert len({noisy(X)[0] for _ in range(4)}) == 4
    assert_follows(lambda x: x * own.scale, lambda: monkeypatch.setattr(Settings, "scale", 3.0))
    assert_follows(lambda x: x * own.scale, lambda: setattr(own, "scale", 4.0))
    assert_follows(lambda x: x * own.scale, lambda: delattr(own, "scale"))


class Temperature(float):
    factor = 1


class Mode(enum.IntEnum):
    ON = 1

    def scale(self):
        return SCALE


class Pair(NamedTuple):
    a: float
    b: float

    def scale(self):
        return self.a * SCALE


def test_values_that_only_look_immutable(rebind):
    t, pair = Temperature(2), Pair(1.0, 2.0)
    assert_follows(lambda x: x * t.factor, lambda: setattr(t, "factor", 2))
    assert_follows(lambda x, t: x * t.factor, lambda: setattr(t, "factor", 3), X, t)
    assert_follows(lambda x, mode: x * mode.scale(), rebind("SCALE", 1), X, Mode.ON)
    assert_follows(lambda x: x * pair.scale(), rebind("SCALE", 2))
    assert_follows(lambda x, p: x * p.scale(), rebind("SCALE", 3), X, pair)
    assert_follows(lambda p: p.scale(), rebind("SCALE", 4), Pair(X, X))
    read = np.frompyfunc(lambda _: SCALE, 1, 1)
    assert_follows(lambda x: x * read(0), rebind("SCALE", 5))


def test_method():
    class Layer:
        scale = 2.0

        @lw.kernel
        def forward(self, x):
            return x * self.scale

    layer = Layer()
    for layer.scale in (2.0, 2.0, 3.0, X):
        np.testing.assert_array_equal(layer.forward(X), X * layer.scale)


def test_captured_array_is_an_operand():
    weights = np.ones(4)
    assert_follows(lambda x: x * weights, lambda: weights.fill(2))
    assert_follows(lambda x: x * float(weights[0]), lambda: weights.fill(3))


@pytest.mark.parametrize("draw", [np.random.default_rng(0).normal, np.random.rand, random.random])
def test_random_draws_are_fresh(draw):
    noisy = lw.kernel(lambda x: x + draw())
    assert len({noisy(np.zeros(1)).item() for _ in range(5)}) == 5


def test_side_effects_happen_on_every_call():
    calls, log = 0, []

    @lw.kernel
    def counted(x):
        nonlocal calls
        calls += 1
        return x + 1

    logged = lw.kernel(lambda x: log.append(1) or x + 1)
    for _ in range(4):
        logged(counted(X))
    assert calls == len(log) == 4


def test_a_list_is_read_when_it_is_used():
    def twice(x):
        weights = [1.0, 2.0, 3.0, 4.0]
        y = x * weights
        weights.reverse()
        return y + x * weights

    np.testing.assert_array_equal(lw.kernel(twice)(X), twice(X))


def test_ordinary_numpy_code_is_traced_once():
    def ordinary(x, eps=1e-6):
        y = np.where(x > 0, scaled(x), np.clip(x, -np.pi, TABLE[0]))
        return lw.exp(y.astype(np.float32)) / np.linalg.norm(x) + max(eps, settings.scale)

    assert lw.kernel(ordinary).explain(X).is_cached
