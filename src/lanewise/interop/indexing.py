"""Indexing in a kernel: by a mask, or by `...`, `:` and None, which keep every element.

`x[mask]` is traced as all of x, with an unknown length. `y[mask] = f(x[mask])` then becomes
`where(mask, f(x), y)`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from lanewise.ir.node import postorder
from lanewise.trace.errors import refusal
from lanewise.trace.inference import broadcast_shapes
from lanewise.trace.selection import SELECTED, Count, unknown_length
from lanewise.trace.term import BROADCAST, ELEMENTWISE, Elementwise, Term
from lanewise.trace.tracer import Tracer, apply, as_tracer
from lanewise.trace.varying import number_type
from lanewise.types.element import BOOL


def view(x: Tracer, sources: Sequence[int | None]) -> Tracer:
    """`x.reindex(sources)` as a view: an update of either array would have to show in both."""
    if list(sources) == list(range(x.ndim)):
        return x
    viewed = x.reindex(sources)
    x.is_shared = viewed.is_shared = True
    return viewed


def read(x: Tracer, index: Any) -> Tracer:
    mask = _as_mask(x, index)
    if mask is None:
        is_scalar = not x.ndim and index == ()
        return x.to(x.type) if is_scalar else view(x, _sources(x, index))
    shape: Any = (Count(mask.term), *x.shape[mask.ndim :])
    return Tracer(x.trace, x.trace.term(SELECTED, (x.term,), x.type, shape, unknown_length()))


def write(x: Tracer, index: Any, value: Any) -> None:
    if number_type(value) is int and x.type.is_integer:
        value = x.type.dtype.type(value)  # An overflow is an error, not a wrap.
    value = as_tracer(x.trace, value).to(x.type)
    mask = _as_mask(x, index)
    if mask is None:
        if _sources(x, index) != list(range(x.ndim)):
            raise refusal("a kernel cannot assign through a new axis", "Write `x[...] = value`.")
        x.assign(value, "assignment")
        return
    shape: Any = (Count(mask.term), *x.shape[mask.ndim :])
    if value.ndim > len(shape) or (
        value.ndim == len(shape) and value.shape[0] not in (shape[0], 1)
    ):
        raise unknown_length()
    broadcast_shapes("assignment", (value.shape, shape))
    rows = mask.reindex([*range(mask.ndim), *[None] * (x.ndim - mask.ndim)])
    picked = apply(
        ELEMENTWISE["where"], (rows if rows.ndim > mask.ndim else mask, _spread(value), x)
    )
    x.assign(picked, "assignment")


def without_selection(x: Tracer) -> tuple[Tracer, Tracer | None]:
    """`f(a)` and the mask, if x is a one-dimensional `f(a[mask])`; otherwise x and None."""
    count: Any = x.shape[0] if x.ndim == 1 else None
    if not isinstance(count, Count):
        return x, None
    return _spread(x), Tracer(x.trace, count.mask)


def _spread(value: Tracer) -> Tracer:
    """`f(x)` for `f(x[mask])`. A value that does not depend on the mask is left as it is."""
    count: Any = value.shape[0] if value.shape else None
    if not isinstance(count, Count):
        return value
    spread: dict[Term, Term] = {}

    def selected_args(term: Term) -> list[Term]:
        return [] if term.operation is SELECTED else [a for a in term.args if count in a.shape]

    for term in postorder([value.term], selected_args):
        is_lanewise = term.operation is BROADCAST or isinstance(term.operation, Elementwise)
        if term.operation is SELECTED:
            spread[term] = term.args[0]
        elif is_lanewise and count not in term.shape[1:]:
            args = tuple(spread.get(arg, arg) for arg in term.args)
            shape = (*count.mask.shape, *term.shape[1:])
            spread[term] = value.trace.term(term.operation, args, term.type, shape, term.detail)
        else:
            raise unknown_length()
    return Tracer(value.trace, spread[value.term])


def _as_mask(x: Tracer, index: Any) -> Tracer | None:
    if type(index) is tuple and index and all(map(_is_whole, index[1:])):
        index = index[0]
    if not hasattr(index, "dtype") or isinstance(index, np.integer):
        return None
    mask = as_tracer(x.trace, index)
    if mask.type is not BOOL:
        return None
    if mask.shape != x.shape[: mask.ndim]:
        raise IndexError(f"a mask of shape {mask.shape} does not match an array of shape {x.shape}")
    return mask


def _is_whole(item: Any) -> bool:
    if type(item) is slice:
        return item.start is None and item.stop is None and item.step is None
    return item is Ellipsis


def _sources(x: Tracer, index: Any) -> list[int | None]:
    """For each axis of `x[index]`, the axis of x that it is."""
    items = index if type(index) is tuple else (index,)
    if not all(item is None or _is_whole(item) for item in items):
        raise refusal(
            "a kernel can index only with a bool mask, `...`, `:` and None",
            "Index outside the kernel and pass the parts in, as in `f(x[1:], x[:-1])`.",
        )
    slices, ellipses = sum(type(item) is slice for item in items), items.count(Ellipsis)
    if slices > x.ndim or ellipses > 1:
        raise IndexError(f"too many indices for an array of shape {x.shape}")
    axes = iter(range(x.ndim))
    sources: list[int | None] = []
    for item in items:
        if item is Ellipsis:
            sources += [next(axes) for _ in range(x.ndim - slices)]
        else:
            sources.append(None if item is None else next(axes))
    return [*sources, *axes]
