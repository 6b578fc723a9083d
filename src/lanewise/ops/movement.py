"""Joining arrays, looking elements up, and short products: what the spellings of those share."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from functools import reduce
from itertools import product

from numpy.lib.array_utils import normalize_axis_index

from lanewise.graph import indexing, terms
from lanewise.graph.context import Unsupported, current
from lanewise.graph.expr import Expr, operand_type, rounded
from lanewise.graph.terms import Empty, Gather, Index, Reduce, Size, Term
from lanewise.ops.reductions import extremes, searches, sums
from lanewise.ops.reductions.folding import rarely
from lanewise.ops.selection import where
from lanewise.types.element import BOOL, INT64
from lanewise.types.promotion import ARRAY

_LONGEST_UNROLLED_SUM = 8
_MOST_PIECES = 256


def holds(condition: Expr) -> bool:
    """Whether it holds everywhere. This is a check: it is computed now, and in each later call."""
    return current().holds((extremes.all(condition) if condition.ndim else condition).term)


def concatenate(arrays: Sequence[Expr], axis: int) -> Expr:
    first = arrays[0]
    axis = normalize_axis_index(axis, first.ndim)
    others = {(x.shape[:axis], x.shape[axis + 1 :], x.ndim) for x in arrays}
    if len(others) > 1:
        raise ValueError("the arrays' shapes differ off the axis that they are joined along")
    if len(arrays) > _MOST_PIECES:
        raise Unsupported
    element = current().promotion.common([operand_type(x)._replace(strength=ARRAY) for x in arrays])
    shape = (*first.shape[:axis], sum(x.shape[axis] for x in arrays), *first.shape[axis + 1 :])
    if not math.prod(shape):
        return Expr(terms.broadcast(terms.literal(0, element), shape))
    whole: Term = Empty((), element, shape)
    box, start = list(map(range, shape)), 0
    for x in arrays:
        box[axis] = range(start, start := start + x.shape[axis])
        whole = terms.update(whole, indexing.of_box(tuple(box))[0], rounded(x.to(element).term))
    return Expr(whole)


def stack(arrays: Sequence[Expr], axis: int) -> Expr:
    rank = arrays[0].ndim
    axis = normalize_axis_index(axis, rank + 1)
    if any(x.shape != arrays[0].shape for x in arrays):
        raise ValueError("the arrays to stack differ in shape")
    sources = [*range(axis), None, *range(axis, rank)]
    return concatenate([x.reindex(sources) for x in arrays], axis)


def roll(x: Expr, shift: int, axis: int) -> Expr:
    cut = -shift % (x.shape[axis] or 1)
    return concatenate([x.sliced(axis, slice(cut, None)), x.sliced(axis, slice(cut))], axis)


def repeat(x: Expr, count: int, axis: int, *, whole: bool = False) -> Expr:
    """Each element `count` times over, or with `whole` the whole axis."""
    axis = normalize_axis_index(axis, x.ndim)
    place, shape = axis + (not whole), x.shape
    spread = x.reindex([*range(place), None, *range(place, x.ndim)])
    repeated = spread.broadcast_to((*shape[:place], count, *shape[place:]))
    return repeated.reshape((*shape[:axis], shape[axis] * count, *shape[axis + 1 :]))


def arange(length: int, axis: int = 0, rank: int = 1) -> Expr:
    """0, 1, 2 ... along one axis of `rank`."""
    return Expr(Index((), INT64, tuple(length if i == axis else 1 for i in range(rank))))


def _is_a_search_among(index: Term, length: int) -> bool:
    """Whether it is the `argmax` or `argmin` of at most `length` elements, and needs no check."""
    found = terms.under_views(index)
    if found.type is not INT64:
        return False
    found = terms.under_views(found.args[0]) if found.name == "cast" else found
    if not (isinstance(found, Reduce) and isinstance(found.over.monoid, searches.Winner)):
        return False
    current().has_read_shape = True
    return math.prod(found.args[0].shape[axis] for axis in found.over.axes) <= length


def checked_index(index: Expr, length: int, *, wraps: bool = True) -> Expr:
    """As int64 from 0. If any is out of range, the library is left to raise its own error."""
    if not index.type.is_integer or not length:
        raise Unsupported
    if _is_a_search_among(index.term, length):
        return index
    lowest = -length if wraps else 0
    if int(index.type.min) < lowest or int(index.type.max) >= length:
        is_small = index < length
        if not holds(is_small if index.type.kind == "uint" else is_small & (index >= lowest)):
            raise Unsupported
    wide = index.to(INT64)
    return where(wide < 0, wide + length, wide) if wraps and index.type.kind == "int" else wide


def gather(table: Expr, subscripts: Sequence[Expr]) -> Expr:
    """`table[subscripts]`, for int64 subscripts in range, one for each axis, which broadcast."""
    shape = table.shape
    if not math.prod(shape):
        raise Unsupported
    flat = subscripts[0]
    for subscript, length in zip(subscripts[1:], shape[1:], strict=True):
        flat = flat * length + subscript
    args = table.flat().term, flat.term, Size((), INT64, (), shape)
    return Expr(Gather(args, table.type, flat.term.shape))


def take(table: Expr, indices: Sequence[Expr], axis: int) -> Expr:
    """`table[:, ..., i, j]`, for checked indices on the axes from `axis` on."""
    inner, after = max(index.ndim for index in indices), table.ndim - axis - len(indices)
    rank, shape = axis + inner + after, table.shape
    before = [arange(shape[i], i, rank) for i in range(axis)]
    placed = [index.reindex([*range(index.ndim), *[None] * after]) for index in indices]
    rest = [arange(shape[i - after], rank - after + i, rank) for i in range(after)]
    return gather(table, [*before, *placed, *rest])


def take_along_axis(table: Expr, index: Expr, axis: int) -> Expr:
    """For a checked index with as many axes as the table."""
    subscripts = [arange(length, i, table.ndim) for i, length in enumerate(table.shape)]
    subscripts[axis] = index
    return gather(table, subscripts)


def search_sorted(edges: Expr, x: Expr, *, right: bool) -> Expr:
    """How many of the sorted `edges` are below x, or with `right` not above it. NaN is last."""
    (length,) = edges.shape

    def is_passed(index: Expr) -> Expr:
        edge = gather(edges, [index])
        if right:
            return ~((x < edge) | ((edge != edge) & (x == x)))
        return (edge < x) | ((x != x) & (edge == edge))

    # Binary search without branches: `low` rises by half of what is left, or stays.
    low = Expr(terms.literal(0, INT64))
    while length > 1:
        half = length // 2
        low, length = where(is_passed(low + (half - 1)), low + half, low), length - half
    return low + is_passed(low).to(INT64)


def contract(
    operands: Sequence[Expr], labels: Sequence[Sequence[Hashable]], result: Sequence[Hashable]
) -> Expr:
    """Einstein summation, if the sum is short or over all there is. Else a library is quicker."""
    lengths: dict[Hashable, int] = {}
    for x, own in zip(operands, labels, strict=True):
        if len(set(own)) != x.ndim:
            raise Unsupported
        for label, length in zip(own, x.shape, strict=True):
            known = lengths.setdefault(label, length)
            if known != length and (label not in result or 1 not in (known, length)):
                raise Unsupported
            lengths[label] = length if known == 1 else known
    summed = [label for label in lengths if label not in result]
    order, terms_in_sum = [*result, *summed], math.prod(lengths[label] for label in summed)
    element = current().promotion.common(
        [operand_type(x)._replace(strength=ARRAY) for x in operands]
    )
    if element is BOOL or not terms_in_sum:
        raise Unsupported
    aligned = [
        x.to(element).reindex([own.index(label) if label in own else None for label in order])
        for x, own in zip(operands, labels, strict=True)
    ]
    kept = range(len(result))
    if terms_in_sum <= _LONGEST_UNROLLED_SUM:
        places = product(*(range(lengths[label]) for label in summed))
        products = [reduce(Expr.__mul__, [_at(x, place) for x in aligned]) for place in places]
        return reduce(Expr.__add__, products).reindex(kept)
    whole = reduce(Expr.__mul__, aligned)
    if any(x.term.size < whole.term.size for x in aligned):
        raise Unsupported
    total: Expr = sums.sum(whole, tuple(range(len(result), len(order))))
    return total.to(element)


def _at(x: Expr, place: Sequence[int]) -> Expr:
    """x at one position of its last axes, which are left with length 1."""
    for axis, i in enumerate(place, x.ndim - len(place)):
        x = x.sliced(axis, slice(i, i + 1)) if x.shape[axis] > 1 else x
    return x


def pad(x: Expr, widths: Sequence[Sequence[int]], mode: str, filler: Expr) -> Expr:
    """`mode` has NumPy's names."""
    if mode == "constant":
        shape = tuple(
            n + before + after for n, (before, after) in zip(x.shape, widths, strict=True)
        )
        box = tuple(
            range(before, before + n) for n, (before, _) in zip(x.shape, widths, strict=True)
        )
        border = filler.broadcast_to(shape).term
        return Expr(terms.update(border, indexing.of_box(box)[0], rounded(x.term)))
    for axis, (before, after) in enumerate(widths):
        n, skip = x.shape[axis], mode == "reflect"
        if not n or (mode != "edge" and max(before, after) > n - skip):
            raise Unsupported
        if mode == "edge":
            ends = (x.sliced(axis, slice(i, i + 1)) for i in (0, n - 1))
            sides = [
                end.broadcast_to((*x.shape[:axis], k, *x.shape[axis + 1 :]))
                for end, k in zip(ends, (before, after), strict=True)
            ]
        elif mode == "wrap":
            sides = [x.sliced(axis, slice(n - before, n)), x.sliced(axis, slice(after))]
        elif mode in ("reflect", "symmetric"):
            parts = slice(skip, skip + before), slice(n - skip - after, n - skip)
            sides = [x.sliced(axis, part).sliced(axis, slice(None, None, -1)) for part in parts]
        else:
            raise Unsupported
        x = concatenate([sides[0], x, sides[1]], axis)
    return x


def interpolate(x: Expr, xp: Expr, fp: Expr, left: Expr | None, right: Expr | None) -> Expr:
    """Piecewise linear, through two or more sorted points, with NumPy's roundings."""
    starts, ends = (slice(-1), slice(1, None))
    slopes = (fp.sliced(0, ends) - fp.sliced(0, starts)) / (
        xp.sliced(0, ends) - xp.sliced(0, starts)
    )
    inner = xp.sliced(0, slice(1, -1))
    piece = search_sorted(inner, x, right=True) if inner.shape[0] else Expr(terms.literal(0, INT64))
    x0, y0, slope = (gather(table, [piece]) for table in (xp, fp, slopes))
    y = slope * (x - x0) + y0
    # An infinite value makes a NaN from one end of a piece, and perhaps not from the other.
    x1, y1 = (gather(table, [piece + 1]) for table in (xp, fp))
    other = slope * (x - x1) + y1
    y = rarely(y != y, where(x == x0, y0, where((other != other) & (y0 == y1), y0, other)), y)
    (x_first, y_first), (x_last, y_last) = (
        [table.sliced(0, end).reindex([]) for table in (xp, fp)]
        for end in (slice(1), slice(-1, None))
    )
    y = where(x >= x_last, y_last if right is None else where(x == x_last, y_last, right), y)
    found: Expr = where(x < x_first, y_first if left is None else left, where(x != x, x, y))
    return found
