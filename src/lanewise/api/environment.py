"""What a function of numbers reads and calls, by way of a trace, which guards it."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MethodType,
)
from typing import Any

import numpy as np

from lanewise.api.kernel import Builtin, Kernel
from lanewise.api.vectorize import Vectorized
from lanewise.graph.context import CURRENT, Unsupported
from lanewise.graph.expr import Expr
from lanewise.scalar import values
from lanewise.scalar.errors import Refusal
from lanewise.trace import attributes, containers, hooks, rewriting
from lanewise.trace.effects import name_of
from lanewise.trace.numpy import special
from lanewise.trace.numpy.table import SPELLINGS
from lanewise.trace.packages import is_librarys, is_stateful, is_trusted, is_within, module_of
from lanewise.trace.proxy import is_proxy
from lanewise.trace.sources import like_tuple
from lanewise.trace.spellings import as_expr
from lanewise.trace.stand_in import StandIn
from lanewise.trace.state import Trace
from lanewise.trace.values import python_method
from lanewise.trace.varying import Varying
from lanewise.types.element import element_type
from lanewise.types.promotion import PYTHON_TYPES

_WRAPPERS = (Kernel, Vectorized, type(functools.cache(len)))
_READING_METHODS = ("count", "get", "index", "items", "keys", "values")


class TracedEnvironment:
    """A `scalar.environment.Environment`."""

    def __init__(self, trace: Trace, *, pins_numbers: bool = False) -> None:
        self._trace, self._pins_numbers = trace, pins_numbers
        self._views: dict[int, MappingProxyType[Any, Any]] = {}
        self._dicts: dict[int, dict[Any, Any]] = {}

    def read_global(self, function: FunctionType, name: str) -> Any:
        namespaces = function.__globals__, function.__builtins__
        return self._held(attributes.read_global(self._trace, *namespaces, name))

    def read_cell(self, cell: CellType, name: str) -> Any:
        return self._held(hooks.load_cell(cell, name))

    def attribute(self, owner: Any, name: str) -> Any:
        with self._outside():
            return self._held(attributes.read(self._trace, self._real(owner), name))

    def item(self, owner: Any, key: Any) -> Any:
        if isinstance(owner, tuple) or type(owner) is dict:
            return owner[key]
        return self._result(operator.getitem, self._real(owner), key)

    def items(self, owner: Any) -> tuple[Any, ...]:
        if isinstance(owner, tuple) or type(owner) is dict:
            return tuple(owner)
        with self._outside():
            return tuple(map(self._held, containers.iterable(self._trace, self._real(owner))))

    def source_of(self, callee: Any) -> Callable[..., Any] | None:
        kind = callee.kind if is_proxy(callee) else type(callee)
        if kind is FunctionType:
            if is_trusted(module := module_of(callee)) or module.startswith("lanewise."):
                return None
            if self._trace.sources.held(callee) or not rewriting.is_twin(callee.__code__):
                self._trace.sources.enter_function(callee)
        source: Callable[..., Any] | None = None
        if kind in (FunctionType, MethodType) or issubclass(kind, functools.partial):
            source = callee
        elif kind in _WRAPPERS or is_within(kind.__module__, ("numba",)):
            source = self.attribute(callee, "__wrapped__")
        elif kind is np.vectorize and (held := self._trace.sources.origin(callee)):
            source = self._trace.sources.attribute(held, "pyfunc")
        elif python_method(callee, "__call__") and not (is_proxy(callee) or is_librarys(kind)):
            source = self.attribute(callee, "__call__")
        return source

    def call(self, callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not values.varies((args, kwargs)) and _is_pure(callee):
            return self._result(callee, *args, **kwargs)
        if translate := _translation(callee):
            try:
                return values.mapped(_as_numpy_gives, translate(*args, **kwargs))
            except Unsupported:
                pass
        name = name_of(callee.kind if is_proxy(callee) else callee).removeprefix("builtins.")
        raise Refusal(
            f"a function of numbers cannot call {name}" + " like this" * bool(translate),
            "It may call `math`, element-wise functions, and Python functions of numbers.",
        )

    def _result(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        with self._outside():
            return self._held(self._trace.call(function, *args, **kwargs))

    @contextmanager
    def _outside(self) -> Iterator[None]:
        token = CURRENT.set(self._trace)
        try:
            yield
        finally:
            CURRENT.reset(token)

    def _held(self, value: Any) -> Any:
        """What the compiler holds for what the trace gave."""
        if type(value) is Varying:
            if self._pins_numbers:
                return value.pinned()
            weak = PYTHON_TYPES.get(value.__class__)
            element = weak.element if weak else element_type(value.__class__)
            return Expr(self._trace.number(value, element), is_weak=bool(weak))
        if type(value) is CodeType:  # A function that a traced body has defined is a twin.
            return rewriting.original_of(value)
        if type(value) is StandIn:
            with self._outside():
                return as_expr(self._trace, value)
        if type(value) is dict and self._trace.sources.held(value):
            # The compiler looks into a dict by itself, which would leave no guard.
            view = self._views.setdefault(id(value), MappingProxyType(value))
            self._dicts[id(view)] = value
            return view
        if type(value) is dict:
            return {key: self._held(item) for key, item in value.items()}
        if isinstance(value, tuple):
            items = list(map(self._held, value))
            return value if all(map(operator.is_, items, value)) else like_tuple(type(value), items)
        return value

    def _real(self, owner: Any) -> Any:
        return self._dicts.get(id(owner), owner)


def _is_pure(callee: Any) -> bool:
    owner = callee.__self__ if type(callee) is BuiltinFunctionType else None
    if isinstance(owner, tuple | list | dict):
        return callee.__name__ in _READING_METHODS
    if type(owner) is str or type(callee) is Builtin:
        return True
    is_numerical = type(callee) is np.ufunc or is_within(module_of(callee), ("numpy", "scipy"))
    return is_numerical and not is_stateful(callee)


def _translation(callee: Any) -> Callable[..., Any] | None:
    if type(callee) is Builtin:
        return callee.definition
    if is_proxy(callee) or not isinstance(callee, Hashable):
        return None
    spelling = SPELLINGS.get(callee) or special.spelling(callee)
    return spelling.translate if spelling and not spelling.on_stand_ins else None


def _as_numpy_gives(result: Any) -> Any:
    """With its own type, even if its operands were Python's numbers."""
    return Expr(result.term) if type(result) is Expr else result
