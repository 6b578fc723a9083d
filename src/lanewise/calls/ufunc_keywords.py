"""A ufunc's `out=`, `where=` and `dtype=`, as operations on tracers."""

from __future__ import annotations

from typing import Any

from lanewise.calls.tree import leaves, map_leaves
from lanewise.trace.context import ACTIVE, literal
from lanewise.trace.errors import captured_write
from lanewise.trace.inference import broadcast_shapes
from lanewise.trace.term import ELEMENTWISE
from lanewise.trace.tracer import Tracer, apply, as_tracer
from lanewise.types.element import BOOL, ElementType
from lanewise.types.promotion import is_same_kind_cast


def in_dtype(name: str, tree: Any, dtype: ElementType) -> Any:
    """`tree` with its arrays converted to `dtype`. Beside other arrays, bools stay masks."""
    has_numbers = any(type(leaf) is Tracer and leaf.type is not BOOL for leaf in leaves(tree))

    def convert(leaf: Any) -> Any:
        if type(leaf) is not Tracer or leaf.type is dtype or (leaf.type is BOOL and has_numbers):
            return leaf
        if not is_same_kind_cast(leaf.type, dtype):
            raise TypeError(
                f"{name}: cannot convert {leaf.type} to dtype={dtype} and keep its kind"
            )
        converted = leaf.to(dtype)
        converted.is_shared = True  # An update in place would not reach the caller's array.
        return converted

    return map_leaves(convert, tree)


def write_results(name: str, results: Any, out: Any, where: Any) -> Any:
    """`results`, written to `out` in the lanes that `where` picks. New arrays get 0 elsewhere."""
    if out is None and (where is None or where is True):
        return results
    trace = ACTIVE.get()
    assert trace is not None
    values = [as_tracer(trace, leaf) for leaf in leaves(results) if leaf is not None]
    targets = (
        list(out) if isinstance(out, tuple) else [None] * len(values) if out is None else [out]
    )
    if len(targets) != len(values):
        raise ValueError(f"{name}: `out` has {len(targets)} arrays for {len(values)} results")
    mask = None if where is None or where is True else as_tracer(trace, where)
    if mask is not None and mask.type is not BOOL:
        raise TypeError(f"{name}: `where` is {mask.type}, but must be bool")
    if len({id(target) for target in targets if target is not None}) < sum(
        target is not None for target in targets
    ):
        raise ValueError(f"{name}: two output arrays share memory")

    # A result may be an argument that is about to be overwritten, so each is copied first.
    copies = [value.to(value.type) for value in values]
    written = iter([_write(name, *pair, mask) for pair in zip(copies, targets, strict=True)])
    return map_leaves(lambda leaf: None if leaf is None else next(written), results)


def _write(name: str, value: Tracer, target: Any, mask: Tracer | None) -> Tracer:
    if mask is not None:
        whole = target if type(target) is Tracer else value
        broadcast_shapes(f"{name}: `where`", (mask.term.shape, whole.term.shape))
    if target is None:
        zero = Tracer(value.trace, literal(0, value.type))
        return value if mask is None else apply(ELEMENTWISE["where"], (mask, value, zero))
    if type(target) is not Tracer:
        if hasattr(target, "shape") and target.shape:
            raise captured_write()
        raise TypeError(f"{name}: `out` is {type(target).__name__}, but must be an array")
    old = target.to(target.type)
    target.assign(value, f"{name}: `out`")
    if mask is not None:
        target.assign(apply(ELEMENTWISE["where"], (mask, target, old)), f"{name}: `where`")
    return target
