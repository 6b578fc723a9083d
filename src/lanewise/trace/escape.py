"""Handing objects to code outside the trace, with the real thing in place of each stand-in."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import BuiltinFunctionType, CellType, FunctionType, MemberDescriptorType, MethodType
from typing import Any

from lanewise.trace.packages import adapter
from lanewise.trace.proxy import Method, Need, Proxy, is_proxy
from lanewise.trace.sources import like_tuple
from lanewise.trace.state import Trace
from lanewise.trace.values import is_immutable
from lanewise.trace.varying import Varying


def escape(trace: Trace, value: Any, seen: set[int] | None = None) -> Any:
    """`value` as the outside may keep it. Whatever can be changed in place keeps its identity.

    From now on such an object counts as a source, so what the body stores in it escapes too.
    """
    kind, seen = type(value), set() if seen is None else seen
    if kind is Varying:
        return value.held.value
    if is_proxy(value):
        return _real_array(trace, value)
    if is_immutable(value) or trace.sources.held(value) or adapter(kind):
        return value
    inner = partial(escape, trace, seen=seen)
    if issubclass(kind, tuple):
        old = list(tuple.__iter__(value))
        new = list(map(inner, old))
        made = value if all(map(operator.is_, new, old)) else like_tuple(kind, new)
        if getattr(value, "__dict__", None):
            vars(made).update(inner(vars(value)))
        return made
    if kind is slice:
        return slice(*inner((value.start, value.stop, value.step)))
    if kind is MethodType:
        function, owner = value.__func__, inner(value.__self__)
        is_ours = type(function) is Method
        return getattr(owner, function.__name__) if is_ours else MethodType(inner(function), owner)
    if id(value) not in seen:
        seen.add(id(value))
        _replace_contents(value, inner)
        trace.sources.register(value)
        trace.has_leaked = True
    return value


def _real_array(trace: Trace, proxy: Proxy) -> Any:
    memory = trace.memory
    if trace.differentiating and any(map(memory.depends_on_a_variable, proxy.storages)):
        # The trace goes on with its own term, so that the gradient passes.
        memory.materialise(proxy.storages)
        return proxy.realise(trace, Need.VALUES).value
    held = proxy.realise(trace, Need.MEMORY)
    for storage in proxy.storages:
        memory.publish(storage)
    trace.sources.remember(held, proxy)
    return held.value


def _replace_contents(value: Any, replace: Callable[[Any], Any]) -> None:
    if isinstance(value, list):
        list.__setitem__(value, slice(None), list(map(replace, list.__iter__(value))))
    elif isinstance(value, dict):
        for key, item in list(dict.items(value)):
            dict.__setitem__(value, key, replace(item))
    elif isinstance(value, set | deque):
        items = list(map(replace, value))
        value.clear()
        (value.update if isinstance(value, set) else value.extend)(items)
    elif isinstance(value, FunctionType):
        value.__defaults__ = replace(value.__defaults__)
        replace((value.__kwdefaults__, *(value.__closure__ or ())))
    elif isinstance(value, CellType):
        with suppress(ValueError):  # It is empty.
            value.cell_contents = replace(value.cell_contents)
    elif isinstance(value, partial):
        state = value.func, value.args, value.keywords, vars(value)
        value.__setstate__(replace(state))  # type: ignore[attr-defined]
    elif isinstance(value, BaseException):
        value.args = replace(value.args)
    elif isinstance(value, BuiltinFunctionType):
        replace(value.__self__)
    if type(value).__dictoffset__:
        replace(vars(value))
    for slot in slots_of(value):
        slot.__set__(value, replace(slot.__get__(value)))


def slots_of(value: Any) -> list[Any]:
    """The descriptors of those `__slots__` that are set."""
    classes = [base for base in type(value).__mro__ if "__slots__" in vars(base)]
    members = [each for base in classes for each in vars(base).values()]
    slots = [each for each in members if type(each) is MemberDescriptorType]
    return [slot for slot in slots if hasattr(value, slot.__name__)]
