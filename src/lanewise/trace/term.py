"""Terms: the traced expression, in whole-array operations with types and shapes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from lanewise.ir.value import Value
from lanewise.types.element import ElementType
from lanewise.types.promotion import OperandType, Promotion

Shape = tuple[int, ...]
Options = tuple[tuple[str, Any], ...]
Typing = tuple[Sequence[ElementType], ElementType]
Signature = Callable[[Promotion, Sequence[OperandType], dict[str, Any]], Typing]
"""Gives the types that the operands are converted to and the result's, or raises `TypeError`."""

Rule = Callable[..., Any]
"""`rule(dy, y, *operands, **options)` is the gradient for one operand, on traced arrays."""


@dataclass(eq=False)
class Operation:
    name: str


@dataclass(eq=False)
class Elementwise(Operation):
    """An operation on broadcast operands, lane by lane."""

    signature: Signature
    lowering: Callable[..., Value]
    derivatives: tuple[Rule | None, ...] | None
    """One rule per operand, with None for a gradient of zero."""
    narrow_lowering: Callable[..., Value] | None = None
    """Used when the operands are exactly 16-bit floats and the result is rounded to one."""


INPUT = Operation("input")
"""An array. `detail` is its position among the call's arrays."""
SCALAR = Operation("scalar")
"""A number that is passed at run time. `detail` is the number."""
LITERAL = Operation("literal")
"""A number that is compiled in. `detail` is its bits in the type's carrier."""
INDEX = Operation("index")
"""Each element's position in C order, as int64."""
BROADCAST = Operation("broadcast")
"""Its argument, stretched to this term's shape."""
REINDEX = Operation("reindex")
"""Its argument with axes moved, added or (if of length 1) dropped.

`detail` has, for each axis, the argument's axis that it is, or None for a new one.
"""
REDUCE = Operation("reduce")
"""Its arguments, all of one shape, folded over some axes, which are left with length 1.

`detail` is a `monoid.Over`.
"""
SCAN = Operation("scan")
"""Like `REDUCE`, but gives the result so far at each position along its one axis."""


class Term:
    """One operation applied to its arguments. `detail` holds what is not an array."""

    __slots__ = ("args", "detail", "operation", "shape", "type")

    def __init__(
        self,
        operation: Operation,
        args: tuple[Term, ...],
        element: ElementType,
        shape: Shape,
        detail: Any = None,
    ) -> None:
        self.operation = operation
        self.args = args
        self.type = element
        self.shape = shape
        self.detail = detail


ELEMENTWISE: dict[str, Elementwise] = {}
"""Every public element-wise operation by name, for the layers that cannot import `ops`."""
