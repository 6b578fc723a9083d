"""Reading the pieces of an array where they were computed, so that the array is never built.

    rgb = stack([r, g, b], axis=-1)
    return rgb[..., 0] + rgb[..., 2]

Each read lies within one piece, so this becomes `r + b`. If any read needs the array itself, all
of them use it: it is there anyway, and the pieces need not be computed again.
"""

from __future__ import annotations

from collections import defaultdict

from lanewise.graph import indexing
from lanewise.graph.graph import Graph
from lanewise.graph.indexing import IndexMap, Shape
from lanewise.graph.terms import Term, Update, Variable, View, view

_MOST_READS = 64
"""Past this many reads of one array, looking for their pieces would take quadratic time."""


def with_reads_forwarded(graph: Graph) -> Graph:
    """Also drops the `Variable`s, which have served their purpose."""
    kinds = set(map(type, graph.terms))
    if Variable in kinds:
        graph = graph.rewritten(_without_variable)
    if Update not in kinds:
        return graph
    needed = _needed(graph)
    skipped: dict[Term, bool] = {}

    def rule(term: Term, args: tuple[Term, ...]) -> Term:
        if type(term) is not View:
            new = term.with_args(args)
            if type(term) is Update:
                skipped[new] = term not in needed
            return new
        source, index = args[0], term.detail
        while isinstance(source, Update) and skipped[source]:
            if not (found := source_of(source, index, term.shape)):
                break
            source, index = found
        return view(source, index, term.shape)

    return graph.rewritten(rule)


def _without_variable(term: Term, args: tuple[Term, ...]) -> Term:
    if type(term) is View:
        return view(args[0], term.detail, term.shape)
    return args[0] if type(term) is Variable else term.with_args(args)


def _needed(graph: Graph) -> set[Term]:
    """The terms that some user needs whole."""
    needed = set(graph.outputs)
    reads: dict[Term, list[tuple[IndexMap, Shape]]] = defaultdict(list)
    for term in reversed(graph.terms):
        if type(term) is View:
            reads[term.args[0]].append((term.detail, term.shape))
            continue
        if isinstance(term, Update) and term not in needed and len(reads[term]) <= _MOST_READS:
            found = [(source_of(term, index, shape), shape) for index, shape in reads[term]]
            if all(source for source, _ in found):
                for source, shape in found:
                    assert source
                    reads[source[0]].append((source[1], shape))
                continue
        needed.add(term)
        needed.update(term.args)
    return needed


def source_of(term: Update, index: IndexMap, shape: Shape) -> tuple[Term, IndexMap] | None:
    """The one argument that holds what is read, and the map into it."""
    base, piece = term.args
    if indexing.are_disjoint(indexing.bounds(index, shape), term.box):
        return base, index
    inner = indexing.within(index, shape, term.detail, piece.shape)
    return None if inner is None else (piece, inner)
