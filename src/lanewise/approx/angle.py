"""Reduction of any angle by the nearest multiple of pi / 2, with no loss near those multiples."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from lanewise.approx.coefficients.trigonometric import (
    COS_TAIL,
    HALF_PI,
    HALF_PI_FROM_BELOW,
    SIN_TAIL,
    TURNS_PER_RADIAN,
)
from lanewise.approx.double_word import DoubleWord, multiply, ordered_sum
from lanewise.approx.polynomial import polynomial
from lanewise.ir.primitives import fma, lookup, rare, rint, select
from lanewise.ir.value import Operand, Value, constant
from lanewise.types.element import FLOAT32, FLOAT64
from lanewise.types.encoding import encode

# Up to here, three words of pi / 2 are enough, and one rounded product finds the multiple.
MODERATE = {FLOAT32: 2.0**17, FLOAT64: 2.0**39}


class Angle(NamedTuple):
    """quadrant pi / 2 + rest, up to whole turns. |rest| is at most a little over pi / 4."""

    quadrant: Value  # An integer, of which only the last two bits count.
    rest: DoubleWord


def of_angle(function: Callable[[Angle], Value], x: Value, quarter_turns: int = 0) -> Value:
    """`function` of the angle x + quarter_turns pi / 2, for x that is not negative."""
    shifter = 1.5 * 2.0**x.type.fraction_bits + quarter_turns
    moderate, huge = _reduce_moderate(x, shifter), _reduce_huge(x, shifter)
    return rare(x > MODERATE[x.type], function(huge), function(moderate))


def in_half_turns(x: Value, quarter_turns: int = 0) -> Angle:
    """The angle pi x + quarter_turns pi / 2. Its reduction is exact."""
    shifter = 1.5 * 2.0**x.type.fraction_bits + quarter_turns
    within_turn = fma(rint(x * 0.5), -2, x)
    shifted = fma(within_turn, 2, shifter)
    pi = DoubleWord(*(constant(2 * word, x.type) for word in HALF_PI[x.type][:2]))
    return Angle(shifted.bits, multiply(pi, fma(shifted - shifter, -0.5, within_turn)))


def sine(angle: Angle) -> Value:
    # The four quadrants hold sin r, cos r, -sin r and -cos r.
    quadrant, (r, low) = angle
    square = fma(r, r, (r + r) * low)
    odd = r + fma(r * square, polynomial(square, SIN_TAIL[r.type]), low)
    even = fma(square, polynomial(square, COS_TAIL[r.type]), 1)
    return flip_sign(select(quadrant & 1 == 0, odd, even), quadrant << r.type.bits - 2)


def flip_sign(x: Value, bits: Value) -> Value:
    """-x where the top bit of `bits` is set, and x elsewhere."""
    return (x.bits ^ (bits & 1 << x.type.bits - 1)).view(x.type)


def reduce_roughly(x: Value, quarter_turns: int, phase: float = 0) -> tuple[Value, Value]:
    """The low bits of k, and r, where a moderate float32 x is r + (k - phase) quarter_turns pi / 2.

    r is good enough for a 16-bit result.
    """
    high, low = (quarter_turns * word for word in HALF_PI_FROM_BELOW[x.type])
    shifter, rate = 1.5 * 2.0**x.type.fraction_bits, 1 / (high + low)
    shifted = fma(x, rate, phase) + shifter if phase else fma(x, rate, shifter)
    steps = shifted - shifter - phase if phase else shifted - shifter
    return shifted.bits, fma(steps, -low, fma(steps, -high, x))


def _reduce_moderate(x: Value, shifter: float) -> Angle:
    """Cody and Waite's method: subtract k pi / 2 a word at a time."""
    first, second, third = HALF_PI[x.type]
    shifted = fma(x, 1 / (first + second), shifter)
    k = shifted - shifter
    high, low = _add_product(fma(k, -first, x), k, -second)
    return Angle(shifted.bits, DoubleWord(high, fma(k, -third, low)))


def _reduce_huge(x: Value, shifter: float) -> Angle:
    """Payne and Hanek's method: multiply by just those bits of 1 / (2 pi) that matter for x."""
    element, tables = x.type, TURNS_PER_RADIAN[x.type]
    # The upper bits of the exponent choose the table's row. Its words take over their scale.
    rows = len(tables[0])
    position = element.bits - 1 - rows.bit_length()
    kept = (1 << position) - 1
    scaled = (x.bits & kept | encode(2.0, element)).view(element)
    first, second, third, fourth = (lookup(t, x.bits >> position, element) for t in tables)

    # Only the product with the fourth word is rounded.
    turns = fma(scaled, first, -rint(scaled * first))
    turns, low = _add_product(turns, scaled, second)
    low, lowest = _add_product(low, scaled, third)
    shifted = fma(turns, 4, shifter)
    high, low = ordered_sum(fma(shifted - shifter, -0.25, turns), low)
    fraction = DoubleWord(high, low + fma(scaled, fourth, lowest))

    two_pi = DoubleWord(*(constant(4 * word, element) for word in HALF_PI[element][:2]))
    high, low = multiply(fraction, two_pi)
    return Angle(shifted.bits, DoubleWord(fma(x, 0, high), low))  # Infinity times 0 is NaN.


def _add_product(a: Value, b: Value, c: Operand) -> DoubleWord:
    """a + b c, however much cancels, if `a` is a multiple of the last place of b c."""
    high = a + b * c
    return DoubleWord(high, fma(b, c, a - high))
