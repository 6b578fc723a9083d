"""Python numbers to and from the bits of an element."""

from __future__ import annotations

import math

import numpy as np

from lanewise.types.element import FLOAT8_E8M0FNU, FLOAT64, ElementType, unsigned

Number = bool | int | float


def encode(number: Number, element: ElementType) -> int:
    """The bits of `number`: rounded once to a float type, wrapped to an integer type."""
    if not element.is_float:
        return int(bool(number)) if element.kind == "bool" else int(number) % (1 << element.width)
    if element is FLOAT64 or number == 0 or not math.isfinite(number):
        return int(element.dtype.type(float(number)).view(unsigned(element.bits).dtype))
    if element is FLOAT8_E8M0FNU:
        # The nearest power of two, with ties upward. Code 255 is NaN.
        fraction, power = math.frexp(number)
        code = max(power - (fraction < 0.75) + element.bias, 0)
        return min(code, 255) if number > 0 else 255
    # Integer arithmetic, because ml_dtypes rounds twice and the FPU may be flushing subnormals.
    numerator, denominator = abs(number).as_integer_ratio()
    exponent = max(numerator.bit_length() - denominator.bit_length(), 1 - element.bias)
    shift = element.fraction_bits - exponent
    unit = denominator << max(-shift, 0)
    significand, rest = divmod(numerator << max(shift, 0), unit)
    significand += 2 * rest + (significand & 1) > unit
    magnitude = ((exponent + element.bias - 1) << element.fraction_bits) + significand
    if magnitude > int(element.max.view(unsigned(element.bits).dtype)):
        return encode(math.inf if number > 0 else -math.inf, element)
    is_negative = number < 0 and (magnitude > 0 or element.has_negative_zero)
    return magnitude | is_negative << (element.width - 1)


def decode(bits: int, element: ElementType) -> Number:
    """The Python number that `bits` stand for."""
    scalar = np.array(bits, unsigned(element.bits).dtype).view(element.dtype)
    number: Number = float(scalar) if element.is_float else scalar.item()
    return number


def rounded(number: Number, element: ElementType) -> Number:
    """`number` as `element` holds it."""
    return decode(encode(number, element), element)
