"""`check_nans`: finding the call that makes a NaN."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, reduce
from typing import Any

import numpy as np

from lanewise.calls.library import Library
from lanewise.ir.node import postorder
from lanewise.locking import LOCK
from lanewise.runtime.pool import Shared
from lanewise.runtime.threads import SHARED
from lanewise.trace.graph import Graph
from lanewise.trace.term import (
    BROADCAST,
    ELEMENTWISE,
    INPUT,
    LITERAL,
    REDUCE,
    REINDEX,
    SCALAR,
    SCAN,
    Elementwise,
    Term,
)
from lanewise.types.encoding import decode

CHECKING: ContextVar[bool] = ContextVar("lanewise checks NaNs", default=False)
_GIVEN = (INPUT, LITERAL, SCALAR)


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


def raise_on_new_nan(name: str, library: Library, graph: Graph, arrays: Sequence[Any]) -> None:
    def computed(graph: Graph) -> list[Any]:
        outputs = library.evaluate(graph, arrays, (None,) * len(graph.outputs))
        return list(map(library.to_numpy, outputs))

    value_of = partial(_value, library, arrays)
    for term, output in zip(graph.outputs, computed(graph), strict=True):
        if not (term.type.is_float and np.isnan(output).any()):
            continue
        if term.operation is ELEMENTWISE["where"]:
            # As under `where=`: a NaN in the side that is not picked, such as `out`, is no excuse.
            (condition,) = computed(Graph(term.args[:1]))
            excused = np.where(condition, *(_meets_nan(side, value_of) for side in term.args[1:]))
        else:
            excused = _meets_nan(term, value_of)
        made = np.isnan(output) & ~excused
        if made.any():
            index = tuple(map(int, np.unravel_index(np.argmax(made), term.shape)))
            inputs = _inputs_at(index, term, value_of)
            raise FloatingPointError(f"{name} made a NaN at index {index} from {inputs}")


def _meets_nan(result: Term, value_of: Callable[[Term], Any]) -> Any:
    """For each element of `result`, whether any input that it is computed from is NaN."""
    meets: dict[Term, Any] = {}
    for term in postorder([result]):
        found: Any = (
            np.isnan(value_of(term))
            if term.operation in _GIVEN and term.type.is_float
            else np.False_
        )
        sources = [meets[arg] for arg in term.args if meets[arg] is not np.False_]
        found = reduce(operator.or_, sources) if sources else found
        if not found.any():
            meets[term] = np.False_
            continue
        if term.operation is REDUCE:
            found = found.any(term.detail.axes, keepdims=True)
        elif term.operation is SCAN:
            backwards = term.detail.axes if term.detail.reverse else ()
            found = np.flip(np.flip(found, backwards).cumsum(term.detail.axes[0]) > 0, backwards)
        elif term.operation is REINDEX:
            kept = [axis for axis in term.detail if axis is not None]
            found = np.moveaxis(found, kept, range(len(kept))).reshape(term.shape)
        meets[term] = np.broadcast_to(found, term.shape)
    return meets[result]


def _inputs_at(index: tuple[int, ...], result: Term, value_of: Callable[[Term], Any]) -> str:
    terms = postorder([result], lambda term: term.args if _is_lanewise(term) else ())
    # Reductions bring scalars of their own, which would mean nothing to the caller.
    is_plain = all(_is_lanewise(term) or not term.args for term in terms)
    given = [t for t in terms if t.operation is INPUT or (t.operation is SCALAR and is_plain)]
    shown = [
        str(np.broadcast_to(value_of(t), result.shape)[index]) for t in sorted(given, key=_order)
    ]
    return f"inputs ({', '.join(shown)})" if shown else "inputs that hold none"


def _is_lanewise(term: Term) -> bool:
    return term.operation is BROADCAST or isinstance(term.operation, Elementwise)


def _order(leaf: Term) -> float:
    return float(leaf.detail) if leaf.operation is INPUT else math.inf


def _value(library: Library, arrays: Sequence[Any], term: Term) -> Any:
    if term.operation is INPUT:
        return library.to_numpy(arrays[term.detail])
    if term.operation is LITERAL:
        return decode(term.detail, term.type.carrier)
    return term.detail
