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
from lanewise.ops.definition import OPS, Op
from lanewise.types.element import FLOAT32, ElementType

STEP = 2.0**-FLOAT32.fraction_bits


def install_nudges() -> None:
    """Make each function that has nudges end its 16-bit lowering with them."""
    for name in NUDGES:
        OPS[name].narrow(Nudged(OPS[name]))


class Nudged:
    """A function's 16-bit lowering, or failing that its usual one, followed by its nudge."""

    def __init__(self, function: Op) -> None:
        operation = function.operation
        self._nudges = NUDGES.get(operation.name, {})
        self.plain = operation.narrow_lowering or (lambda x, element: operation.lowering(x))

    def __call__(self, x: Value, element: ElementType) -> Value:
        result = self.plain(x, element)
        multiplier, steps = self._nudges.get(element.name, (0, (0,)))
        factors = [1 + count * STEP for count in steps]
        return result * lookup(factors, (x * (multiplier * STEP)).bits, FLOAT32)
