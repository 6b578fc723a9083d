"""The error for code that cannot be traced."""

from __future__ import annotations

import linecache
import sys
import traceback
from types import FrameType

_LIBRARIES = ("numpy", "scipy", "torch")


class TraceError(TypeError):
    """A kernel's body does something that cannot be compiled."""

    __module__ = "lanewise"


class _MissingAttribute(TraceError, AttributeError):
    """Also an `AttributeError`, so that `hasattr` still answers."""

    __module__, __qualname__ = "lanewise", "TraceError"

    def __reduce__(self) -> tuple[type[TraceError], tuple[str, ...]]:
        return TraceError, self.args


def refusal(problem: str, advice: str, kind: type[TraceError] = TraceError) -> TraceError:
    """A `TraceError` that shows the user's current line and what to write instead."""
    called: FrameType | None = None  # The library function that the user's line called.
    for frame, _ in traceback.walk_stack(sys._getframe()):
        package = _package(frame)
        if package == "lanewise":
            if called and frame.f_globals["__name__"].startswith("lanewise.calls"):
                return kind(f"{problem}\n{_line(called)}\n{advice}")  # It is the kernel itself.
        elif package in _LIBRARIES:
            called = frame
        else:
            return kind(f"{problem}\n{_line(frame)}\n{_advice_on(called) or advice}")
    return kind(f"{problem}\n{advice}")


def missing_attribute(original: type, name: str) -> Exception:
    """The error for an attribute that the stand-in for an `original` does not have."""
    if not hasattr(original, name):
        return AttributeError(f"{original.__name__!r} object has no attribute {name!r}")
    return refusal(
        f"a kernel cannot use `.{name}` of {original.__name__}",
        "Use it outside the kernel, and pass the result in.",
        _MissingAttribute,
    )


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _line(frame: FrameType) -> str:
    path, number = frame.f_code.co_filename, frame.f_lineno
    text = linecache.getline(path, number, frame.f_globals).strip()
    return f'  File "{path}", line {number}\n    {text}'


def _advice_on(called: FrameType | None) -> str | None:
    """The user cannot change a library's function, but can call another."""
    if called is None:
        return None
    name = called.f_code.co_name
    if name in vars(sys.modules["lanewise"]):
        return f"That happened in {_package(called)}'s `{name}`. Write `lanewise.{name}` instead."
    return f"That happened in {_package(called)}'s `{name}`. Call it outside the kernel."
