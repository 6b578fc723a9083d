"""`backward`, `grad` and `value_and_grad` on NumPy arrays."""

import gc
import pickle

import ml_dtypes
import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lanewise as lw
from lanewise.ops.definition import Op
from lanewise.ops.signatures import as_given
from lanewise.types.element import FLOAT64
from lanewise.types.promotion import ARRAY, NUMPY_PROMOTION, OperandType


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@lw.kernel
def ripple(x, decay):
    return np.exp(-decay * x * x) * np.tanh(3 * x)


def exact_ripple(x, decay):
    return mpmath.exp(-decay * x * x) * mpmath.tanh(3 * x)


def differences(f, inputs, position, step=1e-6):
    """The gradient of the sum of NumPy code `f`, by central differences."""
    gradient = np.zeros_like(inputs[position])
    for index in np.ndindex(gradient.shape):
        for sign in (1, -1):
            moved = [x.copy() for x in inputs]
            moved[position][index] += sign * step
            gradient[index] += sign * np.sum(f(*moved)) / (2 * step)
    return gradient


def gives_a_float(op):
    if op.operation.signature is as_given:  # Its caller chooses the types.
        return op.operation.derivatives is not None
    floats = [OperandType(FLOAT64, ARRAY)] * op.arity
    options = dict(op.operation.lowering.__kwdefaults__ or {})
    try:
        return op.operation.signature(NUMPY_PROMOTION, floats, options)[1].is_float
    except (TypeError, KeyError):  # It takes only integers, or an option chooses its type.
        return False


def test_every_float_operation_has_a_rule_for_each_operand():
    # The private ones too, which are in no table.
    ours = [x for x in gc.get_objects() if type(x) is Op and x.body.__module__[:9] == "lanewise."]
    operations = list(filter(gives_a_float, ours))
    assert lw.exp.definition in operations and len(operations) > 60
    assert [op for op in operations if len(op.operation.derivatives or ()) != op.arity] == []


@pytest.mark.parametrize("order", [1, 2, 3])
def test_gradients_nest(order):
    x, derivative = np.linspace(-2, 2, 8), ripple
    for _ in range(order):
        derivative = lw.grad(derivative)
    expected = [float(mpmath.diff(lambda t: exact_ripple(t, 0.5), t, order)) for t in x]
    assert_allclose(derivative(x, 0.5), expected, rtol=1e-12)


def test_a_python_float_has_a_gradient_when_asked_and_stays_weak():
    x = np.linspace(0, 2, 9, dtype=np.float32)
    y, (dx, ddecay) = lw.value_and_grad(ripple, argnums=(0, 1))(x, 0.5)
    assert y.dtype == dx.dtype == np.float32
    assert_array_equal(y, ripple(x, 0.5))
    assert_allclose(ddecay, np.sum(-x * x * y), rtol=1e-6)
    assert lw.grad(lw.sin)(1.0) == lw.cos(1.0)


def test_backward_is_the_stated_formula(rng):
    dy, x = rng.uniform(0.5, 2, (2, 100)).astype(np.float32)
    assert_array_equal(lw.log.backward(dy, x), dy / x)
    assert_array_equal(lw.exp.backward(dy, x), dy * lw.exp(x))


def test_only_float_arrays_have_a_gradient():
    x, dy = np.array([1.0, 2.0]), np.array([3.0, 4.0])
    assert lw.multiply.backward(dy, x, np.array([5, 6]))[1] is None
    assert lw.multiply.backward(dy, x, 2.0)[1] is None
    mask, a, b = lw.where.backward(dy, x > 1, x, x)
    assert mask is None and a.tolist() == [0, 4] and b.tolist() == [3, 0]
    assert lw.multiply.backward(dy, x, np.float32(2))[1] == 11
    assert lw.cast.backward(dy, x, np.float32)[1] is None
    assert lw.multiply.backward(1.0, 2.0, 3.0) == (3, 2)
    assert lw.multiply.backward(dy, x, [5.0, 6.0])[1].tolist() == [3, 8]


@pytest.mark.parametrize("shape", [(), (1,), (4,), (3, 1), (1, 1), (2, 1, 4), (2, 3, 4)])
def test_broadcast_axes_are_summed(rng, shape):
    def f(a, b):
        return np.sin(a * b) + np.exp(b)

    inputs = [rng.normal(size=(3, 4)), np.asarray(rng.normal(size=shape))]
    for position, gradient in enumerate(lw.grad(f, (0, 1))(*inputs)):
        assert gradient.shape == inputs[position].shape
        assert_allclose(gradient, differences(f, inputs, position), atol=1e-7)


def test_an_empty_broadcast_sums_to_zero():
    dx, dw = lw.multiply.backward(np.ones((0, 3)), np.ones((0, 3)), np.ones(3))
    assert dx.shape == (0, 3) and dw.tolist() == [0, 0, 0]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_16_bit_gradient_is_rounded_once(dtype):
    x, w = np.ones((3000, 2), np.float32), np.ones(2, dtype)
    dx, dw = lw.multiply.backward(x, x, w)
    assert (dx.dtype, dw.dtype) == (np.float32, dtype)
    assert_array_equal(dw, np.full(2, 3000, dtype))
    narrow = np.linspace(-3, 3, 101).astype(dtype)
    wide = lw.grad(ripple)(narrow.astype(np.float32), 0.5)
    assert_array_equal(lw.grad(ripple)(narrow, 0.5), wide.astype(dtype))


def test_a_gradient_does_not_take_the_type_of_a_cast():
    x = np.array([1.0, 2.0], np.float32)
    through = lw.kernel(lambda x: lw.cast(lw.cast(x, "float8_e4m3fn"), "float32"))
    assert_array_equal(through.backward(x * 1e-5, x), x * 1e-5)


REDUCTIONS = {
    "sum": lambda x: np.sum(x * x, axis=0) ** 2,
    "mean": lambda x: np.sin(x - x.mean(axis=1, keepdims=True)),
    "var": lambda x: x.var(axis=1, ddof=1) + x.std(),
    "max": lambda x: x.max(axis=0) * np.sin(x.min()),
    "cumsum": lambda x: np.sin(np.cumsum(x, axis=1)),
    "transpose": lambda x: np.sin(x.T * np.arange(3.0))[None],
    "logsumexp": lambda x: lw.logsumexp(x, axis=1) ** 2,
    "weighted logsumexp": lambda x: lw.logsumexp(x, axis=0, b=x * x),
    "softmax": lambda x: lw.softmax(x) ** 2 + lw.log_softmax(x, axis=0),
    "logcumsumexp": lambda x: np.sin(lw.logcumsumexp(x) + lw.logcumsumexp(x, 0, reverse=True)),
    "logmatmulexp": lambda x: lw.logmatmulexp(x, x.T) ** 2,
}


@pytest.mark.parametrize("f", REDUCTIONS.values(), ids=REDUCTIONS)
def test_reductions_and_scans_to_second_order(rng, f):
    x, weights = rng.normal(size=(2, 3, 4))
    gradient = lw.grad(f)
    assert_allclose(gradient(x), differences(f, [x], 0), atol=1e-6)

    def weighted(x, weights):
        return gradient(x) * weights

    expected = differences(weighted, [x, weights], 0)
    assert_allclose(lw.grad(weighted)(x, weights), expected, atol=1e-6)


def test_nothing_but_minus_infinity_has_gradient_zero():
    empty = np.full(3, -np.inf)
    assert_array_equal(lw.grad(lw.logsumexp)(empty), 0)
    assert_array_equal(lw.grad(lw.logaddexp, (0, 1))(empty, empty), 0)


UNPICKED = {
    "where": (lambda x: np.where(x > 0, np.sqrt(x), x), -1.0, 1),
    "nested": (lambda x: np.where(x > 0, np.where(x < 9, np.log(x), 1 / x), 3 * x), 0.0, 3),
    "two uses": (
        lambda x: np.where(x > 1, (r := np.sqrt(x)), 0) + np.where(x > 2, r * r, x),
        -1.0,
        1,
    ),
    "clip": (lambda x: np.clip(np.sqrt(x), 1, 2), 0.0, 0),
    "clip at infinity": (lambda x: np.clip(np.exp(x), 1, 2), 1000.0, 0),
    "maximum": (lambda x: np.maximum(np.log(x), x), 0.0, 1),
    "minimum": (lambda x: np.minimum(1 / x, x), 0.0, 1),
    "relu": (lambda x: lw.relu(np.log(x)), 0.0, 0),
    "broadcast": (lambda x: np.where(np.zeros((2, 1), bool), np.sqrt(x), x), -1.0, 2),
    "sum": (lambda x: np.where(x.sum() > 0, np.sqrt(x).sum(), x.sum()), -1.0, 1),
    "cumsum": (lambda x: np.where(x > 0, np.cumsum(np.sqrt(x)), x), -1.0, 1),
}


@pytest.mark.parametrize(("f", "x", "expected"), UNPICKED.values(), ids=UNPICKED)
def test_a_branch_not_picked_sends_back_zero(f, x, expected):
    assert lw.grad(f)(np.array([x, x])).tolist() == [expected] * 2
    assert lw.grad(lw.grad(f))(np.array([x, x])).tolist() == [0, 0]


def test_a_picked_nan_is_passed_on():
    assert np.isnan(lw.grad(lambda x: np.where(x < 0, np.sqrt(x), x))(-1.0))


def test_ties_bounds_and_kinks():
    x = np.array([-1.0, 0.0, 1.0, 2.0])
    for f, expected in ((lw.minimum, [1, 0.5, 0, 0]), (lw.maximum, [0, 0.5, 1, 1])):
        dx, dzero = lw.grad(f, (0, 1))(x, np.zeros(4))
        assert dx.tolist() == expected and (dx + dzero).tolist() == [1] * 4
    assert lw.grad(lw.clip)(x, 0.0, 1.0).tolist() == [0, 1, 1, 0]
    assert lw.grad(lw.clip, (1, 2))(x, 0.0, 1.0) == (1, 1)
    assert lw.grad(lw.abs)(x).tolist() == [-1, 0, 1, 1]
    assert lw.grad(lw.relu)(x).tolist() == [0, 0, 1, 1]


def test_values_that_other_libraries_lose():
    assert lw.grad(lw.pow, 1)(0.0, 1.0) == 0
    assert lw.grad(lw.pow, 0)(0.0, 0.0) == 0
    assert_allclose(lw.grad(lw.tanh)(20.0), 1.6993417021166355e-17, rtol=1e-15)


def test_round_passes_straight_through():
    y, dx = lw.value_and_grad(lw.round)(np.array([-0.3, np.inf, 2.5]))
    assert y.tolist() == [0, np.inf, 2] and np.signbit(y[0]) and dx.tolist() == [1, 1, 1]
    assert lw.round.backward(y, y, ties="away").tolist() == y.tolist()


@pytest.mark.parametrize("f", [lw.rint, lw.floor, lw.ceil, lw.trunc, lw.sign, np.round])
def test_steps_have_gradient_zero(f):
    x = np.array([0.0, 0.5, np.inf])
    assert lw.grad(lambda x: np.sqrt(f(np.sqrt(x))))(x).tolist() == [0, 0, 0]


def test_straight_through_and_stop_gradient():
    x = np.array([1e30, -0.25, np.inf], np.float32)
    y, dx = lw.value_and_grad(lambda x: 3 * lw.straight_through(np.sign(x), x))(x)
    assert y.tolist() == [3, -3, 3] and dx.tolist() == [3, 3, 3]
    assert lw.straight_through(x, x.astype(np.float64)).dtype == np.float32
    assert_array_equal(lw.grad(lambda x: x * lw.stop_gradient(x))(x), x)


def test_each_use_of_an_array_is_its_own_variable():
    x = np.array([2.0, 3.0])
    assert_array_equal(lw.kernel(lambda x: lw.grad(lw.multiply)(x, x))(x), x)
    # The inner gradient is x itself, and must not also differentiate the x that it closes over.
    assert_array_equal(lw.grad(lambda x: x * lw.grad(lambda y: x * y)(x))(x), 2 * x)


def test_containers_and_several_results():
    def f(weights, x):
        return weights["a"] * x, weights["b"] + x

    weights, x = {"a": np.array([2.0]), "b": np.array([3.0])}, np.array([5.0])
    assert lw.grad(f)(weights, x) == {"a": 5, "b": 1}
    assert lw.kernel(f).backward((x, None), weights, x) == ({"a": 25, "b": 0}, 10)


def test_a_method_has_backward():
    class Scale:
        factor = 2.0

        @lw.kernel
        def forward(self, x):
            return self.factor * x * x

    scale, x = Scale(), np.array([3.0])
    assert scale.forward.backward(x, x) == 36
    scale.factor = 1.0
    assert scale.forward.backward(x, x) == 18
    assert lw.grad(scale.forward)(x) == 6


def test_a_gradient_never_goes_stale():
    factor = 2.0
    f = lw.kernel(lambda x: factor * x)
    gradient, x = lw.grad(f), np.ones(2)
    for factor in (2.0, 2.0, 2.0, 5.0):
        assert gradient(x)[0] == f.backward(x, x)[0] == factor


def test_inputs_are_never_updated():
    def f(x, other):
        x *= x
        other += 1
        return x * other

    x, other = np.array([3.0]), np.array([1.0])
    assert lw.grad(f)(x, other) == 12
    assert (x, other) == (3, 1)


@pytest.mark.parametrize("target", ["new", "dy", "a", "b"])
def test_out_is_overwritten(rng, target):
    for _ in range(3):
        dy, a, b, new, second = rng.normal(size=(5, 1000))
        expected = dy * b, dy * a
        out = ({"new": new, "dy": dy, "a": a, "b": b}[target], second)
        results = lw.multiply.backward(dy, a, b, out=out)
        assert results[0] is out[0] and results[1] is second
        assert_array_equal(results, expected)


def test_out_with_an_input_that_has_no_gradient():
    x, n, out = np.ones(2), np.array([2, 3]), np.zeros(2)
    assert lw.multiply.backward(x, x, n, out=(out, None)) == (out, None)
    assert out.tolist() == [2, 3]
    with pytest.raises(TypeError, match="no gradient"):
        lw.multiply.backward(x, x, n, out=(out, x))


def test_gradients_pickle():
    x = np.array([0.5])
    for f in (lw.grad(ripple), lw.value_and_grad(ripple, [0])):
        assert pickle.loads(pickle.dumps(f))(x, 0.5) == f(x, 0.5)
    assert pickle.loads(pickle.dumps(lw.log.backward))(x, x) == 1


def test_backward_is_one_loop():
    x = np.ones(8)
    assert lw.hypot.backward.inspect(x, x, x, form="llvm").count("define ") == 1


X = np.ones(3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: lw.exp.backward(np.ones(2), X), ValueError, r"exp.backward: dy .*\(2,\).*\(3,\)"),
        (lambda: lw.exp.backward(np.ones(1), X), ValueError, "dy has shape"),
        (lambda: lw.exp.backward((X, X), X), ValueError, "2 arrays for 1 results"),
        (lambda: lw.exp.backward(X), TypeError, "takes dy, and then the inputs"),
        (lambda: lw.exp.backward(X, X, out=np.ones(2)), ValueError, "shape"),
        (lambda: lw.grad(lw.exp)(np.arange(3)), TypeError, r"grad\(exp\): argument 0 is int64"),
        (lambda: lw.grad(lw.add, 1)(X, 2), TypeError, "argument 1 is int"),
        (lambda: lw.grad(lw.exp, 1)(X), TypeError, "argnums has 1"),
        (lambda: lw.grad(lw.exp, "x"), TypeError, "argnums"),
        (lambda: lw.grad(lw.isnan)(X), TypeError, "gives bool"),
        (lambda: lw.grad(3), TypeError, "takes a function"),
    ],
)
def test_bad_calls(call, error, message):
    with pytest.raises(error, match=message):
        call()
