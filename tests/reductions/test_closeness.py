"""`allclose` and `compare`."""

import itertools
import math

import ml_dtypes
import numpy as np
import pytest

import lanewise as lw


@pytest.mark.parametrize("equal_nan", [False, True])
def test_allclose_is_numpys_on_floats(equal_nan):
    values = [0, 1e-9, 1, 1 + 1e-6, 1 + 1e-4, math.inf, -math.inf, math.nan]
    for x, y in itertools.product(values, repeat=2):
        a, b = np.ones((2, 300), np.float32)
        a[200], b[200] = x, y
        assert lw.allclose(a, b, equal_nan=equal_nan) == np.allclose(a, b, equal_nan=equal_nan)


@pytest.mark.parametrize("scale", [1e-42, 1, 1e37])
def test_allclose_at_the_very_edge_of_its_tolerance(scale):
    for a, b in (np.random.default_rng(0).uniform(1, 2, (100, 2, 1)) * scale).astype(np.float32):
        gap = abs(a.item() - b.item())
        assert lw.allclose(a, b, 0.0, gap) and not lw.allclose(a, b, 0.0, gap * (1 - 1e-15))
        assert not lw.allclose(a, b, gap / b.item() * (1 - 1e-15), 0.0)


def test_allclose_judges_in_float64_and_subtracts_integers_exactly():
    assert not lw.allclose(np.float16([60000]), np.float16([-60000]), rtol=1.5)
    assert lw.allclose(np.float16([60000]), np.float16([-60000]), rtol=2)
    assert not lw.allclose([2**60], [2**60 + 1], rtol=0, atol=0.5)
    assert lw.allclose(np.uint8([1]), np.uint8([2]), atol=1)
    assert lw.allclose([], []) and lw.allclose([[1], [1]], [1, 1]) and lw.allclose(1, 1.0)


def test_compare_finds_each_worst_case():
    b = np.ones((300, 400), np.float32)
    b[7, 8], b[100, 3] = 1000, 0.001
    a = b.copy()
    a[7, 8], a[100, 3], a[299, 399], a[0, 1] = 1003, 0.004, -1, np.nextafter(b[0, 1], 2)
    for order in "CF":
        report = lw.compare(a.copy(order), b.copy(order))
        assert not report and (report.size, report.mismatches) == (120_000, 3)
        assert (report.max_abs, report.max_abs_index) == (3, (7, 8))
        assert (report.max_rel, report.max_rel_index) == (3, (100, 3))
        assert (report.max_ulp, report.max_ulp_index) == (2 * 0x3F800000, (299, 399))
    assert str(report).splitlines()[:2] == [
        "3 of 120,000 elements mismatch (0.003%)",
        "  largest error, absolute: 3 at (7, 8)",
    ]


def test_compare_counts_steps_in_the_common_type():
    one, next_up = np.array([[1], [1.0078125]], ml_dtypes.bfloat16)
    assert lw.compare(one, next_up).max_ulp == 1
    assert lw.compare(one.astype(np.float32), next_up).max_ulp == 2**16
    assert lw.compare([0.0, 5e-324], [-0.0, -5e-324]).max_ulp == 2
    assert lw.compare([3, 2**62], [3, 2**62 + 5]).max_ulp == 5
    assert lw.compare(one, 1.0078125).max_ulp == 1


def test_compare_with_nan_infinity_and_nothing():
    a = np.array([1, math.inf, math.nan, math.nan])
    assert lw.compare(a, a, equal_nan=True).max_abs == 0
    report = lw.compare(a, a)
    assert report.mismatches == 2 and math.isnan(report.max_ulp) and report.max_abs_index == (2,)
    assert lw.compare([1.0], [math.inf]).max_rel == lw.compare([1.0], [0.0]).max_rel == math.inf
    assert lw.compare([], []) and lw.compare([], []).max_abs_index is None
    assert lw.compare(1, 2).max_abs_index == ()


def test_tensors():
    torch = pytest.importorskip("torch")
    a = torch.ones(3, 4, dtype=torch.bfloat16, requires_grad=True)
    b = a.detach().clone()
    assert lw.allclose(a, b)
    b[1, 2] = 2
    assert not lw.allclose(a, b)
    assert lw.compare(a, b).max_abs_index == (1, 2)
