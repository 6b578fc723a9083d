"""The error for code that cannot be traced."""

from __future__ import annotations

import linecache
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType

LIBRARIES = ("numpy", "scipy", "torch", "pandas", "xarray", "dask")
_REFUSALS: ContextVar[list[TraceError] | None] = ContextVar("lanewise refusals", default=None)


class TraceError(TypeError):
    """A kernel's body does something that cannot be compiled."""

    __module__ = "lanewise"


def refusal(problem: str, advice: str) -> TraceError:
    """A `TraceError` that shows the user's current line and what to write instead."""
    line, called = _users_line()
    error = TraceError("\n".join(filter(None, [problem, line, _advice_on(called) or advice])))
    if (made := _REFUSALS.get()) is not None:
        made.append(error)
    return error


@contextmanager
def refusals_stand() -> Iterator[None]:
    """Raise a refusal that the traced code caught: on real arrays it would have gone on."""
    made: list[TraceError] = []
    token = _REFUSALS.set(made)
    try:
        yield
        for error in made:
            frames = traceback.walk_tb(error.__traceback__)
            if any(_package(frame) != "lanewise" for frame, _ in frames):
                raise error
    finally:
        _REFUSALS.reset(token)
        made.clear()


def captured_write() -> TraceError:
    return refusal(
        "a kernel cannot write to an array that it captured, or made as `np.zeros(shape)` does",
        "Pass the array as an argument, make it with `np.zeros_like(x)`, or return the result.",
    )


def changed_container() -> TraceError:
    return refusal(
        "the kernel changed a list or dict of arrays that it was given",
        "Update the arrays in place, as in `state['m'] *= beta`, or return the new ones.",
    )


def missing_attribute(original: type, name: str) -> Exception:
    """The error for an attribute that the stand-in for an `original` does not have."""
    if not hasattr(original, name):
        return AttributeError(f"{original.__name__!r} object has no attribute {name!r}")
    return refusal(
        f"a kernel cannot use `.{name}` of {original.__name__}",
        "Use it outside the kernel, and pass the result in.",
    )


def _users_line() -> tuple[str, FrameType | None]:
    """The line, and the frame of the library function that it called, if any."""
    called = None
    for frame, _ in traceback.walk_stack(sys._getframe()):
        package = _package(frame)
        if package in LIBRARIES:
            called = frame
        elif package != "lanewise":
            return _line(frame), called
        elif called and frame.f_globals["__name__"] == "lanewise.calls.kernel":
            return _line(called), None  # The library's function is itself the kernel.
    return "", None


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
    return (
        f"That happened in {_package(called)}'s `{name}`. "
        "Call it outside the kernel, and pass arrays as arguments."
    )
