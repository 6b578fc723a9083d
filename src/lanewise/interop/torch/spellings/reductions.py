"""PyTorch's reductions and scans. One of `x[mask]` gets x, and the mask as `selected`."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lanewise import ops
from lanewise.graph.context import Unsupported
from lanewise.graph.expr import Expr
from lanewise.interop.torch.memory import ELEMENTS
from lanewise.interop.torch.spellings.table import numpys, spells
from lanewise.ops.reductions.folding import axis_of, positions
from lanewise.ops.reductions.sums import root_of_squares
from lanewise.types.element import INT64, UINT8


def _axes(x: Expr, dim: Any) -> Any:
    """To PyTorch an empty `dim` means every axis, and a 0-d tensor has an axis 0."""
    if dim in ((), []) or (not x.ndim and dim in (0, -1)):
        return None
    return tuple(dim) if isinstance(dim, list | tuple) else dim


def _as(x: Expr, dtype: Any) -> Expr:
    return x if dtype is None else x.to(ELEMENTS[dtype])


def _accumulated(ours: Callable[..., Expr], x: Expr, dtype: Any) -> Expr:
    """Integers of any kind are summed as int64, unless `dtype` says otherwise."""
    x = _as(x, dtype)
    return _as(ours(x if x.type.is_float else x.to(INT64)), dtype)


def _plain(ours: Callable[..., Any], name: str) -> None:
    @spells(name)
    def reduction(input: Expr, dim: Any = None, keepdim: bool = False) -> Any:
        return ours(input, _axes(input, dim), keepdims=keepdim)


def _truth(ours: Callable[..., Any], name: str) -> None:
    @spells(name, takes_mask=True)
    def truth(input: Expr, dim: Any = None, keepdim: bool = False, *, selected: Any = None) -> Any:
        result = ours(input, dim if input.ndim else None, keepdims=keepdim, selected=selected)
        return result.to(UINT8) if input.type is UINT8 else result


def _extreme(
    name: str, whole: Callable[..., Any], place: Callable[..., Any], pair: Callable[..., Any]
) -> None:
    @spells(name, takes_mask=True)
    def extreme(
        input: Any,
        dim: Any = None,
        keepdim: bool = False,
        *,
        other: Any = None,
        selected: Any = None,
    ) -> Any:
        x = input
        if selected is not None and (dim is not None or other is not None):
            raise Unsupported
        if other is not None or isinstance(dim, Expr):
            return pair(x, dim if other is None else other)
        if dim is None:
            return numpys(getattr(np, name))(x, selected=selected)
        # The gradient goes to the one element that `indices` names, where `amax` shares it out.
        axis = axis_of(name, x, dim)
        is_named = positions(x, (axis,)) == place(x, axis, keepdims=True)
        values = whole(x, axis, keepdims=keepdim)
        if x.type.is_float:
            named = ops.sum(ops.where(is_named, x, 0), axis, keepdims=keepdim)
            values = ops.straight_through(values, named)
        return values, place(x, axis, keepdims=keepdim)


def _variance(
    ours: Callable[..., Any],
    input: Expr,
    dim: Any = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Any:
    if type(dim) is bool:
        dim, unbiased = None, dim
    lost = int(unbiased) if correction is None else correction
    return ours(input, _axes(input, dim), ddof=lost, keepdims=keepdim)


def _normalised(ours: Callable[..., Any], name: str) -> None:
    @spells(name)
    def normalised(input: Expr, dim: int, dtype: Any = None) -> Any:
        return ours(_as(input, dtype), _axes(input, dim))


_plain(ops.max, "amax")
_plain(ops.min, "amin")
_plain(ops.argmax, "argmax")
_plain(ops.argmin, "argmin")
_plain(ops.logsumexp, "logsumexp")
_truth(numpys(np.any), "any")
_truth(numpys(np.all), "all")
spells("_is_all_true")(ops.all)  # torch.distributions validates with it.
_extreme("max", ops.max, ops.argmax, ops.maximum)
_extreme("min", ops.min, ops.argmin, ops.minimum)
spells("var")(partial(_variance, ops.var))
spells("std")(partial(_variance, ops.std))
_normalised(ops.softmax, "softmax")
_normalised(ops.log_softmax, "log_softmax")


@spells("sum", takes_mask=True)
def sum(
    input: Expr, dim: Any = None, keepdim: bool = False, *, dtype: Any = None, selected: Any = None
) -> Any:
    total = partial(numpys(np.sum), axis=_axes(input, dim), keepdims=keepdim, selected=selected)
    return _accumulated(total, input, dtype)


@spells("nansum")
def nansum(input: Expr, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    return sum(ops.where(ops.isnan(input), False, input), dim, keepdim, dtype=dtype)


@spells("mean", takes_mask=True)
def mean(
    input: Expr, dim: Any = None, keepdim: bool = False, *, dtype: Any = None, selected: Any = None
) -> Any:
    x = _as(input, dtype)
    return numpys(np.mean)(x, _axes(x, dim), keepdims=keepdim, selected=selected)


@spells("prod")
def prod(input: Expr, dim: Any = None, keepdim: bool = False) -> Any:
    return numpys(np.prod)(input, dim, keepdims=keepdim)


@spells("count_nonzero")
def count_nonzero(input: Expr, dim: Any = None) -> Any:
    return sum(input != 0, dim)


@spells("var_mean")
def var_mean(input: Expr, dim: Any = None, *, keepdim: bool = False, **named: Any) -> Any:
    return _variance(ops.var, input, dim, keepdim=keepdim, **named), mean(input, dim, keepdim)


@spells("cumsum")
def cumsum(input: Expr, dim: int, *, dtype: Any = None) -> Any:
    return _accumulated(lambda x: ops.cumsum(x, dim) if x.ndim else ops.sum(x), input, dtype)


@spells("logcumsumexp")
def logcumsumexp(input: Expr, dim: int) -> Any:
    return ops.logcumsumexp(input, dim)


@spells("vector_norm", of=(torch.linalg,))
def vector_norm(
    x: Expr, ord: float = 2, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Any:
    x = _as(x, dtype)
    if ord == math.inf:
        return ops.max(abs(x), _axes(x, dim), keepdims=keepdim)
    if ord == 1:
        return sum(abs(x), dim, keepdim)
    if ord != 2:
        raise Unsupported
    squares = sum(x * x, dim, keepdim)
    return root_of_squares(squares)


@spells("norm", of=(torch, Tensor))
def norm(
    input: Expr, p: Any = "fro", dim: Any = None, keepdim: bool = False, dtype: Any = None
) -> Any:
    return vector_norm(input, 2 if p in ("fro", None) else p, dim, keepdim, dtype=dtype)


@spells("norm", of=(torch.linalg,))
def linalg_norm(
    A: Expr, ord: Any = None, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Any:
    if ord not in (None, "fro") and A.ndim > 1 and type(dim) is not int:
        raise Unsupported
    return norm(A, ord, dim, keepdim, dtype)
