"""Functions that refuse some values of their parameters, wherever values can be looked at.

Such a function calls `require`. In a direct call on host arrays that is a check, which is decided
before anything is written. In a kernel, or on a GPU, it does nothing.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lanewise.graph.context import current, number_type
from lanewise.graph.expr import Expr, operand
from lanewise.graph.inference import broadcast_shapes
from lanewise.ops.definition import Function
from lanewise.types.element import FLOAT64, STORAGE_TYPES


def require(name: str, value: Any, holds: Expr | bool, wording: str) -> None:
    """The parameter `name`, whose value is `value`, must be `wording`; `holds` says where it is."""
    condition = holds.term if type(holds) is Expr else bool(holds)
    current().require(
        condition, value, lambda culprit: f"{name} is {culprit}, but must be {wording}"
    )


class Checked(Function):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = tuple(map(_weak, args)), {key: _weak(v) for key, v in kwargs.items()}
        # So that a mismatch names this function, and not one that it is written with.
        if shapes := tuple(v.term.shape for v in (*args, *kwargs.values()) if type(v) is Expr):
            broadcast_shapes(self.__name__, shapes)
        return super().__call__(*args, **kwargs)


def _weak(value: Any) -> Any:
    """A float is checked in compiled code, so that a new value needs no new trace.

    A NumPy scalar of a storage type becomes an `Expr` too, as an array of that type is.
    """
    if any(number_type(value) is element.dtype.type for element in STORAGE_TYPES):
        return operand(value)
    if number_type(value) is not float:
        return value
    return Expr(current().number(value, FLOAT64), is_weak=True)


def checked(body: Callable[..., Any]) -> Checked:
    """Like `composite`, for a function that calls `require`."""
    return Checked(body)
