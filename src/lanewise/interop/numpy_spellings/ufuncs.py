"""Calls of ufuncs, and of their methods."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from lanewise.calls.ufunc_keywords import in_dtype, write_results
from lanewise.interop.numpy_spellings import reductions, special
from lanewise.interop.numpy_spellings.arrays import as_type
from lanewise.interop.numpy_spellings.table import FUNCTIONS, translate, unknown, unsupported
from lanewise.ops.definition import BUILTINS, operand
from lanewise.trace.tracer import Tracer
from lanewise.trace.varying import number_type
from lanewise.types.element import element_type

_DEFAULTS = {"casting": "same_kind", "order": "K", "subok": True, "signature": None}
_METHODS: dict[tuple[str, Any], Callable[..., Any]] = {
    ("reduce", np.add): reductions.sum,
    ("reduce", np.maximum): reductions.max,
    ("reduce", np.minimum): reductions.min,
    ("reduce", np.logical_and): reductions.all,
    ("reduce", np.logical_or): reductions.any,
    ("reduce", np.logaddexp): reductions.logaddexp_reduce,
    ("accumulate", np.add): reductions.cumsum,
    ("accumulate", np.logaddexp): reductions.logaddexp_accumulate,
}


def ufunc(called: np.ufunc, method: str, args: Any, kwargs: dict[str, Any]) -> Any:
    if method == "outer":
        a, b = map(operand, args)
        args = a.reindex([*range(a.ndim), *[None] * b.ndim]), b
    elif method != "__call__":
        name = f"{called.__name__}.{method}"
        if (method, called) not in _METHODS:
            raise unknown(name)
        return translate(name, _METHODS[method, called], *args, **{"axis": 0, **kwargs})
    return _call(called, args, **kwargs)


def _call(
    called: np.ufunc, args: Any, out: Any = None, where: Any = None, dtype: Any = None, **rest: Any
) -> Any:
    name, dtype = called.__name__, None if dtype is None else as_type(dtype)
    for keyword, value in rest.items():
        if keyword not in _DEFAULTS or value != _DEFAULTS[keyword]:
            raise unsupported(name, keyword, value)
    if called is np.power and dtype is None and type(args[0]) is Tracer:
        return write_results(name, args[0] ** args[1], out, where)  # It has the same shortcuts.
    if called not in FUNCTIONS and name in BUILTINS and getattr(np, name, None) is called:
        return BUILTINS[name].apply(*args, out=out, where=where, dtype=dtype)
    if dtype is not None:
        arrays = tuple(arg if number_type(arg) in (int, float) else operand(arg) for arg in args)
        args = in_dtype(name, arrays, dtype)
    if called in FUNCTIONS:
        results = FUNCTIONS[called](*args)
    elif "scipy.special" in sys.modules and called in special.ufuncs():
        results = special.ufuncs()[called](*_in_loop_types(called, args))
    else:
        raise unknown(name)
    return write_results(name, results, out, where)


def _in_loop_types(called: np.ufunc, args: Any) -> list[Tracer]:
    """The operands in the types of the loop that the ufunc itself would pick."""
    given = [
        kind if (kind := number_type(arg)) in (int, float) else operand(arg).type.dtype
        for arg in args
    ]
    dtypes = called.resolve_dtypes((*given, None))
    return [operand(arg).to(element_type(dtype)) for arg, dtype in zip(args, dtypes, strict=False)]
