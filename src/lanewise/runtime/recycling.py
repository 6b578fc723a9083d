"""A NumPy memory handler that keeps the last large result's memory for the next.

The C library maps a block this large afresh each time, and zeroing its pages takes longer than
most kernels do. The system may take a kept block's pages back whenever it is short of memory.
"""

from __future__ import annotations

import ctypes
import mmap

from lanewise.codegen.builder import Function, Module, Register

RECYCLED_BYTES = range(32 << 20, (512 << 20) + 1)
RECYCLING_EXPORTS = ("take_block", "keep_block")


class Handler(ctypes.Structure):
    """NumPy's `PyDataMem_Handler`."""

    _fields_ = (
        ("name", ctypes.c_char * 127),
        ("version", ctypes.c_uint8),
        *((name, ctypes.c_void_p) for name in ("context", "malloc", "calloc", "realloc", "free")),
    )


def recycling_handler(default: Handler, addresses: dict[str, int]) -> Handler:
    handler = Handler.from_buffer_copy(default)
    handler.name, handler.malloc, handler.free = b"lanewise", *map(addresses.get, RECYCLING_EXPORTS)
    return handler


def define_recycling(module: Module, default: Handler) -> None:
    """Define the handler's `malloc` and `free`. NumPy calls them with the GIL held."""
    name = module.define_global("private global [2 x i64] zeroinitializer")

    def release(function: Function, context: Register, block: Register, size: Register) -> None:
        with function.when(block.differs(0)):
            function.call("void", function.constant("ptr", default.free), context, block, size)

    with module.define("ptr", "take_block", ["ptr", "i64"]) as function:
        (context, size), kept = function.parameters, function.symbol(name)
        block, kept[0] = kept.pointer(0), 0
        with function.when(block.differs(0) & kept[1].equals(size)):
            function.return_(block)
        release(function, context, block, kept[1])
        allocate = function.constant("ptr", default.malloc)
        function.return_(function.call("ptr", allocate, context, size))

    with module.define("void", "keep_block", ["ptr", "ptr", "i64"]) as function:
        (context, block, size), kept = function.parameters, function.symbol(name)
        # `ndarray.resize` may have taken the array out of the range.
        with function.when((size < RECYCLED_BYTES.start) | (size >= RECYCLED_BYTES.stop)):
            release(function, context, block, size)
            function.return_()
        release(function, context, kept.pointer(0), kept[1])
        kept[0], kept[1] = block, size
        if hasattr(mmap, "MADV_FREE"):
            first_page = (block.cast("ptrtoint", "i64") + mmap.PAGESIZE) & -mmap.PAGESIZE
            length = (size & -mmap.PAGESIZE) - mmap.PAGESIZE
            advice = function.constant("i32", mmap.MADV_FREE)
            function.call("i32", "madvise", first_page.cast("inttoptr", "ptr"), length, advice)
