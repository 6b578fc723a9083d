"""A kernel on tensors does what the undecorated function does: views, modes, errors and state."""

import io
import operator

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

import lanewise as lw
from lanewise.trace.tracer import Tracer
from tests.gradients.test_torch_spellings import Reversal, assert_alike, draw

LABELS = torch.tensor([5, 0, -100, 2])
INDEX = torch.tensor([[3, 0, 3], [1, 1, 2]])
ROW = torch.linspace(0.5, 2, 6, dtype=torch.float64)


def through_views(x, y):
    x[1:, ::2] += y[:-1, 1::2]
    x[:, :3].mul_(y.chunk(2, -1)[1])
    x.T[0] = 0.5
    x.view(-1)[3:9].neg_()
    return x.unflatten(1, (2, 3)).movedim(0, 2) + 1


def under_masks(x, y):
    x[y > 0] = x[y > 0].exp()
    y[x < 0] = 0.25
    return x[y > 0].mean(), x[x > 1].sum()


def detached(x, y):
    z = x * y
    z.data.clamp_(-1, 1)
    z.detach()[0].zero_()
    with torch.no_grad():
        row = y[0]
    return z * x.detach() + row


FUSED = {
    "views": through_views,
    "masks": under_masks,
    "detached": detached,
    "copies": lambda x, y: (
        x.T.contiguous().mul_(2),
        (+x).contiguous().add_(1),
        y.T.reshape(-1).neg_(),
    ),
    "joining": lambda x, y: (
        torch.cat([x[:, 3:], -x[:, :3]], -1) * y,
        torch.stack(x.unbind(0)[:2], 1),
        x.roll(2, 1) + y.flip(0, 1) + x.tril(1),
        x[:2].repeat(2, 1) + y[:, :3].repeat_interleave(2, 1),
        F.pad(x, (1, 2), value=0.5) + F.pad(y, (2, 1), "reflect"),
        F.glu(x) + y.diff(dim=1)[:, :3],
    ),
    "lookups": lambda x, y: (
        x[INDEX] + y.index_select(0, INDEX[0]),
        x.gather(1, INDEX) * y[INDEX, INDEX + 1] * x.take(INDEX),
        F.embedding(INDEX, y.detach()) * F.one_hot(INDEX, 6),
        torch.bucketize(x.detach(), ROW),
    ),
    "products": lambda x, y: (
        x @ y.T + torch.einsum("ik,jk->ij", y, x) + F.linear(x, y, x[0, :4]),
        torch.outer(x[0], y[0]),
    ),
    "labels": lambda x, y: (
        F.cross_entropy(x, LABELS),
        F.cross_entropy(x, LABELS, ROW, reduction="none", label_smoothing=0.1),
        F.nll_loss(y, LABELS, ROW),
        F.cross_entropy(x, y.softmax(1), reduction="sum"),
    ),
    "losses": lambda x, y: (
        F.smooth_l1_loss(x, y) + F.huber_loss(x, y, delta=0.5),
        F.kl_div(x, y.exp(), reduction="batchmean"),
        F.binary_cross_entropy(x.sigmoid(), y.sigmoid()),
        F.binary_cross_entropy_with_logits(x, y.sigmoid()),
        F.cosine_similarity(x, y),
    ),
    "norms": lambda x, y: (
        F.group_norm(x, 2, y[0], y[1]),
        F.batch_norm(x, ROW, ROW, y[0], y[1]),
        F.batch_norm(x, None, None, y[0], y[1], training=True),
    ),
    "special functions": lambda x, y: (
        torch.lgamma(x.exp()) + torch.special.log_ndtr(y) + torch.digamma(x.exp()) + torch.i0(y),
        torch.polygamma(1, x.exp()) + torch.special.erfcx(y),
    ),
    "NumPy's scalars": lambda x, y: x * np.float32(0.5) + y.sum(axis=0, keepdims=True),
}


@pytest.mark.parametrize("body", FUSED.values(), ids=FUSED)
def test_what_fuses(body):
    assert_alike(body, *draw(2))


def with_a_new_history(x, y):
    z = (x * 2).detach()
    z += y
    return z * x


def with_new_data(x, y):
    z = x * 1
    old = z.data
    z.data = y.detach() * 2
    return z + old


def with_a_penalty(x, y):
    z = x.detach().requires_grad_()
    (slope,) = torch.autograd.grad((z.sin() * y).sum(), z, create_graph=True)
    return slope * x


def with_a_hook(x, y):
    z = x * y
    z.register_hook(lambda dz: -dz)
    return z.sin()


def with_a_late_selection(x, y):
    picked = x[y > 0]
    with torch.no_grad():
        scale = picked.median()
    return picked * scale


def with_an_attribute(x, y):
    z = x * y
    z.scale = 3.0
    z += 1
    return z * z.scale


def with_a_late_branch(x, y):
    z = F.dropout(x[1:]) * Reversal.apply(x[:-1]) * Reversal.apply(x[1:].exp())
    return z * 2 if y.sum() > 0 else z


@pytest.mark.parametrize(
    "body",
    [
        with_a_new_history,
        with_new_data,
        with_a_penalty,
        with_a_hook,
        with_a_late_selection,
        with_an_attribute,
    ],
)
def test_what_changes_a_tensors_history(body):
    assert_alike(body, *draw(2), strict=False)


def test_a_draw_is_made_once_when_a_later_guard_fails():
    kernel, (x, y) = lw.kernel(with_a_late_branch), draw(2, 1.0)
    outcomes = []
    for f in (kernel, with_a_late_branch):
        torch.manual_seed(0)
        results = [f(x.requires_grad_(), y * sign) for sign in (1, 1, -1, -1, 1)]
        outcomes.append((results, torch.autograd.grad(sum(results).sum(), x)))
    assert_close(*outcomes)


@pytest.mark.parametrize(
    "body",
    [
        lambda x: (x > 0) - (x > 1),
        lambda x: x.long().mean(),
        lambda x: x.long() // x.long().clamp(0, 0),
        lambda x: x.long().add_(0.5),
        lambda x: x.byte().masked_fill(x > 0, 300),
        lambda x: x[::-1],
        lambda x: x[torch.tensor([9])],
        lambda x: x.gather(0, INDEX - 1),
        lambda x: F.cross_entropy(x, LABELS + 1),
        lambda x: x.T.view(-1),
        lambda x: operator.setitem(x, slice(1, None), x[:-1]),
        lambda x: x[1:].copy_(x[:-1]),
        lambda x: x[:1].expand(3, -1).add_(1),
        lambda x: x.lerp(x.float(), 0.5),
        lambda x: torch.distributions.Normal(x, x),
    ],
)
def test_errors_are_pytorchs(body):
    (x,) = draw(1)
    before = x.clone()
    with pytest.raises((RuntimeError, ValueError, IndexError)) as expected:
        body(x)
    with pytest.raises(expected.type) as found:
        lw.kernel(body)(x)
    assert str(found.value)[:40] == str(expected.value)[:40] and torch.equal(x, before)


def test_numpys_functions_keep_tensors_in_autograd():
    def numpys(x):
        return np.tanh(np.asarray(x)) * np.sum(x, axis=0) + np.ones_like(x) * ROW.numpy()

    x = draw(1)[0].requires_grad_()
    results = lw.kernel(numpys)(x), x.tanh() * x.sum(0) + ROW
    assert_close(*([y, torch.autograd.grad(y.sum(), x)] for y in results))


def test_an_index_is_checked_in_each_call():
    lookup = lw.kernel(lambda table, index: table[index] * 2)
    assert lookup(ROW, INDEX).shape == INDEX.shape
    with pytest.raises(IndexError):
        lookup(ROW, INDEX + 3)


def test_questions_get_the_tensors_answers():
    def answers(p):
        match p:
            case torch.Tensor():
                p.data.mul_(getattr(p, "lr_scale", 1.0))
        kinds = isinstance(p, nn.Parameter), isinstance(p[0], nn.Parameter)
        return kinds, isinstance(p, torch.FloatTensor), (p * 2).requires_grad, p.grad is None

    kernel, p = lw.kernel(answers), nn.Parameter(torch.ones(2))
    assert kernel(p) == answers(p)
    p.lr_scale, p.grad = 3.0, torch.ones(2)
    assert kernel(p) == answers(p) and p.tolist() == [9, 9]
    with torch.no_grad():
        assert kernel(p) == answers(p)


def test_an_update_is_read_back_rounded():
    def kahan(p, c, u):
        c += u
        old = p.clone()
        p += c
        c += old - p

    kernel, (p, c, u) = lw.kernel(kahan), torch.tensor([[1], [0], [0.001]], dtype=torch.bfloat16)
    for _ in range(1000):
        kernel(p, c, u)
    assert p.item() == 2


@pytest.mark.parametrize(
    "body",
    [
        lambda x: F.mse_loss(x, x * 2),
        lambda x: x.float()[:, :3] @ x.float()[:3],
        lambda x: (x * 500).to(torch.float8_e4m3fn).float(),
        lambda x: torch.isinf(x.half() * 30000),
        lambda x: x * torch.tensor([1.0, 2.0] * 3),
        lambda x: x.byte() + 300,
    ],
)
def test_types_follow_each_mode(body):
    kernel, x = lw.kernel(body), draw(1, 0.0)[0].bfloat16()
    for mode in (torch.inference_mode(), torch.autocast("cpu"), torch.enable_grad()):
        with mode:
            assert_close(kernel(x), body(x), equal_nan=True, atol=0.01, rtol=0.02)


def test_modes_in_the_body_hold_in_later_calls():
    def body(x):
        with torch.no_grad():
            order = x.sort().values
        with torch.autocast("cpu"):
            product = x.float().repeat(1, 3) @ x.float().repeat(1, 3).T
        return order * x, product.detach()

    assert_alike(body, *draw(1), strict=False)
    kernel, x = lw.kernel(torch.enable_grad()(lambda x: (x * 2)[0])), ROW.clone().requires_grad_()
    with torch.no_grad():
        assert kernel(x).requires_grad and kernel(x).requires_grad


def test_a_subclass_is_left_to_pytorch():
    class Tagged(torch.Tensor):
        pass

    x = ROW.as_subclass(Tagged)
    assert type(lw.kernel(lambda x: F.relu(x) + 1)(x)) is Tagged
    assert_close(lw.exp(x), ROW.exp())


class Block(nn.Sequential):
    forward = lw.kernel(nn.Sequential.forward)


def test_modules_are_traced_once_and_follow_their_state():
    def layers():
        torch.manual_seed(0)
        return nn.Linear(6, 32), nn.BatchNorm1d(32), nn.GELU(), nn.Dropout(), nn.LayerNorm(32)

    x, outcomes = draw(1)[0].float(), []
    for block in (nn.Sequential(*layers()), Block(*layers())):
        torch.manual_seed(0)
        results = [block.train(is_training)(x) for is_training in (True, True, False, False)]
        outcomes.append((results, block.state_dict()))
    assert_close(*outcomes, atol=1e-4, rtol=1e-4)
    assert block.forward.explain(x).is_cached and block.train().forward.explain(x).is_cached
    block.activation = lw.kernel(F.mish)
    torch.save(block, io.BytesIO())


def test_an_optimiser_finds_each_parameters_state():
    weights = []
    for wrap in (lambda f: f, lw.kernel):
        weights.append(weight := nn.Parameter(ROW.clone()))
        step = wrap(torch.optim.Adam([weight], lr=0.1).step)
        for _ in range(4):
            weight.grad = weight.detach().sin()
            step()
    assert_close(*weights)


def test_new_lengths_are_not_traced_again():
    kernel = lw.kernel(lambda x: x.sin() * x.mean(-1, keepdim=True))
    kernel(torch.ones(2, 3))
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(Tracer, "run")
        for x in (torch.randn(5, 7), torch.randn(9, 2)):
            assert_close(kernel(x), kernel.__wrapped__(x))


@pytest.mark.parametrize("function", [torch.relu, torch.exp])
def test_a_result_that_is_enough_is_saved_instead_of_the_input(function):
    def residual(f, x):
        h = x * 1
        h += f(h)
        return torch.autograd.grad(h.square().sum(), x)

    x = draw(1)[0].requires_grad_()
    assert_close(residual(lw.kernel(function), x), residual(function, x))


def test_a_saved_reduction_is_differentiated_too():
    def curvature(f, x):
        (slope,) = torch.autograd.grad(f(x).pow(3).sum(), x, create_graph=True)
        return slope, torch.autograd.grad(slope.square().sum(), x)

    def norm(x):
        return F.layer_norm(x, (256,)).sin()

    x = torch.randn(64, 256, dtype=torch.float64, requires_grad=True)
    assert_close(curvature(lw.kernel(norm), x), curvature(norm, x))


def test_grad_passes_through_what_is_left_to_pytorch():
    def loss(x):
        wide = x.repeat(1, 3)
        return (wide @ wide.T + F.linear(wide, wide.sin()).cumprod(dim=0)).tanh().sum()

    x = draw(1, -0.3, 0.3)[0]
    assert_close(lw.grad(loss)(x), torch.func.grad(loss)(x))
