"""What a function reads besides its arguments, so that its trace never goes stale.

A function that reads only immutable values and pure functions is *pure*: its trace holds while
those bindings do. Any other function is traced again on each call.
"""

from __future__ import annotations

import builtins
import dis
import math
from collections.abc import Callable
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from lanewise.types.element import ElementType

Guard = tuple[Callable[[], Any], Any]
"""A way to read a binding, and the object that it must still give."""

_IMMUTABLE = (int, float, str, bytes, type(None), np.number, np.bool_, np.dtype, ElementType)
_BUILTINS = (
    "abs all any bool dict divmod enumerate float int isinstance len list max min pow range "
    "reversed round slice sorted str sum tuple zip "
    "AssertionError NotImplementedError RuntimeError TypeError ValueError"
)
_NUMPY_FUNCTIONS = "dtype errstate finfo iinfo"
_PURE_IDS = {
    *(id(getattr(builtins, name)) for name in _BUILTINS.split()),
    *(id(getattr(np, name)) for name in _NUMPY_FUNCTIONS.split()),
    *map(id, vars(math).values()),
}
_EFFECTS = {"STORE_GLOBAL", "DELETE_GLOBAL", "STORE_ATTR", "IMPORT_NAME", "LOAD_BUILD_CLASS"}
_MISSING = object()


def declare_pure(*functions: Any) -> None:
    """Promise that these long-lived functions depend on their arguments alone."""
    _PURE_IDS.update(map(id, functions))


def is_immutable(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(is_immutable, value))
    if isinstance(value, type):
        return issubclass(value, np.generic) or value in (bool, int, float)
    kind = type(value)
    return issubclass(kind, _IMMUTABLE) or (kind.__module__, kind.__name__) == ("torch", "dtype")


class Dependencies:
    """The bindings that `function` reads, with those of the functions that it calls."""

    def __init__(self, function: Any) -> None:
        self.is_pure = True
        self.guards: list[Guard] = []
        self.literals: dict[int, Any] = {}  # The numbers written in the code, by `id`.
        self._seen: set[int] = set()
        self._pending = [function]
        while self._pending:
            self._visit(self._pending.pop())

    def hold(self) -> bool:
        try:
            return all(read() is expected for read, expected in self.guards)
        except ValueError:  # A closure variable was deleted.
            return False

    def _visit(self, value: Any) -> None:
        if id(value) in self._seen or id(value) in _PURE_IDS or isinstance(value, np.ufunc | type(np.where)):
            return
        self._seen.add(id(value))
        if isinstance(value, tuple):
            self._pending += value
        elif isinstance(value, FunctionType):
            self._visit_function(value)
        elif hasattr(type(value), "traced_function"):
            self._pending.append(value.traced_function)
        elif not is_immutable(value):
            self.is_pure = False

    def _visit_function(self, function: FunctionType) -> None:
        if function.__globals__.get("__name__", "").partition(".")[0] in ("numpy", "torch"):
            self.is_pure = False
            return
        self._watch(partial(getattr, function, "__code__"))
        if function.__defaults__:
            self._pending.append(self._watch(partial(getattr, function, "__defaults__")))
        for namespace in (function.__kwdefaults__ or {}, vars(function)):
            self._pending += [self._watch(partial(namespace.get, name)) for name in namespace]
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        self._visit_code(function.__code__, function, cells)

    def _visit_code(self, code: CodeType, function: FunctionType, cells: dict[str, Any]) -> None:
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                inherited = {name: cells[name] for name in constant.co_freevars if name in cells}
                self._visit_code(constant, function, inherited)
        # `loaded` is the end of a chain such as `np.linalg.norm`, while the chain goes on.
        loaded: Any = _MISSING
        for instruction in dis.get_instructions(code):
            kind, name = instruction.opname, instruction.argval
            if kind == "EXTENDED_ARG":
                continue
            if kind in ("LOAD_ATTR", "LOAD_METHOD") and isinstance(loaded, ModuleType):
                loaded = self._watch(partial(getattr, loaded, name, None))
                continue
            if loaded is not _MISSING:
                self._pending.append(loaded)
                loaded = _MISSING
            if kind == "LOAD_GLOBAL":
                loaded = self._watch(partial(function.__globals__.get, name, _MISSING))
                if loaded is _MISSING:
                    loaded = getattr(builtins, name, None)
            elif kind == "LOAD_DEREF" and name in cells:
                loaded = self._watch(partial(getattr, cells[name], "cell_contents"))
            elif kind in _EFFECTS or (kind == "STORE_DEREF" and name in cells):
                self.is_pure = False
            elif kind in ("LOAD_CONST", "LOAD_SMALL_INT"):
                self.literals[id(name)] = name

    def _watch(self, read: Callable[[], Any]) -> Any:
        try:
            value = read()
        except ValueError:  # A closure variable that is not set yet.
            self.is_pure = False
            return None
        if not any(value is expected and _same(read, other) for other, expected in self.guards):
            self.guards.append((read, value))
        return value


def _same(a: Any, b: Any) -> bool:
    """Whether two partials read the same binding."""
    return bool(a.func == b.func) and all(x is y for x, y in zip(a.args, b.args, strict=False))
