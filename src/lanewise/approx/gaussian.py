"""The Gaussian and the area under its tail, which the error function's family is built on."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.approx.coefficients.error_function import SHORT_LN_2, WIDE_EXP
from lanewise.approx.coefficients.exponential import LN_2
from lanewise.approx.double_word import exact_product
from lanewise.approx.exponential import split_exp
from lanewise.approx.polynomial import polynomial
from lanewise.ir.primitives import fma, ldexp, lesser, lookup
from lanewise.ir.value import Operand, Value

Tables = Sequence[Sequence[float]]


def locate(x: Value, layout: Sequence[float]) -> tuple[Value, Value]:
    """|x|, held to where the tail underflows, and the index of its piece."""
    scale, offset, end = layout
    a = lesser(end, abs(x))
    return a, fma(a, scale, offset).bits >> x.type.fraction_bits - 1


def gaussian_tail(factor: Operand, a: Value, piece: Value, tables: Tables, rate: float) -> Value:
    """factor 2^(rate (g(a) - a^2) / L), for the tabulated g, L ~ ln 2, and a rate of 1 or 1/2."""
    element, unit = a.type, SHORT_LN_2[a.type] / rate
    centre, value, *slope = (lookup(table, piece, element) for table in tables)
    h = a - centre
    # The tangent of g is enough to choose the power of two, which then need not wait for the rest.
    shifter = 1.5 * 2.0**element.fraction_bits
    n = fma(fma(-a, a, fma(h, slope[0], value)), 1 / unit, shifter) - shifter
    # The large terms cancel before anything is rounded.
    r = fma(h, polynomial(h, slope), fma(-a, a, fma(n, -unit, value)))
    series = [c * rate**power for power, c in enumerate(WIDE_EXP[element], 1)]
    return ldexp(fma(factor * r, polynomial(r, series), factor), n)


def log_gaussian_tail(a: Value, piece: Value, tables: Tables, rate: float) -> Value:
    """The logarithm of `gaussian_tail` with a factor of 1."""
    centre, value, *slope = (lookup(table, piece, a.type) for table in tables)
    h, (high, low), short = a - centre, LN_2[a.type], SHORT_LN_2[a.type]
    scaled = fma(h, polynomial(h, slope), fma(-a, a, value)) * rate
    return fma(scaled, (high - short + low) / short, scaled)


def times_gaussian(factor: Operand, x: Value, rate: float) -> Value:
    """factor exp(-rate x^2)."""
    a = lesser(40, abs(x))  # From here on the result is 0.
    power = split_exp(*exact_product(a, -rate * a))
    return ldexp(factor * power.unscaled(), power.n)
