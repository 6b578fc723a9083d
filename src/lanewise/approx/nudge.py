"""What makes a 16-bit result correctly rounded.

A good float32 result still rounds the wrong way for a few of the 65,536 inputs, where the true
value is close to halfway. So inputs are hashed to a handful of buckets, and each bucket's results
are multiplied by a factor a few float32 ULP from 1. `tools/fit/nudges.py` searches, over every
input, for a hash and factors that leave none wrong.
"""

from __future__ import annotations

from collections.abc import Callable

from lanewise.approx.coefficients.nudges import NUDGES
from lanewise.ir.primitives import lookup, shorten
from lanewise.ir.value import Value
from lanewise.types.element import BFLOAT16, FLOAT32, ElementType

STEP = 2.0**-FLOAT32.fraction_bits


def round_narrow(result: Value, element: ElementType) -> Value:
    """`result` rounded to `element`. Its ties mean nothing, so they go the cheapest way."""
    return (shorten(result) if element is BFLOAT16 else result.to(element)).to(FLOAT32)


class Nudged:
    """The 16-bit lowering `plain(x, element)` of the function `name`, nudged and rounded."""

    def __init__(self, name: str, plain: Callable[..., Value]) -> None:
        self._nudges, self.plain = NUDGES.get(name, {}), plain

    def __call__(self, x: Value, element: ElementType) -> Value:
        multiplier, steps = self._nudges.get(element.name, (0, (0,)))
        factors = [1 + count * STEP for count in steps]
        factor = lookup(factors, (x * (multiplier * STEP)).bits, FLOAT32)
        return round_narrow(self.plain(x, element) * factor, element)
