"""From a function of numbers and its array arguments to expressions of whole arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np

from lanewise.graph.context import CURRENT, Context, current
from lanewise.graph.expr import Expr
from lanewise.graph.terms import Term, literal
from lanewise.ir.node import postorder
from lanewise.scalar import terms, values
from lanewise.scalar.environment import Environment
from lanewise.scalar.errors import Refusal
from lanewise.scalar.flow import Exits, Raise
from lanewise.scalar.machine import call_at_top
from lanewise.scalar.operation import applied
from lanewise.types.element import BOOL, ElementType


class Failure(NamedTuple):
    """A `raise` that some elements may reach."""

    where: Expr
    error: values.Deferred
    """Its numbers are arrays with the shape of `where`."""
    place: str
    follows_a_loop: bool = False


def vectorized(
    environment: Environment,
    function: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    picked: values.Mask,
) -> tuple[Any, list[Failure]]:
    """The results of `function` for each element of the arguments that are `Expr`s.

    An element that is not `picked` enters no loop and raises nothing, and its result is arbitrary.
    """
    operands: dict[Term, Expr] = {}

    def element_of(argument: Any) -> Any:
        if type(argument) is not Expr:
            return argument
        parameter = terms.parameter(argument.type)
        operands[parameter] = argument
        return Expr(parameter, argument.is_weak)

    context = _Numbers(current())
    token = CURRENT.set(context)
    try:
        args, kwargs, picked = values.mapped(element_of, (args, kwargs, picked))
        here = values.truth(picked)
        exits = call_at_top(environment, function, args, kwargs, here)
        outcome = _outcome(exits, here, values.Deferred(_raised_by, (function, args, kwargs)))
    finally:
        CURRENT.reset(token)
        context.outer.has_read_shape |= context.has_read_shape

    if not operands:  # An operation needs one.
        element_of(Expr(literal(False, BOOL)))
    outputs = dict.fromkeys(leaf.term for leaf in values.leaves(outcome) if type(leaf) is Expr)
    closed, captured = terms.function(list(operands), list(outputs))
    every = [*operands.values(), *map(Expr, captured)]
    arrays = {term: applied(closed, i, every) for i, term in enumerate(outputs)}
    results, failures = values.mapped(lambda x: arrays[x.term] if type(x) is Expr else x, outcome)
    return results, list(failures)


def _outcome(
    exits: Exits, here: values.Mask, pythons_error: values.Deferred
) -> tuple[Any, tuple[Failure, ...]]:
    results, failures = values.lifted(False), []
    for target, (lanes, state) in exits.items():
        if isinstance(target, Raise):
            where = Expr(values.as_term(values.conjunction(here, lanes), BOOL))
            is_late = any(type(term) is terms.Loop for term in postorder([where.term]))
            failures.append(Failure(where, state or pythons_error, target.place, is_late))
        else:
            results = values.mapped(values.lifted, state)
    return results, tuple(failures)


def _raised_by(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Exception:
    """For an exception that cannot be compiled, run the one element in Python."""
    try:
        function(*args, **kwargs)
    except Exception as error:
        return error
    return RuntimeError("an element raised an exception, though not with Python's own rounding")


class _Numbers(Context):
    """Types are NumPy's, and a number is a constant: whatever gave it is guarded."""

    def __init__(self, outer: Context) -> None:
        self.outer = outer

    def number(self, number: Any, element: ElementType) -> Term:
        return literal(number.item() if isinstance(number, np.generic) else number, element)

    def array(self, value: Any) -> Term:
        return self.outer.array(value)

    def holds(self, condition: Term) -> NoReturn:
        raise Refusal("this library function needs the value of its argument")

    def require(self, holds: Term | bool, value: Any, complaint: Callable[[str], str]) -> None:
        """As in any kernel, a function's parameters are checked only in a direct call."""

    def scatter_add(self, size: int, index: Term, values: Term) -> NoReturn:
        raise Refusal("a function of numbers cannot compute with whole arrays")
