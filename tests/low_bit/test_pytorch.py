"""PyTorch's spellings against PyTorch, and torchao's quantizers, unchanged, under the decorator."""

import numpy as np
import pytest

import lanewise as lw
from tests.low_bit.weights import blocks_of, with_infinities_and_nan

torch = pytest.importorskip("torch")


def assert_same_bytes(results, expected):
    for ours, theirs in zip(results, expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        np.testing.assert_array_equal(ours.view(torch.uint8), theirs.view(torch.uint8))


@pytest.mark.parametrize("name", ["e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu"])
def test_to_and_from_8_bit_floats(name):
    dtype, every = getattr(torch, f"float8_{name}"), torch.arange(-(2**15), 2**15).short()

    def convert(x):
        return x.to(dtype), (x.double() * (1 + 2**-30)).to(dtype), x.to(dtype).float().nan_to_num()

    for source in (torch.float16, torch.bfloat16):
        x = every.view(source)
        assert_same_bytes(lw.kernel(convert, strict=name != "e8m0fnu")(x), convert(x))


def test_views_share_memory():
    def f(x):
        y = x * 2
        bits = y.view(torch.int32)
        bits ^= 0x80000000
        wide = y.view(torch.int64) + 1
        return y + 0, y.view(torch.uint8) + 1, wide, x.view(torch.int16) + 1

    x = torch.randn(3, 6)
    assert_same_bytes(lw.kernel(f, strict=True)(x), f(x))
    with pytest.raises(RuntimeError, match="divisible"):
        lw.kernel(lambda x: (x * 2)[:, 1:5].view(torch.int64) + 1)(x)


def test_random_bits_and_noise_beside_tensors():
    def step(x, key):
        return lw.cast(x, torch.bfloat16, noise=lw.random_bits(key, x.shape))

    x = torch.randn(5, 40)
    expected = torch.from_numpy(step(x.numpy(), 9).view("int16")).view(torch.bfloat16)
    fused = lw.kernel(step)
    assert_same_bytes([fused(x, 9), fused(x, torch.tensor(9)), step(x, 9)], [expected] * 3)
    assert fused.explain(x, 9).loops == 1


def test_a_type_that_pytorch_lacks_serves_inside_a_kernel():
    x = torch.tensor([0.4, -7, 2.5])
    codes = lw.kernel(lambda x: lw.cast(x, "float4_e2m1fn").view(torch.uint8))
    assert codes(x).tolist() == [1, 15, 4]
    with pytest.raises(TypeError, match="float4_e2m1fn"):
        lw.cast(x, "float4_e2m1fn")


@pytest.mark.parametrize("source", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("element", ["float8_e4m3fn", "float4_e2m1fn_x2"])
def test_torchaos_mx(element, source):
    to_mx = pytest.importorskip("torchao.prototype.mx_formats.mx_tensor").to_mx
    fused = lw.kernel(to_mx, strict=True)
    for count in (70, 2500):
        x = torch.from_numpy(with_infinities_and_nan(blocks_of(32, count))).to(source)
        arguments = x.view(-1, 64), getattr(torch, element), 32
        assert_same_bytes(fused(*arguments), to_mx(*arguments))
    assert fused.explain(*arguments).is_cached


@pytest.mark.parametrize("tensor_scale", [None, torch.tensor(0.37)], ids=str)
def test_torchaos_nvfp4(tensor_scale):
    quantize = pytest.importorskip("torchao.prototype.mx_formats.nvfp4_tensor").nvfp4_quantize
    x = torch.from_numpy(with_infinities_and_nan(blocks_of(16, 5000)))
    (scales, codes), expected = (
        f(x, 16, tensor_scale) for f in (lw.kernel(quantize, strict=True), quantize)
    )
    # Its code for a NaN is made of the payload of a product of two NaNs, which no standard fixes.
    is_defined = ~x.isnan().view(-1, 8, 2).any(-1)
    assert_same_bytes([scales, codes[is_defined]], [expected[0], expected[1][is_defined]])
