"""What every reduction and scan is written with."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from lanewise.graph.context import current
from lanewise.graph.expr import Expr, operand, operand_type
from lanewise.graph.inference import broadcast_shapes
from lanewise.graph.monoid import Gated, Monoid, Over
from lanewise.graph.operation import Typing
from lanewise.graph.terms import Index, Reduce, Scan, Size, Term
from lanewise.ir.primitives import rare, select
from lanewise.ir.value import Value
from lanewise.ops.definition import Function, op
from lanewise.ops.selection import where
from lanewise.types.element import FLOAT32, FLOAT64, INT32, INT64, STORAGE_TYPES, ElementType

Axis = int | Sequence[int] | None


class Reduction(Function):
    """A function that folds. It has no ufunc `where=`, which NumPy's reductions read otherwise."""

    keywords = frozenset({"out"})


def array(name: str, x: Any) -> Expr:
    """An argument as an `Expr` that arithmetic can be done on."""
    traced = operand(x)
    if traced.type in STORAGE_TYPES:
        raise TypeError(f"{name}: got {traced.type}, which is for storage: `cast` it first")
    return traced


def floating(name: str, *operands: Any) -> tuple[list[Expr], ElementType]:
    """The operands in the carrier of the float type that they meet in, and that type."""
    arrays = [array(name, x) for x in operands]
    promotion = current().promotion
    element = promotion.floating(promotion.common(list(map(operand_type, operands))))
    return [x.to(element.carrier) for x in arrays], element


def axes_of(name: str, x: Expr, axis: Axis) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(x.ndim))
    listed = axis if isinstance(axis, tuple | list) else (axis,)
    return tuple(sorted(normalize_axis_tuple([_integer(name, a) for a in listed], x.ndim, name)))


def axis_of(name: str, x: Expr, axis: Any) -> int:
    return normalize_axis_index(_integer(name, axis), x.ndim, name)


def _integer(name: str, axis: Any) -> int:
    kind = axis.__class__  # That of the number, if this stands in for one.
    if kind is bool or not hasattr(kind, "__index__"):
        raise TypeError(f"{name}: got an axis of type {kind.__name__}, but takes an integer")
    return operator.index(axis)


def reduce(
    monoid: Monoid, operands: Sequence[Expr], axes: tuple[int, ...], gate: Expr | None = None
) -> Expr:
    """`operands`, broadcast together and folded over `axes`, which are left with length 1.

    With a `gate` of the result's shape, the result means nothing where that is false.
    """
    if gate is not None:
        monoid, operands = Gated(monoid), [*operands, gate]
    args = _broadcast(operands)
    shape = tuple(1 if axis in axes else n for axis, n in enumerate(args[0].shape))
    return Expr(Reduce(args, monoid.result, shape, Over(monoid, axes)))


def scan(monoid: Monoid, operands: Sequence[Expr], axis: int, reverse: bool) -> Expr:
    args = _broadcast(operands)
    over = Over(monoid, (axis,), scans=True, reverse=reverse)
    return Expr(Scan(args, monoid.result, args[0].shape, over))


def _broadcast(operands: Sequence[Expr]) -> tuple[Term, ...]:
    shape = broadcast_shapes("reduce", tuple(x.term.shape for x in operands))
    return tuple(x.broadcast_to(shape).term for x in operands)


def squeezed(x: Expr, axes: tuple[int, ...], keepdims: bool) -> Expr:
    """A reduction's result without its folded axes, unless they are to be kept."""
    return x if keepdims else x.reindex([axis for axis in range(x.ndim) if axis not in axes])


def is_empty(x: Expr, axes: tuple[int, ...]) -> bool:
    return not all(x.term.shape[axis] for axis in axes)


def count(x: Expr, axes: tuple[int, ...], element: ElementType = FLOAT64) -> Expr:
    """How many elements fold together. It is never compiled in."""
    return Expr(Size((), element, (), tuple(x.term.shape[axis] for axis in axes)))


def counter_type(x: Expr, axes: tuple[int, ...], like: ElementType) -> ElementType:
    """An integer that holds `count(x, axes)`, and is no wider than `like` needs."""
    if like.itemsize > 4:
        return INT64
    shape = x.shape if len(axes) > 1 else x.term.shape  # One length never outgrows its type.
    return INT32 if math.prod(shape[axis] for axis in axes) <= INT32.max else INT64


def positions(x: Expr, axes: tuple[int, ...]) -> Expr:
    """Each element's position among those that fold with it, in C order."""
    shape = tuple(n if axis in axes else 1 for axis, n in enumerate(x.term.shape))
    return Expr(Index((), INT64, shape))


@op(where.operation.signature, derivative=where.operation.derivatives)
def _rarely(condition: Value, a: Value, b: Value) -> Value:
    return rare(condition, a, b)


def rarely(condition: Expr, a: Any, b: Any) -> Any:
    """`where`, but a vector in which the condition never holds skips the work for `a`."""
    return _rarely(condition, a, b)


def _narrowing(promotion: Any, operands: Any, options: Any) -> Typing:
    return [operands[0].element], options["element"]


@op(_narrowing, derivative=lambda dy, y, x, element: dy.to(x.type.carrier))
def _narrowed(x: Value, *, element: ElementType) -> Value:
    if x.type is not FLOAT64 or element.carrier is element:
        return x.to(element.carrier)
    # Round to odd, so that rounding again to 16 bits is as good as rounding once.
    near = x.to(FLOAT32)
    back = near.to(FLOAT64)
    toward_zero = near.bits - (abs(back) > abs(x)).to(near.bits.type)
    return select(abs(back - x) > 0, (toward_zero | 1).view(FLOAT32), near)


def as_result(x: Expr, element: ElementType) -> Any:
    """A float that was computed in a wider type. Unlike a cast, it leaves 16 bits carried."""
    return x if x.type is element else _narrowed(x, element=element)
