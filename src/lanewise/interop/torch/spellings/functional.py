"""The activations and normalisations of `torch.nn.functional`, which its modules call too."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import lanewise as lw
from lanewise.interop.numpy_spellings.table import Translation, unsupported
from lanewise.interop.torch_spellings.table import in_place, spells
from lanewise.ops.definition import operand
from lanewise.trace.errors import refusal
from lanewise.trace.purity import declare_pure
from lanewise.trace.tracer import Tracer

_MISH_SATURATED = 21
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805

_spells = partial(spells, of=(functional,))
declare_pure(functional.sigmoid, functional.tanh)  # These only call the tensor's method.


def _activation(*names: str) -> Callable[[Translation], Translation]:
    """Declare an activation that also takes `inplace=`, which PyTorch always passes by name."""

    def register(translation: Translation) -> Translation:
        @_spells(*names)
        def activation(*args: Any, inplace: bool = False, **kwargs: Any) -> Any:
            return (in_place(translation) if inplace else translation)(*args, **kwargs)

        return translation

    return register


@_activation("relu")
def relu(input: Tracer) -> Any:
    return lw.relu(input)


@_activation("silu")
def silu(input: Tracer) -> Any:
    return lw.silu(input)


@_activation("mish")
def mish(input: Tracer) -> Any:
    # tanh(log(1 + e)) is n / (n + 2). Each side of 0 has the form whose slope does not cancel.
    e = lw.exp(lw.where(input > _MISH_SATURATED, _MISH_SATURATED, input))
    n = e * (e + 2)
    r = lw.reciprocal(n + 2)
    return input * lw.where(input < 0, n * r, lw.fma(r, -2, 1))


@_spells("logsigmoid")
def logsigmoid(input: Tracer) -> Any:
    return lw.log_sigmoid(input)


@_spells("gelu")
def gelu(input: Tracer, approximate: str = "none") -> Any:
    if approximate == "none":
        return lw.gelu(input)
    if approximate != "tanh":
        raise unsupported("gelu", "approximate", approximate)
    # (1 + tanh(u)) / 2 is sigmoid(2 u), which does not cancel.
    slope = math.sqrt(8 / math.pi)
    return input * lw.sigmoid(input * lw.fma(input * input, 0.044715 * slope, slope))


@_spells("softplus")
def softplus(input: Tracer, beta: float = 1, threshold: float = 20) -> Any:
    if beta == 1:
        return lw.where(input > threshold, input, lw.softplus(input))
    return lw.where(input * beta > threshold, input, lw.softplus(input * beta) / beta)


@_spells("softsign")
def softsign(input: Tracer) -> Any:
    return input / (1 + abs(input))


@_spells("tanhshrink")
def tanhshrink(input: Tracer) -> Any:
    return input - lw.tanh(input)


@_spells("softshrink")
def softshrink(input: Tracer, lambd: float = 0.5) -> Any:
    return lw.where(abs(input) <= lambd, 0, input - lw.sign(input) * lambd)


@spells("hardshrink", of=(torch, Tensor, functional))
def hardshrink(input: Tracer, lambd: float = 0.5) -> Any:
    return lw.where(abs(input) <= lambd, 0, input)


@_activation("leaky_relu")
def leaky_relu(input: Tracer, negative_slope: Any = 0.01) -> Any:
    return lw.where(input > 0, input, input * negative_slope)


@spells("prelu", of=(torch, Tensor))
def prelu(input: Any, weight: Any) -> Any:
    x, slopes = operand(input), operand(weight)
    # One slope, or one for each channel, which is axis 1.
    along = [0 if axis == 1 and slopes.ndim else None for axis in range(x.ndim)]
    return leaky_relu(x, slopes.reindex(along))


@_activation("elu")
def elu(input: Tracer, alpha: float = 1.0) -> Any:
    return lw.where(input > 0, input, alpha * lw.expm1(input))


@_activation("celu")
def celu(input: Tracer, alpha: float = 1.0) -> Any:
    return lw.where(input > 0, input, alpha * lw.expm1(input / alpha))


@_activation("selu")
def selu(input: Tracer) -> Any:
    return _SELU_SCALE * elu(input, _SELU_ALPHA)


@_activation("threshold")
def threshold(input: Tracer, threshold: float, value: float) -> Any:
    return lw.where(input <= threshold, value, input)


@_activation("hardtanh")
def hardtanh(input: Tracer, min_val: float = -1.0, max_val: float = 1.0) -> Any:
    """Unlike `clamp`, it has no gradient at its bounds."""
    if input.type.is_integer:
        return lw.clip(input, int(min_val), int(max_val))
    return lw.where(input <= min_val, min_val, lw.where(input >= max_val, max_val, input))


@_activation("relu6")
def relu6(input: Tracer) -> Any:
    return hardtanh(input, 0.0, 6.0)


@_activation("hardsigmoid")
def hardsigmoid(input: Tracer) -> Any:
    return relu6(input + 3) / 6


@_activation("hardswish")
def hardswish(input: Tracer) -> Any:
    return input * relu6(input + 3) / 6


@_spells("dropout")
def dropout(input: Tracer, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:
    if training and p:
        raise refusal("a kernel cannot draw dropout's random mask", "Apply it outside the kernel.")
    return input


def _last_axes(x: Tracer, shape: Sequence[int]) -> tuple[int, ...]:
    if x.shape[x.ndim - len(shape) :] != tuple(shape):
        raise ValueError(f"normalized_shape is {tuple(shape)}, but the input's shape is {x.shape}")
    return tuple(range(x.ndim - len(shape), x.ndim))


@_spells("layer_norm")
def layer_norm(
    input: Any,
    normalized_shape: Sequence[int],
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
) -> Any:
    x = operand(input)
    centred = x - lw.mean(x, _last_axes(x, normalized_shape), keepdims=True)
    y = rms_norm(centred.to(x.type.carrier), normalized_shape, weight, eps)
    return (y if bias is None else y + bias).to(x.type)


@_spells("rms_norm")
def rms_norm(
    input: Any, normalized_shape: Sequence[int], weight: Any = None, eps: float | None = None
) -> Any:
    x = operand(input)
    eps = float(x.type.carrier.eps) if eps is None else eps
    y = x * lw.rsqrt(lw.mean(x * x, _last_axes(x, normalized_shape), keepdims=True) + eps)
    return (y if weight is None else y * weight).to(x.type)
