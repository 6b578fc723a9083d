"""A reciprocal in one integer subtraction, for correction terms that need only a digit."""

from __future__ import annotations

from lanewise.ir.value import Value
from lanewise.types.encoding import encode


def rough_reciprocal(x: Value, times: float = 1.0) -> Value:
    """`times` / x to within 6%, if that is a normal number. At x = 0 it is large and finite."""
    # A float's bits are nearly linear in its logarithm. 0.95 centres the error of that line.
    element = x.type
    return (encode(times, element) + encode(0.95, element) - x.bits).view(element)
