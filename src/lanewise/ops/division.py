"""Division with a whole quotient, and its remainders."""

from __future__ import annotations

from lanewise.approx.integer_division import floored_quotient
from lanewise.approx.modulo import modulo
from lanewise.graph.expr import Expr
from lanewise.ir.primitives import copysign, floor, select
from lanewise.ir.value import Value
from lanewise.ops.definition import composite, op
from lanewise.ops.rounding import rint
from lanewise.ops.signatures import NUMBERS

__all__ = ["divmod", "floor_divide", "fmod", "mod", "remainder"]

_TYPICAL = ((-100, 100), (1, 10))
_REMAINDER_DERIVATIVE = (lambda dr, r, x, y: dr, lambda dr, r, x, y: -dr * rint((x - r) / y))


@op(NUMBERS, derivative=_REMAINDER_DERIVATIVE, typical=_TYPICAL)
def fmod(x: Value, y: Value) -> Value:
    """The exact remainder of x / y that has the sign of x, as in C. For integers, x mod 0 is 0."""
    if x.type.is_float:
        return copysign(modulo(abs(x), abs(y)), x)
    rest = remainder(x, y)
    return rest if x.type.kind == "uint" else select((rest != 0) & (x ^ y < 0), rest - y, rest)


@op(NUMBERS, derivative=_REMAINDER_DERIVATIVE, typical=_TYPICAL, aliases=("mod",))
def remainder(x: Value, y: Value) -> Value:
    """x % y: the remainder that has the sign of y, as in Python. For integers, x % 0 is 0."""
    if not x.type.is_float:
        return select(y == 0, 0, x - floored_quotient(x, y) * y)
    rest = modulo(abs(x), abs(y))
    return copysign(select(_rounds_away(rest, x, y), abs(y) - rest, rest), y)


@op(NUMBERS, derivative=(None, None), typical=_TYPICAL)
def floor_divide(x: Value, y: Value) -> Value:
    """x // y: the quotient that goes with `remainder`. For integers, x // 0 is 0."""
    if not x.type.is_float:
        return floored_quotient(x, y)
    # The steps are Python's and NumPy's, so that quotients too large to be exact round as theirs.
    rest = fmod(x, y)
    near = (x - rest) / y
    near = select(_rounds_away(rest, x, y), near - 1, near)
    whole = select(near - floor(near) > 0.5, floor(near) + 1, floor(near))
    return copysign(select(y == 0, abs(x) / abs(y), whole), (x.bits ^ y.bits).view(x.type))


@composite
def divmod(x: Expr, y: Expr) -> tuple[Expr, Expr]:
    """(x // y, x % y), in one pass."""
    return floor_divide(x, y), remainder(x, y)


def _rounds_away(rest: Value, x: Value, y: Value) -> Value:
    """Whether x / y is negative and not whole, so that its floor lies further from zero."""
    return (rest != 0) & (x.bits ^ y.bits < 0)


mod = remainder
