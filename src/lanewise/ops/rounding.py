"""Rounding to whole numbers. Integers are left as they are."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lanewise.graph.operation import Typing
from lanewise.ir import primitives
from lanewise.ir.primitives import copysign, select
from lanewise.ir.value import Value
from lanewise.ops.definition import op
from lanewise.ops.signatures import ANY, FLOATS
from lanewise.types.promotion import OperandType, Promotion

__all__ = ["ceil", "floor", "rint", "round", "trunc"]

TIES = ("even", "away", "up")


def check_ties(name: str, ties: Any) -> None:
    if ties not in TIES:
        raise ValueError(f"{name}: ties is {ties!r}, but must be one of {', '.join(TIES)}")


@op(ANY, derivative=(None,))
def floor(x: Value) -> Value:
    """The largest whole number that is not above x."""
    return primitives.floor(x) if x.type.is_float else x


@op(ANY, derivative=(None,))
def ceil(x: Value) -> Value:
    """The smallest whole number that is not below x."""
    return primitives.ceil(x) if x.type.is_float else x


@op(ANY, derivative=(None,))
def trunc(x: Value) -> Value:
    """x rounded toward zero."""
    return primitives.trunc(x) if x.type.is_float else x


@op(FLOATS, derivative=(None,))
def rint(x: Value) -> Value:
    """x rounded to nearest, ties to even. Its gradient is 0."""
    return primitives.rint(x)


def _with_ties(promotion: Promotion, operands: Sequence[OperandType], options: Any) -> Typing:
    check_ties("round", options["ties"])
    return ANY(promotion, operands, options)


@op(_with_ties, derivative=lambda dy, y, x, ties: dy)
def round(x: Value, *, ties: str = "even") -> Value:
    """x rounded to nearest, with ties to "even", "away" from zero or "up".

    It keeps the sign of zero. Its gradient passes straight through.
    """
    if not x.type.is_float:
        return x
    if ties == "even":
        return primitives.rint(x)
    if ties == "away":
        # Adding a whole half would carry the largest number below one half up to 1.
        almost_half = 0.5 - float(x.type.eps) / 4
        return primitives.trunc(x + copysign(almost_half, x))
    nearest = primitives.rint(x)
    return copysign(select(x - nearest == 0.5, nearest + 1, nearest), x)
