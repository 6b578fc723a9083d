"""PyTorch's functions that give a view, and indexing."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import torch

from lanewise.graph.context import Unsupported
from lanewise.graph.indexing import are_disjoint, bounds
from lanewise.graph.inference import broadcast_shapes
from lanewise.interop.torch.history import Detachment
from lanewise.interop.torch.spellings import bits
from lanewise.interop.torch.spellings.table import SPELLINGS, asks, functions, tensor_of, unseen
from lanewise.trace import indexing, views
from lanewise.trace.proxy import method
from lanewise.trace.stand_in import Recipe, StandIn
from lanewise.trace.state import Trace
from lanewise.trace.values import is_immutable
from lanewise.trace.varying import pinned
from lanewise.types.element import BOOL, INT32, INT64

# What these do is the same for all lengths that are equal or 1 where the present ones are.
_MOVE_AXES = "transpose swapaxes swapdims t permute movedim moveaxis squeeze unsqueeze .T .mT"
_PICK = (
    "narrow select split split_with_sizes chunk tensor_split unbind diagonal expand broadcast_to"
)


def _setting(trace: Trace, value: Any) -> Any:
    """An argument other than the tensor, as a constant."""
    value = trace.sources.contents(value)
    if type(value) in (list, tuple):
        return tuple(_setting(trace, item) for item in value)
    if type(value) is dict:
        return {name: _setting(trace, item) for name, item in value.items()}
    if not is_immutable(value := pinned(value)):
        raise Unsupported
    return value


def _on_meta(function: Any, shape: Any, strides: Any, args: Any, kwargs: Any) -> Any:
    """The function's result for a tensor without memory, and that tensor."""
    with unseen():
        probe = torch.empty_strided(shape, strides, dtype=torch.uint8, device="meta")
        try:
            return function(probe, *args, **kwargs), probe
        except RuntimeError:
            raise Unsupported from None


def _viewed(
    function: Any, reads_shape: bool, trace: Trace, x: Any, /, *args: Any, **kwargs: Any
) -> Any:
    shape = tensor_of(trace, x).whole(trace).lengths
    args, kwargs = _setting(trace, (args, kwargs))
    trace.has_read_shape |= reads_shape
    found, _ = _on_meta(function, shape, views.probe_strides(shape), args, kwargs)
    trace.count_operation(True)

    def view(each: Any, item: int | None) -> StandIn:
        move = views.decoded(shape, each.storage_offset(), tuple(each.shape), each.stride())
        return x.view(move, Recipe(x, function, args, tuple(kwargs.items()), item))  # type: ignore[no-any-return]

    if isinstance(found, tuple | list):
        return type(found)(view(each, i) for i, each in enumerate(found))
    return view(found, None)


for _names in (_MOVE_AXES, _PICK):
    for _function in functions(*_names.split()):
        SPELLINGS.spells(_function, on_stand_ins=True, on_constants=True)(
            partial(_viewed, _function, _names is _PICK)
        )


def _reshaped(function: Any, trace: Trace, x: Any, /, *args: Any, **kwargs: Any) -> StandIn:
    old = tensor_of(trace, x).whole(trace).lengths
    args, kwargs = _setting(trace, (args, kwargs))
    if torch.dtype in map(type, (*args, *kwargs.values())):
        return bits.view(function, trace, x, *args, **kwargs)
    with unseen():
        strides = torch.empty(old, device="meta").stride()
    found, probe = _on_meta(function, old, strides, args, kwargs)
    trace.has_read_shape = True
    name, shape = function.__name__, tuple(found.shape)
    if found is probe:
        return x  # type: ignore[no-any-return]
    must_copy = name == "ravel" and not views.is_dense(trace, x)
    copy = must_copy or (False if name in ("view", "unflatten") else None)
    return views.reshaped(trace, x, shape, Recipe(x, method("view"), (shape,)), copy)


for _function in functions("view", "reshape", "flatten", "unflatten", "ravel"):
    SPELLINGS.spells(_function, on_stand_ins=True, on_constants=True)(partial(_reshaped, _function))
for _name in ("view", "reshape", "expand"):
    asks(f"{_name}_as")(
        lambda trace, x, other, _name=_name: SPELLINGS[method(_name)].translate(
            trace, x, tensor_of(trace, other).whole(trace).lengths
        )
    )


@asks("broadcast_tensors", of=(torch,))
def broadcast_tensors(trace: Trace, *tensors: Any) -> tuple[StandIn, ...]:
    given = [tensor_of(trace, x).whole(trace) for x in tensors]
    shape = broadcast_shapes("broadcast_tensors", tuple(x.lengths for x in given))
    return tuple(
        x if x.lengths == shape else _viewed(method("expand"), True, trace, x, shape) for x in given
    )


def detached(x: StandIn) -> StandIn:
    return x.view(Detachment(None, x.lengths), Recipe(x, method("detach")))


@asks("detach", ".data")
def detach(trace: Trace, input: Any) -> StandIn:
    if 0 in tensor_of(trace, input).whole(trace).lengths:
        raise Unsupported
    return detached(input)


def may_overlap(target: Any, x: StandIn) -> bool:
    """Whether they are different parts of one tensor that may meet, which PyTorch may refuse."""
    if type(target) is not StandIn or x.storage is not target.storage or x.moves == target.moves:
        return False
    own = [[move for move in each.moves if type(move) is not Detachment] for each in (x, target)]
    if own[0] == own[1]:
        return False
    if not all(len(moves) == 1 and moves[0].subscripts is not None for moves in own):
        return True
    return not are_disjoint(*(bounds(*moves[0]) for moves in own))


def _check_index(index: Any) -> bool:
    """Whether it has tensors. PyTorch takes fewer indices than NumPy, and bytes as a mask."""
    items = index if type(index) is tuple else (index,)
    for item in items:
        if type(item) is slice and item.step is not None and item.step <= 0:
            raise Unsupported
        if type(item) is StandIn and item.element not in (BOOL, INT32, INT64):
            raise Unsupported
    return StandIn in map(type, items)


indexing.spell_indexing(SPELLINGS)


@SPELLINGS.spells(operator.getitem, on_stand_ins=True, on_constants=True)
def read(trace: Trace, x: Any, index: Any) -> Any:
    _check_index(index)
    return indexing.read(trace, x, index)


@SPELLINGS.spells(operator.setitem, on_stand_ins=True)
def write(trace: Trace, x: Any, index: Any, value: Any) -> None:
    has_tensors = _check_index(index)
    if type(value) is StandIn and has_tensors and value.element is not tensor_of(trace, x).element:
        raise Unsupported
    is_shared = type(value) is StandIn and value.storage is tensor_of(trace, x).storage
    if is_shared and (has_tensors or may_overlap(indexing.read(trace, x, index), value)):
        raise Unsupported
    indexing.write(trace, x, index, value)
