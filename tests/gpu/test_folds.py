"""Reductions and scans on a GPU are accurate, and repeat exactly."""

import numpy as np
import pytest

import lanewise as lw
from tests.gpu.arrays import CuPy, Torch
from tests.gpu.folds import FOLDS, SHAPES, check_fold
from tests.layouts import assert_same_bits


@pytest.mark.parametrize(
    ("library", "dtype"), [(Torch, np.float16), (Torch, np.float32), (CuPy, np.float64)]
)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("fold", FOLDS)
def test_folds(fold, shape, library, dtype):
    def run(function, base, view, axis):
        return library.get(lw.kernel(function)(view(library.put(base)), axis))

    assert_same_bits(check_fold(run, fold, shape, dtype), check_fold(run, fold, shape, dtype))


@pytest.mark.parametrize("library", [Torch, CuPy])
def test_comparisons_and_log_matrix_products(library):
    a = np.random.default_rng(0).standard_normal((300, 300))
    b = a.copy()
    b[17, 5] += 1
    x, y = library.put(a), library.put(b)
    assert lw.allclose(x, x) and not lw.allclose(x, y)
    assert lw.compare(x, y).mismatches == 1
    np.testing.assert_allclose(library.get(lw.logmatmulexp(x, y)), np.log(np.exp(a) @ np.exp(b)))


def test_more_than_two_to_the_32_elements(hardware):
    import torch

    x = torch.ones(2**32 + 77, dtype=torch.int8, device="cuda")
    x[-3] = 5
    assert lw.sum(x).item() == 2**32 + 81
    assert lw.argmax(x).item() == 2**32 + 74
