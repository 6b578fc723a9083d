"""Kernels that have no array operand."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from lanewise.calls.kernel import Kernel
from lanewise.calls.tree import map_leaves
from lanewise.trace.context import ACTIVE
from lanewise.trace.term import INDEX, Term
from lanewise.trace.tracer import Tracer, as_tracer
from lanewise.types.element import INT64


def from_index(f: Callable[..., Any], shape: int | Sequence[int], *, out: Any = None) -> Any:
    """The array of `shape` whose element at (i, j, ...) is `f(i, j, ...)`, with int64 indices."""
    lengths = tuple(map(operator.index, shape if isinstance(shape, Sequence) else (shape,)))
    if any(length < 0 for length in lengths):
        raise ValueError(f"from_index: shape {lengths} has a negative length")

    def from_index() -> Any:
        trace = ACTIVE.get()
        assert trace is not None
        indices = [
            Tracer(trace, Term(INDEX, (), INT64, (length,) + (1,) * (len(lengths) - 1 - axis)))
            for axis, length in enumerate(lengths)
        ]
        results = f(*(index.broadcast_to(lengths) for index in indices))
        return map_leaves(lambda leaf: as_tracer(trace, leaf).broadcast_to(lengths), results)

    kernel = Kernel(from_index)
    return kernel.apply(out=out) if ACTIVE.get() else kernel(out=out)
