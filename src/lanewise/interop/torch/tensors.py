"""PyTorch's tensors as a library of arrays, on the CPU or on one CUDA device."""

from __future__ import annotations

import dis
import sys
from collections.abc import Sequence
from functools import cache, lru_cache
from types import CodeType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lanewise.calls.library import Library
from lanewise.calls.tree import leaves
from lanewise.interop.torch_launch import Launch, allocator, starter, torch_dtype
from lanewise.schedule.layout import Layout, Strides
from lanewise.schedule.plan import Targets
from lanewise.trace.errors import refusal
from lanewise.trace.graph import Graph
from lanewise.graph.indexing import Shape
from lanewise.trace.tracer import Tracer
from lanewise.types.element import ElementType, element_type, signed
from lanewise.types.promotion import TorchPromotion

# The modules in which `torch.autograd.Function.apply` looks at its arguments.
_FUNCTION_APPLY = ("torch.autograd.function", "torch._functorch.utils")
_element_of = cache(element_type)
_promotion = cache(TorchPromotion)


class Tensors(Library):
    spellings = "lanewise.interop.torch_spellings"

    def __init__(self, place: torch.device, default_dtype: torch.dtype) -> None:
        self.place, self._is_cpu = place, place.type == "cpu"
        self.promotion = _promotion(element_type(default_dtype))
        if place.type == "cuda":
            from lanewise.runtime.cuda import cuda_device

            self.device = cuda_device(place.index)
        elif not self._is_cpu:
            raise TypeError(f"got a tensor on {place}, but takes CPU and CUDA tensors")

    @property
    def array_class(self) -> type:  # type: ignore[override]
        """A tracer is a tensor only to Python's `isinstance`: C++ would go on to read its data."""
        asker = sys._getframe(2)
        if asker.f_globals.get("__name__") in _FUNCTION_APPLY:
            raise refusal(
                "a kernel cannot call a torch.autograd.Function",
                "Call it outside, or steer the gradient with `lanewise.straight_through`.",
            )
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

    def allocate(self, layout: Layout) -> Tensor:
        return allocator(layout, self.place)()

    def copy(self, array: Tensor) -> Tensor:
        return array.clone()

    def to_numpy(self, array: Tensor) -> np.ndarray[Any, Any]:
        element = _element_of(array.dtype)
        bits = array.detach().cpu().resolve_neg().view(torch_dtype(signed(element.bits)))
        return bits.numpy().view(element.dtype)

    def launch(self, executable: Any, scalars: bytes, buffers: Sequence[Any]) -> None:
        addresses = [0 if type(buffer) is int else buffer.data_ptr() for buffer in buffers]
        starter(executable, self.place, self.device)(scalars, addresses)

    def prepared(self, graph: Graph, tensors: Sequence[Tensor], targets: Targets) -> Launch:
        plan = self.plan(graph, tensors, targets)
        self._check_targets(plan, tensors, targets)
        start = starter(plan.executable, self.place, self.device)
        return Launch(plan, len(tensors), len(targets), self.place, start)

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
        if any(isinstance(leaf, Tensor) for leaf in leaves(value)):
            raise TypeError("got a list of tensors, but takes one tensor: `torch.stack` them first")
        return torch.tensor(value, device="cpu")
    array = np.asarray(value)
    element = element_type(array.dtype)
    array = np.require(array, element.dtype, ["C_CONTIGUOUS", "ALIGNED", "WRITEABLE"])
    return torch.from_numpy(array.view(signed(element.bits).dtype)).view(torch_dtype(element))
