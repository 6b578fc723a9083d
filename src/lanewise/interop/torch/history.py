"""Which terms autograd would track.

Under `no_grad` a body's terms are cut off with `stop_gradient`. So the terms alone say what is
tracked, whichever mode is on when their segment comes to run.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

from torch import Tensor

from lanewise.graph.graph import Graph
from lanewise.graph.terms import Apply, Input, Term, Variable
from lanewise.interop.torch.memory import is_virtual
from lanewise.interop.torch.state import is_forward_mode
from lanewise.ir.node import postorder
from lanewise.ops.gradients import stop_gradient, straight_through
from lanewise.trace.stand_in import Move, StandIn

_IS_TRACKED: WeakKeyDictionary[Term, bool] = WeakKeyDictionary()


def cut_off(term: Term) -> Term:
    return Apply((term,), term.type, term.shape, (stop_gradient.operation, ()))


def with_history_of(old: Term, new: Term) -> Term:
    return Apply((new, old), new.type, new.shape, (straight_through.operation, ()))


def _is(term: Term, function: Any) -> bool:
    return type(term) is Apply and term.operation is function.operation


def _gradient_receivers(term: Term) -> Sequence[Term]:
    if _is(term, stop_gradient) or not term.type.is_float:
        return ()
    return term.args[1:] if _is(term, straight_through) else term.args


def _may_be_tracked(array: Any) -> bool:
    """Under a transform, `requires_grad` tells of one level alone."""
    if not isinstance(array, Tensor):
        return False
    return array.requires_grad or is_virtual(array) or is_forward_mode()


def is_tracked(term: Term) -> bool:
    """Whether a term of a trace may require a gradient."""
    known = _IS_TRACKED
    for each in postorder([term], lambda t: () if t in known else _gradient_receivers(t)):
        if type(each) is Input:
            known[each] = each.type.is_float and _may_be_tracked(each.detail.value)
        elif each not in known:
            below = map(known.__getitem__, _gradient_receivers(each))
            known[each] = type(each) is Variable or any(below)
    return known[term]


def reach(output: Term) -> frozenset[int]:
    """The positions of the arrays that autograd would find behind an output of a graph."""
    behind = postorder([output], _gradient_receivers)
    return frozenset(t.detail for t in behind if type(t) is Input and t.type.is_float)


def is_trained(tensor: Tensor) -> bool:
    """Whether it is a leaf that requires grad, or a view of one. Its history cannot change."""
    return tensor.requires_grad and (tensor if tensor._base is None else tensor._base).is_leaf


def keeps_history(output: Term, position: int) -> bool:
    """Whether an array was only updated under `no_grad`."""
    while _is(output, straight_through):
        output = output.args[1]
    return type(output) is Input and output.detail == position


@lru_cache(maxsize=512)
def without_history(graph: Graph) -> Graph:
    """The same values, with nothing between an update and its target."""

    def rule(term: Term, args: tuple[Term, ...]) -> Term:
        is_mark = _is(term, stop_gradient) or _is(term, straight_through)
        is_same = is_mark and (args[0].type, args[0].shape) == (term.type, term.shape)
        return args[0] if is_same else term.with_args(args)

    return graph.rewritten(rule)


class Detachment(Move):
    """The view that `detach` gives."""

    def read(self, term: Term) -> Term:
        return cut_off(term) if term.type.is_float else term


def is_detached(x: StandIn) -> bool:
    return Detachment in map(type, x.moves)
