"""NumPy's functions that give a view."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from lanewise.graph.context import Unsupported
from lanewise.graph.inference import broadcast_shapes
from lanewise.runtime.native import native
from lanewise.trace import views
from lanewise.trace.numpy.making import array_of, asks
from lanewise.trace.numpy.table import SPELLINGS, as_shape, functions
from lanewise.trace.proxy import is_proxy, method
from lanewise.trace.stand_in import Recipe, StandIn
from lanewise.trace.state import Trace
from lanewise.trace.values import is_immutable
from lanewise.trace.varying import pinned

_ORIGIN = 1 << 40

# What these do is the same for all lengths that are equal or 1 where the present ones are.
_MOVE_AXES = (
    *("transpose", "swapaxes", "moveaxis", "rollaxis", "squeeze", "expand_dims"),
    *("matrix_transpose", ".T", ".mT", ".transpose()", ".swapaxes()", ".squeeze()"),
)
_PICK = (
    *("flip", "fliplr", "flipud", "rot90", "diagonal", ".diagonal()", "broadcast_to", "unstack"),
    *("split", "array_split", "hsplit", "vsplit", "dsplit"),
    "lib.stride_tricks.sliding_window_view",
)


class _Probe:
    """Its elements have no bytes, so nothing is read even if NumPy copies it."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        layout = {"shape": shape, "strides": views.probe_strides(shape), "typestr": "|V0"}
        self.__array_interface__ = {**layout, "data": (_ORIGIN, False), "version": 3}


def _setting(trace: Trace, value: Any) -> Any:
    """An argument other than the array, as a constant."""
    value = trace.sources.contents(value)
    if type(value) in (list, tuple):
        return tuple(_setting(trace, item) for item in value)
    if is_proxy(value) and value.is_constant and len(value.lengths) == 1:
        return tuple(value.real_value().tolist())
    if not is_immutable(value := pinned(value)):
        raise Unsupported
    return value


def _viewed(
    function: Any, reads_shape: bool, trace: Trace, array: Any, /, *args: Any, **kwargs: Any
) -> Any:
    x = _as_array(trace, array)
    args, kwargs = (
        _setting(trace, args),
        {name: _setting(trace, value) for name, value in kwargs.items()},
    )
    trace.has_read_shape |= reads_shape
    probe = np.asarray(_Probe(x.whole(trace).lengths))
    found = function(probe, *args, **kwargs)
    trace.count_operation(True)

    def view(each: Any, item: int | None) -> StandIn:
        if each is probe:
            return x
        if type(each) is not np.ndarray or each.flags.owndata:
            raise Unsupported
        move = views.decoded(
            x.lengths, native().address_of(each) - _ORIGIN, each.shape, each.strides
        )
        return x.view(
            move, Recipe(x, function, args, tuple(kwargs.items()), item), each.flags.writeable
        )

    if type(found) in (list, tuple):
        return type(found)(view(each, i) for i, each in enumerate(found))
    return view(found, None)


def _as_array(trace: Trace, x: Any) -> StandIn:
    is_array = type(x) is StandIn and not x.storage.is_scalar
    return array_of(trace, x if is_array else trace.call(np.asarray, x))


for _names in (_MOVE_AXES, _PICK):
    for _function in functions(*_names):
        SPELLINGS.spells(_function, on_stand_ins=True, on_constants=True)(
            partial(_viewed, _function, _names is _PICK)
        )


def _each_at_least(function: Any, trace: Trace, *arys: Any) -> Any:
    found = tuple(_viewed(function, False, trace, x) for x in arys)
    return found[0] if len(found) == 1 else found


for _function in functions("atleast_1d", "atleast_2d", "atleast_3d"):
    SPELLINGS.spells(_function, on_stand_ins=True, on_constants=True)(
        partial(_each_at_least, _function)
    )


@asks("broadcast_arrays")
def broadcast_arrays(trace: Trace, *args: Any, subok: bool = False) -> tuple[StandIn, ...]:
    arrays = [_as_array(trace, x).whole(trace) for x in args]
    shape = broadcast_shapes("broadcast_arrays", tuple(x.lengths for x in arrays))
    return tuple(
        x if x.lengths == shape else _viewed(np.broadcast_to, True, trace, x, shape) for x in arrays
    )


@asks("reshape")
def reshape(trace: Trace, a: Any, shape: Any, order: Any = "C", *, copy: Any = None) -> StandIn:
    x, lengths = _as_array(trace, a), as_shape(_setting(trace, shape))
    if order != "C" or (type(a) is StandIn and a.storage.is_scalar and not lengths):
        raise Unsupported
    return views.reshaped(trace, x, lengths, Recipe(x, method("reshape"), (lengths,)), copy)


@asks(".reshape()")
def reshape_method(trace: Trace, x: Any, *shape: Any, **keywords: Any) -> StandIn:
    return reshape(trace, x, shape[0] if len(shape) == 1 else shape, **keywords)


@asks("ravel", ".ravel()")
def ravel(trace: Trace, a: Any, order: Any = "C") -> StandIn:
    """Unlike `reshape(-1)`, it copies whatever is not contiguous."""
    x = _as_array(trace, a)
    return reshape(trace, x, -1, order, copy=None if views.is_dense(trace, x) else True)


asks(".flatten()")(lambda trace, x, order="C": reshape(trace, x, -1, order, copy=True))
