"""Loading PTX and launching it, through NVIDIA's `cuda-core`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

from lanewise.codegen.gpu.thread import BLOCK
from lanewise.passes.program import Program
from lanewise.runtime.gpu import GPU, ptx_of
from lanewise.schedule.gpu.launch import Entry, Launch
from lanewise.schedule.layout import Layout
from lanewise.schedule.plan import PlacedStage

try:
    from cuda import core
    from cuda.bindings import driver
except ImportError as error:
    raise ImportError(
        "CUDA arrays need NVIDIA's cuda-core: install lanewise with its `cuda12` or `cuda13` extra"
    ) from error

_OLDEST_ARCHITECTURE = (8, 0)


class Executable(NamedTuple):
    launches: Sequence[Launch]
    loaded: Sequence[tuple[Any, Any]]
    """Each launch's configuration and kernel."""
    itemsizes: Sequence[int]


@lru_cache(maxsize=512)
def _load(entry: Entry) -> Any:
    """The kernel, which the driver makes available on every device."""
    return core.ObjectCode.from_ptx(ptx_of(entry).encode()).get_kernel("entry")


@lru_cache(maxsize=256)
def _stream(device: CudaDevice, handle: int) -> Any:
    return core.Stream.from_handle(handle)


class CudaDevice:
    def __init__(self, index: int) -> None:
        try:
            capability = tuple(core.Device(index).compute_capability)
        except Exception as error:
            raise RuntimeError(
                f"cannot reach GPU {index} through the CUDA driver: {error}"
            ) from error
        if capability < _OLDEST_ARCHITECTURE:
            raise RuntimeError(f"GPU {index} has compute capability {capability}; 8.0 is needed")
        # PyTorch and CuPy both work in the device's primary context.
        self._context = _checked(
            *driver.cuDevicePrimaryCtxRetain(_checked(*driver.cuDeviceGet(index)))
        )

    def prepare(
        self, program: Program, stages: Sequence[PlacedStage], layouts: list[Layout]
    ) -> Executable:
        for buffer, (element, _, strides) in zip(program.buffers, layouts, strict=False):
            if buffer.role != "index" and any(stride % element.itemsize for stride in strides):
                raise _unaligned()
        launches = GPU.prepare(program, stages, layouts)
        with self:
            loaded = [
                (core.LaunchConfig(grid=launch.blocks, block=BLOCK), _load(launch.entry))
                for launch in launches
            ]
        return Executable(launches, loaded, [layout.type.itemsize for layout in layouts])

    def describe(self, executable: Executable, form: str) -> str:
        return GPU.describe(executable.launches, form)

    def launch(
        self, executable: Executable, scalars: bytes, addresses: Sequence[int], stream: int
    ) -> None:
        """Queue the launches on the stream with that handle, and do not wait."""
        # A misaligned access would kill the context, and every other library's work with it.
        if any(map(int.__mod__, addresses, executable.itemsizes)):
            raise _unaligned()
        words = memoryview(scalars).cast("q")
        with self:
            queue = _stream(self, stream)
            for launch, (config, kernel) in zip(
                executable.launches, executable.loaded, strict=True
            ):
                core.launch(queue, config, kernel, *launch.parameters(addresses, words))

    def __enter__(self) -> None:
        """Make this device current, whichever one the calling thread has chosen."""
        _checked(*driver.cuCtxPushCurrent(self._context))

    def __exit__(self, *exception: object) -> None:
        driver.cuCtxPopCurrent()


@cache
def cuda_device(index: int) -> CudaDevice:
    return CudaDevice(index)


def _checked(status: Any, value: Any = None) -> Any:
    if status:
        raise RuntimeError(f"the CUDA driver failed with {status.name}")
    return value


def _unaligned() -> ValueError:
    return ValueError("a GPU array's elements must be aligned to their size; pass a copy")
