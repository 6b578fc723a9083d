"""Recipes for sine, cosine and tangent."""

from mpmath import cos, cot, floor, ldexp, nint, pi, sin, workprec

from lanewise.types.element import BFLOAT16, FLOAT16, FLOAT32, FLOAT64
from tools.fit.recipe import columns, minimax, nearest, recipe, split


def reduced_interval(element):
    """A little over pi / 4, because the multiple of pi / 2 comes from a rounded product."""
    return 0, pi / 4 * {FLOAT32: 1.008, FLOAT64: 1.0002}[element]


def nearest_multiple(number, exponent):
    """The multiple of 2^exponent that is nearest to `number`."""
    return ldexp(nint(ldexp(number, -exponent)), exponent)


@recipe()
def half_pi(element):
    """pi / 2 in three words."""
    return split(pi / 2, element, 3)


@recipe()
def turns_per_radian(element):
    """2^(g j) / (2 pi) in four words, for each group j of g exponents.

    Bits that only add whole turns are left out. With f fraction bits in the type, word i is a
    multiple of 2^(-2 - i f), except for the last.
    """
    groups = {FLOAT32: 16, FLOAT64: 32}[element]
    f = element.fraction_bits

    def words(scale):
        rest = ldexp(1 / (2 * pi), scale)
        rest -= nearest_multiple(rest, f - 1)
        for i in range(3):
            word = nearest_multiple(rest, -2 - i * f)
            rest -= word
            yield float(word)
        yield nearest(rest, element)

    scales = range(0, element.bias, (element.bias + 1) // groups)
    with workprec(element.bias + 4 * element.bits):
        return columns(tuple(words(scale)) for scale in scales)


@recipe()
def sin_tail(element):
    """sin(r) = r + r^3 P(r^2) for |r| <= pi / 4."""
    degree = {FLOAT32: 7, FLOAT64: 13}[element]
    powers = range(3, degree + 1, 2)
    return minimax(sin, reduced_interval(element), powers, element, known=lambda r: r)


@recipe()
def cos_tail(element):
    """cos(r) = 1 + r^2 P(r^2) for |r| <= pi / 4."""
    degree = {FLOAT32: 8, FLOAT64: 14}[element]
    powers = range(2, degree + 1, 2)
    return minimax(cos, reduced_interval(element), powers, element, known=lambda r: 1)


@recipe()
def cot_tail(element):
    """r cot(r) = 1 + r^2 P(r^2) for |r| <= pi / 4."""
    degree = {FLOAT32: 8, FLOAT64: 18}[element]
    powers = range(2, degree + 1, 2)
    # Rounding errors in tan peak near pi / 4, so the fit must be closest there.
    return minimax(
        lambda r: r * cot(r),
        reduced_interval(element),
        powers,
        element,
        known=lambda r: 1,
        scale=lambda r: 1 - 1.25 * r * r,
    )


@recipe(FLOAT32)
def half_pi_from_below(element):
    """pi / 2 in two positive words, so that subtracting 0 times each keeps -0.0."""
    high = float(ldexp(floor(ldexp(pi / 2, element.fraction_bits)), -element.fraction_bits))
    return high, nearest(pi / 2 - high, element)


@recipe(FLOAT16, BFLOAT16)
def rough_sin(element):
    """sin(r) = r (1 + r^2 P(r^2)) for |r| <= pi / 2, in float32."""
    powers = range(3, {FLOAT16: 9, BFLOAT16: 7}[element] + 1, 2)
    return minimax(sin, (0, pi / 2 * 1.004), powers, FLOAT32, known=lambda r: r)


@recipe(FLOAT16, BFLOAT16)
def rough_cot(element):
    """r cot(r) = 1 + r^2 P(r^2) for |r| <= pi / 4, in float32."""
    powers = range(2, {FLOAT16: 8, BFLOAT16: 6}[element] + 1, 2)
    interval = reduced_interval(FLOAT32)
    return minimax(lambda r: r * cot(r), interval, powers, FLOAT32, known=lambda r: 1)
