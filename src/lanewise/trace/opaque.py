"""Stand-ins for objects that only their library understands, such as an array of dates.

Every operation on one is a library call, which each run makes again. So it never goes stale.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lanewise.trace.memory import Storage
from lanewise.trace.mutation import written_by
from lanewise.trace.proxy import Attribute, Dialect, Need, Proxy
from lanewise.trace.state import Arguments, Keywords, Trace, Traceable
from lanewise.trace.tape import Held

_READ_ONLY = (len, bool, operator.getitem, operator.contains)


class Opaque(Proxy):
    def __init__(self, storage: Storage, held: Held) -> None:
        self._storage, self._held = storage, held

    @property
    def dialect(self) -> Dialect:
        return OPAQUE

    @property
    def kind(self) -> type:
        return type(self._held.value)

    @property
    def storages(self) -> Sequence[Storage]:
        return (self._storage,)

    @property
    def has_state(self) -> bool:
        """Whether its methods may change it beyond the call, as a random generator's do."""
        is_outside = any(
            member.is_callers and member.term is None
            for member in self._storage.group or [self._storage]
        )
        return is_outside and not hasattr(self.kind, "__array_ufunc__")

    def realise(self, trace: Trace, need: Need) -> Held:
        return self._held

    def items(self, trace: Trace) -> Iterator[Any]:
        if self.kind is not list:
            return super().items(trace)
        return (trace.call(operator.getitem, self, i) for i in range(trace.call(len, self)))

    def real_value(self) -> Any:
        return self._held.value


class _Opaque(Dialect):
    priority = 100

    def apply(self, trace: Trace, function: Any, args: Arguments, kwargs: Keywords) -> Any:
        given = [x for x in (*args, *kwargs.values()) if type(x) is Opaque]
        if isinstance(function, Traceable):
            function = function.on_foreign_arrays  # type: ignore[attr-defined]
        is_read = type(function) is Attribute or any(function is each for each in _READ_ONLY)
        has_objects = any(
            trace.sources.held(x) and not isinstance(x, list | dict)
            for x in (*args, *kwargs.values())
        )
        written = written_by(function, args, kwargs)
        is_logged = not written and (
            has_objects or (not is_read and any(x.has_state for x in given))
        )
        return trace.effects.call(function, args, kwargs, written, is_logged=is_logged)


OPAQUE = _Opaque()


def is_plain(value: Any) -> bool:
    return False


def stand_in(trace: Trace, held: Held, is_callers: bool) -> Opaque:
    trace.tape.guard_type(held)
    storage = trace.memory.new(trace.library, None)
    storage.real, storage.is_callers = held, is_callers
    if is_callers and isinstance(held.value, np.ndarray):
        trace.memory.add_callers(storage)
    return Opaque(storage, held)
