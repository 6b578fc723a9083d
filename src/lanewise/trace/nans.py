"""`check_nans`: finding the call that makes a NaN."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from lanewise.graph.context import literal_numbers
from lanewise.graph.expr import Expr
from lanewise.graph.graph import Graph
from lanewise.graph.terms import (
    Empty,
    Gather,
    Input,
    Movement,
    Reduce,
    Scalar,
    Scan,
    Term,
    View,
    literal,
)
from lanewise.ir.node import postorder
from lanewise.locking import LOCK
from lanewise.ops.reductions import extremes, sums
from lanewise.ops.selection import where
from lanewise.runtime.pool import Shared
from lanewise.runtime.threads import SHARED
from lanewise.types.element import BOOL

if TYPE_CHECKING:
    from lanewise.trace.library import Library
    from lanewise.trace.state import Trace

CHECKING: ContextVar[bool] = ContextVar("lanewise checks NaNs", default=False)


@contextmanager
def check_nans() -> Iterator[None]:
    """Within this block, a call that makes a NaN from other values raises `FloatingPointError`.

    The error comes before anything is written. Each call is computed twice, so this is slow.
    """
    token = CHECKING.set(True)
    with LOCK:
        SHARED[Shared.REPLAY_PAUSES] += 1
    try:
        yield
    finally:
        with LOCK:
            SHARED[Shared.REPLAY_PAUSES] -= 1
        CHECKING.reset(token)


def raise_on_new_nan(
    trace: Trace, library: Library, graph: Graph, arrays: Sequence[Any], numbers: Sequence[Any]
) -> None:
    for term in (output for output in graph.outputs if output.type.is_float):
        with literal_numbers():
            is_new = _is_nan(term) & ~_excused(term)
        (made,) = map(library.to_numpy, library.evaluate(Graph.of([is_new.term]), arrays, numbers))
        if made.any():
            index = tuple(map(int, np.unravel_index(np.argmax(made), term.shape)))
            values = [
                library.to_numpy(arrays[t.detail]) if type(t) is Input else numbers[t.detail]
                for t in _shown(term)
            ]
            shown = ", ".join(str(np.broadcast_to(value, term.shape)[index]) for value in values)
            inputs = f"inputs ({shown})" if shown else "inputs that hold none"
            raise FloatingPointError(f"{trace.name} made a NaN at index {index} from {inputs}")


def _is_nan(term: Term) -> Expr:
    x = Expr(term).to(term.type.carrier)
    return x != x


def _excused(result: Term) -> Expr:
    """For each element of `result`, whether any input that it is computed from is NaN."""
    meets: dict[Term, Expr] = {}
    for term in postorder([result]):
        below = [meets[arg] for arg in term.args]
        if not below:
            has_values = term.type.is_float and type(term) is not Empty
            found = _is_nan(term) if has_values else Expr(literal(False, BOOL))
        elif isinstance(term, Movement):
            found = Expr(type(term)(tuple(x.term for x in below), BOOL, term.shape, term.detail))
        elif isinstance(term, Gather):
            found = Expr(Gather((below[0].term, *term.args[1:]), BOOL, term.shape))
        elif term is result and term.name == "where":
            # As under `where=`: a NaN in the side that is not picked, such as `out`, is no excuse.
            found = where(Expr(term.args[0]), *below[1:])
        else:
            found = reduce(operator.or_, below)
        if isinstance(term, Reduce):
            found = extremes.any(found, term.over.axes, keepdims=True)
        elif isinstance(term, Scan):
            found = sums.cumsum(found, term.over.axes[0], reverse=term.over.reverse) > 0
        meets[term] = found.broadcast_to(term.shape)
    return meets[result]


def _shown(result: Term) -> list[Term]:
    """The arrays and numbers that each element of `result` is computed from, lane by lane."""

    def is_lanewise(term: Term) -> bool:
        return term.is_pointwise or (type(term) is View and term.args[0].size == 1)

    terms = postorder([result], lambda term: term.args if is_lanewise(term) else ())
    # Reductions bring scalars of their own, which would mean nothing to the caller.
    is_plain = all(is_lanewise(term) or not term.args for term in terms)
    given = [t for t in terms if type(t) is Input or (type(t) is Scalar and is_plain)]
    return sorted(given, key=lambda term: (type(term) is Scalar, term.detail))
