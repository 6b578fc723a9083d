"""Differentiating a function of numbers, in forward mode.

Reverse mode would have to store every trip of a loop, and nobody knows how many there will be.
So each float carries a tangent for each parameter that it depends on, and

    while x < a: x = x * b        becomes        while x < a: x, dx_db = x * b, dx_db * b + x

An element-wise rule is linear in `dy`, so it serves both modes. Tangents that no gradient asks
for are built all the same, and dropped when code is generated.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import lru_cache, reduce
from typing import Any, NamedTuple

from lanewise.graph.expr import Expr
from lanewise.graph.graph import Graph
from lanewise.graph.terms import Apply, Term, Variable, literal
from lanewise.ir.primitives import select
from lanewise.ir.value import Value
from lanewise.ops.definition import op
from lanewise.ops.signatures import ANY
from lanewise.scalar import terms
from lanewise.scalar.terms import Branch, Function, Loop, Parameter


class Dual(NamedTuple):
    value: Term
    tangents: dict[int, Term]
    """By the parameter's position. One that is missing is 0."""

    def tangent(self, direction: int) -> Term:
        return self.tangents.get(direction) or literal(0, self.value.type.carrier)


@lru_cache(maxsize=64)
def jacobian(function: Function) -> tuple[Function, dict[tuple[int, int], int]]:
    """A function of the same parameters, and where it has d result i / d parameter j, if not 0."""
    seeds = [
        Dual(
            Parameter((), element, (), j),
            {j: literal(1, element.carrier)} if element.is_float else {},
        )
        for j, element in enumerate(function.parameters)
    ]
    results = _pushed_forward(function, seeds)
    slopes = {(i, j): t for i, result in enumerate(results) for j, t in result.tangents.items()}
    derived = Function(function.parameters, Graph.of(list(slopes.values())))
    return derived, {pair: position for position, pair in enumerate(slopes)}


def _pushed_forward(function: Function, args: Sequence[Dual]) -> list[Dual]:
    duals: dict[Term, Dual] = {}
    shared: dict[tuple[Any, ...], list[Dual]] = {}
    for term in function.graph.terms:
        operands = [duals[arg] for arg in term.args]
        if type(term) is Parameter:
            duals[term] = args[term.detail]
        elif type(term) in (Branch, Loop):
            body, position = terms.body_and_position(term)
            if (body, term.args) not in shared:
                shared[body, term.args] = _loop(body, operands) if body else _branch(*operands)
            duals[term] = shared[body, term.args][position]
        else:
            duals[term] = _plain(term.with_args(tuple(x.value for x in operands)), operands)
    return [duals[output] for output in function.graph.outputs]


def _plain(term: Term, operands: Sequence[Dual]) -> Dual:
    if not (term.type.is_float and any(x.tangents for x in operands)):
        return Dual(term, {})
    if type(term) is Variable:
        return Dual(term, operands[0].tangents)
    if not isinstance(term, Apply) or term.operation.derivatives is None:
        raise TypeError(f"{term.name} has no derivative")
    parts: dict[int, list[Expr]] = {}
    carrier, arguments = term.type.carrier, [Expr(each) for each in (term, *term.args)]
    for rule, x in zip(term.operation.derivatives, operands, strict=True):
        for direction, tangent in x.tangents.items():
            dx = Expr(tangent).to(carrier)
            if rule and (part := rule(dx, *arguments, **dict(term.options))) is not None:
                part = part.to(carrier)
                is_safe = part.term is dx.term or dx.term is literal(1, carrier)
                parts.setdefault(direction, []).append(part if is_safe else _unless_zero(dx, part))
    return Dual(term, {j: reduce(operator.add, each).term for j, each in parts.items()})


@op(ANY, derivative=(None, lambda dy, y, dx, part: dy))
def _unless_zero(dx: Value, part: Value) -> Value:
    """A constant has the tangent 0, even where it meets an infinite slope, as sqrt has at 0."""
    return select(dx == 0, 0, part)


def _branch(condition: Dual, *sides: Dual) -> list[Dual]:
    if_true, if_false = sides[: len(sides) // 2], sides[len(sides) // 2 :]
    directions = [sorted(a.tangents | b.tangents) for a, b in zip(if_true, if_false, strict=True)]
    pairs = zip(_flat(if_true, directions), _flat(if_false, directions), strict=True)
    return _grouped(terms.branch(condition.value, list(pairs)), directions)


def _loop(body: Function, operands: Sequence[Dual]) -> list[Dual]:
    """A tangent is carried if it starts so, or if a trip can make it other than 0."""
    first, fixed = operands[: len(body.graph.outputs)], operands[len(body.graph.outputs) :]
    directions = [sorted(x.tangents) for x in first]
    while True:
        carried = [terms.parameter(term.type) for term in _flat(first, directions)]
        updates = _pushed_forward(body, [*_grouped(carried, directions), *fixed])
        grown = [sorted({*own, *x.tangents}) for own, x in zip(directions, updates, strict=True)]
        if grown == directions:
            last = terms.loop(carried, _flat(first, directions), _flat(updates, directions))
            return _grouped(last, directions)
        directions = grown


def _flat(duals: Sequence[Dual], directions: Sequence[Sequence[int]]) -> list[Term]:
    pairs = zip(duals, directions, strict=True)
    return [term for x, own in pairs for term in (x.value, *map(x.tangent, own))]


def _grouped(flat: Sequence[Term], directions: Sequence[Sequence[int]]) -> list[Dual]:
    each = iter(flat)
    return [Dual(next(each), {j: next(each) for j in own}) for own in directions]
