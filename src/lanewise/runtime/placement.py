"""Keeping a worker off the core of the thread that woke it.

Linux often wakes a thread on the waker's core although another is idle, and goes on doing so while
the thread sleeps too often to be migrated. The two then take turns, and are slower than one.
"""

from __future__ import annotations

import sys

from lanewise.codegen.builder import Function, Register

_MASK_BYTES = 128


def note_cpu(word: Register) -> None:
    if sys.platform == "linux":
        word.store(_current_cpu(word.function))


def leave_cpu(word: Register) -> None:
    """If this thread is on the CPU noted in `word`, forbid that CPU for a moment."""
    if sys.platform != "linux":
        return
    function, cpu = word.function, _current_cpu(word.function)
    mask = function.stack(f"[{_MASK_BYTES} x i8]", 8)

    def affinity(verb: str) -> Register:
        this_thread = function.constant("i32", 0)
        return function.call("i32", f"sched_{verb}affinity", this_thread, _MASK_BYTES, mask)

    with function.when(cpu.equals(word[0]) & (cpu >= 0)), function.when(affinity("get").equals(0)):
        allowed = mask[cpu // 64]
        for bits in (allowed & ~function.operand(1).binary("shl", cpu % 64), allowed):
            mask[cpu // 64] = bits
            affinity("set")


def _current_cpu(function: Function) -> Register:
    return function.call("i32", "sched_getcpu").cast("sext", "i64")
