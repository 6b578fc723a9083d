"""An array library as a kernel sees it, and running a graph on its arrays."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from functools import cached_property, lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from lanewise.locking import load
from lanewise.passes.program import Program
from lanewise.runtime.layout import Layout, Strides
from lanewise.runtime.native import default_float_mode
from lanewise.runtime.plan import Device, Plan, Targets, make_plan
from lanewise.trace.errors import TraceError
from lanewise.trace.graph import Graph
from lanewise.trace.term import Shape, Term
from lanewise.types.element import ElementType
from lanewise.types.promotion import NUMPY_PROMOTION, Promotion

_OVERLAP_EFFORT = 100_000


@lru_cache(maxsize=512)
def program_of(graph: Graph) -> Program:
    with default_float_mode():
        program: Program = load("lanewise.passes.stages").cut_into_stages(graph)
    return program


def cpu() -> Device:
    """The back ends are imported on first use, which keeps `import lanewise` quick."""
    device: Device = load("lanewise.runtime.cpu").CPU
    return device


class Library(ABC):
    """The arrays of one library on one device."""

    promotion: Promotion = NUMPY_PROMOTION
    array_class: type = np.ndarray
    spellings = "lanewise.interop.numpy_spellings"
    is_lazy = False
    """Whether `evaluate` passes the graph's terms on, instead of running compiled code."""

    @cached_property
    def device(self) -> Device:
        return cpu()

    @abstractmethod
    def owns(self, value: Any) -> bool:
        """Whether `value` is an array, which becomes an operand."""

    @abstractmethod
    def adopt(self, value: Any) -> Any:
        """A captured value as an array of this library; `TypeError` if it cannot be one."""

    @abstractmethod
    def describe(self, array: Any) -> tuple[ElementType, Shape]: ...

    @abstractmethod
    def strides(self, array: Any) -> Strides:
        """In bytes."""

    @abstractmethod
    def address(self, array: Any) -> int: ...

    @abstractmethod
    def allocate(self, layout: Layout) -> Any: ...

    @abstractmethod
    def copy(self, array: Any) -> Any: ...

    @abstractmethod
    def to_numpy(self, array: Any) -> np.ndarray[Any, Any]: ...

    @abstractmethod
    def launch(self, executable: Any, scalars: bytes, buffers: Sequence[Any]) -> None:
        """A buffer that has no memory is given as 0."""

    def is_writable(self, array: Any) -> bool:
        return True

    def record(self, term: Term) -> Term:
        return term

    def overwrite(self, old: Term, new: Term) -> Term:
        return new

    def present(self, result: Any) -> Any:
        """A new array as the caller gets it."""
        return result

    def plan(self, graph: Graph, arrays: Sequence[Any], targets: Targets) -> Plan:
        strides = tuple(map(self.strides, arrays))
        return make_plan(self.device, program_of(graph), graph.shapes, strides, targets)

    def describe_code(
        self, graph: Graph, arrays: Sequence[Any], targets: Targets, form: str
    ) -> str:
        if form == "graph":
            return str(graph)
        device: Device = load("lanewise.runtime.gpu.launches").GPU if form == "ptx" else self.device
        strides = tuple(map(self.strides, arrays))
        plan = make_plan(device, program_of(graph), graph.shapes, strides, targets)
        return device.describe(plan.executable, form)

    def evaluate(
        self, graph: Graph, arrays: Sequence[Any], targets: Targets, updated: Collection[int] = ()
    ) -> list[Any]:
        """The graph's outputs, as if every input were read before any target is written.

        `updated` are the targets that the traced code wrote itself. It cannot have known of
        any other operand that shares their memory, so that is refused.
        """
        plan = self.plan(graph, arrays, targets)
        inputs = arrays
        if any(target is not None for target in targets):
            self._check_targets(plan, arrays, targets)
            if stale := self._overlapped_inputs(plan, arrays, len(targets), updated):
                inputs = [*arrays, *(arrays[target] for target in targets if target is not None)]
                for position in stale:
                    inputs[position] = self.copy(arrays[position])
                moved = iter(range(len(arrays), len(inputs)))
                plan = self.plan(
                    graph, inputs, tuple(t if t is None else next(moved) for t in targets)
                )
        buffers = [0 if source is None else inputs[source] for source in plan.sources]
        for i in plan.allocated:
            buffers[i] = self.allocate(plan.layouts[i])
        self.launch(plan.executable, graph.scalars, buffers)
        return buffers[: len(targets)]

    def _check_targets(self, plan: Plan, arrays: Sequence[Any], targets: Targets) -> None:
        for layout, target in zip(plan.layouts, targets, strict=False):
            if target is not None and not self.is_writable(arrays[target]):
                raise ValueError("output array is read-only")
            if target is not None and layout.repeats_memory:
                raise ValueError("output array has elements that share memory; pass a copy of it")

    def _overlapped_inputs(
        self, plan: Plan, arrays: Sequence[Any], outputs: int, updated: Collection[int]
    ) -> set[int]:
        """The inputs that must be copied because an output would overwrite them too soon."""
        stale = set()
        for written, other, low, high, may_coincide in plan.hazards:
            target, source = plan.sources[written], plan.sources[other]
            assert target is not None and source is not None
            addresses = self.address(arrays[target]), self.address(arrays[source])
            is_alias = target in updated and source != target
            if not low < addresses[1] - addresses[0] < high:
                continue
            if may_coincide and addresses[0] == addresses[1] and not is_alias:
                continue
            if not _share_memory((plan.layouts[written], plan.layouts[other]), addresses):
                continue
            if is_alias:
                raise TraceError(
                    "an array that the kernel updates in place shares memory with another "
                    "operand; pass a copy of that operand"
                )
            if other < outputs:
                raise ValueError("two output arrays share memory")
            stale.add(source)
        return stale


def _share_memory(layouts: Sequence[Layout], addresses: Sequence[int]) -> bool:
    """NumPy's exact test, on views that are never read and so may point into any device."""
    a, b = (
        np.asarray(
            SimpleNamespace(
                __array_interface__={
                    "version": 3,
                    "data": (address, True),
                    "typestr": f"|V{element.itemsize}",
                    "shape": shape,
                    "strides": strides,
                }
            )
        )
        for (element, shape, strides), address in zip(layouts, addresses, strict=True)
    )
    return bool(np.may_share_memory(a, b, max_work=_OVERLAP_EFFORT))  # type: ignore[arg-type]
