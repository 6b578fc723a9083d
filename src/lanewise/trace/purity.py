"""Which values can never change, and which functions depend on their arguments alone."""

from __future__ import annotations

import builtins
import functools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from lanewise.types.element import BY_DTYPE, ElementType, element_type

Answer = TypeVar("Answer")


@dataclass(frozen=True, slots=True)
class Constant:
    """A value that its maker will not change, and that a kernel takes whole."""

    value: Any


# Exact types: an instance of a subclass can have attributes, and methods that read anything.
_IMMUTABLE = {bool, int, float, str, bytes, range, type(None), type(...), ElementType, Constant}
_IMMUTABLE |= {dtype.type for dtype in BY_DTYPE} | {np.longlong, np.ulonglong}
_NAMED_TUPLE_MEMBERS = {"_asdict", "_field_defaults", "_fields", "_make", "_replace"}

_PURE_NAMES = {
    builtins: "abs all any callable dict divmod enumerate filter isinstance iter len list map max "
    "min next pow range reversed round slice sorted str sum tuple zip "
    "AssertionError NotImplementedError RuntimeError TypeError ValueError",
    functools: "reduce",
    operator: "add sub mul truediv floordiv mod pow neg and_ or_ xor lt le gt ge eq ne index",
    np: "dtype errstate finfo iinfo isscalar issubdtype ndarray promote_types",
}
_PURE_IDS = {
    *(id(getattr(module, name)) for module, text in _PURE_NAMES.items() for name in text.split()),
    *map(id, vars(math).values()),
    id(element_type),
}


def cached_by_type(function: Callable[[type], Answer]) -> Callable[[type], Answer]:
    """`lru_cache`, whose own annotations do not know that a class is hashable."""
    return lru_cache(maxsize=1024)(function)


def declare_pure(*functions: Any) -> None:
    """Promise that these long-lived functions depend on their arguments alone."""
    _PURE_IDS.update(map(id, functions))


def is_pure_function(value: Any) -> bool:
    if type(value) is np.ufunc:
        # One made by `np.frompyfunc` has only an object loop, which runs Python code.
        return not all("O" in loop for loop in value.types)
    if type(value) is type(np.where):  # NumPy's functions of arrays, of which a few write files.
        return not value.__name__.startswith("save")
    return id(value) in _PURE_IDS


def is_immutable(value: Any) -> bool:
    kind = type(value)
    if kind in _IMMUTABLE or isinstance(value, np.dtype):
        return True
    if is_plain_tuple(kind):
        return all(map(is_immutable, value))
    if isinstance(value, type):
        return value in (bool, int, float) or issubclass(value, np.generic)
    return (kind.__module__, kind.__name__) in (("torch", "dtype"), ("torch", "device"))


@cached_by_type
def is_plain_tuple(kind: type) -> bool:
    """Whether an instance holds its items and no more, as a named tuple without methods does."""
    if kind is tuple:
        return True
    own = {name for name in vars(kind) if not name.startswith("__")} - _NAMED_TUPLE_MEMBERS
    return kind.__bases__ == (tuple,) and own == set(getattr(kind, "_fields", [None]))
