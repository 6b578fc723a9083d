"""Python's operators, NumPy's ufuncs that are simply ours, and the methods of ufuncs."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lanewise import ops
from lanewise.graph.context import Unsupported, number_type
from lanewise.graph.expr import Expr, operand, operand_type
from lanewise.ops import movement
from lanewise.ops.definition import FUNCTIONS, Function, same_kind
from lanewise.trace.indexing import spell_indexing
from lanewise.trace.numpy import reductions
from lanewise.trace.numpy.table import SPELLINGS, as_type
from lanewise.trace.proxy import ARITHMETIC, COMPARISONS

_DEFAULTS = {"casting": "same_kind", "order": "K", "subok": True, "signature": None}
_REDUCTIONS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: reductions.sum,
    np.multiply: reductions.prod,
    np.maximum: reductions.max,
    np.minimum: reductions.min,
    np.logical_and: reductions.all,
    np.logical_or: reductions.any,
    np.logaddexp: lambda array, axis, keepdims=False: ops.logsumexp(array, axis, keepdims=keepdims),
}
_SCANS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: reductions.cumsum,
    np.logaddexp: ops.logcumsumexp,
}


def spell_ufunc(ufunc: np.ufunc, translation: Callable[..., Any], is_exact: bool = True) -> None:
    """The translation takes only the operands."""

    def call(*args: Any, dtype: Any = None, **rest: Any) -> Any:
        if any(_DEFAULTS.get(keyword, call) != value for keyword, value in rest.items()):
            raise Unsupported
        if dtype is None:
            return translation(*args)
        if isinstance(translation, Function):
            return translation.in_dtype(as_type(dtype), *args)
        arrays = [x if number_type(x) in (int, float) else operand(x) for x in args]
        return translation(*same_kind(ufunc.__name__, arrays, as_type(dtype)))

    def outer(a: Any, b: Any, **keywords: Any) -> Any:
        a, b = operand(a), operand(b)
        return call(a.reindex([*range(a.ndim), *[None] * b.ndim]), b, **keywords)

    SPELLINGS.spells(ufunc, arity=ufunc.nin, on_constants=not is_exact)(call)
    if ufunc.nin == 2:
        SPELLINGS.spells(ufunc.outer)(outer)


def power(base: Any, exponent: Any) -> Any:
    """NumPy refuses an integer to a negative power, which `lanewise.pow` defines."""
    types = [operand_type(x).element for x in (base, exponent)]
    if not types[0].is_float and types[1].kind == "int":
        is_natural = (
            exponent >= 0
            if number_type(exponent) is int
            else movement.holds(operand(exponent) >= 0)
        )
        if not is_natural:
            raise Unsupported
    return base**exponent if type(base) is Expr else ops.pow(base, exponent)


def _divmod(a: Any, b: Any) -> Any:
    return ops.floor_divide(a, b), ops.remainder(a, b)


def _on_expressions(function: Callable[..., Any], *args: Any) -> Any:
    return function(*(x if number_type(x) in (bool, int, float) else operand(x) for x in args))


def _along_first_axis(
    translation: Callable[..., Any], array: Any, axis: Any = 0, *args: Any, **kwargs: Any
) -> Any:
    return translation(array, axis, *args, **kwargs)


for _name, _ours in FUNCTIONS.items():
    if type(_theirs := getattr(np, _name, None)) is np.ufunc and _theirs not in SPELLINGS:
        spell_ufunc(_theirs, _ours, _ours.is_exact)
spell_ufunc(np.power, power, is_exact=False)
spell_ufunc(np.divmod, _divmod)
for _name in (*ARITHMETIC, *COMPARISONS, "neg", "pos", "abs", "invert"):
    if _name not in ("pow", "matmul"):
        _function = getattr(operator, f"__{_name}__")
        SPELLINGS.spells(_function, keeps_weak=True)(partial(_on_expressions, _function))
SPELLINGS.spells(abs, keeps_weak=True)(abs)
SPELLINGS.spells(operator.pow, keeps_weak=True, on_constants=True)(power)
SPELLINGS.spells(divmod, keeps_weak=True)(_divmod)
spell_indexing(SPELLINGS)
for _ufunc, _reduction in _REDUCTIONS.items():
    SPELLINGS.spells(_ufunc.reduce)(partial(_along_first_axis, _reduction))
for _ufunc, _scan in _SCANS.items():
    SPELLINGS.spells(_ufunc.accumulate)(partial(_along_first_axis, _scan))
