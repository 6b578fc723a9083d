"""PyTorch's functions that join, repeat or look up elements."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
import torch
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from torch import Tensor

from lanewise import ops
from lanewise.graph.context import Unsupported
from lanewise.graph.expr import Expr
from lanewise.interop.torch import history
from lanewise.interop.torch.spellings.table import NN, as_element, numpys, spells, unpacked
from lanewise.ops import movement
from lanewise.types.element import INT32, INT64

_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


@spells("cat", "concat", "concatenate")
def cat(tensors: Any, dim: int = 0) -> Expr:
    return movement.concatenate(tensors, operator.index(dim))


@spells("stack")
def stack(tensors: Any, dim: int = 0) -> Expr:
    return movement.stack(tensors, operator.index(dim))


@spells("roll")
def roll(input: Expr, shifts: Any, dims: Any = None) -> Any:
    return numpys(np.roll)(input, shifts, dims)


@spells("flip")
def flip(input: Expr, *axes: Any, dims: Any = None) -> Expr:
    for axis in normalize_axis_tuple(unpacked(axes) if dims is None else dims, input.ndim):
        input = input.sliced(axis, slice(None, None, -1))
    return input


@spells("repeat", "tile", gives="dense")
def repeat(input: Expr, *counts: Any) -> Any:
    return numpys(np.tile)(input, unpacked(counts))


@spells("repeat_interleave", gives="dense")
def repeat_interleave(input: Expr, repeats: Any, dim: Any = None) -> Any:
    return numpys(np.repeat)(input, repeats, dim)


@spells("diff")
def diff(input: Expr, n: int = 1, dim: int = -1) -> Expr:
    axis = normalize_axis_index(dim, input.ndim)
    for _ in range(n):
        input = input.sliced(axis, slice(1, None)) - input.sliced(axis, slice(-1))
    return input


def _triangle(keeps: Any) -> Any:
    def triangle(input: Expr, diagonal: int = 0) -> Any:
        rows, columns = (movement.arange(input.shape[axis - 2], axis, 2) for axis in (0, 1))
        return ops.where(keeps(columns - rows, diagonal), input, False)

    return triangle


spells("tril")(_triangle(operator.le))
spells("triu")(_triangle(operator.ge))


@spells("pad", of=(NN,), on_samples=False)
def pad(input: Expr, pad: Any, mode: str = "constant", value: Any = None) -> Expr:
    pairs = [tuple(map(operator.index, pad[i : i + 2])) for i in range(0, len(pad), 2)]
    unpadded = input.ndim - len(pairs)
    if len(pad) % 2 or unpadded < 0 or min(pad) < 0:
        raise Unsupported
    if mode != "constant" and (value or len(pairs) > 3 or unpadded not in (1, 2)):
        raise Unsupported
    filler = as_element(False if value is None else value, input.type)
    return movement.pad(input, [(0, 0)] * unpadded + pairs[::-1], _PAD_MODES[mode], filler)


def _index(index: Expr, length: int) -> Expr:
    return movement.checked_index(index, length, wraps=False)


@spells("gather", gives="dense")
def gather(input: Expr, dim: int, index: Expr) -> Expr:
    axis = normalize_axis_index(dim, input.ndim)
    lengths = list(enumerate(zip(input.shape, index.shape, strict=True)))
    if any(wanted > length for i, (length, wanted) in lengths if i != axis):
        raise Unsupported
    subscripts = [movement.arange(wanted, i, input.ndim) for i, (_, wanted) in lengths]
    subscripts[axis] = _index(index, input.shape[axis])
    return movement.gather(input, subscripts)


@spells("take_along_dim", gives="dense")
def take_along_dim(input: Expr, indices: Expr, dim: int) -> Expr:
    axis = normalize_axis_index(dim, input.ndim)
    return movement.take_along_axis(input, _index(indices, input.shape[axis]), axis)


@spells("take", gives="dense")
def take(input: Expr, index: Expr) -> Expr:
    return movement.take(input.flat(), [movement.checked_index(index, input.term.size)], 0)


@spells("index_select", gives="dense")
def index_select(input: Expr, dim: int, index: Expr) -> Expr:
    axis = normalize_axis_index(dim, input.ndim)
    return movement.take(input, [_index(index.flat(), input.shape[axis])], axis)


@spells("embedding", of=(torch,), gives="dense")
def embedding(
    weight: Expr,
    indices: Expr,
    padding_idx: int = -1,
    by_frequency: bool = False,
    sparse: bool = False,
) -> Any:
    """The gradient of a table that is trained is PyTorch's, which adds whole rows."""
    if torch.is_grad_enabled() and weight.type.is_float and history.is_tracked(weight.term):
        raise Unsupported
    return movement.take(weight, [_index(indices, weight.shape[0])], 0)


@spells("one_hot", of=(NN,), on_samples=False, gives="dense")
def one_hot(tensor: Expr, num_classes: int) -> Expr:
    if tensor.type is not INT64 or num_classes < 1:
        raise Unsupported
    labels = _index(tensor, num_classes).reindex([*range(tensor.ndim), None])
    return (labels == movement.arange(operator.index(num_classes))).to(INT64)


@spells("searchsorted", of=(torch,), gives="dense")
def searchsorted(
    sorted_sequence: Expr,
    input: Any,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: Any = None,
) -> Any:
    """PyTorch puts NaN past the end, and so does NumPy among edges that are sorted."""
    if type(input) is not Expr or input.type is not sorted_sequence.type:
        raise Unsupported
    found = numpys(np.searchsorted)(sorted_sequence, input, side or ("right" if right else "left"))
    return found.to(INT32 if out_int32 else INT64)


@spells("bucketize", of=(torch, Tensor), gives="dense")
def bucketize(input: Any, boundaries: Expr, **named: Any) -> Any:
    return searchsorted(boundaries, input, **named)
