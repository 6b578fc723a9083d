"""The special functions and their first derivatives stay within their bounds, against MPFR."""

import numpy as np
import pytest

import lanewise as lw
from tools.accuracy import declared, derivatives, measure, oracle, screen
from tools.accuracy.reference import FLOATS
from tools.accuracy.special import values

UNDER_ONE = ("cbrt", "exp10", "sinpi", "cospi")
MEASURED_IN_FLOAT64 = ("polygamma", "beta", "gammainc", "gammaincc", "betainc")
DERIVATIVE_BOUND = 8


def some_inputs(name, dtype, count):
    """`count` of the samples, which hold thousands of special values and thresholds."""
    inputs = measure.sampled(name, dtype, 2 * count, declared.thresholds(name, dtype))
    chosen = np.random.default_rng(0).permutation(inputs[0].size)[:count]
    return [x[chosen] for x in inputs]


@pytest.mark.parametrize("name", values.FUNCTIONS)
def test_declared_bounds_keep_the_promise(name):
    wide = 1 if name in UNDER_ONE else 4
    promises = (0.51, 0.51, wide, 32 if name in MEASURED_IN_FLOAT64 else wide)
    assert all(declared.bound(name, t) <= p for t, p in zip(FLOATS, promises, strict=True))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", values.FUNCTIONS)
def test_whole_domain(name, dtype):
    """Every 16-bit input of a unary function, and samples of the rest."""
    if name in screen.REFERENCES and dtype != "float64":
        inputs = measure.inputs_for(name, dtype, 2**16, declared.thresholds(name, dtype))
    else:
        inputs = some_inputs(name, dtype, 1000 if dtype == "float64" else 300)
    outputs = getattr(lw, name)(*inputs)
    assert outputs.dtype == dtype
    worst = screen.worst(name, inputs, outputs)
    assert worst.error <= declared.bound(name, dtype), str(worst)
    low, high = oracle.rounded_range(name, dtype)
    assert not ((oracle.widen(outputs) < low) | (oracle.widen(outputs) > high)).any()


@pytest.mark.parametrize("dtype", FLOATS[2:])
@pytest.mark.parametrize("name", values.FUNCTIONS)
def test_first_derivative(name, dtype):
    inputs, function = some_inputs(name, dtype, 200), getattr(lw, name)
    positions = tuple(i for i, known in enumerate(derivatives.EVERY_PARTIAL[name]) if known)
    for position, gradient in zip(positions, lw.grad(function, positions)(*inputs), strict=True):
        worst = screen.worst_of(derivatives.ulp_errors(name, position, inputs, gradient), inputs)
        assert worst.error <= DERIVATIVE_BOUND, f"argument {position}: {worst}"
