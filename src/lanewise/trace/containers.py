"""Iteration, truth, and the items and methods of Python's own containers.

A list or dict from outside is read item by item where that is possible. For anything else, the
body gets a copy whose contents are all guarded.
"""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable, Iterator
from enum import Enum
from itertools import count
from typing import Any

from lanewise.runtime.entries.interpreter import MISSING
from lanewise.trace.attributes import stored_in
from lanewise.trace.proxy import is_proxy
from lanewise.trace.sources import CONTAINERS, like_tuple
from lanewise.trace.state import Arguments, Keywords, Trace, untraced
from lanewise.trace.tape import constant
from lanewise.trace.values import class_attribute, is_immutable, python_method
from lanewise.trace.varying import Varying, pinned

_CHANGING = {"append", "appendleft", "add", "clear", "discard", "extend", "extendleft", "insert"}
_CHANGING |= {
    "move_to_end",
    "pop",
    "popitem",
    "popleft",
    "remove",
    "reverse",
    "rotate",
    "setdefault",
}
_CHANGING |= {"sort", "update", "difference_update", "intersection_update", "__init__"}
_CHANGING |= {
    "__setitem__",
    "__delitem__",
    "__iadd__",
    "__imul__",
    "__ior__",
    "__iand__",
    "__isub__",
}
_STORING = {
    "append",
    "appendleft",
    "get",
    "insert",
    "pop",
    "setdefault",
    "__setitem__",
    "__getitem__",
}
_COMPARING = {"count", "index", "remove", "sort", "__contains__", "__eq__", "__ne__"}
_COMPARISONS = (
    "__eq__",
    "__lt__",
    "__gt__",
    "__hash__",
    "__add__",
    "__radd__",
    "__bool__",
    "__len__",
)


def iterable(trace: Trace, value: Any) -> Any:
    """Something that Python can iterate over by itself, with the same items."""
    kind = type(value)
    if kind in (tuple, range, str):
        return value
    if is_proxy(value := trace.sources.adopt(value)):
        return value.items(trace)
    if kind is Varying:
        return value.held.value
    if start := python_method(value, "__iter__"):
        iterator = trace.call(start, value)
        return (
            _stepped(trace, iterator)
            if python_method(iterator, "__next__")
            else iterable(trace, iterator)
        )
    if issubclass(kind, CONTAINERS):
        return trace.sources.contents(value)
    if not hasattr(kind, "__iter__") and python_method(value, "__getitem__"):
        return _indexed(trace, value)
    if trace.sources.held(value) and hasattr(kind, "__iter__"):
        return _stepped(trace, trace.sources.register(untraced(iter, value)).value)
    return value


def next_item(trace: Trace, iterator: Any, *default: Any) -> Any:
    if is_proxy(iterator):
        return iterator.dialect.apply(trace, next, (iterator, *default), {})
    if not (python_method(iterator, "__next__") or trace.sources.held(iterator)):
        return next(iterator, *default)
    try:
        if step := python_method(iterator, "__next__"):
            return trace.call(step, iterator)
        trace.tape.discard(f"it advances a {type(iterator).__name__} that outlives the call")
        trace.assignments.flush()
        return trace.sources.note(constant(untraced(next, iterator)))
    except StopIteration:
        if default:
            return default[0]
        raise


def _stepped(trace: Trace, iterator: Any) -> Iterator[Any]:
    while (item := next_item(trace, iterator, MISSING)) is not MISSING:
        yield item


def _indexed(trace: Trace, value: Any) -> Iterator[Any]:
    for i in count():
        try:
            item = trace.call(operator.getitem, value, i)
        except IndexError:
            return
        yield item


def mapping(trace: Trace, value: Any) -> Any:
    """The same for `**value`."""
    if isinstance(value, dict) and not python_method(value, "__iter__"):
        return trace.sources.contents(value)
    if not hasattr(value.kind if is_proxy(value) else type(value), "keys"):
        return value
    keys = iterable(trace, trace.call(trace.call(getattr, value, "keys")))
    return {key: trace.call(operator.getitem, value, key) for key in keys}


def truth(trace: Trace, value: Any) -> bool:
    kind = type(value)
    if is_proxy(value := trace.sources.adopt(value)):
        return bool(value.dialect.apply(trace, bool, (value,), {}))
    if kind is Varying:
        return bool(trace.effects.call(bool, (value,), {}))
    if own := python_method(value, "__bool__") or (
        not hasattr(kind, "__bool__") and python_method(value, "__len__")
    ):
        return truth(trace, trace.call(own, value))
    if (hasattr(kind, "__len__") or hasattr(kind, "__bool__")) and (
        held := trace.sources.held(value)
    ):
        trace.assignments.before_reading_whole(held)
        trace.tape.guard_value(trace.tape.ask(bool, held))
    return bool(value)


def length(trace: Trace, value: Any) -> Any:
    if is_proxy(value := trace.sources.adopt(value)):
        return value.dialect.apply(trace, len, (value,), {})
    if own := python_method(value, "__len__"):
        return trace.call(own, value)
    held = trace.sources.held(value)
    return (
        trace.sources.length(held)
        if held
        else len(value.held.value if type(value) is Varying else value)
    )


def comparable(trace: Trace, value: Any, depth: int = 0) -> Any:
    """`value` for compiled code that will compare, hash or add what it holds."""
    if (
        is_immutable(value)
        or type(value) is Varying
        or is_proxy(value := trace.sources.adopt(value))
    ):
        return value
    is_own_class = any(python_method(value, name) for name in _COMPARISONS)
    if (is_own_class and not isinstance(value, Enum)) or depth > 16:
        trace.tape.discard(f"compiled code compares or hashes a {type(value).__name__}")
        trace.assignments.flush()
        return value
    if not isinstance(value, (tuple, *CONTAINERS)):
        return value
    own = trace.sources.contents(value)
    if isinstance(own, dict):
        return {key: comparable(trace, item, depth + 1) for key, item in own.items()}
    items = [comparable(trace, item, depth + 1) for item in own]
    if all(map(operator.is_, items, own)):
        return own
    return like_tuple(type(own), items) if isinstance(own, tuple) else type(own)(items)


def call_method(trace: Trace, function: Any, owner: Any, args: Arguments, kwargs: Keywords) -> Any:
    """`function(owner, ...)`, for a compiled method of a list, a dict or the like."""
    name, sources = function.__name__, trace.sources
    if args and name in _STORING - {"append", "appendleft"}:
        args = (_as_key(trace, args[0], is_outside=bool(sources.held(owner))), *args[1:])
    if held := sources.held(owner):
        if name == "__len__":
            return sources.length(held)
        if (
            isinstance(owner, dict)
            and args
            and name in ("get", "__getitem__", "__contains__", "setdefault")
        ):
            found = sources.dict_item(held, pinned(args[0]))
            if name == "__contains__":
                return found is not MISSING
            if found is not MISSING:
                return found
            if name == "get":
                return args[1] if len(args) > 1 else None
            if name == "__getitem__" and not hasattr(owner, "__missing__"):
                raise KeyError(args[0])
        elif type(owner) is list and name == "__getitem__" and type(args[0]) is int:
            if (found := sources.item(held, args[0])) is MISSING:
                raise IndexError("list index out of range")
            return found
        if function is list.append or (function is dict.__setitem__ and is_immutable(args[0])):
            return trace.assignments.add(function, held, *args[:-1], value=args[-1])
        if name in _CHANGING or (isinstance(owner, dict) and name == "__getitem__"):
            if name not in _STORING and name != "add":
                args = tuple(
                    x
                    if hasattr(type(x), "keys")
                    else list(iterable(trace, x))
                    if hasattr(type(x), "__iter__") and name != "remove"
                    else x
                    for x in args
                )
            args, kwargs = stored_in(trace, owner, args, kwargs)
            return sources.note(constant(untraced(function, owner, *args, **kwargs)))
        own = sources.contents(owner)
        owner = deque(own) if isinstance(owner, deque) else own
        function = class_attribute(type(owner), name)
    if name in _COMPARING:
        args = tuple(comparable(trace, x) for x in args)
        checked = (
            owner
            if (isinstance(owner, dict | set) and name == "__contains__") or kwargs.get("key")
            else comparable(trace, owner)
        )
        owner = owner if name in _CHANGING else checked
    elif name not in _STORING and name != "add":
        args = tuple(
            mapping(trace, x)
            if hasattr(type(x), "keys")
            else x
            if name.startswith("__") and name not in ("__init__", "__iadd__")
            else iterable(trace, x)
            for x in args
        )
        args = tuple(map(sources.contents, args))
    return function(owner, *args, **with_traced_key(trace, kwargs))


def _as_key(trace: Trace, key: Any, is_outside: bool) -> Any:
    if type(key) is slice:
        return slice(*map(pinned, (key.start, key.stop, key.step)))
    if type(key) is tuple:
        return tuple(_as_key(trace, item, is_outside) for item in key)
    return pinned(key) if is_outside or type(key) is Varying else comparable(trace, key)


def with_traced_key(trace: Trace, kwargs: Keywords) -> Keywords:
    if kwargs.get("key") is None or not callable(kwargs["key"]):
        return kwargs
    key: Callable[..., Any] = kwargs["key"]
    return {**kwargs, "key": lambda item: comparable(trace, trace.call(key, item))}
