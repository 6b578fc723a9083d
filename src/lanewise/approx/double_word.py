"""Numbers held as the unevaluated sum of two floats, for steps that one float would spoil.

Nothing here renormalises unless it says so, and nothing guards against overflow or underflow.
"""

from __future__ import annotations

from typing import NamedTuple

from lanewise.ir.primitives import fma
from lanewise.ir.value import Operand, Value


class DoubleWord(NamedTuple):
    """high + low, where low is much the smaller."""

    high: Value
    low: Value

    def rounded(self) -> Value:
        return self.high + self.low

    def normalised(self) -> DoubleWord:
        """The same number, with `low` at most half a unit in the last place of `high`."""
        return ordered_sum(self.high, self.low)


def ordered_sum(large: Operand, small: Value) -> DoubleWord:
    """large + small exactly, if `large` is 0 or its exponent is at least that of `small`."""
    high = large + small
    return DoubleWord(high, (large - high) + small)


def exact_sum(a: Operand, b: Value) -> DoubleWord:
    """a + b exactly, whichever is larger."""
    high = a + b
    b_part = high - a
    return DoubleWord(high, (a - (high - b_part)) + (b - b_part))


def exact_product(a: Value, b: Operand) -> DoubleWord:
    """a b exactly."""
    high = a * b
    return DoubleWord(high, fma(a, b, -high))


def product_plus(a: Value, b: Operand, large: Operand) -> DoubleWord:
    """a b + large, where `large - high` must be exact: it is if |a b| <= |large| / 2."""
    high = fma(a, b, large)
    return DoubleWord(high, fma(a, b, large - high))


def multiply(a: DoubleWord, b: DoubleWord | Value) -> DoubleWord:
    """a b, without the product of the low words."""
    if isinstance(b, Value):
        high, low = exact_product(a.high, b)
        return DoubleWord(high, fma(a.low, b, low))
    high, low = multiply(a, b.high)
    return DoubleWord(high, fma(a.high, b.low, low))
