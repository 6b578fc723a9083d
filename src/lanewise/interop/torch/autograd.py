"""Graphs as nodes of PyTorch's autograd.

A node's backward pass is the gradient of its graph. That is a graph again, and so is a node of the
same kind when a higher derivative is asked for.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from itertools import repeat
from typing import Any

import torch
from torch import Tensor

from lanewise.graph.graph import Graph
from lanewise.graph.terms import Input, Term
from lanewise.interop.torch import gradients, history, state
from lanewise.interop.torch.launch import as_tuple, launch, replayed
from lanewise.interop.torch.memory import as_plain, is_plain, is_virtual
from lanewise.locking import load
from lanewise.trace.tape import Held, Tape, constant

Numbers = tuple[Any, ...]


def evaluate(
    tape: Tape, library: Any, graph: Graph, arrays: Sequence[Held], numbers: Sequence[Held]
) -> list[Held]:
    """The new outputs of a graph, with the history that its terms give them and its targets."""
    tensors = [each.value for each in arrays]
    state.guard_forward_mode(tape)
    is_transformed = state.is_forward_mode() or _needs_dispatch(tensors)
    wanted = frozenset(i for i, tensor in enumerate(tensors) if tensor.requires_grad)
    recorded = [
        not history.keeps_history(y, i) and (i in wanted or not wanted.isdisjoint(history.reach(y)))
        for y, i in zip(graph.outputs, graph.targets, strict=True)
        if wanted and i is not None
    ]
    new = [y for y, target in zip(graph.outputs, graph.targets, strict=True) if target is None]
    is_tracked = wanted and (any(recorded) or any(wanted & history.reach(y) for y in new))
    if not (is_tracked or is_transformed):
        return launch(tape, library, graph, arrays, numbers)

    wanted = frozenset() if is_transformed else wanted
    node = node_of(
        library, Graph(graph.outputs, (None,) * len(graph.outputs), graph.orders), wanted
    )
    given = [as_tuple(tape, numbers), *arrays]
    tape.guard_value(is_recording := tape.ask(torch.is_grad_enabled))
    if len(new) < len(graph.outputs) or is_transformed or not is_recording.value:
        outputs = tape.call(partial(_run_and_write, node, graph), *given)
    else:
        outputs = tape.call(_apply, constant(node), *given)
    return [tape.call(operator.getitem, outputs, constant(i)) for i in range(len(new))]


def launched(
    library: Any, graph: Graph, arrays: Sequence[Tensor], numbers: Numbers
) -> list[Tensor]:
    given = list(map(constant, arrays)), list(map(constant, numbers))
    return [each.value for each in launch(Tape(), library, graph, *given)]


def _needs_dispatch(tensors: Sequence[Tensor]) -> bool:
    return state.is_transforming() or any(map(is_virtual, tensors))


def _run_and_write(node: Node, graph: Graph, numbers: Numbers, *arrays: Tensor) -> list[Tensor]:
    """`copy_` rewrites the history of a target and of its views, as any update in place does."""
    written = {n: i for n, i in enumerate(graph.targets) if i is not None}
    recorded = {n for n, i in written.items() if not history.keeps_history(graph.outputs[n], i)}
    # An update that `check_write` let through was made under `no_grad`, in an earlier segment.
    recorded -= {n for n, i in written.items() if history.is_trained(arrays[i])}
    has_history = any(
        history.reach(y) for n, y in enumerate(graph.outputs) if n in recorded or n not in written
    )
    is_recording = torch.is_grad_enabled() or (has_history and not state.is_forward_mode())
    with state.recording(is_recording):
        # A target shares its version with its views, though they do not overlap it.
        bases = [x if x._base is None else x._base for x in arrays]
        stale = {id(bases[i]) for i in written.values()}
        kept = [
            x.clone() if id(base) in stale else x for x, base in zip(arrays, bases, strict=True)
        ]
        outputs = node(numbers, kept)
        for n, i in written.items():
            with state.recording(is_recording and n in recorded):
                arrays[i].copy_(outputs[n])
    return [y for n, y in enumerate(outputs) if n not in written]


class Routine:
    """A graph without targets, for any strides and numbers."""

    def __init__(self, library: Any, graph: Graph, count: int) -> None:
        self.library, self.graph, self.count = library, graph, count
        self.unrecorded = replayed(count, partial(_run, launch, library, graph, count))
        """Of the arrays and then the numbers, the tuple of outputs."""
        self.recorded = replayed(count, partial(_run, evaluate, library, graph, count))


def _run(
    how: Callable[..., list[Held]], library: Any, graph: Graph, count: int, tape: Tape, given: Any
) -> Held:
    arrays = [x if is_plain(x.value) else constant(as_plain(x.value)) for x in given[:count]]
    if how is launch and _needs_dispatch([each.value for each in arrays]):
        numbers = tuple(each.value for each in given[count:])
        outputs = tuple(_transforms().run(library, graph, numbers, [x.value for x in arrays]))
        return constant(outputs)
    return as_tuple(tape, how(tape, library, graph, arrays, given[count:]))


def _transforms() -> Any:
    return load("lanewise.interop.torch.transforms")


class Derived:
    """Terms that were derived from a graph, ready to run on `count` arrays."""

    def __init__(self, library: Any, roots: Sequence[Term], count: int) -> None:
        self._library = library
        self._stages = [
            (Routine(library, graph, len(positions)), positions, size)
            for graph, positions, size in (gradients.staged(roots, count) if roots else ())
        ]

    def __call__(self, numbers: Numbers, arrays: list[Any]) -> Sequence[Tensor]:
        is_recording = torch.is_grad_enabled() or state.is_forward_mode()
        for routine, positions, size in self._stages:
            run = routine.recorded if is_recording else routine.unrecorded
            outputs: Sequence[Tensor] = run(*map(arrays.__getitem__, positions), *numbers)
            if size is None:
                return outputs
            arrays.append(self._library.scatter_add(size, *outputs))
        return ()


class Node:
    """A graph without targets, of whose arrays those at the positions `wanted` need gradients.

    Its gradients read one list: the arrays, then the outputs, and then the outputs' gradients.
    """

    def __init__(self, library: Any, graph: Graph, wanted: frozenset[int]) -> None:
        self.library, self.graph, self.wanted = library, graph, wanted
        self.arrays = {term.detail: term for term in graph.terms if type(term) is Input}
        self.count = max(self.arrays, default=-1) + 1
        self.outputs = list(graph.outputs)
        self._results: dict[Term, Term] = {}
        self._backwards: dict[tuple[bool, ...], tuple[Derived, list[int]]] = {}
        self.saved = self._choose_what_to_save()
        self.untracked = [n for n, y in enumerate(self.outputs) if not wanted & history.reach(y)]

    def __call__(self, numbers: Numbers, arrays: Sequence[Tensor]) -> Sequence[Tensor]:
        if state.is_forward_mode() or _needs_dispatch(arrays):
            return _transforms().run(self.library, self.graph, numbers, arrays)  # type: ignore[no-any-return]
        return _apply(self, numbers, *arrays)[: len(self.graph.outputs)]  # type: ignore[no-any-return]

    @cached_property
    def routine(self) -> Routine:
        extra = (None,) * (len(self.outputs) - len(self.graph.outputs))
        graph = Graph(tuple(self.outputs), self.graph.targets + extra, self.graph.orders + extra)
        return Routine(self.library, graph, self.count)

    def _gradients(self, given: Sequence[bool]) -> tuple[list[int], list[Term]]:
        first = self.count + len(self.outputs)
        seeds = [(y, gradients.leaf(y, first + n)) for n, y in enumerate(self.outputs) if given[n]]
        positions = sorted(self.wanted & {i for y, _ in seeds for i in history.reach(y)})
        sources = [self.arrays[i] for i in positions]
        found = gradients.built(
            self.library.promotion, partial(gradients.pulled_back, seeds, sources)
        )
        return positions, gradients.replaced(found, self._results)

    def _needs(self) -> list[int]:
        _, found = self._gradients([True] * len(self.outputs))
        return [i for i in gradients.positions_in(found) if i < self.count + len(self.outputs)]

    def _choose_what_to_save(self) -> list[int]:
        if not self.wanted:
            return []
        _, found = self._gradients([True] * len(self.outputs))
        needed = {i for i in gradients.positions_in(found) if i < self.count}
        self._results = gradients.reusable_results(self.outputs, self.count)
        self._results |= gradients.with_signs_from(self.outputs, self.count, found)
        with_results = self._needs()
        terms = {**self.arrays, **dict(enumerate(self.outputs, self.count))}
        sizes = [sum(terms[i].size for i in each) for each in (with_results, needed)]
        if sizes[0] <= sizes[1] and set(with_results) != needed:
            return with_results
        reductions = gradients.statistics(self.graph, found)
        self._results = gradients.reusable_results(reductions, self.count + len(self.outputs))
        self.outputs += reductions
        return self._needs()

    def backward(self, numbers: Numbers, saved: Sequence[Tensor], dys: Sequence[Any]) -> list[Any]:
        """The gradient of each array, or None."""
        given = tuple(map(operator.is_not, dys, repeat(None)))
        if (known := self._backwards.get(given)) is None:
            positions, found = self._gradients(given)
            derived = Derived(self.library, found, self.count + 2 * len(dys))
            known = self._backwards[given] = derived, positions
        derived, positions = known
        arrays: list[Any] = [None] * (self.count + len(dys))
        for position, tensor in zip(self.saved, saved, strict=True):
            arrays[position] = tensor
        results: list[Any] = [None] * self.count
        for position, gradient in zip(positions, derived(numbers, [*arrays, *dys]), strict=True):
            results[position] = gradient
        return results


node_of = lru_cache(maxsize=512)(Node)


class Lanewise(torch.autograd.Function):
    """Shown as `LanewiseBackward` in a tensor's `grad_fn`."""

    @staticmethod
    def forward(ctx: Any, node: Node, numbers: Numbers, *arrays: Tensor) -> tuple[Tensor, ...]:
        outputs: tuple[Tensor, ...] = node.routine.unrecorded(*arrays[: node.count], *numbers)
        ctx.call = node, numbers, len(arrays)
        ctx.save_for_backward(*map((arrays[: node.count] + outputs).__getitem__, node.saved))
        if len(outputs) > 1 or node.untracked:
            ctx.mark_non_differentiable(*map(outputs.__getitem__, node.untracked))
            ctx.set_materialize_grads(False)
        return outputs

    @staticmethod
    def backward(ctx: Any, *dys: Tensor | None) -> tuple[Tensor | None, ...]:
        node, numbers, count = ctx.call
        found = node.backward(numbers, ctx.saved_tensors, dys)
        return None, None, *found, *[None] * (count - node.count)


# `Function.apply` only adds support for torch.func, and takes longer than a small loop.
_apply: Any = super(torch.autograd.Function, Lanewise).apply
