"""Kernels under torch.func, forward mode, make_fx, torch.export and torch.compile."""

import io
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import func
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import lanewise as lw
from lanewise.interop.torch import serial

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

X = torch.linspace(-1, 2, 12, dtype=torch.float64).view(3, 4)
W = torch.linspace(0.5, 1, 4, dtype=torch.float64)


def gated(x, w):
    return torch.tanh(x * w) * x.softmax(-1)


def moved(x, w):
    y = torch.cat([x[..., 2:], -x[..., :2]], -1) * w
    y[..., 1:] += x.cumsum(-1)[..., :-1].detach()
    return y.flatten()[1:] @ x.flatten()[1:] + y


TRANSFORMS = {
    "grad": lambda f: func.grad(lambda x, w: f(x, w).square().sum(), (0, 1))(X, W),
    "vmap": lambda f: func.vmap(f, (1, None))(X.T, W),
    "vmap of the weight": lambda f: func.vmap(f, (None, 0))(X, X),
    "jvp": lambda f: func.jvp(f, (X, W), (X.cos(), W.sin())),
    "gradients by sample": lambda f: func.vmap(func.grad(lambda w, x: f(x, w).sum()), (None, 0))(
        W, X
    ),
    "hessian": lambda f: func.hessian(lambda w: f(X, w).square().sum())(W),
    "make_fx": lambda f: make_fx(lambda x, w: f(x, w))(X, W)(X + 1, W * 2),
}


@pytest.mark.parametrize("function", [gated, moved])
@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_transforms(transform, function):
    kernel = lw.kernel(function)
    kernel(X, W)  # A kept trace must not hide the call.
    assert_close(transform(kernel), transform(function))


def test_forward_mode():
    lw.exp(W)
    with forward_ad.dual_level():
        y = lw.exp(forward_ad.make_dual(W, 2 * W))
        assert_close(forward_ad.unpack_dual(y).tangent, 2 * W * W.exp())


class Gate(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(W.clone())

    @lw.kernel
    def forward(self, x):
        return gated(x, self.weight) + lw.erf(x)


class Model(torch.nn.Sequential):
    def __init__(self):
        super().__init__(Gate(), torch.nn.Tanh())


def outcome(module, x):
    y = module(x)
    return y, torch.autograd.grad(y.square().sum(), list(module.parameters()))


def test_an_exported_program_trains_at_other_lengths_after_it_is_saved():
    model, file = Model(), io.BytesIO()
    program = torch.export.export(
        model, (X,), dynamic_shapes=[{0: torch.export.Dim("n", min=2)}], strict=False
    )
    assert "lanewise.run" in str(program.graph)
    torch.export.save(program, file)
    serial._VALUES.clear()  # As in another process.
    loaded = torch.export.load(io.BytesIO(file.getvalue())).module()
    for x in (X, X.repeat(3, 1)):
        assert_close(outcome(loaded, x), outcome(model, x))


def test_the_text_of_a_graph_cannot_call_other_code():
    text = serial.dumps(os.getcwd)
    serial._VALUES.clear()
    with pytest.raises(pickle.UnpicklingError, match="cannot hold"):
        serial.loads(text)


def test_jit_trace_is_refused():
    with pytest.raises(lw.TraceError, match="cannot record"):
        torch.jit.trace(lambda x: lw.exp(x), W)


def compiled_whole():
    model, kernel, slope, graphs = Model(), lw.kernel(moved), lw.grad(lw.sin), []

    def function(x):
        return lw.softmax(kernel(model(x), W), axis=0)

    for backend in ("eager", "aot_eager"):
        torch.compiler.reset()
        compiled = torch.compile(function, fullgraph=True, backend=backend)
        results = [f(X) for f in (function, compiled)]
        assert_close(*([y, torch.autograd.grad(y[0].sum(), model[0].weight)] for y in results))

    def counting(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend=counting)
    for rows in (3, 5, 7):
        x = X.repeat(rows, 1)
        assert_close(outcome(compiled, x), outcome(model, x))
    assert len(graphs) == 1
    assert_close(torch.compile(kernel, fullgraph=True, backend="aot_eager")(X, W), moved(X, W))
    assert_close(torch.compile(lambda x: lw.exp(x, out=x), backend="aot_eager")(X + 0), X.exp())
    assert_close(torch.compile(lambda x: x * lw.exp(1.0), backend="eager")(W), W * torch.e)
    numpys, x = lw.kernel(lambda x: np.tanh(x)), X.clone().requires_grad_()
    y = torch.compile(lambda x: numpys(x) + slope(x), backend="aot_eager")(x)
    assert_close(torch.autograd.grad(y.sum(), x)[0], 1 - X.tanh() ** 2 - X.sin())
    assert_close(lw.kernel(gated)(X, W), gated(X, W))


def test_torch_compile_takes_the_whole_graph():
    """In a process of its own, since it changes how every kernel is called from then on."""
    code = "import tests.gradients.test_torch_transforms as own; own.compiled_whole()"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])
