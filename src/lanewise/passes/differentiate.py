"""Reverse-mode differentiation of terms. A gradient is more terms, so it can be done again.

A cotangent of the form `where(mask, g, 0)` belongs to a branch that only some lanes picked. Rules
get `g` alone and the mask is put back on what they give, so the other lanes stay exactly 0 even
where a derivative is NaN or infinite.
"""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

from lanewise.ir.node import postorder
from lanewise.trace.context import Trace
from lanewise.trace.term import (
    BROADCAST,
    ELEMENTWISE,
    LITERAL,
    REDUCE,
    REINDEX,
    SCAN,
    Elementwise,
    Shape,
    Term,
)
from lanewise.trace.tracer import Tracer, apply


class Sums(Protocol):
    """The reductions that differentiation is written with. On bools, a sum is an "any"."""

    def total(self, x: Tracer, axes: tuple[int, ...]) -> Tracer:
        """The axes are kept, with length 1."""

    def running(self, x: Tracer, axis: int, reverse: bool) -> Tracer: ...


class _Masked(NamedTuple):
    """`value` where `mask` holds, or everywhere if it is None, and 0 elsewhere."""

    value: Tracer
    mask: Tracer | None

    @classmethod
    def of(cls, gradient: Tracer, within: Tracer | None = None) -> _Masked:
        """`gradient`, taken apart if it is `where(mask, g, 0)`, and held to `within`."""
        term = gradient.term
        if term.operation is not ELEMENTWISE["where"] or not any(map(_is_zero, term.args[1:])):
            return cls(gradient, within)
        condition, a, b = (Tracer(gradient.trace, arg) for arg in term.args)
        value, mask = (a, condition) if _is_zero(b.term) else (b, ~condition)
        return cls(value.broadcast_to(term.shape), mask if within is None else within & mask)

    def whole(self) -> Tracer:
        if self.mask is None:
            return self.value
        return apply(ELEMENTWISE["where"], (self.mask, self.value, 0))

    def plus(self, other: _Masked) -> _Masked:
        if self.mask is None or other.mask is None:
            return _Masked(self.whole() + other.whole(), None)
        if self.mask.term is other.mask.term:
            return _Masked(self.value + other.value, self.mask)
        return _Masked(self.whole() + other.whole(), self.mask | other.mask)


def pull_back(
    trace: Trace, seeds: Sequence[tuple[Term, Tracer]], sources: Sequence[Term], sums: Sums
) -> list[Tracer | None]:
    """The gradient of each source, given those of some results. None if no path leads to it.

    The gradient of a 16-bit float is carried in float32, and is not rounded here.
    """
    ends = set(sources)
    terms = postorder([term for term, _ in seeds], lambda term: () if term in ends else term.args)
    active = set(ends)
    for term in terms:
        if term.type.is_float and not active.isdisjoint(term.args):
            active.add(term)
    cotangents: dict[Term, _Masked] = {}

    def send(term: Term, gradient: _Masked) -> None:
        value, mask = _summed_to(term.shape, gradient, sums, keeps_mask=term not in ends)
        part = _Masked(value.to(term.type.carrier).broadcast_to(term.shape), mask)
        cotangents[term] = cotangents[term].plus(part) if term in cotangents else part

    with _numbers_compiled_in(trace):
        for term, seed in seeds:
            if term in active:
                send(term, _Masked.of(seed))
        for term in reversed(terms):
            if term in cotangents and term not in ends:
                for arg, gradient in _sent_back(term, cotangents.pop(term), active, sums):
                    send(arg, gradient)
        return [cotangents[term].whole() if term in cotangents else None for term in sources]


def _sent_back(
    term: Term, cotangent: _Masked, active: Container[Term], sums: Sums
) -> Iterator[tuple[Term, _Masked]]:
    """The active arguments that `term` has a gradient for, each with that gradient."""
    dy, mask = cotangent
    y, *operands = (Tracer(dy.trace, each) for each in (term, *term.args))
    operation = term.operation
    found: Sequence[Tracer | None]
    if operation is BROADCAST:
        found = [dy]
    elif operation is REINDEX:
        found, mask = [_unmoved(dy, term)], None if mask is None else _unmoved(mask, term)
    elif operation in (REDUCE, SCAN):
        over = term.detail
        if operation is SCAN and mask is not None:
            # An element was picked if any running result that includes it was.
            dy = cotangent.whole()
            mask = sums.running(mask.broadcast_to(term.shape), over.axes[0], not over.reverse)
        found = over.monoid.gradients(dy, y, operands, over)
    elif isinstance(operation, Elementwise) and operation.derivatives is not None:
        found = [
            rule(dy, y, *operands, **dict(term.detail)) if rule and arg in active else None
            for arg, rule in zip(term.args, operation.derivatives, strict=True)
        ]
    else:
        raise TypeError(f"{operation.name} has no derivative")
    for arg, gradient in zip(term.args, found, strict=False):
        if gradient is not None and arg in active:
            yield arg, _Masked.of(gradient, within=mask)


def _unmoved(x: Tracer, reindexed: Term) -> Tracer:
    moved, axes = reindexed.detail, range(len(reindexed.args[0].shape))
    sources = [moved.index(axis) if axis in moved else None for axis in axes]
    return x.broadcast_to(reindexed.shape).reindex(sources)


def _summed_to(shape: Shape, gradient: _Masked, sums: Sums, keeps_mask: bool) -> _Masked:
    """`gradient`, summed over the axes along which an array of `shape` was broadcast."""
    whole = gradient.whole()
    added = max(whole.ndim - len(shape), 0)
    lengths = (1,) * added + shape
    axes = tuple(i for i in range(whole.ndim) if lengths[i - whole.ndim] == 1 != whole.shape[i])
    if not (axes or added):
        return gradient if keeps_mask else _Masked(whole, None)

    def collapse(x: Tracer) -> Tracer:
        return (sums.total(x, axes) if axes else x).reindex(range(added, x.ndim))

    if gradient.mask is None or not keeps_mask:
        return _Masked(collapse(whole), None)
    return _Masked(collapse(whole), collapse(gradient.mask.broadcast_to(whole.shape)))


def _is_zero(term: Term) -> bool:
    return term.operation is LITERAL and term.detail == 0


class _EveryNumber:
    def __contains__(self, key: Any) -> bool:
        return True


@contextmanager
def _numbers_compiled_in(trace: Trace) -> Iterator[None]:
    literals, trace.literals = trace.literals, _EveryNumber()
    try:
        yield
    finally:
        trace.literals = literals
