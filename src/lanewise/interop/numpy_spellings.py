"""NumPy's ufuncs, functions and methods on traced arrays."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from lanewise.ops.cast import cast
from lanewise.ops.comparison import isclose
from lanewise.ops.definition import BUILTINS
from lanewise.ops.selection import clip, where
from lanewise.trace.errors import refusal
from lanewise.trace.tracer import Tracer

_FUNCTIONS: dict[Any, Callable[..., Any]] = {np.where: where, np.clip: clip, np.isclose: isclose}
_METHODS: dict[str, Callable[..., Any]] = {"astype": cast, "clip": clip, "copy": Tracer.__copy__}


def ufunc(called: np.ufunc, method: str, args: Any, kwargs: dict[str, Any]) -> Any:
    if method != "__call__" or called.__name__ not in BUILTINS:
        raise refusal(f"a kernel cannot call {called.__name__}", "Call it outside the kernel.")
    return BUILTINS[called.__name__].apply(*args, **kwargs)


def function(called: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if called not in _FUNCTIONS:
        raise refusal(f"a kernel cannot call {called.__name__}", "Call it outside the kernel.")
    return _FUNCTIONS[called](*args, **kwargs)


def attribute(x: Tracer, name: str) -> Any:
    if name == "dtype":
        return x.type.dtype
    if name not in _METHODS:
        raise AttributeError(name)
    return functools.partial(_METHODS[name], x)
