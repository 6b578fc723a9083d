"""Tracing one call: its arrays become tracers, and what happens to them becomes a graph."""

from __future__ import annotations

import gc
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lanewise.calls.host import WeakScalar
from lanewise.calls.library import Library
from lanewise.calls.tree import is_container, leaves, map_leaves
from lanewise.runtime.native import default_float_mode
from lanewise.runtime.plan import Targets
from lanewise.trace.context import ACTIVE, Trace
from lanewise.trace.errors import changed_container, refusal, refusals_stand
from lanewise.trace.graph import Graph
from lanewise.trace.purity import is_immutable, is_plain_tuple
from lanewise.trace.term import Term
from lanewise.trace.tracer import Tracer, trace_of
from lanewise.trace.varying import Formula

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]


@dataclass(frozen=True)
class Result:
    """Stands for a result: a new output of the graph, or one of the call's own arrays."""

    is_new: bool
    position: int


@dataclass(frozen=True)
class Traced:
    graph: Graph
    targets: Targets
    updated: frozenset[int]
    """The targets that the function itself wrote to, as opposed to `out`."""
    template: Any
    """What the function returned, with a `Result` for each array."""
    has_read_shape: bool
    veto: Traced | None = None
    """Gives a bool from the same arrays. A call for which it is true is never replayed."""
    formula: Formula | None = None
    """Gives the graph's scalars for calls with other numbers."""

    @property
    def is_reusable(self) -> bool:
        """Whether every later call may share what the template holds."""
        return all(type(leaf) is Result or is_immutable(leaf) for leaf in leaves(self.template))

    def run(self, library: Library, arrays: Sequence[Any]) -> Any:
        outputs = library.evaluate(self.graph, arrays, self.targets, self.updated)

        def fill(leaf: Any) -> Any:
            if type(leaf) is not Result:
                return leaf
            return library.present(outputs[leaf.position]) if leaf.is_new else arrays[leaf.position]

        return map_leaves(fill, self.template)


def is_number(value: Any) -> bool:
    return type(value) in (int, float) or isinstance(value, np.number)


class Signature:
    """A call's arrays, and a key that is equal for calls which trace alike; None if unsure."""

    def __init__(self, library: Library, args: Arguments, kwargs: Keywords) -> None:
        self.arrays: list[Any] = []
        self._library = library
        self._is_keyed = True
        self._call = library, len(args), *kwargs
        self._parts = tuple(map(self._abstract, (*args, *kwargs.values())))
        self.key = (self._call, self._parts) if self._is_keyed else None

    def family(self, arguments: Sequence[Any]) -> tuple[Any, ...]:
        """The key without the values of the numbers among `arguments`."""
        pairs = zip(arguments, self._parts, strict=True)
        return self._call, *[type(value) if is_number(value) else part for value, part in pairs]

    def _abstract(self, value: Any) -> tuple[Any, ...]:
        kind = type(value)
        if self._library.owns(value):
            self.arrays.append(value)
            return kind is WeakScalar, *self._library.describe(value)
        if kind is float:
            return kind, value.hex()
        if isinstance(value, np.generic):
            return kind, value.tobytes()
        if is_container(value):
            before = len(self.arrays)
            items = tuple(map(self._abstract, value.values() if kind is dict else value))
            # A list or dict without arrays is passed as it is, so the function may change it.
            # A named tuple's own methods may read anything.
            has_arrays = len(self.arrays) > before
            self._is_keyed &= is_plain_tuple(kind) or (has_arrays and kind in (list, dict))
            return kind, tuple(value) if kind is dict else (), items
        self._is_keyed &= is_immutable(value)
        return kind, value


def trace_call(
    function: Callable[..., Any],
    library: Library,
    args: Arguments,
    kwargs: Keywords,
    literals: Container[int],
    out_keyword: bool,
) -> tuple[Traced, list[Any]]:
    """The trace, and its arrays: the arguments' in order, then those that it captured."""
    trace = Trace(library, literals)
    token = ACTIVE.set(trace)
    try:
        with default_float_mode():
            traced = _record(function, library, trace, args, kwargs, out_keyword)
    finally:
        trace.finished = True
        ACTIVE.reset(token)
    if trace.live_tracers:
        gc.collect()
    if trace.live_tracers:
        raise refusal(
            "the kernel stored a traced array in something that outlives the call",
            "Return it instead, or update an array argument in place, as in `m *= beta`.",
        )
    return traced, trace.arrays


def _record(
    function: Callable[..., Any],
    library: Library,
    trace: Trace,
    args: Arguments,
    kwargs: Keywords,
    out_keyword: bool,
) -> Traced:
    inputs: list[tuple[Tracer, Term]] = []

    def stand_in(value: Any) -> Any:
        if not library.owns(value):
            # A fresh float, so that an argument is never taken for a literal in the code.
            return value * 1.0 if type(value) is float else value
        tracer = Tracer(trace, trace.input(value))
        tracer.is_array, tracer.is_weak = True, type(value) is WeakScalar
        inputs.append((tracer, tracer.term))
        return tracer

    def substitute(value: Any) -> Any:
        has_arrays = not is_container(value) or any(map(library.owns, leaves(value)))
        return map_leaves(stand_in, value) if has_arrays or type(value) is tuple else value

    args = tuple(map(substitute, args))
    kwargs = {name: substitute(value) for name, value in kwargs.items()}
    copies = [
        value
        for value in (*args, *kwargs.values())
        if is_container(value) and Tracer in map(type, leaves(value))
    ]
    contents = leaves(copies)
    with refusals_stand():
        returned = function(*args, **kwargs)
    trace.check_captures()
    if list(map(id, leaves(copies))) != list(map(id, contents)):
        raise changed_container()

    outs = set(map(id, leaves(kwargs.get("out")))) if out_keyword else set()
    written = [i for i, (tracer, term) in enumerate(inputs) if tracer.term is not term]
    outputs = [inputs[i][0].term for i in written]
    results = {id(tracer): Result(False, i) for i, (tracer, _) in enumerate(inputs)}

    def mark(leaf: Any) -> Any:
        if type(leaf) is not Tracer:
            return leaf
        trace_of([leaf, Tracer(trace, leaf.term)])
        if id(leaf) not in results:
            results[id(leaf)] = Result(True, len(outputs))
            outputs.append(leaf.term)
        return results[id(leaf)]

    template = map_leaves(mark, returned)
    targets = (*written, *[None] * (len(outputs) - len(written)))
    updated = frozenset(i for i in written if id(inputs[i][0]) not in outs)
    return Traced(Graph(outputs), targets, updated, template, trace.has_read_shape)
