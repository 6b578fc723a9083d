"""`x[index]`, `x[index] = value` and `x += y`, by the rules that NumPy and PyTorch share."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lanewise.graph.context import Unsupported, number_type
from lanewise.graph.expr import Expr, rounded
from lanewise.graph.indexing import Subscript
from lanewise.graph.inference import broadcast_shapes
from lanewise.ops import movement
from lanewise.ops.cast import cast
from lanewise.ops.selection import where
from lanewise.passes.program import c_order
from lanewise.trace.proxy import IN_PLACE, is_proxy
from lanewise.trace.spellings import Table, as_expr, write_results
from lanewise.trace.stand_in import Move, Recipe, Selection, StandIn, new_array, new_scalar
from lanewise.trace.state import Trace
from lanewise.trace.tree import leaves
from lanewise.trace.varying import Varying
from lanewise.types.element import BOOL

_WHOLE = slice(None)


class _Varies(Exception):
    """An index is a number that changes between calls."""


class _Parsed(NamedTuple):
    view: StandIn
    """After the slices and integers, with whole axes where arrays index."""
    arrays: list[StandIn]
    axis: int
    """The first that they index."""
    is_element: bool


def spell_indexing(table: Table) -> None:
    table.spells(operator.getitem, on_stand_ins=True, on_constants=True)(read)
    table.spells(operator.setitem, on_stand_ins=True)(write)
    for function, plain in IN_PLACE.items():
        table.spells(function, on_stand_ins=True)(
            lambda trace, x, y, f=plain: _update(trace, f, x, y)
        )


def _item(trace: Trace, item: Any) -> Any:
    if type(item) is slice:
        return slice(
            *(None if n is None else _integer(trace, n) for n in (item.start, item.stop, item.step))
        )
    if item is None or item is ...:
        return item
    if type(item) in (list, tuple, range):
        item = trace.call(np.asarray, item)
    if type(item := trace.sources.adopt(item)) is StandIn and (
        item.lengths or not item.storage.is_scalar
    ):
        if not trace.library.accepts(item.dialect) or not item.lengths:
            raise Unsupported
        return item
    return _integer(trace, item)


def _integer(trace: Trace, item: Any) -> int:
    kind = item.kind if is_proxy(item) else number_type(item)
    if kind is not int and not issubclass(kind, np.integer):
        raise Unsupported
    if is_proxy(item) or type(item) is Varying:
        raise _Varies
    return int(item)


def _parse(trace: Trace, x: StandIn, index: Any) -> _Parsed:
    items = [_item(trace, item) for item in (index if type(index) is tuple else (index,))]
    arrays = [item for item in items if type(item) is StandIn]
    shape = x.whole(trace).lengths

    def axes_of(item: Any) -> int:
        is_mask = type(item) is StandIn and item.element is BOOL
        return len(item.lengths) if is_mask else item is not None and item is not ...

    left, ellipses = (
        len(shape) - sum(map(axes_of, items)),
        [i for i, item in enumerate(items) if item is ...],
    )
    places = [i for i, item in enumerate(items) if type(item) in (int, StandIn)]
    if left < 0 or len(ellipses) > 1 or (arrays and places[-1] - places[0] >= len(places)):
        raise Unsupported
    at = ellipses[0] if ellipses else len(items)
    spelled_out = [*items[:at], *[_WHOLE] * left, *items[at + 1 :]]

    subscripts: list[Subscript] = []
    lengths: list[int] = []
    basic: list[Any] = []
    first = 0
    for item in spelled_out:
        if type(item) is StandIn and item is arrays[0] and not first:
            first = len(lengths) + 1
        for each in [_WHOLE] * axes_of(item) if type(item) is StandIn else [item]:
            basic.append(each)
            if each is None:
                lengths.append(1)
                continue
            trace.has_read_shape |= each != _WHOLE
            picked = range(shape[len(subscripts)])[each]
            if isinstance(picked, int):
                subscripts.append(Subscript(picked))
                continue
            steps = ((len(lengths), picked.step),) if len(picked) != 1 else ()
            subscripts.append(Subscript(picked.start if picked else 0, steps))
            lengths.append(len(picked))
    view = x.view(
        Move(tuple(subscripts), tuple(lengths)), Recipe(x, operator.getitem, ((*basic, ...),))
    )
    trace.count_operation(bool(lengths))
    if shape and not lengths:
        trace.count_element()
    return _Parsed(view, arrays, first - 1, not (lengths or ellipses))


def read(trace: Trace, x: Any, index: Any) -> Any:
    library = trace.library
    if type(x) is not StandIn or x.dialect is not library:
        raise Unsupported
    items = index if type(index) is tuple else (index,)
    is_fixed = all(not is_proxy(item) or item.is_constant for item in leaves(index))
    if x.is_constant and is_fixed and any(is_proxy(item) or type(item) is list for item in items):
        raise Unsupported
    try:
        view, arrays, axis, is_element = _parse(trace, x, index)
    except _Varies:  # The library's own view serves every value, where ours would serve one.
        return trace.effects.call(operator.getitem, (x, index), {}, is_ours=True)
    if not arrays:
        if not (is_element and library.has_scalars):
            return (
                view
                if not x.storage.is_scalar
                else new_array(trace, library, view.term, c_order(view.lengths))
            )
        if x.is_constant:
            raise Unsupported
        return new_scalar(trace, library, view.term)
    if any(each.element is BOOL for each in arrays):
        mask, *others = arrays
        if others or axis or mask.whole(trace).lengths != view.lengths[: len(mask.lengths)]:
            raise Unsupported
        picked = new_array(trace, library, view.term, None)
        picked.storage.selection = Selection(mask.term)
        return picked
    lengths = view.expr.shape[axis:]
    indices = [
        movement.checked_index(i.whole(trace).expr, n)
        for i, n in zip(arrays, lengths, strict=False)
    ]
    broadcast_shapes("index", tuple(each.term.shape for each in indices))
    found = movement.take(view.expr, indices, axis).term
    return new_array(trace, library, found, c_order(found.shape) if not axis else None)


def write(trace: Trace, x: Any, index: Any, value: Any) -> None:
    if type(x) is not StandIn or x.dialect is not trace.library:
        raise Unsupported
    try:
        view, arrays, axis, is_element = _parse(trace, x, index)
    except _Varies:
        raise Unsupported from None
    value = trace.sources.adopt(value)
    if not arrays:
        if (
            type(value) is StandIn
            and value.storage is view.storage
            and value.moves == view.moves
            and view.is_writable
        ):
            return  # The last step of `x[1:] += y`.
        if is_element and type(value) is StandIn and value.lengths:
            raise Unsupported
        view.write(trace, _stretched(assigned(trace, value, view), view.lengths).term)
        return
    mask, *others = arrays
    if others or mask.element is not BOOL:
        raise Unsupported
    write_under_mask(trace, view, mask, value, axis)


def write_under_mask(trace: Trace, x: StandIn, mask: StandIn, value: Any, axis: int = 0) -> None:
    """`x[mask] = value`, for a mask on the axes from `axis` on."""
    covered, shape = mask.whole(trace).lengths, x.lengths
    if covered != shape[axis : axis + len(covered)]:
        raise Unsupported
    rest = shape[axis + len(covered) :]
    rows = mask.expr.reindex([*range(len(covered)), *[None] * len(rest)])
    selection = value.storage.selection if type(value) is StandIn else None
    if (
        selection
        and not axis
        and selection.is_same(trace, mask.term)
        and len(value.lengths) == len(shape)
    ):
        new = cast(value.expr, x.element)
    elif (new := assigned(trace, value, x)).ndim <= len(rest) or (
        new.term.size == 1 and new.ndim == len(rest) + 1
    ):
        new = _stretched(new, rest)
    elif not axis and new.shape == (mask.term.size, *rest) and movement.holds(mask.expr):
        new = new.reshape(shape)
    else:
        raise Unsupported
    x.write(trace, where(rows, new, x.expr).broadcast_to(shape).term)


def assigned(trace: Trace, value: Any, target: StandIn) -> Expr:
    """`value` in the type of the array that it is stored in."""
    if is_proxy(value) and type(value) is not StandIn:
        raise Unsupported
    is_array = type(value) is StandIn and not value.storage.is_scalar
    converted: Expr = (
        cast(as_expr(trace, value), target.element)
        if is_array
        else trace.library.as_element(trace, value, target.element)
    )
    return converted


def _stretched(value: Expr, shape: Sequence[int]) -> Expr:
    extra = value.ndim - len(shape)
    if extra > 0 and all(length == 1 for length in value.term.shape[:extra]):
        value = value.reindex(range(extra, value.ndim))
    return value.broadcast_to(tuple(shape))


def _update(trace: Trace, function: Any, x: Any, y: Any) -> Any:
    if type(x) is not StandIn or function is operator.matmul:
        raise Unsupported
    result = trace.call(function, x, y)
    if x.storage.is_scalar or x.dialect.is_lazy:
        return result
    if type(result) is not StandIn:
        raise Unsupported
    if (
        x.storage.selection
        and result.storage.selection
        and (x.element, x.lengths) == (result.element, result.lengths)
    ):
        x.storage.term = rounded(result.term)
        return x
    return write_results(trace, function.__name__, result, x, None)
