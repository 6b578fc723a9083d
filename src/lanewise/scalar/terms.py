"""The terms of a function of numbers, and their lowering. All have the shape ().

These kinds occur only within a `Function`, which the rest of the compiler sees as one operation.
As in `ir.control`, each result of a branch or a loop is a term, and they share their arguments.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import Any

from lanewise.graph.graph import Graph, rewritten
from lanewise.graph.terms import Apply, Literal, Term, Variable
from lanewise.ir import control
from lanewise.ir.node import Node, postorder
from lanewise.ir.primitives import clamp, fetch, lookup
from lanewise.ir.value import Value
from lanewise.scalar.errors import Refusal
from lanewise.types.element import ElementType, signed
from lanewise.types.encoding import decode


class Parameter(Term):
    """In a `Function`, `detail` is its position. Until then it is any unique object."""

    __slots__ = ()


class Unspecified(Term):
    """A value in lanes that never read it."""

    __slots__ = ()


class Branch(Term):
    """Result `detail` of `ir.control.branch`. The arguments are its condition and its two sides."""

    __slots__ = ()


class Loop(Term):
    """A carried value after a loop. `detail` is the `Function` of one trip, and which value.

    The arguments are the first state and then what never changes. A trip takes them all, and gives
    the next state. The loop runs while the first carried value is true.
    """

    __slots__ = ()


class Entry(Term):
    """The constant at an index that is in range. `detail` has each one's bits in the carrier."""

    __slots__ = ()


class Fetch(Term):
    """An element of an array, given the array's address, an index, and its length."""

    __slots__ = ()


_KINDS = (Apply, Variable, Literal, Parameter, Unspecified, Branch, Loop, Entry, Fetch)


@dataclass(frozen=True, repr=False)
class Function:
    """Results in terms of parameters alone. Equal functions compare equal."""

    parameters: tuple[ElementType, ...]
    graph: Graph

    def __repr__(self) -> str:
        return f"<{len(self.graph.terms)} terms>"

    def lowered(self, args: Sequence[Value]) -> list[Value]:
        """The results for these arguments. Both are in their carrier types."""
        values: dict[Term, Value] = {}
        shared: dict[tuple[Any, ...], Sequence[Value]] = {}
        for term in self.graph.terms:
            operands = [values[arg] for arg in term.args]
            if type(term) is Parameter:
                values[term] = args[term.detail]
            elif type(term) in (Branch, Loop):
                body, position = body_and_position(term)
                if (body, term.args) not in shared:
                    shared[body, term.args] = _lowered_control(body, operands)
                values[term] = shared[body, term.args][position]
            else:
                values[term] = _lowered(term, operands)
        return [values[output] for output in self.graph.outputs]


def parameter(element: ElementType) -> Term:
    return Parameter((), element, (), object())


def unspecified(element: ElementType) -> Term:
    return Unspecified((), element, ())


def branch(condition: Term, pairs: Sequence[tuple[Term, Term]]) -> list[Term]:
    """For each pair, the first where the condition holds and else the second."""
    args = (condition, *(a for a, _ in pairs), *(b for _, b in pairs))
    return [Branch(args, a.type, (), i) for i, (a, _) in enumerate(pairs)]


def loop(carried: Sequence[Term], first: Sequence[Term], updates: Sequence[Term]) -> list[Term]:
    """The last state, where `updates` give the next one in terms of the parameters `carried`."""
    changing = dependents(carried, updates)
    body, fixed = _closed(
        carried, updates, lambda term: term in changing or type(term) in (Literal, Unspecified)
    )
    return [Loop((*first, *fixed), each.type, (), (body, i)) for i, each in enumerate(carried)]


def function(parameters: Sequence[Term], results: Sequence[Term]) -> tuple[Function, list[Term]]:
    """A function, and the terms of the kernel around it that it takes after `parameters`."""
    return _closed(parameters, results, lambda term: type(term) in _KINDS and not term.shape)


def body_and_position(term: Term) -> tuple[Function | None, int]:
    """Of a loop's result, or of a branch's, which has no body."""
    return term.detail if type(term) is Loop else (None, term.detail)


def dependents(sources: Sequence[Term], roots: Sequence[Term]) -> set[Term]:
    found = set(sources)
    for term in postorder(roots):
        if not found.isdisjoint(term.args):
            found.add(term)
    return found


def check_elementwise(results: Sequence[Term], operands: Container[Term]) -> None:
    """Refuse `results` that do more with `operands` than compute numbers from them."""
    terms = postorder(results, lambda term: () if term in operands else term.args)
    varying: set[Term] = set()
    for term in terms:
        if term in operands or not varying.isdisjoint(term.args):
            varying.add(term)
            if term not in operands and (term.shape or type(term) not in _KINDS):
                raise Refusal(
                    "a function of numbers cannot compute with whole arrays",
                    "Loop over the array's elements, or write a `lanewise.kernel`.",
                )


def _closed(
    own: Sequence[Term], results: Sequence[Term], is_inside: Callable[[Term], bool]
) -> tuple[Function, list[Term]]:
    terms = postorder(results, lambda term: term.args if is_inside(term) else ())
    captured = [term for term in terms if not is_inside(term)]
    inputs = {t: Parameter((), t.type, (), i) for i, t in enumerate([*own, *captured])}
    outputs = rewritten(results, terms, lambda term, args: inputs.get(term) or term.with_args(args))
    return Function(tuple(term.type for term in inputs), Graph.of(outputs)), captured


def _lowered_control(body: Function | None, operands: Sequence[Value]) -> Sequence[Value]:
    if body is None:
        middle = len(operands) // 2 + 1
        return control.branch(operands[0], operands[1:middle], operands[middle:])
    state, fixed = operands[: len(body.graph.outputs)], operands[len(body.graph.outputs) :]
    return control.while_loop(
        lambda goes_on, *rest: goes_on,
        lambda *carried: body.lowered([*carried, *fixed]),
        state,
        is_unbounded=True,
    )


def _lowered(term: Term, operands: Sequence[Value]) -> Value:
    element = term.type.carrier
    if isinstance(term, Apply):
        return term.operation.lowering(*operands, **dict(term.options))
    if type(term) is Literal:
        return Value(Node("constant", (), element, term.detail))
    if type(term) is Unspecified:
        return control.unspecified(element)
    if type(term) is Entry:
        entries = [decode(bits, element) for bits in term.detail]
        entries += entries[-1:] * ((1 << (len(entries) - 1).bit_length()) - len(entries))
        return lookup(entries, operands[0].to(signed(element.bits)), element)
    if type(term) is Fetch:
        start, index, length = operands
        return fetch(start + clamp(index, 0, length - 1) * term.type.itemsize, term.type).to(
            element
        )
    (operand,) = operands
    return operand
