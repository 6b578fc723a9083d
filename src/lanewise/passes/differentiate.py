"""Reverse-mode differentiation of terms. A gradient is more terms, so it can be done again.

A cotangent of the form `where(mask, g, 0)` belongs to a branch that only some lanes picked. Rules
get `g` alone and the mask is put back on what they give, so the other lanes stay exactly 0 even
where a derivative is NaN or infinite.
"""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple, Protocol

from lanewise.graph.context import current, literal_numbers
from lanewise.graph.expr import OPERATIONS, Expr, apply
from lanewise.graph.indexing import Shape, unused_axes
from lanewise.graph.operation import NoDerivative
from lanewise.graph.terms import (
    Apply,
    Call,
    Fold,
    Gather,
    Literal,
    Movement,
    Scan,
    Term,
    Variable,
    View,
)
from lanewise.ir.node import postorder


class Sums(Protocol):
    """The reductions that differentiation is written with. On bools, a sum is an "any"."""

    def total(self, x: Expr, axes: tuple[int, ...]) -> Expr:
        """The axes are kept, with length 1."""

    def running(self, x: Expr, axis: int, reverse: bool) -> Expr: ...


class _Masked(NamedTuple):
    """`value` where `mask` holds, or everywhere if it is None, and 0 elsewhere."""

    value: Expr
    mask: Expr | None

    @classmethod
    def of(cls, gradient: Expr, within: Expr | None = None) -> _Masked:
        """`gradient`, taken apart if it is `where(mask, g, 0)`, and held to `within`."""
        term = gradient.term
        if term.name != "where" or not any(map(_is_zero, term.args[1:])):
            return cls(gradient, within)
        condition, a, b = map(Expr, term.args)
        value, mask = (a, condition) if _is_zero(b.term) else (b, ~condition)
        return cls(value.broadcast_to(term.shape), mask if within is None else within & mask)

    def whole(self) -> Expr:
        if self.mask is None:
            return self.value
        return apply(OPERATIONS["where"], (self.mask, self.value, 0))

    def plus(self, other: _Masked) -> _Masked:
        if self.mask is None or other.mask is None:
            return _Masked(self.whole() + other.whole(), None)
        if self.mask.term is other.mask.term:
            return _Masked(self.value + other.value, self.mask)
        return _Masked(self.whole() + other.whole(), self.mask | other.mask)


def pull_back(
    seeds: Sequence[tuple[Term, Expr]], sources: Sequence[Term], sums: Sums
) -> list[Expr | None]:
    """The gradient of each source, given those of some results. None if no path leads to it.

    The gradient of a 16-bit float is carried in float32, and is not rounded here.
    """
    ends = set(sources)
    terms = postorder([term for term, _ in seeds], lambda term: () if term in ends else term.args)
    active = set(ends)
    for term in terms:
        if (term.type.is_float or type(term) is Call) and not active.isdisjoint(_passed_to(term)):
            active.add(term)
    cotangents: dict[Term, _Masked] = {}

    def send(term: Term, gradient: _Masked) -> None:
        value, mask = _summed_to(term.shape, gradient, sums, keeps_mask=term not in ends)
        part = _Masked(value.to(term.type.carrier).broadcast_to(term.shape), mask)
        cotangents[term] = cotangents[term].plus(part) if term in cotangents else part

    with literal_numbers():
        for term, seed in seeds:
            if term in active:
                send(term, _Masked.of(seed))
        for term in reversed(terms):
            if term in cotangents and term not in ends:
                for arg, gradient in _sent_back(term, cotangents.pop(term), active, sums):
                    send(arg, gradient)
        return [cotangents[term].whole() if term in cotangents else None for term in sources]


def _passed_to(term: Term) -> Sequence[Term]:
    """The arguments that a gradient goes on to, as it does not through `stop_gradient`."""
    if isinstance(term, Apply) and (rules := term.operation.derivatives) is not None:
        return [arg for arg, rule in zip(term.args, rules, strict=True) if rule]
    return term.args


def _sent_back(
    term: Term, cotangent: _Masked, active: Container[Term], sums: Sums
) -> Iterator[tuple[Term, _Masked]]:
    """The active arguments that `term` has a gradient for, each with that gradient."""
    dy, mask = cotangent
    y, *operands = map(Expr, (term, *term.args))
    found: Sequence[Expr | None]
    if isinstance(term, Movement):
        for position, arg in enumerate(term.args):
            if arg in active:
                yield arg, _moved_back(term, position, cotangent, sums)
        return
    if isinstance(term, Variable):
        found = [dy]
    elif isinstance(term, Fold):
        over = term.over
        if isinstance(term, Scan) and mask is not None:
            # An element was picked if any running result that includes it was.
            dy = cotangent.whole()
            mask = sums.running(mask.broadcast_to(term.shape), over.axes[0], not over.reverse)
        found = over.monoid.gradients(dy, y, operands, over)
    elif isinstance(term, Apply) and term.operation.derivatives is not None:
        found = [
            rule(dy, y, *operands, **dict(term.options)) if rule and arg in active else None
            for arg, rule in zip(term.args, term.operation.derivatives, strict=True)
        ]
    elif isinstance(term, Gather):
        table, index, _ = term.args
        found, mask = [Expr(current().scatter_add(table.size, index, cotangent.whole().term))], None
    elif isinstance(term, Call) and term.detail.pull_back:
        wanted = [arg in active for arg in term.args]
        found, mask = term.detail.pull_back(cotangent.whole(), wanted, *operands), None
    else:
        raise NoDerivative(term.detail.name if isinstance(term, Call) else term.name)
    for arg, gradient in zip(term.args, found, strict=False):
        if gradient is not None and arg in active:
            yield arg, _Masked.of(gradient, within=mask)


def _moved_back(term: Movement, position: int, cotangent: _Masked, sums: Sums) -> _Masked:
    def moved(x: Expr) -> Expr:
        whole = x.broadcast_to(term.shape).term
        return Expr(term.transpose(whole, position, lambda t, axes: sums.total(Expr(t), axes).term))

    if cotangent.mask is None:
        return _Masked(moved(cotangent.value), None)
    # Where elements are summed on the way, those that were not picked must count as 0.
    repeats = type(term) is View and unused_axes(term.detail, term.shape)
    value = cotangent.whole() if repeats else cotangent.value
    return _Masked(moved(value), moved(cotangent.mask))


def _summed_to(shape: Shape, gradient: _Masked, sums: Sums, keeps_mask: bool) -> _Masked:
    """`gradient`, summed over the axes along which an array of `shape` was broadcast."""
    whole = gradient.whole()
    added = max(whole.ndim - len(shape), 0)
    lengths, own = (1,) * added + shape, whole.term.shape
    axes = tuple(i for i in range(whole.ndim) if lengths[i - whole.ndim] == 1 != own[i])
    if not (axes or added):
        return gradient if keeps_mask else _Masked(whole, None)

    def collapse(x: Expr) -> Expr:
        return (sums.total(x, axes) if axes else x).reindex(range(added, x.ndim))

    if gradient.mask is None or not keeps_mask:
        return _Masked(collapse(whole), None)
    return _Masked(collapse(whole), collapse(gradient.mask.broadcast_to(own)))


def _is_zero(term: Term) -> bool:
    return type(term) is Literal and term.detail == 0
