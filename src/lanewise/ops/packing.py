"""The bits of an array, read as another type or packed into bytes. The lowest byte comes first."""

from __future__ import annotations

import operator
from functools import reduce
from typing import Any

from lanewise.graph.context import literal_numbers
from lanewise.graph.expr import Expr, rounded
from lanewise.graph.terms import literal
from lanewise.ir.value import Value
from lanewise.ops import movement
from lanewise.ops.definition import op
from lanewise.ops.signatures import as_given
from lanewise.types.element import BOOL, UINT8, ElementType, unsigned


@op(as_given, derivative=(None,))
def _same_bits(x: Value, *, source: ElementType, dtype: ElementType) -> Value:
    stored = x.to(UINT8 if source is BOOL else source)
    return stored.view(UINT8 if dtype is BOOL else dtype).to(dtype.carrier)


_same_bits.operation.reads_storage = True


def reinterpret(x: Expr, element: ElementType) -> Expr:
    """`x.view(element)`. If the sizes differ, the last axis grows or shrinks to make up for it."""
    if x.type is element:
        return x
    if x.type.bits == element.bits:
        same: Expr = _same_bits(Expr(rounded(x.term)), source=x.type, dtype=element)
        return same
    words, target = reinterpret(x, unsigned(x.type.bits)), unsigned(element.bits)
    if element.bits < x.type.bits:
        return reinterpret(_split(words, range(0, x.type.bits, element.bits), target), element)
    return reinterpret(_joined(words, range(0, element.bits, x.type.bits), target), element)


def _split(words: Expr, shifts: range, element: ElementType) -> Expr:
    """Each word becomes as many elements as there are shifts, along the last axis."""
    *rest, length = words.shape
    with literal_numbers():
        counts = (movement.arange(len(shifts)) * shifts.step + shifts.start).to(words.type)
    pieces = words.reindex([*range(words.ndim), None]) >> counts
    return pieces.to(element).reshape((*rest, length * len(shifts)))


def _joined(pieces: Expr, shifts: range, element: ElementType) -> Expr:
    """The opposite of `_split`."""
    parts: list[Any] = [
        pieces.sliced(-1, slice(i, None, len(shifts))).to(element) << Expr(literal(shift, element))
        for i, shift in enumerate(shifts)
    ]
    joined: Expr = reduce(operator.or_, parts)
    return joined


def _places(is_high_first: bool) -> range:
    return range(7, -1, -1) if is_high_first else range(8)


def pack_bits(x: Expr, *, is_high_first: bool) -> Expr:
    """A byte for each eight truth values along the last axis, which is padded with false."""
    bits = x.to(BOOL).to(UINT8)
    if missing := -x.shape[-1] % 8:
        widths = [*[(0, 0)] * (x.ndim - 1), (0, missing)]
        bits = movement.pad(bits, widths, "constant", Expr(literal(0, UINT8)))
    return _joined(bits, _places(is_high_first), UINT8)


def unpack_bits(x: Expr, *, is_high_first: bool) -> Expr:
    """Eight uint8 of 0 or 1 for each byte along the last axis."""
    return _split(x, _places(is_high_first), UINT8) & Expr(literal(1, UINT8))
