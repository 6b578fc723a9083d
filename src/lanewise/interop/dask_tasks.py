"""What a Dask task runs: a piece of a traced graph, on chunks.

The graph travels, not the function. So workers need none of the user's code, and every chunk
sees the same captured values, random draws and whole-array shapes.
"""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from lanewise.graph.graph import Graph
from lanewise.graph.indexing import Shape
from lanewise.graph.monoid import Merged, Monoid, Over, parts
from lanewise.graph.terms import Input, Reduce, Scan, Term, View, broadcast
from lanewise.runtime.threads import without_pool
from lanewise.trace.numpy import NUMPY


class Piece(NamedTuple):
    """An element-wise graph on the whole shapes, and how its outputs are then folded."""

    graph: Graph
    over: Over | None


@lru_cache(maxsize=256)
def _piece(pickled: bytes) -> Piece:
    piece: Piece = pickle.loads(pickled)
    return piece


@lru_cache(maxsize=1024)
def _for_chunks(pickled: bytes, shapes: tuple[Shape, ...]) -> Graph:
    """The piece's graph on chunks of these shapes. A reduction gives its unfinished state."""

    def resized(term: Term, args: tuple[Term, ...]) -> Term:
        if type(term) is View:
            return args[0]  # A broadcast. The outputs are stretched instead.
        own = [shapes[term.detail]] if type(term) is Input else [arg.shape for arg in args]
        return type(term)(args, term.type, np.broadcast_shapes(*own), term.detail)

    graph, over = _piece(pickled)
    whole = np.broadcast_shapes(*shapes)
    outputs = tuple(broadcast(term, whole) for term in graph.rewritten(resized).outputs)
    if over is None:
        return Graph.of(outputs)
    if over.scans:
        return Graph.of([Scan(outputs, over.monoid.result, whole, over)])
    return _reduction(parts(over.monoid), outputs, over.axes)


def _reduction(monoids: Sequence[Monoid], args: tuple[Term, ...], axes: tuple[int, ...]) -> Graph:
    shape = tuple(1 if axis in axes else n for axis, n in enumerate(args[0].shape))
    return Graph.of([Reduce(args, each.result, shape, Over(each, axes)) for each in monoids])


def _run(graph: Graph, arrays: Sequence[Any], numbers: Sequence[Any] = ()) -> list[Any]:
    with without_pool():  # Dask has the cores.
        return NUMPY.evaluate(graph, arrays, numbers)


def run_piece(pickled: bytes, numbers: Sequence[Any], *chunks: Any, is_whole: bool = False) -> Any:
    if any(isinstance(chunk, np.ma.MaskedArray) for chunk in chunks):
        raise TypeError("got a Dask array with masked chunks; use `dask.array.ma.filled` first")
    graph, over = _piece(pickled)
    # A Dask array's dtype is only a claim about its chunks.
    claimed = {term.detail: term.type.dtype for term in graph.terms if type(term) is Input}
    arrays = [np.asarray(chunk, claimed.get(i)) for i, chunk in enumerate(chunks)]
    if not is_whole:
        graph = _for_chunks(pickled, tuple(x.shape for x in arrays))
    results = _run(graph, arrays[: len(claimed)], numbers)
    return _as_records(results) if over and not over.scans else results[0]


def state_dtype(monoid: Monoid) -> np.dtype[Any]:
    """States are records, so that Dask can concatenate them as one array."""
    return np.dtype([("", part.result.dtype) for part in parts(monoid)])


def _as_records(state: Sequence[Any]) -> Any:
    return np.rec.fromarrays(state).view(np.ndarray)


def _folded(monoids: Sequence[Monoid], records: Any, axes: tuple[int, ...]) -> list[Any]:
    arrays = [np.array(records[name]) for name in records.dtype.names]
    inputs = tuple(Input((), *NUMPY.describe(x), i) for i, x in enumerate(arrays))
    return _run(_reduction(monoids, inputs, axes), arrays)


def merge_states(monoid: Monoid, states: Any, axis: Any, keepdims: bool) -> Any:
    """One node of a reduction's tree, with the signature that `dask.array.reduction` asks for."""
    return _as_records(_folded(parts(Merged(monoid)), states, tuple(axis)))


def finish_state(monoid: Monoid, state: Any) -> Any:
    return _folded([Merged(monoid)], state, ())[0]
