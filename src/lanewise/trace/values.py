"""Which values can never change, and when two of them are the same."""

from __future__ import annotations

import datetime
import struct
import types
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from lanewise.runtime.entries.interpreter import MISSING
from lanewise.types.element import ElementType

Answer = TypeVar("Answer")

_IMMUTABLE_TYPE = 1 << 8

# Exact types: an instance of a subclass can have attributes, and methods that read anything.
NUMBERS = {int, float, complex}
NUMBERS |= {t for t in np.sctypeDict.values() if issubclass(t, np.number | np.bool_)}
COMPARED_BY_VALUE = {str, bytes, range, np.str_, np.bytes_, np.datetime64, np.timedelta64}
COMPARED_BY_VALUE |= {datetime.date, datetime.timedelta, types.UnionType}
COMPARED_BY_IDENTITY = {
    *(bool, type(None), type(...), type(NotImplemented), object, ElementType, types.CodeType),
    *(types.MethodDescriptorType, types.WrapperDescriptorType, types.ClassMethodDescriptorType),
    *(np.ufunc, type(np.where), np.finfo, np.iinfo, types.GenericAlias, type(MISSING)),
    *map(type, (vars(np)["_NoValue"], np.r_, np.c_, np.s_, np.mgrid, np.ogrid)),
}


def cached_by_type(function: Callable[[type], Answer]) -> Callable[[type], Answer]:
    """`lru_cache`, whose own annotations do not know that a class is hashable."""
    return lru_cache(maxsize=1024)(function)


def is_number(value: Any) -> bool:
    kind = type(value)
    return kind in NUMBERS or (kind.__module__ == "ml_dtypes" and issubclass(kind, np.generic))


def is_singleton(value: Any) -> bool:
    """Whether only the object itself is the same. What it holds is guarded when it is read."""
    if type(value) is types.BuiltinFunctionType:
        return value.__self__ is None or is_singleton(value.__self__)
    return _has_singletons(type(value))


@cached_by_type
def _has_singletons(kind: type) -> bool:
    is_stateless = kind.__name__ == "__array_namespace_info__"  # Of the array API standard.
    return is_stateless or kind in COMPARED_BY_IDENTITY or issubclass(kind, type | types.ModuleType)


def is_immutable(value: Any) -> bool:
    kind = type(value)
    if kind in COMPARED_BY_VALUE or is_number(value) or is_singleton(value):
        return True
    if kind in (tuple, frozenset):
        return all(map(is_immutable, value))
    if kind is slice:
        return is_immutable((value.start, value.stop, value.step))
    return issubclass(kind, np.dtype)


def is_same(a: Any, b: Any) -> bool:
    """For an immutable b. Equal values may differ: 0.0 and -0.0, 1 and True, an hour and 60 min."""
    kind = type(b)
    if a is b or type(a) is not kind or is_singleton(b):
        return a is b
    if kind in (float, complex):
        return struct.pack("dd", a.real, a.imag) == struct.pack("dd", b.real, b.imag)
    if issubclass(kind, np.generic):
        return bool(a.dtype == b.dtype and a.tobytes() == b.tobytes())
    if kind is tuple:
        return len(a) == len(b) and all(map(is_same, a, b))
    if kind in (slice, range):
        return is_same((a.start, a.stop, a.step), (b.start, b.stop, b.step))
    return is_same(tuple(a), tuple(b)) if kind is frozenset else bool(a == b)


def class_attribute(kind: type, name: str, default: Any = None, after: type | None = None) -> Any:
    """What `kind`'s classes define under `name`, with no descriptor run."""
    bases = kind.__mro__
    for base in bases[bases.index(after) + 1 :] if after else bases:
        if name in vars(base):
            return vars(base)[name]
    return default


def is_mutable_class(kind: type) -> bool:
    """Whether its attributes can be set, as those of a class that is written in Python can."""
    return not kind.__flags__ & _IMMUTABLE_TYPE


def python_method(value: Any, name: str) -> Any:
    """The special method of `value`'s class, if it is written in Python."""
    found = class_attribute(type(value), name)
    return found if type(found) is types.FunctionType else None
