"""Batching: the graph that does another's work on each of a stack of arrays, as `vmap` asks.

With x of shape (3, 4) stacked 5 times and w of shape (4,) shared, `sum(x * w, axis=1)` becomes
`sum(x * w, axis=2)` on an x of shape (5, 3, 4). Terms that meet no stacked array stay as they are.
"""

from __future__ import annotations

from collections.abc import Container

from lanewise.graph import indexing, terms
from lanewise.graph.expr import Expr
from lanewise.graph.graph import Graph
from lanewise.graph.indexing import IndexMap, Subscript
from lanewise.graph.terms import (
    Empty,
    Fold,
    Gather,
    Index,
    Input,
    Reshape,
    Size,
    Term,
    Update,
    View,
)
from lanewise.types.element import INT64


def batched(graph: Graph, stacked: Container[int], count: int) -> Graph:
    """The arrays at the positions `stacked`, and all outputs, get a first axis of `count`."""
    new: dict[Term, Term] = {}

    def aligned(term: Term, rank: int) -> Term:
        """For broadcasting among terms of `rank` axes and the new one."""
        if term not in new:
            return term
        own = len(term.shape)
        return Expr(new[term]).reindex([0, *[None] * (rank - own), *range(1, own + 1)]).term

    def spread(term: Term) -> Term:
        shape = (count, *term.shape)
        if type(term) is Empty:
            return Empty((), term.type, shape)
        return new.get(term) or terms.broadcast(term, shape)

    def shifted(index: IndexMap) -> IndexMap:
        moved = (Subscript(s.offset, tuple((axis + 1, n) for axis, n in s.steps)) for s in index)
        return (*indexing.identity((count,)), *moved)

    def rule(term: Term) -> Term:
        shape, rank = (count, *term.shape), len(term.shape)
        if type(term) is Input:
            return Input((), term.type, shape, term.detail)
        if term.is_pointwise:
            args = tuple(aligned(arg, rank) for arg in term.args)
            return type(term)(args, term.type, shape, term.detail)
        if type(term) is View:
            return terms.view(spread(term.args[0]), shifted(term.detail), shape)
        if type(term) is Reshape:
            return terms.reshape(spread(term.args[0]), shape)
        if type(term) is Update:
            return terms.update(spread(term.args[0]), shifted(term.detail), spread(term.args[1]))
        if isinstance(term, Fold):
            over = term.over._replace(axes=tuple(axis + 1 for axis in term.over.axes))
            return type(term)(tuple(map(spread, term.args)), term.type, shape, over)
        if type(term) is Gather:
            table, index, size = term.args
            if table not in new:
                return Gather((table, spread(index), size), term.type, shape)
            starts = Expr(Index((), INT64, (count, *[1] * rank))) * Expr(size)
            flat = terms.reshape(new[table], (count * table.size,))
            whole = Size((), INT64, (), (count, *size.detail))
            return Gather((flat, (starts + Expr(spread(index))).term, whole), term.type, shape)
        raise TypeError(f"{term.name} cannot be batched")

    for term in graph.terms:
        if term.detail in stacked if type(term) is Input else any(arg in new for arg in term.args):
            new[term] = rule(term)
    return Graph.of(list(map(spread, graph.outputs)))
