"""Affine index maps: which element of one array stands at each position of another.

A map has one subscript for each axis of the array that it reads. For `x[2:, ::-1].T`, with x of
shape (5, 4), position (i, j) is `x[2 + j, 3 - i]`:

    (Subscript(2, ((1, 1),)), Subscript(3, ((0, -1),)))

Slices, flips, transposes and broadcasts are all such maps, and so is any chain of them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

Shape = tuple[int, ...]


class Subscript(NamedTuple):
    """`offset + sum(step * position[axis])`. Axes of length 1 are left out of `steps`."""

    offset: int = 0
    steps: tuple[tuple[int, int], ...] = ()
    """Pairs of an axis and its step, by rising axis."""


IndexMap = tuple[Subscript, ...]
Box = tuple[range, ...]


@lru_cache(maxsize=1024)
def identity(shape: Shape) -> IndexMap:
    return along(range(len(shape)), shape)


def along(axes: Sequence[int | None], shape: Shape) -> IndexMap:
    """The map in which axis i of an array of `shape` runs along `axes[i]`, or stays at 0."""
    return tuple(
        Subscript() if axis is None or length == 1 else Subscript(0, ((axis, 1),))
        for axis, length in zip(axes, shape, strict=True)
    )


@lru_cache(maxsize=1024)
def broadcasting(shape: Shape, rank: int) -> IndexMap:
    """How an array of `shape` is read at the positions of one with `rank` axes."""
    return along(range(rank - len(shape), rank), shape)


def of_box(box: Box) -> tuple[IndexMap, Shape]:
    index = tuple(
        Subscript(each.start, ((axis, each.step),) if len(each) != 1 else ())
        for axis, each in enumerate(box)
    )
    return index, tuple(map(len, box))


@lru_cache(maxsize=4096)
def compose(inner: IndexMap, outer: IndexMap) -> IndexMap:
    """`inner` at the position that `outer` gives."""
    return tuple(weighted_sum(offset, [(outer[i], k) for i, k in steps]) for offset, steps in inner)


def weighted_sum(offset: int, terms: Sequence[tuple[Subscript, int]]) -> Subscript:
    steps: dict[int, int] = {}
    for subscript, weight in terms:
        offset += weight * subscript.offset
        for axis, step in subscript.steps:
            steps[axis] = steps.get(axis, 0) + weight * step
    return Subscript(offset, tuple(sorted(pair for pair in steps.items() if pair[1])))


def flattened(index: IndexMap, shape: Shape) -> Subscript:
    """The position in C order, in an array of `shape`."""
    return weighted_sum(0, [(each, math.prod(shape[i + 1 :])) for i, each in enumerate(index)])


def splitting(old: Shape, new: Shape) -> IndexMap | None:
    """The map of a reshape that only splits axes. One that merges axes is not affine."""
    subscripts, pending = [], [(axis, n) for axis, n in enumerate(new) if n != 1]
    for length in old:
        steps = []
        while length > 1:
            axis, part = pending.pop(0)
            length, misfit = divmod(length, part)
            if misfit:
                return None
            steps.append((axis, length))
        subscripts.append(Subscript(0, tuple(steps)))
    return tuple(subscripts)


def unused_axes(index: IndexMap, shape: Shape) -> tuple[int, ...]:
    """The axes of `shape` along which the same element repeats."""
    used = {axis for subscript in index for axis, _ in subscript.steps}
    return tuple(axis for axis, length in enumerate(shape) if length != 1 and axis not in used)


@lru_cache(maxsize=4096)
def bounds(index: IndexMap, shape: Shape) -> Box:
    """On each axis, a rising range that holds every subscript at the positions of `shape`."""
    ranges = []
    for offset, steps in index:
        spans = [step * (shape[axis] - 1) for axis, step in steps]
        low, high = (offset + sum(pick(span, 0) for span in spans) for pick in (min, max))
        ranges.append(range(low, high + 1, math.gcd(*(step for _, step in steps)) or 1))
    return tuple(ranges)


def fills_bounds(index: IndexMap, shape: Shape) -> bool:
    """Whether the positions of `shape` and the elements within `bounds` match one to one."""
    axes = [axis for subscript in index for axis, _ in subscript.steps]
    is_separable = all(len(subscript.steps) < 2 for subscript in index)
    return is_separable and len(set(axes)) == len(axes) and not unused_axes(index, shape)


def is_permutation(index: IndexMap, shape: Shape, source: Shape) -> bool:
    """Whether the map only moves axes, and adds or drops those of length 1."""
    is_plain = all(not offset and all(k == 1 for _, k in steps) for offset, steps in index)
    return is_plain and math.prod(shape) == math.prod(source) and fills_bounds(index, shape)


def are_disjoint(a: Box, b: Box) -> bool:
    """False if they may share an element."""
    return any(
        p.start >= q.stop or q.start >= p.stop or (p.start - q.start) % math.gcd(p.step, q.step)
        for p, q in zip(a, b, strict=True)
    )


def within(index: IndexMap, shape: Shape, region: IndexMap, its_shape: Shape) -> IndexMap | None:
    """`index` as a map into `region`, if the region holds every element that it reads."""
    if not fills_bounds(region, its_shape):
        return None
    found = [Subscript()] * len(its_shape)
    for wanted, (start, steps) in zip(index, region, strict=True):
        if not steps:
            if wanted != Subscript(start):
                return None
            continue
        ((axis, step),) = steps
        if any(n % step for n in (wanted.offset - start, *(k for _, k in wanted.steps))):
            return None
        own_steps = tuple((i, k // step) for i, k in wanted.steps)
        found[axis] = Subscript((wanted.offset - start) // step, own_steps)
    reached = bounds(tuple(found), shape)
    is_inside = all(r.start >= 0 and r.stop <= n for r, n in zip(reached, its_shape, strict=True))
    return tuple(found) if is_inside else None


def outside(whole: Box, hole: Box) -> Iterator[Box]:
    """Boxes that cover `whole` except for `hole`. Both have steps of 1."""
    if are_disjoint(whole, hole):
        yield whole
        return
    rest = list(whole)
    for axis, (own, cut) in enumerate(zip(whole, hole, strict=True)):
        for side in (range(own.start, cut.start), range(cut.stop, own.stop)):
            if side:
                yield (*rest[:axis], side, *rest[axis + 1 :])
        rest[axis] = range(max(own.start, cut.start), min(own.stop, cut.stop))
