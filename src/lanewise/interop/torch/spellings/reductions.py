"""PyTorch's reductions and scans."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

import lanewise as lw
from lanewise.interop.numpy_spellings import reductions as numpy
from lanewise.interop.numpy_spellings.table import unsupported
from lanewise.interop.torch_spellings.table import spells
from lanewise.ops.definition import operand
from lanewise.ops.reductions.folding import axis_of, positions
from lanewise.ops.reductions.sums import root_of_squares
from lanewise.trace.tracer import Tracer
from lanewise.types.element import INT64, UINT8, element_type


class Extremes(NamedTuple):
    values: Any
    indices: Any


def _axes(x: Tracer, dim: Any) -> Any:
    """To PyTorch an empty `dim` means every axis, and a 0-d tensor has an axis 0."""
    return None if dim in ((), []) or (not x.ndim and dim in (0, -1)) else dim


def _as(x: Tracer, dtype: Any) -> Tracer:
    return x if dtype is None else x.to(element_type(dtype))


def _accumulated(ours: Callable[..., Tracer], x: Tracer, dtype: Any) -> Tracer:
    """Integers of any kind are summed as int64, unless `dtype` says otherwise."""
    x = _as(x, dtype)
    return _as(ours(x if x.type.is_float else x.to(INT64)), dtype)


def _plain(ours: Callable[..., Any], name: str) -> None:
    @spells(name)
    def reduction(input: Tracer, dim: Any = None, keepdim: bool = False) -> Any:
        return ours(input, _axes(input, dim), keepdims=keepdim)


def _truth(ours: Callable[..., Any], name: str) -> None:
    @spells(name)
    def truth(input: Tracer, dim: Any = None, keepdim: bool = False) -> Any:
        result = ours(input, dim if input.ndim else None, keepdims=keepdim)
        return result.to(UINT8) if input.type is UINT8 else result


def _extreme(
    name: str, whole: Callable[..., Any], place: Callable[..., Any], pair: Callable[..., Any]
) -> None:
    @spells(name)
    def extreme(input: Any, dim: Any = None, keepdim: bool = False, *, other: Any = None) -> Any:
        x = operand(input)
        if other is not None or isinstance(dim, Tracer | Tensor):
            return pair(x, dim if other is None else other)
        if dim is None:
            return whole(x)
        # The gradient goes to the one element that `indices` names, where `amax` shares it out.
        axis = axis_of(name, x, dim)
        is_named = positions(x, (axis,)) == place(x, axis, keepdims=True)
        values = whole(x, axis, keepdims=keepdim)
        if x.type.is_float:
            named = lw.sum(lw.where(is_named, x, 0), axis, keepdims=keepdim)
            values = lw.straight_through(values, named)
        return Extremes(values, place(x, axis, keepdims=keepdim))


def _spread(ours: Callable[..., Any], name: str) -> None:
    @spells(name)
    def spread(
        input: Tracer,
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
    @spells(name, of=(torch, Tensor, torch.special, functional))
    def normalised(input: Tracer, dim: Any, dtype: Any = None, _stacklevel: int = 0) -> Any:
        if dim is None:
            raise unsupported(name, "dim", None)
        return ours(_as(input, dtype), _axes(input, dim))


_plain(lw.max, "amax")
_plain(lw.min, "amin")
_plain(lw.argmax, "argmax")
_plain(lw.argmin, "argmin")
_plain(lw.logsumexp, "logsumexp")
_truth(lw.any, "any")
_truth(lw.all, "all")
_extreme("max", lw.max, lw.argmax, lw.maximum)
_extreme("min", lw.min, lw.argmin, lw.minimum)
_spread(lw.var, "var")
_spread(lw.std, "std")
_normalised(lw.softmax, "softmax")
_normalised(lw.log_softmax, "log_softmax")


@spells("sum")
def sum(input: Tracer, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    return _accumulated(lambda x: numpy.sum(x, _axes(x, dim), keepdims=keepdim), input, dtype)


@spells("mean")
def mean(input: Tracer, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    return numpy.mean(_as(input, dtype), _axes(input, dim), keepdims=keepdim)


@spells("cumsum")
def cumsum(input: Tracer, dim: int, *, dtype: Any = None) -> Any:
    return _accumulated(lambda x: lw.cumsum(x, dim) if x.ndim else lw.sum(x), input, dtype)


@spells("logcumsumexp")
def logcumsumexp(input: Tracer, dim: int) -> Any:
    return lw.logcumsumexp(input, dim)


@spells("vector_norm", of=(torch.linalg,))
def vector_norm(
    x: Tracer, ord: float = 2, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Any:
    x = _as(x, dtype)
    if ord == math.inf:
        return lw.max(abs(x), _axes(x, dim), keepdims=keepdim)
    if ord == 1:
        return sum(abs(x), dim, keepdim)
    if ord != 2:
        raise unsupported("a norm", "ord", ord)
    squares = sum(x * x, dim, keepdim)
    return root_of_squares(squares)


@spells("norm", of=(torch, Tensor))
def norm(
    input: Tracer, p: Any = "fro", dim: Any = None, keepdim: bool = False, dtype: Any = None
) -> Any:
    return vector_norm(input, 2 if p in ("fro", None) else p, dim, keepdim, dtype=dtype)


@spells("norm", of=(torch.linalg,))
def linalg_norm(
    A: Tracer, ord: Any = None, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Any:
    if ord not in (None, "fro") and A.ndim > 1 and type(dim) is not int:
        raise unsupported("a matrix norm", "ord", ord)
    return norm(A, ord, dim, keepdim, dtype)


@spells("normalize", of=(functional,))
def normalize(input: Tracer, p: float = 2, dim: int = 1, eps: float = 1e-12) -> Any:
    return input / lw.clip(vector_norm(input, p, dim, keepdim=True), eps)
