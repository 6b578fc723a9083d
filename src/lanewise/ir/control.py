"""Control flow for each lane: branches that are skipped, and loops.

Both have several results. Each result is a node of its own, and the results of one branch or
loop (its `siblings`) have the same arguments, so no pass needs to know about tuples.

A loop's body is a closed graph, kept in the node's attribute. It reads nothing but its
"parameter" leaves: first the carried values, then whatever it uses from outside. So

    while_loop(lambda y: y < exp(x), lambda y: [y * 2], [start])

is `loop(start, exp(x))`, with the condition `p0 < p1` and the update `p0 * 2`. What does not
change has thereby left the loop, and a pass that walks arguments can treat it as any primitive.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from lanewise.ir.node import Node, common_arguments, constant_node, postorder
from lanewise.ir.value import Operand, Value, same_type
from lanewise.types.element import BOOL, ElementType

_LIKELY_TRIPS = 32


class Body(NamedTuple):
    """One trip of a loop, in terms of its `parameters`."""

    condition: Node
    updates: tuple[Node, ...]
    is_unbounded: bool

    @property
    def roots(self) -> tuple[Node, ...]:
        return (self.condition, *self.updates)


def branch(
    condition: Value, if_true: Sequence[Operand], if_false: Sequence[Operand]
) -> tuple[Value, ...]:
    """A `select` for each pair. What only `if_true` needs is skipped when no lane needs it."""
    pairs = [same_type(*pair) for pair in zip(if_true, if_false, strict=True)]
    if condition.node.primitive == "constant":
        return tuple(Value(a if condition.node.attribute else b) for a, b in pairs)
    differing = list(dict.fromkeys((a, b) for a, b in pairs if a is not b))
    args = (condition.node, *(a for a, _ in differing), *(b for _, b in differing))
    return tuple(
        Value(a if a is b else Node("branch", args, a.type, differing.index((a, b))))
        for a, b in pairs
    )


def unspecified(element: ElementType) -> Value:
    """Some value, for lanes that never read it. As the `if_false` of a branch it is free."""
    return Value(Node("unspecified", (constant_node(0, element),), element))


def piecewise(*pieces: tuple[Value, Operand], otherwise: Operand) -> Value:
    """The value of the first `(condition, value)` that holds. Sides no lane needs are skipped.

    Work that two sides share is done once, whether or not a lane needs it.
    """
    *sides, last = map(Value, same_type(*(value for _, value in pieces), otherwise))
    taken, choices = None, []
    for (condition, _), side in zip(pieces, sides, strict=True):
        choices.append((condition if taken is None else condition & ~taken, side))
        taken = condition if taken is None else taken | condition
    if taken is not None and last.node.args:
        choices, last = [*choices, (~taken, last)], unspecified(last.type)
    for condition, side in choices:
        (last,) = branch(condition, [side], [last])
    return last


def while_loop(
    condition: Callable[..., Value],
    body: Callable[..., Sequence[Operand]],
    state: Sequence[Value],
    *,
    is_unbounded: bool = False,
) -> tuple[Value, ...]:
    """`while condition(*state): state = body(*state)` in each lane. Gives the last state.

    A vector goes on until its last lane has finished. Lanes past the end of an array start
    finished, and so do those that do not take the `branch` that the loop is in. That is only for
    speed: a loop may be moved out of a branch, so its own condition must end it in every lane.

    An unbounded loop may take any number of trips. It can be interrupted, and a tile does not wait
    long for its slowest lanes.
    """
    carried = [Value(Node("carried", (), value.type, object())) for value in state]
    goes_on = condition(*carried)
    if goes_on.type is not BOOL:
        raise TypeError(f"a loop's condition must be a bool, not {goes_on.type}")
    updates = [same_type(*pair)[1] for pair in zip(carried, body(*carried), strict=True)]
    roots, own = [goes_on.node, *updates], [value.node for value in carried]

    captured = _captured(roots, own)
    args = (*(value.node for value in state), *captured)
    closed = dict(zip((*own, *captured), parameters(args), strict=True))
    for node in postorder(roots, lambda n: () if n in closed else n.args):
        if node not in closed:
            inner = tuple(closed[arg] for arg in node.args)
            closed[node] = Node(node.primitive, inner, node.type, node.attribute)
    trip = Body(closed[goes_on.node], tuple(closed[update] for update in updates), is_unbounded)
    return tuple(Value(Node("loop", args, node.type, (trip, i))) for i, node in enumerate(own))


def _captured(roots: Sequence[Node], carried: Sequence[Node]) -> list[Node]:
    """The largest parts of a body that never change. What only a rare path needs stays in it."""
    changing = set(carried)
    nodes = postorder(roots)
    for node in nodes:
        if not changing.isdisjoint(node.args):
            changing.add(node)
    outside = {node for node in nodes if not node.args or node.primitive == "loop"}
    outside.update(n for n in postorder(roots, common_arguments) if n.primitive != "unspecified")
    outside -= changing
    reached = postorder(roots, lambda node: () if node in outside else node.args)
    return [node for node in reached if node in outside and node.primitive != "constant"]


def parameters(args: Sequence[Node]) -> list[Node]:
    """The leaves by which a loop's body knows the loop's arguments."""
    return [Node("parameter", (), arg.type, i) for i, arg in enumerate(args)]


def sides(branch: Node) -> tuple[tuple[Node, ...], tuple[Node, ...]]:
    """A branch's results where its condition holds, and elsewhere."""
    middle = len(branch.args) // 2 + 1
    return branch.args[1:middle], branch.args[middle:]


def siblings(node: Node) -> list[Node]:
    """Every result of the branch or loop that `node` is a result of."""
    if node.primitive == "branch":
        return [Node("branch", node.args, side.type, i) for i, side in enumerate(sides(node)[0])]
    body, _ = node.attribute
    return [Node("loop", node.args, new.type, (body, i)) for i, new in enumerate(body.updates)]


def with_bodies(
    nodes: Sequence[Node], children: Callable[[Node], Sequence[Node]] = common_arguments
) -> list[Node]:
    """`nodes`, and after them what each loop among them computes in a trip: by default, usually."""
    bodies = dict.fromkeys(node.attribute[0] for node in nodes if node.primitive == "loop")
    trips = (with_bodies(postorder(body.roots, children), children) for body in bodies)
    return [*nodes, *(node for trip in trips for node in trip if node.args)]


def has_unbounded_loop(nodes: Sequence[Node]) -> bool:
    return any(node.primitive == "loop" and node.attribute[0].is_unbounded for node in nodes)


def likely_trips(nodes: Sequence[Node]) -> int:
    """A guess at how often `nodes` are run for an element, to tell whether threads will pay."""
    return _LIKELY_TRIPS if has_unbounded_loop(nodes) else 1


def has_loop(roots: Sequence[Node]) -> bool:
    return any(node.primitive == "loop" for node in postorder(roots))
