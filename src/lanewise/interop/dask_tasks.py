"""What a Dask task runs: a piece of a traced graph, on chunks.

The graph travels, not the function. So workers need none of the user's code, and every chunk
sees the same captured values, random draws and whole-array shapes.
"""

from __future__ import annotations

import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from importlib import import_module
from typing import Any

import numpy as np

from lanewise.calls.kernel import Kernel
from lanewise.calls.nans import CHECKING
from lanewise.ops.reductions.folding import reduce, scan
from lanewise.runtime.threads import without_pool
from lanewise.trace.inference import broadcast_shapes
from lanewise.trace.monoid import Merged, Monoid, Over, parts
from lanewise.trace.term import BROADCAST, ELEMENTWISE, LITERAL, SCALAR, Elementwise, Term
from lanewise.trace.tracer import Tracer

_NUMBERS = {"scalar": SCALAR, "literal": LITERAL}


def recipe(
    leaves: Sequence[Term], terms: Sequence[Term], results: Sequence[Term], over: Over | None
) -> bytes:
    """How to compute `results` from chunks of `leaves`, and then fold them as `over` says.

    `terms` are the element-wise steps and the numbers, each after its arguments.
    """
    position = {term: i for i, term in enumerate((*leaves, *terms))}
    steps = [
        (_reference(term), [position[arg] for arg in term.args], term.type, term.detail)
        for term in terms
    ]
    types = [leaf.type for leaf in leaves]
    return pickle.dumps((types, steps, [position[term] for term in results], over))


def _reference(term: Term) -> tuple[str | None, str]:
    """The module that defines a private operation, and any operation's name."""
    operation = term.operation
    if isinstance(operation, Elementwise) and operation.name not in ELEMENTWISE:
        return operation.lowering.__module__, operation.name
    return None, operation.name


class _Piece:
    """A recipe as a function of traced chunks. A reduction gives its unfinished state."""

    traced_function = None  # It reads nothing that could change.

    def __init__(self, recipe: bytes) -> None:
        self.types, self.steps, self.results, self.over = pickle.loads(recipe)

    def __call__(self, *chunks: Tracer) -> Any:
        trace = chunks[0].trace
        # A Dask array's dtype is only a claim about its chunks.
        terms = [chunk.to(element).term for chunk, element in zip(chunks, self.types, strict=False)]
        for (module, name), positions, element, detail in self.steps:
            args = tuple(terms[i] for i in positions)
            if name in _NUMBERS:
                terms.append(Term(_NUMBERS[name], (), element, (), detail))
            elif name == BROADCAST.name:
                terms.append(args[0])  # The results are stretched instead.
            else:
                found = getattr(import_module(module), name).operation if module else None
                shape = broadcast_shapes(name, tuple(arg.shape for arg in args))
                terms.append(trace.term(found or ELEMENTWISE[name], args, element, shape, detail))
        whole = broadcast_shapes("chunks", tuple(chunk.shape for chunk in chunks))
        results = [Tracer(trace, terms[i]).broadcast_to(whole) for i in self.results]
        if self.over is None:
            return results[0]
        monoid, axes, scans, reverse = self.over
        return scan(monoid, results, axes[0], reverse) if scans else _state(monoid, axes, *results)


def _state(monoid: Monoid, axes: tuple[int, ...], *operands: Tracer) -> tuple[Tracer, ...]:
    return tuple(reduce(part, operands, axes) for part in parts(monoid))


@lru_cache(maxsize=256)
def _kernel(recipe: bytes) -> Kernel:
    return Kernel(_Piece(recipe))


@contextmanager
def _as_task() -> Iterator[None]:
    """Dask has the cores, and a NaN that one piece makes may be dropped by the next."""
    token = CHECKING.set(False)
    try:
        with without_pool():
            yield
    finally:
        CHECKING.reset(token)


@_as_task()
def run_recipe(recipe: bytes, *chunks: Any) -> Any:
    if any(isinstance(chunk, np.ma.MaskedArray) for chunk in chunks):
        raise TypeError("got a Dask array with masked chunks; use `dask.array.ma.filled` first")
    arrays = [np.asarray(chunk) if isinstance(chunk, np.generic) else chunk for chunk in chunks]
    result = _kernel(recipe)(*arrays)
    return _as_records(result) if type(result) is tuple else result


def state_dtype(monoid: Monoid) -> np.dtype[Any]:
    """States are records, so that Dask can concatenate them as one array."""
    return np.dtype([("", part.result.dtype) for part in parts(monoid)])


def _as_records(state: Sequence[Any]) -> Any:
    return np.rec.fromarrays(state).view(np.ndarray)


def _as_parts(records: Any) -> list[Any]:
    return [np.asarray(records[name]) for name in records.dtype.names]


class _Merge:
    traced_function = None

    def __init__(self, monoid: Monoid, axes: tuple[int, ...], is_last: bool) -> None:
        self.merged, self.axes, self.is_last = Merged(monoid), axes, is_last

    def __call__(self, *state: Tracer) -> Any:
        if self.is_last:
            return reduce(self.merged, state, self.axes)
        return _state(self.merged, self.axes, *state)


@lru_cache(maxsize=256)
def _merger(monoid: Monoid, axes: tuple[int, ...], is_last: bool) -> Kernel:
    return Kernel(_Merge(monoid, axes, is_last))


@_as_task()
def merge_states(monoid: Monoid, states: Any, axis: Any, keepdims: bool) -> Any:
    """One node of a reduction's tree, with the signature that `dask.array.reduction` asks for."""
    return _as_records(_merger(monoid, tuple(axis), False)(*_as_parts(states)))


@_as_task()
def finish_state(monoid: Monoid, state: Any) -> Any:
    return _merger(monoid, (), True)(*_as_parts(state))
