"""PyTorch's tensors as a library of arrays, on the CPU or on one CUDA device."""

from __future__ import annotations

import ctypes
import dis
import os
import sys
from collections.abc import Callable, Collection, Sequence
from functools import cache, lru_cache, partial
from operator import call
from types import CodeType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lanewise.calls.library import Library
from lanewise.runtime.cpu import CPU
from lanewise.runtime.entry import Hazard
from lanewise.runtime.layout import Layout, Strides
from lanewise.runtime.native import native
from lanewise.runtime.plan import Targets
from lanewise.trace.errors import refusal
from lanewise.trace.graph import Graph
from lanewise.trace.term import Shape
from lanewise.trace.tracer import Tracer
from lanewise.types.element import ElementType, element_type, signed
from lanewise.types.promotion import TorchPromotion

_element_of = cache(element_type)
_promotion = cache(TorchPromotion)


def torch_dtype(element: ElementType) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, element.name)
    return dtype


class _Team:
    """PyTorch's OpenMP threads spin between its own operations, so they do our work too."""

    def __init__(self) -> None:
        start = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", 0)
        self.address = ctypes.cast(start, ctypes.c_void_p).value or 0
        self.is_forked = False
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=lambda: setattr(self, "is_forked", True))

    def launch(self, executable: Any, scalars: bytes, addresses: Sequence[int]) -> None:
        # Asking also applies PyTorch's thread count to a new thread. OpenMP's die in a fork.
        team = 0 if torch.get_num_threads() > 1 and self.is_forked else self.address
        native().launch(scalars, executable.table.address, team, *addresses)


_TEAM = _Team()


class Launch(NamedTuple):
    """A plan, ready for any tensors with the layouts that it was made for.

    Positions count the given tensors and then the new ones.
    """

    start: Callable[[bytes, list[int]], None]
    allocators: list[Callable[[], Tensor]]
    buffers: list[int]
    outputs: list[int]
    hazards: set[Hazard]

    def is_safe(self, tensors: Sequence[Tensor], updated: Collection[int]) -> bool:
        """Whether no output can overlap another tensor, unless as an `out` that is an input."""
        addresses = list(map(Tensor.data_ptr, tensors))
        for written, other, low, high, may_coincide in self.hazards:
            distance = addresses[other] - addresses[written]
            if low < distance < high and (distance or not may_coincide or written in updated):
                return False
        return True

    def run(self, scalars: bytes, given: Sequence[Tensor]) -> tuple[Tensor, ...]:
        start, allocators, buffers, outputs, _ = self
        tensors = [*given, *map(call, allocators)]
        addresses = [*map(Tensor.data_ptr, tensors), 0]
        start(scalars, [addresses[i] for i in buffers])
        return tuple([tensors[i] for i in outputs])


class Tensors(Library):
    spellings = "lanewise.interop.torch_spellings"

    def __init__(self, place: torch.device, default_dtype: torch.dtype) -> None:
        self.place, self._is_cpu = place, place.type == "cpu"
        self.promotion = _promotion(element_type(default_dtype))
        if self._is_cpu:
            self.device, self.launch_at = CPU, _TEAM.launch
        elif place.type == "cuda":
            from lanewise.runtime.cuda import cuda_device

            self.device = gpu = cuda_device(place.index)
            self.launch_at = lambda executable, scalars, addresses: gpu.launch(
                executable, scalars, addresses, torch._C._cuda_getCurrentRawStream(place.index)
            )
        else:
            raise TypeError(f"got a tensor on {place}, but takes CPU and CUDA tensors")

    @property
    def array_class(self) -> type:  # type: ignore[override]
        """A tracer is a tensor only to Python's `isinstance`: C++ would go on to read its data."""
        asker = sys._getframe(2)
        module = asker.f_globals.get("__name__", "")
        if module == torch.autograd.function.__name__:
            raise refusal(
                "a kernel cannot call a torch.autograd.Function",
                "Call it outside, or steer the gradient with `lanewise.straight_through`.",
            )
        if module.startswith("torch."):
            return Tracer
        return Tensor if asker.f_lasti in _isinstance_calls(asker.f_code) else Tracer

    def owns(self, value: Any) -> bool:
        return isinstance(value, Tensor)

    def adopt(self, value: Any) -> Tensor:
        tensor = value if isinstance(value, Tensor) else _as_tensor(value)
        if tensor.device != self.place and (tensor.ndim or not tensor.is_cpu):
            raise ValueError(
                f"got arrays on {self.place} and {tensor.device}, but takes them all on one device"
            )
        return tensor

    def describe(self, array: Tensor) -> tuple[ElementType, Shape]:
        if array.layout is not torch.strided or array.is_nested:
            raise TypeError("got a sparse or nested tensor, but takes dense ones")
        if type(array).__torch_dispatch__ is not Tensor.__torch_dispatch__:
            raise TypeError(f"got a {type(array).__name__}, but takes tensors that own their data")
        return _element_of(array.dtype), tuple(array.shape)

    def strides(self, array: Tensor) -> Strides:
        itemsize = array.itemsize
        return tuple([stride * itemsize for stride in array.stride()])

    def address(self, array: Tensor) -> int:
        return array.data_ptr()

    def allocator(self, layout: Layout) -> Callable[[], Tensor]:
        element, shape, strides = layout
        steps = tuple([stride // element.itemsize for stride in strides])
        dtype = torch_dtype(element)
        return partial(torch.empty_strided, shape, steps, dtype=dtype, device=self.place)

    def allocate(self, layout: Layout) -> Tensor:
        return self.allocator(layout)()

    def copy(self, array: Tensor) -> Tensor:
        return array.clone()

    def to_numpy(self, array: Tensor) -> np.ndarray[Any, Any]:
        element = _element_of(array.dtype)
        bits = array.detach().cpu().resolve_neg().view(torch_dtype(signed(element.bits)))
        return bits.numpy().view(element.dtype)

    def launch(self, executable: Any, scalars: bytes, buffers: Sequence[Any]) -> None:
        addresses = [0 if type(buffer) is int else buffer.data_ptr() for buffer in buffers]
        self.launch_at(executable, scalars, addresses)

    def prepared(self, graph: Graph, tensors: Sequence[Tensor], targets: Targets) -> Launch:
        plan = self.plan(graph, tensors, targets)
        self._check_targets(plan, tensors, targets)
        order = [-1 if source is None else source for source in plan.sources]
        for number, buffer in enumerate(plan.allocated):
            order[buffer] = len(tensors) + number
        hazards = {
            Hazard(order[written], order[other], low, high, may_coincide)
            for written, other, low, high, may_coincide in plan.hazards
            if order[written] != order[other] or not may_coincide
        }
        allocators = [self.allocator(plan.layouts[buffer]) for buffer in plan.allocated]
        start = partial(self.launch_at, plan.executable)
        return Launch(start, allocators, order, order[: len(targets)], hazards)

    def plain(self, tensor: Tensor) -> Tensor:
        """The tensor, or a copy if it is lazy, a sparse gradient, or a CPU scalar beside a GPU."""
        try:
            has_memory = tensor.data_ptr() or not tensor.numel()
        except RuntimeError:
            has_memory = False
        if has_memory and tensor.is_cpu is self._is_cpu and not tensor.is_neg():
            return tensor
        if tensor.layout is not torch.strided:
            return tensor.to_dense()
        if tensor.is_neg() or tensor._is_zerotensor() or tensor.device != self.place:
            return tensor.to(self.place, copy=True)
        raise TypeError(
            "a tensor has no memory of its own: its storage was freed, or it belongs to a "
            "torch.func transform, for which `lanewise.grad` and broadcasting stand in"
        )


@lru_cache(maxsize=256)
def _isinstance_calls(code: CodeType) -> set[int]:
    """The offsets of the instructions that call `isinstance`. A call starts where its name does."""
    placed = [
        (each, (each.positions.lineno, each.positions.col_offset))
        for each in dis.get_instructions(code)
        if each.positions and each.positions.col_offset is not None
    ]
    starts = {start for each, start in placed if each.argval == "isinstance"}
    return {each.offset for each, start in placed if "CALL" in each.opname and start in starts}


def _as_tensor(value: Any) -> Tensor:
    """A NumPy array, or a list, which has PyTorch's default types."""
    if isinstance(value, list | tuple):
        return torch.tensor(value, device="cpu")
    array = np.asarray(value)
    element = element_type(array.dtype)
    array = np.require(array, element.dtype, ["C_CONTIGUOUS", "ALIGNED", "WRITEABLE"])
    return torch.from_numpy(array.view(signed(element.bits).dtype)).view(torch_dtype(element))
