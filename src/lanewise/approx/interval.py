"""A quick test for the arguments that need a rare path."""

from __future__ import annotations

from lanewise.ir.value import Value
from lanewise.types.element import unsigned
from lanewise.types.encoding import encode


def is_outside(x: Value, low: float, high: float) -> Value:
    """Whether x is NaN or outside the positive interval [low, high], in one comparison."""
    start, end = encode(low, x.type), encode(high, x.type)
    return x.view(unsigned(x.type.bits)) - start > end - start
