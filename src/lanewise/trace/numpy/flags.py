"""`x.flags`, which says whether an array is writeable without computing it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from lanewise.trace.memory import Storage
from lanewise.trace.opaque import OPAQUE
from lanewise.trace.proxy import Dialect, Need, Proxy, attribute
from lanewise.trace.stand_in import StandIn
from lanewise.trace.state import Arguments, Keywords, Trace
from lanewise.trace.tape import Held


class Flags(Proxy, Dialect):
    priority = OPAQUE.priority

    def __init__(self, array: StandIn) -> None:
        self._array = array

    @property
    def dialect(self) -> Dialect:
        return self

    @property
    def kind(self) -> type:
        return type(np.empty(0).flags)

    @property
    def storages(self) -> Sequence[Storage]:
        return self._array.storages

    def realise(self, trace: Trace, need: Need) -> Held:
        return trace.effects.converted(attribute("flags"), self._array.realise(trace, Need.MEMORY))

    def read(self, trace: Trace, name: str) -> Any:
        return self._array.is_writable if name == "writeable" else super().read(trace, name)

    def apply(self, trace: Trace, function: Any, args: Arguments, kwargs: Keywords) -> Any:
        result = OPAQUE.apply(trace, function, args, kwargs)
        note_flags(trace, self._array)
        return result


def note_flags(trace: Trace, array: StandIn) -> None:
    """After the library may have changed them."""
    array.is_writable = array.realise(trace, Need.MEMORY).value.flags.writeable
