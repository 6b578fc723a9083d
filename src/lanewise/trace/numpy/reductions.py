"""NumPy's reductions and scans. One of `x[mask]` gets x, and the mask as `selected`."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from lanewise import ops
from lanewise.graph.context import Unsupported, current, number_type
from lanewise.graph.expr import Expr, number, operand
from lanewise.ops import movement
from lanewise.ops.definition import FUNCTIONS
from lanewise.ops.reductions.folding import axes_of, is_empty, squeezed
from lanewise.ops.reductions.sums import root_of_squares
from lanewise.trace.numpy.table import as_type, spells
from lanewise.types.element import BOOL, FLOAT64, INT64, UINT64

_LONGEST_PRODUCT = 8

reduces = partial(spells, takes_mask=True)


def _picked(
    a: Any, axis: Any, keepdims: bool, where: Any, selected: Expr | None, out: Any = None
) -> tuple[Any, Any]:
    """The array to reduce, and the mask of its elements that count, or None for all."""
    x = Expr(operand(a).term)
    if out is not None or (selected is not None and (axis is not None or keepdims)):
        raise Unsupported
    if where is True:
        return x, selected
    if operand(where).type is not BOOL:
        raise Unsupported
    mask = operand(where).broadcast_to(x.term.shape)
    return x, mask if selected is None else mask & selected


def _reduce(name: str, x: Any, mask: Any, neutral: Any, axis: Any, keepdims: bool) -> Any:
    if isinstance(axis, list):
        raise Unsupported
    x = x if mask is None else ops.where(mask, x, neutral)
    return FUNCTIONS[name](x, axis=axis, keepdims=keepdims)


def _as(x: Any, dtype: Any) -> Any:
    return x if dtype is None else ops.cast(x, as_type(dtype))


def _initial(initial: Any, like: Expr) -> Expr:
    if operand(initial).ndim or (operand(initial).type.is_float and not like.type.is_float):
        raise Unsupported
    is_checked = number_type(initial) is int and like.type.is_integer
    return Expr(number(initial, like.type)) if is_checked else operand(initial).to(like.type)


@reduces("sum", ".sum()")
def sum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    selected: Expr | None = None,
) -> Any:
    x, mask = _picked(a, axis, keepdims, where, selected, out)
    total = _reduce("sum", _as(x, dtype), mask, False, axis, keepdims)
    return _as(total if initial is None else total + _initial(initial, total), dtype)


@spells("prod", ".prod()")
def prod(
    a: Any, axis: Any = None, dtype: None = None, out: None = None, keepdims: bool = False
) -> Any:
    """A short one, as of a box's sides."""
    x, _ = _picked(a, axis, keepdims, True, None, out)
    axes = axes_of("prod", x, axis)
    if dtype is not None or not 0 < math.prod(x.shape[i] for i in axes) <= _LONGEST_PRODUCT:
        raise Unsupported
    x = x if x.type.is_float else x.to(UINT64 if x.type.kind == "uint" else INT64)
    for each in axes:
        x = reduce(Expr.__mul__, [x.sliced(each, slice(i, i + 1)) for i in range(x.shape[each])])
    return squeezed(x, axes, keepdims)


def _quotient_type(x: Expr, dtype: Any) -> Any:
    if dtype is not None and not as_type(dtype).is_float:
        raise Unsupported
    return current().promotion.quotient(x.type) if dtype is None else as_type(dtype)


@reduces("mean", ".mean()")
def mean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: Any = True,
    selected: Expr | None = None,
) -> Any:
    x, mask = _picked(a, axis, keepdims, where, selected, out)
    element = _quotient_type(x, dtype)
    if mask is None:
        return _reduce("mean", x.to(element), None, None, axis, keepdims)
    total = _reduce("sum", x.to(FLOAT64), mask, 0, axis, keepdims)
    return (total / sum(mask, axis, keepdims=keepdims)).to(element)


def _spread(
    name: str,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    correction: Any = None,
    selected: Expr | None = None,
) -> Any:
    x, mask = _picked(a, axis, keepdims, where, selected, out)
    element = _quotient_type(x, dtype)
    if mask is None:
        return FUNCTIONS[name](
            x.to(element), axis=axis, ddof=ddof, correction=correction, keepdims=keepdims
        )
    deviation = x.to(FLOAT64) - mean(x, axis, np.float64, keepdims=True, where=mask)
    freedom = ops.maximum(
        sum(mask, axis, keepdims=keepdims) - (ddof if correction is None else correction), 0
    )
    variance = _reduce("sum", ops.square(deviation), mask, 0, axis, keepdims) / freedom
    return (root_of_squares(variance) if name == "std" else variance).to(element)


def _extreme(
    name: str,
    a: Any,
    axis: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
    selected: Expr | None = None,
) -> Any:
    x, mask = _picked(a, axis, keepdims, where, selected, out)
    if initial is None and mask is None:
        return _reduce(name, x, None, None, axis, keepdims)
    if initial is None:
        if where is not True or not movement.holds(ops.any(mask)):
            raise Unsupported  # NumPy raises its error for an empty array.
        return _reduce(name, x, mask, _worst(name, x), axis, keepdims)
    first = _initial(initial, x)
    if is_empty(x, axes_of(name, x, axis)):
        raise Unsupported
    return FUNCTIONS[f"{name}imum"](_reduce(name, x, mask, first, axis, keepdims), first)


def _worst(name: str, x: Expr) -> Any:
    if x.type.is_float:
        return math.inf if name == "min" else -math.inf
    return (x.type.max if name == "min" else x.type.min).item()


def _position(name: str, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _reduce(name, a, None, None, axis, keepdims)


def _truth(
    name: str,
    a: Any,
    axis: Any = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: Any = True,
    selected: Expr | None = None,
) -> Any:
    x, mask = _picked(a, axis, keepdims, where, selected, out)
    return _reduce(name, x, mask, name == "all", axis, keepdims)


var, std = (reduces(name, f".{name}()")(partial(_spread, name)) for name in ("var", "std"))
max, min = (
    reduces(name, f"a{name}", f".{name}()")(partial(_extreme, name)) for name in ("max", "min")
)
argmax, argmin = (
    spells(name, f".{name}()")(partial(_position, name)) for name in ("argmax", "argmin")
)
any, all = (reduces(name, f".{name}()")(partial(_truth, name)) for name in ("any", "all"))


@spells("cumsum", ".cumsum()")
def cumsum(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return _as(ops.cumsum(_as(operand(a), dtype), axis=axis), dtype)


def _skipping_nans(
    reduction: Callable[..., Any], a: Any, *args: Any, where: Any = True, **kwargs: Any
) -> Any:
    if operand(a).type.is_float:
        where = ~ops.isnan(a) & where
    return reduction(a, *args, where=where, **kwargs)


def _nan_extreme(name: str, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    x = operand(a)
    if not x.type.is_float:
        return _extreme(name, x, axis, None, keepdims)
    is_number = ~ops.isnan(x)
    found = _reduce(name, x, is_number, _worst(name, x), axis, keepdims)
    return ops.where(any(is_number, axis, keepdims=keepdims), found, math.nan)


nansum, nanmean, nanvar, nanstd = (
    reduces(f"nan{name}")(partial(_skipping_nans, each))
    for name, each in (("sum", sum), ("mean", mean), ("var", var), ("std", std))
)
nanmax, nanmin = (spells(f"nan{name}")(partial(_nan_extreme, name)) for name in ("max", "min"))


@spells("nancumsum")
def nancumsum(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return cumsum(ops.where(ops.isnan(a), False, a), axis, dtype)


@reduces("count_nonzero")
def count_nonzero(
    a: Any, axis: Any = None, *, keepdims: bool = False, selected: Expr | None = None
) -> Any:
    return sum(operand(a).to(BOOL), axis, keepdims=keepdims, selected=selected)


@spells("ptp")
def ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return max(a, axis, keepdims=keepdims) - min(a, axis, keepdims=keepdims)


@spells("linalg.norm")
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = operand(x)
    x = x.to(current().promotion.quotient(x.type))
    count = x.ndim if axis is None else len(axes_of("norm", x, axis))
    if (ord is None and (axis is None or count <= 2)) or (ord, count) in ((2, 1), ("fro", 2)):
        return root_of_squares(sum(x * x, axis, keepdims=keepdims))
    if count == 1 and ord in (1, math.inf):
        return (sum if ord == 1 else max)(abs(x), axis, keepdims=keepdims)
    raise Unsupported
