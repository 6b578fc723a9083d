"""Where elements lie in memory, and the simplest loop nest that visits them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lanewise.codegen.nest import Axis
from lanewise.graph.indexing import Shape
from lanewise.passes.program import Use
from lanewise.types.element import ElementType

Strides = tuple[int, ...]


class Layout(NamedTuple):
    type: ElementType
    shape: Shape
    strides: Strides
    """In bytes."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.type.itemsize

    @property
    def extent(self) -> tuple[int, int]:
        """The offsets of the lowest byte and of the one past the highest."""
        spans = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        low, high = sum(min(span, 0) for span in spans), sum(max(span, 0) for span in spans)
        return low, high + self.type.itemsize

    @property
    def repeats_memory(self) -> bool:
        """Whether two elements may share a byte."""
        reach = self.type.itemsize
        for stride, n in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if n > 1 and stride < reach:
                return self.size > 0
            reach += (n - 1) * stride
        return False

    def walk(self, use: Use, rank: int) -> tuple[int, Strides]:
        """The offset of the first element that a loop nest uses, and the strides along its axes."""
        own = self.strides if use.way == "element" else (self.type.itemsize,)
        offset, strides = 0, [0] * rank
        for subscript, stride in zip(use.subscripts, own, strict=False):
            offset += subscript.offset * stride
            for axis, step in subscript.steps:
                strides[axis] += step * stride
        return offset, tuple(strides)

    @property
    def is_dense(self) -> bool:
        """Whether the elements adjoin in C order."""
        expected = self.type.itemsize
        for length, stride in zip(self.shape[::-1], self.strides[::-1], strict=True):
            if length > 1 and stride != expected:
                return False
            expected *= length
        return True


def memory_order(shape: Shape, operands: Iterable[Strides]) -> list[int]:
    """The axes from the innermost out, as the operands that span them all agree; else C order."""
    c_order = list(reversed(range(len(shape))))
    long_axes = [axis for axis in c_order if shape[axis] > 1]
    orders = {
        tuple(sorted(long_axes, key=lambda axis: abs(strides[axis])))
        for strides in operands
        if all(strides[axis] for axis in long_axes)
    }
    agreed = iter(orders.pop() if len(orders) == 1 else long_axes)
    return [next(agreed) if shape[axis] > 1 else axis for axis in c_order]


def dense_strides(shape: Shape, order: Iterable[int], itemsize: int) -> Strides:
    strides = [0] * len(shape)
    for axis in order:
        strides[axis] = itemsize
        itemsize *= max(shape[axis], 1)
    return tuple(strides)


def merged_axes(shape: Shape, order: Iterable[int], operands: Sequence[Strides]) -> list[Axis]:
    """The axes in `order`, without those of length 1, and joined where every operand allows."""
    axes: list[Axis] = []
    for number in order:
        axis = Axis(shape[number], tuple(strides[number] for strides in operands))
        if axis.length == 1:
            continue
        if axes and axis.strides == tuple(stride * axes[-1].length for stride in axes[-1].strides):
            axes[-1] = Axis(axes[-1].length * axis.length, axes[-1].strides)
        else:
            axes.append(axis)
    return axes
