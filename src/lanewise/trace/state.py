"""The state of one trace, as the rest of this package sees it."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lanewise.graph.context import Context
from lanewise.trace.errors import Abandoned, Line, TraceError, users_line
from lanewise.trace.modes import Modes
from lanewise.trace.tape import Tape
from lanewise.types.element import element_type

if TYPE_CHECKING:
    from lanewise.trace.assignments import Assignments
    from lanewise.trace.effects import Effects
    from lanewise.trace.library import Library
    from lanewise.trace.memory import Memory
    from lanewise.trace.sources import Sources

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]

MAX_OPERATIONS = 100_000
_ELEMENTS_ALONE, _ELEMENTS_PER_OPERATION = 2_000, 16
"""A body may touch this many single elements, and more for each operation on whole arrays."""


class LibraryCall(NamedTuple):
    name: str
    line: Line


class Trace(Context):
    sources: Sources
    memory: Memory
    effects: Effects
    assignments: Assignments
    host: Library
    """The one for NumPy's arrays."""
    library: Library
    """The one whose arrays the terms that are being built stand for."""

    def __init__(self, name: str) -> None:
        self.name, self.tape, self.modes = name, Tape(), Modes()
        self.is_strict = False
        self.is_direct = False
        """Whether the call is of one of our functions, and not of a kernel."""
        self.differentiating = 0
        self.fixed_lengths: set[int] = set()
        """Those that terms depend on, even if no shape was read."""
        self.array_lists: dict[int, Any] = {}
        """In a call with no array, its list arguments, which arithmetic makes arrays of."""
        self.library_calls: list[LibraryCall] = []
        self.refused: TraceError | None = None
        self.has_leaked = False
        """Whether code outside the trace may hold an object that the body made."""
        self.cancels_writes = False
        """Whether an error is one that must leave the caller's arrays as they were."""
        self._operations = self._on_arrays = self._on_elements = 0

    @abstractmethod
    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """As the body would."""

    @abstractmethod
    def step_into(self, function: Any, args: Arguments, kwargs: Keywords) -> Any:
        """Trace a Python function's own code, whoever wrote it."""

    def as_array(self, value: Any) -> Any:
        if id(value) not in self.array_lists:
            return value
        if self.array_lists[id(value)] is value:
            self.array_lists[id(value)] = self.call(np.asarray, value)
        return self.array_lists[id(value)]

    def refusal(self, problem: str, advice: str) -> TraceError:
        """An error that stands even if the body catches it: on real arrays it would go on."""
        if self.refused:
            raise Abandoned
        self.refused = TraceError(f"{problem}\n{users_line()}\n{advice}")
        self.cancels_writes = True
        return self.refused

    def count_operation(self, on_arrays: bool) -> None:
        self._operations += 1
        self._on_arrays += on_arrays
        if self._operations > MAX_OPERATIONS:
            raise self.refusal(
                f"a kernel may have at most {MAX_OPERATIONS:,} operations",
                "Move the Python loop outside it. For a loop over single elements, use "
                "`lanewise.vectorize` or Numba.",
            )

    def count_element(self) -> None:
        self._on_elements += 1
        if self._on_elements > _ELEMENTS_ALONE + _ELEMENTS_PER_OPERATION * self._on_arrays:
            raise self.refusal(
                "a kernel cannot loop over the single elements of an array",
                "Work on whole arrays, or use `lanewise.vectorize` or Numba.",
            )

    def note_library_call(self, name: str) -> None:
        if self.is_strict:
            raise self.refusal(
                f"a strict kernel cannot leave {name} to its library",
                "Write it with functions that fuse, or drop `strict=True`.",
            )
        self.library_calls.append(LibraryCall(name, users_line()))

    @contextmanager
    def using(self, library: Library) -> Iterator[None]:
        before = self.library
        self.library, self.promotion = library, library.promotion
        try:
            yield
        finally:
            self.library, self.promotion = before, before.promotion


NATIVE: set[int] = {id(element_type)}
"""By `id`, the functions that only keep their arguments, and so may be called on stand-ins."""

ACTIVE: ContextVar[Trace | None] = ContextVar("lanewise trace", default=None)


def untraced(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call other code on real values. A kernel that it calls starts a trace of its own."""
    token = ACTIVE.set(None)
    try:
        return function(*args, **kwargs)
    finally:
        ACTIVE.reset(token)


class Traceable:
    """A callable that takes part in a trace by itself, as a kernel does."""

    __slots__ = ()

    def inline(self, trace: Trace, args: Arguments, kwargs: Keywords) -> Any:
        raise NotImplementedError
