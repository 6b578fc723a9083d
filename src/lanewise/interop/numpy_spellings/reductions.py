"""NumPy's reductions and scans. Those of `x[mask]` become reductions with `where=mask`."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import lanewise as lw
from lanewise.calls.ufunc_keywords import write_results
from lanewise.interop.indexing import without_selection
from lanewise.interop.numpy_spellings.arrays import as_type, astype, size
from lanewise.interop.numpy_spellings.elementwise import isclose
from lanewise.interop.numpy_spellings.table import FUNCTIONS, spells, unsupported
from lanewise.ops.definition import BUILTINS, operand
from lanewise.ops.reductions.sums import root_of_squares
from lanewise.trace.errors import refusal
from lanewise.trace.tracer import Tracer
from lanewise.types.element import BOOL, FLOAT64


def _picked(a: Any, axis: Any, keepdims: bool, where: Any) -> tuple[Any, Any]:
    """The array to reduce, and the mask of its elements that count, or None for all."""
    x = operand(a)
    if where is not True:
        return x, operand(where).broadcast_to(x.shape)
    return without_selection(x) if axis is None and not keepdims else (x, None)


def _reduce(name: str, x: Any, mask: Any, neutral: Any, axis: Any, keepdims: bool) -> Any:
    x = x if mask is None else lw.where(mask, x, neutral)
    return BUILTINS[name](x, axis=axis, keepdims=keepdims)


def _finish(name: str, result: Any, dtype: Any, out: Any) -> Any:
    return write_results(name, result if dtype is None else astype(result, dtype), out, None)


@spells("sum")
def sum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    x, mask = _picked(a, axis, keepdims, where)
    x = x if dtype is None else astype(x, dtype)
    total = _reduce("sum", x, mask, False, axis, keepdims)
    total = total if initial is None else total + operand(initial).to(total.type)
    return _finish("sum", total, dtype, out)


def _quotient_type(x: Tracer, dtype: Any) -> Any:
    if dtype is not None and not as_type(dtype).is_float:
        raise unsupported("a mean or variance", "dtype", dtype)
    return x.trace.promotion.quotient(x.type) if dtype is None else as_type(dtype)


@spells("mean")
def mean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    x, mask = _picked(a, axis, keepdims, where)
    element = _quotient_type(x, dtype)
    if mask is None:
        result = BUILTINS["mean"](x.to(element), axis=axis, keepdims=keepdims)
    else:
        total = _reduce("sum", x.to(FLOAT64), mask, 0, axis, keepdims)
        result = (total / sum(mask, axis, keepdims=keepdims)).to(element)
    return write_results("mean", result, out, None)


def _spread(
    name: str,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    correction: Any = None,
) -> Any:
    x, mask = _picked(a, axis, keepdims, where)
    element, ddof = _quotient_type(x, dtype), ddof if correction is None else correction
    if mask is None:
        result = BUILTINS[name](x.to(element), axis=axis, ddof=ddof, keepdims=keepdims)
    else:
        deviation = x.to(FLOAT64) - mean(x, axis, np.float64, keepdims=True, where=mask)
        freedom = lw.maximum(sum(mask, axis, keepdims=keepdims) - ddof, 0)
        variance = _reduce("sum", lw.square(deviation), mask, 0, axis, keepdims) / freedom
        result = (root_of_squares(variance) if name == "std" else variance).to(element)
    return write_results(name, result, out, None)


def _extreme(
    name: str,
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    x, mask = _picked(a, axis, keepdims, where)
    if initial is None:
        if mask is not None:
            raise refusal(
                f"a mask may pick no element, and then there is no {name}",
                f"Say what to give then, as in `x[mask].{name}(initial=0)`.",
            )
        return write_results(name, _reduce(name, x, None, None, axis, keepdims), out, None)
    initial = operand(initial).to(x.type)
    if size(x, axis):
        result = BUILTINS[f"{name}imum"](_reduce(name, x, mask, initial, axis, keepdims), initial)
    else:
        result = initial.broadcast_to(sum(x, axis, keepdims=keepdims).shape)
    return write_results(name, result, out, None)


def _position(
    name: str, a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False
) -> Any:
    return write_results(name, _reduce(name, a, None, None, axis, keepdims), out, None)


def _truth(
    name: str,
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    x, mask = _picked(a, axis, keepdims, where)
    return write_results(name, _reduce(name, x, mask, name == "all", axis, keepdims), out, None)


var, std = (spells(name)(partial(_spread, name)) for name in ("var", "std"))
max, min = (spells(name, f"a{name}")(partial(_extreme, name)) for name in ("max", "min"))
argmax, argmin = (spells(name)(partial(_position, name)) for name in ("argmax", "argmin"))
any, all = (spells(name)(partial(_truth, name)) for name in ("any", "all"))


@spells("cumsum")
def cumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    x = operand(a) if dtype is None else astype(operand(a), dtype)
    return _finish("cumsum", BUILTINS["cumsum"](x, axis=axis), dtype, out)


def logaddexp_reduce(array: Any, axis: Any, keepdims: bool = False) -> Any:
    return BUILTINS["logsumexp"](array, axis=axis, keepdims=keepdims)


def logaddexp_accumulate(array: Any, axis: int) -> Any:
    return BUILTINS["logcumsumexp"](array, axis=axis)


def _skipping_nans(reduction: Callable[..., Any]) -> Callable[..., Any]:
    def skipping(a: Any, *args: Any, where: Any = True, **kwargs: Any) -> Any:
        if operand(a).type.is_float:
            where = ~lw.isnan(a) & where
        return reduction(a, *args, where=where, **kwargs)

    skipping.__wrapped__ = reduction  # type: ignore[attr-defined]
    return skipping


def _nan_extreme(
    name: str, a: Any, axis: Any = None, out: Any = None, keepdims: bool = False
) -> Any:
    x = operand(a)
    if not x.type.is_float:
        return _extreme(name, x, axis, out, keepdims)
    is_number = ~lw.isnan(x)
    found = _reduce(name, x, is_number, math.inf if name == "min" else -math.inf, axis, keepdims)
    result = lw.where(any(is_number, axis, keepdims=keepdims), found, math.nan)
    return write_results(name, result, out, None)


FUNCTIONS.update(
    {
        np.nansum: _skipping_nans(sum),
        np.nanmean: _skipping_nans(mean),
        np.nanvar: _skipping_nans(var),
        np.nanstd: _skipping_nans(std),
        np.nanmax: partial(_nan_extreme, "max"),
        np.nanmin: partial(_nan_extreme, "min"),
    }
)


@spells("nancumsum")
def nancumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    return cumsum(lw.where(lw.isnan(a), False, a), axis, dtype, out)


@spells("count_nonzero")
def count_nonzero(a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Any:
    return sum(a.to(BOOL), axis, keepdims=keepdims)


@spells("ptp")
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    high, low = max(a, axis, keepdims=keepdims), min(a, axis, keepdims=keepdims)
    return lw.subtract(high, low, out=out)


@spells("allclose")
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return all(isclose(a, b, rtol, atol, equal_nan))


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = operand(x)
    x = x.to(x.trace.promotion.quotient(x.type))
    is_vector = isinstance(axis, int) or (axis is None and x.ndim == 1)
    if ord is None or ord == (2 if is_vector else "fro"):
        return root_of_squares(sum(x * x, axis, keepdims=keepdims))
    if is_vector and ord in (1, math.inf):
        return (sum if ord == 1 else max)(abs(x), axis, keepdims=keepdims)
    raise unsupported("norm", "ord", ord)


FUNCTIONS[np.linalg.norm] = norm
