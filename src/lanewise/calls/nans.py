"""`check_nans`: finding the call that makes a NaN."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from lanewise.calls.library import Library
from lanewise.ir.node import postorder
from lanewise.locking import LOCK
from lanewise.runtime.pool import Shared
from lanewise.runtime.threads import SHARED
from lanewise.trace.graph import Graph
from lanewise.trace.term import BROADCAST, INPUT, LITERAL, SCALAR, Elementwise, Term
from lanewise.types.encoding import decode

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


def raise_on_new_nan(name: str, library: Library, graph: Graph, arrays: Sequence[Any]) -> None:
    outputs = library.evaluate(graph, arrays, (None,) * len(graph.outputs))
    for term, output in zip(graph.outputs, outputs, strict=True):
        if not term.type.is_float:
            continue
        made = np.isnan(library.to_numpy(output))
        if not made.any():
            continue
        lanewise = postorder([term], lambda t: t.args if _is_lanewise(t) else ())
        mixed = postorder(arg for t in lanewise if not _is_lanewise(t) for arg in t.args)
        values = {
            leaf: value
            for leaf in (*lanewise, *mixed)
            if (value := _value(leaf, library, arrays)) is not None
        }
        for leaf, value in values.items():
            made = made & ~(np.isnan(value).any() if leaf in mixed else np.isnan(value))
        if made.any():
            index = tuple(map(int, np.unravel_index(np.argmax(made), term.shape)))
            shown = [
                str(np.broadcast_to(value, term.shape)[index])
                for leaf, value in sorted(values.items(), key=lambda item: _order(item[0]))
                if leaf.operation is not LITERAL and leaf not in mixed
            ]
            inputs = f"inputs ({', '.join(shown)})" if shown else "inputs that hold none"
            raise FloatingPointError(f"{name} made a NaN at index {index} from {inputs}")


def _is_lanewise(term: Term) -> bool:
    return term.operation is BROADCAST or isinstance(term.operation, Elementwise)


def _order(leaf: Term) -> float:
    return float(leaf.detail) if leaf.operation is INPUT else math.inf


def _value(term: Term, library: Library, arrays: Sequence[Any]) -> Any:
    if term.operation is INPUT:
        return library.to_numpy(arrays[term.detail])
    if term.operation is LITERAL:
        return decode(term.detail, term.type.carrier)
    return term.detail if term.operation is SCALAR else None
