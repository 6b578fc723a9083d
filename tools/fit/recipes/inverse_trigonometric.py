"""Recipes for the inverse sine, cosine and tangent."""

from mpmath import acos, asin, atan, pi, sqrt, tan

from lanewise.types.element import BFLOAT16, FLOAT16, FLOAT32, FLOAT64
from tools.fit.recipe import accurate_point, columns, minimax, recipe, split


def odd_tail(f, end, degree, element):
    """P, where f(x) = x + x^3 P(x^2) on [0, end]."""
    return minimax(f, (0, end), range(3, degree + 1, 2), element, known=lambda x: x)


@recipe()
def quarter_pi(element):
    """pi / 4 in two words. The first times 3 is exact."""
    return split(pi / 4, element, bits=element.fraction_bits - 1)


@recipe()
def asin_tail(element):
    """asin(x) = x + x^3 P(x^2) for |x| <= 1/2."""
    return odd_tail(asin, 0.5, {FLOAT32: 11, FLOAT64: 25}[element], element)


@recipe()
def atan_tail_to_quarter(element):
    """atan(x) = x + x^3 P(x^2) for |x| <= 1/4."""
    return odd_tail(atan, 0.25, {FLOAT32: 7, FLOAT64: 17}[element], element)


@recipe()
def atan_tail_to_half(element):
    """atan(x) = x + x^3 P(x^2) for |x| <= 1/2."""
    return odd_tail(atan, 0.5, {FLOAT32: 11, FLOAT64: 25}[element], element)


@recipe()
def atan_centres(element):
    """A centre c and atan(c) for each half binade, by the last three bits that tell it.

    In order they start at 2 (and go on to infinity), 0, 1/4, 3/8, 1/2, 3/4, 1 and 3/2.
    """
    centres = (4.2, 0.28, 0.44, 0.56, 0.87, 1.2, 1.7)
    last, *rest = (accurate_point(atan, tan, centre, element) for centre in centres)
    return columns([last, (0.0, 0.0), *rest])


@recipe(FLOAT16, BFLOAT16)
def rough_asin(element):
    """asin(x) = x + x^3 P(x^2) for |x| <= 1/2, in float32."""
    return odd_tail(asin, 0.5, {FLOAT16: 9, BFLOAT16: 7}[element], FLOAT32)


@recipe(FLOAT16, BFLOAT16)
def rough_acos(element):
    """acos(x) = sqrt(1 - x) P(x) on [0, 1], in float32."""
    powers = range({FLOAT16: 7, BFLOAT16: 6}[element])
    return minimax(lambda x: acos(x) / sqrt(1 - x), (0, 1), powers, FLOAT32)


@recipe(FLOAT16, BFLOAT16)
def rough_atan(element):
    """atan(x) = x + x^3 P(x^2) for |x| <= 1, in float32."""
    return odd_tail(atan, 1, {FLOAT16: 13, BFLOAT16: 11}[element], FLOAT32)
