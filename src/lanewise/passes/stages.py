"""Cutting a graph into loop nests.

Reductions and scans of one shape, axes and depth share a nest, which also computes whatever
follows from their results lane by lane. Only those values are stored, with costly ones that a
broadcast repeats and a few from a long chain. Any other expression that two nests need is computed
in both.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from lanewise.ir.node import Node, common_arguments, postorder
from lanewise.ir.primitives import argument
from lanewise.ir.value import Value, constant
from lanewise.passes.lower import Lowering, Placed, under_views, whole
from lanewise.passes.program import Axes, Buffer, Fold, Program, Stage, Sweep, Use, fold_leaves
from lanewise.passes.temporaries import with_shared_temporaries
from lanewise.trace.graph import Graph
from lanewise.trace.monoid import Gated, Monoid, State
from lanewise.trace.term import INDEX, INPUT, REDUCE, REINDEX, SCAN, Elementwise, Options, Term
from lanewise.types.element import BOOL, ElementType

_Accumulator = tuple[Monoid, tuple[Node, ...]]
"""A monoid and its operands."""

_WORTH_STORING = 12
"""In primitives. Fewer are quicker to compute again than to store and load."""
_MOST_REDONE = 8
"""A loop that reduces in each step is stored this often, or its work would be quadratic."""


@dataclass(eq=False)
class _Nest:
    domain: Term
    depth: int
    sweep: Sweep | None
    folds: list[Term] = field(default_factory=list)
    results: list[tuple[Placed, int | None]] = field(default_factory=list)
    """Each with its number among the graph's outputs, or None if a later nest reads it."""


def cut_into_stages(graph: Graph) -> Program:
    """The outputs are the first buffers, in order."""
    buffers = {
        Buffer("output", term.type, graph.position[term], number): number
        for number, term in enumerate(graph.outputs)
    }
    kept: dict[Term, int] = {}

    def numbered(buffer: Buffer) -> int:
        return buffers.setdefault(buffer, len(buffers))

    def buffer_of(term: Term) -> int:
        if term.operation is INPUT:
            return numbered(Buffer("input", term.type, graph.position[term], term.detail))
        if term.operation is INDEX:
            return numbered(Buffer("index", term.type, graph.position[term]))
        return kept[term]

    stages = []
    for nest in _nests(graph):
        lowering = Lowering(graph, buffer_of, set(kept))
        fold = _lower_folds(nest.folds, lowering) if nest.folds else None
        writes: dict[Use, Node] = {}
        temporaries: dict[Hashable, int] = {}
        for placed, number in nest.results:
            term, axes = placed
            value = lowering.carried(placed) if number is None else lowering.stored(placed)
            if number is None:
                if (key := (value.node, axes)) not in temporaries:
                    temporary = Buffer("temporary", value.type, graph.position[term])
                    temporaries[key] = numbered(temporary)
                number = kept[term] = temporaries[key]
            writes[Use(number, axes)] = value.node
        domain, reads = graph.position[nest.domain], tuple(lowering.reads)
        stages.append(Stage(domain, reads, tuple(writes), tuple(writes.values()), fold, nest.sweep))
    return with_shared_temporaries(Program(tuple(buffers), tuple(stages)), graph.shapes)


def _nests(graph: Graph) -> list[_Nest]:
    """The loop nests, each after those that it reads from."""
    nests: dict[Hashable, _Nest] = {}
    depths: dict[Term, int] = {}
    homes: dict[Term, tuple[_Nest, Axes]] = {}
    # For a term that is not stored: its work, and how many earlier nests computed a part of it.
    costs: dict[Term, int] = {}
    redone: dict[Term, int] = {}
    repeated = set(map(under_views, graph.stretched))
    for term in graph.terms:
        depth = depths[term] = max((depths[arg] for arg in term.args), default=0)
        if term.operation in (REDUCE, SCAN):
            depth = depths[term] = depth + 1
            domain, sweep = term.args[0], _sweep(term)
            nest = nests.setdefault((domain.shape, depth, sweep), _Nest(domain, depth, sweep))
            nest.folds.append(term)
            folded = sweep.axes if term.operation is REDUCE else ()
            homes[term] = nest, tuple(None if i in folded else i for i in range(len(term.shape)))
        elif home := _inherited_home(term, [a for a in term.args if depths[a] == depth], homes):
            homes[term] = home
        elif isinstance(term.operation, Elementwise) and term.shape:
            types = tuple(arg.type for arg in term.args)
            own = _primitives(term.operation, types, term.detail) if repeated else 0
            inline = [arg for arg in map(under_views, term.args) if arg in costs]
            cost = own + max((costs[arg] for arg in inline), default=0)
            redo = max((redone[arg] + (depths[arg] < depth) for arg in inline), default=0)
            if (term not in repeated or cost < _WORTH_STORING) and redo < _MOST_REDONE:
                costs[term], redone[term] = cost, redo
            else:
                depth = depths[term] = depth + 1
                nest = nests.setdefault((term.shape, depth, None), _Nest(term, depth, None))
                homes[term] = nest, whole(term).axes

    read_elsewhere = {
        arg: None
        for term in graph.terms
        for arg in term.args
        if arg in homes and (term not in homes or homes[term][0] is not homes[arg][0])
    }
    last = max(depths.values(), default=0) + 1
    for number, term in enumerate(graph.outputs):
        if term in homes:
            nest, axes = homes[term]
            nest.results.append((Placed(term, axes), number))
        else:
            nest = nests.setdefault(term.shape, _Nest(term, last, None))
            nest.results.append((whole(term), number))
    for term in read_elsewhere:
        nest, axes = homes[term]
        nest.results.append((Placed(term, axes), None))
    return sorted(nests.values(), key=lambda nest: nest.depth)


@lru_cache(maxsize=1024)
def _primitives(operation: Elementwise, types: tuple[ElementType, ...], options: Options) -> int:
    operands = (argument(i, element.carrier) for i, element in enumerate(types))
    result = operation.lowering(*operands, **dict(options))
    return sum(bool(node.args) for node in postorder([result.node], common_arguments))


def _sweep(term: Term) -> Sweep:
    if term.operation is REDUCE:
        return Sweep("reduce", term.detail.axes)
    return Sweep("reverse scan" if term.detail.reverse else "scan", term.detail.axes)


def _inherited_home(
    term: Term, deepest: Sequence[Term], homes: dict[Term, tuple[_Nest, Axes]]
) -> tuple[_Nest, Axes] | None:
    """The nest of `term`'s deepest arguments, if it can compute `term` as it finishes them."""
    found = {homes.get(arg) for arg in deepest}
    if len(found) != 1 or not (home := found.pop()):
        return None
    nest, axes = home
    if term.operation is REINDEX:
        return nest, tuple(None if source is None else axes[source] for source in term.detail)
    is_lanewise = isinstance(term.operation, Elementwise)
    return home if is_lanewise and all(arg.shape == term.shape for arg in deepest) else None


def _lower_folds(terms: Sequence[Term], lowering: Lowering) -> Fold:
    """The product of the terms' monoids. Their results are left in `lowering.folded`."""
    sharing: dict[_Accumulator, list[Term]] = {}
    for term in terms:
        operands = tuple(lowering.carried(whole(arg)).node for arg in term.args)
        sharing.setdefault((term.detail.monoid.accumulator, operands), []).append(term)
    fold, states = _product(list(sharing))
    for state, results in zip(states, sharing.values(), strict=True):
        lowering.folded |= {term: term.detail.monoid.finish(state) for term in results}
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
