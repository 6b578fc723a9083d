"""No spelling is clearly worse than the function that it stands for.

Values and first and second derivatives are taken in float32, at 0, at kinks and ties, and in the
tails. The judge is PyTorch in float64, and the undecorated function in float32 sets the standard.
"""

import itertools

import numpy as np
import pytest

import lanewise as lw

torch = pytest.importorskip("torch")
F = torch.nn.functional

SIZES = [1e-30, 1e-10, 1e-4, 0.1, 0.5, 1, 1.5, 3, 6, 10, 20, 21, 30, 80, 100, 1e4, 1e15, 1e30]
POINTS = [0, *SIZES, *(-x for x in SIZES)]
PAIRS = [0, 1e-10, 0.25, 0.5, 1, 3, 50, 1e20, -1e-10, -0.5, -1, -3, -50, -1e20]

ONE_ARGUMENT = {
    **{
        name: getattr(F, name)
        for name in (
            *("mish", "logsigmoid", "softplus", "softsign", "tanhshrink", "softshrink", "silu"),
            *("hardshrink", "leaky_relu", "elu", "celu", "selu", "hardtanh", "relu6", "relu"),
            *("hardsigmoid", "hardswish", "gelu"),
        )
    },
    **{
        name: getattr(torch, name)
        for name in ("deg2rad", "rad2deg", "frac", "reciprocal", "sign", "nan_to_num", "logit")
    },
    "gelu by tanh": lambda x: F.gelu(x, approximate="tanh"),
    "softplus with beta": lambda x: F.softplus(x, beta=2, threshold=3),
    "celu with alpha": lambda x: F.celu(x, 0.5),
    "threshold": lambda x: F.threshold(x, 0.5, 2.0),
    "logit with eps": lambda x: torch.logit(x, 0.125),
    "clamp": lambda x: x.clamp(-1, 0.5),
    "round": lambda x: x.round(decimals=1),
    "cube": lambda x: x**3,
    "root": lambda x: x**0.5,
    "inverse square": lambda x: x**-2,
    "power of two": lambda x: 2**x,
}
# The second derivative jumps here. PyTorch gives that of one side, and lanewise that of the other.
KINKS = dict.fromkeys(("elu", "celu", "selu", "celu with alpha"), 0)
KINKS |= {"softplus": 20, "softplus with beta": 1.5}

TWO_ARGUMENTS = {
    **{
        name: getattr(torch, name)
        for name in ("fmax", "fmin", "maximum", "logaddexp2", "logaddexp", "hypot")
    },
    "lerp": lambda a, b: torch.lerp(a, 2 * a + 1, b),
    "addcdiv": lambda a, b: torch.addcdiv(a, a, b, value=2),
    "clamp": lambda a, b: torch.clamp(a, min=b),
    "mse_loss": lambda a, b: F.mse_loss(a, b, reduction="none"),
    "l1_loss": lambda a, b: F.l1_loss(a, b, reduction="none"),
    "xlogy": lambda a, b: torch.xlogy(a, b.clamp_min(0)),
    "xlog1py": lambda a, b: torch.special.xlog1py(a, b.clamp_min(-1)),
    "huber_loss": lambda a, b: F.huber_loss(a, b, reduction="none"),
    "smooth_l1_loss": lambda a, b: F.smooth_l1_loss(a, b, reduction="none"),
    "kl_div": lambda a, b: F.kl_div(a, b, reduction="none"),
    "kl_div of logarithms": lambda a, b: F.kl_div(a, b, reduction="none", log_target=True),
    "weighted cross entropy": lambda a, b: F.binary_cross_entropy_with_logits(
        a, b.clamp(0, 1), reduction="none", pos_weight=torch.full_like(a, 3)
    ),
    "cross entropy": lambda a, b: F.binary_cross_entropy_with_logits(
        a, b.clamp(0, 1), reduction="none"
    ),
}


def derivatives(function, inputs):
    """The value, then each first derivative, then each second one."""
    inputs = [x.clone().requires_grad_() for x in inputs]

    def gradients(y):
        if not y.requires_grad:
            return [torch.zeros_like(x) for x in inputs]
        return torch.autograd.grad(y.sum(), inputs, create_graph=True, materialize_grads=True)

    found = [function(*inputs)]
    found += gradients(found[0])
    try:
        found += [second for first in found[1:] for second in gradients(first)]
    except RuntimeError as error:
        assert "not implemented" in str(error)
    return [np.array(x.clone().tolist()) for x in found]


@np.errstate(all="ignore")
def assert_no_worse(function, points, kink=None):
    inputs = list(torch.tensor(points, dtype=torch.float32).T)
    fused = lw.kernel(lambda *x: function(*x))
    truths = derivatives(function, [x.double() for x in inputs])
    rows = zip(derivatives(fused, inputs), derivatives(function, inputs), truths, strict=False)
    faults = []
    for order, (ours, theirs, truth) in enumerate(rows):
        # A tail that is lost in float32 may be noise in float64 too.
        noise = 1e-14 * (np.abs(theirs - truth) >= np.abs(truth) * 0.5) + 1e-33
        allowed = 4 * np.abs(theirs - truth) + 2e-6 * np.abs(truth) + noise
        is_worse = ~(np.abs(ours - truth) <= allowed) & (ours != theirs) & np.isfinite(allowed)
        is_worse &= ~np.isnan(truths[0])
        faults += [
            (order, points[i], float(ours[i]), float(truth[i])) for i in np.flatnonzero(is_worse)
        ]
    assert [fault for fault in faults if fault[:2] != (2, (kink,))][:4] == []


@pytest.mark.parametrize("name", ONE_ARGUMENT)
def test_one_argument(name):
    assert_no_worse(ONE_ARGUMENT[name], [(x,) for x in POINTS], KINKS.get(name))


@pytest.mark.parametrize("name", TWO_ARGUMENTS)
def test_two_arguments(name):
    assert_no_worse(TWO_ARGUMENTS[name], list(itertools.product(PAIRS, repeat=2)))


SPECIAL = (
    "gammaln digamma i0 i0e i1 i1e bessel_j0 bessel_j1 sinc entr ndtr log_ndtr ndtri erfinv erfcx"
)


@pytest.mark.parametrize(
    "function",
    [
        *(getattr(torch.special, name) for name in SPECIAL.split()),
        lambda x: x.lgamma(),
        lambda x: x.clamp(-9.5, 9).polygamma(2) + torch.polygamma(1, x.clamp(0.25, 9)),
        lambda x: torch.igamma(x.abs(), x) - torch.special.gammaincc(x * x, x),
        lambda x: torch.ldexp(*torch.frexp(x * 3)) + x.frexp().exponent,
        lambda x: torch.xlogy(2, x) + torch.special.xlog1py(x, 2.5),
    ],
)
def test_special_functions_fuse_and_agree(function):
    x = torch.tensor([0, 0.3, 1, 2.5, -0.7, torch.inf, -torch.inf, torch.nan])
    fused = lw.kernel(lambda x: function(x), strict=True)
    torch.testing.assert_close(fused(x), function(x), equal_nan=True)
