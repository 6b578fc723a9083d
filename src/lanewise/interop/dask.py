"""Dask arrays. A kernel is traced on the whole shapes, and its graph cut where chunks must meet.

Each element-wise piece is one task a chunk. A reduction folds each chunk to its monoid's state in
that same task, and merges the states in a tree. Slices, updates and reshapes are Dask's own, so a
stencil reads across the borders of chunks.
"""

from __future__ import annotations

import math
import operator
import pickle
from collections.abc import Sequence
from functools import partial
from itertools import count, islice
from typing import Any

import dask.array as da
import numpy as np

from lanewise.graph import indexing, terms
from lanewise.graph.graph import Graph, rewritten
from lanewise.graph.indexing import Shape
from lanewise.graph.monoid import Over
from lanewise.graph.terms import (
    Empty,
    Gather,
    Index,
    Input,
    Reduce,
    Reshape,
    Scan,
    Term,
    Update,
    View,
)
from lanewise.interop.dask_tasks import Piece, finish_state, merge_states, run_piece, state_dtype
from lanewise.interop.like_numpy import LikeNumPy
from lanewise.ir.node import postorder
from lanewise.passes.program import c_order
from lanewise.schedule.layout import Strides, dense_strides
from lanewise.trace.library import Library
from lanewise.trace.numpy import NUMPY
from lanewise.trace.opaque import OPAQUE, Opaque
from lanewise.trace.proxy import Dialect, Proxy, is_proxy
from lanewise.trace.stand_in import StandIn, new_array
from lanewise.trace.state import Arguments, Keywords, Trace, Traceable
from lanewise.trace.tape import Held
from lanewise.trace.tree import leaves, map_leaves
from lanewise.trace.values import COMPARED_BY_IDENTITY
from lanewise.types.element import BY_DTYPE

COMPARED_BY_IDENTITY.add(da.ufunc.ufunc)


class Dask(LikeNumPy):
    priority = 20
    package = "dask"
    array_class = da.Array
    is_lazy = True

    @staticmethod
    def signature(array: Any) -> tuple[Any, ...] | None:
        return (array.dtype, array.shape) if is_plain(array) else None

    def strides(self, array: Any) -> Strides:
        return dense_strides(array.shape, c_order(array.shape), array.dtype.itemsize)

    def address(self, array: Any) -> int:
        return 0

    def bounds(self, array: Any) -> tuple[int, int]:
        return 0, 0

    def copy(self, array: Any) -> Any:
        return array.copy()

    def accepts(self, other: Library) -> bool:
        return other is self or other is NUMPY

    def scatter_add(self, size: int, index: Any, values: Any) -> Any:
        return _in_one_task(partial(NUMPY.scatter_add, size), (size,), values.dtype, index, values)

    def apply(self, trace: Trace, function: Any, args: Arguments, kwargs: Keywords) -> Any:
        if function is da.ufunc.ufunc.__call__:
            function, args = args[0]._ufunc, args[1:]
        is_indexing = function is operator.getitem and any(map(is_proxy, leaves(args[1])))
        if is_indexing or function in (np.extract, np.compress):  # The length is not known.
            return self.leave(trace, function, args, kwargs)

        name = getattr(function, "__name__", None)
        if function is operator.pos:  # Dask's is the array itself, and its real part is not.
            return args[0]
        if name == "real" and type(args[0]) is StandIn and args[0].dialect is self:
            return new_array(trace, self, args[0].whole(trace).term, None)

        def unshared(x: Any) -> Any:
            """A slice does not see a later assignment, but `x[:]` is x itself."""
            if not (type(x) is StandIn and x.moves and x.dialect is self):
                return x
            is_all = name in ("getitem", "ravel", "reshape") and x.term is args[0].term
            return args[0] if is_all else new_array(trace, self, x.term, None)

        return map_leaves(unshared, super().apply(trace, function, args, kwargs))

    def evaluate(self, graph: Graph, arrays: Sequence[Any], numbers: Sequence[Any]) -> list[Any]:
        builder = _Builder(arrays, numbers)
        for term in graph.terms:
            builder.visit(term)
        return [builder.array_of(term).copy() for term in graph.outputs]


DASK = Dask()


class _Builder:
    """Makes a Dask array of each term that is not element-wise, from the inputs up."""

    def __init__(self, arrays: Sequence[Any], numbers: Sequence[Any]) -> None:
        self._arrays, self._numbers = arrays, tuple(numbers)
        self._stored: dict[Term, Any] = {}

    def visit(self, term: Term) -> None:
        kind = type(term)
        if kind is Input:
            array = self._arrays[term.detail]
            # The caller may write to a NumPy array before the result is computed.
            made = array if isinstance(array, da.Array) else da.from_array(np.array(array))
        elif kind is Index:
            made = _positions(term.shape)
        elif kind is Empty:
            made = da.zeros(term.shape, dtype=term.type.dtype)
        elif kind is View and not _is_broadcast(term):
            made = self._viewed(term)
        elif kind is Reshape:
            made = _reshaped(self.array_of(term.args[0]), term.shape)
        elif kind is Update:
            made = self._updated(term)
        elif kind is Gather:
            table, index = map(self.array_of, term.args[:2])
            axes = tuple(range(index.ndim))
            made = da.blockwise(
                partial(np.take, mode="clip"),
                axes,
                *(table.rechunk(-1), (-1,), index, axes),
                concatenate=True,
                meta=np.empty((0,) * index.ndim, term.type.dtype),
            )
        elif kind is Scan:
            made = self._blockwise(term.args, term.type.dtype, term.detail)
        elif kind is Reduce:
            made = self._reduced(term)
        else:
            return
        self._stored[term] = made

    def array_of(self, term: Term) -> Any:
        if term not in self._stored:
            return self._blockwise([term], term.type.dtype)
        return self._stored[term]

    def _piece(self, results: Sequence[Term], given: Sequence[Term], over: Over | None) -> Any:
        """The task that computes `results` from chunks of `given`."""
        inputs = {term: Input((), term.type, term.shape, i) for i, term in enumerate(given)}
        order = postorder(results, lambda term: () if term in inputs else term.args)
        roots = rewritten(results, order, lambda t, args: inputs.get(t) or t.with_args(args))
        return partial(run_piece, pickle.dumps(Piece(Graph.of(roots), over)), self._numbers)

    def _blockwise(self, results: Sequence[Term], dtype: Any, over: Over | None = None) -> Any:
        """One task a chunk, for `results` and all the element-wise terms under them."""
        stored, shape = self._stored, results[0].shape
        under = postorder(results, lambda term: () if term in stored else term.args)
        given = [term for term in under if term in stored]
        operands = [stored[term] for term in given]
        if not operands or np.broadcast_shapes(*(x.shape for x in operands)) != shape:
            operands.append(da.zeros(shape, dtype=bool))  # Gives the chunks their shapes.
        axes = tuple(range(len(shape)))
        if over and over.scans:
            last = over.axes[0] - len(axes)
            operands = [x.rechunk({last: -1}) if last >= -x.ndim else x for x in operands]
        return da.blockwise(
            self._piece(results, given, over),
            axes,
            *(item for x in operands for item in (x, axes[len(axes) - x.ndim :])),
            adjust_chunks=dict.fromkeys(over.axes, 1) if over and not over.scans else None,
            meta=np.empty((0,) * len(shape), dtype),
            token="lanewise",
        )

    def _reduced(self, term: Term) -> Any:
        monoid, axes = term.detail.monoid, term.detail.axes
        states = self._blockwise(term.args, state_dtype(monoid), term.detail)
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

    def _viewed(self, term: Term) -> Any:
        (source,), index, shape = term.args, term.detail, term.shape
        if not term.size:
            return da.zeros(shape, dtype=term.type.dtype)
        axes = [axis for _, steps in index for axis, _ in steps]
        if len(set(axes)) < len(axes) or any(len(steps) > 1 for _, steps in index):
            if term.size == source.size and indexing.splitting(source.shape, shape) == index:
                return _reshaped(self.array_of(source), shape)
            return self._whole(term)
        picked = self.array_of(source)[tuple(_as_slice(each, shape) for each in index)]
        in_order = picked.transpose(np.argsort(axes).tolist()) if axes else picked
        placed = in_order[tuple(slice(None) if i in axes else None for i in range(len(shape)))]
        return da.broadcast_to(placed, shape)

    def _updated(self, term: Term) -> Any:
        base, value = term.args
        box = indexing.bounds(term.detail, value.shape)
        within, shape = indexing.of_box(box)
        inverse = indexing.within(within, shape, term.detail, value.shape)
        if inverse is None:
            return self._whole(term)
        self.visit(placed := terms.view(value, inverse, shape))
        made = self.array_of(base).copy()
        made[tuple(slice(r.start, r.stop, r.step) for r in box)] = self.array_of(placed)
        return made

    def _whole(self, term: Term) -> Any:
        """For a movement that Dask lacks, such as overlapping windows."""
        given = list(dict.fromkeys(term.args))
        task = partial(self._piece([term], given, None), is_whole=True)
        return _in_one_task(task, term.shape, term.type.dtype, *map(self.array_of, given))


def _in_one_task(function: Any, shape: Shape, dtype: Any, *arrays: Any) -> Any:
    axes, others = tuple(range(len(shape))), count(len(shape))
    operands = [
        item for x in arrays for item in (da.asarray(x).rechunk(-1), tuple(islice(others, x.ndim)))
    ]
    return da.blockwise(
        function,
        axes,
        *operands,
        new_axes=dict(enumerate(shape)),
        concatenate=True,
        meta=np.empty((0,) * len(shape), dtype),
        token="lanewise-whole",
    )


def _is_broadcast(term: Term) -> bool:
    own = term.args[0].shape
    fits = all(n in (1, m) for n, m in zip(own[::-1], term.shape[::-1], strict=False))
    return (
        fits
        and len(own) <= len(term.shape)
        and term.detail == indexing.broadcasting(own, len(term.shape))
    )


def _as_slice(subscript: indexing.Subscript, shape: Shape) -> int | slice:
    if not subscript.steps:
        return subscript.offset
    ((axis, step),) = subscript.steps
    stop = subscript.offset + step * shape[axis]
    return slice(subscript.offset, stop if stop >= 0 else None, step)


def _reshaped(x: Any, shape: Shape) -> Any:
    """Dask only merges axes or splits them, so this does one and then the other."""
    return x.reshape(-1).reshape(shape)


def _unchanged(states: Any, axis: Any, keepdims: bool) -> Any:
    return states


def _positions(shape: Shape) -> Any:
    """Each element's position in C order."""
    total = da.zeros((1,) * len(shape), dtype=np.int64)
    for axis, length in enumerate(shape):
        along = da.arange(length, dtype=np.int64).reshape(-1, *[1] * (len(shape) - 1 - axis))
        total = total * length + along
    return total


def _problem(x: Any) -> Exception | None:
    """Why we do not compute on it."""
    if not isinstance(x, da.Array):
        return TypeError(f"got a {type(x).__name__}; use `to_dask_array(lengths=True)`")
    if any(map(math.isnan, x.shape)):
        return ValueError("got a Dask array of unknown shape; call `compute_chunk_sizes`")
    chunk = type(x._meta)
    if chunk is not np.ndarray and not issubclass(chunk, np.generic):
        return TypeError(f"got a Dask array of {chunk.__name__}, but takes NumPy chunks")
    return None if x.dtype in BY_DTYPE else TypeError(f"got a Dask array of type {x.dtype}")


class _Unfit(Opaque, Dialect):
    """A collection that only Dask computes on."""

    priority = OPAQUE.priority + 1

    @property
    def dialect(self) -> Dialect:
        return self

    def apply(self, trace: Trace, function: Any, args: Arguments, kwargs: Keywords) -> Any:
        if isinstance(function, Traceable) and (problem := _problem(self.real_value())):
            raise type(problem)(f"{function.__name__}: {problem}")  # type: ignore[attr-defined]
        return OPAQUE.apply(trace, function, args, kwargs)


def is_plain(value: Any) -> bool:
    return _problem(value) is None


def stand_in(trace: Trace, held: Held, is_callers: bool) -> Proxy:
    made = DASK.stand_in(trace, held, is_callers)
    return made if type(made) is StandIn else _Unfit(made.storages[0], held)
