"""The ufuncs of `scipy.special`. Each gets operands of one float type."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np

from lanewise import ops
from lanewise.graph.context import Unsupported, number_type
from lanewise.graph.expr import operand
from lanewise.ops.definition import FUNCTIONS
from lanewise.trace.spellings import Spelling
from lanewise.types.element import FLOAT64, element_type

# SciPy's names for functions that we have.
_RENAMED = {"expit": "sigmoid", "log_expit": "log_sigmoid"}
_SAME_NAMES = """
    erf erfc erfcx erfinv erfcinv ndtr log_ndtr ndtri cbrt exp2 exp10 expm1 exprel log1p logit xlogy
    xlog1py entr rel_entr kl_div huber pseudo_huber boxcox boxcox1p inv_boxcox inv_boxcox1p gamma
    gammaln digamma beta betaln gammainc gammaincc betainc i0 i1 i0e i1e j0 j1
"""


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
    table[special.polygamma] = Spelling(_polygamma, gives="array")
    table[special.softplus] = Spelling(partial(_in_loop_types, np.exp, ops.softplus))
    table[special.logsumexp] = Spelling(ops.logsumexp)
    for name in ("softmax", "log_softmax"):
        table[getattr(special, name)] = Spelling(lambda x, axis=None, f=FUNCTIONS[name]: f(x, axis))
    return table


def _polygamma(n: Any, x: Any) -> Any:
    """SciPy makes an array of the order, and so computes in float64."""
    if operand(n).type.kind not in ("int", "uint") and operand(n).type is not FLOAT64:
        raise Unsupported
    return ops.polygamma(n, operand(x).to(FLOAT64))


def _in_loop_types(ufunc: Any, ours: Callable[..., Any], *args: Any) -> Any:
    """The operands in the types of the loop that the ufunc itself would pick."""
    given = [
        kind if (kind := number_type(x)) in (int, float) else operand(x).type.dtype for x in args
    ]
    dtypes = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout))
    return ours(
        *(operand(x).to(element_type(dtype)) for x, dtype in zip(args, dtypes, strict=False))
    )
