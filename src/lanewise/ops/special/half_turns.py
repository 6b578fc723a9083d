"""Functions of an angle that is measured in half turns: sinpi, cospi and sinc."""

from __future__ import annotations

import math

from lanewise.approx.angle import flip_sign, in_half_turns, sine
from lanewise.approx.polynomial import taylor
from lanewise.ir.primitives import rare, select
from lanewise.ir.value import Value
from lanewise.ops.definition import op
from lanewise.ops.signatures import FLOATS

__all__ = ["cospi", "sinc", "sinpi"]

_LIFT = 2.0**64


@op(FLOATS, ulp=1, derivative=lambda dy, y, x: dy * (math.pi * cospi(x)), typical=(-10, 10))
def sinpi(x: Value) -> Value:
    """sin(pi x), which is exactly 0 at the integers."""
    a = abs(x)
    # Adding 0 makes a zero positive. A tiny angle is lifted, lest its low word underflow.
    lifted = in_half_turns(a * _LIFT).rest.rounded() / _LIFT
    is_tiny = (a > 0) & (a < float(x.type.smallest_normal) * 16)
    return flip_sign(rare(is_tiny, lifted, sine(in_half_turns(a)) + 0), x.bits)


@op(FLOATS, ulp=1, derivative=lambda dy, y, x: dy * (-math.pi * sinpi(x)), typical=(-10, 10))
def cospi(x: Value) -> Value:
    """cos(pi x), which is exactly 0 halfway between the integers."""
    return sine(in_half_turns(x, quarter_turns=1)) + 0


@op(FLOATS, ulp=4, derivative=lambda dy, y, x: dy * _sinc_derivative(x, order=1), typical=(-10, 10))
def sinc(x: Value) -> Value:
    """sin(pi x) / (pi x), and 1 at 0."""
    angle = x * math.pi
    return select(abs(x) < float(x.type.eps), 1, sine(in_half_turns(x)) / angle + 0)


@op(FLOATS, derivative=lambda dy, y, x, order: dy * _sinc_derivative(x, order=order + 1))
def _sinc_derivative(x: Value, *, order: int) -> Value:
    # Differentiating x f = sin(pi x) / pi gives each order from the last. That cancels near 0.
    far: Value = sinc(x)
    for n in range(1, order + 1):
        far = (sine(in_half_turns(x, n)) * _power_of_pi(n - 1) - far * n) / x
    reach = 0.25 + order / 4
    return select(abs(x) < reach, taylor(x, _sinc_coefficient, order, reach), far)


def _sinc_coefficient(k: int) -> float:
    return (1, 0, -1, 0)[k % 4] * _power_of_pi(k) / math.factorial(k + 1)


def _power_of_pi(k: int) -> float:
    """Rounded once, and so the same on every machine."""
    numerator, denominator = 21053343141, 6701487259  # Pi to 21 digits.
    return int(numerator**k) / int(denominator**k)
