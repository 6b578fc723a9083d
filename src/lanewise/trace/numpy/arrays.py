"""NumPy's functions that make, describe or view an array."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from lanewise.interop.indexing import view
from lanewise.interop.numpy_spellings.table import spells, unsupported
from lanewise.ops.cast import cast
from lanewise.ops.definition import operand
from lanewise.trace.errors import refusal
from lanewise.trace.inference import broadcast_shapes
from lanewise.trace.term import INPUT, Shape
from lanewise.trace.tracer import Tracer, operand_type
from lanewise.trace.varying import number_type
from lanewise.types.element import element_type
from lanewise.types.promotion import NUMPY_PROMOTION, PYTHON_TYPES


def _as_shape(shape: Any) -> Shape:
    return tuple(shape) if np.iterable(shape) else (shape,)


def as_type(dtype: Any) -> Any:
    """NumPy also takes codes such as "f4"."""
    return element_type(np.dtype(dtype) if isinstance(dtype, str) else dtype)


@spells("shape")
def shape(a: Tracer) -> Shape:
    return a.shape


@spells("ndim")
def ndim(a: Tracer) -> int:
    return a.ndim


@spells("size")
def size(a: Tracer, axis: Any = None) -> int:
    axes = range(a.ndim) if axis is None else normalize_axis_tuple(axis, a.ndim)
    return math.prod(a.shape[i] for i in axes)


@spells("result_type")
def result_type(*arrays_and_dtypes: Any) -> np.dtype[Any]:
    def as_operand(value: Any) -> Any:
        if number_type(value) in PYTHON_TYPES:
            return value
        is_dtype = isinstance(value, np.dtype | type | str)
        return operand(as_type(value).zero if is_dtype else value)

    return NUMPY_PROMOTION.common([operand_type(as_operand(v)) for v in arrays_and_dtypes]).dtype


@spells("iscomplexobj")
def iscomplexobj(x: Any) -> bool:
    return False


@spells("isrealobj")
def isrealobj(x: Any) -> bool:
    return True


@spells("real", "real_if_close")
def real(val: Tracer) -> Tracer:
    return val


@spells("imag")
def imag(val: Tracer) -> Tracer:
    return zeros_like(val)


@spells("astype")
def astype(x: Tracer, dtype: Any, *, copy: bool = True, casting: str = "unsafe") -> Tracer:
    element = as_type(dtype)
    if not np.can_cast(x.type.dtype, element.dtype, casting):  # type: ignore[arg-type]
        raise TypeError(f"astype: cannot cast {x.type} to {element} by the rule {casting!r}")
    converted: Tracer = cast(x, element)
    if copy or element is not x.type:
        return converted.as_array(x.is_array)
    if x.term.operation is not INPUT:
        x.term = converted.term  # The same array, but an explicit cast rounds a 16-bit float.
    return x


@spells("copy")
def copy(a: Tracer, order: str = "K") -> Tracer:
    return a.to(a.type).as_array()


@spells("full_like")
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None, device: Any = None
) -> Tracer:
    a = operand(a)
    element = a.type if dtype is None else as_type(dtype)
    value: Tracer = cast(operand(fill_value), element)
    return value.broadcast_to(a.shape if shape is None else _as_shape(shape)).as_array()


@spells("zeros_like", "empty_like")
def zeros_like(a: Any, dtype: Any = None, *, shape: Any = None, device: Any = None) -> Tracer:
    return full_like(a, False, dtype, shape=shape)


@spells("ones_like")
def ones_like(a: Any, dtype: Any = None, *, shape: Any = None, device: Any = None) -> Tracer:
    return full_like(a, True, dtype, shape=shape)


@spells("broadcast_to")
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Tracer:
    array = operand(array)
    stretched: Tracer = array.broadcast_to(_as_shape(shape))
    array.is_shared = stretched.is_shared = True
    return stretched


@spells("broadcast_arrays")
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Tracer, ...]:
    arrays = [operand(arg) for arg in args]
    common = broadcast_shapes("broadcast_arrays", tuple(array.shape for array in arrays))
    return tuple(a if a.shape == common else broadcast_to(a, common) for a in arrays)


@spells("atleast_1d")
def atleast_1d(*arys: Any) -> Any:
    arrays = tuple(a if a.ndim else view(a, [None]) for a in map(operand, arys))
    return arrays[0] if len(arrays) == 1 else arrays


@spells("transpose")
def transpose(a: Tracer, axes: Sequence[int] | None = None) -> Tracer:
    order = range(a.ndim)[::-1] if axes is None else normalize_axis_tuple(tuple(axes), a.ndim)
    if len(order) != a.ndim:
        raise ValueError(f"transpose: got {len(order)} axes for an array of {a.ndim}")
    return view(a, order)


@spells("swapaxes")
def swapaxes(a: Tracer, axis1: int, axis2: int) -> Tracer:
    i, j = (normalize_axis_index(axis, a.ndim) for axis in (axis1, axis2))
    return view(a, [{i: j, j: i}.get(axis, axis) for axis in range(a.ndim)])


@spells("moveaxis")
def moveaxis(a: Tracer, source: Any, destination: Any) -> Tracer:
    sources, places = (normalize_axis_tuple(axes, a.ndim) for axes in (source, destination))
    moved = dict(zip(places, sources, strict=True))
    others = (axis for axis in range(a.ndim) if axis not in sources)
    return view(a, [moved[place] if place in moved else next(others) for place in range(a.ndim)])


@spells("expand_dims")
def expand_dims(a: Tracer, axis: Any) -> Tracer:
    rank = a.ndim + len(_as_shape(axis))
    added, old = normalize_axis_tuple(axis, rank), iter(range(a.ndim))
    return view(a, [None if place in added else next(old) for place in range(rank)])


@spells("squeeze")
def squeeze(a: Tracer, axis: Any = None) -> Tracer:
    ones = [i for i, length in enumerate(a.shape) if length == 1]
    dropped = ones if axis is None else normalize_axis_tuple(axis, a.ndim)
    if not set(dropped) <= set(ones):
        raise ValueError(f"squeeze: axis {axis} of shape {a.shape} does not have length 1")
    return view(a, [i for i in range(a.ndim) if i not in dropped])


@spells("reshape")
def reshape(a: Tracer, shape: Any, order: str = "C") -> Tracer:
    if order != "C":
        raise unsupported("reshape", "order", order)
    lengths = np.broadcast_to(False, a.shape).reshape(shape).shape
    kept = [i for i, length in enumerate(a.shape) if length != 1]
    if [a.shape[i] for i in kept] != [length for length in lengths if length != 1]:
        raise refusal(
            "a kernel cannot merge or split an array's axes",
            "Reshape it outside the kernel. Element-wise code needs no flat array.",
        )
    return view(a, [None if length == 1 else kept.pop(0) for length in lengths])


@spells("ravel")
def ravel(a: Tracer) -> Tracer:
    return reshape(a, -1)
