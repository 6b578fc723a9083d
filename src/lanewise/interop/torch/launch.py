"""Starting compiled code on tensors. This is on the path of every call, so it does little."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import accumulate
from operator import call
from typing import Any

import torch
from torch import Tensor

from lanewise.runtime import system
from lanewise.runtime.entries.replay import Hazard
from lanewise.schedule.layout import Layout
from lanewise.runtime.native import native
from lanewise.schedule.plan import Plan
from lanewise.trace.varying import picker
from lanewise.types.element import UINT8, ElementType

Start = Callable[[bytes, Sequence[int]], None]
"""Runs one executable, given its scalars and its buffers' addresses."""

_SCRATCH_ALIGNMENT = 256
_address = Tensor.data_ptr
_empty_strided_cpu = torch._C._dynamo.guards._empty_strided_cpu  # type: ignore[attr-defined]


def torch_dtype(element: ElementType) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, element.name)
    return dtype


def allocator(layout: Layout, place: torch.device) -> Callable[[], Tensor]:
    element, shape, strides = layout
    steps = tuple([stride // element.itemsize for stride in strides])
    if place.type == "cpu":  # As torch.compile's code does: it skips the dispatcher.
        return partial(_empty_strided_cpu, tuple(shape), steps, torch_dtype(element))
    return partial(torch.empty_strided, shape, steps, dtype=torch_dtype(element), device=place)


# PyTorch's OpenMP threads spin between its own operations, so they do our work too.
_START_TEAM = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", 0)
_TEAM = ctypes.cast(_START_TEAM, ctypes.c_void_p).value or 0


def starter(executable: Any, place: torch.device, device: Any) -> Start:
    if place.type == "cuda":
        stream = partial(torch._C._cuda_getCurrentRawStream, place.index)
        return lambda scalars, buffers: device.launch(executable, scalars, buffers, stream())
    launch, table = native().launch, executable.table

    def start(scalars: bytes, buffers: Sequence[int]) -> None:
        # Asking also applies PyTorch's thread count to a new thread. OpenMP's die in a fork.
        team = 0 if torch.get_num_threads() > 1 and system.is_forked else _TEAM
        launch(scalars, table.address, team, *buffers)

    return start


class Launch:
    """A plan, ready for any tensors with the layouts that it was made for."""

    def __init__(
        self, plan: Plan, given: int, outputs: int, place: torch.device, start: Start
    ) -> None:
        new = [buffer for buffer in plan.allocated if buffer < outputs]
        scratch = [buffer for buffer in plan.allocated if buffer >= outputs]
        layouts = [plan.layouts[buffer] for buffer in new]
        # An allocation takes longer than a small loop, so all the scratch space is one tensor.
        sizes = [_aligned(plan.layouts[buffer].extent[1]) for buffer in scratch]
        if scratch:
            layouts.append(Layout(UINT8, (sum(sizes),), (1,)))
        self._offsets = list(accumulate(sizes[:-1]))
        self._allocators = [allocator(layout, place) for layout in layouts]
        self._start = start

        # Positions count the given tensors, the new ones, the parts of the scratch, and a null.
        places = [-1 if source is None else source for source in plan.sources]
        for position, buffer in enumerate(new + scratch, given):
            places[buffer] = position
        self._buffers, self._outputs = picker(places), picker(places[:outputs])
        self._hazards = {
            Hazard(places[written], places[other], low, high, may_coincide)
            for written, other, low, high, may_coincide in plan.hazards
            if places[written] != places[other] or not may_coincide
        }

    def is_safe(self, tensors: Sequence[Tensor], updated: Collection[int]) -> bool:
        """Whether no output can overlap another tensor, unless as an `out` that is an input."""
        addresses = list(map(_address, tensors))
        for written, other, low, high, may_coincide in self._hazards:
            distance = addresses[other] - addresses[written]
            if low < distance < high and (distance or not may_coincide or written in updated):
                return False
        return True

    def run(self, scalars: bytes, given: Sequence[Tensor]) -> tuple[Tensor, ...]:
        tensors = (*given, *map(call, self._allocators))
        addresses = [*map(_address, tensors)]
        if self._offsets:
            addresses += map(addresses[-1].__add__, self._offsets)
        addresses.append(0)
        self._start(scalars, self._buffers(addresses))
        outputs: tuple[Tensor, ...] = self._outputs(tensors)
        return outputs


def _aligned(size: int) -> int:
    return -(-max(size, 0) // _SCRATCH_ALIGNMENT) * _SCRATCH_ALIGNMENT
