import csv
from pathlib import Path

import numpy as np
import pytest

import lanewise as lw
from tests.quantization.exact import (
    INTEGERS,
    TIES,
    assert_exact,
    every,
    nearest,
    samples,
    saturated,
    unbounded,
)

VECTORS = Path(__file__).parents[3] / "shared" / "vectors"


def operand_pairs(dtype):
    """Every pair of an 8-bit type, and all pairs of samples of a wider one."""
    values = every(dtype) if np.dtype(dtype).itemsize == 1 else samples(dtype, 40)
    return values[:, None], values


def outside_vectors(name):
    """The file's columns, for each type in it."""
    if not (VECTORS / name).exists():
        pytest.skip(f"the test vectors are not at {VECTORS}")
    _, *rows = csv.reader((VECTORS / name).read_text().splitlines())
    for code in sorted({row[0] for row in rows}):
        dtype = {"s": "int", "u": "uint"}[code[0]] + code[1:]
        yield np.array([list(map(int, row[1:])) for row in rows if row[0] == code], dtype).T


@pytest.mark.parametrize("ties", TIES)
@pytest.mark.parametrize("dtype", INTEGERS)
def test_rounding_shift_right_at_every_shift(dtype, ties):
    bits = np.iinfo(dtype).bits
    x = every(dtype) if bits <= 16 else samples(dtype)
    k = np.array([*range(256 if bits == 8 else bits + 3), 256, 1000])[:, None]
    expected = nearest(unbounded(x), 2 ** unbounded(k), ties)
    assert_exact(lw.rounding_shift_right(x, k, ties=ties), expected, dtype)
    # With the axes exchanged, each lane has a shift of its own.
    assert_exact(lw.rounding_shift_right(x[:, None], k.T, ties=ties), expected.T, dtype)
    for count in range(bits + 3):
        assert_exact(lw.rounding_shift_right(x, count, ties=ties), expected[count], dtype)
    assert not lw.rounding_shift_right(x, 10**30, ties=ties).any()


def test_rounding_shift_right_takes_ties_away_by_default():
    assert lw.rounding_shift_right([-3, -1, 1, 3], 1).tolist() == [-2, -1, 1, 2]


@pytest.mark.parametrize("dtype", [t for t in INTEGERS if "64" not in t])
def test_round_mulh_saturate(dtype):
    a, b = operand_pairs(dtype)
    expected = saturated(nearest(unbounded(a) * b, np.iinfo(dtype).max + 1, "up"), dtype)
    assert_exact(lw.round_mulh_saturate(a, b), expected, dtype)
    dense = (each.copy() for each in np.broadcast_arrays(a, b))
    assert_exact(lw.round_mulh_saturate(*dense), expected, dtype)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_saturating_sum_and_difference(dtype):
    a, b = operand_pairs(dtype)
    assert_exact(lw.add_saturate(a, b), saturated(unbounded(a) + b, dtype), dtype)
    assert_exact(lw.subtract_saturate(a, b), saturated(unbounded(a) - b, dtype), dtype)


def test_vectors_of_sqrdmulh():
    for a, b, expected in outside_vectors("vqrdmulh.csv"):
        assert_exact(lw.round_mulh_saturate(a, b), expected, a.dtype)


def test_vectors_of_rounding_shifts():
    for x, k, expected in outside_vectors("vrshr_n.csv"):
        assert_exact(lw.rounding_shift_right(x, k, ties="up"), expected, x.dtype)


@pytest.mark.parametrize("source", ["int16", "int32", "uint32"])
@pytest.mark.parametrize("target", ["int8", "uint8", "int16"])
def test_shift_and_saturating_cast_are_one_loop(source, target):
    @lw.kernel
    def narrow(x, k):
        return lw.cast(lw.rounding_shift_right(x, k), target, saturate=True)

    x = samples(source)
    assert_exact(narrow(x, 3), saturated(nearest(unbounded(x), 8, "away"), target), target)
    assert narrow.inspect(x, 3, form="llvm").count("define ") == 1
