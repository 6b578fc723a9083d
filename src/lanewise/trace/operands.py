"""Values on their way out of a trace: a library call's arguments, or the kernel's result."""

from __future__ import annotations

from collections.abc import Sequence
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from lanewise.runtime.entries.interpreter import Opcode
from lanewise.trace.escape import slots_of
from lanewise.trace.packages import adapter, is_librarys
from lanewise.trace.proxy import Need, Proxy, is_proxy
from lanewise.trace.sources import CONTAINERS, like_tuple
from lanewise.trace.stand_in import StandIn
from lanewise.trace.state import Trace
from lanewise.trace.tape import Held, constant
from lanewise.trace.tree import leaves
from lanewise.trace.values import class_attribute, is_immutable, is_mutable_class, is_number
from lanewise.trace.varying import Varying

LONGEST_LIST = 256
"""A longer list that a call gives is passed on whole, and not guarded item by item."""
_LONGEST_GUARDED_LIST = 8


class NotPlain(Exception):
    """A value is neither data nor a stand-in."""


def _dict(keys: Sequence[Any], *values: Any) -> dict[Any, Any]:
    return dict(zip(keys, values, strict=True))


def _instance(kind: type, attributes: dict[str, Any], slots: Sequence[Any], *values: Any) -> Any:
    made: Any = object.__new__(kind)
    if attributes:
        vars(made).update(attributes)
    for slot, value in zip(slots, values, strict=True):
        slot.__set__(made, value)
    return made


class _Built(NamedTuple):
    """A container, which each run makes anew."""

    make: Any
    parts: list[Any]
    names: tuple[str, ...] | None = None


class Operands:
    """Gives them as real objects for this call, and as steps that make them in a later run."""

    def __init__(
        self,
        trace: Trace,
        values: Sequence[Any],
        takes_objects: bool = False,
        is_result: bool = False,
    ) -> None:
        self._trace, self._takes_objects, self._is_result = trace, takes_objects, is_result
        self._proxies: dict[int, Proxy] = {}
        self._helds: dict[int, Held] = {}
        self._nodes: dict[int, tuple[Any, Any]] = {}
        self._is_dynamic = self.has_objects = False
        self._roots = list(map(self._node, values))

    @property
    def proxies(self) -> list[Proxy]:
        return list(self._proxies.values())

    def held(self, proxy: Proxy) -> Held:
        return self._helds[id(proxy)]

    def realise(self, need: Need) -> bool:
        """Compute the stand-ins, in one segment. Gives whether everything is constant."""
        trace = self._trace
        arrays = [x.whole(trace) for x in self.proxies if type(x) is StandIn]
        whole = [x.storage for x in arrays if need is Need.MEMORY or not x.is_small_part]
        trace.memory.materialise(dict.fromkeys(whole), flush=need is Need.MEMORY)
        self._helds = {key: x.realise(trace, need) for key, x in self._proxies.items()}
        is_known = all(self.held(x).is_constant and not _is_callers(x) for x in self.proxies)
        return is_known and not self._is_dynamic

    def has_lent_a_copy_to(self, result: Any) -> bool:
        """Whether `result` shares memory with what only stood for an argument's own."""
        copies = [
            x for x in self.proxies if any(s.is_pending and s.term is not None for s in x.storages)
        ]
        items = (
            result if isinstance(result, tuple | list) and len(result) <= LONGEST_LIST else [result]
        )
        return any(self.may_share(x, item) for x in copies for item in items)

    def may_share(self, proxy: Proxy, value: Any) -> bool:
        given = self.held(proxy).value
        if is_immutable(value) or is_immutable(given):
            return False
        module = adapter(type(value))
        if (
            type(proxy) is StandIn
            and module
            and type(value) is type(given)
            and module.is_plain(value)
        ):
            (low, high), (start, end) = map(proxy.dialect.bounds, (given, value))
            return low < end and start < high
        # A masked array holds a second array.
        if all(isinstance(x, np.ndarray) and not hasattr(x, "mask") for x in (given, value)):
            return bool(np.may_share_memory(np.asarray(given), np.asarray(value)))
        return True

    def values(self) -> list[Any]:
        made: dict[int, Any] = {}
        return [self._value(root, made) for root in self._roots]

    def refs(self) -> list[Any]:
        made: dict[int, Any] = {}
        return [self._ref(root, made) for root in self._roots]

    def _value(self, node: Any, made: dict[int, Any]) -> Any:
        if type(node) is not _Built:
            return node.value if type(node) is Held else self.held(node).value
        if id(node) not in made:
            parts = [self._value(part, made) for part in node.parts]
            if node.names:
                made[id(node)] = node.make(**dict(zip(node.names, parts, strict=True)))
            else:
                made[id(node)] = node.make(*parts) if node.make else tuple(parts)
        return made[id(node)]

    def _ref(self, node: Any, made: dict[int, Any]) -> Any:
        if type(node) is Held:
            return node.ref
        if id(node) not in made and type(node) is not _Built:
            made[id(node)] = self._proxy_ref(node)
        elif id(node) not in made:
            tape, parts = self._trace.tape, [self._ref(part, made) for part in node.parts]
            if node.make:
                made[id(node)] = tape.add(Opcode.RUN, node.make, *parts, detail=node.names)
            else:
                made[id(node)] = tape.add(Opcode.TUPLE, *parts)
        return made[id(node)]

    def _proxy_ref(self, proxy: Proxy) -> Any:
        held = self.held(proxy)
        if not held.is_constant or type(proxy) is not StandIn or is_immutable(held.value):
            return held.ref
        if _is_callers(proxy):
            return held.ref
        return proxy.dialect.copy(held.value)  # The body may go on to change its own.

    def _node(self, value: Any) -> Any:
        if is_immutable(value):
            return constant(value)
        if type(value) is Varying:
            self._is_dynamic = True
            return value.held
        value = self._trace.sources.adopt(value)
        if is_proxy(value):
            return self._proxies.setdefault(id(value), value)
        if id(value) not in self._nodes:
            self._nodes[id(value)] = value, None
            self._nodes[id(value)] = value, self._object(value)
        if (node := self._nodes[id(value)][1]) is None:  # It contains itself.
            raise NotPlain
        return node

    def _object(self, value: Any) -> Any:
        kind, sources = type(value), self._trace.sources
        if held := sources.held(value):
            is_container = issubclass(kind, CONTAINERS)
            if kind is list and not self._is_result:
                self._trace.assignments.before_reading_whole(held)
            if self._is_result or (kind is list and not self._takes_objects and are_numbers(value)):
                self._is_dynamic = True
                return held
            if kind is FunctionType and is_librarys(value):
                return held
            if is_container and not self._takes_objects and kind in CONTAINERS:
                return self._node(sources.contents(value))
            if self._takes_objects and not (is_container or callable(value)):
                self._is_dynamic = self.has_objects = True
                return held
            raise NotPlain
        if kind is slice:
            return self._built(slice, value.start, value.stop, value.step)
        if kind is tuple:
            return self._built(None, *value)
        if issubclass(kind, tuple) and not getattr(value, "__dict__", None):
            return self._built(like_tuple, kind, tuple(tuple.__iter__(value)))
        if kind in (list, set, frozenset):
            return self._built(kind, tuple(value))
        if kind is dict:
            if value and all(type(key) is str for key in value):
                return self._built(dict, *value.values())._replace(names=tuple(value))
            return self._built(_dict, tuple(value), *value.values())
        if self._is_result and _is_plain_class(kind):
            slots = slots_of(value)
            attributes = dict(getattr(value, "__dict__", {}))
            node = self._built(
                _instance, kind, attributes, *(slot.__get__(value) for slot in slots)
            )
            node.parts.insert(2, constant(tuple(slots)))
            return node
        raise NotPlain

    def _built(self, make: Any, *parts: Any) -> _Built:
        return _Built(make, list(map(self._node, parts)))


def _is_callers(proxy: Proxy) -> bool:
    return any(storage.is_callers for storage in proxy.storages)


def are_numbers(items: list[Any]) -> bool:
    """Whether a list is long and holds only numbers, so that a library had best read it itself."""
    found = leaves(items)
    return len(found) > _LONGEST_GUARDED_LIST and all(
        type(x) is bool or is_number(x) for x in found
    )


def _is_plain_class(kind: type) -> bool:
    """Whether an instance is its attributes and no more."""
    is_python = all(is_mutable_class(base) for base in kind.__mro__[:-1])
    is_object = class_attribute(kind, "__new__") is vars(object)["__new__"]
    return is_python and is_object and not hasattr(kind, "__del__")
