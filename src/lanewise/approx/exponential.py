"""The exponential's core: e^x = 2^floor(n) t e^r, with t from a table and |r| <= ln(2) / 16."""

from __future__ import annotations

import math
from typing import NamedTuple

from lanewise.approx.coefficients.exponential import EXP_CURVE, EXP_STEPS, LN_2
from lanewise.approx.double_word import DoubleWord, ordered_sum, product_plus
from lanewise.approx.polynomial import polynomial
from lanewise.ir.primitives import fma, greater, ldexp, lookup, select
from lanewise.ir.value import Value
from lanewise.types.element import ElementType
from lanewise.types.encoding import encode

LOG2_E = 1 / math.log(2)
STEP_BITS = 3
LIFT = 2.0**64
"""Times this, every power that does not round to 0 is a normal number."""


class Exponential(NamedTuple):
    """2^floor(n) step e^r."""

    shifted: Value
    """A float whose lowest bits hold 8 n."""
    r: Value

    @property
    def n(self) -> Value:
        """A multiple of 1/8, to be handed to `ldexp` as it is."""
        return self.shifted - _shifter(self.r.type)

    @property
    def step(self) -> Value:
        return lookup(EXP_STEPS[self.r.type][0], self.shifted.bits, self.r.type)

    def normal_scale(self, factor: float = 1) -> Value:
        """factor 2^floor(n) step, where |factor| is a power of two. Meaningless unless normal."""
        element = self.r.type
        place = element.fraction_bits - STEP_BITS
        # Adding 8 n here puts floor(n) in the exponent. The table takes the eighths out again.
        steps = enumerate(EXP_STEPS[element][0])
        table = [encode(factor * step, element) - (j << place) for j, step in steps]
        bits = self.shifted.bits
        return (lookup(table, bits, bits.type) + (bits << place)).view(element)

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

    def normal(self, factor: float = 1) -> Value:
        """`factor` times the power, where `normal_scale` has a meaning. Cheaper than `ldexp`."""
        scale = self.normal_scale(factor)
        return fma(scale, self.growth(), scale)


def overflow_limit(element: ElementType) -> float:
    """Above this, even half of e^x overflows."""
    return (element.bias + 3) / LOG2_E


def underflow_limit(element: ElementType) -> float:
    """Below this, e^x rounds to 0."""
    return -(element.bias + element.fraction_bits + 1) / LOG2_E


def split_exp(x: Value, low: Value | None = None) -> Exponential:
    """e^(x + low), for a small `low` and an `x` that is NaN or at most 2^15 in magnitude."""
    shifted, r = split_exp_words(x)
    return Exponential(shifted, r.high + (r.low if low is None else r.low + low))


def split_exp_words(x: Value) -> tuple[Value, DoubleWord]:
    """The fields of `split_exp(x)`, with r not yet rounded."""
    ln2_high, ln2_low = LN_2[x.type]
    shifted = fma(x, LOG2_E, _shifter(x.type))
    n = shifted - _shifter(x.type)
    return shifted, DoubleWord(fma(n, -ln2_high, x), fma(n, -ln2_low, _offset(shifted)))


def split_exp2(x: Value) -> Exponential:
    """2^x, for an `x` that is NaN or at most 2^15 in magnitude."""
    shifted = x + _shifter(x.type)
    n = shifted - _shifter(x.type)
    # An offset that is negligible instead of 0 keeps r from being subnormal, which is slow.
    offsets = [offset or 2.0 ** -(x.type.bias // 2) for offset in EXP_STEPS[x.type][1]]
    return Exponential(shifted, fma(x - n, LN_2[x.type][0], lookup(offsets, shifted.bits, x.type)))


def decay(x: Value, low: Value | None = None) -> Exponential:
    """e^(x + low) for any x <= 0."""
    return split_exp(greater(underflow_limit(x.type), x), low)


def lifted_decay(x: Value) -> Value:
    """LIFT e^x for any x <= 0. It is 0 or a normal number, and so never slow to work with."""
    return select(x <= underflow_limit(x.type), 0, split_exp(x).normal(LIFT))


def one_minus(power: Exponential) -> DoubleWord:
    """1 - power, for a power of at most 1."""
    scaled = power.normal_scale(LIFT) / -LIFT
    base = ordered_sum(1, scaled)
    high, low = product_plus(scaled, power.growth(), base.high)
    return DoubleWord(high, low + base.low)


def _shifter(element: ElementType) -> float:
    """Adding this rounds to a multiple of 1/8, and leaves the eighths in the lowest bits."""
    return 1.5 * 2.0 ** (element.fraction_bits - STEP_BITS)


def _offset(shifted: Value) -> Value:
    """What r gains because the table's step is rounded."""
    return lookup(EXP_STEPS[shifted.type][1], shifted.bits, shifted.type)
