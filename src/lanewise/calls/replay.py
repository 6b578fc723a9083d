"""Recording a finished call, so that the next one like it never enters Python."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lanewise.calls.traced import Arguments, Keywords, Result, Traced
from lanewise.runtime.entry import ABSENT, ALLOCATED, MAX_REPLAYED, Record, Source
from lanewise.runtime.native import native
from lanewise.runtime.plan import Plan
from lanewise.runtime.words import Words, counted
from lanewise.trace.guards import Guard, is_immutable

_MAX_RECORDS = 256


class Replays:
    """One kernel's records. `entry` replays a call if it can, and else calls `fallback`."""

    def __init__(self, fallback: Callable[..., Any], floats_are_arrays: bool) -> None:
        self._records: dict[bytes, tuple[int, Words]] = {}
        self._array_types = (np.ndarray, float) if floats_are_arrays else (np.ndarray,)
        state = (self._records, fallback, floats_are_arrays)
        self.entry = native().bind("replay", state)
        self._fingerprint = native().bind("fingerprint", state)

    def record(
        self,
        args: Arguments,
        kwargs: Keywords,
        arrays: Sequence[Any],
        traced: Traced,
        plan: Plan,
        guards: Sequence[Guard],
    ) -> None:
        """Record the call if its `arrays` are simply its array arguments, in order."""
        given = [*args, *kwargs.values()]
        positions = [i for i, value in enumerate(given) if type(value) in self._array_types]
        others = [value for value in given if type(value) not in self._array_types]
        results = _results(traced, plan)
        key = self._fingerprint(*args, **kwargs)
        if (
            key is None
            or results is None
            or len(positions) != len(arrays)
            or len(plan.layouts) > MAX_REPLAYED
            or not all(map(is_immutable, others))
            or not all(array.dtype.isnative for array in arrays)
        ):
            return

        buffers = [
            Source(ABSENT if source is None else positions[source]) for source in plan.sources
        ]
        for i in plan.allocated:
            element, shape, strides = plan.layouts[i]
            buffers[i] = Source(
                ALLOCATED, id(element.dtype), len(shape), Words(shape), Words(strides)
            )
        hazards = []
        for hazard in plan.hazards:
            target, source = plan.sources[hazard.written], plan.sources[hazard.other]
            is_alias = target in traced.updated and source != target
            hazards.append(
                Words(hazard._replace(may_coincide=hazard.may_coincide and not is_alias))
            )
        scalars = traced.graph.scalars
        record = Record(
            plan.executable.table,
            Words(struct.unpack(f"{len(scalars) // 8}q", scalars)),
            counted([Words(map(id, guard)) for guard in guards]),
            counted(list(map(Words, buffers))),
            counted(hazards),
            counted(results),
            type(traced.template) is tuple,
        )
        # The fingerprint and the guards hold addresses, which must not be reused.
        keep = others, list(kwargs), [array.dtype for array in arrays], guards
        table = Words(record, keep)
        if len(self._records) >= _MAX_RECORDS:
            self._records.clear()
        self._records[key] = table.address, table


def _results(traced: Traced, plan: Plan) -> list[Words] | None:
    """The buffer of each result, if the call gives None, a buffer or a tuple of buffers."""
    template = traced.template
    results = []
    for item in () if template is None else template if type(template) is tuple else (template,):
        if type(item) is not Result or not (item.is_new or item.position in plan.sources):
            return None
        buffer = item.position if item.is_new else plan.sources.index(item.position)
        results.append(Words([buffer, item.is_new and not plan.layouts[buffer].shape]))
    return results
