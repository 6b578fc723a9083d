"""What the compiler of a function of numbers asks of whoever compiles it."""

from __future__ import annotations

from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any, Protocol


class Environment(Protocol):
    """Every read of something that may change goes through here, so that it can be guarded.

    An array comes back as an `Expr`.
    """

    def read_global(self, function: FunctionType, name: str) -> Any: ...

    def read_cell(self, cell: CellType, name: str) -> Any: ...

    def attribute(self, owner: Any, name: str) -> Any: ...

    def item(self, owner: Any, key: Any) -> Any: ...

    def items(self, owner: Any) -> tuple[Any, ...]:
        """What iterating over a container gives."""

    def source_of(self, callee: Any) -> Callable[..., Any] | None:
        """What to compile in place of `callee`, or None if that is a library's own function."""

    def call(self, callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Apply a library's function to `Expr`s, or raise `Refusal`."""
