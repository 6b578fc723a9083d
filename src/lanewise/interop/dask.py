"""Dask arrays. A kernel is traced once on the whole shapes, and its graph cut at reductions.

Each element-wise piece is one task a chunk. A reduction folds each chunk to its monoid's state in
that same task, and merges the states in a tree.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from lanewise.calls.foreign import handler_name
from lanewise.calls.host import NumPy
from lanewise.calls.kernel import Kernel
from lanewise.calls.traced import Arguments, Keywords
from lanewise.calls.tree import map_leaves
from lanewise.interop.dask_tasks import finish_state, merge_states, recipe, run_recipe, state_dtype
from lanewise.interop.protocols import as_array
from lanewise.ir.node import postorder
from lanewise.schedule.plan import Targets
from lanewise.trace.graph import Graph
from lanewise.trace.monoid import Over
from lanewise.trace.term import INDEX, INPUT, REDUCE, REINDEX, SCAN, Shape, Term


class Dask(NumPy):
    array_class = da.Array
    is_lazy = True

    def owns(self, value: Any) -> bool:
        return isinstance(value, da.Array | np.ndarray)

    def adopt(self, value: Any) -> Any:
        return _checked("a kernel", value) if isinstance(value, da.Array) else super().adopt(value)

    def present(self, result: Any) -> Any:
        return result

    def evaluate(
        self, graph: Graph, arrays: Sequence[Any], targets: Targets, updated: Collection[int] = ()
    ) -> list[Any]:
        if any(target is not None for target in targets):
            raise ValueError(
                "a call on Dask arrays is lazy, so it cannot write to `out` or update in place"
            )
        stored: dict[Term, Any] = {}
        for term in graph.terms:
            if term.operation is INPUT:
                stored[term] = da.asarray(arrays[term.detail])
            elif term.operation is INDEX:
                stored[term] = _positions(term.shape)
            elif term.operation is REINDEX:
                stored[term] = _reindexed(_array_of(term.args[0], stored), term.detail)
            elif term.operation is SCAN:
                stored[term] = _blockwise(term.args, stored, term.type.dtype, term.detail)
            elif term.operation is REDUCE:
                stored[term] = _reduced(term, stored)
        return [_array_of(term, stored) for term in graph.outputs]


DASK = Dask()


def call(kernel: Kernel, args: Arguments, kwargs: Keywords) -> Any:
    return kernel.run(DASK, *map_leaves(partial(_checked, kernel.__name__), (args, kwargs)))


def _checked(name: str, x: Any) -> Any:
    kind = handler_name(type(x))
    if not isinstance(x, da.Array):
        if kind not in (None, "protocols"):
            raise TypeError(
                f"{name}: with Dask, takes Dask and NumPy arrays, not {type(x).__name__}"
            )
        return as_array(name, x) if kind else x
    if any(map(math.isnan, x.shape)):
        raise ValueError(f"{name}: got a Dask array of unknown shape; call `compute_chunk_sizes`")
    if (chunk := type(da.utils.meta_from_array(x))) is not np.ndarray:
        raise TypeError(f"{name}: got a Dask array of {chunk.__name__}, but takes NumPy chunks")
    return x


def _array_of(term: Term, stored: dict[Term, Any]) -> Any:
    return stored[term] if term in stored else _blockwise([term], stored, term.type.dtype)


def _blockwise(
    results: Sequence[Term], stored: dict[Term, Any], dtype: Any, over: Over | None = None
) -> Any:
    """One task a chunk, for `results` and all the element-wise terms under them."""
    terms = postorder(results, lambda term: () if term in stored else term.args)
    given = [term for term in terms if term in stored]
    task = partial(run_recipe, recipe(given, [t for t in terms if t not in stored], results, over))

    shape, operands = results[0].shape, [stored[term] for term in given]
    if not operands or np.broadcast_shapes(*(x.shape for x in operands)) != shape:
        operands.append(da.broadcast_to(np.False_, shape))  # Gives the chunks their shapes.
    axes = tuple(range(len(shape)))
    indexed = [item for x in operands for item in (x, axes[len(axes) - x.ndim :])]
    if over and over.scans:
        for i, x in enumerate(operands):
            whole = [a - len(axes) for a in over.axes if a - len(axes) >= -x.ndim]
            indexed[2 * i] = x.rechunk(dict.fromkeys(whole, -1))
    return da.blockwise(
        task,
        axes,
        *indexed,
        adjust_chunks=dict.fromkeys(over.axes, 1) if over and not over.scans else None,
        meta=np.empty((0,) * len(shape), dtype),
        token="lanewise",
    )


def _reduced(term: Term, stored: dict[Term, Any]) -> Any:
    monoid, axes = term.detail.monoid, term.detail.axes
    states = _blockwise(term.args, stored, state_dtype(monoid), term.detail)
    merge = partial(merge_states, monoid)
    whole = da.reduction(
        states,
        chunk=_unchanged,
        aggregate=merge,
        combine=merge,
        axis=axes,
        keepdims=True,
        dtype=states.dtype,
        meta=da.utils.meta_from_array(states),
        name="lanewise-merge",
    )
    meta = np.empty((0,) * whole.ndim, term.type.dtype)
    return whole.map_blocks(partial(finish_state, monoid), meta=meta, token="lanewise-finish")


def _unchanged(states: Any, axis: Any, keepdims: bool) -> Any:
    return states


def _positions(shape: Shape) -> Any:
    """Each element's position in C order."""
    total = da.zeros((1,) * len(shape), dtype=np.int64)
    for axis, length in enumerate(shape):
        along = da.arange(length, dtype=np.int64).reshape(-1, *[1] * (len(shape) - 1 - axis))
        total = total * length + along
    return total


def _reindexed(x: Any, sources: Sequence[int | None]) -> Any:
    kept = [axis for axis in sources if axis is not None]
    x = x[tuple(slice(None) if axis in kept else 0 for axis in range(x.ndim))]
    x = x.transpose([sorted(kept).index(axis) for axis in kept])
    return x[tuple(None if axis is None else slice(None) for axis in sources)]
