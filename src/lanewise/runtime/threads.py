"""How many threads a call may use."""

from __future__ import annotations

import ctypes
import math
import operator
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from lanewise.runtime.pool import MAX_THREADS, Shared

SHARED = (ctypes.c_int64 * Shared.END)()
"""The state that Python shares with the compiled pool."""


class _Limit:
    """What `SHARED` says of threads follows from these."""

    lock = threading.Lock()
    threads = 1
    alone_blocks = 0

    @classmethod
    def change(cls, threads: int | None = None, alone_blocks: int = 0) -> None:
        with cls.lock:
            cls.threads, cls.alone_blocks = threads or cls.threads, cls.alone_blocks + alone_blocks
            SHARED[Shared.THREADS] = 1 if cls.alone_blocks > 0 else cls.threads

    @classmethod
    def after_fork(cls) -> None:
        cls.lock = threading.Lock()
        cls.change(alone_blocks=-cls.alone_blocks)


def get_num_threads() -> int:
    """The most threads that one call uses."""
    return _Limit.threads


def set_num_threads(n: int) -> None:
    """Let each call use up to `n` threads, and 256 at most. Results do not depend on it."""
    if operator.index(n) < 1:
        raise ValueError(f"set_num_threads: n must be 1 or more, not {n}")
    _Limit.change(threads=min(operator.index(n), MAX_THREADS))


@contextmanager
def without_pool() -> Iterator[None]:
    """While any thread is in this block, each call uses one thread: a scheduler has the cores."""
    _Limit.change(alone_blocks=1)
    try:
        yield
    finally:
        _Limit.change(alone_blocks=-1)


def register_with_threadpoolctl() -> None:
    """It knows a pool by the shared library that it lives in. Ours has none, so LLVM's will do."""
    try:
        import threadpoolctl
    except ImportError:
        return

    class Controller(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = internal_api = "lanewise"
        filename_prefixes = ("libllvmlite", "llvmlite")
        get_num_threads = staticmethod(get_num_threads)
        set_num_threads = staticmethod(set_num_threads)

        def get_version(self) -> str:
            return str(sys.modules["lanewise"].__version__)

    threadpoolctl.register(Controller)


def _usable_cpus() -> int:
    """Those that the process may run on, less what a container's CPU quota would throttle."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        with open("/sys/fs/cgroup/cpu.max") as limits:
            quota, period = map(int, limits.read().split())
    except (OSError, ValueError):  # There is no such file, or the quota is "max".
        return cpus
    return min(cpus, math.ceil(quota / period))


def _default_threads() -> int:
    if ours := os.environ.get("LANEWISE_NUM_THREADS", "").strip():
        if not ours.isdecimal() or int(ours) < 1:
            raise ValueError(f"LANEWISE_NUM_THREADS must be a whole number from 1, not {ours!r}")
        return int(ours)
    # OpenMP's variable may list a count for each level of nesting.
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if outermost.isdecimal() and int(outermost) > 0:
        return int(outermost)
    return _usable_cpus()


set_num_threads(_default_threads())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_Limit.after_fork)
