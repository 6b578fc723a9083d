"""A NumPy memory handler that keeps the memory of the last two large arrays for the next.

The C library maps a block this large afresh each time, and zeroing its pages takes longer than
most kernels do. Linux and macOS may take a kept block's pages back when they are short of memory.
"""

from __future__ import annotations

import ctypes

from lanewise.codegen.builder import WORD, Module, Register
from lanewise.runtime.system import offer_pages

RECYCLED_BYTES = range(32 << 20, (512 << 20) + 1)
RECYCLING_EXPORTS = ("take_block", "keep_block")
_SLOTS = 2
"""A result, and the scratch space or a second result."""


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
    """Define the handler's `malloc` and `free`, which any number of threads may call at once.

    A kept block holds its size in its first word, so one atomic exchange hands over both.
    """
    kept = module.define_global(f"private global [{_SLOTS} x ptr] zeroinitializer, align 8")

    def exchange(slot: int, block: Register) -> Register:
        address = block.function.symbol(kept).word(slot)
        return block.function.emit("ptr", f"atomicrmw xchg {address}, {block} acq_rel")

    def keep(context: Register, block: Register, first_slot: int) -> None:
        """The blocks that are kept move up by one slot, and the oldest is released."""
        with block.function.when(block.differs(0)):
            if first_slot == _SLOTS:
                release(context, block, block[0])
            else:
                keep(context, exchange(first_slot, block), first_slot + 1)

    def release(context: Register, block: Register, size: Register) -> None:
        free = block.function.constant("ptr", default.free)
        block.function.call("void", free, context, block, size)

    with module.define("ptr", "take_block", ["ptr", "i64"]) as function:
        context, size = function.parameters
        blocks = [exchange(slot, function.constant("ptr", 0)) for slot in range(_SLOTS)]
        for block in blocks:
            with function.when(block.differs(0)), function.when(block[0].equals(size)):
                for other in blocks:
                    if other is not block:
                        keep(context, other, 0)
                function.return_(block)
        for block in blocks:
            keep(context, block, _SLOTS)
        allocate = function.constant("ptr", default.malloc)
        function.return_(function.call("ptr", allocate, context, size))

    with module.define("void", "keep_block", ["ptr", "ptr", "i64"]) as function:
        context, block, size = function.parameters
        # `ndarray.resize` may have taken the array out of the range.
        with function.when((size < RECYCLED_BYTES.start) | (size >= RECYCLED_BYTES.stop)):
            release(context, block, size)
            function.return_()
        # Before the exchange, after which another thread may be filling the block.
        block[0] = size
        offer_pages(block + WORD, size - WORD)
        keep(context, block, 0)
