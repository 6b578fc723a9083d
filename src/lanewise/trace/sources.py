"""Sources: what a body reads from outside, with the guards that keep its trace from going stale.

A source is an argument, a global, a closure's cell, or an attribute or item of a source. What
happens depends on what is found there:

    an array             becomes an operand, guarded by its type and layout
    a number             is guarded by its value, and once that has changed is passed at run time
    an immutable value   is guarded by its value
    any other object     is guarded by its class, and is a source for whatever is read from it

So no guard holds an array or an instance, and a new object with the same contents passes.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Hashable
from enum import Enum
from types import CellType, FunctionType
from typing import Any

from lanewise.locking import load
from lanewise.runtime.entries.interpreter import MISSING, Opcode
from lanewise.trace.modes import SWITCHES
from lanewise.trace.packages import adapter, is_librarys, is_trusted
from lanewise.trace.proxy import Proxy
from lanewise.trace.state import Trace, Traceable
from lanewise.trace.tape import Held, constant
from lanewise.trace.values import COMPARED_BY_VALUE, is_immutable, is_number, is_same, is_singleton
from lanewise.trace.varying import Varying

CONTAINERS = (list, dict, set, deque)
_VARIES = object()

History = dict[Hashable, Any]
"""For each source of a number, the first that was found there, or that it varies."""


class Sources:
    def __init__(self, trace: Trace, history: History) -> None:
        self._trace, self._tape, self._history = trace, trace.tape, history
        self._objects: dict[int, Held] = {}
        self._proxies: dict[int, tuple[Held, Proxy]] = {}
        self._origins: dict[int, Held] = {}
        self._values: dict[int, list[Held]] = defaultdict(list)
        self._cells: dict[int, tuple[Held, int]] = {}
        self._varying: dict[tuple[int, int], Varying] = {}

    def held(self, value: Any) -> Held | None:
        """Where an object came from. None for one that the body made."""
        return self._objects.get(id(value))

    def origin(self, value: Any) -> Held | None:
        """`held`, also for a stand-in for an object from outside."""
        return self._objects.get(id(value)) or self._origins.get(id(value))

    def knows(self, value: Any) -> bool:
        return id(value) in self._objects or id(value) in self._proxies

    def has_value(self, value: Any) -> bool:
        """Whether this very number was read from a source, and is no literal for all we know."""
        return id(value) in self._values

    def register(self, value: Any) -> Held:
        """Take an object as a source, whether or not we know where it came from."""
        return self._objects.setdefault(id(value), constant(value))

    def remember(self, held: Held, proxy: Proxy) -> None:
        self._proxies[id(held.value)] = held, proxy
        self._origins[id(proxy)] = held

    def note(self, held: Held) -> Any:
        """What the body gets for a value that was found at a source."""
        value, kind, tape = held.value, type(held.value), self._tape
        if is_number(value):
            return self._number(held)
        if kind is tuple and is_immutable(value) and not self._has_varied(held):
            tape.guard_value(held)
            self._values.update({id(item): [] for item in value if id(item) not in self._values})
            return value
        is_sequence = issubclass(kind, tuple) and kind not in COMPARED_BY_VALUE
        if is_sequence and not getattr(value, "__dict__", None):
            return self._tuple(held)
        if is_immutable(value):
            tape.guard_value(held)
            if not is_singleton(value):
                self._values[id(value)].append(held)
            return value
        if known := self._proxies.get(id(value)):
            self._guard_alias(held, known[0])
            return known[1]
        if first := self._objects.get(id(value)):
            self._guard_alias(held, first)
            return value
        is_opaque = is_librarys(kind) and kind not in SWITCHES
        if module := adapter(kind) or (is_opaque and load("lanewise.trace.opaque")):
            proxy: Proxy = module.stand_in(self._trace, held, is_callers=True)
            self.remember(held, proxy)
            return proxy
        if issubclass(kind, Enum) or (
            issubclass(kind, FunctionType | Traceable) and _is_long_lived(value)
        ):
            tape.guard(Opcode.IS, held, value)
            held = constant(value)
        tape.guard_type(held)
        self._objects[id(value)] = held
        return value

    def adopt(self, value: Any) -> Any:
        """A stand-in for a real array that has reached the body by a way that we cannot see."""
        if not adapter(type(value)):
            known = self._proxies.get(id(value))
            return known[1] if known else value
        if id(value) not in self._proxies:
            self._tape.discard("it uses an array that it got from code that cannot be traced")
        known = self._proxies.get(id(value))
        return known[1] if known else self.note(constant(value))

    def attribute(self, owner: Held, name: str) -> Any:
        """For an attribute that is stored. It is MISSING if there is none."""
        if waiting := self._trace.assignments.find(owner, name):
            return waiting.value
        try:
            value = getattr(owner.value, name, MISSING)
        except ValueError:  # An empty cell.
            value = MISSING
        return self._read(Opcode.ATTRIBUTE, owner, constant(name), value, name)

    def dict_item(self, owner: Held, key: Any) -> Any:
        own = self.origin(key)  # A tensor is a key by its identity, as in an optimiser's state.
        key = own.value if own else key
        value = dict.get(owner.value, key, MISSING)
        if waiting := self._trace.assignments.find(owner, key):
            return waiting.value
        if not (own or is_immutable(key)):
            self._tape.discard("it looks up a key that it made itself")
        return self._read(
            Opcode.DICT_ITEM, owner, own or constant(key), value, own.path if own else key
        )

    def item(self, owner: Held, index: int) -> Any:
        """Of a list or a tuple. It is MISSING past the end."""
        self._trace.assignments.before_reading_whole(owner)
        is_inside = -len(owner.value) <= index < len(owner.value)
        value = owner.value[index] if is_inside else MISSING
        return self._read(Opcode.ITEM, owner, constant(index), value, index)

    def namespace_item(self, namespace: dict[str, Any], name: str, module: str) -> Any:
        """A global of `module`, or a built-in that it uses."""
        if waiting := self._trace.assignments.find(constant(namespace), name):
            return waiting.value
        value = namespace.get(name, MISSING)
        is_code = (
            value is MISSING
            or callable(value)
            or (is_singleton(value) and hasattr(value, "__name__"))
        )
        if is_code and is_trusted(module):
            return self.note(constant(value))
        return self._read(Opcode.DICT_ITEM, constant(namespace), constant(name), value, name)

    def enter_function(self, function: FunctionType) -> Held:
        """Before its globals and cells are read."""
        held = self.held(function) or self.register(function)
        if not held.is_constant:
            namespace = self._tape.read(Opcode.ATTRIBUTE, held.ref, "__globals__")
            self._tape.read(Opcode.IS, namespace, function.__globals__)
        for number, cell in enumerate(function.__closure__ or ()):
            self._cells.setdefault(id(cell), (held, number))
        return held

    def has_cell(self, cell: CellType) -> bool:
        return id(cell) in self._cells

    def cell(self, cell: CellType) -> Held:
        function, number = self._cells[id(cell)]
        held = constant(cell)
        if not function.is_constant:
            closure = self._tape.read(Opcode.ATTRIBUTE, function.ref, "__closure__")
            held = Held(
                self._tape.read(Opcode.ITEM, closure, number), cell, (function.path, number)
            )
        return held

    def length(self, held: Held) -> int:
        self._trace.assignments.before_reading_whole(held)
        self._tape.guard_value(self._tape.ask(len, held))
        return len(held.value)

    def contents(self, value: Any) -> Any:
        """A copy of a list, dict or set from outside, with all that it holds guarded."""
        if not issubclass(type(value), CONTAINERS) or not (held := self.held(value)):
            return value
        if isinstance(value, dict):
            self._trace.assignments.before_reading_items(held)
            keys = self.note(Held(self._tape.ask(_keys, held).ref, _keys(value), (held.path, dict)))
            pairs = zip(keys, _keys(value), strict=True)
            return {_key(key): self.dict_item(held, real) for key, real in pairs}
        self._trace.assignments.before_reading_whole(held)
        if type(value) is list:
            return [self.item(held, i) for i in range(self.length(held))]
        items = self._tape.ask(_items, held)
        found = self.note(Held(items.ref, items.value, (held.path, tuple)))
        return set(found) if isinstance(value, set) else list(found)

    def pin_identity(self, value: Any) -> None:
        """Later runs must find this very object, as `x is np.nan` needs."""
        for held in self._values.get(id(value), ()):
            self._tape.guard(Opcode.IS, held, value)

    def _read(self, opcode: Opcode, owner: Held, key: Held, value: Any, name: Hashable) -> Any:
        step = self._tape.read(opcode, owner.ref, key.ref)
        return self.note(Held(step, value, (owner.path, name)))

    def _guard_alias(self, held: Held, first: Held) -> None:
        if held.ref is not first.ref and not (held.is_constant and first.is_constant):
            self._tape.read(Opcode.IS, held.ref, first.ref)

    def _has_varied(self, held: Held) -> bool:
        if held.is_constant:
            return False
        if held.path is None:  # The result of a call.
            return True
        first = self._history.setdefault(held.path, held.value)
        if first is not _VARIES and not is_same(first, held.value):
            first = self._history[held.path] = _VARIES
        return first is _VARIES

    def _number(self, held: Held) -> Any:
        if self._has_varied(held):
            self._tape.guard_type(held)
            # The body may have stored another number there since the same step last read it.
            return self._varying.setdefault((id(held.ref), id(held.value)), Varying(held))
        self._tape.guard_value(held)
        self._values[id(held.value)].append(held)
        return held.value

    def _tuple(self, held: Held) -> Any:
        kind, value = type(held.value), held.value
        self._tape.guard_type(held)
        plain = held
        if kind.__getitem__ is not tuple.__getitem__:
            plain = Held(self._tape.ask(_items, held).ref, _items(value), held.path)
        if held.is_constant:
            items = [self.note(constant(item)) for item in plain.value]
        else:
            items = [self.item(plain, i) for i in range(self.length(plain))]
        if all(a is b for a, b in zip(items, plain.value, strict=True)):
            return value
        return like_tuple(kind, items)


def like_tuple(kind: type, items: Any) -> Any:
    """A named tuple or a structure sequence, made without running its own constructor."""
    is_struct = hasattr(kind, "n_sequence_fields")
    return kind(tuple(items)) if is_struct else tuple.__new__(kind, items)


def _is_long_lived(function: Any) -> bool:
    return "<locals>" not in function.__qualname__ and "<lambda>" not in function.__qualname__


def _keys(mapping: Any) -> tuple[Any, ...]:
    is_ordered = hasattr(mapping, "move_to_end")  # Its order is not that of the dict below it.
    return tuple(mapping.keys() if is_ordered else dict.keys(mapping))


def _items(container: Any) -> tuple[Any, ...]:
    base = next(kind for kind in (tuple, *CONTAINERS) if isinstance(container, kind))
    return tuple(base.__iter__(container))


def _key(key: Any) -> Any:
    return key.pinned() if type(key) is Varying else key
