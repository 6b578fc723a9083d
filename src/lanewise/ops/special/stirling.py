"""The logarithm of the gamma function in the forms that other functions are built on.

Stirling's formula is exact once its error is added, and that is a small, smooth function:

    ln gamma(z) = (z - 1/2) ln z - z + ln sqrt(2 pi) + error(z).

So the large terms of a ratio of gamma functions can be cancelled on paper.
"""

from __future__ import annotations

from lanewise.approx import coefficients
from lanewise.approx.pieces import tabulated
from lanewise.ir.value import Value
from lanewise.ops.special.extended import Extended
from lanewise.types.element import FLOAT64, ElementType


def stirling_error(z: Value, element: ElementType) -> Value:
    """The error at a float64 z >= 1, as accurately as a result of type `element` needs it."""
    return tabulated(1 / z, coefficients.gamma.STIRLING_ERROR[element])


def stirling_remainder(z: Extended) -> Extended:
    """The formula's constant and its error, for z >= 1."""
    return z.like(coefficients.gamma.LOG_ROOT_TWO_PI[FLOAT64]) + stirling_error(z.high, z.element)


def log_gamma_ratio(x: Value) -> Value:
    """ln gamma(x) / ((x - 1) (x - 2)), for 1/2 <= x < 8."""
    return tabulated(x, coefficients.gamma.LOG_GAMMA_RATIO[x.type])
