"""Bessel functions of the first kind, of orders 0 and 1: J, the modified I, and exp(-|x|) I."""

from __future__ import annotations

import math

from lanewise.approx import coefficients
from lanewise.approx.angle import Angle, flip_sign, of_angle, sine
from lanewise.approx.coefficients.trigonometric import HALF_PI
from lanewise.approx.double_word import DoubleWord, exact_sum, ordered_sum
from lanewise.approx.exponential import overflow_limit, split_exp
from lanewise.approx.pieces import end_of, tabulated
from lanewise.approx.polynomial import inverse_powers, polynomial, taylor
from lanewise.ir.control import piecewise
from lanewise.ir.primitives import copysign, fma, greater, ldexp, lesser, rare, select, sqrt
from lanewise.ir.value import Value
from lanewise.ops.definition import op
from lanewise.ops.signatures import FLOATS
from lanewise.ops.special.derivatives import next_tabulated
from lanewise.types.element import FLOAT64

__all__ = ["i0", "i0e", "i1", "i1e", "j0", "j1"]

_TYPICAL = (-20, 20)


@op(FLOATS, ulp=4, derivative=lambda dy, y, x: dy * i1(x), typical=_TYPICAL)
def i0(x: Value) -> Value:
    """The modified Bessel function of order 0."""
    return greater(1, _unscaled(i0e(x), x))


@op(
    FLOATS,
    ulp=4,
    derivative=lambda dy, y, x: dy * _derivative_of_first(x, is_modified=True, order=1),
    typical=_TYPICAL,
)
def i1(x: Value) -> Value:
    """The modified Bessel function of order 1."""
    return _unscaled(i1e(x), x)


def _unscaled(scaled: Value, x: Value) -> Value:
    """scaled e^|x|. As in SciPy, it is NaN at an infinity."""
    power = split_exp(lesser(2 * overflow_limit(x.type), abs(x)))
    return fma(x, 0, ldexp(scaled * power.unscaled(), power.n))


@op(
    FLOATS,
    ulp=4,
    derivative=lambda dy, y, x: dy * _scaled_derivative(x, nu=0, order=1),
    typical=_TYPICAL,
)
def i0e(x: Value) -> Value:
    """exp(-|x|) i0(x), which does not overflow."""
    return _scaled(abs(x), 0)


@op(
    FLOATS,
    ulp=4,
    derivative=lambda dy, y, x: dy * _scaled_derivative(x, nu=1, order=1),
    typical=_TYPICAL,
)
def i1e(x: Value) -> Value:
    """exp(-|x|) i1(x), which does not overflow."""
    return copysign(_scaled(abs(x), 1), x)


def _scaled(a: Value, nu: int) -> Value:
    pieces, (_, *series) = coefficients.bessel.SCALED_I[a.type][nu]
    root, t = _root_of_quotient(0.5 / math.pi, a), 1 / a
    return rare(
        a > end_of(pieces), fma(root, t * polynomial(t, series), root), tabulated(a, pieces)
    )


def _root_of_quotient(numerator: Value | float, a: Value) -> Value:
    """sqrt(numerator / a), scaled so that the quotient is never subnormal."""
    return sqrt(numerator * 64 / a) / 8


@op(
    FLOATS,
    derivative=lambda dy, y, x, nu, order: (
        dy * _scaled_derivative(x, nu=nu, order=next_tabulated("i0e or i1e", order))
    ),
)
def _scaled_derivative(x: Value, *, nu: int, order: int) -> Value:
    """From the polynomials themselves, since i1e - i0e cancels. One that jumps at 0 is 0 there."""
    pieces, series = coefficients.bessel.FINE_SCALED_I[FLOAT64][nu]
    a = abs(x).to(FLOAT64)
    far = _root_of_quotient(0.5 / math.pi, a) * inverse_powers(1 / a, series, 0.5, 1, order)
    right = rare(a > end_of(pieces), far, tabulated(a, pieces, order)).to(x.type)
    return select(x == 0, 0, flip_sign(right, x.bits)) if (nu + order) % 2 else right


@op(FLOATS, ulp=4, derivative=lambda dy, y, x: -dy * j1(x), typical=_TYPICAL)
def j0(x: Value) -> Value:
    """The Bessel function of order 0."""
    return _oscillating(abs(x), 0)


@op(
    FLOATS,
    ulp=4,
    derivative=lambda dy, y, x: dy * _derivative_of_first(x, is_modified=False, order=1),
    typical=_TYPICAL,
)
def j1(x: Value) -> Value:
    """The Bessel function of order 1."""
    return flip_sign(_oscillating(abs(x), 1), x.bits)


def _oscillating(a: Value, nu: int) -> Value:
    """J(a): from pieces about its first zeros, and then as a modulus times a sine."""
    tables, element, t = coefficients.bessel, a.type, 1 / a
    lag = t * polynomial(t * t, tables.J_PHASE[element][nu])

    def wave(angle: Angle) -> Value:
        """sin(angle + pi / 4 + lag), with the sum reduced again."""
        quadrant, (r, low) = angle
        side = -(r + lag)
        eighth, eighth_low = (copysign(word / 2, side) for word in HALF_PI[element][:2])
        first = ordered_sum(eighth, r)
        high, last = exact_sum(first.high, lag)
        low = low + first.low + last + eighth_low * math.copysign(1, HALF_PI[element][1])
        is_next = (eighth < 0).to(quadrant.type)
        return sine(Angle(quadrant + is_next, DoubleWord(high, low)))

    modulus = _root_of_quotient(polynomial(t * t, tables.J_MODULUS[element][nu]), a)
    pieces = tables.J_PIECES[element][nu]
    far = modulus * of_angle(wave, a, quarter_turns=-nu)
    return piecewise((a > end_of(pieces), far), otherwise=tabulated(a, pieces))


@op(
    FLOATS,
    derivative=lambda dy, y, x, is_modified, order: (
        dy * _derivative_of_first(x, is_modified=is_modified, order=order + 1)
    ),
)
def _derivative_of_first(x: Value, *, is_modified: bool, order: int) -> Value:
    """A derivative of f1, which is I1 or J1.

    As f0' = sign f1 and f1' = f0 - t f1, with t = 1 / x, each is A(t) f0 + B(t) f1 for some
    polynomials A and B. Those terms cancel near 0, where the power series takes over.
    """
    sign, powers = 1 if is_modified else -1, range(order + 1)
    a, b = [0] * (order + 1), [1] + [0] * order
    for _ in range(order):
        a, b = (
            [b[k] - (k - 1) * a[k - 1] for k in powers],
            [sign * a[k] - k * b[k - 1] for k in powers],
        )
    f0, f1, t = *((i0e(x), i1e(x)) if is_modified else (j0(x), j1(x))), 1 / x
    far = fma(polynomial(t, b), f1, polynomial(t, a[:-1]) * f0)

    def coefficient(power: int) -> float:
        k, is_odd = divmod(power, 2)
        return is_odd * int(sign**k) / (math.factorial(k) * math.factorial(k + 1) << power)

    reach = 1 + order / 2
    series = taylor(x, coefficient, order, reach)
    return select(abs(x) < reach, series, _unscaled(far, x) if is_modified else far)
