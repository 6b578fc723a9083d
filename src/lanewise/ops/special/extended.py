"""Arithmetic with a dozen bits to spare, for formulas whose terms cancel or are exponentiated.

gamma(170.5) is the exponential of 704.0044..., so its last bit is that logarithm's 63rd. Such a
formula is written once on `Extended` numbers, which hold one float64 where the result is to be a
float32, and two where it is to be a float64:

    z = Extended.of(x)
    ((z - 0.5) * z.log() - z).exp()

The high word is what plain float64 arithmetic would give, infinities and NaN included. The low word
is ignored wherever it is not finite.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import islice

from lanewise.approx.coefficients.exponential import LN_2
from lanewise.approx.double_word import exact_product, exact_sum
from lanewise.approx.exponential import Exponential, split_exp
from lanewise.approx.logarithm import log_of_quotient, log_plus, log_words
from lanewise.ir import control
from lanewise.ir.primitives import clamp, copysign, exponent, fma, ldexp, select, significand
from lanewise.ir.value import Operand, Value, constant
from lanewise.ops.elementary.exponential import expm1
from lanewise.ops.elementary.logarithm import log1p
from lanewise.types.element import FLOAT64, ElementType

REACH = 2200
"""A power whose logarithm is past this is 0 or infinite, whatever two floats multiply it."""
MODERATE = (2.0**-300, 2.0**300)
_ONE = constant(1, FLOAT64)


class Extended:
    """high + low, on the way to a result of type `element`. Other operands are exact float64."""

    def __init__(self, element: ElementType, high: Value, low: Value | None = None) -> None:
        self.element, self.high, self.low = element, high, low

    @classmethod
    def of(cls, x: Value) -> Extended:
        return cls(x.type, x.to(FLOAT64))

    def like(self, x: Term) -> Extended:
        """A float64, or a constant's one or two words, for the same type of result."""
        if isinstance(x, Extended):
            return x
        if isinstance(x, Value):
            return Extended(self.element, x)
        words = [constant(word, FLOAT64) for word in (x if isinstance(x, Sequence) else [x])]
        return Extended(self.element, *words[: 1 + self._is_paired])

    @property
    def _is_paired(self) -> bool:
        return self.element is FLOAT64

    @property
    def value(self) -> Value:
        """The nearest float64."""
        return self.high if self.low is None else self.high + _finite_or_zero(self.low)

    def rounded(self) -> Value:
        return self.value.to(self.element)

    def to(self, element: ElementType) -> Extended:
        """A normalised number, with no more words than a result of that type needs."""
        return Extended(element, self.high, self.low if element is FLOAT64 else None)

    def normalised(self) -> Extended:
        """After a sum has cancelled, the low word is not small until this is done."""
        if self.low is None:
            return self
        return Extended(self.element, *exact_sum(self.high, _finite_or_zero(self.low)))

    def __neg__(self) -> Extended:
        return Extended(self.element, -self.high, None if self.low is None else -self.low)

    def __add__(self, term: Term) -> Extended:
        other = self.like(term)
        if not self._is_paired:
            return self.like(self.high + other.high)
        high, low = exact_sum(self.high, other.high)
        lows = [each for each in (self.low, other.low) if each is not None]
        return Extended(self.element, high, sum(lows, low))

    def __sub__(self, term: Term) -> Extended:
        return self + -self.like(term)

    def __rsub__(self, term: float) -> Extended:
        return -self + term

    def __mul__(self, term: Term) -> Extended:
        other = self.like(term)
        if not self._is_paired:
            return self.like(self.high * other.high)
        high, low = exact_product(self.high, other.high)
        for a, b in ((self.low, other.high), (other.low, self.high)):
            low = low if a is None else fma(a, b, low)
        return Extended(self.element, high, low)

    def __truediv__(self, term: Term) -> Extended:
        """The divisor must be normalised."""
        other = self.like(term)
        high = self.high / other.high
        if not self._is_paired:
            return self.like(high)
        return Extended(self.element, high, self._less_product(high, other) / other.high)

    def _less_product(self, quotient: Value, divisor: Extended) -> Value:
        rest = fma(-quotient, divisor.high, self.high)
        rest = rest if self.low is None else rest + self.low
        return rest if divisor.low is None else fma(-quotient, divisor.low, rest)

    def __rtruediv__(self, term: float) -> Extended:
        return self.like(term) / self

    def log(self) -> Extended:
        """The logarithm of a normalised number's magnitude."""
        if not self._is_paired:
            return self.like(log_plus(abs(self.high)))
        high, low = log_words(self.high)
        return Extended(self.element, high, low if self.low is None else low + self.low / self.high)

    def log1p(self) -> Extended:
        """ln(1 + self), for self >= -1."""
        if not self._is_paired:
            return self.like(log1p(self.high))
        curve = self.high * self.high * -0.5
        near_zero = Extended(FLOAT64, self.high, curve if self.low is None else curve + self.low)
        return near_zero.where(abs(self.high) < 2.0**-35, (self + 1).normalised().log())

    def log_over(self, other: Extended, *, is_moderate: bool = False) -> Extended:
        """ln(self / other) for positive finite numbers. It is quicker if both are `MODERATE`."""
        if not self._is_paired:
            return self.like(log_of_quotient(self.high, other.high))
        if is_moderate:
            quotient = self.high / other.high
            high, low = log_words(quotient)
            return Extended(FLOAT64, high, low + self._less_product(quotient, other) / self.high)
        # Both are scaled alike, unless they are so far apart that nothing cancels.
        are_apart = abs(self.high.bits - other.high.bits) > 400 << FLOAT64.fraction_bits
        top, bottom = (
            select(x > MODERATE[1], _ONE, select(x < MODERATE[0], -_ONE, 0))
            for x in (select(are_apart, self.high, other.high), other.high)
        )
        log = self._lowered(top).log_over(other._lowered(bottom), is_moderate=True)
        return log + self.like(LN_2[FLOAT64]) * ((top - bottom) * 600)

    def _lowered(self, step: Value) -> Extended:
        """Times 2^(-600 step), for a step of -1, 0 or 1."""
        scale = select(step > 0, 2.0**-600, select(step < 0, 2.0**600, _ONE))
        return Extended(FLOAT64, self.high * scale, None if self.low is None else self.low * scale)

    def power(self) -> Exponential:
        """e^self, with self held to `REACH`."""
        x = self.normalised()
        low = None if x.low is None else select(abs(x.high) < REACH, x.low, 0)
        return split_exp(clamp(x.high, -REACH, REACH), low)

    def exp(self, factor: Operand = 1) -> Value:
        """factor e^self as a float64, for a factor that is far from overflow and underflow."""
        power = self.power()
        return ldexp(power.unscaled() * factor, power.n)

    def expm1(self) -> Value:
        """e^self - 1 as a float64."""
        x = self.normalised()
        result: Value = expm1(x.high)
        if x.low is None:
            return result
        return result + _finite_or_zero((result + 1) * x.low)

    def where(self, condition: Value, otherwise: Term) -> Extended:
        """This number where `condition` holds, and the other elsewhere."""
        pairs = zip(self._words(), self.like(otherwise)._words(), strict=True)
        return Extended(self.element, *(select(condition, *pair) for pair in pairs))

    def _words(self) -> list[Value]:
        low = constant(0, FLOAT64) if self.low is None else self.low
        return [self.high, low][: 1 + self._is_paired]


Term = Extended | Operand | Sequence[float]


def branch(
    condition: Value, if_true: Sequence[Extended], if_false: Sequence[Extended]
) -> list[Extended]:
    """`ir.control.branch`: what only `if_true` needs is skipped when no lane needs it."""
    pairs = zip(if_true, if_false, strict=True)
    counts = [1 if a.low is None and b.low is None else 2 for a, b in pairs]
    sides = (
        [word for x, count in zip(side, counts, strict=True) for word in x._words()[:count]]
        for side in (if_true, if_false)
    )
    words = iter(control.branch(condition, *sides))
    return [Extended(if_true[0].element, *islice(words, count)) for count in counts]


def scaled_product(factors: Sequence[Value], n: Value, divisors: Sequence[Value] = ()) -> Value:
    """2^floor(n) times the `factors` over the `divisors`, with nothing out of range on the way."""
    plain, size, total = _ONE, _ONE, n
    for x in factors:
        plain, size, total = plain * x, size * significand(x), total + exponent(x)
    for x in divisors:
        plain, size, total = plain / x, size / significand(x), total - exponent(x)
    return select(
        abs(total) < math.inf, copysign(ldexp(size, _finite_or_zero(total)), plain), plain
    )


def _finite_or_zero(x: Value) -> Value:
    return select(abs(x) < math.inf, x, 0)
