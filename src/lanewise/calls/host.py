"""NumPy's arrays, on the CPU."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from lanewise.calls.foreign import handler_name
from lanewise.calls.library import Library
from lanewise.runtime.layout import Layout, Strides
from lanewise.runtime.native import native
from lanewise.runtime.plan import Targets
from lanewise.runtime.recycling import RECYCLED_BYTES
from lanewise.trace.errors import refusal
from lanewise.trace.graph import Graph
from lanewise.trace.term import Shape
from lanewise.types.element import BY_DTYPE, ElementType, element_type

Array = np.ndarray[Any, Any]


class WeakScalar(np.ndarray[Any, Any]):
    """A Python number held as a 0-d array, so that a new value needs no new trace."""


SCALAR_OPERANDS = {float, *(t for t in np.sctypeDict.values() if issubclass(t, np.number))}


def scalar_as_array(value: Any) -> Any:
    """A float or a NumPy number as a 0-d array; anything else as it is."""
    if type(value) is float:
        return np.array(value).view(WeakScalar)
    return np.asarray(value) if type(value) in SCALAR_OPERANDS else value


class NumPy(Library):
    def owns(self, value: Any) -> bool:
        return isinstance(value, np.ndarray)

    def adopt(self, value: Any) -> Array:
        kind: type = type(value)
        if handler_name(kind) and not isinstance(value, np.memmap):
            raise refusal(
                f"a kernel called on NumPy arrays cannot capture a {kind.__name__}",
                "Pass it as an argument.",
            )
        return np.asarray(value)

    def describe(self, array: Array) -> tuple[ElementType, Shape]:
        return BY_DTYPE.get(array.dtype) or element_type(array.dtype), array.shape

    def strides(self, array: Array) -> Strides:
        return array.strides

    def address(self, array: Array) -> int:
        address: int = native().address_of(array)
        return address

    def allocate(self, layout: Layout) -> Array:
        with native().recycling() if layout.nbytes in RECYCLED_BYTES else nullcontext():
            return np.ndarray(layout.shape, layout.type.dtype, None, 0, layout.strides)

    def copy(self, array: Array) -> Array:
        return array.copy("K")

    def to_numpy(self, array: Array) -> Array:
        return np.asarray(array)

    def launch(self, executable: Any, scalars: bytes, buffers: Sequence[Any]) -> None:
        native().launch(scalars, executable.table.address, 0, *buffers)

    def is_writable(self, array: Array) -> bool:
        return array.flags.writeable

    def present(self, result: Array) -> Any:
        return result if result.ndim else result[()]

    def evaluate(
        self, graph: Graph, arrays: Sequence[Any], targets: Targets, updated: Collection[int] = ()
    ) -> list[Any]:
        if all(array.dtype.isnative for array in arrays):
            return super().evaluate(graph, arrays, targets, updated)
        if any(target is not None for target in targets):
            # The copies below share no memory, so what must be refused is looked for here.
            plan = self.plan(graph, arrays, targets)
            self._check_targets(plan, arrays, targets)
            self._overlapped_inputs(plan, arrays, len(targets), updated)
        swapped = [array.astype(array.dtype.newbyteorder("="), copy=False) for array in arrays]
        outputs = super().evaluate(graph, swapped, targets, updated)
        for target in targets:
            if target is not None and swapped[target] is not arrays[target]:
                arrays[target][...] = swapped[target]
        return outputs


NUMPY = NumPy()
