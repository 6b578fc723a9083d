"""What makes a 16-bit result correctly rounded.

A good float32 result still rounds the wrong way for a few of the 65,536 inputs, where the true
value is close to halfway. So inputs are hashed to a handful of buckets, and each bucket's results
are multiplied by a factor a few float32 ULP from 1. `tools/fit/nudges.py` searches, over every
input, for a hash and factors that leave none wrong.
"""

from __future__ import annotations

from lanewise.approx.coefficients.nudges import NUDGES
from lanewise.ir.primitives import lookup
from lanewise.ir.value import Value
from lanewise.types.element import FLOAT32, ElementType

STEP = 2.0**-FLOAT32.fraction_bits


def nudged(name: str, x: Value, result: Value, element: ElementType) -> Value:
    """The `result` of the function `name` at `x`, moved so that it rounds rightly to `element`."""
    if (nudge := NUDGES.get(name, {}).get(element.name)) is None:
        return result
    multiplier, steps = nudge
    factors = [1 + count * STEP for count in steps]
    if len(factors) == 1:
        return result * factors[0]
    return result * lookup(factors, (x * (multiplier * STEP)).bits, FLOAT32)
