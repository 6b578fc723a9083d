"""Each PyTorch spelling gives, in a kernel, the values and gradients that it gives outside one."""

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

import lanewise as lw

CAPTURED = torch.linspace(0.5, 2, 6, dtype=torch.float64)


def assert_alike(function, *args, strict=True):
    """The kernel's results, their gradients and its effect on the arguments are the function's."""
    outcomes = []
    kernel = lw.kernel(function, strict=strict)
    for f in (function, kernel, kernel):  # The second call runs the trace that the first has kept.
        torch.manual_seed(0)
        leaves = [x.clone().requires_grad_(x.is_floating_point()) for x in args]
        inputs = [x.clone() for x in leaves]
        results = f(*inputs)
        results = [*(results if isinstance(results, tuple) else [results]), *inputs]
        losses = [(y * torch.linspace(1, 2, y.numel()).view(y.shape)).sum() for y in results]
        if (loss := sum(losses)).requires_grad:
            loss.backward()
        outcomes.append((results, [x.grad for x in leaves]))
    assert_close(outcomes[1:], outcomes[:1] * 2, equal_nan=True)


def draw(count, low=-4.0, high=4.0):
    generator = torch.Generator().manual_seed(0)
    return torch.empty(count, 4, 6, dtype=torch.float64).uniform_(low, high, generator=generator)


def each(module, names):
    """One function for all the names, since compiling costs more than running."""
    functions = [getattr(module, name) for name in names.split()]
    return lambda *inputs: tuple(f(*inputs) for f in functions)


def test_functions_of_one_tensor():
    names = (
        "abs neg negative positive square sqrt rsqrt floor ceil trunc fix exp exp2 expm1 log log2 "
        "log10 log1p sin cos tan asin arccos atan sinh cosh tanh asinh atanh erf erfc sigmoid relu "
        "isnan isinf isfinite signbit logical_not deg2rad rad2deg isposinf isneginf sinc frac "
        "reciprocal sign sgn round logit clone detach nan_to_num zeros_like ones_like"
    )
    assert_alike(each(torch, names), *draw(1, 0.1, 0.9))
    assert_alike(each(torch.special, "expit erf expm1 log1p exp2 ndtr logit"), *draw(1, 0.1, 0.9))


def test_functions_of_two_tensors():
    names = (
        "add sub mul multiply div true_divide pow fmod remainder copysign minimum maximum min max "
        "atan2 hypot logaddexp logaddexp2 xlogy eq ne lt le gt ge logical_and logical_xor fmax "
        "fmin float_power isclose"
    )
    assert_alike(each(torch, names), *draw(2, 0.1))


def test_activations_also_at_their_kinks():
    names = (
        "relu silu mish logsigmoid gelu softplus softsign tanhshrink softshrink hardshrink "
        "leaky_relu elu celu selu hardtanh relu6 hardsigmoid hardswish sigmoid tanh"
    )
    x = torch.tensor([-30, -3, -1, -0.5, -0.2, 0, 0.5, 1, 2.5, 3, 6, 21], dtype=torch.float64)
    assert_alike(each(F, names), x)


def test_logit_at_its_ends():
    assert_alike(torch.logit, torch.tensor([0.0, 0.5, 1.0]))


def test_integers():
    a, b = torch.tensor([[-7, 7, -128, 0], [2, -2, 3, 5]], dtype=torch.int8)
    assert_alike(each(torch, "floor_divide fmod remainder bitwise_and bitwise_xor div"), a, b)
    assert_alike(each(torch, "reciprocal sign round bitwise_not exp sum any argmax"), a)
    assert_alike(lambda a, b: (a.div(b, rounding_mode="trunc"), a.cumsum(0), F.relu6(a)), a, b)
    assert_alike(lambda a: (a.byte().sum(), a.byte().all(), (a > 0).sum()), a)


BODIES = {
    "keywords": lambda x, y: (
        torch.add(x, y, alpha=2),
        x.sub(other=1, alpha=0.5),
        torch.div(x, y, rounding_mode="trunc"),
        x.round(decimals=1),
        x.logit(eps=0.1),
        F.gelu(x, approximate="tanh"),
        F.softplus(x, beta=2, threshold=3),
        F.leaky_relu(x, 0.2),
        F.threshold(x, 0.5, -1.0),
    ),
    "selection": lambda x, y: (
        torch.where(x > 0, x, 0.5),
        x.where(y > 0, y),
        x.clamp(-1, 1),
        torch.clip(x, max=y),
        x.clamp_min(0),
        x.masked_fill(y > 0, 0.1),
        torch.full_like(x, 0.1),
    ),
    "optimiser arithmetic": lambda x, y: (
        x.addcmul(y, y, value=0.1),
        torch.addcdiv(x, x, y),
        x.lerp(y, 0.9),
        torch.lerp(x, y, y.sigmoid()),
        torch.pow(2, x),
        x.pow(3),
    ),
    "in place": lambda x, y: (x.mul_(2).add_(y, alpha=3).clamp_(min=0), F.elu(y * 2, inplace=True)),
    "overwriting": lambda x, y: (x.copy_(y.float()).abs_(), y.zero_(), (x + 1).fill_(0.1)),
    "conversions": lambda x, y: (
        x.float(),
        x.long(),
        x.to(torch.float32).type_as(y),
        x.to(dtype=y.dtype, device=y.device),
        x.to("cpu", torch.int16),
        x.double().mul_(2),
    ),
    "descriptions": lambda x, y: x * x.size(-1) * x.dim() * x.numel() * torch.finfo(x.dtype).eps,
    "views": lambda x, y: (
        x.unsqueeze(1) * y,
        x.T + y.transpose(0, 1).permute(0, 1),
        x.view(1, 4, -1).squeeze(0).contiguous() + 1,
        x.sum(0).expand(2, -1) + 1,
        x.data * y.detach(),
    ),
    "a captured tensor on the left": lambda x, y: (
        CAPTURED + x,
        CAPTURED - x,
        CAPTURED / x,
        CAPTURED**x,
        x > CAPTURED,
        CAPTURED.lerp(x, 0.25),
        CAPTURED.expand_as(x) * y,
        torch.maximum(CAPTURED, x),
    ),
    "PyTorch's own Python": lambda x, y: torch.distributions.Normal(0.5, 2.0, False).log_prob(x),
    "sums": lambda x, y: (
        x.sum(),
        torch.sum(x, dim=(0, 1), keepdim=True),
        x.mean(-1, dtype=torch.float32),
        x.var(1),
        x.std(dim=0, correction=0, keepdim=True),
        torch.var(x, False),
        x.cumsum(1),
    ),
    "extremes with ties": lambda x, y: (
        x.round().amax(1) + x.amax(1),
        (x.clamp(max=1)).max(),
        *x.clamp(max=1).max(dim=1),
        torch.min(y, 0, keepdim=True).values,
        x.argmin(1),
        (x > 0).all(0),
    ),
    "masked and 0-d": lambda x, y: (x[y > 0].sum(), x[y > 0].mean(), x.sum().cumsum(0)),
    "new tensors": lambda x, y: (
        x.new_zeros(2, 1),
        x.new_ones(()),
        x.new_full((6, 4), 0.1) * x.t(),
    ),
    "norms": lambda x, y: (
        x.norm(),
        torch.norm(x * 0, dim=1),
        torch.linalg.norm(y, 1, dim=0),
        torch.linalg.vector_norm(y, torch.inf, keepdim=True),
        F.normalize(F.dropout(x, training=False)),
    ),
    "losses": lambda x, y: (
        F.mse_loss(x, y),
        F.l1_loss(x, y, reduction="none"),
        F.binary_cross_entropy_with_logits(x, y.sigmoid(), CAPTURED, pos_weight=CAPTURED),
    ),
    "log space": lambda x, y: (
        torch.logsumexp(x, 1),
        F.softmax(x, dim=0),
        x.log_softmax(-1),
        y.logcumsumexp(1),
    ),
    "normalisation": lambda x, y: (
        F.layer_norm(x, (6,), CAPTURED, y.sum(0)),
        F.rms_norm(x, (4, 6), y),
        F.prelu(x, CAPTURED),
    ),
}


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_bodies(body):
    assert_alike(body, *draw(2))


def test_a_traced_tensor_is_a_tensor():
    assert_alike(lambda x: x * (isinstance(x, torch.Tensor) + torch.is_tensor(x)), *draw(1))


class Reversal(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x)
    backward = staticmethod(lambda ctx, dy: -dy)


def test_out():
    x, out = torch.arange(3.0), torch.empty(3)
    assert lw.kernel(lambda x, into: torch.mul(x, x, out=into))(x, out) is out
    assert out.tolist() == [0, 1, 4]


LEFT_TO_PYTORCH = {
    "sort": lambda x: (torch.sort(x * 2).values.exp(), x.topk(2)[1]),
    "autograd.Function": lambda x: Reversal.apply(x * 2).sin(),
    "item": lambda x: x * x.max().item(),
    "a new leaf": lambda x: x + torch.zeros_like(x, requires_grad=True),
    "dropout": lambda x: F.dropout(x.exp()) + torch.rand_like(x) + torch.randn(6),
    "indices": lambda x: torch.where(x > 0),
    "a shape in place": lambda x: (x * 2).unsqueeze_(0) + 1,
    "complex": lambda x: torch.fft.fft(x * 2).abs() + 1,
    "a long product": lambda x: F.linear(x.flatten().sin(), x.flatten().expand(3, -1)).relu(),
    "lists in place": lambda x: (torch._foreach_mul_([x, x * 2], 3.0), x + 1)[1],
}


@pytest.mark.parametrize("body", LEFT_TO_PYTORCH.values(), ids=LEFT_TO_PYTORCH)
def test_what_is_left_to_pytorch_stays_in_autograd(body):
    assert_alike(body, *draw(1), strict=False)
