"""The exponential's core: e^x = 2^floor(n) t e^r, with t from a table and |r| <= ln(2) / 16."""

from __future__ import annotations

import math
from typing import NamedTuple

from lanewise.approx.coefficients.exponential import EXP_CURVE, EXP_STEPS, LN_2
from lanewise.approx.double_word import DoubleWord, ordered_sum, product_plus
from lanewise.approx.polynomial import polynomial
from lanewise.ir.primitives import fma, greater, ldexp, lookup
from lanewise.ir.value import Value
from lanewise.types.element import ElementType

LOG2_E = 1 / math.log(2)
STEP_BITS = 3


class Exponential(NamedTuple):
    """2^floor(n) step e^r. `n` is a multiple of 1/8, to be handed to `ldexp` as it is."""

    n: Value
    step: Value
    r: Value

    def growth(self) -> Value:
        """e^r - 1."""
        return fma(self.r * self.r, self.curve(), self.r)

    def curve(self) -> Value:
        """(e^r - 1 - r) / r^2."""
        return polynomial(self.r, EXP_CURVE[self.r.type])

    def unscaled(self) -> Value:
        """step e^r, which lies between 0.95 and 1.92."""
        return fma(self.step, self.growth(), self.step)

    def unscaled_words(self) -> DoubleWord:
        return product_plus(self.step, self.growth(), self.step)

    def rounded(self) -> Value:
        return ldexp(self.unscaled(), self.n)


def overflow_limit(element: ElementType) -> float:
    """Above this, even half of e^x overflows."""
    return (element.bias + 3) / LOG2_E


def underflow_limit(element: ElementType) -> float:
    """Below this, e^x rounds to 0."""
    return -(element.bias + element.fraction_bits + 1) / LOG2_E


def split_exp(x: Value, low: Value | None = None) -> Exponential:
    """e^(x + low), for a small `low` and an `x` that is NaN or at most 2^15 in magnitude."""
    n, step, r = split_exp_words(x)
    return Exponential(n, step, r.high + (r.low if low is None else r.low + low))


def split_exp_words(x: Value) -> tuple[Value, Value, DoubleWord]:
    """The fields of `split_exp(x)`, with r not yet rounded."""
    ln2_high, ln2_low = LN_2[x.type]
    n, step, offset = _nearest_step(fma(x, LOG2_E, _shifter(x.type)))
    return n, step, DoubleWord(fma(n, -ln2_high, x), fma(n, -ln2_low, offset))


def split_exp2(x: Value) -> Exponential:
    """2^x, for an `x` that is NaN or at most 2^15 in magnitude."""
    n, step, offset = _nearest_step(x + _shifter(x.type))
    return Exponential(n, step, fma(x - n, LN_2[x.type][0], offset))


def decay(x: Value, low: Value | None = None) -> Exponential:
    """e^(x + low) for any x <= 0."""
    return split_exp(greater(underflow_limit(x.type), x), low)


def one_plus(power: Exponential, sign: int) -> DoubleWord:
    """1 + sign power, for a power of at most 1."""
    scaled = ldexp(power.step, power.n)
    scaled = scaled if sign > 0 else -scaled
    base = ordered_sum(1, scaled)
    high, low = product_plus(scaled, power.growth(), base.high)
    return DoubleWord(high, low + base.low)


def _shifter(element: ElementType) -> float:
    """Adding this rounds to a multiple of 1/8, and leaves the eighths in the lowest bits."""
    return 1.5 * 2.0 ** (element.fraction_bits - STEP_BITS)


def _nearest_step(shifted: Value) -> tuple[Value, Value, Value]:
    element = shifted.type
    step, offset = (lookup(table, shifted.bits, element) for table in EXP_STEPS[element])
    return shifted - _shifter(element), step, offset
