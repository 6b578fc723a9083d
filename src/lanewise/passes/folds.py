"""Lowering the reductions or scans of one loop nest, as the product of their monoids."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from lanewise.graph import terms
from lanewise.graph.monoid import Gated, Monoid, State
from lanewise.ir.node import Node
from lanewise.ir.value import Value, constant
from lanewise.passes.lower import Lowering, whole
from lanewise.passes.program import Fold, fold_leaves
from lanewise.types.element import BOOL

_Accumulator = tuple[Monoid, tuple[Node, ...]]
"""A monoid and its operands."""


def lower_folds(folds: Sequence[terms.Fold], lowering: Lowering) -> Fold:
    """The product of the terms' monoids. Their results are left in `lowering.folded`."""
    sharing: dict[_Accumulator, list[terms.Fold]] = {}
    for term in folds:
        operands = tuple(lowering.carried(whole(arg)).node for arg in term.args)
        sharing.setdefault((term.over.monoid.accumulator, operands), []).append(term)
    fold, states = _product(list(sharing))
    for state, results in zip(states, sharing.values(), strict=True):
        lowering.folded |= {term: term.over.monoid.finish(state) for term in results}
    if all(monoid.in_order is monoid for monoid, _ in sharing):
        return fold
    in_order, _ = _product([(monoid.in_order, operands) for monoid, operands in sharing])
    return replace(fold, in_order=in_order)


def _product(factors: Sequence[_Accumulator]) -> tuple[Fold, list[State]]:
    """One fold that runs them all, and each one's share of its state."""
    width = sum(len(operands) for _, operands in factors)
    states: list[State] = []
    elements: list[Node] = []
    identity: list[Node] = []
    absorb: list[Node] = []
    absorb_four: list[Node] = []
    combine: list[Node] = []
    settled: list[Value | None] = []
    for monoid, operands in factors:
        start = _nodes(monoid.identity())
        state, later = (_leaves(name, start, len(identity)) for name in ("state", "later"))
        steps = [_leaves("element", operands, len(elements) + k * width) for k in range(4)]
        elements += operands
        identity += start
        absorb += _nodes(monoid.absorb(state, steps[0]))
        absorb_four += _nodes(monoid.absorb(state, *steps))
        combine += _nodes(monoid.combine(state, later))
        settled.append(monoid.is_settled(state))
        states.append(state)
    gates = {operands[-1] if isinstance(monoid, Gated) else None for monoid, operands in factors}
    fold = Fold(
        tuple(elements),
        tuple(identity),
        tuple(absorb),
        tuple(combine),
        _all(settled),
        tuple(absorb_four),
        gates.pop() if len(gates) == 1 else None,
    )
    return fold, states


def _all(conditions: Sequence[Value | None]) -> Node | None:
    every = constant(True, BOOL)
    for condition in conditions:
        if condition is None:
            return None
        every &= condition
    return every.node


def _nodes(values: State) -> tuple[Node, ...]:
    return tuple(value.node for value in values)


def _leaves(name: str, like: Sequence[Node], first: int) -> State:
    return tuple(map(Value, fold_leaves(name, like, first)))
