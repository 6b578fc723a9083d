"""The losses behind `torch.nn.functional`."""

from __future__ import annotations

from typing import Any

import torch

from lanewise import ops
from lanewise.graph.context import Unsupported
from lanewise.graph.expr import Expr
from lanewise.interop.torch.spellings.table import NN, spells
from lanewise.ops import movement
from lanewise.types.element import INT64

_NONE, _MEAN, _SUM = range(3)
_LEAST_VARIANCE = 1e-12
_OWNERS = (NN, torch)


def _reduced(losses: Expr, reduction: int) -> Any:
    return losses if reduction == _NONE else (ops.mean if reduction == _MEAN else ops.sum)(losses)


def _weighted(losses: Expr, weight: Any, like: Expr) -> Expr:
    return (losses if weight is None else losses * weight).broadcast_to(like.term.shape)


@spells("mse_loss", of=_OWNERS)
def mse_loss(input: Expr, target: Expr, reduction: int = _MEAN) -> Any:
    return _reduced((input - target) ** 2, reduction)


@spells("l1_loss", of=_OWNERS)
def l1_loss(input: Expr, target: Expr, reduction: int = _MEAN) -> Any:
    return _reduced(abs(input - target), reduction)


@spells("huber_loss", of=_OWNERS)
def huber_loss(input: Expr, target: Expr, reduction: int = _MEAN, delta: float = 1.0) -> Any:
    error = input - target
    losses = ops.where(abs(error) < delta, 0.5 * error * error, delta * (abs(error) - 0.5 * delta))
    return _reduced(losses, reduction)


@spells("smooth_l1_loss", of=_OWNERS)
def smooth_l1_loss(input: Expr, target: Expr, reduction: int = _MEAN, beta: float = 1.0) -> Any:
    error = input - target
    losses = ops.where(abs(error) < beta, 0.5 * error * error / beta, abs(error) - 0.5 * beta)
    return _reduced(losses, reduction)


@spells("kl_div", of=(torch,))
def kl_div(input: Expr, target: Expr, reduction: int = _MEAN, *, log_target: bool = False) -> Any:
    if log_target:
        return _reduced(ops.exp(target) * (target - input), reduction)
    return _reduced(ops.xlogy(target, target) - target * input, reduction)


@spells("binary_cross_entropy", of=_OWNERS)
def binary_cross_entropy(
    input: Expr, target: Expr, weight: Any = None, reduction: int = _MEAN
) -> Any:
    """Near 0 and 1, PyTorch bounds the logarithms and the gradient, so that is left to it."""
    is_usual = (input * (1 - input) > _LEAST_VARIANCE) & (target >= 0) & (target <= 1)
    if input.term.shape != target.term.shape or not movement.holds(is_usual):
        raise Unsupported
    losses = (target - 1) * ops.log1p(-input) - target * ops.log(input)
    return _reduced(_weighted(losses, weight, input), reduction)


@spells("binary_cross_entropy_with_logits", of=(torch,))
def binary_cross_entropy_with_logits(
    input: Expr, target: Expr, weight: Any = None, pos_weight: Any = None, reduction: int = _MEAN
) -> Any:
    # Each side of 0 has the form in which nothing cancels, in the value or in a derivative.
    is_negative, positive = input < 0, target if pos_weight is None else target * pos_weight
    tail = ops.softplus(ops.where(is_negative, input, -input))
    if pos_weight is not None:
        tail = tail * (positive + (1 - target))
    losses = tail + ops.where(is_negative, -positive, 1 - target) * input
    return _reduced(_weighted(losses, weight, input), reduction)


def _class_axis(input: Expr) -> int:
    return min(input.ndim - 1, 1)


def _along_classes(x: Expr, input: Expr) -> Expr:
    if x.shape != (input.shape[_class_axis(input)],):
        raise Unsupported
    return x.reindex([0, *[None] * (input.ndim - 2)])


def _on_labels(
    log_p: Expr, target: Expr, weight: Any, reduction: int, ignore_index: int, smoothing: Any = 0
) -> Any:
    """The label picks its class by a mask, so the gradient is one loop and needs no scatter."""
    axis = _class_axis(log_p)
    classes = log_p.shape[axis]
    if target.type is not INT64 or target.shape != log_p.shape[:axis] + log_p.shape[axis + 1 :]:
        raise Unsupported
    counts = target != ignore_index
    if not movement.holds(~counts | ((target >= 0) & (target < classes))):
        raise Unsupported
    labels = target.reindex([*range(axis), None, *range(axis, target.ndim)])
    is_label = labels == movement.arange(classes, axis, log_p.ndim)
    weights = counts.to(log_p.type.carrier)
    if weight is not None:
        weight = ops.stop_gradient(weight)
        log_p = log_p * _along_classes(weight, log_p)
        weights = weights * movement.gather(weight, [ops.where(counts, target, 0)])
    losses = -ops.sum(ops.where(is_label, log_p, 0), axis)
    if smoothing:
        losses = losses * (1 - smoothing) - ops.sum(log_p, axis) * (smoothing / classes)
    losses = ops.where(counts, losses, 0)
    if reduction != _MEAN:
        return _reduced(losses, reduction)
    return (ops.sum(losses) / ops.sum(weights)).to(log_p.type)


@spells("nll_loss_nd", of=(NN,))
def nll_loss(
    input: Expr, target: Expr, weight: Any = None, reduction: int = _MEAN, ignore_index: int = -100
) -> Any:
    return _on_labels(input, target, weight, reduction, ignore_index)


@spells("cross_entropy_loss", of=(NN,))
def cross_entropy(
    input: Expr,
    target: Expr,
    weight: Any = None,
    reduction: int = _MEAN,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
) -> Any:
    axis = _class_axis(input)
    log_p = ops.log_softmax(input, axis)
    if not target.type.is_float:
        return _on_labels(log_p, target, weight, reduction, ignore_index, label_smoothing)
    if target.shape != input.shape:
        raise Unsupported
    if label_smoothing:
        target = target * (1 - label_smoothing) + label_smoothing / input.shape[axis]
    terms = log_p * (target if weight is None else target * _along_classes(weight, input))
    return _reduced(-ops.sum(terms, axis), reduction)
