"""Updates reach what they would without the decorator, and each effect happens once a call."""

import builtins
import collections
import functools
import gc
import pickle
import signal
import sys
import threading
import time
import weakref
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest
from scipy import special

import lanewise as lw
from tests.kernels.undecorated import assert_alike, assert_like_undecorated

SHARED = np.zeros(4)


def centre(x):
    y = x.ravel()
    y -= y.mean()
    return y


@pytest.mark.parametrize("view", [lambda t: t[:, 1], lambda t: t[1], lambda t: t.T, lambda t: t])
def test_ravel_copies_exactly_where_numpy_does(view):
    assert_like_undecorated(
        lambda table: centre(view(table)), lambda: (np.arange(12.0).reshape(3, 4),)
    )
    assert_like_undecorated(centre, lambda: (view(np.arange(12.0).reshape(3, 4)),))


def nan_where_negative(x):
    x[x < 0] = np.nan


def update_then_fail(x):
    x += 1
    raise KeyError


def raising_division(x):
    with np.errstate(divide="raise"):
        return 1 / x


@pytest.mark.parametrize(
    "function",
    [
        nan_where_negative,
        update_then_fail,
        raising_division,
        lambda x: x.fill(300),
        lambda x: np.full_like(x, 300),
        lambda x: x**-1,
        lambda x: 2 ** (x - 1),
        lambda x: x[x + 3],
        lambda x: x[x > 9].max(),
        lambda x: x.reshape(2, 2),
    ],
)
def test_an_error_of_numpys_is_not_lost(function):
    assert_like_undecorated(function, lambda: (np.arange(3, dtype="int8"),), is_cached=None)
    with pytest.raises((ValueError, ArithmeticError, LookupError)):
        lw.kernel(function)(np.arange(3, dtype="int8"))


def test_an_error_that_depends_on_values_comes_in_a_later_call():
    kernel = lw.kernel(lambda table, i: table[i] * 2**i)
    for _ in range(3):
        assert kernel(np.arange(3), np.array([0, 2])).tolist() == [0, 8]
    with pytest.raises(IndexError):
        kernel(np.arange(3), np.array([0, 3]))
    with pytest.raises(ValueError, match="negative integer powers"):
        kernel(np.arange(3), np.array([0, -1]))


def test_a_16_bit_update_is_rounded_before_it_is_read_again():
    @lw.kernel
    def kahan(p, c, u):
        c += u
        old = p.copy()
        p += c
        c += old - p

    p, c, u = (np.full(4, value, ml_dtypes.bfloat16) for value in (1, 0, 0.001))
    for _ in range(1000):
        kahan(p, c, u)
    assert p.tolist() == [2] * 4


def test_a_test_sees_the_rounded_16_bit_value():
    assert lw.kernel(lambda g: np.isinf(g * 4))(np.full(2, 60_000, "float16")).all()


def test_a_number_is_rebound_and_never_updated():
    def cube(x):
        y = x
        y *= x
        y *= x
        return y

    assert lw.grad(cube)(2.0) == 12
    assert lw.kernel(lambda n: n * n)(10**10) == 10**20


def shift(a, b):
    a += 1
    return b * 2


@pytest.mark.parametrize("dtype", ["<f8", ">f8"])
def test_arguments_may_share_memory_in_any_call(dtype):
    def arrays(pick):
        return lambda: pick(np.arange(8, dtype=dtype))

    picks = [lambda x: (x[:4], x[4:]), lambda x: (x, x), lambda x: (x[:4], x[1:5])]
    picks += [lambda x: (x[::2], x[1::2]), lambda x: (x[:4], x[:4])]
    assert_like_undecorated(shift, *map(arrays, picks), is_cached=None)


def test_an_argument_that_is_also_a_global():
    def both(x):
        x += 1
        return SHARED * 2

    kernel = lw.kernel(both)
    for x in (np.zeros(4), np.zeros(4), SHARED, SHARED[:], SHARED, np.zeros(4)):
        assert kernel(x).tolist() == (SHARED * 2).tolist()
    assert SHARED.tolist() == [3] * 4


def test_an_array_that_the_body_changes_between_two_uses():
    def difference(x):
        p = np.ones(10_000)
        a, old = np.sin(x * p), p[0]
        p[0] += 0.5
        b = np.sin(x * p)
        p[0] = old
        return b - a

    assert_like_undecorated(difference, lambda: (np.ones(10_000),))


@pytest.mark.parametrize("n", [4, 100_000])
@pytest.mark.parametrize(
    "write", [lambda w: w.fill(2), lambda w: w[1:2].fill(7), np.random.default_rng(1).shuffle]
)
def test_a_captured_array_is_read_before_a_later_write(write, n):
    weights = np.arange(n, dtype="float64")

    @lw.kernel
    def late(x):
        y = x * weights
        write(weights)
        return y

    for _ in range(3):
        before = weights.copy()
        np.testing.assert_array_equal(late(np.ones(n)), before)
    assert not np.array_equal(weights, np.arange(n))


def test_what_is_stored_outside_is_real_and_stays_linked():
    def step(state):
        state["m"] = state["m"] * 2
        state["m"] += 1
        state["log"].append({"sum": state["m"].sum()})

    assert_like_undecorated(step, lambda: ({"m": np.ones(3), "log": []},))


class Momentum:
    __slots__ = ("__dict__", "steps")
    rate = 0.5

    def __init__(self):
        self.steps, self.velocity, self.losses = 0, np.zeros(3), []

    def step(self, gradient):
        self.steps += 1
        self.rate *= 0.9
        self.velocity = 0.9 * self.velocity + gradient / self.steps
        self.losses.append(float(gradient.sum()))
        return self.velocity * self.rate


def test_a_method_that_updates_its_object_is_traced_once_its_numbers_have_varied(traces):
    ours, theirs, step = Momentum(), Momentum(), lw.kernel(Momentum.step)
    for gradient in np.random.default_rng(0).normal(size=(20, 3)):
        assert_alike(step(ours, gradient), theirs.step(gradient))
        assert_alike((ours.steps, vars(ours)), (theirs.steps, vars(theirs)))
    assert len(traces) <= 3


def test_a_store_is_seen_through_an_alias_that_the_first_call_did_not_have():
    def through_dicts(a, b):
        a["x"] = a["x"] + 1
        return b["x"] * 2, len(b)

    def through_lists(a, b):
        a.append(np.ones(2))
        return len(b)

    def twice(make):
        return (lambda: (make(), make())), (lambda: (make(),) * 2)

    assert_like_undecorated(through_dicts, *twice(lambda: {"x": np.ones(2)}))
    assert_like_undecorated(through_lists, *twice(list))


MODE = "plain"


def test_a_global_or_a_cell_that_is_set_for_a_while_keeps_the_trace():
    calls = 0

    def scaled(x):
        return x * (2 if MODE == "double" else 1)

    def doubling(x):
        global MODE
        nonlocal calls
        calls += 1
        before, MODE = MODE, "double"
        try:
            return scaled(x)
        finally:
            MODE = before

    assert_like_undecorated(doubling, lambda: (np.ones(2),))
    assert (MODE, calls) == ("plain", 6)


def test_a_memoised_function_and_a_copy_see_a_setting_that_is_changed_for_a_while():
    settings, mode = {"gain": 1}, functools.cache(lambda key: MODE)

    def changed(x, key):
        global MODE
        before, MODE = MODE, "double"
        length = len(mode(key))
        MODE = before
        old, settings["gain"] = settings["gain"], 3
        y = x * length * settings.copy()["gain"] * collections.Counter("aab")["a"]
        settings["gain"] = old
        return y

    kernel = lw.kernel(changed)
    assert [kernel(np.ones(1), key)[0] for key in range(4)] == [36] * 4
    assert kernel.explain(np.ones(1), 0).is_cached and (MODE, settings) == ("plain", {"gain": 1})


def test_untraced_code_sees_a_store_and_an_error_keeps_it():
    def shown(state, x):
        state["y"] = x * 2
        return pickle.loads(pickle.dumps(state))["y"]

    def failing(state, x):
        state["y"] = x * 2
        return x + np.ones(3)

    assert_like_undecorated(shown, lambda: ({}, np.ones(2)), is_cached=None)
    assert_like_undecorated(failing, lambda: ({}, np.ones(3)), lambda: ({}, np.ones(2)))


def test_a_returned_view_shares_the_arguments_memory():
    x, kernel = np.arange(6.0).reshape(2, 3), lw.kernel(lambda x: (x.T, x[0, 1:], x))
    for _ in range(3):
        transposed, part, same = kernel(x)
        assert transposed.base is x.base and np.shares_memory(part, x) and same is x


def test_a_returned_constant_is_new_in_each_call():
    kernel = lw.kernel(lambda x: (np.eye(2), [1], np.zeros(1000)))
    for _ in range(3):
        identity, items, zeros = kernel(SHARED)
        assert identity.sum() == 2 and items == [1] and not zeros.any()
        identity += 1
        zeros += 1
        items.append(2)


def test_values_that_compare_equal_are_told_apart():
    kernel = lw.kernel(lambda x, step: x * (step / np.timedelta64(1, "s")))
    for unit, seconds in [("h", 3600), ("h", 3600), ("m", 60)]:
        assert kernel(np.ones(1), np.timedelta64(1, unit)) == seconds
    is_missing = lw.kernel(lambda x, missing: x * (missing is np.nan))
    for missing, answer in [(np.nan, 1), (np.nan, 1), (float("nan"), 0), (1.0, 0), (np.nan, 1)]:
        assert is_missing(np.ones(1), missing) == answer


class Noise(NamedTuple):
    size: float

    def __call__(self):
        return np.random.normal() * self.size


class Key:
    gain = 1.0


def test_nothing_is_taken_for_pure(monkeypatch):
    noise, key, x = Noise(1.0), Key(), np.ones(1)
    table = {key: 2.0}
    drawn = lw.kernel(lambda x: x + noise())
    assert len({drawn(x)[0] for _ in range(4)}) == 4
    keyed = lw.kernel(lambda x: sum(x * k.gain * v for k, v in table.items()) * round(2.2))
    assert [keyed(x)[0] for _ in range(3)] == [4, 4, 4]
    key.gain = 3.0
    assert keyed(x) == 12
    with monkeypatch.context() as patch:
        patch.setattr(builtins, "round", lambda number: 1)
        assert keyed(x) == 6
    now = lw.kernel(lambda x: np.datetime64("now").astype("int64") * x)
    first = max(now(x)[0] for _ in range(3))
    time.sleep(1.1)
    assert now(x)[0] > first


def test_an_effect_happens_once_even_if_a_later_guard_fails(capsys, traces):
    rng, twin = np.random.default_rng(0), np.random.default_rng(0)

    def sampled(x, rng):
        print("drawing")
        y = x + rng.normal(size=x.shape)
        return y if y.sum() > 0 else y * rng.uniform()

    kernel = lw.kernel(sampled)
    for _ in range(20):
        np.testing.assert_allclose(kernel(np.zeros(3), rng), sampled(np.zeros(3), twin))
    assert capsys.readouterr().out == "drawing\n" * 40
    assert len(traces) == 2


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
def test_an_error_from_a_signal_handler_is_neither_lost_nor_followed_by_a_second_run():
    class Walker:
        @lw.kernel
        def step(self, p):
            p += np.cos(np.sort(p[:50_000])[0] * 0)

    def interrupt(*_):
        raise ValueError("from the handler")

    walker, p = Walker(), np.zeros(2_000_000)
    walker.step(p), walker.step(p)
    previous = signal.signal(signal.SIGALRM, interrupt)
    try:
        for delay in np.linspace(1e-4, 3e-3, 20):
            p[:], calls = 0, 0
            with pytest.raises(ValueError, match="from the handler"):
                signal.setitimer(signal.ITIMER_REAL, delay)
                while calls < 10_000:
                    calls += 1
                    walker.step(p)
            assert p.max() <= calls
    finally:
        signal.signal(signal.SIGALRM, previous)


def test_a_gradient_is_never_dropped_at_a_library_call():
    x = np.array([0.3, 0.1, 0.2])
    for function in (
        lambda x: np.sort(x) * x,
        lambda x: x * np.median(x),
        lambda x: special.hyp2f1(1, 1, 2, x) + x,
        lambda x: np.fft.ifft(np.fft.fft(x)).real * x,
        lambda x: x * sum(x.tolist()),
    ):
        with pytest.raises(lw.TraceError, match="cannot differentiate"):
            lw.grad(function)(x)
    np.testing.assert_allclose(lw.grad(lambda x: x * float(x.sum()))(x), 2 * x.sum())
    np.testing.assert_allclose(lw.grad(lambda x: x * x if x.sum() > 0 else x)(x), 2 * x)
    np.testing.assert_allclose(lw.grad(lambda x: x * np.median(lw.stop_gradient(x)))(x), 0.2)


def test_an_optimisers_closure_fuses_its_captured_data(traces):
    data = np.linspace(0, 1, 100)
    loss = lw.kernel(lambda a: np.sum(np.exp(a * data)), strict=True)
    for a in np.linspace(0, 1, 10).tolist():
        assert loss(a) == pytest.approx(np.exp(a * data).sum(), rel=1e-14)
    assert len(traces) == 2 and loss.explain(0.5).loops == 1


def test_a_new_length_needs_no_new_trace_unless_the_body_reads_it(traces):
    centred = lw.kernel(lambda x, w: (x - x.mean(0)) * w + np.ones_like(w).sum())
    for rows, columns in [(5, 3), (7, 4), (100, 2), (3, 3)]:
        x, w = (
            np.random.default_rng(0).normal(size=(rows, columns)),
            np.arange(columns, dtype=float),
        )
        np.testing.assert_allclose(centred(x, w), centred.__wrapped__(x, w))
    assert len(traces) == 1


def test_reading_one_shape_leaves_other_lengths_free(traces):
    def tail(x, y):
        return np.sort(x[x > 0]) / len(x) + x[1:].sum(), np.zeros(len(x) - 3) + 1, y * 2

    kernel, rng = lw.kernel(tail), np.random.default_rng(0)
    for length in (97, 5, 99, 20, 97, 6, 7, 8):
        x, y = rng.normal(size=100), np.ones(length)
        assert_alike(kernel(x, y), tail(x, y))
    assert len(traces) <= 3


class Run:
    def __init__(self):
        self.gain = np.ones(3)


def test_a_trace_keeps_no_object_and_no_array_alive():
    holder = {}
    kernel = lw.kernel(lambda x: x * holder["run"].gain)
    gc.disable()
    try:
        for _ in range(3):
            holder["run"], x = Run(), np.ones(3)
            references = [weakref.ref(each) for each in (holder["run"], holder["run"].gain, x)]
            references.append(weakref.ref(kernel(x)))
            del holder["run"], x
            assert [each() is None for each in references] == [True] * 4
    finally:
        gc.enable()


def test_a_dropped_kernel_frees_its_closure_at_once():
    def make():
        table = np.ones(1000)
        kernel = lw.kernel(lambda x: x * table)
        kernel(table), kernel(table), kernel.backward(table, table)
        return weakref.ref(table)

    gc.disable()
    try:
        assert make()() is None
    finally:
        gc.enable()


@lw.kernel
def doubled(x):
    return x * 2


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
def test_kernels_pickle_twice_in_every_protocol(protocol):
    for kernel in (doubled, lw.square, lw.grad(lw.square)):
        for _ in range(2):
            kernel = pickle.loads(pickle.dumps(kernel, protocol))
        assert kernel(np.array([2.0])) == 4


def test_a_profiler_that_holds_frames_causes_no_error():
    frames, done = [], threading.Event()

    def sample():
        while not done.wait(1e-4):
            frames.append(sys._current_frames())

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        for n in range(100):
            assert lw.kernel(lambda x, n=n: x * n + x)(np.ones(2))[0] == n + 1
    finally:
        done.set()
        sampler.join()


def test_a_refused_call_stores_nothing():
    class Model:
        @lw.kernel(strict=True)
        def forward(self, x):
            self.last = x * 2
            return np.sort(x)

    model = Model()
    with pytest.raises(lw.TraceError):
        model.forward(np.ones(2))
    assert vars(model) == {}
