"""PyTorch's tensors as a library of arrays, on the CPU or on one CUDA device."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cache, cached_property, lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lanewise.graph.context import Unsupported, number_type
from lanewise.graph.expr import Expr
from lanewise.graph.graph import Graph
from lanewise.graph.indexing import Shape
from lanewise.graph.terms import Term
from lanewise.interop.torch import autograd, calls, history, launch, library_calls, state
from lanewise.interop.torch.memory import DTYPES, ELEMENTS, concrete, is_virtual
from lanewise.interop.torch.spellings import products
from lanewise.interop.torch.spellings.table import as_element
from lanewise.locking import load
from lanewise.passes.program import Program
from lanewise.schedule.layout import Layout, Strides
from lanewise.schedule.plan import Plan
from lanewise.trace.library import Library, phantom
from lanewise.trace.memory import Storage
from lanewise.trace.segment import Segment
from lanewise.trace.state import ACTIVE, Arguments, Keywords, Trace
from lanewise.trace.tape import Held, Tape, constant
from lanewise.types.element import ElementType, signed
from lanewise.types.promotion import PYTHON_TYPES, Promotion, TorchPromotion

_NOWHERE = 1
"""The address of every tensor of a transform's. They may share memory, so they all seem to."""

_promotion = cache(lambda dtype: TorchPromotion(ELEMENTS[dtype]))


class Tensors(Library):
    array_class = Tensor
    views_keep_class = False

    def __init__(self, place: torch.device) -> None:
        self.place = place
        self.priority = 10 if place.type == "cpu" else 11
        if place.type == "cuda":
            self.device = load("lanewise.runtime.cuda").cuda_device(place.index)

    @property
    def promotion(self) -> Promotion:  # type: ignore[override]
        return _promotion(torch.get_default_dtype())

    @property
    def shows_values(self) -> bool:
        return not state.is_transforming()

    # Arrays.

    def describe(self, array: Tensor) -> tuple[ElementType, Shape]:
        return ELEMENTS[array.dtype], concrete(array.shape)

    def shape(self, array: Tensor) -> Shape:
        return concrete(array.shape)

    def strides(self, array: Tensor) -> Strides:
        itemsize = array.itemsize
        return tuple([stride * itemsize for stride in concrete(array.stride())])

    def address(self, array: Tensor) -> int:
        return _NOWHERE if is_virtual(array) else array.data_ptr()

    @cached_property
    def phantom_of(self) -> Callable[[Any], np.ndarray[Any, Any]]:
        made = lru_cache(maxsize=4096)(_phantom)
        return lambda x: made(x.data_ptr(), x.dtype, x.shape, x.stride())

    def allocate(self, layout: Layout) -> Any:
        return launch.allocate(Tape(), layout, self.place).value

    def copy(self, array: Tensor) -> Tensor:
        return array.clone()

    def to_numpy(self, array: Tensor) -> np.ndarray[Any, Any]:
        element = ELEMENTS[array.dtype]
        return array.detach().cpu().view(DTYPES[signed(element.bits)]).numpy().view(element.dtype)

    def from_list(self, numbers: Any) -> Tensor:
        return torch.tensor(numbers, device=self.place)

    # Tracing.

    def apply(self, trace: Trace, function: Any, args: Arguments, kwargs: Keywords) -> Any:
        return calls.apply(trace, self, function, args, kwargs)

    def record(self, term: Term) -> Term:
        return history.cut_off(term) if _is_hidden(term) else term

    def check_write(self, trace: Trace, storage: Storage) -> None:
        held = storage.real
        if not (held and storage.is_callers):
            return
        if held.value.is_inference() and not torch.is_inference_mode_enabled():
            raise RuntimeError("an inference tensor cannot be updated outside inference mode")
        if held.value.requires_grad and torch.is_grad_enabled():
            trace.tape.guard_value(verdict := trace.tape.ask(history.is_trained, held))
            if verdict.value:
                trace.cancels_writes = True
                raise RuntimeError(
                    "a leaf tensor that requires grad is being used in an in-place operation; "
                    "call the kernel under `torch.no_grad()`"
                )

    def overwrite(self, old: Term, new: Term) -> Term:
        """Under `no_grad`, a tensor gets a new value and keeps its history."""
        return history.with_history_of(old, new) if _is_hidden(old) else self.record(new)

    def differentiating(self) -> AbstractContextManager[Any]:
        """Within `grad` and `backward`, only a `no_grad` in their own function blocks."""
        return torch.enable_grad()

    def derivative(self, function: Any, args: Arguments, kwargs: Keywords) -> Any:
        call = function, args, kwargs
        return products.derivative(*call) or library_calls.derivative(*call)

    def as_element(self, trace: Trace, value: Any, element: ElementType) -> Expr:
        if number_type(value) not in PYTHON_TYPES:
            raise Unsupported
        return as_element(value, element)

    def einsum(self, trace: Trace, subscripts: str, arrays: Sequence[Any]) -> Any:
        widest = DTYPES[max((x.element for x in arrays), key=lambda element: element.bits)]
        return trace.call(
            torch.einsum, subscripts, *(trace.call(Tensor.to, x, widest) for x in arrays)
        )

    def scatter_add(self, size: int, index: Any, values: Any) -> Any:
        index, values = index.reshape(-1), values.expand(index.shape).reshape(-1)
        zeros, index = values.new_zeros(size), index.clamp(0, size - 1)
        # Each of these adds in a fixed order on one of the devices.
        if self.place.type == "cpu":
            return zeros.index_add(0, index, values)
        return zeros.index_put((index,), values, accumulate=True)

    # Running.

    def launch(self, executable: Any, scalars: bytes, addresses: Sequence[int]) -> None:
        raise TypeError("tensors are launched by `evaluate`, which keeps their history")

    def program(self, graph: Graph, arrays: Sequence[Any]) -> Program:
        return super().program(history.without_history(graph), arrays)

    def plan(self, graph: Graph, arrays: Sequence[Any]) -> Plan:
        return super().plan(history.without_history(graph), arrays)

    def evaluate(self, graph: Graph, arrays: Sequence[Any], numbers: Sequence[Any]) -> list[Any]:
        given = list(map(constant, arrays)), list(map(constant, numbers))
        return [each.value for each in autograd.evaluate(Tape(), self, graph, *given)]

    def runner(self, segment: Segment) -> Callable[..., Any]:
        return launch.replayed(len(segment.shapes), partial(_run, segment))


library_on = cache(Tensors)


def _phantom(address: int, dtype: torch.dtype, shape: Shape, steps: Strides) -> Any:
    strides = tuple(step * dtype.itemsize for step in steps)
    return phantom(address, Layout(ELEMENTS[dtype], tuple(shape), strides))


def _run(segment: Segment, tape: Tape, operands: list[Held]) -> Held:
    """`Segment.__call__`, on a tape."""
    arrays, given = operands[: len(segment.shapes)], iter(operands[len(segment.shapes) :])
    numbers = [next(given) if number is None else constant(number) for number in segment.numbers]
    graph = segment.graph_for([each.value for each in arrays])
    outputs = autograd.evaluate(tape, segment.library, graph, arrays, numbers)
    if len(outputs) > 1:
        return launch.as_tuple(tape, outputs)
    return outputs[0] if outputs else constant(None)


def _is_hidden(term: Term) -> bool:
    """Whether autograd is off, and would else track the term."""
    if torch.is_grad_enabled() or not history.is_tracked(term):
        return False
    if not state.is_forward_mode():
        return True
    trace = ACTIVE.get()
    if trace and trace.modes.changed():
        raise trace.refusal(
            "in forward mode, a kernel cannot turn autograd off in its body",
            "Use `detach`, which blocks both modes.",
        )
    return False
