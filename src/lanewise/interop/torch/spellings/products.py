"""PyTorch's products. Short ones fuse; the others go to PyTorch, and `grad` passes through them."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
import torch

from lanewise.graph.expr import Expr
from lanewise.interop.torch.spellings.table import NN, functions, numpys, spell, spells, unpacked
from lanewise.ops import movement
from lanewise.trace.numpy.table import DERIVATIVES
from lanewise.trace.state import Arguments, Keywords

_MATMULS = [operator.matmul, *functions("matmul", "mm", "bmm", "mv", "dot")]
(_EINSUM,) = functions("einsum", of=(torch._VF,))

for _function in _MATMULS:
    spell(_function, numpys(np.matmul), gives="dense")
spells("inner", gives="dense")(numpys(np.inner))


@spells("outer", "ger", gives="dense")
def outer(input: Expr, vec2: Expr) -> Expr:
    return input.reindex([0, None]) * vec2


@spells("einsum", of=(torch,))
def einsum(equation: str, *operands: Any) -> Any:
    return numpys(np.einsum)(equation, *unpacked(operands))


@spells("linear", of=(NN,), gives="dense")
def linear(input: Expr, weight: Expr, bias: Any = None) -> Expr:
    batch = list(range(input.ndim - 1))
    y = movement.contract([input, weight], [[*batch, "in"], ["out", "in"]], [*batch, "out"])
    return y if bias is None else (y + bias).broadcast_to(y.term.shape)


def derivative(function: Any, args: Arguments, kwargs: Keywords) -> Any:
    """`Library.derivative`."""
    if kwargs:
        return None
    if any(function is each for each in _MATMULS):
        return DERIVATIVES[np.matmul](*args)
    if function is _EINSUM and len(args) == 2:
        return DERIVATIVES[np.einsum](args[0], *args[1])
    return None
