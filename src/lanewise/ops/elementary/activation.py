"""The activation functions that are built on the logistic curve, and relu."""

# Derivative rules name operations that are defined further down.
# mypy: disable-error-code="has-type"

from __future__ import annotations

from lanewise.approx.exponential import LIFT, LOG2_E, decay, split_exp, underflow_limit
from lanewise.approx.logarithm import log1p_of_small
from lanewise.approx.rough import rough_exp_factors, rough_softplus_excess
from lanewise.ir.primitives import clamp, fma, greater, ldexp, lesser, rare, select
from lanewise.ir.value import Operand, Value
from lanewise.ops.definition import op
from lanewise.ops.elementary.hyperbolic import _sech_squared, tanh
from lanewise.ops.selection import where
from lanewise.ops.signatures import FLOATS, NUMBERS
from lanewise.types.element import BFLOAT16, ElementType

__all__ = ["log_sigmoid", "relu", "sigmoid", "silu", "softplus"]

# Beyond this, e^-x is lost beside 1 in either type.
_SATURATED = 50
# Below this, x e^x rounds to 0 in 16 bits.
_NARROW_VANISHED = -97.7


@op(FLOATS, ulp=3, derivative=lambda dy, y, x: dy * (_sech_squared(x / 2) / 4), typical=(-10, 10))
def sigmoid(x: Value) -> Value:
    """The logistic function, 1 / (1 + e^-x)."""
    t = decay(-abs(x)).normal(LIFT)
    return select(x < 0, t, LIFT) / (t + LIFT)


@sigmoid.narrow
def _(x: Value, element: ElementType) -> Value:
    return _rough_gate(1, x)


@op(FLOATS, ulp=3, derivative=lambda dy, y, x: dy * sigmoid(x), typical=(-10, 10))
def softplus(x: Value) -> Value:
    """log(1 + e^x), without overflow."""
    return greater(x, 0) + _softplus_excess(x)


@softplus.narrow
def _(x: Value, element: ElementType) -> Value:
    return greater(x, 0) + rough_softplus_excess(x)


@op(FLOATS, ulp=3, derivative=lambda dy, y, x: dy * sigmoid(-x), typical=(-10, 10))
def log_sigmoid(x: Value) -> Value:
    """The logarithm of `sigmoid`, without underflow."""
    return lesser(x, -0.0) - _softplus_excess(x)


@log_sigmoid.narrow
def _(x: Value, element: ElementType) -> Value:
    return lesser(x, -0.0) - rough_softplus_excess(x)


def _softplus_excess(x: Value) -> Value:
    """ln(1 + e^-|x|)."""
    return log1p_of_small(decay(-abs(x)).normal(LIFT) / LIFT).high


@op(FLOATS, ulp=3, derivative=lambda dy, y, x: dy * _silu_slope(x), typical=(-10, 10))
def silu(x: Value) -> Value:
    """x sigmoid(x), also called swish."""
    result = x / (1 + split_exp(-lesser(_SATURATED, x)).normal())
    # Where e^-x overflows, x e^x may still be a normal number, so it is scaled last.
    held = _held(x)
    power = split_exp(held)
    return rare(x < -x.type.bias / LOG2_E, ldexp(held * power.unscaled(), power.n), result)


@silu.narrow
def _(x: Value, element: ElementType) -> Value:
    return _rough_gate(greater(_NARROW_VANISHED, x), x)


def _rough_gate(numerator: Operand, x: Value) -> Value:
    """numerator / (1 + e^-x) to 18 bits. Both sides are scaled down so that e^-x is finite."""
    scale = 2.0**-14
    power, rest = rough_exp_factors(-clamp(x, _NARROW_VANISHED, _SATURATED), BFLOAT16, -14, scale)
    return numerator * scale / fma(power, rest, scale)


@op(
    FLOATS,
    derivative=lambda dy, y, x: dy * (_sech_squared(x / 2) * (0.5 - x / 4 * tanh(x / 2))),
)
def _silu_slope(x: Value) -> Value:
    # With t = e^-|x|, the numerator is t (1 + x + t) on the left and 1 + t (1 + x) on the right.
    x = _held(x)
    power = split_exp(-abs(x))
    t = power.rounded()
    left = ldexp(((1 + x) + t) * power.unscaled(), power.n)
    return select(x < 0, left, fma(t, 1 + x, 1)) / fma(t, t + 2, 1)


def _held(x: Value) -> Value:
    """x, held to where x e^-|x| has not yet rounded to 0."""
    return clamp(x, underflow_limit(x.type) - 10, _SATURATED)


@op(NUMBERS, derivative=lambda dy, y, x: where(x > 0, dy, 0), typical=(-10, 10))
def relu(x: Value) -> Value:
    """x where it is positive, and 0 elsewhere. NaN is passed on."""
    return select(x <= 0, 0, x)
