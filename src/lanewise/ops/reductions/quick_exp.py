"""An old shortcut for e^-x, for code that must reproduce it."""

from __future__ import annotations

import math
from typing import Any

from lanewise.approx.polynomial import polynomial
from lanewise.graph.expr import Expr
from lanewise.ir.primitives import select
from lanewise.ir.value import Value
from lanewise.ops.definition import op
from lanewise.ops.selection import where
from lanewise.ops.signatures import FLOATS

__all__ = ["exp_minus_approx"]

_BOTTOU = (1, 0.125, 0.0078125, 0.00032552083, 1.0172526e-5)


def _bottou_slope(dy: Expr, y: Expr, x: Expr) -> Any:
    p: Any = 0.0
    slope: Any = 0.0
    for coefficient in reversed(_BOTTOU):
        p, slope = p * x + coefficient, slope * x + p
    return where(x >= 13, 0, dy * y * (-8 * slope / p))


@op(FLOATS, derivative=_bottou_slope, typical=(0, 13))
def exp_minus_approx(x: Value) -> Value:
    """Bottou's quick e^-x: within 2.7e-5 but up to 23% off, 0 from 13 on, and NaN below 0."""
    power = polynomial(x, _BOTTOU)
    for _ in range(3):
        power = power * power
    return select(x >= 13, 0, select(x < 0, math.nan, 1 / power))
