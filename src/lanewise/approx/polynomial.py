"""Polynomial evaluation. Coefficients go from the constant term up."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import count

from lanewise.ir.primitives import fma
from lanewise.ir.value import Operand, Value, constant


def polynomial(x: Value, coefficients: Sequence[Operand]) -> Value:
    """Horner's rule: the fewest operations. Loops hide its latency by running several vectors."""
    *rest, last = coefficients
    total = last if isinstance(last, Value) else constant(last, x.type)
    for coefficient in reversed(rest):
        total = fma(total, x, coefficient)
    return total


def differentiated(coefficients: Sequence[float], order: int) -> list[float]:
    """The coefficients of a polynomial's derivative."""
    return [c * math.perm(power, order) for power, c in enumerate(coefficients)][order:]


def divided_difference(a: Value, b: Value, coefficients: Sequence[Operand]) -> Value:
    """(P(a) - P(b)) / (a - b), without the subtraction that would cancel."""
    *rest, last = coefficients[1:]
    at_a = slope = polynomial(a, [last])
    for coefficient in reversed(rest):
        at_a = fma(at_a, a, coefficient)
        slope = fma(slope, b, at_a)
    return slope


def taylor(x: Value, coefficient: Callable[[int], float], order: int, reach: float) -> Value:
    """A derivative of the sum of coefficient(k) x^k, for |x| <= reach. The terms must die out."""
    series: list[float] = []
    largest, scale = 0.0, 1.0
    for k in count(order):
        series.append(coefficient(k) * math.perm(k, order))
        size = abs(series[-1]) * scale
        if 0 < size < largest * float(x.type.eps) / 64:
            break
        largest, scale = max(largest, size), scale * reach
    if not any(series[1::2]):
        return polynomial(x * x, series[:-1:2])
    return polynomial(x, series[:-1]) if any(series[::2]) else x * polynomial(x * x, series[1:-1:2])


def inverse_powers(t: Value, series: Sequence[float], first: float, step: int, order: int) -> Value:
    """x^first times a derivative of the sum of series[k] / x^(first + step k), with t = 1 / x."""
    for done in range(order):
        series = [-(first + step * k + done) * c for k, c in enumerate(series)]
    total = polynomial(math.prod([t] * (step - 1), start=t), series)
    return math.prod([t] * order, start=total)
