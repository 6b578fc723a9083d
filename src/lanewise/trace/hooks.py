"""What a twin calls in place of each instruction. Outside a trace, each does what Python would."""

from __future__ import annotations

import builtins
import operator
import sys
from collections.abc import Callable
from functools import partial
from types import CellType
from typing import Any

from lanewise.runtime.entries.interpreter import MISSING
from lanewise.trace import attributes, calls, containers, operators
from lanewise.trace.intrinsics import class_of
from lanewise.trace.modes import SWITCHES
from lanewise.trace.proxy import is_proxy, real, traced
from lanewise.trace.state import ACTIVE, untraced
from lanewise.trace.tape import constant
from lanewise.trace.values import class_attribute, python_method

_MATCHES_ITSELF = 1 << 22


def prepare_call(items: tuple[Any, ...], names: tuple[str, ...]) -> Callable[[], Any]:
    """`items` are the callee and the arguments, after `operator.call` unless it is a method."""
    first, end = items[0] is operator.call, len(items) - len(names)
    return _prepared(
        items[first], items[first + 1 : end], dict(zip(names, items[end:], strict=True))
    )


def prepare_named_call(items: tuple[Any, ...]) -> Callable[[], Any]:
    return prepare_call(items[:-1], items[-1])


def prepare_starred_call(items: tuple[Any, ...]) -> Callable[[], Any]:
    _, function, args, *kwargs = items
    return _prepared(function, tuple(iterable(args)), dict(mapping(kwargs[0])) if kwargs else {})


def _prepared(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Callable[[], Any]:
    if trace := ACTIVE.get():
        return calls.resolve(trace, function, args, kwargs)
    return partial(
        function, *map(real, args), **{name: real(value) for name, value in kwargs.items()}
    )


def load_global(name: str) -> Any:
    frame = sys._getframe(1)
    if trace := ACTIVE.get():
        return attributes.read_global(trace, frame.f_globals, frame.f_builtins, name)
    if (value := frame.f_globals.get(name, frame.f_builtins.get(name, MISSING))) is MISSING:
        raise NameError(f"name {name!r} is not defined", name=name)
    return value


def store_global(value: Any, name: str) -> None:
    namespace = sys._getframe(1).f_globals
    if trace := ACTIVE.get():
        trace.assignments.add(dict.__setitem__, constant(namespace), name, value=value)
    else:
        namespace[name] = value


def load_cell(cell: CellType, name: str) -> Any:
    trace = ACTIVE.get()
    if trace and trace.sources.has_cell(cell):
        value = trace.sources.attribute(trace.sources.cell(cell), "cell_contents")
    else:
        value = MISSING if _is_empty(cell) else cell.cell_contents
    if value is MISSING:
        raise NameError(f"cannot access free variable {name!r}, which has no value", name=name)
    return value if trace else real(value)


def _is_empty(cell: CellType) -> bool:
    try:
        _ = cell.cell_contents
    except ValueError:
        return True
    return False


def store_cell(value: Any, cell: CellType) -> None:
    trace = ACTIVE.get()
    if trace and trace.sources.has_cell(cell):
        trace.assignments.add(setattr, trace.sources.cell(cell), "cell_contents", value=value)
    else:
        (cell.cell_contents,) = attributes.stored_in(trace, cell, value) if trace else (value,)


def load_attribute(owner: Any, name: str) -> Any:
    trace = ACTIVE.get()
    if not trace:
        return getattr(real(owner), name)
    if trace.array_lists and not hasattr(owner, name):
        owner = trace.as_array(owner)
    return attributes.read(trace, owner, name)


def load_super_attribute(maker: Any, kind: type, owner: Any, name: str) -> Any:
    return load_attribute(maker(kind, owner), name)


def store_attribute(value: Any, owner: Any, name: str) -> None:
    traced(setattr, owner, name, value)


def binary(a: Any, b: Any, function: Callable[[Any, Any], Any]) -> Any:
    trace = ACTIVE.get()
    return operators.binary(trace, function, a, b) if trace else function(a, b)


def apply(*operands: Any) -> Any:
    """The last is the function."""
    trace = ACTIVE.get()
    return trace.call(operands[-1], *operands[:-1]) if trace else operands[-1](*operands[:-1])


def store_item(value: Any, owner: Any, key: Any) -> None:
    apply(owner, key, value, operator.setitem)


def is_in(item: Any, container: Any, is_negated: bool) -> bool:
    return bool(apply(container, item, operator.contains)) is not is_negated


def truth(value: Any) -> Any:
    if value is True or value is False:
        return value
    trace = ACTIVE.get()
    return containers.truth(trace, value) if trace else bool(value)


def iterable(value: Any) -> Any:
    trace = ACTIVE.get()
    return containers.iterable(trace, value) if trace else value


def mapping(value: Any) -> Any:
    trace = ACTIVE.get()
    return containers.mapping(trace, value) if trace else value


def formatted(value: Any, spec: str, convert: Any) -> Any:
    return apply(apply(value, convert) if convert else value, spec, format)


def special_method(manager: Any, name: str) -> Callable[..., Any]:
    """`__enter__` or `__exit__`, bound."""
    trace = ACTIVE.get()
    kind = class_of(trace, manager) if trace else type(manager)
    if class_attribute(kind, name) is None:
        raise TypeError(f"{kind.__name__!r} object does not support the context manager protocol")
    if not trace or kind in SWITCHES:
        if trace:
            trace.modes.watch(SWITCHES[kind])
        bound: Callable[..., Any] = getattr(manager, name)
        return bound
    if is_proxy(manager) or not python_method(manager, name):
        trace.tape.discard(f"it enters a {kind.__name__}, which a later run might never leave")
    return partial(traced, attributes.read(trace, manager, name))


def enter(manager: Any) -> tuple[Any, Any]:
    leave = special_method(manager, "__exit__")
    return special_method(manager, "__enter__")(), leave


def import_name(level: int, names: Any, name: str) -> Any:
    return untraced(builtins.__import__, name, sys._getframe(1).f_globals, None, names, level)


def import_from(module: Any, name: str) -> Any:
    try:
        return load_attribute(module, name)
    except AttributeError:
        if submodule := sys.modules.get(f"{module.__name__}.{name}"):
            return submodule
        raise ImportError(f"cannot import name {name!r} from {module.__name__!r}") from None


def match_class(subject: Any, kind: Any, names: tuple[str, ...], positional: int) -> Any:
    """The attributes that a class pattern asks for, or None."""
    if not apply(subject, kind, isinstance):
        return None
    declared = getattr(kind, "__match_args__", None)
    if declared is None and positional == 1 and kind.__flags__ & _MATCHES_ITSELF:
        found = [subject]
    elif positional > len(declared or ()):
        raise TypeError(f"{kind.__name__}() accepts {len(declared or ())} positional sub-patterns")
    else:
        found, names = [], (*(declared or ())[:positional], *names)
    found += [apply(subject, name, MISSING, getattr) for name in names]
    return None if any(value is MISSING for value in found) else tuple(found)


def unknown_instruction(name: str) -> None:
    if trace := ACTIVE.get():
        trace.tape.discard(f"it has an instruction that is not traced, {name}")
        trace.assignments.flush()
