"""Stand-ins and guards for what a library call gave."""

from __future__ import annotations

from typing import Any

from lanewise.locking import load
from lanewise.runtime.entries.interpreter import Opcode
from lanewise.trace.operands import LONGEST_LIST, Operands
from lanewise.trace.packages import adapter, is_librarys
from lanewise.trace.proxy import Proxy
from lanewise.trace.sources import like_tuple
from lanewise.trace.state import Trace
from lanewise.trace.tape import Held, constant
from lanewise.trace.values import is_immutable, is_number
from lanewise.trace.varying import Varying


class Results:
    def __init__(self, trace: Trace, operands: Operands, is_logged: bool) -> None:
        self._trace, self._operands, self._is_logged = trace, operands, is_logged

    def of(self, held: Held) -> Any:
        trace, tape, value, kind = self._trace, self._trace.tape, held.value, type(held.value)
        if is_number(value) and not held.is_constant:
            tape.guard_type(held)
            return Varying(held)
        if is_immutable(value) and (held.is_constant or kind is not tuple):
            tape.guard_value(held)
            return value
        for given in self._operands.proxies:
            if (own := self._operands.held(given)).value is value:
                if not (held.is_constant or own.is_constant):
                    tape.guard(Opcode.IS, held, own.ref)
                return given
        is_own_list = (
            kind is list
            and not self._is_logged
            and (held.is_constant or len(value) <= LONGEST_LIST)
        )
        if is_own_list or (issubclass(kind, tuple) and not getattr(value, "__dict__", None)):
            tape.guard_type(held)
            length = len(value) if held.is_constant else trace.sources.length(held)
            items = [self.of(self._item(held, i)) for i in range(length)]
            return items if kind is list else like_tuple(kind, items)
        if kind is dict and held.is_constant:
            return {key: self.of(constant(item)) for key, item in value.items()}
        module = adapter(kind)
        if self._is_logged and not (module or is_librarys(kind)):
            return trace.sources.note(held)
        if self._is_logged and trace.sources.knows(value):
            return trace.sources.note(held)
        return self._proxy(held, module or load("lanewise.trace.opaque"))

    def _item(self, held: Held, index: int) -> Held:
        item = held.value[index]
        return (
            constant(item)
            if held.is_constant
            else Held(self._trace.tape.read(Opcode.ITEM, held.ref, index), item)
        )

    def _proxy(self, held: Held, module: Any) -> Proxy:
        operands = self._operands
        shared = [x for x in operands.proxies if operands.may_share(x, held.value)]
        proxy: Proxy = module.stand_in(self._trace, held, is_callers=self._is_logged and not shared)
        if shared:
            self._trace.memory.join(s for x in (proxy, *shared) for s in x.storages)
        return proxy
