"""The tape: everything that one call read, tested and computed, as steps that can run again.

    def scaled(x):
        return x * settings["gain"]

leaves steps like these, of which any guard may end a later run:

    guard ARRAY  argument 0: float32, one axis, dense
    a = DICT_ITEM  globals, "settings"
    guard TYPE   a, dict
    b = DICT_ITEM  a, "gain"
    guard SAME   b, 0.5
    c = RUN      the compiled loop, argument 0
    RETURN       c

A run that fails must leave no mark, since the call is then traced from the start. So writes to the
caller's arrays wait for the last step. If one cannot wait, it *commits* the run: a tape on which
anything may fail after that is not kept.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from lanewise.runtime.entries.interpreter import Opcode
from lanewise.trace.errors import Line, users_line
from lanewise.trace.values import is_same, is_singleton

_READS = (Opcode.ATTRIBUTE, Opcode.ITEM, Opcode.DICT_ITEM)


class Step:
    """An operand is an earlier step, for its result, or else a constant."""

    __slots__ = ("detail", "mutates", "opcode", "operands")

    def __init__(self, opcode: Opcode | None, operands: Sequence[Any], detail: Any = None) -> None:
        self.opcode, self.operands, self.detail = opcode, tuple(operands), detail
        self.mutates = False


def argument(position: int) -> Step:
    """Stands for one of the call's arguments, and is on no tape."""
    return Step(None, (), position)


class Held:
    """A value in this call, and how a later run gets its own: from a step, or as that constant."""

    __slots__ = ("path", "ref", "value")

    def __init__(self, ref: Any, value: Any, path: Hashable = None) -> None:
        self.ref, self.value = ref, value
        self.path = path  # Names the source that it was read from, alike in every call.

    @property
    def is_constant(self) -> bool:
        return type(self.ref) is not Step


def constant(value: Any) -> Held:
    return Held(value, value, id(value))


class Reason(NamedTuple):
    """Why a trace is not kept."""

    text: str
    line: Line


class Tape:
    def __init__(self) -> None:
        self.reason: Reason | None = None
        self._early: list[Step] = []
        self._late: list[Step] | None = None  # From the commit on.
        self._late_ids: set[int] = set()
        self._recorded: dict[Hashable, Step] = {}

    @property
    def steps(self) -> list[Step]:
        return self._early + (self._late or [])

    @property
    def length(self) -> int:
        return len(self._early) + len(self._late or ())

    def discard(self, why: str) -> None:
        """This call goes on, but the next is traced again."""
        self.reason = self.reason or Reason(why, users_line())

    def commit(self) -> None:
        self._late = self._late or []

    def forget_reads(self) -> None:
        """After code has run that may have changed what was read."""
        self._recorded.clear()

    def read(self, opcode: Opcode, *operands: Any, detail: Any = None) -> Step:
        """A step that no write to an array affects, so that it may run before the commit."""
        key = (opcode, detail, *map(id, operands))
        if (step := self._recorded.get(key)) is None:
            step = self._recorded[key] = Step(opcode, operands, detail)
            self._add(step, is_early=self._late_ids.isdisjoint(map(id, operands)))
        return step

    def guard(self, opcode: Opcode, held: Held, *expected: Any, detail: Any = None) -> None:
        if not held.is_constant:
            self.read(opcode, held.ref, *expected, detail=detail)

    def guard_value(self, held: Held) -> None:
        """A later run must find the same immutable value."""
        if is_singleton(held.value):
            self.guard(Opcode.IS, held, held.value)
        else:
            self.guard(Opcode.SAME, held, held.value, is_same)

    def guard_type(self, held: Held) -> None:
        self.guard(Opcode.TYPE, held, type(held.value))

    def ask(self, function: Callable[..., Any], *operands: Held) -> Held:
        """The answer of a function that reads no array's elements, and changes nothing."""
        step = self.read(Opcode.CALL, function, *[each.ref for each in operands])
        return Held(step, function(*[each.value for each in operands]))

    def add(
        self, opcode: Opcode, *operands: Any, detail: Any = None, mutates: bool = False
    ) -> Step:
        step = Step(opcode, operands, detail)
        step.mutates = mutates
        self._add(step, is_early=False)
        return step

    def call(self, function: Callable[..., Any], *operands: Held) -> Held:
        """Call a function of our own that cannot fail, now and in each later run."""
        value = function(*[each.value for each in operands])
        return Held(self.add(Opcode.RUN, function, *[each.ref for each in operands]), value)

    def _add(self, step: Step, is_early: bool) -> None:
        if self.reason:
            return
        if is_early or self._late is None:
            self._early.append(step)
            return
        is_the_commit = step.mutates and not self._late  # A library checks before it writes.
        if not is_the_commit and step.opcode not in (
            *_READS,
            Opcode.RUN,
            Opcode.TUPLE,
            Opcode.RETURN,
        ):
            self.discard("it depends on a value after it has changed an array of the caller's")
        self._late.append(step)
        self._late_ids.add(id(step))
