"""Python's operators: which side handles one, and what has to be guarded for it."""

from __future__ import annotations

import operator
from collections.abc import Callable
from types import MappingProxyType
from typing import Any

import numpy as np

from lanewise.trace import containers
from lanewise.trace.arrays import call_on_arrays
from lanewise.trace.proxy import ARITHMETIC, COMPARISONS, IN_PLACE, is_proxy
from lanewise.trace.sources import CONTAINERS
from lanewise.trace.state import Trace
from lanewise.trace.values import class_attribute, is_immutable, python_method
from lanewise.trace.varying import Varying, pinned

_PLAIN = {int, float, bool, str, type(None)}
_SEQUENCES = (tuple, frozenset, *CONTAINERS)
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}

# For each operator: its in-place method if it has one, its method, and the reflected method.
_NAMES: dict[Any, tuple[str | None, str, str]] = {divmod: (None, "__divmod__", "__rdivmod__")}
for _name in ARITHMETIC:
    _NAMES[getattr(operator, f"__{_name}__")] = None, f"__{_name}__", f"__r{_name}__"
    _NAMES[getattr(operator, f"__i{_name}__")] = f"__i{_name}__", f"__{_name}__", f"__r{_name}__"
for _name in COMPARISONS:
    _NAMES[getattr(operator, _name)] = None, f"__{_name}__", f"__{_MIRRORED[_name]}__"
BINARY = tuple(_NAMES)


def binary(trace: Trace, function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    if type(a) in _PLAIN and type(b) in _PLAIN:
        return function(a, b)
    a, b = trace.sources.adopt(a), trace.sources.adopt(b)
    if trace.array_lists and function not in (operator.eq, operator.ne):
        a, b = (trace.as_array(x) for x in (a, b))
    in_place, own, reflected = _NAMES[function]
    tries = [(a, in_place, b), (a, own, b), (b, reflected, a)]
    if type(b) is not type(a) and issubclass(type(b), type(a)) and python_method(b, reflected):
        tries = [tries[0], tries[2], tries[1]]
    has_declined = False
    for owner, name, other in tries:
        if name is None:
            continue
        if is_proxy(owner) or type(owner) is Varying:
            if owner is a and _defers_to(a, b, reflected):
                continue
            break
        if found := python_method(owner, name):
            if (result := trace.call(found, owner, other)) is not NotImplemented:
                return result
            has_declined = True
        elif name == "__ne__" and python_method(owner, "__eq__"):
            if (
                result := trace.call(python_method(owner, "__eq__"), owner, other)
            ) is not NotImplemented:
                return not containers.truth(trace, result)
            has_declined = True
        elif isinstance(owner, CONTAINERS) and name == in_place and hasattr(owner, name):
            containers.call_method(trace, class_attribute(type(owner), name), owner, (other,), {})
            return owner
        elif (
            owner is a
            and isinstance(owner, np.generic)
            and not _defers_to(a, b, reflected)
            and not python_method(b, reflected)
        ):
            break
    if is_proxy(a) or is_proxy(b):
        if (type(a) in (list, tuple, str) and _is_integer_scalar(b)) or (
            type(b) in (list, tuple, str) and _is_integer_scalar(a)
        ):
            return binary(
                trace, function, *(pinned(trace.call(int, x)) if is_proxy(x) else x for x in (a, b))
            )
        return call_on_arrays(
            trace, function if is_proxy(a) else IN_PLACE.get(function, function), (a, b), {}
        )
    if has_declined and own in ("__eq__", "__ne__"):
        return is_(trace, a, b) is (own == "__eq__")
    if isinstance(a, _SEQUENCES) or isinstance(b, _SEQUENCES):
        if isinstance(a, str | bytes):
            return trace.effects.call(function, (a, b), {})
        is_comparison = own[2:-2] in COMPARISONS
        expose = (
            containers.comparable
            if is_comparison
            else lambda trace, x: trace.sources.contents(pinned(x))
        )
        return IN_PLACE.get(function, function)(expose(trace, a), expose(trace, b))
    if all(is_immutable(x) or type(x) is Varying for x in (a, b)):
        return (
            trace.effects.call(function, (a, b), {})
            if Varying in (type(a), type(b))
            else function(a, b)
        )
    if own in ("__eq__", "__ne__") and all(
        class_attribute(type(x), "__eq__") is vars(object)["__eq__"] or is_immutable(x)
        for x in (a, b)
    ):
        return is_(trace, a, b) is (own == "__eq__")
    if trace.sources.held(a) or trace.sources.held(b):
        return trace.effects.call(function, (a, b), {}, is_logged=True)
    return function(pinned(a), pinned(b))


def _is_integer_scalar(x: Any) -> bool:
    return is_proxy(x) and issubclass(x.kind, np.integer)


def _defers_to(array: Any, other: Any, reflected: str) -> bool:
    """Whether a number or an array leaves an operator to the class on its right."""
    if is_proxy(other) or type(other) is Varying or not python_method(other, reflected):
        return False
    kind = array.kind if is_proxy(array) else array.__class__
    if not issubclass(kind, np.ndarray | np.generic):
        return True
    priority = class_attribute(type(other), "__array_priority__", -1)
    return class_attribute(type(other), "__array_ufunc__", 0) is None or (
        isinstance(priority, int | float) and priority > 0
    )


def unary(trace: Trace, function: Callable[..., Any], name: str, value: Any, *rest: Any) -> Any:
    """`function(value, ...)`, for a function that calls the special method `name`."""
    if trace.array_lists and name in ("__neg__", "__pos__", "__abs__", "__invert__"):
        value = trace.as_array(value)
    if is_proxy(value := trace.sources.adopt(value)):
        return call_on_arrays(trace, function, (value, *rest), {})
    if type(value) is not Varying and (found := python_method(value, name)):
        return trace.call(found, value, *rest)
    return trace.effects.call(function, (value, *rest), {})


def is_(trace: Trace, a: Any, b: Any) -> bool:
    if a is None or b is None:
        return a is b
    a, b = trace.sources.adopt(a), trace.sources.adopt(b)
    if a is b and type(a) is Varying:
        return True
    if Varying in (type(a), type(b)):
        if a.__class__ is not b.__class__:
            return False
        for x in (a, b):
            trace.sources.pin_identity(x)
        return bool(trace.effects.call(operator.is_, (a, b), {}))
    if type(a) is type(b) and is_immutable(a):
        trace.sources.pin_identity(a)
        trace.sources.pin_identity(b)
    elif a is not b and (first := trace.sources.origin(a)) and (second := trace.sources.origin(b)):
        if type(first.value) is type(second.value):
            trace.tape.guard_value(trace.tape.ask(operator.is_, first, second))
    elif is_proxy(a) is not is_proxy(b) and np.bool_ in (type(a), type(b)):
        return (
            a.kind is np.bool_ and containers.truth(trace, a) == b
            if is_proxy(a)
            else is_(trace, b, a)
        )
    return a is b


def contains(trace: Trace, container: Any, item: Any) -> Any:
    if is_proxy(container := trace.sources.adopt(container)):
        return containers.truth(
            trace, call_on_arrays(trace, operator.contains, (container, item), {})
        )
    if found := python_method(container, "__contains__"):
        return containers.truth(trace, trace.call(found, container, item))
    if isinstance(container, CONTAINERS):
        return containers.call_method(
            trace, class_attribute(type(container), "__contains__"), container, (item,), {}
        )
    if trace.sources.held(container) and hasattr(container, "__contains__"):
        return trace.effects.call(operator.contains, (container, item), {}, is_logged=True)
    own = (
        container
        if hasattr(container, "__contains__")
        else list(containers.iterable(trace, container))
    )
    return containers.comparable(trace, item) in containers.comparable(trace, own)


def subscript(trace: Trace, function: Callable[..., Any], owner: Any, key: Any, *value: Any) -> Any:
    """`function` is `getitem`, `setitem` or `delitem`."""
    if type(owner) in (tuple, str) and type(key) is int:
        return function(owner, key, *value)
    name = f"__{function.__name__}__"
    if type(key) is tuple or is_proxy(key):
        owner = trace.as_array(owner)
    if is_proxy(owner := trace.sources.adopt(owner)):
        return call_on_arrays(trace, function, (owner, key, *value), {})
    if (
        type(owner) is not Varying
        and (found := python_method(owner, name))
        and not is_immutable(owner)
    ):
        return trace.call(found, owner, key, *value)
    if issubclass(type(owner), (tuple, *CONTAINERS)) and hasattr(owner, name):
        if is_proxy(key) and not isinstance(owner, dict):
            key = pinned(trace.call(operator.index, key))
        if type(key) is slice and value:
            value = (list(containers.iterable(trace, value[0])),)
        return containers.call_method(
            trace, class_attribute(type(owner), name), owner, (key, *value), {}
        )
    is_own_view = type(owner) is MappingProxyType and not trace.sources.held(owner)
    if isinstance(owner, type) or is_own_view:
        return function(owner, key, *value)
    if type(owner).__module__.startswith("numpy") and is_immutable(owner):
        return call_on_arrays(trace, function, (owner, key, *value), {})
    return trace.effects.call(
        function, (owner, key, *value), {}, is_logged=bool(trace.sources.held(owner))
    )
