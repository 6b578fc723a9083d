"""Which of its arguments a library's function writes to."""

from __future__ import annotations

import inspect
import operator
from functools import lru_cache
from types import MethodDescriptorType, WrapperDescriptorType
from typing import Any

import numpy as np

from lanewise.trace.proxy import IN_PLACE, Method, Proxy, is_proxy
from lanewise.trace.state import Arguments, Keywords
from lanewise.trace.tree import leaves

_WRITE_TO_THE_FIRST = {operator.setitem, operator.delitem, setattr, delattr, next, *IN_PLACE}
_WRITE_TO_THE_FIRST |= {
    np.copyto,
    np.fill_diagonal,
    np.place,
    np.put,
    np.put_along_axis,
    np.putmask,
}
_MUTATING_METHODS = {"at", "fill", "partition", "put", "resize", "setfield", "setflags", "sort"}
_MUTATING_METHODS |= {"append", "clear", "extend", "insert", "pop", "remove", "reverse", "update"}
_MUTATING_METHODS |= {"popitem", "setdefault"}
_MUTATING_METHODS |= {"__setitem__", "__delitem__", "__setstate__", "__next__", "__setattr__"}
_MUTATING_METHODS |= {f"__{function.__name__}__" for function in IN_PLACE}
_METHODS = (Method, MethodDescriptorType, WrapperDescriptorType)
_DESTINATIONS = ("out", "output", "distances", "indices")


def written_by(function: Any, args: Arguments, kwargs: Keywords) -> list[Proxy]:
    name = str(getattr(function, "__name__", ""))
    owner = getattr(function, "__self__", None)
    is_method = type(function) in _METHODS or type(owner) is np.ufunc
    is_in_place = name.endswith("_") and not name.endswith("__")  # As PyTorch names them.
    if type(function) is np.ufunc:
        return _proxies((args[function.nin :], kwargs.get("out")))
    named = dict(
        zip(
            _parameters(getattr(np, name, None) if type(function) is Method else function),
            args,
            strict=False,
        )
    )
    named |= kwargs
    first = next(iter(args or kwargs.values()), None)
    written = [
        named.get(key) for key in _DESTINATIONS[: 4 if "distances" in _parameters(function) else 2]
    ]
    if (
        _is_listed(function)
        or (is_method and name in _MUTATING_METHODS)
        or is_in_place
        or named.get("inplace") is True
        or (function is np.nan_to_num and not named.get("copy", True))
        or (name == "byteswap" and args[1:] == (True,))
    ):
        written.append(first if is_proxy(first) else None)
    if any(key.startswith("overwrite") and value is True for key, value in named.items()):
        written += named.values()
    return _proxies(written)


def _is_listed(function: Any) -> bool:
    return (
        type(function).__hash__ is not None
        and not is_proxy(function)
        and function in _WRITE_TO_THE_FIRST
    )


def _proxies(values: Any) -> list[Proxy]:
    return [x for x in leaves(values) if is_proxy(x)]


@lru_cache(maxsize=1024)
def _parameters(function: Any) -> tuple[str, ...]:
    """Those that may be given by position."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # Some compiled functions do not say.
        return ()
    return tuple(p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD)
