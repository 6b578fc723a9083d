"""Calls of array functions: finding whose arrays they are on."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from lanewise.locking import load
from lanewise.trace.library import Library
from lanewise.trace.packages import adapter, module_of
from lanewise.trace.proxy import Dialect, Proxy, is_proxy
from lanewise.trace.state import Arguments, Keywords, Trace
from lanewise.trace.tree import leaves

_LONGEST_SEARCH = 1024


def call_on_arrays(trace: Trace, function: Any, args: Arguments, kwargs: Keywords) -> Any:
    """`function` is a library's, an operator, a `Method`, or one of ours."""
    args = tuple(map(trace.sources.adopt, args))
    dialects: list[Dialect] = [x.dialect for x in _proxies(trace, (*args, *kwargs.values()))]
    if module_of(function).partition(".")[0] == "torch":
        dialects.append(load("lanewise.interop.torch").dialect_of(trace, function, args, kwargs))
    dialects.append(trace.host)
    return max(dialects, key=lambda each: each.priority).apply(trace, function, args, kwargs)


def library_of(trace: Trace, tree: Any) -> Library:
    """The one that computes on the arrays in `tree`."""
    proxies = _proxies(trace, [x for x in leaves(tree) if is_proxy(x) or adapter(type(x))])
    libraries = [part.dialect for x in proxies for part in x.parts(trace)]
    found: Library = max([*libraries, trace.host], key=lambda each: each.priority)
    return found


def _proxies(trace: Trace, values: Any) -> Iterator[Proxy]:
    for value in values:
        if type(value) in (list, tuple):
            # A list from outside is read whole only if it starts with an array.
            if not trace.sources.held(value):
                yield from _proxies(trace, value[:_LONGEST_SEARCH])
            elif value and _is_array(value[0]):
                yield from _proxies(trace, trace.sources.contents(value))
        elif is_proxy(value := trace.sources.adopt(value)):
            yield value


def _is_array(value: Any) -> bool:
    return hasattr(value, "__array__") and not isinstance(value, np.generic)
