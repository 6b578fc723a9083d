"""PyTorch's names for the special functions."""

from __future__ import annotations

import math
from typing import Any

from lanewise import ops
from lanewise.graph.context import Unsupported
from lanewise.graph.expr import Expr
from lanewise.interop.torch.spellings.table import spells
from lanewise.ops.definition import FUNCTIONS

# Each entry is our name, and then any others that PyTorch has for it.
_NAMES = (
    "digamma psi, i0, i0e, i1, i1e, j0 bessel_j0, j1 bessel_j1, sinc, entr, ndtr, log_ndtr, ndtri, "
    "erfinv, erfcx, logaddexp2, gammainc igamma, gammaincc igammac, frexp, ldexp"
)

for _names in map(str.split, _NAMES.split(",")):
    spells(*_names)(FUNCTIONS[_names[0]])


@spells("gammaln", "lgamma")
def gammaln(input: Expr) -> Any:
    """At -inf, PyTorch has C's result and not SciPy's."""
    return ops.where(input == -math.inf, math.inf, ops.gammaln(input))


@spells("xlogy")
def xlogy(input: Any, other: Any) -> Any:
    return _flat_at_zero(ops.xlogy(input, other), input, ops.less_equal(other, 0))


@spells("xlog1py")
def xlog1py(input: Any, other: Any) -> Any:
    return _flat_at_zero(ops.xlog1py(input, other), input, ops.less_equal(other, -1))


def _flat_at_zero(product: Expr, factor: Any, has_no_logarithm: Expr) -> Any:
    """Where only a factor of 0 makes the product finite, PyTorch's gradient is 0."""
    return ops.where(ops.equal(factor, 0) & has_no_logarithm, 0, product)


@spells("logit")
def logit(input: Expr, eps: float | None = None) -> Any:
    if eps is not None and eps > 0.5:
        raise Unsupported
    return ops.logit(input if eps is None or eps < 0 else ops.clip(input * 1.0, eps, 1 - eps))


@spells("polygamma")
def polygamma(first: Any, second: Any) -> Any:
    """The order comes first in the function, and second in the method."""
    return ops.polygamma(*((second, first) if type(first) is Expr else (first, second)))
