"""Lanes that raise in the middle of a block, and the checks that Python makes for itself."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from lanewise.graph.expr import Expr, operand_type
from lanewise.graph.terms import Literal, Term
from lanewise.scalar import values
from lanewise.scalar.arithmetic import choose
from lanewise.scalar.flow import Exit, Exits, Raise
from lanewise.scalar.sequences import Range, as_index
from lanewise.scalar.values import Deferred, Mask, conjunction, truth
from lanewise.types.element import INT64
from lanewise.types.encoding import decode


class Raised(Exception):
    """Every lane has raised, so the rest of the block is not run."""


class Checks:
    """Adds to `exits`. A check that a loop's bounds or a `%` already answer is left out."""

    def __init__(
        self, exits: Exits, counters: Mapping[Term, Any], place: Callable[[], str]
    ) -> None:
        self._exits, self._counters, self._place = exits, counters, place
        self.going: Mask = True
        """The lanes that have not raised."""

    def fail(self, lanes: Mask, error: Deferred, place: str = "") -> None:
        if lanes is not False:
            self._exits[Raise(place or self._place())] = Exit(conjunction(self.going, lanes), error)
            self.going = conjunction(self.going, values.negation(lanes))
        if self.going is False:
            raise Raised

    def index(self, index: Any, length: int) -> Any:
        """The index, counted from the start."""
        index = as_index(index)
        if type(bound := self._bound(index)) is int and bound <= length:
            return index
        position = choose(index < 0, index + length, index)
        message = Deferred("index {} is out of range for length {}".format, (index, length))
        is_outside = values.disjunction(truth(position < 0), truth(position >= length))
        self.fail(is_outside, Deferred(IndexError, (message,)))
        return position

    def power(self, base: Any, exponent: Any) -> None:
        """Python would give a float for a negative exponent, but types cannot depend on values."""
        kinds = [operand_type(values.checked_number(x)).element.kind for x in (base, exponent)]
        is_safe = self._bound(exponent) is not None or (type(base) is int and abs(base) == 1)
        if type(exponent) is Expr and kinds[0] != "float" and kinds[1] == "int" and not is_safe:
            message = "an integer cannot be raised to a negative power: make it a float"
            self.fail(truth(exponent < 0), Deferred(ValueError, (message,)))

    def step(self, made: Range) -> Range:
        self.fail(truth(made.step == 0), Deferred(ValueError, ("a range's step must not be 0",)))
        return made

    def _bound(self, number: Any) -> Any:
        """What a number stays below, if it is known never to be negative."""
        if type(number) is not Expr:
            return None
        term = number.term
        while term.name == "cast" and term.args[0].type.is_integer and term.type is INT64:
            (term,) = term.args
        if term.name in ("remainder", "bitwise_and") and type(term.args[1]) is Literal:
            limit = decode(term.args[1].detail, term.type)
            if term.type.is_integer and limit > 0:
                return limit + (term.name == "bitwise_and")
        return self._counters.get(term)
