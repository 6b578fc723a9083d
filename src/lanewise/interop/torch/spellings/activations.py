"""The activations behind `torch.nn.functional`."""

from __future__ import annotations

import math
from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from lanewise import ops
from lanewise.graph.context import Unsupported
from lanewise.graph.expr import Expr
from lanewise.interop.torch.spellings.table import spells

_MISH_SATURATED = 21
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


@spells("silu")
def silu(input: Expr) -> Any:
    return ops.silu(input)


@spells("mish")
def mish(input: Expr) -> Any:
    # tanh(log(1 + e)) is n / (n + 2). Each side of 0 has the form whose slope does not cancel.
    e = ops.exp(ops.where(input > _MISH_SATURATED, _MISH_SATURATED, input))
    n = e * (e + 2)
    r = ops.reciprocal(n + 2)
    return input * ops.where(input < 0, n * r, ops.fma(r, -2, 1))


@spells("log_sigmoid")
def logsigmoid(input: Expr) -> Any:
    return ops.log_sigmoid(input)


@spells("gelu")
def gelu(input: Expr, approximate: str = "none") -> Any:
    if approximate == "none":
        return ops.gelu(input)
    # (1 + tanh(u)) / 2 is sigmoid(2 u), which does not cancel.
    slope = math.sqrt(8 / math.pi)
    return input * ops.sigmoid(input * ops.fma(input * input, 0.044715 * slope, slope))


@spells("softplus")
def softplus(input: Expr, beta: float = 1, threshold: float = 20) -> Any:
    if beta == 1:
        return ops.where(input > threshold, input, ops.softplus(input))
    return ops.where(input * beta > threshold, input, ops.softplus(input * beta) / beta)


@spells("softshrink")
def softshrink(input: Expr, lambd: float = 0.5) -> Any:
    return ops.where(abs(input) <= lambd, 0, input - ops.sign(input) * lambd)


@spells("hardshrink")
def hardshrink(input: Expr, lambd: float = 0.5) -> Any:
    return ops.where(abs(input) <= lambd, 0, input)


@spells("leaky_relu")
def leaky_relu(input: Expr, negative_slope: Any = 0.01) -> Any:
    return ops.where(input > 0, input, input * negative_slope)


@spells("prelu")
def prelu(input: Expr, weight: Expr) -> Any:
    if input.ndim < 2 and weight.term.size > 1:
        raise Unsupported
    # One slope, or one for each channel, which is axis 1.
    along = [0 if axis == 1 and weight.ndim else None for axis in range(input.ndim)]
    return leaky_relu(input, weight.reindex(along)).broadcast_to(input.term.shape)


@spells("elu")
def elu(input: Expr, alpha: float = 1.0) -> Any:
    return ops.where(input > 0, input, alpha * ops.expm1(input))


@spells("celu")
def celu(input: Expr, alpha: float = 1.0) -> Any:
    return ops.where(input > 0, input, alpha * ops.expm1(input / alpha))


@spells("selu")
def selu(input: Expr) -> Any:
    return _SELU_SCALE * elu(input, _SELU_ALPHA)


@spells("threshold")
def threshold(input: Expr, threshold: float, value: float) -> Any:
    return ops.where(input <= threshold, value, input)


@spells("hardtanh")
def hardtanh(input: Expr, min_val: float = -1.0, max_val: float = 1.0) -> Any:
    """Unlike `clamp`, it has no gradient at its bounds."""
    if input.type.is_integer:
        return ops.clip(input, int(min_val), int(max_val))
    return ops.where(input <= min_val, min_val, ops.where(input >= max_val, max_val, input))


@spells("relu6")
def relu6(input: Expr) -> Any:
    return hardtanh(input, 0.0, 6.0)


@spells("hardsigmoid")
def hardsigmoid(input: Expr) -> Any:
    return relu6(input + 3) / 6


@spells("hardswish")
def hardswish(input: Expr) -> Any:
    return input * relu6(input + 3) / 6


@spells("glu")
def glu(input: Expr, dim: int = -1) -> Any:
    axis = normalize_axis_index(dim, input.ndim)
    half, is_odd = divmod(input.shape[axis], 2)
    if is_odd:
        raise Unsupported
    return input.sliced(axis, slice(half)) * ops.sigmoid(input.sliced(axis, slice(half, None)))
