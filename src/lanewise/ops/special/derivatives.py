"""Derivatives that we do not have. Asking for one is an error, and never gives 0."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from lanewise.graph.operation import NoDerivative

_HIGHEST_TABULATED_ORDER = 4


def missing(function: str, argument: str) -> Callable[..., Any]:
    """The rule for an argument that `function` has no derivative by."""

    def refuse(*operands: Any, **options: Any) -> NoReturn:
        raise NoDerivative(f"{function} with respect to {argument}")

    return refuse


def next_tabulated(functions: str, order: int) -> int:
    """The next order of derivative of a table's polynomials. Each order costs some digits."""
    if order == _HIGHEST_TABULATED_ORDER:
        raise NoDerivative(f"{functions} so many times")
    return order + 1
