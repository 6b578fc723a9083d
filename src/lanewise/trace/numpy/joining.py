"""NumPy's functions that join, repeat or look up elements."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from lanewise import ops
from lanewise.graph.context import Unsupported, number_type
from lanewise.graph.expr import Expr, operand
from lanewise.ops import movement
from lanewise.trace.numpy.making import result_type
from lanewise.trace.numpy.table import as_shape, as_type, spells
from lanewise.types.element import FLOAT64, INT64
from lanewise.types.promotion import is_same_kind_cast

_LONGEST_SEARCH = 1 << 20


def _arrays(arrays: Any, dtype: Any, casting: str) -> list[Expr]:
    if type(arrays) not in (list, tuple) or casting != "same_kind":
        raise Unsupported
    found = [Expr(operand(x).term) for x in arrays]
    if dtype is None:
        return found
    if not all(is_same_kind_cast(x.type, as_type(dtype)) for x in found):
        raise Unsupported
    return [x.to(as_type(dtype)) for x in found]


@spells("concatenate")
def concatenate(
    arrays: Any, axis: Any = 0, *, dtype: Any = None, casting: str = "same_kind"
) -> Expr:
    found = _arrays(arrays, dtype, casting)
    return movement.concatenate([x.flat() for x in found] if axis is None else found, axis or 0)


@spells("stack")
def stack(arrays: Any, axis: int = 0, *, dtype: Any = None, casting: str = "same_kind") -> Expr:
    return movement.stack(_arrays(arrays, dtype, casting), axis)


@spells("roll", gives="array")
def roll(a: Any, shift: Any, axis: Any = None) -> Expr:
    x = operand(a)
    if axis is None:
        return roll(x.flat(), shift, 0).reshape(x.shape)
    for steps, along in np.broadcast(as_shape(shift), as_shape(axis)):
        x = movement.roll(x, int(steps), normalize_axis_index(along, x.ndim))
    return x


@spells("repeat", ".repeat()", gives="dense")
def repeat(a: Any, repeats: Any, axis: Any = None) -> Expr:
    if type(repeats) is Expr or operator.index(repeats) < 1:
        raise Unsupported
    x = operand(a).flat() if axis is None else operand(a)
    return movement.repeat(x, operator.index(repeats), axis or 0)


@spells("tile", gives="dense")
def tile(A: Any, reps: Any) -> Expr:
    x, counts = operand(A), as_shape(reps)
    x = x.reindex([*[None] * (len(counts) - x.ndim), *range(x.ndim)])
    if any(count < 1 for count in counts):
        raise Unsupported
    for axis, count in enumerate(counts, x.ndim - len(counts)):
        x = movement.repeat(x, count, axis, whole=True) if count > 1 else x
    return x


@spells("pad", gives="array")
def pad(array: Any, pad_width: Any, mode: str = "constant", **options: Any) -> Expr:
    x, value = operand(array), options.pop("constant_values", 0) if mode == "constant" else 0
    widths = np.asarray(pad_width)
    if options or widths.dtype.kind != "i" or widths.min() < 0 or operand(value).ndim:
        raise Unsupported
    if not x.type.is_float and not (number_type(value) is int and value in (0, 1)):
        raise Unsupported
    filler = ops.cast(value, x.type)
    return movement.pad(x, np.broadcast_to(widths, (x.ndim, 2)).tolist(), mode, filler)


@spells("take", ".take()", gives="scalar")
def take(a: Any, indices: Any, axis: Any = None, *, mode: str = "raise") -> Expr:
    table, index = operand(a).flat() if axis is None else operand(a), operand(indices)
    axis = normalize_axis_index(axis or 0, table.ndim)
    length = table.shape[axis]
    if not index.type.is_integer or mode not in ("raise", "wrap", "clip"):
        raise Unsupported
    if mode == "raise":
        index = movement.checked_index(index, length)
    else:
        index = (
            index.to(INT64) % length if mode == "wrap" else ops.clip(index.to(INT64), 0, length - 1)
        )
    return movement.take(table, [index], axis)


@spells("take_along_axis", gives="dense")
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Expr:
    table, index = operand(arr).flat() if axis is None else operand(arr), operand(indices)
    if index.ndim != table.ndim:
        raise Unsupported
    axis = normalize_axis_index(axis or 0, table.ndim)
    return movement.take_along_axis(table, movement.checked_index(index, table.shape[axis]), axis)


def _sorted(edges: Expr) -> Expr:
    """NumPy's search gives answers of its own on a table that is not sorted."""
    if edges.ndim != 1 or not 0 < edges.shape[0] <= _LONGEST_SEARCH:
        raise Unsupported
    if not movement.holds(edges.sliced(0, slice(1, None)) >= edges.sliced(0, slice(-1))):
        raise Unsupported
    return edges


@spells("searchsorted", ".searchsorted()", gives="scalar")
def searchsorted(a: Any, v: Any, side: str = "left", sorter: None = None) -> Expr:
    edges, x = Expr(operand(a).term), Expr(operand(v).term)
    if sorter is not None or side not in ("left", "right"):
        raise Unsupported
    element = result_type(edges, x)
    found = movement.search_sorted(_sorted(edges).to(element), x.to(element), right=side == "right")
    return found.broadcast_to(x.term.shape)


@spells("digitize")
def digitize(x: Any, bins: Any, right: bool = False) -> Expr:
    return searchsorted(bins, x, "left" if right else "right")


@spells("interp")
def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: None = None
) -> Any:
    x, xp, fp = (operand(each).to(FLOAT64) for each in (x, xp, fp))
    if period is not None or xp.shape != fp.shape or _sorted(xp).shape[0] < 2:
        raise Unsupported
    if any(each is not None and operand(each).ndim for each in (left, right)):
        raise Unsupported
    return movement.interpolate(
        x, xp, fp, *(each if each is None else operand(each).to(FLOAT64) for each in (left, right))
    )
