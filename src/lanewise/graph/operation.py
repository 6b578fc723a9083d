"""What the compiler knows of an element-wise operation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from lanewise.ir.value import Value
from lanewise.types.element import ElementType
from lanewise.types.promotion import OperandType, Promotion

Options = tuple[tuple[str, Any], ...]
Typing = tuple[Sequence[ElementType], ElementType]

Signature = Callable[[Promotion, Sequence[OperandType], dict[str, Any]], Typing]
"""Gives the types that the operands are converted to and the result's, or raises `TypeError`."""

Rule = Callable[..., Any]
"""`rule(dy, y, *operands, **options)` is the gradient for one operand, on `Expr`s."""


@dataclass(eq=False)
class Elementwise:
    """An operation on broadcast operands, lane by lane."""

    name: str
    signature: Signature
    lowering: Callable[..., Value]
    derivatives: tuple[Rule | None, ...] | None
    """One rule per operand, with None for a gradient of zero."""
    narrow_lowering: Callable[..., Value] | None = None
    """Used when the operands are exactly 16-bit floats and the result is rounded to one."""
    reads_storage: bool = False
    """Whether an operand may have a type that is only for storage, such as int4."""
    owner: Any = None
    """What a pickle holds in its place: something that pickles, and has this as `operation`."""

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.owner, "operation")


class NoDerivative(Exception):
    """A gradient would need a derivative that we do not have. The message says of what."""
