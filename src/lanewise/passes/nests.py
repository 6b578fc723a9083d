"""Grouping a graph's terms into loop nests.

A term's *depth* counts the passes over memory that must end before it is known. In
`x - x.mean()`, x has depth 0. The sum has depth 1, and starts a nest. The division by the count
follows from the sum lane by lane, so that nest computes it as it finishes, and stores only the
quotient. The subtraction needs x again, and so gets a last nest, which reads both.

Folds of one shape, axes and depth share a nest. Other values do if they also share an operand.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from lanewise.graph import indexing
from lanewise.graph.graph import Graph
from lanewise.graph.indexing import Box, IndexMap, Shape
from lanewise.graph.terms import (
    Apply,
    Empty,
    Fold,
    Input,
    Reduce,
    Store,
    Term,
    Update,
    View,
    view,
)
from lanewise.ir.node import postorder
from lanewise.passes.lower import Placed, whole
from lanewise.passes.program import Sweep
from lanewise.passes.regions import MOST_REGIONS

_MOST_RESULTS = 16
_MOST_INTERLEAVED = 8
_THIN = 16


class Result(NamedTuple):
    """`source` is written at `subscripts` of a stored term, or of the output with that number."""

    source: Placed
    destination: Term | int
    subscripts: IndexMap


@dataclass(eq=False)
class Nest:
    shape: Shape
    depth: float
    sweep: Sweep | None = None
    folds: list[Fold] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)


class Patch(NamedTuple):
    """An `Update` whose nests write only its pieces. The rest is in `base`, which is in memory."""

    term: Term
    base: Term
    rest: Sequence[Box] | None
    """None if it is no simpler than the whole."""


class Nests:
    """`in_order` has each nest after those that it reads from."""

    def __init__(self, graph: Graph) -> None:
        self.patches: list[Patch] = []
        self._depths: dict[Term, int] = {}
        # For a term that some nest computes whole: that nest, and the term's subscripts in it.
        self._owners: dict[Term, tuple[Nest, IndexMap]] = {}
        self._folding: dict[Hashable, list[Nest]] = defaultdict(list)
        self._loose: dict[tuple[Shape, float], list[Result]] = defaultdict(list)
        self._users = Counter(arg for term in graph.terms for arg in term.args)
        self._users.update(graph.outputs)
        self.stored: dict[Term, None] = {}

        for term in graph.terms:
            self._place(term)
        self._store_what_other_nests_read(graph)
        self._place_outputs(graph)
        nests = [nest for alike in self._folding.values() for nest in alike]
        for (shape, depth), results in self._loose.items():
            nests += [Nest(shape, depth, results=group) for group in self._grouped(results)]
        self.in_order = sorted(nests, key=lambda nest: nest.depth)

    def _place(self, term: Term) -> None:
        depth = self._depths[term] = max((self._depths[arg] for arg in term.args), default=0)
        if isinstance(term, Fold):
            self._place_fold(term, depth + 1)
        elif isinstance(term, Update):
            self._depths[term] = depth + 1
            self.stored[term] = None
        elif owner := self._inherited_owner(term, depth):
            self._owners[term] = owner
        elif type(term) is Store:
            self._depths[term] = depth + 1
            self.stored[term] = None
            self._add(term.args[0], term, indexing.identity(term.shape), depth + 1)

    def _place_fold(self, term: Fold, depth: int) -> None:
        shape, over = term.args[0].shape, term.over
        is_reduce = isinstance(term, Reduce)
        sweep = Sweep(
            "reduce" if is_reduce else "reverse scan" if over.reverse else "scan", over.axes
        )
        alike = self._folding[shape, depth, sweep]
        if not alike or len(alike[-1].folds) == _MOST_RESULTS:
            alike.append(Nest(shape, depth, sweep))
        alike[-1].folds.append(term)
        self._depths[term] = depth
        self._owners[term] = alike[-1], indexing.identity(term.shape)

    def _inherited_owner(self, term: Term, depth: int) -> tuple[Nest, IndexMap] | None:
        """The nest of `term`'s deepest arguments, if it can compute `term` as it finishes them."""
        deepest = [arg for arg in term.args if self._depths[arg] == depth]
        owners = {self._owners.get(arg) for arg in deepest}
        if len(owners) != 1 or not (owner := owners.pop()):
            return None
        if isinstance(term, View) and term.is_permutation:
            source = term.args[0].shape
            inverse = indexing.within(indexing.identity(source), source, term.detail, term.shape)
            return None if inverse is None else (owner[0], indexing.compose(inverse, owner[1]))
        is_lanewise = term.is_pointwise and all(arg.shape == term.shape for arg in deepest)
        return owner if is_lanewise else None

    def _store_what_other_nests_read(self, graph: Graph) -> None:
        owners = self._owners
        for term in graph.terms:
            for arg in term.args:
                is_outside = term not in owners or isinstance(term, Fold)
                if arg in owners and (is_outside or owners[term][0] is not owners[arg][0]):
                    self.stored[arg] = None
        for term in self.stored:
            if term in owners:
                nest, subscripts = owners[term]
                nest.results.append(Result(Placed(term, subscripts), term, subscripts))
        for term in reversed(list(self.stored)):
            if isinstance(term, Update) and term in self.stored:
                self._place_pieces(term)

    def _place_pieces(self, term: Update) -> None:
        """A chain of updates to different elements is one array, written piece by piece."""
        chain, hull, base = [term], term.box, term.args[0]
        while isinstance(base, Update) and self._users[base] == 1:
            boxes = (each.box for each in chain)
            is_apart = indexing.are_disjoint(base.box, hull) or (
                len(chain) < MOST_REGIONS and all(indexing.are_disjoint(base.box, b) for b in boxes)
            )
            if not is_apart:
                break
            del self.stored[base]
            chain.append(base)
            hull, base = _hull(hull, base.box), base.args[0]
        depth = self._depths[term]
        for each in reversed(chain):
            self._add(each.args[1], term, each.detail, depth)
        if type(base) is Empty or sum(each.args[1].size for each in chain) == term.size:
            return
        rest = _rest(term.shape, chain)
        is_rounded = type(base) is Update or base.type.carrier is base.type
        if type(base) is Input or (base in self.stored and is_rounded):
            self.patches.append(Patch(term, base, rest))
        elif rest is None:
            self._add(base, term, indexing.identity(term.shape), depth - 0.5)
        else:
            for index, shape in map(indexing.of_box, rest):
                self._add(view(base, index, shape), term, index, depth)

    def _place_outputs(self, graph: Graph) -> None:
        last = max(self._depths.values(), default=0) + 1
        self.outputs: list[Term | int] = []
        """For each output, its own number or the stored term that it is."""
        claimed = set()
        for number, term in enumerate(graph.outputs):
            is_rounded = type(term) is Update or term.type.carrier is term.type
            if term in self.stored and is_rounded and term not in claimed:
                claimed.add(term)
                self.outputs.append(term)
                continue
            self.outputs.append(number)
            if term in self._owners:
                nest, subscripts = self._owners[term]
                nest.results.append(Result(Placed(term, subscripts), number, subscripts))
            else:
                self._add(term, number, indexing.identity(term.shape), last)

    def _add(self, source: Term, destination: Term | int, at: IndexMap, depth: float) -> None:
        self._loose[source.shape, depth].append(Result(whole(source), destination, at))

    def _grouped(self, results: Sequence[Result]) -> Iterator[list[Result]]:
        """Results that share an array go together, as do a few pieces of one array."""
        leaders = list(range(len(results)))

        def leader(i: int) -> int:
            while leaders[i] != i:
                leaders[i] = leaders[leaders[i]]
                i = leaders[i]
            return i

        def below(term: Term) -> Sequence[Term]:
            return () if term in self.stored or term in first_user else term.args

        first_user: dict[Hashable, int] = {}
        pieces = Counter(result.destination for result in results)
        for i, (source, destination, _) in enumerate(results if len(results) > 1 else ()):
            size = source.term.size
            shared: list[Hashable] = [t for t in postorder([source.term], below) if t.size > 1]
            if isinstance(destination, Update) and destination.size > size * _THIN:
                # Apart, the borders of an array can use the same compiled loop.
                shared = [t for t in shared if type(t) is Apply and t.size == size]
            elif pieces[destination] <= _MOST_INTERLEAVED or size == 1:
                shared.append(("into", destination if size > 1 else None))
            for key in shared:
                leaders[leader(first_user.setdefault(key, i))] = leader(i)
        groups: dict[int, list[Result]] = defaultdict(list)
        for i, result in enumerate(results):
            groups[leader(i)].append(result)
        for group in groups.values():
            for start in range(0, len(group), _MOST_RESULTS):
                yield group[start : start + _MOST_RESULTS]


def _hull(a: Box, b: Box) -> Box:
    return tuple(
        range(min(p.start, q.start), max(p.stop, q.stop)) for p, q in zip(a, b, strict=True)
    )


def _rest(shape: Shape, chain: Sequence[Update]) -> list[Box] | None:
    """A few boxes that cover what the updates leave as it was."""
    rest = [tuple(map(range, shape))]
    for each in chain:
        is_solid = indexing.fills_bounds(each.detail, each.args[1].shape)
        if not is_solid or any(side.step != 1 for side in each.box) or len(rest) > MOST_REGIONS:
            return None
        rest = [part for box in rest for part in indexing.outside(box, each.box)]
    return rest
