"""A kernel gives what the undecorated function gives, or raises `TraceError`."""

import copy
import math
import pickle
import subprocess
import sys

import cloudpickle
import ml_dtypes
import numpy as np
import pytest

import lanewise as lw
from lanewise.runtime.cpu import compile_loop

BFLOAT16 = ml_dtypes.bfloat16


def floats(*shape, dtype="float32", seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)


def assert_identical(got, expected):
    np.testing.assert_array_equal(got, expected, strict=True)


@lw.kernel
def ripple(x, decay):
    """A damped wave."""
    return np.exp(-decay * x * x) * np.tanh(3 * x)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_fusion_changes_no_bit(dtype):
    x = floats(1000, dtype=dtype)
    assert_identical(ripple(x, 0.3), lw.exp(-0.3 * x * x) * lw.tanh(3 * x))


def test_helpers_loops_and_other_kernels():
    def horner(x, coefficients):
        y = np.zeros_like(x)
        for c in coefficients:
            y = y * x + c
        return y

    x, inner = floats(50), lw.kernel(horner)
    outer = lw.kernel(lambda x: inner(x, (1, 2, 3)) - horner(x, [0.5, 4]))
    assert_identical(outer(x), horner(x, (1, 2, 3)) - horner(x, [0.5, 4]))


def test_results_keep_their_structure_and_shapes():
    def several(a, b):
        return {"sum": a + b, "pair": (a * 2, None), "count": a.ndim, "same": b}

    a, b = floats(3, 1), floats(4)
    result = lw.kernel(several)(a, b)
    assert_identical(result["sum"], a + b)
    assert_identical(result["pair"][0], a * 2)
    assert (result["pair"][1], result["count"]) == (None, 2)
    assert result["same"] is b


def test_as_many_operands_as_numpy_takes():
    arrays = [floats(5, seed=i) for i in range(64)]
    assert_identical(lw.kernel(lambda *xs: sum(xs))(*arrays), sum(arrays))


def test_no_implicit_fma():
    x = np.full(20, 0.1, "float32")
    assert not lw.kernel(lambda x, y: x * x - y * y)(x, x.copy()).any()
    assert lw.kernel(lambda x, y: lw.fma(x, x, -(y * y)))(x, x.copy()).all()


def test_python_scalars_are_not_narrowed_early():
    one = np.ones(3, "float32")
    assert_identical(
        lw.kernel(lambda x, beta: (1 - beta) * x)(one, 1 - 1e-8), (1 - (1 - 1e-8)) * one
    )
    assert_identical(lw.kernel(lambda x, t: x / math.sqrt(t))(one, 7), one / math.sqrt(7))


def test_new_values_and_shapes_compile_nothing():
    axpy = lw.kernel(lambda a, x, n: a * x + n)
    axpy(0.25, floats(100), 1000)
    compiled = compile_loop.cache_info().misses
    for i in range(1, 20):
        x = floats(100 + i)
        assert_identical(axpy(i / 7, x, i), i / 7 * x + i)
    assert compile_loop.cache_info().misses == compiled


def test_scalars_may_change_the_graph():
    def power(x, n, negate=False):
        y = x
        for _ in range(n - 1):
            y = y * x
        return -y if negate else y

    x, kernel = floats(9), lw.kernel(power)
    for n, negate in [(2, False), (3, False), (3, True), (2, False)] * 2:
        assert_identical(kernel(x, n, negate=negate), power(x, n, negate))


def test_other_arguments_in_any_position():
    def configured(mode, bias, x, dtype, flag):
        y = x.astype(dtype) if bias is None else x + bias
        return abs(y) if mode == "abs" and flag else -y

    x, kernel = floats(9), lw.kernel(configured)
    for args in [("abs", None, x, np.float64, True), ("neg", 2, x, "int8", False)] * 3:
        assert_identical(kernel(*args), configured(*args))


def test_equal_arguments_of_different_types_are_told_apart():
    n, kernel = np.arange(3, dtype="int8"), lw.kernel(lambda x, c: x + c)
    for c in [1, 1.0, True, np.float32(1), np.int32(1)] * 3:
        assert_identical(kernel(n, c), n + c)


def test_isinstance_sees_an_array():
    def either(x):
        return x + 1 if isinstance(x, np.ndarray) and not np.isscalar(x) else x - 1

    assert_identical(lw.kernel(either)(floats(3)), either(floats(3)))


def adam(p, g, m, v, step, lr=1e-3, beta1=0.9, beta2=0.999, eps=1e-8):
    m *= beta1
    m += (1 - beta1) * g
    v *= beta2
    v += (1 - beta2) * g**2
    p -= lr * (m / (1 - beta1**step)) / (np.sqrt(v / (1 - beta2**step)) + eps)


def test_adam_step_is_one_loop_with_numpys_bits():
    kernel = lw.kernel(adam)
    ours, theirs = ([floats(999), np.zeros(999, "f4"), np.zeros(999, "f4")] for _ in range(2))
    for step in range(1, 6):
        g = floats(999, seed=step)
        assert kernel(ours[0], g, *ours[1:], step) is None
        adam(theirs[0], g, *theirs[1:], step)
    assert_identical(ours, theirs)
    assert kernel.inspect(ours[0], g, *ours[1:], 6, form="llvm").count("@loop(") == 1


def test_an_update_keeps_the_type_and_shows_through_aliases():
    def step(p, g):
        alias = p
        alias -= 0.1 * g
        return p * 2

    ours, theirs, g = floats(9), floats(9), floats(9, dtype="float64", seed=1)
    assert_identical(lw.kernel(step)(ours, g), step(theirs, g))
    assert_identical(ours, theirs)


@pytest.mark.parametrize(
    "make",
    [
        *(np.zeros_like, np.copy, copy.copy, np.negative),
        *(lambda z: z.astype("f4"), lambda z: np.where(z, z, 1), lambda z: z.sum().copy()),
    ],
)
def test_a_0_d_array_is_updated_but_a_scalar_is_replaced(make):
    def update(z):
        total = alias = make(z)
        total += 1
        return alias

    assert lw.kernel(update)(np.array(2.0)) == update(np.array(2.0))


def test_an_update_that_numpy_refuses_is_refused():
    def halve(n):
        n *= 0.5

    n = np.arange(3)
    with pytest.raises(TypeError, match="Cannot cast"):
        lw.kernel(halve)(n)
    assert n.tolist() == [0, 1, 2]


def test_power_shortcuts_are_numpys():
    x = np.array([-0.0, -np.inf, 2, 1e-20], "float32")
    with np.errstate(all="ignore"):
        expected = np.square(x), np.sqrt(x), 1 / x
    got = lw.kernel(lambda x: (x**2, x**0.5, x**-1))(x)
    assert_identical(got, expected)
    assert np.signbit(got[1][0])


def test_16_bit_floats_are_rounded_once():
    x = floats(500).astype(BFLOAT16)
    wide = x.astype("float32")
    assert_identical(
        lw.kernel(lambda x: x * 0.1 + x * x)(x), (wide * 0.1 + wide * wide).astype(BFLOAT16)
    )


def test_a_cast_is_never_dropped():
    x = np.array([1.001], "float32")
    assert lw.kernel(lambda x: x.astype(BFLOAT16).astype("float32"))(x) == 1
    one = np.ones(1, BFLOAT16)
    for copies in (True, False):
        assert lw.kernel(lambda x, c: (x + 0.001).astype(BFLOAT16, copy=c) - x)(one, copies) == 0


def test_a_compared_scalar_is_rounded_first():
    x = np.array([0.1], "float16")
    assert lw.kernel(lambda x: x == 0.1)(x).all()


WEIGHTS = np.ones(3)


@pytest.mark.parametrize(
    ("operand", "error", "words"),
    [
        (np.ones(4), ValueError, ["(3,)", "(4,)"]),
        (np.ones(3, complex), TypeError, ["argument 2", "complex128", "float32"]),
        (np.array([1, None, 2]), TypeError, ["argument 2", "object"]),
        (np.array(["a", "b", "c"]), TypeError, ["argument 2", "str"]),
        (np.ones(3, "datetime64[s]"), TypeError, ["argument 2", "datetime64"]),
        (1j, TypeError, ["argument 2", "complex"]),
        (None, TypeError, ["argument 2"]),
    ],
)
def test_bad_operands_leave_out_untouched(operand, error, words):
    out = np.full(3, 7.0)
    with pytest.raises(error) as raised:
        lw.add(np.ones(3), operand, out=out)
    assert all(word in str(raised.value) for word in words), raised.value
    assert (out == 7).all()


@pytest.mark.parametrize(
    ("out", "error", "words"),
    [
        (np.full(4, 7.0), ValueError, r"ripple.*\(3,\).*\(4,\)"),
        (np.full(3, 7), TypeError, "ripple.*float64.*int64"),
        (np.broadcast_to(np.full(3, 7.0), 3), ValueError, "ripple.*read-only"),
        ([7.0] * 3, TypeError, "ripple.*list"),
    ],
)
def test_bad_out(out, error, words):
    with pytest.raises(error, match=words):
        ripple(np.ones(3), 0.5, out=out)
    assert set(out) == {7}


def test_from_index():
    assert_identical(
        lw.from_index(lambda i, j: 10 * i + j, (3, 5)), np.add.outer([0, 10, 20], range(5))
    )
    assert_identical(lw.from_index(lambda i: i / 4, 100), np.arange(100) / 4)
    assert_identical(lw.from_index(lambda i, j: 1.5, (0, 2)), np.empty((0, 2)))
    weighted = lw.kernel(lambda x: x * lw.from_index(lambda i: i, x.shape))
    assert_identical(weighted(np.ones(4)), np.arange(4.0))
    with pytest.raises(ValueError, match="negative"):
        lw.from_index(lambda i: i, -1)


@pytest.mark.parametrize(
    ("form", "text"), [("graph", "= tanh("), ("llvm", "fmul <"), ("asm", "mul"), ("ptx", ".entry")]
)
def test_inspect(form, text):
    x = floats(64)
    assert text in ripple.inspect(x, 0.5, form=form)
    assert lw.tanh.inspect(x, form=form)


def test_check_nans_names_the_function_the_index_and_the_inputs():
    root, x, out = (
        lw.kernel(lambda a, b: np.sqrt(a - b)),
        np.array([[5, np.nan], [3, 1]]),
        np.zeros((2, 2)),
    )
    for _ in range(3):
        root(x, 2.0)
    with lw.check_nans():
        assert np.isnan(root(x, 0.0)[0, 1])
        with pytest.raises(FloatingPointError, match=r"<lambda>.*\(1, 1\).*1\.0, 2\.0"):
            root(x, 2.0, out=out)
        with pytest.raises(FloatingPointError, match="log"):
            lw.log(-x)
    assert not out.any()
    assert np.isnan(root(x, 2.0)[1, 1])


NAN, INF = np.nan, np.inf


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: lw.sum(np.array([[NAN, 1], [INF, -INF]]), axis=1), r"sum .* \(1,\)"),
        (lambda: lw.cumsum(np.array([INF, -INF, NAN])), r"cumsum .* \(1,\)"),
        (lambda: lw.softmax(np.array([-INF, -INF])), r"softmax .* inputs \(-inf\)"),
        (lambda: lw.sqrt(-np.ones(2), out=np.full(2, NAN), where=[False, True]), r"\(1,\)"),
    ],
)
def test_check_nans_is_not_misled_by_a_nan_elsewhere(call, words):
    with lw.check_nans(), pytest.raises(FloatingPointError, match=words):
        call()


def test_dtype_converts_bools_that_stand_alone():
    mask = np.array([True, False])
    assert_identical(lw.kernel(lambda a, b: a + b)(mask, mask, dtype="int8"), np.int8([2, 0]))


@pytest.mark.parametrize("keyword", ["out", "where"])
def test_a_keyword_of_the_wrong_shape_is_named(keyword):
    with pytest.raises(ValueError, match=f"isnan: `{keyword}`"):
        lw.isnan(np.ones(3), **{keyword: np.ones(2, bool)})


def test_a_kernel_keeps_its_name_and_docstring():
    assert (ripple.__name__, ripple.__doc__) == ("ripple", "A damped wave.")


def test_pickling():
    x = floats(9)
    assert pickle.loads(pickle.dumps(lw.exp)) is lw.exp
    for twin in (pickle.loads(pickle.dumps(ripple)), copy.deepcopy(ripple)):
        assert_identical(twin(x, 0.5), ripple(x, 0.5))


def test_cloudpickle_carries_kernels_from_main():
    script = """
import sys, cloudpickle, numpy as np, lanewise as lw
SHIFT = 1
@lw.kernel
def shifted(x):
    return x + SHIFT
def scaled(a):
    return lw.kernel(lambda x: a * shifted(x))
for _ in range(3):
    shifted(np.ones(2))
sys.stdout.buffer.write(cloudpickle.dumps((shifted, scaled(3))))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    shifted, scaled = cloudpickle.loads(done.stdout)
    assert (shifted(np.ones(1)), scaled(np.ones(1))) == (2, 6)
