"""Numbers that change from call to call.

A number that a body reads is guarded by its value until that guard has failed. From then on the
body gets a `Varying`. Python's arithmetic on it goes on the tape, and so does the outcome of each
comparison. Where only the number itself will do, as for an axis, its value is guarded after all.
"""

from __future__ import annotations

from typing import Any

from lanewise.trace.proxy import Operators
from lanewise.trace.state import ACTIVE
from lanewise.trace.tape import Held


class Varying(Operators):
    __slots__ = ("held",)

    def __init__(self, held: Held) -> None:
        self.held = held

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return type(self.held.value)

    def __repr__(self) -> str:
        return repr(self.pinned())

    def real_value(self) -> Any:
        return self.held.value

    def pinned(self) -> Any:
        """The number, which later runs must find again."""
        if trace := ACTIVE.get():
            trace.tape.guard_value(self.held)
        return self.held.value


def pinned(value: Any) -> Any:
    return value.pinned() if type(value) is Varying else value
