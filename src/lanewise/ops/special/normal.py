"""The normal distribution and its inverse, and the scaled and inverse error functions.

Tails and derivatives are built on one smooth function, K, for which

    erfcx(z) = 1 / (sqrt(pi) (z + K(z))).

K falls from 0.56 to about 1 / (2 z). It is what would be left of differences that cancel, such as
erfcx'(z) = 2 z erfcx(z) - 2 / sqrt(pi), which is -2 K(z) erfcx(z).
"""

from __future__ import annotations

import math
from typing import Any

from lanewise.approx import coefficients
from lanewise.approx.coefficients.error_function import NORMAL_LAYOUT, NORMAL_TAIL_PIECES
from lanewise.approx.double_word import exact_product
from lanewise.approx.exponential import split_exp
from lanewise.approx.gaussian import gaussian_tail, locate, log_gaussian_tail, times_gaussian
from lanewise.approx.logarithm import log1p_of_small, log_plus
from lanewise.approx.pieces import Pieces, end_of, tabulated
from lanewise.approx.polynomial import inverse_powers
from lanewise.ir.control import branch
from lanewise.ir.primitives import fma, ldexp, lesser, rare, select
from lanewise.ir.value import Value
from lanewise.ops.definition import op
from lanewise.ops.selection import minimum
from lanewise.ops.signatures import FLOATS
from lanewise.ops.special.derivatives import next_tabulated
from lanewise.types.element import FLOAT64

__all__ = ["erfcinv", "erfcx", "erfinv", "log_ndtr", "ndtr", "ndtri"]

_ROOT_2, _ROOT_HALF = math.sqrt(2), math.sqrt(0.5)
_OVER_ROOT_PI = 0.5641895835477563
_OVER_ROOT_2_PI = 0.3989422804014327


@op(FLOATS, ulp=4, derivative=lambda dy, y, x: dy * _density(x), typical=(-5, 5))
def ndtr(x: Value) -> Value:
    """Phi(x), the standard normal distribution function."""
    tail = _tail(x)
    return select(x < 0, tail, 1 - tail)


def _tail(x: Value) -> Value:
    """Phi(-|x|)."""
    a, piece = locate(x, NORMAL_LAYOUT[x.type])
    return gaussian_tail(1, a, piece, NORMAL_TAIL_PIECES[x.type], rate=0.5)


@op(FLOATS, derivative=lambda dy, y, x: dy * -(x * y))
def _density(x: Value) -> Value:
    return times_gaussian(_OVER_ROOT_2_PI, x, rate=0.5)


@op(FLOATS, ulp=4, derivative=lambda dy, y, x: dy * _log_ndtr_slope(x), typical=(-5, 5))
def log_ndtr(x: Value) -> Value:
    """The logarithm of `ndtr`, accurate in both tails."""
    layout = NORMAL_LAYOUT[x.type]
    left = log_gaussian_tail(*locate(x, layout), NORMAL_TAIL_PIECES[x.type], rate=0.5)
    right = -abs(log1p_of_small(-_tail(x)).rounded())
    hazard = fma(_excess_far_out(x * -_ROOT_HALF, coefficients.normal.EXCESS, 0), _ROOT_2, -x)
    far = fma(x * -0.5, x, math.log(_OVER_ROOT_2_PI) - log_plus(hazard))
    return rare(x < -layout[-1], far, select(x < 0, left, right))


def hazard(a: Value) -> Value:
    """phi(a) / Phi(-a), for a >= 0."""
    return fma(_positive_excess(a * _ROOT_HALF), _ROOT_2, a)


@op(FLOATS, derivative=lambda dy, y, x: dy * (y * (-_ROOT_2 * _excess(x * -_ROOT_HALF, order=0))))
def _log_ndtr_slope(x: Value) -> Value:
    """phi(x) / Phi(x)."""
    left, density = hazard(abs(x)), _density(x)
    return select(x < 0, left, density / (1 - density / left))


@op(
    FLOATS, ulp=4, derivative=lambda dy, y, x: dy * (-2 * _excess(x, order=0) * y), typical=(-2, 10)
)
def erfcx(x: Value) -> Value:
    """exp(x^2) erfc(x), which does not underflow."""
    a = abs(x)
    mirrored, held = _OVER_ROOT_PI / (a + _positive_excess(a)), lesser(28, a)
    power = split_exp(*exact_product(held, held))
    return branch(x < 0, [ldexp(power.unscaled(), power.n + 1) - mirrored], [mirrored])[0]


def _positive_excess(z: Value, order: int = 0) -> Value:
    """K(z) or a derivative of it, for z >= 0."""
    tables = coefficients.normal.FINE_EXCESS if order else coefficients.normal.EXCESS
    x = z.to(FLOAT64) if order else z
    pieces = tables[x.type][0]
    far = _excess_far_out(x, tables, order)
    return rare(x > end_of(pieces), far, tabulated(x, pieces, order)).to(z.type)


def _excess_far_out(z: Value, tables: Any, order: int) -> Value:
    t = 1 / z
    return t * inverse_powers(t, tables[z.type][1], first=1, step=2, order=order)


@op(
    FLOATS,
    derivative=lambda dy, y, z, order: (
        dy * _excess(z, order=next_tabulated("erfcx or log_ndtr", order))
    ),
)
def _excess(z: Value, *, order: int) -> Value:
    """K(z) or a derivative of it."""
    # Below 0 nothing cancels in E = z + K, which has E' = 2 K E.
    sums: list[Value] = [_OVER_ROOT_PI / erfcx(z)]
    excesses = [sums[0] - z]
    for n in range(order):
        products = [excesses[k] * sums[n - k] * (2 * math.comb(n, k)) for k in range(n + 1)]
        sums.append(sum(products[1:], products[0]))
        excesses.append(sums[-1] if n else sums[-1] - 1)
    return branch(z < 0, [excesses[-1]], [_positive_excess(abs(z), order)])[0]


@op(
    FLOATS,
    ulp=4,
    derivative=lambda dy, y, x: dy * _inverse_slope(y, 1 - abs(x), is_normal=False),
    typical=(-0.999, 0.999),
)
def erfinv(x: Value) -> Value:
    """The inverse of `erf`."""
    central, _ = coefficients.normal.ERFINV_RATIO[x.type]
    w = -log_plus(fma(-x, x, 1))
    return select(abs(x) == 1, x * math.inf, x * tabulated(w, central))


@op(
    FLOATS,
    ulp=4,
    derivative=lambda dy, y, x: -dy * _inverse_slope(y, minimum(x, 2 - x), is_normal=False),
    typical=(0.001, 1.999),
)
def erfcinv(x: Value) -> Value:
    """The inverse of `erfc`."""
    return _inverse_of_complement(x, *coefficients.normal.ERFINV_RATIO[x.type])


@op(
    FLOATS,
    ulp=4,
    derivative=lambda dy, y, p: dy * _inverse_slope(y, minimum(p, 1 - p), is_normal=True),
    typical=(0.001, 0.999),
)
def ndtri(p: Value) -> Value:
    """The inverse of `ndtr`: the standard normal distribution's quantile."""
    return 0 - _inverse_of_complement(p + p, *coefficients.normal.NDTRI_RATIO[p.type])


def _inverse_of_complement(y: Value, central: Pieces, remote: Pieces) -> Value:
    """x G(w), where x = 1 - y, w = -log(1 - x^2), and G is tabulated."""
    w = -log_plus(fma(-y, y, y + y))
    extreme = select(w == math.inf, (1 - y) * w, tabulated(w, remote))
    ratio = tabulated(w, central)
    return rare(w > end_of(central), extreme, fma(-y, ratio, ratio))


@op(
    FLOATS,
    derivative=(
        lambda ds, s, y, tail, is_normal: ds * ((y if is_normal else 2 * y) * s),
        None,
    ),
)
def _inverse_slope(y: Value, tail: Value, *, is_normal: bool) -> Value:
    """1 / erf'(y) or 1 / phi(y): a function of y alone, whose `tail` is known more exactly.

    exp(y^2) would magnify the rounding of y some y^2 times, and erfcx(y) / tail does not.
    """
    a = abs(y)
    ratio = 1 / hazard(a) if is_normal else 0.5 / (a + _positive_excess(a))
    return select(tail == 0, math.inf, ratio / tail)
