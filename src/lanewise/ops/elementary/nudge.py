"""What makes a 16-bit result correctly rounded.

A good float32 result still rounds the wrong way for a few of the 65,536 inputs, where the true
value is close to halfway. So inputs are hashed to a handful of buckets, and each bucket's results
are multiplied by a factor a few float32 ULP from 1. `tools/fit/nudges.py` searches, over every
input, for a hash and factors that leave none wrong.
"""

from __future__ import annotations

from lanewise.approx.coefficients.nudges import NUDGES
from lanewise.ir.primitives import lookup, shorten
from lanewise.ir.value import Value
from lanewise.ops.definition import OPS
from lanewise.trace.term import Elementwise
from lanewise.types.element import BFLOAT16, FLOAT32, ElementType

STEP = 2.0**-FLOAT32.fraction_bits


def finish_narrow_lowerings() -> None:
    """End the 16-bit lowering of each of this package's unary functions with its rounding."""
    for function in OPS.values():
        if function.arity == 1 and function.__module__.startswith(__package__):
            function.narrow(Nudged(function.operation))


def round_narrow(result: Value, element: ElementType) -> Value:
    """`result` rounded to `element`. Its ties mean nothing, so they go the cheapest way."""
    return (shorten(result) if element is BFLOAT16 else result.to(element)).to(FLOAT32)


class Nudged:
    """An operation's 16-bit lowering, or failing that its usual one, nudged and rounded."""

    def __init__(self, operation: Elementwise) -> None:
        self._nudges = NUDGES.get(operation.name, {})
        self.plain = operation.narrow_lowering or (lambda x, element: operation.lowering(x))

    def __call__(self, x: Value, element: ElementType) -> Value:
        multiplier, steps = self._nudges.get(element.name, (0, (0,)))
        factors = [1 + count * STEP for count in steps]
        factor = lookup(factors, (x * (multiplier * STEP)).bits, FLOAT32)
        return round_narrow(self.plain(x, element) * factor, element)
