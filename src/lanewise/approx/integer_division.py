"""Exact integer division. No CPU has it for vectors, so the quotient comes from floats."""

from __future__ import annotations

from collections.abc import Callable

from lanewise.ir.primitives import fma, greater, quotient, rare, select, shortcut
from lanewise.ir.value import Value, constant
from lanewise.types.element import FLOAT32, FLOAT64, INT64, UINT64, ElementType, unsigned

_SMALL_BITS = 49  # Up to here, one float64 product settles a quotient.


def floored_quotient(x: Value, y: Value) -> Value:
    """floor(x / y), wrapped. Dividing by 0 gives 0."""
    divisor = int(y.node.number or 0)
    if divisor > 0 and divisor.bit_count() == 1:
        return x >> divisor.bit_length() - 1
    if divisor > 0:
        return _by_constant(x, divisor)
    if x.type.bits < 64:
        return _by_reciprocal(x, y)
    large = (abs(x) | abs(y)).view(UINT64) >= 2**_SMALL_BITS
    exact = shortcut(y > 0, _by_integer_inverse(x, y), _by_long_division(x, y))
    return rare(large, exact, _by_reciprocal(x, y))


def _by_constant(x: Value, divisor: int) -> Value:
    """Granlund and Montgomery's method: an integer multiplication by about 1 / divisor."""
    if x.type.kind == "int":
        return _from_unsigned(x, lambda n: _by_constant(n, divisor))
    if x.type.bits < 64:
        return quotient(x, divisor)  # The code generator does it, in vectors up to this width.
    length = divisor.bit_length()
    high = _high_product(x, constant(2**64 * (2**length - divisor) // divisor + 1, UINT64))
    return (high + (x - high >> 1)) >> length - 1


def _by_integer_inverse(x: Value, y: Value) -> Value:
    """For 64-bit integers and a positive y that is inverted outside the loop."""
    if x.type.kind == "int":
        return _from_unsigned(x, lambda n: _by_integer_inverse(n, y.view(UINT64)))
    return _corrected(_high_product(x, _by_long_division(constant(2**64 - 1, UINT64), y)), x, y)


def _from_unsigned(x: Value, divide: Callable[[Value], Value]) -> Value:
    """floor(x / d) for a positive d, given that division of unsigned integers."""
    sign = x >> x.type.bits - 1  # For negative x, floor(x / d) = ~(~x / d).
    return divide((x ^ sign).view(unsigned(x.type.bits))).view(x.type) ^ sign


def _corrected(estimate: Value, x: Value, y: Value) -> Value:
    """x / y from an estimate that may be one too small."""
    return estimate + (x - estimate * y >= y).to(x.type)


def _high_product(x: Value, factor: Value) -> Value:
    """floor(x factor / 2^64), from 32-bit halves."""
    mask = 2**32 - 1
    low, high = x & mask, x >> 32
    middle = high * (factor & mask) + (low * (factor & mask) >> 32)
    carry = low * (factor >> 32) + (middle & mask)
    return high * (factor >> 32) + (middle >> 32) + (carry >> 32)


def _by_reciprocal(x: Value, y: Value) -> Value:
    """For integers well inside a float's precision. A fixed y is inverted outside the loop."""
    # x / y + 1 / |2 y| has the same floor, and is too far from an integer for rounding to matter.
    element = FLOAT32 if x.type.bits < 32 else FLOAT64
    inverse = select(y == 0, 0, 1 / _small_to_float(y, element))
    less_half = fma(_small_to_float(x, element), inverse, fma(abs(inverse), 0.5, -0.5))
    return _nearest_integer(less_half).to(x.type)


def _by_long_division(x: Value, y: Value) -> Value:
    """For any 64-bit integers: two digits, each estimated in float64, and a correction by one."""
    if x.type.kind == "int":
        # A negative quotient is ~((|x| - 1) / |y|).
        sign = select((x != 0) & (y != 0) & (x ^ y < 0), constant(-1, x.type), 0)
        magnitudes = (abs(x) + sign).view(UINT64), abs(y).view(UINT64)
        return _by_long_division(*magnitudes).view(x.type) ^ sign
    inverse = (1 - 2.0**-50) / y.to(FLOAT64)  # Too small, so that no remainder is negative.

    def digit(n: Value, place: int) -> Value:
        """n / (y 2^place) rounded down, in the low bits."""
        whole = fma(n.to(FLOAT64), inverse * 2.0**-place, 2.0**52 - 0.5)
        return greater(whole, 2.0**52).view(UINT64)

    # The first digit is the upper half of a word, which is cheap to multiply by.
    first = digit(x, 32) << 32
    rest = x - first * y
    return select(y == 0, 0, first + _corrected(digit(rest, 0) & 2**33 - 1, rest, y))


def _small_to_float(n: Value, element: ElementType) -> Value:
    if n.type.bits < 64:
        return n.to(element)
    shifter = _shifter(element)  # Only AVX-512 converts vectors of 64-bit integers.
    return (n.view(INT64) + shifter.bits).view(element) - shifter


def _nearest_integer(x: Value) -> Value:
    shifter = _shifter(x.type)
    return (x + shifter).bits - shifter.bits


def _shifter(element: ElementType) -> Value:
    """The middle of the floats that are 1 apart, whose bits count like integers."""
    return constant(1.5 * 2.0**element.fraction_bits, element)
