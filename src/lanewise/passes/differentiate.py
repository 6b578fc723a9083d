"""Reverse-mode differentiation of terms. A gradient is more terms, so it can be done again.

A cotangent of the form `where(mask, g, 0)` belongs to a branch that only some lanes picked. Rules
get `g` alone and the mask is put back on what they give, so the other lanes stay exactly 0 even
where a derivative is NaN or infinite.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from lanewise.ir.node import postorder
from lanewise.trace.context import Trace
from lanewise.trace.term import BROADCAST, ELEMENTWISE, LITERAL, REINDEX, Elementwise, Rule, Term
from lanewise.trace.tracer import Tracer, apply

Total = Callable[[Tracer, tuple[int, ...]], Tracer]
"""The sum over some axes, which are kept with length 1. For bools, whether any is true."""


def pull_back(
    trace: Trace, seeds: Iterable[tuple[Term, Tracer]], sources: Sequence[Term], total: Total
) -> list[Tracer | None]:
    """The gradient of each source, given those of some results. None if no path leads to it.

    Gradients are carried as 16-bit floats are, in float32, and are not rounded here.
    """
    seeds, ends = list(seeds), set(sources)
    terms = postorder([term for term, _ in seeds], lambda term: () if term in ends else term.args)
    active = set(ends)
    for term in terms:
        if term.type.is_float and not active.isdisjoint(term.args):
            active.add(term)
    cotangents: dict[Term, Tracer] = {}

    def send(term: Term, gradient: Tracer) -> None:
        value, mask = _split(gradient)
        value = value.to(term.type.carrier)
        value, mask = _fit(value, mask, term, total, keep_mask=term not in ends)
        if term in cotangents:
            other, other_mask = _split(cotangents[term])
            if mask is None or other_mask is None or term in ends:
                value, mask = cotangents[term] + _join(value, mask), None
            elif mask.term is other_mask.term:
                value = other + value
            else:
                value, mask = cotangents[term] + _join(value, mask), other_mask | mask
        cotangents[term] = _join(value.broadcast_to(term.shape), mask)

    with _numbers_compiled_in(trace):
        for term, seed in seeds:
            if term in active:
                send(term, seed)
        for term in reversed(terms):
            if term in cotangents and term not in ends:
                for arg, rule in zip(term.args, _rules(term), strict=True):
                    if arg in active and rule is not None:
                        send(arg, _through(rule, term, cotangents[term]))
    return [cotangents.get(source) for source in sources]


def _rules(term: Term) -> Sequence[Rule | None]:
    if term.operation is BROADCAST:
        return (lambda dy, y, x: dy,)
    if term.operation is REINDEX:
        return (_restore_axes,)
    rules: Sequence[Rule | None] | None = getattr(term.operation, "derivatives", None)
    if rules is None:
        raise TypeError(f"{term.operation.name} has no derivative")
    return rules


def _restore_axes(dy: Tracer, y: Tracer, x: Tracer) -> Tracer:
    moved = y.term.detail
    sources = [moved.index(axis) if axis in moved else None for axis in range(x.ndim)]
    return dy.broadcast_to(y.shape).reindex(sources)


def _through(rule: Rule, term: Term, cotangent: Tracer) -> Tracer:
    """What `term` sends back to one of its arguments."""
    y, *operands = (Tracer(cotangent.trace, each) for each in (term, *term.args))
    options = {} if term.operation in (BROADCAST, REINDEX) else dict(term.detail)
    value, mask = _split(cotangent)
    if mask is not None and term.operation is REINDEX:
        mask = rule(mask, y, *operands)
    elif not (term.operation is BROADCAST or isinstance(term.operation, Elementwise)):
        value, mask = cotangent, None
    value, picked = _split(rule(value, y, *operands, **options))
    if picked is not None:
        mask = picked if mask is None else mask & picked
    return _join(value, mask)


def _fit(
    value: Tracer, mask: Tracer | None, term: Term, total: Total, keep_mask: bool
) -> tuple[Tracer, Tracer | None]:
    """A gradient and its mask, summed over the axes along which `term` was broadcast."""
    whole = _join(value, mask)
    added = max(whole.ndim - len(term.shape), 0)
    lengths = ((1,) * added + term.shape)[len(term.shape) + added - whole.ndim :]
    axes = tuple(i for i, length in enumerate(lengths) if length == 1 != whole.shape[i])
    if not (axes or added):
        return value, mask

    def collapse(x: Tracer) -> Tracer:
        return (total(x, axes) if axes else x).reindex(range(added, x.ndim))

    if mask is None or not keep_mask:
        return collapse(whole), None
    return collapse(whole), collapse(mask.broadcast_to(whole.shape))


def _split(gradient: Tracer) -> tuple[Tracer, Tracer | None]:
    """`g` and `mask` if the gradient is `where(mask, g, 0)`, and else itself and None."""
    term = gradient.term
    if term.operation is ELEMENTWISE["where"]:
        condition, a, b = (Tracer(gradient.trace, arg) for arg in term.args)
        if _is_zero(b.term):
            return a.broadcast_to(term.shape), condition
        if _is_zero(a.term):
            return b.broadcast_to(term.shape), ~condition
    return gradient, None


def _join(value: Tracer, mask: Tracer | None) -> Tracer:
    return value if mask is None else apply(ELEMENTWISE["where"], (mask, value, 0))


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
