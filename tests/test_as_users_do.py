"""Calls that cross two features, each made often enough to be replayed."""

import functools
import inspect
import pickle
import types

import numpy as np
import pytest
import scipy.special

import lanewise as lw
from lanewise.trace.segment import Segment

X = np.arange(1, 5, dtype=np.float32)
MATRIX = np.arange(6.0).reshape(2, 3)


def assert_always(call, expected):
    for _ in range(3):
        np.testing.assert_array_equal(call(), expected, strict=True)


# Sequences and scalars in every position


def test_an_operand_given_by_name_beside_one_that_becomes_an_array():
    factors = (1.0, 2.0, 3.0, 4.0)
    assert_always(lambda: lw.add(1, b=2.0), np.float64(3))
    assert_always(lambda: lw.add(True, b=1.5), np.float64(2.5))
    assert_always(lambda: lw.add(factors, b=1.0), np.add(factors, 1.0))
    assert_always(lambda: lw.fma(X, factors, c=1.0), X * factors + 1.0)


@pytest.mark.parametrize("sequence", [list, tuple])
def test_a_sequence_of_arrays_is_one_array(sequence):
    rows = sequence([X, 2 * X])
    assert_always(lambda: lw.sum(rows, axis=0), np.sum(rows, axis=0))
    assert_always(lambda: lw.clip(rows, 2, 3), np.clip(rows, 2, 3))
    assert_always(lambda: lw.quantize(rows, 0.5), (2 * np.array(rows)).astype(np.int8))
    expected = scipy.special.logsumexp(rows, axis=0)
    np.testing.assert_allclose(lw.logsumexp(rows, axis=0), expected, rtol=1e-6)


def test_settings_stay_settings_in_a_call_with_no_array():
    line = lw.kernel(lambda x, coefficients: coefficients[0] + coefficients[1] * x)
    assert_always(lambda: line(2.0, (1, 3)), np.float64(7))
    assert_always(lambda: lw.sum([[1, 2], [3, 4]], np.int64(0)), np.array([4, 6]))
    assert_always(lambda: lw.allclose(np.nan, np.nan, 0.0, 0.0, np.True_), np.True_)


# `out=`, `where=` and `dtype=`


@pytest.mark.parametrize(
    "function",
    [lambda x, **options: np.sum(x, axis=0, **options), functools.partial(np.sum, axis=0)],
)
def test_a_function_that_takes_a_ufuncs_keywords_gets_them(function):
    kernel = lw.kernel(function)
    assert_always(lambda: kernel(MATRIX, where=MATRIX > 2), function(MATRIX, where=MATRIX > 2))


def test_dtype_applies_to_a_kernel_of_bools():
    add = lw.kernel(lambda a, b: a + b)
    assert_always(lambda: add(X > 1, X > 2, dtype=np.int8), np.add(X > 1, X > 2, dtype=np.int8))


# Updates in place


def test_a_byte_swapped_array_that_is_updated_may_be_another_operand():
    @lw.kernel
    def update(a, b):
        a += b
        b *= 2

    swapped = X.astype(X.dtype.newbyteorder())
    for calls in (1, 2):
        update(swapped, swapped)
        np.testing.assert_array_equal(swapped, X * 4**calls)


# Captured state


def test_a_binding_that_changes_while_the_loops_run(monkeypatch):
    settings = types.SimpleNamespace(scale=1.0)
    kernel = lw.kernel(lambda x: x * settings.scale)
    execute = Segment.__call__

    def change_as_another_thread_might(*args):
        settings.scale = 2.0
        return execute(*args)

    monkeypatch.setattr(Segment, "__call__", change_as_another_thread_might)
    kernel(X)
    assert_always(lambda: kernel(X), 2 * X)


# Methods and pickling


class Model:
    @lw.kernel
    def forward(self, x, scale=2.0):
        return x * scale


def test_a_bound_kernels_signature_has_no_self():
    assert list(inspect.signature(Model().forward).parameters) == ["x", "scale"]


def test_an_unpickled_kernel_keeps_its_name():
    assert pickle.loads(pickle.dumps(Model.forward)).__qualname__ == "Model.forward"


# Errors


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: lw.exp(X, dtype="real"), TypeError, "^exp: `dtype`: real"),
        (lambda: lw.exp(X, out=np.empty(3)), ValueError, r"^exp: `out`.*\(3,\)"),
        (lambda: lw.exp(X, where=MATRIX > 0), ValueError, r"^exp: `where`.*\(2, 3\)"),
    ],
)
def test_an_error_names_the_function_and_the_argument(call, error, message):
    with pytest.raises(error, match=message):
        call()
