"""Tensors in and out, and autograd."""

import multiprocessing
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import lanewise as lw
from lanewise.ops.definition import OPS


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def gated(x, w):
    return torch.tanh(x * w) * x.sigmoid()


fused = lw.kernel(gated)


def leaf(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype).requires_grad_()


def test_torch_is_not_imported_unasked():
    code = "import sys, lanewise as lw; lw.grad(lw.exp)(1.0); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


LAYOUTS = {
    "dense": lambda x: x,
    "transposed": lambda x: x.mT,
    "sliced": lambda x: x[1:, ::2, 1:],
    "expanded": lambda x: x[:1].expand(5, -1, -1),
    "0-d": lambda x: x[0, 0, 1],
    "empty": lambda x: x[:0],
    "lazily negated": torch._neg_view,
    "parameter": lambda x: torch.nn.Parameter(x, requires_grad=False),
}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.int16])
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(layout, dtype):
    x = layout((9 * torch.randn(3, 4, 37)).to(dtype))
    for _ in range(2):
        assert_close(lw.add(x, x), x + x, rtol=0, atol=0)


def test_a_result_keeps_the_memory_format():
    x = torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last)
    assert lw.exp(x).stride() == x.stride()


def test_the_bits_are_those_of_a_numpy_call():
    x = torch.randn(100_000)
    assert np.array_equal(lw.erf(x).numpy(), lw.erf(x.numpy()))


def test_promotion_is_pytorchs():
    types = (torch.bool, torch.uint8, torch.int32, torch.float16, torch.bfloat16, torch.float64)
    operands = [torch.ones(shape, dtype=dtype) for dtype in types for shape in ((), (2,))]
    for a in operands:
        for b in (*operands[::3], True, 2, 2.5):
            graph = lw.multiply.inspect(a, b).splitlines()
            assert f" {str((a * b).dtype).removeprefix('torch.')}[" in graph[-2]
    assert lw.exp(torch.arange(2)).dtype == lw.divide(torch.arange(2), 2).dtype == torch.float32


def test_the_default_dtype_is_followed():
    n = torch.arange(2)
    assert lw.exp(n).dtype == torch.float32
    torch.set_default_dtype(torch.float64)
    try:
        assert lw.exp(n).dtype == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_numpy_arrays_and_lists_join_tensors():
    x = torch.ones(3)
    assert lw.add(x, np.arange(3, dtype=">f4")[::-1]).tolist() == [3, 2, 1]
    assert lw.add(x, [1.0, 2.0, 3.0]).dtype == torch.float32
    assert_close(lw.logsumexp([x[0], x[1]]), x[:2].logsumexp(0))


def test_one_node_that_saves_only_the_inputs():
    x, w = leaf(4, 3), leaf(3)
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        y = fused(x, w)
    assert [t.data_ptr() for t in saved] == [x.data_ptr(), w.data_ptr()]
    assert [node.variable for node, _ in y.grad_fn.next_functions] == [x, w]


SMOOTH = [
    name
    for name, op in OPS.items()
    if op.typical is not None and op.operation.derivatives and any(op.operation.derivatives)
    if name not in ("gammainc", "gammaincc", "betainc")  # They have none by their shapes.
]


@pytest.mark.parametrize("name", SMOOTH)
def test_gradcheck_of_functions(name):
    op = getattr(lw, name)
    intervals = np.broadcast_to(np.clip(op.typical, -3, 3), (op.arity, 2))
    inputs = [torch.empty(3, dtype=torch.float64).uniform_(*each) for each in intervals]
    if name == "logsubexp":
        inputs[0] = inputs[1] + inputs[0].abs() + 0.1
    inputs = [x.requires_grad_() for x in inputs]
    assert gradcheck(op, inputs) and gradgradcheck(op, inputs)


KERNELS = {
    "broadcast": gated,
    "several results": lambda x, w: (x * w, x.exp(), w.floor()),
    "branches": lambda x, w: torch.where(x > 0, x.sqrt() * w, torch.maximum(x, w) ** 2).clamp(0.1),
    "layer norm": lambda x, w: torch.nn.functional.layer_norm(x, (3,), w),
    "softmax": lambda x, w: (x * w).softmax(-1) + x.logsumexp(0) + x.cumsum(1),
}


@pytest.mark.parametrize("f", KERNELS.values(), ids=KERNELS)
def test_gradcheck_of_kernels(f):
    inputs = leaf(2, 3), leaf(3)
    assert gradcheck(lw.kernel(f), inputs) and gradgradcheck(lw.kernel(f), inputs)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_16_bit_gradients_are_rounded_once(dtype):
    x, w = leaf(50, 3, dtype=dtype), leaf(3, dtype=dtype)
    wide = [each.detach().double().requires_grad_() for each in (x, w)]
    fused(x, w).sum().backward()
    gated(*wide).sum().backward()
    assert_close([x.grad, w.grad], [each.grad.to(dtype) for each in wide])


def test_backward_uses_the_scalars_of_its_own_call():
    scaled, x = lw.kernel(lambda x, a, b: a + b * x * x), leaf(2)
    results = {b: scaled(x, 7.0, b) for b in (2.0, 3.0)}
    for b, y in results.items():
        assert_close(torch.autograd.grad(y.sum(), x)[0], 2 * b * x)


def test_only_what_depends_on_a_gradient_requires_one():
    x, w = leaf(2), torch.ones(2)
    results = lw.kernel(lambda x, w: (x.floor(), x.detach(), w + 1, x > 0))(x, w)
    assert [y.requires_grad for y in results] == [True, False, False, False]
    assert not lw.stop_gradient(x).requires_grad
    assert torch.autograd.grad(results[0].sum(), x)[0].tolist() == [0, 0]


def test_gradients_of_any_layout_come_in():
    x = leaf(4, 2)
    torch.nn.functional.embedding(torch.tensor([1]), lw.exp(x), sparse=True).sum().backward()
    assert_close(x.grad, x.exp() * (torch.arange(4) == 1)[:, None])
    assert torch.autograd.grad(lw.exp(x).sgn().sum(), x)[0].count_nonzero() == 0


def test_grad_and_backward_take_tensors_and_join_autograd():
    x = leaf(3)
    slope = lw.grad(lw.sin)(x)
    assert_close([slope, lw.sin.backward(x, x)], [x.cos(), x * x.cos()])
    assert_close(torch.autograd.grad(slope.sum(), x)[0], -x.sin())


class Gate(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.linspace(0.5, 1.5, 3))
        self.activation = torch.nn.SiLU()

    def forward(self, x):
        return self.activation(x * self.weight.exp()) + self.weight


class FusedGate(Gate):
    forward = lw.kernel(Gate.forward)


def test_a_module_trains_the_weight_that_it_reads():
    x, weights = torch.randn(8, 3), []
    for module in (Gate(), FusedGate()):
        optimiser = torch.optim.SGD(module.parameters(), lr=0.01)
        for _ in range(3):
            optimiser.zero_grad()
            module(x).square().mean().backward()
            optimiser.step()
        weights.append(module.weight)
    assert_close(*weights)
    assert not torch.equal(weights[1], Gate().weight)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_modes_that_record_nothing(mode):
    x, w = leaf(3), leaf(3)
    assert fused(x, w).requires_grad
    with mode():
        y = fused(x, w)
        assert not y.requires_grad and y.is_inference() == (mode is torch.inference_mode)
        lw.negative(y, out=y)
    assert_close(y, -gated(x, w))


def test_no_grad_in_the_body_blocks():
    @lw.kernel
    def scaled(x):
        with torch.no_grad():
            scale = x.abs()
        return x / scale

    x = leaf(3)
    assert_close(torch.autograd.grad(scaled(x).sum(), x)[0], 1 / x.abs())
    with torch.no_grad():
        assert_close(scaled.backward(torch.ones_like(x), x), 1 / x.abs())


def test_grad_works_under_no_grad_in_the_body():
    x = leaf(3)
    slope = lw.kernel(torch.no_grad()(lambda x: lw.grad(lw.sin)(x)))(x)
    assert_close(slope, x.cos())
    assert not slope.requires_grad


def test_an_update_under_no_grad_keeps_its_history():
    def rounded(x, y):
        z = x * x
        with torch.no_grad():
            z.round_()
            y += 1
        return z * y

    outcomes = []
    for f in (rounded, lw.kernel(rounded)):
        x = torch.tensor([0.8, 1.7], requires_grad=True)
        y = 3 * x
        (f(x, y) + y).sum().backward()
        outcomes.append([x.grad, y])
    assert_close(*outcomes)


def test_autocast():
    layer, x = torch.nn.Linear(4, 3), torch.randn(5, 4)
    results = []
    for f in (fused, gated):
        with torch.autocast("cpu", torch.bfloat16):
            y = f(layer(x), 0.5)
        results.append([y, *torch.autograd.grad(y.sum(), layer.weight)])
    assert results[0][0].dtype == torch.bfloat16
    assert_close(*results, rtol=0.05, atol=0.02)


def test_checkpointing():
    x, w = leaf(3), leaf(3)
    y = checkpoint(fused, x, w, use_reentrant=False)
    assert_close(torch.autograd.grad(y.sum(), w), torch.autograd.grad(gated(x, w).sum(), w))


@pytest.mark.parametrize("write", [lambda x: lw.exp(x, out=x), lw.kernel(lambda x: x.mul_(2))])
def test_autograd_notices_a_write(write):
    x, w = torch.ones(3), leaf(3)
    ours, theirs = lw.multiply(x, w), x * w
    assert write(x) is x
    for y in (ours, theirs):
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.sum().backward()


def test_an_update_in_place_is_differentiated():
    def update(y, w):
        y.mul_(w).sin_()

    def run(f, x, w):
        y = x.clone()
        f(y[1:], w)
        return y

    x, w = leaf(4), leaf(3)
    assert_close(run(lw.kernel(update), x, w), run(update, x, w))
    assert gradcheck(lambda x, w: run(lw.kernel(update), x, w), (x, w))


def test_a_leaf_is_not_overwritten():
    x, other = leaf(3), torch.ones(3)
    before = x.detach().clone()
    with pytest.raises(RuntimeError, match="leaf tensor"):
        lw.kernel(lambda other, x: (other.add_(1), x.add_(1)))(other, x)
    assert torch.equal(x, before) and other.tolist() == [1, 1, 1]


def test_out_may_overlap_an_input():
    x = torch.arange(100.0)
    lw.negative(x[:-1], out=torch.empty(99))
    lw.negative(x[:-1], out=x[1:])
    assert x.tolist() == [0, *range(0, -99, -1)]
    with pytest.raises(ValueError, match="share memory"):
        lw.negative(x, out=torch.ones(1).expand(100))


def adam(p, g, m, v, step, lr=1e-2, betas=(0.9, 0.999), eps=1e-8, decay=0.1):
    p.mul_(1 - lr * decay)
    m.lerp_(g, 1 - betas[0])
    v.mul_(betas[1]).addcmul_(g, g, value=1 - betas[1])
    denominator = (v.sqrt() / (1 - betas[1] ** step) ** 0.5).add_(eps)
    p.addcdiv_(m, denominator, value=-lr / (1 - betas[0] ** step))


@pytest.mark.parametrize(
    "step", [torch.no_grad()(lw.kernel(adam)), lw.kernel(torch.no_grad()(adam))]
)
def test_an_adam_step_needs_only_the_decorator(step):
    ours = leaf(50)
    theirs = ours.detach().clone().requires_grad_()
    optimiser = torch.optim.AdamW([theirs], lr=1e-2, weight_decay=0.1)
    m, v = torch.zeros(2, 50, dtype=torch.float64)
    for t in range(1, 5):
        theirs.grad = torch.randn_like(theirs)
        optimiser.step()
        step(ours, theirs.grad, m, v, t)
    assert_close(ours, theirs)
    assert ours.is_leaf and not m.requires_grad


def test_check_nans():
    x = torch.tensor([1.0, -1.0], dtype=torch.bfloat16, requires_grad=True)
    lw.log(x)
    with lw.check_nans(), pytest.raises(FloatingPointError, match=r"log .* \(1,\)"):
        lw.log(x)


@pytest.mark.skipif(sys.platform != "linux", reason="threads are counted in /proc")
def test_pytorchs_threads_do_the_work():
    code = """
import os, torch, lanewise as lw
torch.set_num_threads(2), lw.set_num_threads(2)
x = torch.ones(2**22).exp()
before = os.listdir("/proc/self/task")
assert lw.exp(x).eq(lw.exp(x[0])).all() and os.listdir("/proc/self/task") == before
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_example_trains_as_plain_pytorch_does():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "train_quantized.py"))
    plain, ours = (
        example["train"](example[name], steps=60, points=256, width=32)
        for name in ("plain_activation", "fused_activation")
    )
    # The runs drift apart once a last bit has tipped one rounding to the other level.
    np.testing.assert_allclose(ours[:3], plain[:3], rtol=1e-3)
    np.testing.assert_allclose(ours, plain, atol=0.03)
    assert ours[-1] < ours[0] / 5


def _sum_of_exponentials(x):
    return lw.exp(torch.from_numpy(x)).numpy().sum()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_does_not_wait_for_dead_threads():
    x = np.zeros(2**20, np.float32)
    assert _sum_of_exponentials(x) == x.size
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(_sum_of_exponentials, (x,)).get(timeout=60) == x.size


def _freed():
    x = torch.ones(3)
    x.untyped_storage().resize_(0)
    return x


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: lw.add(x, x.to("meta")), TypeError, "add: got a float32 tensor on meta"),
        (lambda x: lw.kernel(lambda x, y: x + y)(x, x.to("meta")), RuntimeError, "device meta"),
        (lambda x: lw.exp(x.to_sparse()), TypeError, "exp: got a sparse"),
        (lambda x: lw.exp(x.cfloat()), TypeError, "complex64"),
        (lambda x: lw.exp(x, out=x.numpy()), TypeError, "`out` is ndarray"),
        (lambda x: lw.exp(_freed()), TypeError, "no memory"),
        (lambda x: lw.grad(lw.exp)(x.long()), TypeError, "argument 0 is int64"),
        (lambda x: lw.exp.backward(x[:2], x), ValueError, "dy has shape"),
    ],
)
def test_bad_calls(call, error, message):
    x = torch.ones(3)
    lw.exp(x)
    with pytest.raises(error, match=message):
        call(x)


@pytest.mark.filterwarnings("ignore:__array_wrap__")
def test_updating_a_tensor_by_an_array_rebinds_it_as_pytorch_does():
    def scale(t, a):
        t *= a
        return t

    for function in (scale, lw.kernel(scale)):
        t = torch.ones(2)
        assert function(t, np.full(2, 2.0)).tolist() == [2, 2] and t.tolist() == [1, 1]


def test_a_missing_derivative_is_a_trace_error():
    with pytest.raises(lw.TraceError, match="gammainc with respect to a"):
        lw.gammainc(leaf(2).abs(), torch.ones(2)).sum().backward()
