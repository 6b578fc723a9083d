"""CuPy arrays, on their own device and its current stream."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import cupy
import numpy as np

from lanewise.calls.kernel import Kernel
from lanewise.calls.library import Library
from lanewise.calls.traced import Arguments, Keywords
from lanewise.calls.tree import leaves
from lanewise.runtime.cuda import CudaDevice, cuda_device
from lanewise.schedule.layout import Layout, Strides
from lanewise.graph.indexing import Shape
from lanewise.types.element import BY_DTYPE, ElementType, element_type


class CuPy(Library):
    device: CudaDevice
    array_class = cupy.ndarray

    def __init__(self, index: int) -> None:
        self.index = index
        self.device = cuda_device(index)

    def owns(self, value: Any) -> bool:
        return isinstance(value, cupy.ndarray)

    def adopt(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return cupy.asarray(value)
        self.check(value)
        return value

    def check(self, array: Any) -> None:
        if not self.owns(array):
            kind = f"{type(array).__module__.partition('.')[0]}.{type(array).__name__}"
            raise TypeError(f"cannot mix a {kind} with CuPy arrays; move it with `cupy.asarray`")
        if array.data.device_id != self.index and array.size:
            raise ValueError(f"cannot mix arrays on GPUs {self.index} and {array.data.device_id}")

    def describe(self, array: Any) -> tuple[ElementType, Shape]:
        return BY_DTYPE.get(array.dtype) or element_type(array.dtype), array.shape

    def strides(self, array: Any) -> Strides:
        strides: Strides = array.strides
        return strides

    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def allocate(self, layout: Layout) -> Any:
        memory = cupy.cuda.alloc(layout.nbytes)
        return cupy.ndarray(layout.shape, layout.type.dtype, memory, layout.strides)

    def copy(self, array: Any) -> Any:
        return array.copy("K")

    def to_numpy(self, array: Any) -> np.ndarray[Any, Any]:
        return np.asarray(array.get())

    def launch(self, executable: Any, scalars: bytes, buffers: Sequence[Any]) -> None:
        addresses = [0 if isinstance(buffer, int) else buffer.data.ptr for buffer in buffers]
        self.device.launch(executable, scalars, addresses, cupy.cuda.get_current_stream().ptr)


_on_device = cache(CuPy)


def library_for(args: Arguments, kwargs: Keywords) -> CuPy:
    arrays = [leaf for leaf in leaves((args, kwargs)) if _is_array(leaf)]
    library = _on_device(next(a for a in arrays if isinstance(a, cupy.ndarray)).device.id)
    for array in arrays:
        library.check(array)
    return library


def call(kernel: Kernel, args: Arguments, kwargs: Keywords) -> Any:
    library = library_for(args, kwargs)
    with cupy.cuda.Device(library.index):
        return kernel.run(library, args, kwargs)


def _is_array(value: Any) -> bool:
    return hasattr(type(value), "__array__") and not isinstance(value, np.generic)
