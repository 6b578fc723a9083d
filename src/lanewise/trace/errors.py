"""The error for code that cannot be traced."""

from __future__ import annotations

import linecache
import traceback

_LIBRARIES = ("lanewise", "numpy", "torch")


class TraceError(TypeError):
    """A kernel's body does something that cannot be compiled."""

    __module__ = "lanewise"


def refusal(problem: str, advice: str) -> TraceError:
    """A `TraceError` that shows the user's current line and what to write instead."""
    for frame, number in traceback.walk_stack(None):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES:
            path = frame.f_code.co_filename
            line = linecache.getline(path, number).strip()
            return TraceError(f'{problem}\n  File "{path}", line {number}\n    {line}\n{advice}')
    return TraceError(f"{problem}\n{advice}")
