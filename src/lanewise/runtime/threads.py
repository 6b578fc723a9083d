"""How many threads a call may use."""

from __future__ import annotations

import ctypes
import operator
import os

from lanewise.runtime.pool import MAX_THREADS, Shared

SHARED = (ctypes.c_int64 * Shared.END)()
"""The state that Python shares with the compiled pool."""


def get_num_threads() -> int:
    """The most threads that one call uses."""
    return int(SHARED[Shared.THREADS])


def set_num_threads(n: int) -> None:
    """Let each call use up to `n` threads, and 256 at most. Results do not depend on it."""
    if operator.index(n) < 1:
        raise ValueError(f"set_num_threads: n must be 1 or more, not {n}")
    SHARED[Shared.THREADS] = min(n, MAX_THREADS)


def _default_threads() -> int:
    if ours := os.environ.get("LANEWISE_NUM_THREADS", "").strip():
        if not ours.isdecimal() or int(ours) < 1:
            raise ValueError(f"LANEWISE_NUM_THREADS must be a whole number from 1, not {ours!r}")
        return int(ours)
    # OpenMP's variable may list a count for each level of nesting.
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if outermost.isdecimal() and int(outermost) > 0:
        return int(outermost)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


set_num_threads(_default_threads())
