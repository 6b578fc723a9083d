"""The gradient of a graph, as more graphs, and what a node of autograd must save for them.

For `y = relu(x * w)` the gradient reads x and w. For `y = exp(x)` it can do with y alone, so
y is saved and x may be freed or overwritten. A reduction's result is saved too, if that spares a
pass over a large array: it becomes one more output of the forward graph.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from lanewise.graph.context import CURRENT, Context
from lanewise.graph.expr import Expr
from lanewise.graph.graph import Graph, rewritten
from lanewise.graph.operation import NoDerivative
from lanewise.graph.terms import Apply, Call, CallInfo, Input, Reduce, Term, literal
from lanewise.ir.node import postorder
from lanewise.ops import movement
from lanewise.ops.gradients import gradients
from lanewise.runtime.native import default_float_mode
from lanewise.trace.errors import TraceError
from lanewise.types.element import ElementType
from lanewise.types.promotion import Promotion

_LEAST_SHRINKING = 8
_WORTH_SAVING = 1 << 14
"""Elements under a reduction. With fewer, computing it again is quicker than a tensor more."""


def _gathered(dy: Expr, wanted: Sequence[bool], index: Expr, values: Expr) -> list[Expr | None]:
    return [None, movement.gather(dy, [index])]


_SCATTER = CallInfo("scatter", _gathered)
"""`Context.scatter_add`, which PyTorch computes between two graphs."""


class _Builder(Context):
    """A derivative rule has only literal numbers, and asks for no values."""

    def __init__(self, promotion: Promotion) -> None:
        self.promotion = promotion

    def number(self, number: Any, element: ElementType) -> Term:
        return literal(number, element)

    def array(self, value: Any) -> Term:
        raise TypeError(f"a derivative rule got a {type(value).__name__}")

    def holds(self, condition: Term) -> bool:
        raise TypeError("a derivative rule asked for a value")

    def require(self, holds: Term | bool, value: Any, complaint: Callable[[str], str]) -> None:
        """The forward pass has checked."""

    def scatter_add(self, size: int, index: Term, values: Term) -> Term:
        self.has_read_shape = True
        return Call((index, values), values.type, (size,), _SCATTER)


def built(promotion: Promotion, build: Callable[[], Any]) -> Any:
    """Build terms outside any trace."""
    token = CURRENT.set(_Builder(promotion))
    try:
        with default_float_mode():
            return build()
    finally:
        CURRENT.reset(token)


def leaf(like: Term, position: int) -> Term:
    return Input((), like.type, like.shape, position)


def pulled_back(seeds: Sequence[tuple[Term, Term]], sources: Sequence[Term]) -> list[Term]:
    try:
        return [each.term for each in gradients([(y, Expr(dy)) for y, dy in seeds], sources)]
    except NoDerivative as error:
        raise TraceError(f"cannot differentiate {error}") from None


def replaced(roots: Sequence[Term], new: Mapping[Term, Term]) -> list[Term]:
    terms = postorder(roots, lambda term: () if term in new else term.args)
    return list(rewritten(roots, terms, lambda term, args: new.get(term) or term.with_args(args)))


def positions_in(roots: Sequence[Term]) -> list[int]:
    return sorted({term.detail for term in postorder(roots) if type(term) is Input})


def reusable_results(outputs: Sequence[Term], count: int) -> dict[Term, Term]:
    """The terms that a gradient may read from the outputs, which follow `count` arrays.

    A 16-bit result is not among them, since it is rounded and the gradient must be rounded once.
    """
    found: dict[Term, Term] = {}
    for position, y in enumerate(outputs, count):
        if y.args and y.type.carrier is y.type:
            found[y] = leaf(y, position)
    return found


def with_signs_from(outputs: Sequence[Term], count: int, roots: Sequence[Term]) -> dict[Term, Term]:
    """`x > 0` is `relu(x) > 0`."""
    results = {y.args[0]: leaf(y, i) for i, y in enumerate(outputs, count) if y.name == "relu"}
    return {
        test: test.with_args((results[test.args[0]], test.args[1]))
        for test in (postorder(roots) if results else ())
        if type(test) is Apply and test.name == "greater" and test.args[0] in results
        if test.args[1] is literal(0, test.args[1].type)
        if test.args[0].type.carrier is test.args[0].type or type(test.args[0]) is Input
    }


def statistics(forward: Graph, gradient: Sequence[Term]) -> list[Term]:
    """The small terms that a gradient reads of those that follow a large reduction."""
    largest: dict[Term, int] = {}  # The most elements that were reduced on the way to each.
    for term in forward.terms:
        below = [largest.get(arg, 0) for arg in term.args]
        size = max([*below, term.args[0].size if type(term) is Reduce else 0])
        if size >= max(_WORTH_SAVING, _LEAST_SHRINKING * term.size):
            largest[term] = size
    own = {
        t for t in largest if t.type.carrier is t.type and t.name not in ("stop_gradient", "view")
    }
    met = postorder(gradient, lambda term: () if term in own else term.args)
    return [term for term in met if term in own and term not in forward.outputs]


class Stage(NamedTuple):
    """A graph over some of the arrays so far."""

    graph: Graph
    positions: list[int]
    scatter_size: int | None
    """If given, its two outputs are scattered into one more array."""


def staged(roots: Sequence[Term], count: int) -> list[Stage]:
    """Graphs that compute `roots` from `count` arrays. The last one gives them."""
    stages: list[Stage] = []
    while scatter := next((term for term in postorder(roots) if type(term) is Call), None):
        stages.append(_stage(scatter.args, scatter.size))
        roots = replaced(roots, {scatter: leaf(scatter, count + len(stages) - 1)})
    return [*stages, _stage(roots, None)]


def _stage(roots: Sequence[Term], scatter_size: int | None) -> Stage:
    positions = positions_in(roots)
    arrays = [term for term in postorder(roots) if type(term) is Input]
    numbered: dict[Term, Term] = {term: leaf(term, positions.index(term.detail)) for term in arrays}
    return Stage(Graph.of(replaced(roots, numbered)), positions, scatter_size)
