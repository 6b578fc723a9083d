"""NumPy's functions that make, convert or describe an array."""

from __future__ import annotations

import copy as copying
import math
import operator
from functools import partial
from typing import Any

import numpy as np

from lanewise.graph.context import Unsupported, number_type
from lanewise.graph.expr import Expr, operand_type, rounded
from lanewise.ops.cast import cast
from lanewise.passes.program import c_order
from lanewise.trace import views
from lanewise.trace.indexing import write
from lanewise.trace.numpy.table import SPELLINGS, as_shape, as_type, functions, spells
from lanewise.trace.proxy import is_proxy
from lanewise.trace.spellings import as_expr
from lanewise.trace.stand_in import StandIn, new_array, new_scalar, order_of
from lanewise.trace.state import Trace
from lanewise.trace.tree import leaves
from lanewise.trace.values import is_immutable
from lanewise.trace.varying import Varying
from lanewise.types.element import BY_DTYPE, FLOAT8_E8M0FNU, FLOAT64, element_type
from lanewise.types.promotion import NUMPY_PROMOTION

_SMALL = 256
"""An array of constants with no more elements is made once, by NumPy."""

asks = partial(spells, on_stand_ins=True, on_constants=True)


def array_of(trace: Trace, x: Any) -> StandIn:
    """An argument that must be one of this library's arrays or scalars."""
    if type(x := trace.sources.adopt(x)) is not StandIn or x.dialect is not trace.library:
        raise Unsupported
    return x


@asks("shape", ".shape")
def shape(trace: Trace, a: Any) -> tuple[int, ...]:
    return () if type(a) is Varying else array_of(trace, a).whole(trace).expr.shape


@asks("ndim", ".ndim")
def ndim(trace: Trace, a: Any) -> int:
    if type(a) is Varying:
        return 0
    selection = array_of(trace, a).storage.selection
    return len(a.lengths) - (len(selection.mask.shape) - 1 if selection else 0)


@asks("size", ".size")
def size(trace: Trace, a: Any, axis: int | None = None) -> int:
    return math.prod(shape(trace, a)) if axis is None else shape(trace, a)[axis]


@SPELLINGS.spells(len, on_stand_ins=True, on_constants=True)
def length(trace: Trace, a: Any) -> int:
    return shape(trace, a)[0]


@asks(".dtype")
def dtype_of(trace: Trace, a: Any) -> Any:
    real = array_of(trace, a).storage.real
    is_own = a.element is a.storage.term.type and not a.storage.is_scalar
    is_own = is_own and a.dialect is trace.host
    return real.value.dtype if real and is_own else a.element.dtype


asks(".itemsize")(lambda trace, a: a.element.itemsize)
asks(".nbytes")(lambda trace, a: a.element.itemsize * size(trace, a))
asks(".device")(lambda trace, a: "cpu")
asks(".__array_namespace__()")(lambda trace, a, api_version=None: np)
asks("real", "real_if_close", ".real", ".conj()", ".conjugate()")(array_of)


def _on_types(function: Any, trace: Trace, *args: Any, **kwargs: Any) -> Any:
    """For a function that looks at its arguments' types alone."""

    def sample(x: Any) -> Any:
        if type(x) is StandIn:
            return (
                x.kind(0)
                if x.storage.is_scalar
                else np.zeros((1,) * ndim(trace, x), dtype_of(trace, x))
            )
        if not (is_immutable(x) or type(x) is Varying):
            raise Unsupported
        return x.__class__(0) if type(x) is Varying else x

    return function(*map(sample, args), **kwargs)


for _function in functions(
    "result_type", "can_cast", "iscomplexobj", "isrealobj", "common_type", "finfo", "iinfo"
):
    SPELLINGS.spells(_function, on_stand_ins=True, on_constants=True)(partial(_on_types, _function))


def result_type(*operands: Any) -> Any:
    return NUMPY_PROMOTION.common(list(map(operand_type, operands)))


def _new(trace: Trace, x: Expr, order: Any, like: Any = None) -> StandIn:
    """A new array, in the memory order that NumPy's `order=` names."""
    shape = x.term.shape
    if order not in ("C", "F", "K", None) and len(shape) > 1:
        raise Unsupported
    own = tuple(range(len(shape))) if order == "F" else c_order(shape)
    follows = order in ("K", None) and type(like) is StandIn and like.lengths == shape
    return new_array(trace, trace.library, x.term, order_of(shape, [like]) if follows else own)


@asks("asarray", "asanyarray")
def asarray(
    trace: Trace,
    a: Any,
    dtype: Any = None,
    order: Any = None,
    *,
    device: Any = None,
    copy: Any = None,
) -> StandIn:
    a = trace.sources.adopt(a)
    if trace.sources.held(a) and not (
        a and type(a) is list and hasattr(leaves(a[:1])[0], "ndim") and leaves(a[:1])[0].ndim
    ):
        raise Unsupported
    given = leaves(a) if not trace.sources.held(a) else trace.sources.contents(a)
    is_dynamic = any(type(x) is Varying or (is_proxy(x) and not x.is_constant) for x in given)
    if type(a) is StandIn and a.kind is trace.library.array_class:
        is_in_order = order in (None, "K", "A") or (order == "C" and views.is_dense(trace, a))
        if not copy and is_in_order and (dtype is None or np.dtype(dtype) == dtype_of(trace, a)):
            return a
    elif type(a) is StandIn and not a.storage.is_scalar:
        raise Unsupported
    if copy is False or not is_dynamic or device not in (None, "cpu"):
        raise Unsupported
    if type(a) is StandIn:
        x = Expr(a.term) if dtype is None else cast(a.expr, as_type(dtype))
        made = _new(trace, x, order, a)
        made.storage.selection = a.storage.selection
        return made
    x = as_expr(trace, a) if dtype is None else trace.library.as_element(trace, a, as_type(dtype))
    return _new(trace, x, order)


@asks("array")
def array(
    trace: Trace,
    object: Any,
    dtype: Any = None,
    *,
    copy: Any = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> StandIn:
    made = asarray(trace, object, dtype, order, copy=copy)
    missing = ndmin - ndim(trace, made)
    return trace.call(operator.getitem, made, (*[None] * missing, ...)) if missing > 0 else made


@asks("ascontiguousarray")
def ascontiguousarray(trace: Trace, a: Any, dtype: Any = None) -> StandIn:
    return array(trace, a, dtype, copy=None, order="C", ndmin=1)


@spells("astype", ".astype()", on_stand_ins=True)
def astype(
    trace: Trace,
    x: Any,
    dtype: Any,
    order: Any = "K",
    casting: Any = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> StandIn:
    x, element = array_of(trace, x), as_type(dtype)
    if not np.can_cast(x.element.dtype, element.dtype, casting):
        raise Unsupported
    if x.storage.is_scalar:
        return new_scalar(trace, trace.library, cast(x.expr, element).term)
    if not (copy or x.moves or x.storage.real or order != "K") and element is x.element:
        x.storage.term = rounded(x.term)  # The same array, but an explicit cast rounds 16 bits.
    return asarray(trace, x, element.dtype, order, copy=copy or None)


@spells(".copy()", on_stand_ins=True)
def copy_method(trace: Trace, x: Any, order: Any = "C") -> StandIn:
    return x if array_of(trace, x).storage.is_scalar else asarray(trace, x, None, order, copy=True)


spells("copy", on_stand_ins=True)(
    lambda trace, a, order="K", subok=False: asarray(trace, a, None, order, copy=True)
)
SPELLINGS.spells(copying.copy, copying.deepcopy, on_stand_ins=True)(partial(copy_method, order="K"))


def _to_scalar_type(kind: type, trace: Trace, x: Any) -> StandIn:
    if array_of(trace, x).lengths:
        return asarray(trace, x, kind)
    if not x.storage.is_scalar and element_type(kind) is x.element:
        return new_scalar(trace, trace.library, x.term)
    return new_scalar(
        trace, trace.library, trace.library.as_element(trace, x, element_type(kind)).term
    )


for _dtype in BY_DTYPE:
    SPELLINGS.spells(_dtype.type, on_stand_ins=True)(partial(_to_scalar_type, _dtype.type))


@SPELLINGS.spells(float, *functions(".item()"), on_stand_ins=True)
def to_float(trace: Trace, x: Any) -> StandIn:
    """Under a gradient, the number stays in the graph. Else it is computed, and goes to Python."""
    if not trace.differentiating or array_of(trace, x).lengths or not x.element.is_float:
        raise Unsupported
    return new_scalar(trace, trace.library, x.expr.to(FLOAT64).term, is_weak=True)


def _filled(
    trace: Trace, lengths: Any, value: Any, element: Any, order: Any, like: Any = None
) -> StandIn:
    is_constant = is_immutable(value) or (is_proxy(value) and value.is_constant)
    if lengths is not None:
        trace.has_read_shape = True
    elif like.storage.selection and is_immutable(value):
        made = _new(trace, _fill(trace, value, element).broadcast_to(like.lengths), "K")
        made.storage.selection = like.storage.selection
        return made
    shape = like.whole(trace).lengths if lengths is None else as_shape(lengths)
    is_dynamic = like is not None and not like.is_constant
    if any(n < 0 for n in shape) or (is_constant and not is_dynamic and math.prod(shape) <= _SMALL):
        raise Unsupported
    return _new(trace, _fill(trace, value, element).broadcast_to(shape), order, like)


def _fill(trace: Trace, value: Any, element: Any) -> Expr:
    if value is False and element is FLOAT8_E8M0FNU:
        raise Unsupported  # `zeros` clears the bytes, and this type has no zero to convert to.
    if number_type(value) is int and element.is_integer:
        return trace.library.as_element(trace, value, element)
    filler: Expr = cast(as_expr(trace, value), element)
    return filler


@asks("full")
def full(
    trace: Trace,
    shape: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "C",
    *,
    device: Any = None,
) -> StandIn:
    element = as_expr(trace, fill_value).type if dtype is None else as_type(dtype)
    return _filled(trace, _lengths(trace, shape), fill_value, element, order)


@asks("full_like")
def full_like(
    trace: Trace,
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> StandIn:
    a = array_of(trace, a)
    element = as_type(dtype_of(trace, a) if dtype is None else dtype)
    return _filled(
        trace, None if shape is None else _lengths(trace, shape), fill_value, element, order, a
    )


def _lengths(trace: Trace, shape: Any) -> Any:
    if shape is None:
        raise Unsupported
    return trace.sources.contents(shape)


for _names, _value in ((("zeros", "empty"), False), (("ones",), True)):
    asks(*_names)(
        lambda trace, shape, dtype=None, *a, _v=_value, **k: full(
            trace, shape, _v, float if dtype is None else dtype, *a, **k
        )
    )
    asks(*(f"{name}_like" for name in _names))(
        lambda trace, a, *args, _v=_value, **k: full_like(trace, a, _v, *args, **k)
    )


@asks("imag", ".imag")
def imag(trace: Trace, val: Any) -> StandIn:
    if array_of(trace, val).storage.is_scalar:
        raise Unsupported
    zeros = full_like(trace, val, False)
    zeros.is_writable = False
    return zeros


@spells(".fill()", on_stand_ins=True)
def fill(trace: Trace, x: Any, value: Any) -> None:
    if (
        ndim(trace, value)
        if is_proxy(value)
        else not (is_immutable(value) or type(value) is Varying)
    ):
        raise Unsupported
    write(trace, x, ..., value)
