"""Graphs under PyTorch's transforms, where tensors have no memory that we could read.

`torch.func` and forward mode get an `autograd.Function` whose rules are graphs again. Whatever
records operations, as `torch.export` does, gets the one operator `lanewise::run`.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lanewise.graph.context import CURRENT
from lanewise.graph.graph import Graph
from lanewise.graph.terms import Input, Term, Variable, broadcast, literal
from lanewise.interop.torch import autograd, gradients, history, serial, state
from lanewise.interop.torch.memory import DTYPES, as_plain, concrete, is_virtual
from lanewise.interop.torch.tensors import library_on
from lanewise.passes.batch import batched
from lanewise.passes.program import c_order
from lanewise.trace.segment import resized


class _Call(NamedTuple):
    library: Any
    graph: Graph
    numbers: tuple[Any, ...]


def run(library: Any, graph: Graph, numbers: Any, arrays: Sequence[Tensor]) -> Sequence[Tensor]:
    """The outputs of a graph without targets."""
    if state.is_forward_mode() or torch._C._are_functorch_transforms_active():
        return _Transformed.apply(_Opaque(_Call(library, graph, numbers)), *arrays)  # type: ignore[no-untyped-call,no-any-return]
    return _dispatched(_Call(library, graph, numbers), arrays)


class _Opaque:
    """So that torch.func does not look into the call for tensors."""

    def __init__(self, call: _Call) -> None:
        self.call = call


def _dispatched(call: _Call, arrays: Sequence[Tensor]) -> Sequence[Tensor]:
    library, graph, numbers = call
    if not (torch._C._len_torch_dispatch_stack() or any(map(is_virtual, arrays))):
        return _launched(call, arrays)
    _tie_lengths(arrays)
    shapes = tuple(concrete(x.shape) for x in arrays)
    text = serial.dumps((str(library.place), graph, shapes, tuple(map(_plain_number, numbers))))
    return _operator(text, list(arrays))  # type: ignore[no-any-return]


def _plain_number(number: Any) -> Any:
    return number.item() if hasattr(number, "item") else number


def _launched(call: _Call, arrays: Sequence[Tensor]) -> list[Tensor]:
    library, graph, numbers = call
    return autograd.launched(library, graph, [as_plain(x) for x in arrays], numbers)


def _tie_lengths(arrays: Sequence[Tensor]) -> None:
    """A graph serves other lengths if equal ones stay equal, unless its terms depend on them."""
    context = CURRENT.get(None)
    first: dict[int, Any] = {}
    for length in (length for x in arrays for length in x.shape):
        (value,) = concrete((length,))
        is_free = context and not context.has_read_shape
        is_fixed = not is_free or value in getattr(context, "fixed_lengths", ())
        torch._check(length == (value if is_fixed else first.setdefault(value, length)))  # type: ignore[no-untyped-call]


# The operator.


def _call_of(text: str, arrays: Sequence[Tensor]) -> _Call:
    place, graph, shapes, numbers = serial.loads(text)
    graph = resized(graph, shapes, tuple(concrete(x.shape) for x in arrays))
    return _Call(library_on(torch.device(place)), _in_fixed_orders(graph), numbers)


@lru_cache(maxsize=512)
def _in_fixed_orders(graph: Graph) -> Graph:
    """The strides of the outputs must be known without compiling."""
    orders = [
        order or c_order(y.shape) for y, order in zip(graph.outputs, graph.orders, strict=True)
    ]
    return Graph(graph.outputs, graph.targets, tuple(orders))


@torch.library.custom_op(
    "lanewise::run", mutates_args=(), schema="(str graph, Tensor[] arrays) -> Tensor[]"
)
def _operator(graph: str, arrays: list[Tensor]) -> list[Tensor]:
    return _launched(_call_of(graph, arrays), arrays)


@_operator.register_fake
def _allocated(text: str, arrays: list[Tensor]) -> list[Tensor]:
    library, graph, _ = _call_of(text, arrays)
    symbols = {n: s for x in arrays for n, s in zip(concrete(x.shape), x.shape, strict=True)}

    def empty(y: Term, order: Any) -> Tensor:
        shape = [symbols.get(length, length) for length in y.shape]
        return torch.empty_permuted(shape, order[::-1], dtype=DTYPES[y.type], device=library.place)

    return list(map(empty, graph.outputs, graph.orders))


def _remember(ctx: Any, call: _Call, arrays: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
    ctx.call = call
    ctx.save_for_backward(*arrays)
    pairs = zip(outputs, call.graph.outputs, strict=True)
    ctx.mark_non_differentiable(*(y for y, term in pairs if not history.reach(term)))


def _set_up_operator(ctx: Any, inputs: Any, output: list[Tensor]) -> None:
    text, arrays = inputs
    _remember(ctx, _call_of(text, arrays), arrays, output)
    ctx.wanted = [x.requires_grad for x in arrays]


_operator.register_autograd(
    lambda ctx, dys: (None, _backward(ctx.call, ctx.saved_tensors, ctx.wanted, dys)),
    setup_context=_set_up_operator,
)


# Derivatives.


def _derived(call: _Call, build: Any, arrays: Sequence[Any]) -> Sequence[Tensor]:
    """Run the terms that `build` gives, in the context that knows whether it read a shape."""

    def build_and_run() -> Sequence[Tensor]:
        return autograd.Derived(call.library, build(), len(arrays))(call.numbers, list(arrays))

    return gradients.built(call.library.promotion, build_and_run)  # type: ignore[no-any-return]


def _arrays_of(graph: Graph) -> dict[int, Term]:
    return {term.detail: term for term in graph.terms if type(term) is Input}


def _backward(call: _Call, arrays: Any, wanted: Sequence[bool], dys: Any) -> list[Any]:
    given = [(n, y) for n, y in enumerate(call.graph.outputs) if dys[n] is not None]
    seeds = [(y, gradients.leaf(y, len(arrays) + n)) for n, y in given]
    positions = sorted({i for y, _ in seeds for i in history.reach(y) if wanted[i]})
    sources = [_arrays_of(call.graph)[i] for i in positions]
    found = _derived(call, lambda: gradients.pulled_back(seeds, sources), [*arrays, *dys])
    by_position = dict(zip(positions, found, strict=True))
    return [by_position.get(i) for i in range(len(arrays))]


def _tangents(call: _Call, arrays: Any, tangents: Any) -> tuple[Any, ...]:
    """A gradient is linear in dy, so its own gradient by dy pushes tangents forward."""
    outputs = call.graph.outputs
    numbers = [n for n, y in enumerate(outputs) if history.reach(y)]
    sources = {
        i: x
        for i, x in _arrays_of(call.graph).items()
        if x.type.is_float and tangents[i] is not None
    }

    def build() -> list[Term]:
        ys = [outputs[n] for n in numbers]
        dys: list[Term] = [Variable((_ones(y),), y.type, y.shape, n) for n, y in enumerate(ys)]
        dxs = gradients.pulled_back(list(zip(ys, dys, strict=True)), list(sources.values()))
        seeds = [gradients.leaf(x, len(arrays) + i) for i, x in sources.items()]
        return gradients.pulled_back(list(zip(dxs, seeds, strict=True)), dys)

    found = dict(zip(numbers, _derived(call, build, [*arrays, *tangents]), strict=True))
    return tuple(found.get(n) for n in range(len(outputs)))


def _ones(like: Term) -> Term:
    return broadcast(literal(1, like.type), like.shape)


class _Transformed(torch.autograd.Function):
    @staticmethod
    def forward(given: _Opaque, *arrays: Tensor) -> tuple[Tensor, ...]:
        return tuple(_dispatched(given.call, arrays))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        given, *arrays = inputs
        _remember(ctx, given.call, arrays, output)
        ctx.save_for_forward(*arrays)

    @staticmethod
    def backward(ctx: Any, *dys: Any) -> Any:
        return None, *_backward(ctx.call, ctx.saved_tensors, ctx.needs_input_grad[1:], dys)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        return _tangents(ctx.call, ctx.saved_tensors, tangents[1:])

    @staticmethod
    def vmap(info: Any, in_dims: Any, given: _Opaque, *arrays: Tensor) -> Any:
        library, graph, numbers = given.call
        axes = {i: axis for i, axis in enumerate(in_dims[1:]) if axis is not None}
        stacked = [x.movedim(axes[i], 0) if i in axes else x for i, x in enumerate(arrays)]

        def build_and_run() -> Sequence[Tensor]:
            CURRENT.get().has_read_shape = True
            return run(library, batched(graph, axes, int(info.batch_size)), numbers, stacked)

        return tuple(gradients.built(library.promotion, build_and_run)), 0
