"""The normalisations behind `torch.nn.functional`. 16-bit floats are normalised in float32."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch.nn import functional

from lanewise import ops
from lanewise.graph.context import Unsupported
from lanewise.graph.expr import Expr
from lanewise.interop.torch import state
from lanewise.interop.torch.spellings.reductions import vector_norm
from lanewise.interop.torch.spellings.table import asks, spells, tensor_of
from lanewise.trace.spellings import Spelling, translate
from lanewise.trace.state import Trace


def _check(x: Expr, shape: Sequence[int], *parameters: Expr | None) -> None:
    """Anything else is left to PyTorch, which may refuse it."""
    is_usual = all(p is None or (p.type, p.shape) == (x.type, tuple(shape)) for p in parameters)
    if not (is_usual and x.type.is_float and x.type.bits >= 16 and x.term.size):
        raise Unsupported


def _last_axes(x: Expr, shape: Sequence[int]) -> tuple[int, ...]:
    if not 0 < len(shape) <= x.ndim or x.shape[-len(shape) :] != tuple(shape):
        raise Unsupported
    return tuple(range(x.ndim - len(shape), x.ndim))


def _over_root_mean_square(x: Expr, axes: tuple[int, ...], eps: Any) -> Expr:
    y: Expr = x * ops.rsqrt(ops.mean(x * x, axes, keepdims=True) + eps)
    return y


def _moments(x: Expr, axes: tuple[int, ...]) -> tuple[Expr, Expr]:
    """The variance is `mean((x - c)^2) - (mean - c)^2` for any c.

    With the mean's value as a constant c, every derivative is right, and the first needs no sum of
    the deviations, which is 0.
    """
    mean = ops.mean(x, axes, keepdims=True)
    centre = ops.stop_gradient(mean)
    return mean, ops.mean(ops.square(x - centre), axes, keepdims=True) - ops.square(mean - centre)


def _standardised(x: Expr, axes: tuple[int, ...], eps: Any) -> Expr:
    x = x.to(x.type.carrier)
    mean, variance = _moments(x, axes)
    y: Expr = (x - mean) * ops.rsqrt(variance + eps)
    return y


def _affine(y: Expr, weight: Expr | None, bias: Expr | None) -> Expr:
    y = y if weight is None else y * weight
    return y if bias is None else y + bias


def _by_channel(parameter: Any, x: Expr) -> Any:
    return None if parameter is None else parameter.reindex([0, *[None] * (x.ndim - 2)])


@spells("layer_norm", of=(torch, functional), on_samples=False, gives="dense")
def layer_norm(
    input: Expr,
    normalized_shape: Sequence[int],
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Expr:
    _check(input, normalized_shape, weight, bias)
    y = _standardised(input, _last_axes(input, normalized_shape), eps)
    return _affine(y, weight, bias).to(input.type)


@spells("rms_norm", of=(torch,), on_samples=False)
def rms_norm(
    input: Expr, normalized_shape: Sequence[int], weight: Any = None, eps: float | None = None
) -> Expr:
    _check(input, normalized_shape, weight)
    x, axes = input.to(input.type.carrier), _last_axes(input, normalized_shape)
    y = _over_root_mean_square(x, axes, float(x.type.eps) if eps is None else eps)
    return _affine(y, weight, None).to(input.type)


@spells("group_norm", of=(torch,), on_samples=False)
def group_norm(
    input: Expr,
    num_groups: int,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    cudnn_enabled: bool = True,
) -> Expr:
    batch, channels, *rest = input.shape
    _check(input, (channels,), weight, bias)
    groups = operator.index(num_groups)
    x = input.reshape((batch, groups, channels // groups, *rest))
    y = _standardised(x, tuple(range(2, x.ndim)), eps)
    parameters = (
        None if p is None else p.reshape((groups, channels // groups, *[1] * len(rest)))
        for p in (weight, bias)
    )
    return _affine(y, *parameters).to(input.type).reshape(input.shape)


def _with_statistics(x: Expr, weight: Any, bias: Any, mean: Expr, var: Expr, eps: Any) -> Expr:
    _check(x, x.shape[1:2], weight, bias, mean, var)
    scale = _affine(ops.rsqrt(ops.stop_gradient(var) + eps), weight, None)
    centred = x - _by_channel(ops.stop_gradient(mean), x)
    return _affine(centred, _by_channel(scale, x), _by_channel(bias, x))


def _with_own_statistics(
    x: Expr, weight: Any, bias: Any, mean: Any, var: Any, eps: Any, momentum: Any
) -> tuple[Expr, ...]:
    """The result, and the new running statistics if there are any."""
    _check(x, x.shape[1:2], weight, bias, mean, var)
    axes, wide = (0, *range(2, x.ndim)), x.to(x.type.carrier)
    count = x.term.size // x.shape[1]
    own_mean, own_var = (each.reindex([1]) for each in _moments(wide, axes))
    centred = wide - _by_channel(own_mean, x)
    scale = _affine(ops.rsqrt(own_var + eps), weight, None)
    y = _affine(centred, _by_channel(scale, x), _by_channel(bias, x)).to(x.type)
    pairs = ((mean, own_mean), (var, own_var * (count / (count - 1))))
    moved = (old * (1 - momentum) + new * momentum for old, new in pairs if old is not None)
    return y, *(ops.stop_gradient(each.to(x.type)) for each in moved)


@asks("batch_norm", of=(torch,))
def batch_norm(
    trace: Trace,
    input: Any,
    weight: Any,
    bias: Any,
    running_mean: Any,
    running_var: Any,
    training: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Any:
    running = [tensor_of(trace, x) for x in (running_mean, running_var) if x is not None]
    if len(running) == 1 or not (running or training) or state.is_autocasting():
        raise Unsupported
    given = input, weight, bias, running_mean, running_var, eps
    if not training:
        return translate(trace, Spelling(_with_statistics), given, {})
    y, *moved = translate(trace, Spelling(_with_own_statistics), (*given, momentum), {})
    for old, new in zip(running, moved, strict=True):
        old.write(trace, new.term)
    return y


@spells("cosine_similarity", of=(torch,))
def cosine_similarity(x1: Expr, x2: Expr, dim: int = 1, eps: float = 1e-8) -> Any:
    if x1.term.shape != x2.term.shape:
        raise Unsupported

    def length(x: Expr) -> Any:  # The bound on it has no effect on the gradient.
        norm = vector_norm(x, 2, dim)
        return ops.straight_through(ops.clip(norm, eps), norm)

    return ops.sum(x1 * x2, dim) / length(x1) / length(x2)
