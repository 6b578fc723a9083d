"""Sums, extremes and truth tests, against NumPy and exact arithmetic."""

import itertools
import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lanewise as lw
from tests.reductions.shapes import layouts

NAMES = ["sum", "mean", "var", "std", "max", "min", "argmax", "argmin", "any", "all", "cumsum"]
TYPES = ["bool", "int8", "uint8", "int32", "uint64", "float16", "float32", "float64"]


@pytest.mark.parametrize("name", ["sum", "min", "cumsum"])
def test_integers_are_exact_in_every_layout(name):
    for x, axis in layouts("int32", -(2**30), 2**30, scans=name == "cumsum"):
        assert_array_equal(getattr(lw, name)(x, axis), getattr(np, name)(x, axis), strict=True)


@pytest.mark.parametrize("name", ["sum", "var", "max", "argmax"])
def test_float32_is_the_rounded_float64_result_in_every_layout(name):
    for x, axis in layouts("float32", 0, 100):
        if name != "argmax" or not isinstance(axis, tuple):
            expected = getattr(np, name)(x.astype(np.float64), axis)
            assert_allclose(getattr(lw, name)(x, axis), expected, rtol=6e-8)


@pytest.mark.parametrize("dtype", TYPES)
def test_types_shapes_and_keepdims_are_numpys(dtype):
    x = np.random.default_rng(0).integers(0, 4, (18, 70)).astype(dtype)
    for name in NAMES:
        for axis, keepdims in ((0, True), (-1, False), (None, True)):
            options = {} if name == "cumsum" else {"keepdims": keepdims}
            ours, numpys = (getattr(module, name)(x, axis, **options) for module in (lw, np))
            assert (ours.shape, ours.dtype) == (numpys.shape, numpys.dtype), name
            wide = getattr(np, name)(x.astype(np.float64), axis, **options)
            assert_allclose(ours, wide, rtol=1e-3 if dtype == "float16" else 1e-7, err_msg=name)


def test_dtype_ddof_and_out():
    x = np.arange(200, dtype=np.uint8).reshape(4, 50)
    assert_array_equal(lw.sum(x, 1, np.uint8), x.sum(1, np.uint8), strict=True)
    assert_array_equal(lw.mean(x, 1, "float32"), x.mean(1, np.float32), strict=True)
    assert lw.var(x, ddof=1) == lw.var(x, correction=1) == 3350
    assert np.isnan(lw.std([1.0], ddof=1))
    out = np.empty(4)
    assert lw.mean(x, 1, out=out) is out
    assert_array_equal(out, x.mean(1))


def test_lists_and_scalars():
    assert lw.sum([[1, 2], [3, 4]]) == 10
    assert lw.max(np.float32(3)) == lw.mean(3.0) == lw.sum(np.array(3)) == 3
    assert_array_equal(lw.cumsum([[1, 2], [3, 4]]), [1, 3, 6, 10])
    assert_array_equal(lw.cumsum(np.ones((2, 2)).view(np.matrix)), [1, 2, 3, 4])
    assert_array_equal(lw.cumsum([1, 2, 3], reverse=True), [6, 5, 3])


def test_narrow_floats_accumulate_widely_and_round_once():
    assert_array_equal(lw.sum(np.ones((3000, 2), np.float16), 0), [3000, 3000])
    x = np.array([1, 2**-8, 2**-40], ml_dtypes.bfloat16)
    assert lw.sum(x) == 1.0078125


def test_float64_beats_pairwise_summation_on_any_axis():
    x = np.random.default_rng(1).uniform(0, 1, (20_000, 16))
    exact = np.array([math.fsum(column) for column in x.T])
    for sums in (lw.sum(x, 0), lw.sum(x.T.copy(), 1), lw.cumsum(x, 0)[-1]):
        assert_allclose(sums, exact, rtol=2**-52)
    running = np.array(list(map(float, itertools.accumulate(map(Fraction, x[:, 0])))))
    assert_allclose(lw.cumsum(x[:, 0]), running, rtol=2**-52)


def test_a_large_mean_cancels_nothing():
    assert lw.var(np.float32([0, 1, 2, 3]) + 2**23) == lw.var(np.arange(4) + 1e15) == 1.25


@pytest.mark.parametrize("n", [3, 20, 333, 70_000])
def test_nan_and_infinity_anywhere(n):
    for position in {0, n // 2, n - 2, n - 1}:
        x = np.ones((9, n), np.float64)
        x[:3, position] = np.nan, np.inf, -np.inf
        x[3], x[4, position:] = -np.inf, np.nan
        for name in ("sum", "max", "min", "argmax", "argmin"):
            for view, axis in ((x, 1), (x.T.copy(), 0)):
                assert_array_equal(getattr(lw, name)(view, axis), getattr(np, name)(view, axis))


def test_one_true_element_is_found_anywhere():
    x = np.zeros((3, 100_001), bool)
    for position in (0, 255, 50_000, 100_000):
        x[1, position] = True
        assert lw.any(x) and not lw.all(~x)
        assert_array_equal(lw.any(x, 1), [False, True, False])
        x[1, position] = False
        assert not lw.any(x) and lw.all(~x)


def test_empty_axes():
    x = np.ones((0, 10), np.float32)
    assert lw.sum(x, 1).shape == lw.max(x, 1).shape == (0,)
    assert lw.cumsum(x, 0).shape == x.shape
    assert_array_equal(lw.sum(x, 0), np.zeros(10))
    assert np.isnan(lw.mean(x)) and lw.all(x) and not lw.any(x)
    with pytest.raises(ValueError, match="zero-size array to reduction operation maximum"):
        lw.max(x, 0)
    with pytest.raises(ValueError, match="argmin of an empty sequence"):
        lw.argmin(x)


@pytest.mark.parametrize("name", [*NAMES, "logsumexp", "softmax", "log_softmax", "logcumsumexp"])
def test_bad_arguments(name):
    function, x = getattr(lw, name), np.ones((2, 3))
    with pytest.raises(np.exceptions.AxisError, match=name):
        function(x, -3)
    with pytest.raises(TypeError, match="axis of type float"):
        function(x, 1.0)
    with pytest.raises(TypeError, match="where"):
        function(x, 0, where=x > 0)
    with pytest.raises(TypeError, match="float8"):
        function(x.astype(ml_dtypes.float8_e5m2), 0)


def test_a_repeated_axis_is_refused():
    with pytest.raises(ValueError, match="repeated axis"):
        lw.sum(np.ones((2, 3)), (0, -2))


def test_a_new_length_is_not_taken_for_the_last():
    for n in (5, 5, 5, 9, 9, 9, 700, 5):
        assert lw.mean(np.arange(n, dtype=np.float64)) == (n - 1) / 2


def test_more_elements_than_32_bits_count():
    x = np.broadcast_to(np.int8(1), (2**31 + 5,))
    assert lw.max(x) == 1
    assert lw.sum(x) == 2**31 + 5


def test_any_and_allclose_stop_early():
    """Reading all of it would take many minutes."""
    endless = np.broadcast_to(np.arange(1000.0), (10**9, 1000))
    assert lw.any(endless) and not lw.allclose(endless, 0)


@pytest.mark.parametrize("dtype", ["bool", "int8", "int32", "float32", "float64"])
@pytest.mark.parametrize("name", ["argmax", "argmin"])
def test_the_first_of_many_ties_wins_in_every_layout(name, dtype):
    for x, axis in layouts("int16", 0, 3000):
        if not isinstance(axis, tuple):
            x = (x > 2990 if name == "argmax" else x > 9) if dtype == "bool" else x // 24
            x = x.astype(dtype)
            assert_array_equal(getattr(lw, name)(x, axis), getattr(np, name)(x, axis), strict=True)


def test_a_search_in_pieces_finds_the_first_winner():
    x = np.zeros(3_000_001, bool)
    for position in (3_000_000, 2_000_000, 700_000, 5):
        x[position] = True
        assert lw.argmax(x) == lw.argmin(~x) == position
        assert lw.argmax(np.where(x, np.nan, 1)) == position


@pytest.mark.parametrize("reverse", [False, True])
def test_a_long_integer_scan(reverse):
    x = np.random.default_rng(0).integers(-(2**62), 2**62, (2, 300_007))
    order = slice(None, None, -1 if reverse else 1)
    assert_array_equal(lw.cumsum(x, 1, reverse=reverse), np.cumsum(x[:, order], 1)[:, order])


def test_negative_zero_is_the_smaller_in_every_layout():
    for x, axis in layouts("float32", -1, 1):
        zeros = x * 0
        assert_array_equal(np.signbit(lw.max(zeros, axis)), np.signbit(zeros).all(axis))
        assert_array_equal(np.signbit(lw.min(zeros, axis)), np.signbit(zeros).any(axis))


@pytest.mark.parametrize("std", [lw.std, np.nanstd, lambda x, axis: np.std(x, axis, where=x > 0)])
def test_a_constant_row_gives_std_a_gradient_of_zero(std):
    x = np.array([[2.0, 2.0], [1.0, 3.0]])
    assert_array_equal(lw.grad(lambda x: std(x, 1))(x), [[0, 0], [-0.5, 0.5]])


def test_a_row_of_zeros_gives_norm_a_gradient_of_zero():
    x = np.array([[0.0, 0.0], [0.0, -2.0]])
    assert_array_equal(lw.grad(lambda x: np.linalg.norm(x, axis=1))(x), [[0, 0], [0, -1]])
