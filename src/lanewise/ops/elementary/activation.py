"""The activation functions that are built on the logistic curve, and relu."""

from __future__ import annotations

from lanewise.approx.exponential import LIFT, LOG2_E, lifted_decay, split_exp, underflow_limit
from lanewise.approx.logarithm import log1p_of_small
from lanewise.approx.rough import rough_exp_factors, rough_softplus_excess
from lanewise.ir.primitives import clamp, fma, greater, ldexp, lesser, rare, select
from lanewise.ir.value import Operand, Value
from lanewise.ops.definition import op
from lanewise.ops.elementary.hyperbolic import tanh
from lanewise.ops.selection import where
from lanewise.ops.signatures import FLOATS, NUMBERS
from lanewise.types.element import BFLOAT16, ElementType

__all__ = ["log_sigmoid", "relu", "sigmoid", "silu", "softplus"]

# Beyond this, x e^-x is lost beside 1 in either type.
_SATURATED = 42
# Below this, x e^x rounds to 0 in 16 bits.
_NARROW_VANISHED = -97.7
# Within 0.51 ULP, the shorter polynomial that bfloat16 needs does for float16 too.
_ENOUGH = BFLOAT16


@op(
    FLOATS,
    ulp=3,
    nudged=True,
    derivative=lambda dy, y, x: dy * (y * sigmoid(-x)),
    typical=(-10, 10),
)
def sigmoid(x: Value) -> Value:
    """The logistic function, 1 / (1 + e^-x)."""
    t = lifted_decay(-abs(x))
    return select(x < 0, t, LIFT) / (t + LIFT)


@sigmoid.narrow
def _(x: Value, element: ElementType) -> Value:
    return _rough_gate(1, x)


@op(FLOATS, ulp=3, nudged=True, derivative=lambda dy, y, x: dy * sigmoid(x), typical=(-10, 10))
def softplus(x: Value) -> Value:
    """log(1 + e^x), without overflow."""
    return greater(x, 0) + _softplus_excess(x)


@softplus.narrow
def _(x: Value, element: ElementType) -> Value:
    return greater(x, 0) + rough_softplus_excess(x, _ENOUGH)


@op(FLOATS, ulp=3, nudged=True, derivative=lambda dy, y, x: dy * sigmoid(-x), typical=(-10, 10))
def log_sigmoid(x: Value) -> Value:
    """The logarithm of `sigmoid`, without underflow."""
    return lesser(x, -0.0) - _softplus_excess(x)


@log_sigmoid.narrow
def _(x: Value, element: ElementType) -> Value:
    return lesser(x, -0.0) - rough_softplus_excess(x, _ENOUGH)


def _softplus_excess(x: Value) -> Value:
    """ln(1 + e^-|x|)."""
    return log1p_of_small(lifted_decay(-abs(x)) / LIFT).high


@op(FLOATS, ulp=3, nudged=True, derivative=lambda dy, y, x: dy * _silu_slope(x), typical=(-10, 10))
def silu(x: Value) -> Value:
    """x sigmoid(x), also called swish."""
    result = x / (1 + _exp_of_negative(x))
    return rare(x < -x.type.bias / LOG2_E, _left_tail(x, 0), result)


@silu.narrow
def _(x: Value, element: ElementType) -> Value:
    return _rough_gate(greater(_NARROW_VANISHED, x), x)


def _rough_gate(numerator: Operand, x: Value) -> Value:
    """numerator / (1 + e^-x) to 18 bits. Both sides are scaled down so that e^-x is finite."""
    scale = 2.0**-14
    power, rest = rough_exp_factors(-clamp(x, _NARROW_VANISHED, _SATURATED), _ENOUGH, -14, scale)
    return numerator * scale / fma(power, rest, scale)


@op(
    FLOATS,
    derivative=lambda dy, y, x: dy * (sigmoid(x) * sigmoid(-x) * (2 - x * tanh(x / 2))),
)
def _silu_slope(x: Value) -> Value:
    e = _exp_of_negative(x)
    slope = fma(e, 1 + lesser(_SATURATED, x), 1) / ((1 + e) * (1 + e))
    return rare(x < -_SATURATED, _left_tail(x, 1), slope)


def _exp_of_negative(x: Value) -> Value:
    """e^-x where that is finite, but never far below what is lost beside 1."""
    return split_exp(-lesser(_SATURATED, x)).normal()


def _left_tail(x: Value, offset: int) -> Value:
    """(x + offset) e^x. That may be a normal number where e^x is not, so it is scaled last."""
    x = greater(underflow_limit(x.type) - 10, x)
    power = split_exp(x)
    return ldexp((x + offset) * power.unscaled(), power.n)


@op(NUMBERS, nudged=True, derivative=lambda dy, y, x: where(x > 0, dy, 0), typical=(-10, 10))
def relu(x: Value) -> Value:
    """x where it is positive, and 0 elsewhere. NaN is passed on."""
    return select(x <= 0, 0, x)
