"""The element-wise losses of `torch.nn.functional`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torch.nn import functional

import lanewise as lw
from lanewise.interop.numpy_spellings.table import translate, unsupported
from lanewise.interop.torch_spellings.table import spells
from lanewise.ops.definition import operand
from lanewise.trace.tracer import Tracer

_REDUCTIONS: dict[str, Callable[[Tracer], Any]] = {
    "none": lambda losses: losses,
    "mean": lw.mean,
    "sum": lw.sum,
}


def _loss(each: Callable[..., Any]) -> None:
    """Declare a loss by its value at each element. PyTorch passes every option, and by name."""
    name = each.__name__

    @spells(name, of=(functional,))
    def loss(input: Any, target: Any, *, reduction: str, **options: Any) -> Any:
        if reduction not in _REDUCTIONS:
            raise unsupported(name, "reduction", reduction)
        given = {key: value for key, value in options.items() if value is not None}
        losses = translate(name, each, operand(input), operand(target), **given)
        return _REDUCTIONS[reduction](losses)


@_loss
def mse_loss(input: Tracer, target: Tracer) -> Any:
    return (input - target) ** 2


@_loss
def l1_loss(input: Tracer, target: Tracer) -> Any:
    return abs(input - target)


@_loss
def binary_cross_entropy_with_logits(
    input: Tracer, target: Tracer, weight: Any = None, pos_weight: Any = None
) -> Any:
    if input.shape != target.shape:
        raise ValueError(f"the target's shape is {target.shape}, but must be {input.shape}")
    positive = target if pos_weight is None else target * pos_weight
    losses = positive * lw.softplus(-input) + (1 - target) * lw.softplus(input)
    return losses if weight is None else losses * weight
