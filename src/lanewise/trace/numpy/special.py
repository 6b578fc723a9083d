"""The ufuncs of `scipy.special`. Each gets operands of one float type."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any

from lanewise import ops
from lanewise.graph.context import number_type
from lanewise.graph.expr import operand
from lanewise.ops.definition import FUNCTIONS
from lanewise.trace.spellings import Spelling
from lanewise.types.element import element_type

# SciPy's names for functions that we have.
_RENAMED = {"expit": "sigmoid", "log_expit": "log_sigmoid"}
_SAME_NAMES = (
    "erf erfc exp2 expm1 log1p xlogy i0 i1 i0e i1e j0 j1 digamma beta betaln exprel boxcox boxcox1p "
    "inv_boxcox inv_boxcox1p logit xlog1py entr rel_entr kl_div gamma gammaln huber pseudo_huber "
    "ndtr log_ndtr erfcx erfinv erfcinv ndtri gammainc gammaincc betainc cbrt exp10"
)


def spelling(function: Any) -> Spelling | None:
    return _spellings().get(function) if "scipy.special" in sys.modules else None


@cache
def _spellings() -> dict[Any, Spelling]:
    special = import_module("scipy.special")
    ufuncs = {
        name: FUNCTIONS[_RENAMED.get(name, name)] for name in (*_SAME_NAMES.split(), *_RENAMED)
    }
    table = {
        ufunc: Spelling(partial(_in_loop_types, ufunc, ours), on_constants=True, arity=ufunc.nin)
        for name, ours in ufuncs.items()
        if (ufunc := getattr(special, name))
    }
    table[special.logsumexp] = Spelling(ops.logsumexp)
    for name in ("softmax", "log_softmax"):
        table[getattr(special, name)] = Spelling(lambda x, axis=None, f=FUNCTIONS[name]: f(x, axis))
    return table


def _in_loop_types(ufunc: Any, ours: Callable[..., Any], *args: Any) -> Any:
    """The operands in the types of the loop that the ufunc itself would pick."""
    given = [
        kind if (kind := number_type(x)) in (int, float) else operand(x).type.dtype for x in args
    ]
    dtypes = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout))
    return ours(
        *(operand(x).to(element_type(dtype)) for x, dtype in zip(args, dtypes, strict=False))
    )
