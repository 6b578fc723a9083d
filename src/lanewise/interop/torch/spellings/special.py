"""PyTorch's names for the special functions."""

from __future__ import annotations

from typing import Any

from lanewise import ops
from lanewise.graph.expr import Expr
from lanewise.interop.torch.spellings.table import spells
from lanewise.ops.definition import FUNCTIONS

# Each entry is our name, and then any others that PyTorch has for it.
_NAMES = (
    "gammaln lgamma, digamma psi, i0, i0e, i1, i1e, j0 bessel_j0, j1 bessel_j1, sinc, entr, "
    "xlog1py, ndtr, log_ndtr, ndtri, erfinv, erfcx, logaddexp2, gammainc igamma, gammaincc igammac"
)

for _names in map(str.split, _NAMES.split(",")):
    spells(*_names)(FUNCTIONS[_names[0]])


@spells("logit")
def logit(input: Expr, eps: float | None = None) -> Any:
    return ops.logit(input if eps is None or eps < 0 else ops.clip(input * 1.0, eps, 1 - eps))


@spells("polygamma")
def polygamma(first: Any, second: Any) -> Any:
    """The order comes first in the function, and second in the method."""
    return ops.polygamma(*((second, first) if type(first) is Expr else (first, second)))
