"""Splitting a loop where the pieces of a joined array meet, so that the join is never built.

    return np.roll(u, 1) - u

The roll is `u[-1:]` and `u[:-1]`, joined. The subtraction is cut at the same place, into
`u[-1:] - u[:1]` and `u[:-1] - u[1:]`, and each of those regions is written to its part of the
result. The same goes for `concatenate`, `stack` and `pad`, and for the gradient of a slice.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple

from lanewise.graph import indexing
from lanewise.graph.graph import Graph
from lanewise.graph.indexing import IndexMap, Shape
from lanewise.graph.terms import Apply, Empty, Fold, Term, Update, View, broadcast, update, view
from lanewise.ir.node import postorder
from lanewise.passes.forward import source_of
from lanewise.passes.lower import is_uniform

MOST_REGIONS = 32
_MOST_NESTED = 4
_FEWEST_ELEMENTS = 256
_MOST_TERMS = 4_000
"""Each region repeats its terms, which in a long Python loop would slow the first call."""


class _Seams(NamedTuple):
    cuts: tuple[frozenset[int], ...]
    """On each axis, the positions at which a piece may start or end."""
    nesting: int = 0
    has_computed_piece: bool = False

    def __or__(self, other: _Seams) -> _Seams:
        cuts = tuple(a | b for a, b in zip(self.cuts, other.cuts, strict=True))
        has_computed_piece = self.has_computed_piece or other.has_computed_piece
        return _Seams(cuts, max(self.nesting, other.nesting), has_computed_piece)


def with_loops_split(graph: Graph) -> Graph:
    if len(graph.terms) > _MOST_TERMS or Update not in map(type, graph.terms):
        return graph
    return graph.rewritten(_Splitter(graph))


class _Splitter:
    """A rule for `Graph.rewritten`. A *root* is the last term of an element-wise expression."""

    def __init__(self, graph: Graph) -> None:
        self._outputs = set(graph.outputs)
        self._users: dict[Term, list[Term]] = defaultdict(list)
        self._roots: dict[Term, Term] = {}
        self._built: set[Term] = set()  # The joins and views that some user needs whole.
        self._seams: dict[Term, _Seams] = {}
        self._regions: dict[Term, list[tuple[IndexMap, Term]]] = {}
        self._new: dict[Term, Term] = {}
        for term in reversed(graph.terms):
            self._note_users(term)

    def _note_users(self, term: Term) -> None:
        users = self._users[term]
        roots = {self._roots.get(user) if user.shape == term.shape else None for user in users}
        if type(term) is Apply:
            only = roots.pop() if len(roots) == 1 and term not in self._outputs else None
            self._roots[term] = only or term
        elif term in self._outputs or not all(self._passes_on(user, term) for user in users):
            self._built.add(term)
        for arg in dict.fromkeys(term.args):
            self._users[arg].append(term)

    def _passes_on(self, user: Term, term: Term) -> bool:
        if type(user) is Apply:
            return user.shape == term.shape
        if type(user) is View:
            return user not in self._built and indexing.fills_bounds(user.detail, user.shape)
        return type(user) is Update and user not in self._built

    def __call__(self, term: Term, args: tuple[Term, ...]) -> Term:
        new = term.with_args(args)
        if type(term) is Update and (piece := term.args[1]) in self._regions:
            if len(self._users[piece]) == 1 and piece not in self._outputs:
                new = args[0]
                for index, part in self._regions[piece]:
                    new = update(new, indexing.compose(term.detail, index), part)
        elif term.size and term not in self._built and (seams := self._seams_of(term)):
            if self._roots.get(term) is not term:
                self._seams[term] = seams
            elif regions := list(self._split(term, seams)):
                self._regions[term], new = regions, Empty((), term.type, term.shape)
                for index, part in regions:
                    new = update(new, index, part)
        self._new[term] = new
        return new

    def _seams_of(self, term: Term) -> _Seams | None:
        if isinstance(term, Update):
            return self._seams_of_join(term)
        below = [self._seams[arg] for arg in term.args if arg in self._seams]
        if not below:
            return None
        if type(term) is View:
            return below[0]._replace(cuts=_seen_through(below[0].cuts, term.detail, term.shape))
        for seams in below[1:]:
            below[0] |= seams
        return below[0]

    def _seams_of_join(self, term: Update) -> _Seams | None:
        base, piece = term.args
        is_first = type(base) is Empty or is_uniform(base)
        if (term.detail, piece.shape) != indexing.of_box(term.box):
            return None
        if not (is_first or (type(base) is Update and base in self._seams)):
            return None
        inner = self._seams.get(piece) or _Seams((frozenset(),) * len(term.shape))
        cuts = tuple(
            frozenset({side.start, side.stop, *(side.start + cut for cut in own)})
            for side, own in zip(term.box, inner.cuts, strict=True)
        )
        seams = _Seams(cuts, inner.nesting + 1, type(piece) is Apply or inner.has_computed_piece)
        seams = seams if is_first else seams | self._seams[base]
        # A piece that has to be computed anyway is best computed into the join, if that is reread.
        is_reread = seams.has_computed_piece and len(self._users[term]) > 1
        is_solid = all(side.step == 1 for side in term.box)
        return seams if is_solid and not is_reread and seams.nesting <= _MOST_NESTED else None

    def _split(self, root: Term, seams: _Seams) -> Iterator[tuple[IndexMap, Term]]:
        """Where each region lies, and its value. Nothing if the root is best left whole."""
        users = self._users[root]
        would_round = root.type.carrier is not root.type and root.name != "cast" and users
        if would_round or root.size < _FEWEST_ELEMENTS or any(isinstance(u, Fold) for u in users):
            return
        sides = [
            [range(*ends) for ends in pairwise(sorted({0, n, *(c for c in cuts if 0 < c < n)}))]
            for cuts, n in zip(seams.cuts, root.shape, strict=True)
        ]
        if math.prod(map(len, sides)) > MOST_REGIONS:
            return
        inside = postorder(
            [root], lambda t: [a for a in t.args if a in self._seams and a in self._roots]
        )
        for index, shape in map(indexing.of_box, product(*sides)):
            parts: dict[Term, Term] = {}
            for term in inside:
                args = [parts.get(arg) or self._read(arg, root, index, shape) for arg in term.args]
                parts[term] = Apply(tuple(args), term.type, shape, term.detail)
            yield index, parts[root]

    def _read(self, term: Term, root: Term, index: IndexMap, shape: Shape) -> Term:
        if not term.shape:
            return self._new[term]
        if term not in self._seams:
            return view(broadcast(self._new[term], root.shape), index, shape)
        while term in self._seams:
            if isinstance(term, Update):
                source = source_of(term, index, shape)
                assert source, "a region lies within one piece"
                term, index = source
            else:
                term, index = term.args[0], indexing.compose(term.detail, index)
        return view(self._new[term], index, shape)


def _seen_through(
    cuts: tuple[frozenset[int], ...], index: IndexMap, shape: Shape
) -> tuple[frozenset[int], ...]:
    """For each cut of an array, the first position of its view that lies on the other side."""
    seen = [frozenset[int]()] * len(shape)
    for own, (offset, steps) in zip(cuts, index, strict=True):
        for axis, step in steps:
            seen[axis] = frozenset(
                -((offset - cut) // step) if step > 0 else (offset - cut) // -step + 1
                for cut in own
            )
    return tuple(seen)
