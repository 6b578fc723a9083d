"""Choosing which expressions are computed into memory. All others are computed where they are used.

    flux = u ** 1.4
    return flux[1:] - flux[:-1]

Fused, each power would be taken twice, so `flux` gets a `Store`. With `flux = 2 * u` it does
not: a multiplication costs less than a store and a load. A `Store` changes no bit.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from lanewise.graph import indexing
from lanewise.graph.graph import Graph
from lanewise.graph.operation import Elementwise, Options
from lanewise.graph.terms import (
    Apply,
    Fold,
    Gather,
    Index,
    Input,
    Reshape,
    Store,
    Term,
    Update,
    View,
    under_views,
)
from lanewise.ir.node import common_arguments, postorder
from lanewise.ir.primitives import argument
from lanewise.passes.lower import is_uniform
from lanewise.types.element import ElementType

# Costs are in primitives for each element.
_WORTH_STORING = 12
_WORTH_A_FIRST_STORE = 32
"""A kernel that stores nothing needs no scratch space, and passes over memory only once."""
_WORTH_STORING_FOR_A_BROADCAST = 80
_LONGEST_LOOP = 2_000
_PIECE_OF_A_LONG_LOOP = 600
_GATHER = 8
_MOST_REDONE = 8
"""A loop that reduces in each step is stored this often, or its work would be quadratic."""

IN_MEMORY = (Store, Update, Fold)


class _Facts(NamedTuple):
    cost: int = 1
    """Of computing it from what is in memory."""
    folds: int = 0
    """The most reductions on any path to it."""
    steps: int = 0
    """The most stencil steps on any path to it."""
    redone: int = 0
    """How many earlier reductions computed a part of it."""
    is_flat: bool = False
    """Whether it can be read by its position in C order."""


def with_stores(graph: Graph, dense: Container[int]) -> Graph:
    """`dense` has the positions of the arrays that are in C order."""
    return _with_long_loops_cut(graph.rewritten(_Chooser(graph, dense)))


def stored(term: Term) -> Term:
    return term if isinstance(term, IN_MEMORY) else Store((term,), term.type, term.shape)


class _Chooser:
    """A rule for `Graph.rewritten`."""

    def __init__(self, graph: Graph, dense: Container[int]) -> None:
        self._dense = dense
        self._facts: dict[Term, _Facts] = defaultdict(_Facts)
        self._users = Counter(arg for term in graph.terms for arg in set(term.args))
        # For each term, how many elements are read through each view, and directly (None).
        self._taps: dict[Term, dict[Term | None, int]] = defaultdict(dict)
        for term in graph.terms:
            for arg in term.args:
                taps, tap = self._taps[arg], term if type(term) is View else None
                taps[tap] = max(taps.get(tap, 0), arg.size if tap is None else term.size)
                if term.is_pointwise and arg.shape != term.shape:
                    taps[None] = max(taps[None], term.size)

    def __call__(self, old: Term, args: tuple[Term, ...]) -> Term:
        facts = self._facts
        if type(old) is Reshape and not indexing.splitting(args[0].shape, old.shape):
            args = args if facts[args[0]].is_flat else (self._stored(args[0]),)
        elif type(old) is Gather:
            table = args[0].args[0] if type(args[0]) is Reshape else args[0]
            is_ready = type(table) is Input and facts[table].is_flat
            args = (args[0] if is_ready else self._stored(table), *args[1:])
        elif isinstance(old, Apply) and (steps := max(facts[arg].steps for arg in args)) > 1:
            # State that is only ever read in place, as a velocity is, is stored with each step.
            args = tuple(
                self._stored(arg, steps=1)
                if type(arg) is Apply and self._users[was] > 1 and 0 < facts[arg].steps < steps
                else arg
                for was, arg in zip(old.args, args, strict=True)
            )
        term = old.with_args(args)
        facts[term] = own = self._facts_of(term)
        if type(term) not in (Apply, Gather) or not term.shape or not term.size:
            return term
        taps = self._taps[old]
        wasted = own.cost * (sum(taps.values()) / term.size - 1)
        if len(taps) > 1 and wasted >= (_WORTH_STORING if own.steps else _WORTH_A_FIRST_STORE):
            return self._stored(term, steps=1)
        is_broadcast = own.cost >= _WORTH_STORING and wasted >= _WORTH_STORING_FOR_A_BROADCAST
        return self._stored(term) if is_broadcast or own.redone >= _MOST_REDONE else term

    def _stored(self, term: Term, steps: int = 0) -> Term:
        if (store := stored(term)) is not term:
            below = self._facts[term]
            self._facts[store] = _Facts(1, below.folds, below.steps + steps, is_flat=True)
        return store

    def _facts_of(self, term: Term) -> _Facts:
        if not term.args:
            is_flat = type(term) is Index or (type(term) is Input and term.detail in self._dense)
            return _Facts(int(bool(term.shape)), is_flat=is_flat)
        below = [self._facts[arg] for arg in dict.fromkeys(term.args)]
        folds, steps = max(each.folds for each in below), max(each.steps for each in below)
        if isinstance(term, IN_MEMORY):
            is_fold = isinstance(term, Fold)
            return _Facts(1, folds + is_fold, steps + (not is_fold), is_flat=True)
        inline = [each for each in below if each.cost > 1]
        redone = max((each.redone + (each.folds < folds) for each in inline), default=0)
        is_flat = type(term) is Reshape and below[0].is_flat
        if term.is_pointwise:
            arrays = [arg for arg in term.args if not is_uniform(arg)]
            is_flat = all(arg.shape == term.shape and self._facts[arg].is_flat for arg in arrays)
        cost = min(own_cost(term) + sum(each.cost for each in below), _LONGEST_LOOP)
        return _Facts(cost if term.shape else 0, folds, steps, redone, is_flat)


def own_cost(term: Term) -> int:
    if isinstance(term, Apply):
        return _primitives(term.operation, tuple([arg.type for arg in term.args]), term.options)
    return _GATHER if type(term) is Gather else 0


@lru_cache(maxsize=1024)
def _primitives(operation: Elementwise, types: tuple[ElementType, ...], options: Options) -> int:
    operands = (argument(i, element.carrier) for i, element in enumerate(types))
    result = operation.lowering(*operands, **dict(options))
    return sum(bool(node.args) for node in postorder([result.node], common_arguments))


def _with_long_loops_cut(graph: Graph) -> Graph:
    """Compile time grows faster than a loop does, and a Python loop's pieces come out alike."""
    if sum(map(own_cost, graph.terms)) < _LONGEST_LOOP:
        return graph
    pieces: dict[Term, int] = {}

    def inline_args(term: Term) -> list[Term]:
        return [a for a in term.args if a.args and not isinstance(a, IN_MEMORY) and a not in pieces]

    for term in (*(t for t in graph.terms if isinstance(t, IN_MEMORY)), *graph.outputs):
        loop = postorder([term], inline_args)
        if len(loop) > 1 and sum(map(own_cost, loop)) >= _LONGEST_LOOP:
            for piece in _pieces(loop):
                pieces |= dict.fromkeys(piece, len(pieces))

    def rule(term: Term, args: tuple[Term, ...]) -> Term:
        def crosses(was: Term) -> bool:
            is_computed = type(under_views(was)) in (Apply, Gather)
            return is_computed and was in pieces and pieces[was] != pieces.get(term)

        pairs = zip(term.args, args, strict=True)
        return term.with_args(tuple(stored(arg) if crosses(was) else arg for was, arg in pairs))

    return graph.rewritten(rule)


def _pieces(loop: Sequence[Term]) -> Iterator[Sequence[Term]]:
    """Each piece ends where the fewest values are alive, once it is long enough."""
    last_use = {arg: i for i, term in enumerate(loop) for arg in term.args}
    changes = [0] * (len(loop) + 1)
    for i, term in enumerate(loop):
        changes[i] += 1
        changes[last_use.get(term, len(loop))] -= 1
    alive, spent = list(accumulate(changes)), list(accumulate(map(own_cost, loop)))
    start, before, best = 0, 0, None
    for i in range(len(loop)):
        if spent[i] - before >= _PIECE_OF_A_LONG_LOOP // 2:
            best = i if best is None or alive[i] <= alive[best] else best
            if spent[i] - before >= _PIECE_OF_A_LONG_LOOP:
                yield loop[start : best + 1]
                start, before, best = best + 1, spent[best], None
    yield loop[start:]
