"""How many threads a call may use."""

from __future__ import annotations

import ctypes
import operator
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from lanewise.runtime.pool import MAX_THREADS, Shared
from lanewise.runtime.system import after_fork, usable_cpus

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


def _default_threads() -> int:
    if ours := os.environ.get("LANEWISE_NUM_THREADS", "").strip():
        if not ours.isdecimal() or int(ours) < 1:
            raise ValueError(f"LANEWISE_NUM_THREADS must be a whole number from 1, not {ours!r}")
        return int(ours)
    # OpenMP's variable may list a count for each level of nesting.
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if outermost.isdecimal() and int(outermost) > 0:
        return int(outermost)
    return usable_cpus()


set_num_threads(_default_threads())
after_fork(_Limit.after_fork)
