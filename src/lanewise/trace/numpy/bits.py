"""NumPy's functions that read an array's bits."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from lanewise.graph.context import Unsupported
from lanewise.graph.expr import Expr, operand
from lanewise.ops import packing
from lanewise.trace import views
from lanewise.trace.numpy.making import array_of, dtype_of
from lanewise.trace.numpy.table import as_type, spells
from lanewise.trace.stand_in import new_scalar
from lanewise.trace.state import Trace
from lanewise.types.element import STORAGE_TYPES, UINT8


@spells(".view()", on_stand_ins=True)
def view(trace: Trace, x: Any, dtype: Any) -> Any:
    x, element = array_of(trace, x), as_type(dtype)
    if dtype is None:
        raise Unsupported
    if x.storage.is_scalar and not x.is_weak and element.bits == x.element.bits:
        return new_scalar(trace, trace.library, packing.reinterpret(x.expr, element).term)
    if x.kind is not np.ndarray or not dtype_of(trace, x).isnative:
        raise Unsupported
    return views.retyped(trace, x, element, element.dtype)


def _along(function: Callable[..., Expr], x: Expr, axis: Any, bitorder: str) -> Expr:
    """A function of the last axis, applied to any other or to the flat array."""
    if bitorder not in ("big", "little") or not x.term.size:
        raise Unsupported
    x = x.flat() if axis is None else x
    order = list(range(x.ndim))
    axis = normalize_axis_index(axis or 0, x.ndim)
    order[axis], order[-1] = order[-1], order[axis]
    return function(x.reindex(order), is_high_first=bitorder == "big").reindex(order)


@spells("packbits", gives="array")
def packbits(a: Any, /, axis: Any = None, bitorder: str = "big") -> Expr:
    if operand(a).type.is_float or operand(a).type in STORAGE_TYPES:
        raise Unsupported
    return _along(packing.pack_bits, operand(a), axis, bitorder)


@spells("unpackbits", gives="array")
def unpackbits(a: Any, /, axis: Any = None, count: Any = None, bitorder: str = "big") -> Expr:
    if operand(a).type is not UINT8 or type(count) not in (int, type(None)):
        raise Unsupported
    bits = _along(packing.unpack_bits, operand(a), axis, bitorder)
    if count is not None and not 0 < abs(count) <= bits.shape[axis or 0] - (count < 0):
        raise Unsupported
    return bits.sliced(axis or 0, slice(count))
