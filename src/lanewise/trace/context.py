"""The state of one trace."""

from __future__ import annotations

from collections.abc import Container, Hashable
from contextvars import ContextVar
from typing import Any, Protocol

from lanewise.trace.captures import refuse_changed, version
from lanewise.trace.graph import MAX_TERMS, too_many_terms
from lanewise.trace.term import INPUT, LITERAL, SCALAR, Operation, Shape, Term
from lanewise.trace.varying import converted
from lanewise.types.element import BOOL, ElementType
from lanewise.types.encoding import Number, encode
from lanewise.types.promotion import Promotion


class Dialect(Protocol):
    """What a trace needs to know of the library whose arrays it stands in for."""

    @property
    def promotion(self) -> Promotion: ...

    @property
    def spellings(self) -> str:
        """The module whose `attribute(tracer, name)` gives the arrays' methods and attributes."""

    @property
    def array_class(self) -> type: ...

    def adopt(self, value: Any) -> Any:
        """`value` as one of the library's arrays; `TypeError` if it cannot be one."""

    def describe(self, array: Any) -> tuple[ElementType, Shape]: ...

    def record(self, term: Term) -> Term:
        """A new term as the library's current mode, such as `no_grad`, would have it."""

    def overwrite(self, old: Term, new: Term) -> Term:
        """What an array holds after an update in place, in the library's current mode."""


class Trace:
    """Collects the arrays that a function meets, and makes its terms.

    A number whose `id` is in `literals` is compiled in. Any other is passed at run time, so a
    new value compiles nothing.
    """

    def __init__(self, dialect: Dialect, literals: Container[int] = ()) -> None:
        self.dialect = dialect
        self.promotion = dialect.promotion
        self.literals = literals
        self.arrays: list[Any] = []
        self.live_tracers = 0
        self.finished = False
        self.has_read_shape = False
        self._captured: dict[int, tuple[Term, Hashable]] = {}
        self._terms = 0

    def term(
        self,
        operation: Operation,
        args: tuple[Term, ...],
        element: ElementType,
        shape: Shape,
        detail: Any = None,
    ) -> Term:
        self._terms += 1
        if self._terms > MAX_TERMS:
            raise too_many_terms()
        return self.dialect.record(Term(operation, args, element, shape, detail))

    def input(self, array: Any) -> Term:
        self.arrays.append(array)
        return Term(INPUT, (), *self.dialect.describe(array), len(self.arrays) - 1)

    def capture(self, value: Any) -> Term:
        """The input for an array that the function did not get as an argument."""
        array = self.dialect.adopt(value)
        if id(array) not in self._captured:
            self._captured[id(array)] = self.input(array), version(array)
        return self._captured[id(array)][0]

    def check_captures(self) -> None:
        for term, captured_version in self._captured.values():
            refuse_changed(self.arrays[term.detail], captured_version)

    def number(self, number: Number, element: ElementType) -> Term:
        if element.is_integer and not int(element.min) <= number <= int(element.max):
            raise OverflowError(f"Python integer {number} out of bounds for {element}")
        if id(number) in self.literals:
            return literal(number, element)
        if element is BOOL:
            number = bool(number)
        kind = float if element.is_float else int
        return Term(SCALAR, (), element, (), converted(number, kind))


def literal(number: Number, element: ElementType) -> Term:
    number = float(number) if element.is_float else number
    return Term(LITERAL, (), element, (), encode(number, element.carrier))


ACTIVE: ContextVar[Trace | None] = ContextVar("lanewise trace", default=None)
