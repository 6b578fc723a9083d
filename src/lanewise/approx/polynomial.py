"""Polynomial evaluation. Coefficients go from the constant term up."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.ir.primitives import fma
from lanewise.ir.value import Operand, Value, constant


def polynomial(x: Value, coefficients: Sequence[Operand]) -> Value:
    """Horner's rule: the fewest operations. Loops hide its latency by running several vectors."""
    *rest, last = coefficients
    total = last if isinstance(last, Value) else constant(last, x.type)
    for coefficient in reversed(rest):
        total = fma(total, x, coefficient)
    return total
