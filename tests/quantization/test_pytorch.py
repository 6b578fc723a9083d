import pytest

import lanewise as lw

torch = pytest.importorskip("torch")


def test_gradients_match_pytorchs_learnable_fake_quantization():
    generator = torch.Generator().manual_seed(0)
    x, dy = (torch.randn(50, 6, generator=generator) for _ in range(2))
    # PyTorch multiplies by the reciprocal, which is exact for powers of two.
    scale, zero = 2.0 ** -torch.arange(6.0), torch.arange(-3.0, 3.0)
    inputs = [each.requires_grad_() for each in (x, scale, zero)]
    ours = lw.fake_quantize(*inputs, qmin=-8, qmax=7)
    theirs = torch._fake_quantize_learnable_per_channel_affine(*inputs, 1, -8, 7)
    assert torch.equal(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(y, inputs, dy) for y in (ours, theirs)))


def test_tensors_on_the_cpu_are_checked_in_every_call():
    x, scale = torch.ones(3), torch.ones(3, requires_grad=True)
    for _ in range(3):
        assert lw.quantize(x, scale).dtype == torch.int8
        assert lw.quantize(x, 0.5).tolist() == [2, 2, 2]
    scale.detach()[2] = 0
    with pytest.raises(ValueError, match=r"scale is 0.0 at index \(2,\)"):
        lw.quantize(x, scale)
    with pytest.raises(ValueError, match=r"scale is -0\.5"):
        lw.quantize(x, -0.5)


def test_float8_tensors():
    x = torch.linspace(-400, 400, 1001)
    for dtype in (torch.float8_e4m3fn, torch.float8_e5m2):
        assert torch.equal(lw.cast(x, dtype).view(torch.uint8), x.to(dtype).view(torch.uint8))
        assert torch.equal(lw.cast(x.to(dtype), torch.float32), x.to(dtype).float())
