"""CuPy arrays, on their own device and its current stream."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import cupy
import numpy as np

from lanewise.graph.graph import Graph
from lanewise.interop.like_numpy import LikeNumPy
from lanewise.runtime.cuda import CudaDevice, cuda_device
from lanewise.schedule.layout import Layout
from lanewise.trace.proxy import Proxy
from lanewise.trace.stand_in import StandIn
from lanewise.trace.state import Arguments, Keywords, Trace, Traceable
from lanewise.trace.tape import Held
from lanewise.trace.tree import leaves
from lanewise.trace.values import COMPARED_BY_IDENTITY
from lanewise.types.element import BY_DTYPE

COMPARED_BY_IDENTITY.add(getattr(cupy, "ufunc", np.ufunc))


class CuPy(LikeNumPy):
    priority = 10
    package = "cupy"
    array_class = cupy.ndarray
    device: CudaDevice

    def __init__(self, index: int) -> None:
        self.index = index
        self.device = cuda_device(index)

    @staticmethod
    def signature(array: Any) -> tuple[Any, ...] | None:
        if not is_plain(array):
            return None
        return array.dtype, array.shape, array.strides, array.device.id

    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def allocate(self, layout: Layout) -> Any:
        memory = cupy.cuda.alloc(layout.nbytes)
        return cupy.ndarray(layout.shape, layout.type.dtype, memory, layout.strides)

    def to_numpy(self, array: Any) -> np.ndarray[Any, Any]:
        return np.asarray(array.get())

    def from_list(self, numbers: Any) -> Any:
        with cupy.cuda.Device(self.index):
            return cupy.asarray(numbers)

    def scatter_add(self, size: int, index: Any, values: Any) -> Any:
        """On the host, since a GPU adds in no fixed order."""
        return self.from_list(super().scatter_add(size, index.get(), values.get()))

    def launch(self, executable: Any, scalars: bytes, addresses: Sequence[int]) -> None:
        self.device.launch(executable, scalars, addresses, cupy.cuda.get_current_stream().ptr)

    def evaluate(self, graph: Graph, arrays: Sequence[Any], numbers: Sequence[Any]) -> list[Any]:
        with cupy.cuda.Device(self.index):
            return super().evaluate(graph, arrays, numbers)

    def apply(self, trace: Trace, function: Any, args: Arguments, kwargs: Keywords) -> Any:
        for x in leaves((args, kwargs)) if isinstance(function, Traceable) else ():
            if type(x) is not StandIn or x.dialect is self:
                continue
            if isinstance(x.dialect, CuPy):
                raise ValueError(f"cannot mix arrays on GPUs {self.index} and {x.dialect.index}")
            kind = f"{x.kind.__module__.partition('.')[0]}.{x.kind.__name__}"
            raise TypeError(f"cannot mix a {kind} with CuPy arrays; move it with `cupy.asarray`")
        return super().apply(trace, function, args, kwargs)


_on_device = cache(CuPy)


def is_plain(value: Any) -> bool:
    return type(value) is cupy.ndarray and value.dtype in BY_DTYPE


def stand_in(trace: Trace, held: Held, is_callers: bool) -> Proxy:
    return _on_device(held.value.device.id).stand_in(trace, held, is_callers)
