"""A GPU gives the CPU's bits, for every function, type and layout."""

import numpy as np
import pytest

import lanewise as lw
from tests.digests.cases import CASES
from tests.gpu.arrays import CuPy, Torch
from tests.gpu.random_kernels import SEEDS, random_kernel
from tests.layouts import PAIRS, assert_same_bits, base


@pytest.mark.parametrize("case", CASES, ids=str)
def test_every_function_and_type(case):
    inputs = case.inputs()
    expected = case.call(lw, *inputs)
    # PyTorch has every type, but promotes some in its own way.
    got = Torch.get(case.call(lw, *map(Torch.put, inputs)))
    if got.dtype != expected.dtype:
        got = CuPy.get(case.call(lw, *map(CuPy.put, inputs)))
    assert_same_bits(got, expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_kernels(seed):
    kernel, inputs = random_kernel(seed)
    for got, expected in zip(kernel(*map(CuPy.put, inputs)), kernel(*inputs), strict=True):
        assert_same_bits(got.get(), expected)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_a_shift_reads_its_whole_count(dtype):
    x, count = (CuPy.put(np.full(4, n, dtype)) for n in (8191, 2**53 + 1))
    assert not lw.bitwise_left_shift(x, count).get().any()
    assert not lw.bitwise_right_shift(x, count).get().any()


def test_a_float16_nan_keeps_its_sign():
    nans = CuPy.put(np.array([0xFE00, 0x7E00], np.uint16).view(np.float16))
    assert lw.signbit(nans).get().tolist() == [True, False]
    assert lw.copysign(1.0, nans).get().tolist() == [-1, 1]


@lw.kernel
def formula(a, b, scale):
    return lw.tanh(a * 0.125) * b + scale, a > b


@pytest.mark.parametrize("library", [Torch, CuPy])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("layout", PAIRS)
def test_layouts(layout, dtype, library):
    bases = base(dtype, 0), base(dtype, 1)
    host = [view(a) for view, a in zip(PAIRS[layout], bases, strict=True)]
    device = [view(library.put(a)) for view, a in zip(PAIRS[layout], bases, strict=True)]
    for got, expected in zip(formula(*device, 0.3), formula(*host, 0.3), strict=True):
        assert_same_bits(library.get(got), expected)


def test_negative_strides():
    a = base(np.float32, 0)
    on_gpu = CuPy.put(a)
    assert_same_bits(lw.add(on_gpu[::-1, :, ::-1], on_gpu).get(), a[::-1, :, ::-1] + a)


@pytest.mark.parametrize("library", [Torch, CuPy])
@pytest.mark.parametrize("shift", [-1, 0, 1])
def test_overlapping_out(shift, library):
    host = np.arange(3_000_000, dtype=np.float32)
    x = library.put(host)
    lw.negative(x[1:-1], out=x[1 + shift :][: len(host) - 2])
    host[1 + shift :][: len(host) - 2] = -host[1:-1]
    assert_same_bits(library.get(x), host)


def test_more_than_two_to_the_32_elements(hardware):
    import torch

    x = torch.ones(2**32 + 77, dtype=torch.int8, device="cuda")
    x[-3] = 5
    y = lw.negative(x)
    assert torch.equal(y, -x)
    assert torch.equal(lw.add(x[: 2**32].view(2, -1).T, x[:2]), x[: 2**32].view(2, -1).T + 1)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_large_16_bit_function(dtype):
    kernel = lw.kernel(lambda x, a: x * lw.tanh(lw.log1p(lw.exp(a * x))))
    x = np.arange(2**22 + 5).astype(np.uint16).view(dtype)
    assert_same_bits(Torch.get(kernel(Torch.put(x), 0.5)), kernel(x, 0.5))
