"""Functions and kernels take what a ufunc takes, and refuse bad input before writing."""

import inspect
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import lanewise as lw
from tests.layouts import assert_same_bits

X = np.arange(6, dtype=np.float32)
MASK = X % 2 == 0
ADDS = pytest.mark.parametrize("add", [lw.add, lw.kernel(lambda a, b: a + b)], ids=["op", "kernel"])


@ADDS
@pytest.mark.parametrize(
    "args",
    [
        (1, 2),
        (1.5, 2),
        (True, 2.5),
        ([1, 2], [3.5, 4]),
        ((1, 2), 3),
        (np.float32(1), 2.5),
        (np.int8(1), 2),
        (np.array(1, np.int8), 2),
        (X, [[1], [2]]),
        (X, np.float64(2)),
        (X[:0], 1),
    ],
    ids=repr,
)
def test_lists_and_scalars(add, args):
    for _ in range(2):
        result = add(*args)
        if add is not lw.add and {*map(type, args)} <= {bool, int, float}:
            assert result == sum(args) and type(result) is type(sum(args))  # Python's own.
            continue
        assert type(result) is type(np.add(*args))
        assert_same_bits(result, np.add(*args))


def test_a_replay_sees_new_scalars():
    for scalar in (0.1, 0.2, -0.0, 0.0, 1, 2, True, np.float32(3), np.float64(3), 2**40):
        assert_same_bits(lw.multiply(X, scalar), X * scalar)


@ADDS
def test_out_where_and_dtype(add):
    for _ in range(2):
        out = np.full((2, 6), -1.0)
        assert add(X, 1, out=out, where=MASK) is out
        assert_same_bits(out, np.add(X, 1, out=np.full((2, 6), -1.0), where=MASK))
        assert add(X, 1, out=(out,)) is out
        small = np.full(3, 100, np.int8)
        assert_same_bits(add(small, small, dtype="int32"), np.add(small, small, dtype="int32"))
    assert_same_bits(add(X, 1, where=MASK)[MASK], X[MASK] + 1)


def test_positional_out():
    out = np.empty_like(X)
    for x in (X, X + 1):
        assert lw.negative(x, out) is out
        assert_same_bits(out, -x)


@pytest.mark.parametrize(
    ("b", "keywords", "error", "message"),
    [
        (np.ones(5), {}, ValueError, r"shapes \(6,\) and \(5,\)"),
        (np.ones((2, 6)), {}, ValueError, r"shape \(2, 6\)"),
        (X.astype(complex), {}, TypeError, "argument 2: complex128 is not"),
        (1j, {}, TypeError, "argument 2: complex128 is not"),
        (X.astype(object), {}, TypeError, "argument 2: object is not"),
        (X.astype(str), {}, TypeError, "argument 2: str"),
        (None, {}, TypeError, "argument 2"),
        (X, {"where": X}, TypeError, "must be bool"),
        (X, {"dtype": "int32"}, TypeError, "int32"),
        (X, {"dtype": "f4"}, TypeError, "not an element type"),
    ],
)
def test_bad_input_leaves_out_untouched(b, keywords, error, message):
    out = np.full(6, 7, np.float32)
    with pytest.raises(error, match=message):
        lw.add(X, b, out=out, **keywords)
    assert (out == 7).all()


@ADDS
def test_bad_out(add):
    out = np.zeros(6, np.float32)
    add(X, X, out=out)
    out.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        add(X, 1, out=out)
    with pytest.raises(ValueError, match="read-only"):
        add(X, X, out=out)
    with pytest.raises(TypeError, match="float32 result to a int32"):
        add(X, X, out=np.zeros(6, np.int32))
    with pytest.raises(TypeError, match="must be an array"):
        add(X, X, out=[0] * 6)
    with pytest.raises(ValueError, match="share memory"):
        add(X, X, out=np.lib.stride_tricks.as_strided(np.zeros(1, np.float32), (6,), (0,)))


def test_python_integers_out_of_range():
    small = np.array([-128, 127], np.int8)
    with pytest.raises(OverflowError, match="1000 out of bounds for int8"):
        lw.add(small, 1000)
    assert lw.less(small, 1000).all()
    assert lw.greater(small, -(10**400)).all()


def test_a_scalar_as_a_condition_is_true_unless_zero():
    pick = lw.kernel(lambda x, flag: lw.logical_and(x, flag))
    for flag in (0.5, float("nan"), float("inf"), 256, 0.0):
        assert pick(np.ones(2), flag).tolist() == [bool(flag)] * 2


def test_signatures_are_real():
    assert str(inspect.signature(lw.add)) == "(a, b, *, out=None, where=True, dtype=None)"
    assert_same_bits(lw.subtract(b=1.0, a=X), X - 1)
    with pytest.raises(TypeError, match="add: missing"):
        lw.add(X)


def test_replays_leak_no_references():
    kernel, out = lw.kernel(lambda x: (x + 1, x * 2)), np.empty_like(X)
    watched = X, out, X.dtype
    for repeats in (3, 1000):
        before = list(map(sys.getrefcount, watched))
        for _ in range(repeats):
            kernel(X), lw.negative(X, out=out), lw.negative(1.5)
    assert list(map(sys.getrefcount, watched)) == before


def test_a_fused_call_makes_no_temporaries():
    mish = lw.kernel(lambda x: x * np.tanh(np.log1p(np.exp(x))))
    x = np.ones(2**22, np.float32)
    mish(x[:10])
    tracemalloc.start()
    try:
        mish(x)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert x.nbytes <= peak < x.nbytes + 2**21


def test_import_loads_no_compiler_and_starts_no_thread():
    code = (
        "import os, sys, numpy; before = os.listdir('/proc/self/task'); import lanewise;"
        "assert os.listdir('/proc/self/task') == before;"
        "assert not {'llvmlite', 'torch', 'scipy'} & set(sys.modules)"
    )
    if sys.platform != "linux":
        pytest.skip("counts threads in /proc")
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_replay_stretches_to_new_shapes():
    kernel = lw.kernel(lambda a, b, c: (a * b + c, a > b))
    half = np.array(0.5)
    for shape in [(7,), (8,), (1,), (0,), (100_003,), (2, 3), (5, 1), (300, 301)]:
        a = np.random.default_rng(0).random(shape)
        b = a[::-1].copy()
        for got, expected in zip(kernel(a, b, half), (a * b + 0.5, a > b), strict=True):
            assert_same_bits(got, expected)
        assert_same_bits(lw.negative(a, out=b), -a)
    with pytest.raises(ValueError, match="broadcast"):
        kernel(np.ones(7), np.ones(8), half)
    x = np.arange(1000.0)
    lw.negative(x[:700], out=x[300:])
    assert_same_bits(x[300:], -np.arange(700.0))


def test_a_kernel_that_reads_a_shape_sees_each_new_one():
    kernel = lw.kernel(lambda x: x / len(x) + x.shape[0])
    for n in (4, 4, 8, 16):
        assert_same_bits(kernel(np.ones(n)), np.full(n, 1 / n + n))


@pytest.mark.parametrize("operands", [(np.ones(3), "a", 2), (np.ones(3, "float8_e5m2"), 0, 2)])
def test_a_composite_function_names_itself_in_errors(operands):
    with pytest.raises(TypeError, match=r"^clip: (str32|got float8)"):
        lw.clip(*operands)


def test_clip_promotes_its_three_operands_together():
    x, high = np.arange(4, dtype=np.int8), np.full(4, 2, np.float16)
    np.testing.assert_array_equal(lw.clip(x, 0.5, high), np.clip(x, 0.5, high), strict=True)
