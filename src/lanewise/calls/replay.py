"""Recording a finished call, so that the next one like it never enters Python."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lanewise.calls.host import NUMPY, SCALAR_OPERANDS
from lanewise.calls.traced import Arguments, Keywords, Result, Traced
from lanewise.runtime.entries.fingerprint import MAX_REPLAYED
from lanewise.runtime.entries.replay import ABSENT, ALLOCATED, Binding, Hazard, Record, Source
from lanewise.runtime.native import native
from lanewise.runtime.plan import Plan
from lanewise.runtime.pool import per_unit
from lanewise.runtime.recycling import RECYCLED_BYTES
from lanewise.runtime.words import Words, counted
from lanewise.trace.guards import UNBOUND, Guard
from lanewise.trace.purity import is_immutable
from lanewise.trace.term import INPUT, LITERAL, SCALAR, Elementwise

_MAX_RECORDS = 256
_EAGER_RECORDS = 16


class Replays:
    """One kernel's records. `entry` replays a call if it can, and else calls `fallback`."""

    def __init__(self, fallback: Callable[..., Any], floats_are_arrays: bool) -> None:
        self._records: dict[bytes, tuple[int, Words]] = {}
        self._seen: set[bytes] = set()
        self._array_types = {np.ndarray, *(SCALAR_OPERANDS if floats_are_arrays else ())}
        state = (self._records, fallback, floats_are_arrays)
        self.entry = native().bind("replay", state)
        self._fingerprints = native().bind("fingerprints", state)

    def record(
        self,
        args: Arguments,
        kwargs: Keywords,
        prepared: tuple[Arguments, Keywords],
        traced: Traced,
        guards: Sequence[Guard],
    ) -> None:
        """Record the call if the arrays that were `prepared` are simply its array arguments."""
        passed = [*prepared[0], *prepared[1].values()]
        given = [*args, *kwargs.values()]
        positions = [i for i, value in enumerate(given) if type(value) in self._array_types]
        others = [value for value in given if type(value) not in self._array_types]
        made_arrays = [i for i, value in enumerate(passed) if NUMPY.owns(value)]
        if positions != made_arrays or not all(map(is_immutable, others)):
            return
        arrays = [passed[i] for i in positions]
        exact, scaled, without_numbers = self._fingerprints(*args, **kwargs)
        wanted = (without_numbers,) if traced.formula else (exact, scaled)
        keys = [key for key in wanted if key and self._is_worth_recording(key)]
        if not keys or not all(array.dtype.isnative for array in arrays):
            return
        plan = NUMPY.plan(traced.graph, arrays, traced.targets)
        record = _record(traced, plan, positions, guards)
        if record and (veto := traced.veto):
            first = _record(veto, NUMPY.plan(veto.graph, arrays, veto.targets), positions, ())
            record = first and record._replace(veto=Words(first))
        if record and (formula := traced.formula):
            record = record._replace(formula=id(formula), arguments=formula.arguments)
        # A fingerprint and the guards hold addresses, which must not be reused.
        keep = others, list(kwargs), [array.dtype for array in arrays], guards, traced.formula
        if len(self._records) >= _MAX_RECORDS:
            self._records.clear()
        for key in keys:
            if record and (chosen := _scaled(record, traced, plan) if key is scaled else record):
                table = Words(chosen, keep)
                self._records[key] = table.address, table

    def _is_worth_recording(self, key: bytes) -> bool:
        """Once calls have shown that they vary, only one that comes again is."""
        if len(self._seen) >= _MAX_RECORDS:
            self._seen.clear()
        is_known = key in self._seen
        self._seen.add(key)
        return is_known or len(self._records) < _EAGER_RECORDS


def _record(
    traced: Traced, plan: Plan, positions: Sequence[int], guards: Sequence[Guard]
) -> Record | None:
    results = _results(traced, plan)
    is_recycled = any(plan.layouts[i].nbytes in RECYCLED_BYTES for i in plan.allocated)
    if results is None or is_recycled or len(plan.layouts) > MAX_REPLAYED:
        return None
    buffers = [Source(ABSENT if source is None else positions[source]) for source in plan.sources]
    for i in plan.allocated:
        element, shape, strides = plan.layouts[i]
        buffers[i] = Source(ALLOCATED, id(element.dtype), len(shape), Words(shape), Words(strides))
    hazards = []
    for hazard in plan.hazards:
        target, source = plan.sources[hazard.written], plan.sources[hazard.other]
        is_alias = target in traced.updated and source != target
        hazards.append(Words(hazard._replace(may_coincide=hazard.may_coincide and not is_alias)))
    return Record(
        plan.executable.table,
        Words(memoryview(traced.graph.scalars).cast("q")),
        counted([Words(_binding(guard)) for guard in guards]),
        counted(list(map(Words, buffers))),
        counted(hazards),
        counted(results),
        type(traced.template) is tuple,
    )


def _binding(guard: Guard) -> Binding:
    owner, name, expected = guard
    address = 0 if expected is UNBOUND else id(expected)
    return Binding(id(owner), id(name), address, isinstance(owner, dict))


def _scaled(record: Record, traced: Traced, plan: Plan) -> Record | None:
    """`record` for one element, if the call would be the same loop at every size."""
    graph = traced.graph
    is_one_loop = (
        not traced.has_read_shape
        and not (traced.veto and any(traced.veto.graph.shapes))
        and all(layout.size > 1 for layout in plan.layouts[: len(graph.outputs)])
        and all(
            term.operation in (INPUT, SCALAR, LITERAL) or isinstance(term.operation, Elementwise)
            for term in graph.terms
        )
    )
    executable = per_unit(record.executable) if is_one_loop else None
    if executable is None:
        return None
    buffers = [
        Source(*each.items)._replace(shape=0, strides=0) for each in record.buffers.items[1:]
    ]
    sizes = [layout.type.itemsize for layout in plan.layouts]
    hazards = [
        hazard._replace(low=-sizes[hazard.other], high=sizes[hazard.written])
        for hazard in (Hazard(*each.items) for each in record.hazards.items[1:])
    ]
    return record._replace(
        executable=executable,
        buffers=counted(list(map(Words, buffers))),
        hazards=counted(list(map(Words, hazards))),
    )


def _results(traced: Traced, plan: Plan) -> list[Words] | None:
    """What each result is, if the call gives None, or one or a tuple of buffers and constants."""
    template = traced.template
    results = []
    for item in () if template is None else template if type(template) is tuple else (template,):
        if type(item) is not Result and is_immutable(item):
            results.append(Words([ABSENT, id(item)], keep=item))
            continue
        if type(item) is not Result or not (item.is_new or item.position in plan.sources):
            return None
        buffer = item.position if item.is_new else plan.sources.index(item.position)
        results.append(Words([buffer, item.is_new and not plan.layouts[buffer].shape]))
    return results
