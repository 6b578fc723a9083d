"""What every stand-in has in common: it hands each operation on to the trace."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cache
from types import MethodType
from typing import TYPE_CHECKING, Any

import numpy as np

from lanewise.graph.expr import Expr
from lanewise.runtime.entries.interpreter import MISSING
from lanewise.trace.state import ACTIVE, Arguments, Keywords, Trace
from lanewise.trace.tape import Held
from lanewise.trace.tree import map_leaves

if TYPE_CHECKING:
    from lanewise.trace.memory import Storage

ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"]
ARITHMETIC += ["and", "or", "xor", "lshift", "rshift"]
COMPARISONS = ["lt", "le", "gt", "ge", "eq", "ne"]
IN_PLACE = {getattr(operator, f"__i{n}__"): getattr(operator, f"__{n}__") for n in ARITHMETIC}
"""The plain operator for each that works in place."""


class Need(Enum):
    """What a library call needs of an array."""

    VALUES = "any array with its values"
    MEMORY = "its own memory, which a result may share"


class Dialect(ABC):
    """How operations apply to one family of stand-ins. Among several, the highest priority's do."""

    priority = 0

    @abstractmethod
    def apply(self, trace: Trace, function: Any, args: Arguments, kwargs: Keywords) -> Any:
        """`function` is a library's, an operator, a `Method`, an `Attribute`, or one of ours."""


@dataclass(frozen=True)
class Method:
    """Calls the method of this name on its first argument."""

    __name__: str

    def __call__(self, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        if issubclass(type(owner), Operators):  # Code that is not traced has called it.
            return traced(self, owner, *args, **kwargs)
        return getattr(owner, self.__name__)(*args, **kwargs)


@dataclass(frozen=True)
class Attribute:
    """Reads the attribute of this name, or gives MISSING."""

    __name__: str

    def __call__(self, owner: Any) -> Any:
        return getattr(owner, self.__name__, MISSING)


method, attribute = cache(Method), cache(Attribute)


class Operators:
    """Python's and NumPy's protocols, for code that runs without the tracer's hooks."""

    __slots__ = ()

    def real_value(self) -> Any:
        """Outside the trace, which a closure or a generator may have carried it to."""
        raise NotImplementedError

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return traced(getattr, self, name)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        if trace := ACTIVE.get():
            trace.effects.escaping_call(np.asarray, (self,), {})
        return np.array(self.real_value(), dtype, copy=copy)

    def __array_ufunc__(self, ufunc: Any, name: str, *args: Any, **kwargs: Any) -> Any:
        return traced(ufunc if name == "__call__" else getattr(ufunc, name), *args, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return traced(function, *args, **kwargs)


def traced(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if trace := ACTIVE.get():
        return trace.call(function, *args, **kwargs)
    args, kwargs = map_leaves(real, (args, kwargs))
    return function(*args, **kwargs)


def real(value: Any) -> Any:
    return value.real_value() if issubclass(type(value), Operators) else value


def _forward(function: Callable[..., Any]) -> Callable[..., Any]:
    def forward(self: Any, *others: Any) -> Any:
        return NotImplemented if Expr in map(type, others) else traced(function, self, *others)

    return forward


def _reflected(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, other: traced(function, other, self)


def _exact(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a method that must give one of Python's own types."""

    def convert(self: Any, *others: Any) -> Any:
        result = traced(function, self, *others)
        return result.pinned() if hasattr(type(result), "pinned") else result

    return convert


def _define(cls: type, make: Callable[[Any], Any], **functions: Callable[..., Any]) -> None:
    for name, function in functions.items():
        setattr(cls, f"__{name}__", make(function))


def _operators(names: Sequence[str], prefix: str = "") -> dict[str, Any]:
    return {prefix + name: getattr(operator, f"__{name}__") for name in names}


_define(Operators, _forward, **_operators([*ARITHMETIC, *COMPARISONS, "neg", "pos", "invert"]))
_define(Operators, _forward, abs=abs, divmod=divmod, round=round)
_define(Operators, _reflected, **_operators(ARITHMETIC, "r"), rdivmod=divmod)
_define(Operators, _exact, bool=bool, int=int, float=float, complex=complex, index=operator.index)
_define(Operators, _exact, format=format, str=str, hash=hash)


class Proxy(Operators):
    """Stands for an array, or for another object that only its library understands."""

    __slots__ = ("__weakref__",)

    @property
    def dialect(self) -> Dialect:
        raise NotImplementedError

    @property
    def kind(self) -> type:
        """The real object's class."""
        raise NotImplementedError

    @property
    def storages(self) -> Sequence[Storage]:
        """The memory that it is, or holds."""
        raise NotImplementedError

    @property
    def is_constant(self) -> bool:
        return all(storage.is_constant for storage in self.storages)

    def realise(self, trace: Trace, need: Need) -> Held:
        """The real object, computed now if it has not been."""
        raise NotImplementedError

    def parts(self, trace: Trace) -> Sequence[Any]:
        """The `StandIn`s that the real object is made from."""
        return ()

    def with_data(self, trace: Trace, data: Any) -> Proxy:
        """A container like this one, with `data` in place of its first part."""
        raise NotImplementedError

    def is_instance(self, trace: Trace, kind: Any) -> bool:
        is_tensor_type = type(kind).__name__ == "tensortype"  # As `torch.FloatTensor` is.
        if is_tensor_type or getattr(kind, "_is_protocol", False):
            return bool(trace.effects.call(isinstance, (self, kind), {}, is_ours=True))
        return issubclass(self.kind, kind)

    def read(self, trace: Trace, name: str) -> Any:
        """The attribute `name`."""
        found = getattr(self.kind, name, None)
        if callable(found) and not isinstance(found, type):
            return MethodType(method(name), self)
        if (value := self.dialect.apply(trace, attribute(name), (self,), {})) is MISSING:
            raise AttributeError(f"{self.kind.__name__!r} object has no attribute {name!r}")
        return value

    def items(self, trace: Trace) -> Iterator[Any]:
        """What iterating over it gives."""
        items: Iterator[Any] = iter(self.dialect.apply(trace, list, (self,), {}))
        return items

    def __repr__(self) -> str:
        return f"<traced {self.kind.__name__}>"


_define(Proxy, _forward, **_operators([*(f"i{name}" for name in ARITHMETIC), "getitem", "setitem"]))
_define(Proxy, _forward, iter=iter)
_define(Proxy, _exact, len=len, contains=operator.contains)


def is_proxy(value: Any) -> bool:
    return issubclass(type(value), Proxy)
