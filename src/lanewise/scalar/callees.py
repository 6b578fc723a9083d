"""What a function of numbers may call: Python functions, which are compiled, and libraries'."""

from __future__ import annotations

import inspect
import math
from collections.abc import Mapping
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

from lanewise.graph.expr import Expr
from lanewise.scalar import library, sequences, values
from lanewise.scalar.environment import Environment
from lanewise.scalar.errors import Refusal
from lanewise.scalar.terms import check_elementwise


class Shared:
    """Names, in a frame, a variable that an inner function reads."""


class Closure(NamedTuple):
    """A function to compile, which may have been defined within the one being compiled."""

    code: CodeType
    home: Any
    """A function with the same globals."""
    cells: tuple[CellType | Shared | tuple[Any], ...] = ()
    """A tuple holds the last value of a variable whose function has returned."""
    defaults: tuple[Any, ...] | None = None
    keyword_defaults: dict[str, Any] | None = None
    annotations: Any = None


class Bound(NamedTuple):
    """A method or a `partial`."""

    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Generator(NamedTuple):
    """A call that has not started. What consumes it says what to do with each item."""

    closure: Closure
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def to_compile(environment: Environment, callee: Any) -> Closure | Bound | None:
    """`callee` with its parts read, or None if it is a library's own function or a class."""
    source = callee if library.defines(callee) else environment.source_of(callee)

    def read(name: str) -> Any:
        if library.defines(source):
            return getattr(source, name)
        part = environment.attribute(source, name)
        if isinstance(part, Mapping):
            part = {key: environment.item(part, key) for key in environment.items(part)}
        return sequences.adopted(part)

    if type(source) is FunctionType:
        cells = source.__closure__ or ()
        return Closure(
            read("__code__"), source, cells, read("__defaults__"), read("__kwdefaults__")
        )
    if type(source) is MethodType:
        return Bound(read("__func__"), (read("__self__"),), {})
    if isinstance(source, partial):
        return Bound(read("func"), read("args"), read("keywords"))
    return None if source is None else Bound(source, (), {})


def bound_arguments(closure: Closure, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    """The value of each parameter."""
    code = closure.code
    if code.co_varnames[:1] == (".0",):  # A comprehension, whose parameter has no proper name.
        return {".0": args[0]}
    twin = FunctionType(code, {}, None, closure.defaults, tuple(CellType() for _ in closure.cells))
    twin.__kwdefaults__ = closure.keyword_defaults
    try:
        bound = inspect.signature(twin).bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(f"{code.co_name}: {error}") from None
    bound.apply_defaults()
    return bound.arguments


def library_result(environment: Environment, callee: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if callee is partial:
        return Bound(args[0], args[1:], kwargs)
    if isinstance(callee, type) and issubclass(callee, BaseException):
        return values.Deferred(partial(callee, **kwargs), args)
    if isinstance(callee, type) and issubclass(callee, tuple) and hasattr(callee, "_fields"):
        return callee(*args, **kwargs)
    if any(callee is each for each in vars(math).values()):
        if values.varies(args):
            raise Refusal(
                f"a function of numbers can call math.{callee.__name__} only on constants"
            )
        return callee(*args, **kwargs)
    named = {name: sequences.plain(value) for name, value in kwargs.items()}
    result = environment.call(callee, sequences.plain(args), named)
    given = {x.term for x in values.leaves((args, kwargs)) if type(x) is Expr and not x.ndim}
    check_elementwise([x.term for x in values.leaves(result) if type(x) is Expr], given)
    return sequences.adopted(result)
