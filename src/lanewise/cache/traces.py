"""A kernel's traces: run one that fits the call, or trace the call and keep that."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lanewise.cache.tree import Instruction, instructions_of, table_of
from lanewise.locking import LOCK
from lanewise.runtime.native import native
from lanewise.runtime.words import Words, owner
from lanewise.trace.effects import Log, rewind
from lanewise.trace.nans import CHECKING
from lanewise.trace.sources import History
from lanewise.trace.state import ACTIVE
from lanewise.trace.tracer import Body, Tracer

_MAX_TRACES = 64
_MAX_STEPS = 100_000
_MAX_HISTORY = 100_000


class Traces:
    """It does not refer to its kernel, so a kernel is freed as soon as it is dropped."""

    def __init__(self, body: Body, on_first: Callable[[Callable[..., Any]], None]) -> None:
        """`on_first` gets the compiled entry point, once there is a trace for it to run."""
        self._body, self._on_first = body, on_first
        self._kept: list[list[Instruction]] = []
        self._table: list[tuple[int, Words]] = []
        self._history: History = {}

    def trace(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.resume([], *args, **kwargs)

    def resume(self, log: Log, /, *args: Any, **kwargs: Any) -> Any:
        """`log` has the effects of a run that failed."""
        if outer := ACTIVE.get():
            return self._body.inline(outer, args, kwargs)
        if len(self._history) > _MAX_HISTORY:
            self._history.clear()
        rewind(log)
        tracer = Tracer(self._body.name, self._history, log)
        try:
            result = tracer.run(self._body, args, kwargs)
            if not (tracer.tape.reason or CHECKING.get()):
                self._keep(instructions_of(tracer))
            return result
        finally:
            tracer.release()

    def _keep(self, instructions: list[Instruction]) -> None:
        with LOCK:
            kept = [instructions, *self._kept]
            if len(kept) > _MAX_TRACES or sum(map(len, kept)) > _MAX_STEPS:
                del kept[(len(kept) + 1) // 2 :]
            is_first, self._kept = not self._table, kept
            self._table[:] = [owner(table_of(kept))]
            if is_first:
                self._on_first(native().bind("interpret", (self._table, self.trace, self.resume)))
