"""The GPU's indexing code, run on the CPU over a simulated grid."""

import ml_dtypes
import numpy as np
import pytest

import lanewise as lw
from lanewise.schedule.gpu import launch
from tests.gpu.folds import FOLDS, SHAPES, check_fold
from tests.layouts import PAIRS, assert_same_bits, base
from tests.ptx.simulated_gpu import on_simulated_gpu


def formula(a, b, scale):
    return a * b + scale, a > b


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16, np.float64, np.int8])
@pytest.mark.parametrize("layout", PAIRS)
def test_layouts(layout, dtype):
    a, b = (view(base(dtype, seed)) for seed, view in enumerate(PAIRS[layout]))
    results = on_simulated_gpu(formula, a, b, 3), lw.kernel(formula)(a, b, 3)
    for got, expected in zip(*results, strict=True):
        assert_same_bits(got, expected)


def test_negative_strides():
    a = base(np.float32, 0)[::-1, :, ::-1]
    assert_same_bits(on_simulated_gpu(lw.add, a, a[:, ::-1]), a + a[:, ::-1])


@pytest.mark.parametrize("length", [1, 7, 8, 9, 1023, 1024, 1025, 2055])
@pytest.mark.parametrize("offset", [0, 1])
def test_nothing_outside_out_is_written(length, offset):
    memory = np.full(length + 32, -1, np.float16)
    x = np.arange(length).astype(np.float16)
    expected = memory.copy()
    expected[8 + offset :][:length] = x * x.dtype.type(0.5)
    on_simulated_gpu(lw.multiply, x, 0.5, out=memory[8 + offset :][:length])
    assert_same_bits(memory, expected)


@pytest.mark.parametrize("shift", [-1, 1])
def test_overlapping_out(shift):
    x = np.arange(5000, dtype=np.float32)
    source, out = x[1:-1], x[1 + shift :][:4998]
    expected = -source
    assert_same_bits(on_simulated_gpu(lw.negative, source, out=out), expected)


def test_wide_indices_are_chosen_for_large_offsets():
    x = np.lib.stride_tricks.as_strided(np.zeros(1, np.int8), (3, 5), (2**31, 1))
    assert "div.u64" in lw.negative.inspect(x, form="ptx")
    assert "div.u64" not in lw.negative.inspect(np.zeros((3, 9), np.int8)[:, :5], form="ptx")


def test_wide_indices(monkeypatch):
    monkeypatch.setattr(launch, "_NARROW_LIMIT", 0)
    a = base(np.float32, 0)[:23, ::-1, :64]
    assert_same_bits(on_simulated_gpu(lw.subtract, a, a[0]), a - a[0])


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("fold", FOLDS)
def test_reductions_and_scans(fold, shape):
    check_fold(lambda f, a, view, axis: on_simulated_gpu(f, view(a), axis), fold, shape)


@pytest.mark.parametrize("axis", [None, (0, 2), (1, 2), ()])
def test_reducing_several_axes(axis):
    a = base(np.int16, 0)[:, 1:, :64]
    assert_same_bits(on_simulated_gpu(lw.sum, a, axis), a.sum(axis))


@pytest.mark.parametrize("axis", [0, 1])
def test_folding_nothing(axis):
    empty = np.zeros((0, 10), np.float32)
    assert_same_bits(on_simulated_gpu(lw.sum, empty, axis), empty.sum(axis))
    assert_same_bits(on_simulated_gpu(lw.cumsum, empty, axis), empty.cumsum(axis))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_large_16_bit_function_is_looked_up_in_a_table(dtype):
    kernel = lw.kernel(lambda x, a: x * np.tanh(np.log1p(np.exp(a * x))))
    x = np.arange(2**22 + 5).astype(np.uint16).view(dtype)
    assert kernel.inspect(x, 0.5, form="ptx").count(".entry") == 2
    assert_same_bits(on_simulated_gpu(kernel, x, 0.5), kernel(x, 0.5))


def test_a_fold_that_only_some_results_need():
    a, b = base(np.float64, 0)[0], base(np.float64, 1)[0].T
    a[::3, 0] += 2000
    b[1, ::2] += 2000
    expected = np.logaddexp.reduce(a[:, :, None] + b, axis=1)
    np.testing.assert_allclose(on_simulated_gpu(lw.logmatmulexp, a, b), expected, rtol=1e-14)
