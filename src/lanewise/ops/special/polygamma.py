"""The derivatives of the logarithm of the gamma function."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from lanewise.approx import coefficients
from lanewise.approx.exponential import decay
from lanewise.approx.logarithm import log_plus
from lanewise.approx.pieces import end_of, tabulated
from lanewise.approx.polynomial import divided_difference, polynomial
from lanewise.ir.control import branch, piecewise, while_loop
from lanewise.ir.primitives import floor, fma, is_nan, lesser, rare, rint, select
from lanewise.ir.value import Operand, Value, constant
from lanewise.ops.definition import op
from lanewise.ops.elementary.logarithm import log1p
from lanewise.ops.signatures import FLOATS
from lanewise.ops.special.derivatives import missing
from lanewise.ops.special.extended import Extended
from lanewise.ops.special.half_turns import sinpi
from lanewise.ops.special.stirling import stirling_remainder
from lanewise.types.element import FLOAT64, ElementType

__all__ = ["digamma", "polygamma", "psi"]

_MOST_STEPS = 100


def is_pole(x: Value) -> Value:
    """Whether x is 0, a negative integer or -inf."""
    return (x <= 0) & (floor(x) == x)


@op(
    FLOATS,
    ulp=4,
    derivative=lambda dy, y, x: dy * polygamma(1, x),
    typical=(0.1, 20),
    aliases=("psi",),
)
def digamma(x: Value) -> Value:
    """The derivative of `gammaln`. NaN at a negative integer."""
    tables, t = coefficients.gamma, 1 / x
    # From 1/2 to 8 it is its one zero's factor times a smooth function. Below, it is shifted by 1.
    pieces, (zero, zero_low) = tables.DIGAMMA_RATIO[x.type], tables.DIGAMMA_ZERO[x.type]
    is_small = x < 0.5
    z = select(is_small, x + 1, x)
    ratio = tabulated(z, pieces)
    moderate = fma(z - zero, ratio, fma(ratio, -zero_low, select(is_small, -t, 0)))
    large = log_plus(x, -t * fma(t, polynomial(t * t, tables.DIGAMMA_SERIES[x.type]), 0.5))
    positive = piecewise((x < end_of(pieces), moderate), otherwise=large)
    return rare(x < 0, select(is_pole(x), math.nan, _reflected_digamma(x)), positive)


psi = digamma


def _reflected_digamma(x: Value) -> Value:
    """digamma(1 - x) - pi cot(pi x). The terms cancel once between each pair of poles."""
    z, r = 1 - Extended.of(x), Extended.of(x - rint(x))
    t = 1 / z.high
    error = t * fma(t, tabulated(t, coefficients.gamma.DIGAMMA_ERROR[x.type]), 0.5)
    far_poles = r.high * polynomial(r.high * r.high, coefficients.gamma.COTANGENT_SERIES[x.type])
    near_poles = 1 / r + (r + r) / (r * r - 1)
    return (z.log() - error - far_poles - near_poles).rounded()


@op(
    FLOATS,
    ulp=8,
    derivative=(missing("polygamma", "n"), lambda dy, y, n, x: dy * polygamma(n + 1, x)),
)
def polygamma(n: Value, x: Value) -> Value:
    """The n-th derivative of `digamma`. NaN unless n is a whole number, and not negative."""
    is_whole = (n >= 2) & (floor(n) == n) & (n < math.inf)
    pieces = (n == 1, _trigamma(x)), (n == 0, digamma(x)), (is_whole, _higher_polygamma(n, x))
    return piecewise(*pieces, otherwise=math.nan)


def _trigamma(x: Value) -> Value:
    # Below 0 it is (pi / sin(pi x))^2 - trigamma(1 - x), and below 1, 1 / x^2 + trigamma(1 + x).
    t = 1 / select(x < 1, 1 + abs(x), x)
    error = tabulated(t, coefficients.gamma.TRIGAMMA_ERROR[x.type])
    shifted = fma(t * t, fma(t, error, 0.5), t)
    inverse = 1 / x
    positive = select(x < 1, fma(inverse, inverse, shifted), shifted)
    cosecant = math.pi / sinpi(x.to(FLOAT64))
    reflected = fma(cosecant, cosecant, -shifted.to(FLOAT64)).to(x.type)
    return rare(x < 0, select(is_pole(x), math.inf, reflected), positive)


def _higher_polygamma(order: Value, argument: Value) -> Value:
    """(-1)^s n! times the sum over k >= 0 of (x + k)^-s, where s = n + 1.

    Terms are taken relative to the largest, m^-s. For x < 0, m is the distance to the nearest pole,
    and the sum is that over all integers k, run both ways from the pole, less that over k < 0.
    """
    s, x, is_even = order.to(FLOAT64) + 1, argument.to(FLOAT64), floor(order * 0.5) * 2 == order
    # Halfway between two poles, their terms may cancel exactly.
    x = select((x < 0) & is_even & (abs(x - rint(x)) == 0.5), 1 - x, x)
    reflects, r = x < 0, x - rint(x)
    m = select(reflects, abs(r), x)
    parity = select(is_even, constant(-1, FLOAT64), 1)  # (-1)^s
    side = select(reflects & (r < 0), parity, 1)
    is_finite = (m > 0) & (m < math.inf) & (s > 2) & (s < math.inf)

    def add_run(run: Value, total: Value) -> Sequence[Value]:
        offset = select(run == 0, 0, select(run == 1, fma(m, -2, 1), (1 - m) - x))
        sign = select(run == 0, side, select(run == 1, side * parity, -parity))
        return run + 1, fma(sign, _scaled_zeta(s, m, offset, argument.type), total)

    runs, zero = select(reflects, constant(3, FLOAT64), 1), constant(0, FLOAT64)
    _, total = while_loop(lambda run, total: is_finite & (run < runs), add_run, [zero, zero])
    wide = Extended(argument.type, s)
    log = (wide.log_over(wide.like(m)) - 1) * s - wide.log() * 0.5 + stirling_remainder(wide)
    result = log.exp(total * parity)
    limit = select(is_nan(x), x, parity * select(x > 0, zero, math.inf))
    return select(is_finite, result, limit).to(argument.type)


def _scaled_zeta(s: Value, m: Value, offset: Value, element: ElementType) -> Value:
    """The sum over k >= 0 of (m / (m + offset + k))^s.

    Terms are added until they vanish, or are smooth enough for the Euler-Maclaurin formula.
    """
    smooth_from = (s + 9) * (1 if element is FLOAT64 else 0.5)
    negligible = float(element.eps) / 2**10

    def power(distance: Value) -> Value:
        return decay(-s * log1p(distance / m)).rounded()

    def step(distance: Value, term: Value, total: Value) -> Sequence[Value]:
        term = power(distance + 1)
        return distance + 1, term, total + term

    (first,) = branch(offset != 0, [power(offset)], [1])
    distance, term, total = while_loop(
        lambda distance, term, total: (m + distance < smooth_from) & (term > negligible),
        step,
        [offset, first, constant(0, FLOAT64)],
    )
    w = m + distance
    t = 1 / w
    *ratios, last = coefficients.gamma.BERNOULLI_RATIOS[FLOAT64]
    series = constant(last, FLOAT64)
    for j in reversed(range(len(ratios))):
        series = fma(series, (s + (2 * j + 1)) * t * ((s + (2 * j + 2)) * t), ratios[j])
    tail = w / (s - 1) + fma(s * t, series, -0.5)
    return first + fma(term, select(w < smooth_from, 0, tail), total)


def _gap_by_step(dy: Any, y: Any, x: Any, step: Any, *, order: int) -> Any:
    return dy * polygamma(order + 1, x + step)


@op(
    FLOATS,
    derivative=(lambda dy, y, x, step, order: dy * _gap(x, step, order=order + 1), _gap_by_step),
)
def _gap(x: Value, step: Value, *, order: int) -> Value:
    """polygamma(order, x + step) - polygamma(order, x), which does not cancel for a small step."""
    start, h, s = x.to(FLOAT64), step.to(FLOAT64), order + 1
    is_summed = (lesser(h, start + h) > -_MOST_STEPS) & (start > -_MOST_STEPS)

    def difference(w: Value, series: Sequence[Operand]) -> Value:
        """P(1 / w) - P(1 / (w + h))."""
        t, u = 1 / w, 1 / (w + h)
        return h / (w + h) * t * divided_difference(t, u, series)

    w, total = while_loop(
        lambda w, total: is_summed & (lesser(w, w + h) < 9 + order),
        lambda w, total: (w + 1, total + difference(w, [0] * s + [1])),
        [start, constant(0, FLOAT64)],
    )
    # The Euler-Maclaurin formula for the rest.
    tail = [0.0] * order + [order and 1 / order, 0.5]
    for j, ratio in enumerate(coefficients.gamma.BERNOULLI_RATIOS[FLOAT64]):
        tail += [ratio * math.perm(s + 2 * j, 2 * j + 1), 0]
    total += difference(w, tail[:-1])
    gap = total * ((-1) ** order * math.factorial(order)) if order else total + log1p(h / w)
    reflected = polygamma(order, start + h) - polygamma(order, start)
    return rare(~is_summed, reflected, gap).to(x.type)


polygamma_gap = _gap
