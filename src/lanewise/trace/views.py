"""Views: finding out from a library's own function which elements it would pick.

The function is run on a *probe*, an array with no memory whose strides spell out its subscripts.
For shape (5, 4) they are (9, 1), so that a step of up to 4 either way along the last axis cannot be
taken for one along the first. If the result starts at offset 21 with strides (-1, 9), then position
(i, j) is element (2 + j, 3 - i).
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from lanewise.graph.context import Unsupported
from lanewise.graph.indexing import IndexMap, Shape, Subscript, splitting
from lanewise.passes.program import c_order
from lanewise.trace.proxy import method
from lanewise.trace.stand_in import Move, Recipe, Retyping, StandIn, new_array, reshaped_strides
from lanewise.trace.state import Trace
from lanewise.types.element import BOOL, ElementType


def probe_strides(shape: Shape) -> tuple[int, ...]:
    if not math.prod(shape) or math.prod(2 * n + 1 for n in shape) >> 60:
        raise Unsupported
    return tuple(math.prod(2 * n + 1 for n in shape[i + 1 :]) for i in range(len(shape)))


def decoded(source: Shape, offset: int, shape: Shape, strides: Sequence[int]) -> Move:
    """The move that gives a view of the probe for `source`."""
    if not math.prod(shape):
        raise Unsupported
    units = probe_strides(source)

    def digits(number: int) -> list[int]:
        found = []
        for unit in units:
            found.append((number + unit // 2) // unit)
            number -= found[-1] * unit
        return found

    steps = [
        digits(stride if length > 1 else 0) for length, stride in zip(shape, strides, strict=True)
    ]
    index: IndexMap = tuple(
        Subscript(start, tuple((axis, each[i]) for axis, each in enumerate(steps) if each[i]))
        for i, start in enumerate(digits(offset))
    )
    return Move(index, tuple(shape))


def reshaped(
    trace: Trace, x: StandIn, shape: Shape, recipe: Recipe, copy: bool | None = None
) -> StandIn:
    """A view where the library's would be one, and else a copy. `shape` may hold one -1."""
    old = x.whole(trace).lengths
    if shape != (-1,) or len(old) != 1:
        trace.has_read_shape = True
    size, known = math.prod(old), math.prod(n for n in shape if n != -1)
    shape = tuple(size // known if n == -1 else n for n in shape) if shape.count(-1) == 1 else shape
    if math.prod(shape) != size or not size or any(n < 0 for n in shape):
        raise Unsupported
    is_trivial = [n for n in old if n != 1] == [n for n in shape if n != 1]
    move = Move(splitting(old, shape) if is_trivial else None, shape)
    strides = () if is_trivial or copy else x.byte_strides(trace)
    if not copy and (is_trivial or reshaped_strides(old, strides or (), shape) is not None):
        return x.view(move, recipe)
    if copy is False:
        raise Unsupported
    return new_array(trace, x.dialect, move.read(x.term), c_order(shape))


def retyped(trace: Trace, x: StandIn, element: ElementType, dtype: Any) -> Any:
    """`x.view(dtype)`. If the sizes differ, the last axis must be contiguous."""
    shape, old = x.whole(trace).lengths, x.element
    is_resized = element.bits != old.bits
    if not x.storage.is_pending and (is_resized or BOOL in (old, element)):
        # The library's own view costs nothing, and a loop then loads whole elements.
        return trace.effects.call(method("view"), (x, dtype), {}, is_ours=True)
    if is_resized:
        if not shape or 0 in shape or trace.library.is_lazy:
            raise Unsupported
        length, rest = divmod(shape[-1] * old.itemsize, element.itemsize)
        if rest or (shape[-1] > 1 and (x.byte_strides(trace) or ())[-1] != old.itemsize):
            raise Unsupported
        trace.has_read_shape, shape = True, (*shape[:-1], length)
    move = Retyping(None, shape)
    move.element = element
    trace.count_operation(True)
    return x.view(move, Recipe(x, method("view"), (dtype,)))


def is_dense(trace: Trace, x: StandIn) -> bool:
    """Whether the library's array would be contiguous, in C order."""
    shape, expected = x.whole(trace).lengths, x.element.itemsize
    for length, stride in zip(shape[::-1], (x.byte_strides(trace) or ())[::-1], strict=True):
        if length > 1 and stride != expected:
            return 0 in shape
        expected *= length
    return True
