"""Tensors under autograd's rules: `no_grad` in a body, and writes in place."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.autograd.graph import increment_version

from lanewise.interop.torch_routines import Routine, is_tracked, routine_of
from lanewise.interop.torch_tensors import Tensors
from lanewise.ops.gradients import stop_gradient, straight_through
from lanewise.schedule.plan import Targets
from lanewise.trace.graph import Graph
from lanewise.trace.term import INPUT, Term

_DIFFERENTIATING = ContextVar("lanewise is differentiating", default=False)


class Autograd(Tensors):
    """Tensors whose results join autograd, if `is_recording`."""

    def __init__(self, place: torch.device, default_dtype: torch.dtype, is_recording: bool) -> None:
        super().__init__(place, default_dtype)
        self.is_recording = is_recording

    def record(self, term: Term) -> Term:
        if not self._is_hidden(term):
            return term
        return Term(stop_gradient.operation, (term,), term.type, term.shape, ())

    def overwrite(self, old: Term, new: Term) -> Term:
        """Under `no_grad`, a tensor gets a new value and keeps its history."""
        if not self._is_hidden(new):
            return new
        return Term(straight_through.operation, (new, old), new.type, new.shape, ())

    def _is_hidden(self, term: Term) -> bool:
        """Whether the body has turned autograd off."""
        was_on = self.is_recording or _DIFFERENTIATING.get()
        return was_on and term.type.is_float and not torch.is_grad_enabled()

    @contextmanager
    def differentiating(self) -> Iterator[None]:
        """Within `grad` and `backward`, only a `no_grad` in their own function blocks."""
        token = _DIFFERENTIATING.set(True)
        try:
            with torch.enable_grad():
                yield
        finally:
            _DIFFERENTIATING.reset(token)

    def evaluate(
        self, graph: Graph, arrays: Sequence[Any], targets: Targets, updated: Collection[int] = ()
    ) -> list[Any]:
        routine = routine_of(self, graph, graph.shapes, len(arrays))
        written = {number: target for number, target in enumerate(targets) if target is not None}
        if not written:
            return list(routine(graph.scalars, arrays))
        inputs = list(map(self.plain, arrays))
        recorded = _recorded_outputs(routine, inputs, written) if is_tracked(inputs) else ()
        if not recorded and all(inputs[i] is arrays[i] for i in written.values()):
            launch = routine.launch(inputs, targets)
            if launch.is_safe(inputs, updated):
                outputs = list(launch.run(graph.scalars, inputs))
            else:
                outputs = super().evaluate(graph, inputs, targets, updated)
            increment_version([arrays[i] for i in written.values()])
            return outputs

        # `copy_` rewrites the history of a target and its views, as any update in place does.
        outputs = list(routine(graph.scalars, self._kept(graph, inputs, targets, updated)))
        for number, target in written.items():
            with torch.set_grad_enabled(number in recorded):
                outputs[number] = arrays[target].copy_(outputs[number])
        return outputs

    def _kept(
        self, graph: Graph, inputs: list[Tensor], targets: Targets, updated: Collection[int]
    ) -> list[Tensor]:
        """The inputs for a node to save, with a copy of each that is about to be overwritten."""
        plan = self.plan(graph, inputs, targets)
        self._check_targets(plan, inputs, targets)
        stale = self._overlapped_inputs(plan, inputs, len(targets), updated)
        memory = [tensor.untyped_storage().data_ptr() for tensor in inputs]
        overwritten = {memory[i] for i in targets if i is not None}
        return [
            tensor.clone() if i in stale or memory[i] in overwritten else tensor
            for i, tensor in enumerate(inputs)
        ]


def _recorded_outputs(routine: Routine, inputs: list[Tensor], written: dict[int, int]) -> set[int]:
    """The outputs that get a new history. `written` has the position of each one's target."""
    if forward_ad._current_level >= 0:
        return set(range(len(routine.graph.outputs)))
    recorded = set(routine.tracked_outputs(inputs))
    for number, position in written.items():
        target = inputs[position]
        if _keeps_history(routine.graph.outputs[number], position):
            recorded.discard(number)
        elif target.requires_grad:
            if (target if target._base is None else target._base).is_leaf:
                raise ValueError(
                    "cannot write in place to a leaf tensor that requires grad; "
                    "call it under `torch.no_grad()`"
                )
            recorded.add(number)
    return recorded


def _keeps_history(output: Term, position: int) -> bool:
    while output.operation is straight_through.operation:
        output = output.args[1]
    return output.operation is INPUT and output.detail == position
