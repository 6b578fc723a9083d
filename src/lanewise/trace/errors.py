"""The error for code that cannot be traced, and the user's line that a message points to."""

from __future__ import annotations

import linecache
import sys
import traceback
from types import FrameType
from typing import NamedTuple

_NOT_THE_USERS = ("lanewise", "numpy")


class TraceError(TypeError):
    """A kernel's body does something that cannot be compiled."""

    __module__ = "lanewise"


class Abandoned(BaseException):
    """Ends a body that goes on after it has caught a `TraceError`."""


class Line(NamedTuple):
    path: str
    number: int

    def __str__(self) -> str:
        text = linecache.getline(self.path, self.number).strip()
        return f'  File "{self.path}", line {self.number}' + f"\n    {text}" * bool(text)


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def users_line() -> Line:
    for frame, number in traceback.walk_stack(sys._getframe()):
        if package_of(frame) not in _NOT_THE_USERS:
            return Line(frame.f_code.co_filename, number)
    return Line("<unknown>", 0)
