"""exprel, and the Box-Cox transformations, which are log(x) exprel(lmbda log(x))."""

from __future__ import annotations

import math
from typing import Any

from lanewise.approx.exponential import split_exp
from lanewise.approx.polynomial import polynomial, taylor
from lanewise.ir.primitives import (
    clamp,
    copysign,
    exponent,
    floor,
    fma,
    greater,
    ldexp,
    lesser,
    rare,
    select,
    significand,
)
from lanewise.ir.value import Value, constant
from lanewise.ops import arithmetic
from lanewise.ops.definition import op
from lanewise.ops.elementary.exponential import expm1
from lanewise.ops.selection import where
from lanewise.ops.signatures import FLOATS
from lanewise.ops.special import extended
from lanewise.ops.special.extended import REACH, Extended, scaled_product
from lanewise.types.element import FLOAT64

__all__ = ["boxcox", "boxcox1p", "exprel", "inv_boxcox", "inv_boxcox1p"]

# Beyond this, 1 is lost beside e^x.
_SATURATED = 40
# Below this, e^x - 1 and ln(1 + x) are x even in extended precision.
_NEGLIGIBLE = 2.0**-70


@op(
    FLOATS,
    ulp=4,
    derivative=lambda dy, y, x: dy * _exprel_derivative(x, order=1),
    typical=(-10, 10),
)
def exprel(x: Value) -> Value:
    """(e^x - 1) / x, and 1 at 0."""
    moderate = select(x == 0, 1, expm1(lesser(_SATURATED, x)) / x)
    return rare(x > _SATURATED, ldexp(*_far_from_zero(x, 0)), moderate)


@op(FLOATS, derivative=lambda dy, y, x, order: dy * _exprel_derivative(x, order=order + 1))
def _exprel_derivative(x: Value, *, order: int) -> Value:
    return ldexp(*_split_derivative(x, order))


def _split_derivative(x: Value, order: int) -> tuple[Value, Value]:
    """(m, n), where a derivative of exprel is m 2^n."""
    reach, (m, n) = 1 + 0.75 * order, _far_from_zero(x, order)
    series = taylor(x, lambda k: 1 / math.factorial(k + 1), order, reach)
    return select(abs(x) < reach, series, m), select(abs(x) < reach, 0, n)


def _far_from_zero(x: Value, order: int) -> tuple[Value, Value]:
    """The same by (e^x A(x) - A(0)) / x^(order + 1), where A + A' = x^order."""
    held, x = clamp(x, -REACH, REACH), lesser(REACH, x)
    power = split_exp(held)
    n = greater(floor(power.n), 0)
    a = [(-1) ** (order - k) * math.perm(order, order - k) for k in range(order + 1)]
    m = fma(ldexp(power.unscaled(), power.n - n), polynomial(held, a), ldexp(-a[0], -n))
    for _ in range(order + 1):
        m /= x
    return m, n


def _box_cox_rules(**fixed: int) -> tuple[Any, Any]:
    def by_x(dy: Any, y: Any, x: Any, lmbda: Any, **options: int) -> Any:
        return dy * _power_slope(x, lmbda, **fixed, **options)

    def by_lmbda(dy: Any, y: Any, x: Any, lmbda: Any, **options: int) -> Any:
        options |= fixed
        return dy * _box_cox_derivative(
            x, lmbda, shift=options["shift"], order=options["order"] + 1
        )

    return by_x, by_lmbda


@op(FLOATS, ulp=4, derivative=_box_cox_rules(shift=0, order=0), typical=((0.01, 100), (-2, 2)))
def boxcox(x: Value, lmbda: Value) -> Value:
    """(x^lmbda - 1) / lmbda, and log(x) where lmbda is 0."""
    return _box_cox(_log(x, 0), lmbda.to(FLOAT64)).to(x.type)


@op(FLOATS, ulp=4, derivative=_box_cox_rules(shift=1, order=0), typical=((-0.9, 100), (-2, 2)))
def boxcox1p(x: Value, lmbda: Value) -> Value:
    """`boxcox` of 1 + x, without cancellation near 0."""
    return _box_cox(_log(x, 1), lmbda.to(FLOAT64)).to(x.type)


def _log(x: Value, shift: int) -> Extended:
    """ln(shift + x)."""
    wide = Extended.of(select(x < -shift, math.nan, x))
    return wide.log1p() if shift else wide.log()


def _box_cox(log: Extended, rate: Value) -> Value:
    t = log * rate
    # Where x^lmbda overflows, the quotient may not.
    power, divisor = t.power(), copysign(significand(rate), rate)
    huge = select(
        abs(rate) < math.inf, ldexp(power.unscaled() / divisor, power.n - exponent(rate)), math.nan
    )
    result = rare(t.high > _SATURATED, huge, t.expm1() / rate)
    return select((rate == 0) | (abs(t.high) < _NEGLIGIBLE), log.value, result)


@op(FLOATS, derivative=_box_cox_rules())
def _box_cox_derivative(x: Value, lmbda: Value, *, shift: int, order: int) -> Value:
    """A derivative by lmbda of the transformation of shift + x."""
    return _derivative_by_rate(_log(x, shift), lmbda.to(FLOAT64), order).to(x.type)


def _derivative_by_rate(log: Extended, rate: Value, order: int) -> Value:
    t, factors, n = _factors_of_derivative(log, rate, order)
    # Where x^lmbda vanishes, the transformation is -1 / lmbda.
    vanished = math.prod([-1 / rate] * order, start=-math.factorial(order) / rate)
    return select(t < -100, vanished, scaled_product(factors, n))


def _factors_of_derivative(
    log: Extended, rate: Value, order: int
) -> tuple[Value, list[Value], Value]:
    """(t, factors, n): t is rate log, and the derivative is the factors' product times 2^n."""
    t = (log * rate).where(rate != 0, 0).normalised()
    m, n = _split_derivative(t.high, order)
    if t.low is not None:  # For large t, the slope of the logarithm of m 2^n is nearly 1.
        m = fma(m, select((t.high > 2) & (t.high < REACH), t.low, 0), m)
    return t.high, [m, *[log.value] * (order + 1)], n


def _power_curvature(dy: Any, y: Any, x: Any, lmbda: Any, *, shift: int, order: int) -> Any:
    curvature = (lmbda - 1) * _power_slope(x, lmbda - 1, shift=shift, order=order)
    if order:
        return dy * (curvature + order * _power_slope(x, lmbda - 1, shift=shift, order=order - 1))
    return dy * where((lmbda == 1) & (x == -shift), 0, curvature)


@op(
    FLOATS,
    derivative=(
        _power_curvature,
        lambda dy, y, x, lmbda, shift, order: (
            dy * _power_slope(x, lmbda, shift=shift, order=order + 1)
        ),
    ),
)
def _power_slope(x: Value, lmbda: Value, *, shift: int, order: int) -> Value:
    """z^(lmbda - 1) ln(z)^order at z = shift + x: the derivative of `_box_cox_derivative` by x."""
    log = _log(x, shift)
    t = (log * (Extended.of(lmbda) - 1)).where((lmbda != 1) | (x < -shift), 0)
    factor = math.prod([log.value] * order, start=constant(1, FLOAT64))
    return t.exp(select(t.high < -REACH, 0, factor)).to(x.type)


_INVERSE_RULES = (
    lambda dx, x, y, lmbda: dx * _inverse_slope(y, lmbda),
    lambda dx, x, y, lmbda: dx * _inverse_by_rate(y, lmbda),
)
_INVERSE_TYPICAL = ((-0.9, 5), (0.01, 1))


@op(FLOATS, ulp=4, derivative=_INVERSE_RULES, typical=_INVERSE_TYPICAL)
def inv_boxcox(y: Value, lmbda: Value) -> Value:
    """The x for which `boxcox(x, lmbda)` is y."""
    return _log_of_inverse(y, lmbda).exp().to(y.type)


@op(FLOATS, ulp=4, derivative=_INVERSE_RULES, typical=_INVERSE_TYPICAL)
def inv_boxcox1p(y: Value, lmbda: Value) -> Value:
    """The x for which `boxcox1p(x, lmbda)` is y."""
    return copysign(_log_of_inverse(y, lmbda).expm1().to(y.type), y)


def _log_of_base(y: Value, lmbda: Value) -> Extended:
    """ln(1 + lmbda y)."""
    wide, rate = Extended.of(y), Extended.of(lmbda)
    product = wide * rate
    log = product.log1p()
    if y.type is FLOAT64:
        (log,) = extended.branch(product.high == math.inf, [wide.log() + rate.log()], [log])
    return log.like(math.nan).where(fma(wide.high, rate.high, 1) < 0, log)


def _log_of_inverse(y: Value, lmbda: Value) -> Extended:
    is_linear = (lmbda == 0) | (abs(y * lmbda) < _NEGLIGIBLE)
    return Extended.of(y).where(is_linear, _log_of_base(y, lmbda) / Extended.of(lmbda))


def _base(y: Any, lmbda: Any) -> Any:
    return arithmetic.fma(y, lmbda, 1)


def _mixed_curvature(dx: Any, x: Any, y: Any, lmbda: Any) -> Any:
    return dx * ((_drift(y, lmbda) - y) * (_inverse_slope(y, lmbda) / _base(y, lmbda)))


@op(
    FLOATS,
    derivative=(
        lambda dx, x, y, lmbda: dx * ((1 - lmbda) * (x / _base(y, lmbda))),
        _mixed_curvature,
    ),
)
def _inverse_slope(y: Value, lmbda: Value) -> Value:
    """The inverse's derivative by y: (1 + lmbda y)^(1 / lmbda - 1)."""
    return _log_of_slope(y, lmbda).exp().to(y.type)


def _log_of_slope(y: Value, lmbda: Value) -> Extended:
    log = _log_of_inverse(y, lmbda) * (1 - Extended.of(lmbda))
    return log.where((lmbda != 1) | (y < -1), 0)


def _curvature_by_rate(dx: Any, x: Any, y: Any, lmbda: Any) -> Any:
    drift = _drift(y, lmbda)
    drift_slope = _drift_by_lmbda(dx, drift, y, lmbda, order=1)
    return _mixed_curvature(dx, x, y, lmbda) * drift + _inverse_slope(y, lmbda) * drift_slope


@op(FLOATS, derivative=(_mixed_curvature, _curvature_by_rate))
def _inverse_by_rate(y: Value, lmbda: Value) -> Value:
    """Its derivative by lmbda: `_inverse_slope` times `_drift`, either of which may overflow."""
    _, factors, n = _factors_of_derivative(_log_of_inverse(y, lmbda), lmbda.to(FLOAT64), 1)
    log = _log_of_slope(y, lmbda)
    size = scaled_product([log.power().unscaled(), *factors], n + log.power().n)
    return select(log.high < -REACH, 0, -size).to(y.type)


def _drift(y: Any, lmbda: Any) -> Any:
    """How much y must change for each unit of lmbda, to change the inverse as much."""
    return _drift_derivative(y, lmbda, order=1)


@op(
    FLOATS,
    derivative=(
        lambda dz, z, y, lmbda: dz / _base(y, lmbda),
        lambda dz, z, y, lmbda: dz * (_drift(y, lmbda) / _base(y, lmbda)),
    ),
)
def _inverse_log(y: Value, lmbda: Value) -> Value:
    return _log_of_inverse(y, lmbda).rounded()


def _drift_by_lmbda(dz: Any, z: Any, y: Any, lmbda: Any, *, order: int) -> Any:
    next_order = _drift_derivative(y, lmbda, order=order + 1)
    return dz * (next_order + _drift_by_y(_drift(y, lmbda), z, y, lmbda, order=order))


def _drift_by_y(dz: Any, z: Any, y: Any, lmbda: Any, *, order: int) -> Any:
    return math.prod([_inverse_log(y, lmbda)] * order, start=-dz)


@op(FLOATS, derivative=(_drift_by_y, _drift_by_lmbda))
def _drift_derivative(y: Value, lmbda: Value, *, order: int) -> Value:
    """Minus a derivative of `boxcox` by lmbda, at the x where `boxcox` is y."""
    log = _log_of_inverse(y, lmbda)
    return -_derivative_by_rate(log, lmbda.to(FLOAT64), order).to(y.type)
