"""Assignments to what outlives a call, as `self.steps += 1` and `history.append(loss)` are.

They wait, as writes to the caller's arrays do, and become the last steps of the tape. Until then,
a read of the same place gets the waiting value. If code that is not traced might look, they are all
made at once, and the trace is not kept.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from lanewise.runtime.entries.interpreter import Opcode
from lanewise.trace.escape import escape
from lanewise.trace.modes import GLOBALS, Mode
from lanewise.trace.state import Trace
from lanewise.trace.tape import Held
from lanewise.trace.values import is_immutable


class Assignment(NamedTuple):
    """`function(owner, *key, value)`."""

    function: Callable[..., None]
    owner: Held
    key: tuple[Hashable, ...]
    value: Any


class Assignments:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._waiting: dict[Hashable, Assignment] = {}
        self._keys: set[Hashable] = set()
        self._changed: set[int] = set()
        self._owners: dict[int, Held] = {}  # Those that a later run must find to be distinct too.

    @property
    def values(self) -> list[Any]:
        return [each.value for each in self._waiting.values()]

    def add(self, function: Callable[..., None], owner: Held, *key: Hashable, value: Any) -> None:
        """With no key, it adds to the end of a list."""
        home = id(_home(owner.value))
        place = (home, *key) if key else len(self._waiting)
        self._waiting[place] = Assignment(function, owner, key, value)
        self._keys.update(key)
        self._changed.add(home)
        self._owners.setdefault(home, owner)
        if self._trace.tape.reason:
            self.flush()

    def find(self, owner: Held, key: Hashable) -> Assignment | None:
        if key not in self._keys:
            return None
        home = id(_home(owner.value))
        self._owners.setdefault(home, owner)
        return self._waiting.get((home, key))

    def before_reading_whole(self, container: Held) -> None:
        if id(container.value) in self._changed:
            self.flush()
        elif self._waiting:
            self._owners.setdefault(id(container.value), container)

    def before_reading_items(self, mapping: Held) -> None:
        """A dict's keys are guarded, and its values are found one by one."""
        keys = [x.key for x in self._waiting.values() if _home(x.owner.value) is mapping.value]
        if not (keys and all(key in mapping.value for (key,) in keys)):
            self.before_reading_whole(mapping)

    def as_setting(self) -> tuple[tuple[Mode, Any], ...]:
        """For a memoised function, which may read a setting that is changed for a while.

        It is called with the settings as they would be. Any other assignment is made for good.
        """
        waiting = self._waiting.values()
        if waiting and all(
            each.function is dict.__setitem__
            and each.key[0] in each.owner.value
            and is_immutable(each.value)
            for each in waiting
        ):
            for each in waiting:
                self._trace.tape.guard(Opcode.IS, each.owner, each.owner.value)
            return ((GLOBALS, tuple((x.owner.value, *x.key, x.value) for x in waiting)),)
        self.flush()
        return ()

    def flush(self) -> None:
        if self._waiting:
            kind = type(next(iter(self._waiting.values())).owner.value).__name__
            self._trace.tape.discard(f"it changes a {kind}, which untraced code may then read")
            self.make(escape(self._trace, tuple(self.values)))

    def record(self, refs: Sequence[Any]) -> None:
        tape = self._trace.tape
        owners = self._owners.values()
        if len(owners) > 1 and not all(owner.is_constant for owner in owners):
            tape.guard_value(tape.ask(_are_distinct, *owners))
        for each, ref in zip(self._waiting.values(), refs, strict=True):
            tape.add(Opcode.RUN, each.function, each.owner.ref, *each.key, ref)

    def make(self, values: Sequence[Any]) -> None:
        for each, value in zip(self._waiting.values(), values, strict=True):
            each.function(each.owner.value, *each.key, value)
        for record in (self._waiting, self._keys, self._changed):
            record.clear()


def _home(owner: Any) -> Any:
    """An attribute is also an item of `__dict__`."""
    if isinstance(owner, dict | list | type) or not type(owner).__dictoffset__:
        return owner
    return object.__getattribute__(owner, "__dict__")


def _are_distinct(*owners: Any) -> bool:
    return len({id(_home(owner)) for owner in owners}) == len(owners)
