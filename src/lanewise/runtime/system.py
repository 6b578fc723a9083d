"""Everything that differs by operating system: linking, memory, CPUs and forks."""

from __future__ import annotations

import math
import mmap
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from lanewise.codegen.builder import Function, Register


class Linking(NamedTuple):
    """How code is made for this process, and loaded. The names are llvmlite's."""

    reloc: str
    codemodel: str
    jit: bool
    use_jit_link: bool


POSITION_INDEPENDENT = Linking(reloc="pic", codemodel="small", jit=False, use_jit_link=True)
_ABSOLUTE = Linking(reloc="static", codemodel="jitdefault", jit=True, use_jit_link=False)

# LLVM's older linker maps a loop's code and its constants separately, so a large array may come
# between them, and put one out of reach of the other's 32-bit offsets. JITLink maps one block.
# llvmlite has no JITLink on Windows, where code holds whole 64-bit addresses instead.
LINKING = _ABSOLUTE if sys.platform == "win32" else POSITION_INDEPENDENT


def offer_pages(start: Register, size: Register) -> None:
    """Let the system take back the whole pages of this memory, if it runs short."""
    if not hasattr(mmap, "MADV_FREE"):
        return
    function, address = start.function, start.cast("ptrtoint", "i64")
    first, end = (address + (mmap.PAGESIZE - 1)) & -mmap.PAGESIZE, (address + size) & -mmap.PAGESIZE
    advice = function.constant("i32", mmap.MADV_FREE)
    function.call("i32", "madvise", first.cast("inttoptr", "ptr"), end - first, advice)


def usable_cpus() -> int:
    """Those that the process may run on, less what a container's CPU quota would throttle."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_bytes().split())
    except (OSError, ValueError):  # There is no such file, or the quota is "max".
        return cpus
    return min(cpus, math.ceil(quota / period))


_AFFINITY_BYTES = 128


def note_cpu(word: Register) -> None:
    if sys.platform == "linux":
        word.store(_current_cpu(word.function))


def leave_cpu(word: Register) -> None:
    """If this thread is on the CPU noted in `word`, forbid that CPU for a moment.

    Linux often wakes a thread on the waker's core although another is idle, and goes on doing so
    while the thread sleeps too often to be migrated. The two take turns, and are slower than one.
    """
    if sys.platform != "linux":
        return
    function, cpu = word.function, _current_cpu(word.function)
    mask = function.stack(f"[{_AFFINITY_BYTES} x i8]", 8)

    def affinity(verb: str) -> Register:
        this_thread = function.constant("i32", 0)
        return function.call("i32", f"sched_{verb}affinity", this_thread, _AFFINITY_BYTES, mask)

    with function.when(cpu.equals(word[0]) & (cpu >= 0)), function.when(affinity("get").equals(0)):
        allowed = mask[cpu // 64]
        for bits in (allowed & ~function.operand(1).binary("shl", cpu % 64), allowed):
            mask[cpu // 64] = bits
            affinity("set")


def _current_cpu(function: Function) -> Register:
    return function.call("i32", "sched_getcpu").cast("sext", "i64")


def after_fork(repair: Callable[[], object]) -> None:
    """Call `repair` in each forked child, where only the thread that forked is left."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=repair)


def _forked_before_import() -> bool:
    """Linux flags a process that has forked and has not started a new program since."""
    try:
        after_name = Path("/proc/self/stat").read_bytes().rpartition(b")")[2]
    except OSError:
        return False
    flags, pf_forknoexec = int(after_name.split()[6]), 0x40
    return bool(flags & pf_forknoexec)


def _note_fork() -> None:
    global is_forked
    is_forked = True


is_forked = sys.platform == "linux" and _forked_before_import()
"""Whether this process is a copy of another, whose libraries may wait for threads that are gone."""
after_fork(_note_fork)
