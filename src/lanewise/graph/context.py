"""What the code that builds terms may ask of whoever it builds them for."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from lanewise.graph.terms import Term
from lanewise.types.element import ElementType
from lanewise.types.promotion import NUMPY_PROMOTION, Promotion


class Unsupported(Exception):
    """This call has no form in terms. Its own library can still compute it."""


class Context(ABC):
    promotion: Promotion = NUMPY_PROMOTION
    has_read_shape = False
    """Whether the terms may hold for the present lengths alone."""
    numbers_are_literals = False
    rounds_numbers = False
    """Whether a Python number is rounded to a 16-bit operand's type, as in a single operation."""

    @abstractmethod
    def number(self, number: Any, element: ElementType) -> Term:
        """A Python or NumPy number: a `Literal`, or a `Scalar` if it may change between calls."""

    @abstractmethod
    def array(self, value: Any) -> Term:
        """An array, or a list of numbers; `TypeError` if `value` is neither."""

    @abstractmethod
    def holds(self, condition: Term) -> bool:
        """The value of a 0-d bool. The trace then serves only calls in which it is the same."""

    @abstractmethod
    def require(self, holds: Term | bool, value: Any, complaint: Callable[[str], str]) -> None:
        """In a direct call on host arrays, raise `ValueError` unless `holds` everywhere.

        `complaint` gets the text of the element of `value` that is at fault.
        """

    @abstractmethod
    def scatter_add(self, size: int, index: Term, values: Term) -> Term:
        """A flat array of zeros, with each value added at its index, in a fixed order."""


CURRENT: ContextVar[Context] = ContextVar("lanewise context")
current = CURRENT.get


@contextmanager
def literal_numbers() -> Iterator[None]:
    """Within this block every number is compiled in, as those in a derivative rule can be."""
    context = current()
    before, context.numbers_are_literals = context.numbers_are_literals, True
    try:
        yield
    finally:
        context.numbers_are_literals = before


def number_type(value: Any) -> type:
    """`type(value)`, also for a stand-in for a number that changes between calls."""
    kind: type = value.__class__
    return kind
