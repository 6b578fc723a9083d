"""Graphs as nodes of PyTorch's autograd.

A node saves only its inputs. Its backward pass is the gradient of its graph, which is a graph
again, and so is a node of the same kind when a higher derivative is asked for.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import compress, repeat
from operator import attrgetter, is_not
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from lanewise.interop.torch_launch import Launch
from lanewise.interop.torch_tensors import Tensors
from lanewise.ir.node import postorder
from lanewise.ops.gradients import gradients, stop_gradient, straight_through
from lanewise.runtime.native import default_float_mode
from lanewise.schedule.plan import Targets
from lanewise.trace.context import ACTIVE, Trace
from lanewise.trace.graph import Graph
from lanewise.trace.term import INPUT, Shape, Term
from lanewise.trace.tracer import Tracer

_MAX_LAYOUTS = 64
_strides = Tensor.stride
_requires_grad = attrgetter("requires_grad")


def is_tracked(inputs: Sequence[Tensor]) -> bool:
    """Whether autograd must see the call. Forward mode then refuses it, and drops no tangent."""
    is_recorded = torch.is_grad_enabled() and any(map(_requires_grad, inputs))
    return is_recorded or forward_ad._current_level >= 0


class Routine:
    """A graph at given shapes, for any strides and scalars. Calling it gives new tensors."""

    def __init__(self, library: Tensors, graph: Graph, arity: int) -> None:
        self.library, self.graph, self.arity = library, graph, arity
        self._launches: dict[tuple[Any, ...], Launch] = {}
        self._gradients: dict[tuple[Any, ...], _Gradient] = {}

    def __call__(self, scalars: bytes, tensors: Iterable[Tensor]) -> tuple[Tensor, ...]:
        inputs = [*map(self.library.plain, tensors)]
        launch = self._launches.get((None, *map(_strides, inputs))) or self.launch(inputs)
        if not is_tracked(inputs):
            return launch.run(scalars, inputs)
        outputs: tuple[Tensor, ...] = _apply((self, launch, scalars), *inputs)
        return outputs

    def launch(self, inputs: Sequence[Tensor], targets: Targets | None = None) -> Launch:
        key = targets, *map(_strides, inputs)
        if (launch := self._launches.get(key)) is None:
            if len(self._launches) >= _MAX_LAYOUTS:
                self._launches.clear()
            targets = targets or (None,) * len(self.graph.outputs)
            launch = self._launches[key] = self.library.prepared(self.graph, inputs, targets)
        return launch

    @cached_property
    def reach(self) -> list[set[int]]:
        """For each output, the inputs that autograd would find behind it."""
        return [
            {
                term.detail
                for term in postorder([output], _differentiable_args)
                if term.operation is INPUT and term.type.is_float
            }
            for output in self.graph.outputs
        ]

    def tracked_outputs(self, inputs: Sequence[Tensor]) -> list[int]:
        wanted = {i for i, tensor in enumerate(inputs) if tensor.requires_grad}
        return [number for number, reach in enumerate(self.reach) if reach & wanted]

    def backward(
        self,
        scalars: bytes,
        inputs: tuple[Tensor, ...],
        dys: tuple[Any, ...],
        needed: Sequence[bool],
    ) -> tuple[Tensor | None, ...]:
        """The gradient of each of a node's arguments, or None. `needed` counts them as well."""
        given = tuple(map(is_not, dys, repeat(None)))
        if (gradient := self._gradients.get((needed, given))) is None:
            gradient = self._gradients[needed, given] = _Gradient(self, needed[1:], given)
        routine = gradient.routine
        found: tuple[Tensor | None, ...] = (None,)
        if routine.graph.outputs:
            both = scalars + routine.graph.scalars
            scalars = b"".join(map(both.__getitem__, gradient.scalar_slices))
            found += routine(scalars, (*inputs, *compress(dys, given)))
        return tuple(map(found.__getitem__, gradient.places))


@lru_cache(maxsize=512)
def routine_of(library: Tensors, graph: Graph, shapes: tuple[Shape, ...], arity: int) -> Routine:
    return Routine(library, graph, arity)


def _differentiable_args(term: Term) -> Sequence[Term]:
    if term.operation is stop_gradient.operation or not term.type.is_float:
        return ()
    return term.args[1:] if term.operation is straight_through.operation else term.args


class _Gradient:
    """A routine of another's inputs and then the given gradients of its outputs."""

    def __init__(self, forward: Routine, needed: Sequence[bool], given: Sequence[bool]) -> None:
        graph = forward.graph
        numbers = [number for number, is_given in enumerate(given) if is_given]
        positions = sorted({i for n in numbers for i in forward.reach[n] if needed[i]})
        inputs = {term.detail: term for term in graph.terms if term.operation is INPUT}

        trace = Trace(Tensors(forward.library.place, torch.float32))  # It blocks no gradient.
        token = ACTIVE.set(trace)
        try:
            with default_float_mode():
                seeds = [
                    (y, Tracer(trace, Term(INPUT, (), y.type, y.shape, position)))
                    for position, y in enumerate((graph.outputs[n] for n in numbers), forward.arity)
                ]
                found = gradients(trace, seeds, [inputs[i] for i in positions])
        finally:
            ACTIVE.reset(token)
        backward = Graph([gradient.term for gradient in found])
        self.routine = Routine(forward.library, backward, forward.arity + len(numbers))

        # For each of the node's arguments, 0 or its gradient's place among the outputs, from 1.
        self.places = [0] * (1 + forward.arity)
        for place, position in enumerate(positions, 1):
            self.places[1 + position] = place
        # The forward graph's scalars have new values in each call. The rest depend on shapes.
        numbered = {term: i for i, term in enumerate(graph.scalar_terms)}
        words = [numbered.get(t, i) for i, t in enumerate(backward.scalar_terms, len(numbered))]
        self.scalar_slices = [slice(8 * word, 8 * word + 8) for word in words]


class Lanewise(torch.autograd.Function):
    """Shown as `LanewiseBackward` in a tensor's `grad_fn`."""

    @staticmethod
    def forward(
        ctx: Any, call: tuple[Routine, Launch, bytes], *inputs: Tensor
    ) -> tuple[Tensor, ...]:
        ctx.call = routine, launch, scalars = call
        ctx.save_for_backward(*inputs)
        outputs = launch.run(scalars, inputs)
        if len(outputs) > 1 or len(routine.reach[0]) < len(inputs):
            tracked = routine.tracked_outputs(inputs)
            ctx.mark_non_differentiable(*(y for n, y in enumerate(outputs) if n not in tracked))
            ctx.set_materialize_grads(False)
        return outputs

    @staticmethod
    def backward(ctx: Any, *dys: Tensor | None) -> tuple[Tensor | None, ...]:
        call: tuple[Routine, Launch, bytes] = ctx.call
        routine, _, scalars = call
        return routine.backward(scalars, ctx.saved_tensors, dys, ctx.needs_input_grad)


# `Function.apply` only adds support for torch.func, and takes longer than a small loop.
_apply: Any = super(torch.autograd.Function, Lanewise).apply
