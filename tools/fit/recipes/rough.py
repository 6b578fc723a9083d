"""Recipes for results that are rounded to 16 bits. Their coefficients are float32."""

from mpmath import e, log, mpf, tanh

from lanewise.types.element import BFLOAT16, FLOAT16, FLOAT32
from tools.fit.recipe import minimax, nearest, recipe
from tools.fit.recipes import logarithm

NEAREST = (-0.5001, 0.5001)


def _exp2(degree, scale):
    return minimax(lambda r: 2**r - 1, NEAREST, range(1, degree + 1), FLOAT32, scale=scale)


@recipe(FLOAT16, BFLOAT16)
def rough_exp2(element):
    """2^r = 1 + r P(r) for |r| <= 1/2."""
    return _exp2({FLOAT16: 5, BFLOAT16: 4}[element], scale=lambda r: 2**r)


@recipe(FLOAT16, BFLOAT16)
def rough_exp2m1(element):
    """2^r - 1 = r P(r) for |r| <= 1/2, to a small relative error."""
    return _exp2({FLOAT16: 6, BFLOAT16: 5}[element], scale=None)


def _log(base, element):
    offsets = [nearest(-log(c, base), FLOAT32) for c in logarithm.log_inverses.make(FLOAT32)]
    terms = range(1, {FLOAT16: 5, BFLOAT16: 4}[element] + 1)
    return offsets, minimax(lambda r: log(1 + r, base), logarithm.reduced(FLOAT32), terms, FLOAT32)


@recipe(FLOAT16, BFLOAT16)
def rough_log(element):
    """-ln c for each of float32's inverses c, and P with ln(1 + r) = r P(r)."""
    return _log(e, element)


@recipe(FLOAT16, BFLOAT16)
def rough_log2(element):
    """The same in base 2."""
    return _log(2, element)


@recipe(FLOAT16, BFLOAT16)
def rough_log10(element):
    """The same in base 10."""
    return _log(10, element)


@recipe(FLOAT16, BFLOAT16)
def rough_tanh_limit(element):
    """From here on tanh rounds to 1."""
    return {FLOAT16: 4.53125, BFLOAT16: 3.5}[element]


@recipe(FLOAT16, BFLOAT16)
def rough_tanh(element):
    """N and D with tanh(x) = x N(x^2) / D(x^2), up to the limit."""
    top, bottom = {FLOAT16: (3, 3), BFLOAT16: (2, 2)}[element]
    # Multiplied through by D, whose leading coefficient is 1, the problem is linear.
    terms = [
        *range(1, 2 * top + 2, 2),
        *(lambda x, k=k: -tanh(x) * x ** (2 * k) for k in range(bottom)),
    ]
    fitted = minimax(
        lambda x: tanh(x) * x ** (2 * bottom),
        (0, rough_tanh_limit.make(element)),
        terms,
        FLOAT32,
        scale=lambda x: tanh(x) * (1 + x * x / mpf(6)) ** bottom,  # About the shape of D.
    )
    return fitted[: top + 1], (*fitted[top + 1 :], 1.0)
