"""An array library as a trace sees it, and running a graph on its arrays."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from lanewise.graph.expr import Expr
from lanewise.graph.graph import Graph
from lanewise.graph.indexing import Shape
from lanewise.graph.terms import Gather, Reshape, Term
from lanewise.locking import load
from lanewise.passes.program import Program
from lanewise.runtime.native import default_float_mode
from lanewise.schedule.layout import Layout, Strides
from lanewise.schedule.plan import Device, Plan, make_plan
from lanewise.trace.proxy import Dialect
from lanewise.trace.segment import Segment
from lanewise.trace.state import Arguments, Keywords, Trace
from lanewise.trace.tape import Held
from lanewise.types.element import ElementType
from lanewise.types.promotion import NUMPY_PROMOTION, Promotion

_OVERLAP_EFFORT = 100_000


@lru_cache(maxsize=512)
def _program_of(graph: Graph, dense: frozenset[int]) -> Program:
    with default_float_mode():
        program: Program = load("lanewise.passes.stages").cut_into_stages(graph, dense)
    return program


def program_for(graph: Graph, layouts: Sequence[Layout]) -> Program:
    needs_order = any(type(term) in (Reshape, Gather) for term in graph.terms)
    dense = (i for i, layout in enumerate(layouts) if needs_order and layout.is_dense)
    return _program_of(graph, frozenset(dense))


@lru_cache(maxsize=512)
def plan_of(device: Device, graph: Graph, layouts: tuple[Layout, ...]) -> Plan:
    with default_float_mode():
        return make_plan(device, program_for(graph, layouts), [each.strides for each in layouts])


def phantom(address: int, layout: Layout) -> np.ndarray[Any, Any]:
    """A NumPy array at any address, which must never be read."""
    element, shape, strides = layout
    interface = {"data": (address, True), "typestr": f"|V{element.itemsize}", "version": 3}
    return np.asarray(
        SimpleNamespace(__array_interface__={**interface, "shape": shape, "strides": strides})
    )


def cpu() -> Device:
    """The back ends are imported on first use, which keeps `import lanewise` quick."""
    device: Device = load("lanewise.runtime.cpu").CPU
    return device


class Library(Dialect):
    """The arrays of one library on one device."""

    promotion: Promotion = NUMPY_PROMOTION
    array_class: type = np.ndarray
    views_keep_class = True
    has_scalars = False
    """Whether a 0-d result is an immutable NumPy scalar."""
    is_lazy = False
    """Whether arrays are immutable descriptions of work, whose values are costly to ask for."""

    @cached_property
    def device(self) -> Device:
        return cpu()

    @property
    def shows_values(self) -> bool:
        """Whether a trace may compute a check and look at the outcome."""
        return not self.is_lazy

    # Arrays.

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
    def from_list(self, numbers: Any) -> Any:
        """Nested lists of numbers, in the library's default types."""

    def shape(self, array: Any) -> Shape:
        return tuple(array.shape)

    def layout(self, array: Any) -> Layout:
        return Layout(*self.describe(array), self.strides(array))

    def bounds(self, array: Any) -> tuple[int, int]:
        """The addresses of the lowest byte, and of the one past the highest."""
        layout, address = self.layout(array), self.address(array)
        low, high = layout.extent if layout.size else (0, 0)
        return address + low, address + high

    @cached_property
    def phantom_of(self) -> Callable[[Any], np.ndarray[Any, Any]]:
        """The function that gives an array's `phantom`. A guard calls it in each run."""
        return lambda array: phantom(self.address(array), self.layout(array))

    def share_memory(self, a: Any, b: Any) -> bool:
        """NumPy's exact test, on views that are never read and so may point into any device."""
        a, b = (phantom(self.address(x), self.layout(x)) for x in (a, b))
        return bool(np.may_share_memory(a, b, max_work=_OVERLAP_EFFORT))  # type: ignore[arg-type]

    def is_writable(self, array: Any) -> bool:
        return True

    # Tracing.

    def readable(self, trace: Trace, held: Held) -> Held:
        """The array, or a copy if compiled code cannot read it where it lies."""
        return held

    def accepts(self, other: Library) -> bool:
        """Whether `other`'s arrays may be operands of this one's graphs."""
        return other is self

    def record(self, term: Term) -> Term:
        """A new result as the library's current mode, such as `no_grad`, would have it."""
        return term

    def check_write(self, trace: Trace, storage: Any) -> None:
        """Raise the library's error for an update that its current mode forbids."""

    def overwrite(self, old: Term, new: Term) -> Term:
        """What an array holds after an update in place, in the library's current mode."""
        return new

    def differentiating(self) -> AbstractContextManager[Any]:
        """The mode in which `grad` traces its function."""
        return nullcontext()

    def derivative(self, function: Any, args: Arguments, kwargs: Keywords) -> Any:
        """`CallInfo.pull_back` for a call that is left to the library, or None."""
        return None

    @abstractmethod
    def as_element(self, trace: Trace, value: Any, element: ElementType) -> Expr:
        """A number or a list as `array[...] = value` would store it, with the same errors."""

    @abstractmethod
    def einsum(self, trace: Trace, subscripts: str, arrays: Sequence[Any]) -> Any:
        """The library's own, on stand-ins."""

    @abstractmethod
    def scatter_add(self, size: int, index: Any, values: Any) -> Any:
        """`Context.scatter_add`, on real arrays."""

    # Running.

    @abstractmethod
    def launch(self, executable: Any, scalars: bytes, addresses: Sequence[int]) -> None: ...

    def runner(self, segment: Segment) -> Callable[..., Any]:
        """What a kept trace calls in place of `segment`."""
        return segment

    def program(self, graph: Graph, arrays: Sequence[Any]) -> Program:
        return program_for(graph, () if self.is_lazy else tuple(map(self.layout, arrays)))

    def plan(self, graph: Graph, arrays: Sequence[Any]) -> Plan:
        return plan_of(self.device, graph, tuple(map(self.layout, arrays)))

    def evaluate(self, graph: Graph, arrays: Sequence[Any], numbers: Sequence[Any]) -> list[Any]:
        """The new outputs. No target may share memory with another of the arrays."""
        plan = self.plan(graph, arrays)
        new = list(map(self.allocate, plan.allocations))
        addresses = plan.addresses([*map(self.address, arrays), *map(self.address, new)])
        self.launch(plan.executable, plan.packed(numbers), addresses)
        return new[: len(plan.program.outputs)]
