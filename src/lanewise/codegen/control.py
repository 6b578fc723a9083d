"""Questions about branches and loops that are answered before they are emitted."""

from __future__ import annotations

from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from functools import lru_cache

from lanewise.ir.control import Body, siblings, sides
from lanewise.ir.node import Node, common_arguments, postorder

CONTROL = ("rare", "shortcut", "branch", "loop")

_INSTRUCTIONS = {
    "constant": 0,
    "view": 0,
    "divide": 8,
    "sqrt": 8,
    "fetch": 8,
    "gather": 8,
    "lookup": 4,
}
_WORTH_SKIPPING = 20

Place = tuple[Node, ...] | None
"""Within the branch that has these arguments, or outside any."""


def needed_nodes(roots: Sequence[Node]) -> set[Node]:
    """What `roots` depend on. A result of a branch or loop may not need all of its arguments."""

    def needs(node: Node) -> Sequence[Node]:
        if node.primitive == "branch":
            return [node.args[0], *(side[node.attribute] for side in sides(node))]
        if node.primitive == "loop":
            body, position = node.attribute
            return [node.args[i] for i in sorted(live_positions(body, [position]))]
        return node.args

    return set(postorder(roots, needs))


def live_positions(body: Body, results: Iterable[int]) -> set[int]:
    """The arguments that a loop needs for its condition, and for the last values of `results`."""
    by_condition, *by_updates = _positions_read(body)
    live, pending = set(), {*by_condition, *results}
    while pending:
        live.add(position := pending.pop())
        pending |= by_updates[position] - live if position < len(by_updates) else set()
    return live


@lru_cache(maxsize=128)
def _positions_read(body: Body) -> list[set[int]]:
    """Cached, or the time would grow exponentially with how deeply loops nest."""
    return [
        {node.attribute for node in needed_nodes([root]) if node.primitive == "parameter"}
        for root in body.roots
    ]


def counters(updates: Mapping[Node, Node], start_alike: Collection[Node]) -> set[Node]:
    """The carried integers that are the same in every vector on every trip."""
    alike = {p for p in start_alike if not (p in updates and p.type.is_float)}
    sources = {
        parameter: {n for n in postorder([update]) if n.primitive in ("parameter", *CONTROL)}
        for parameter, update in updates.items()
    }
    while differing := {p for p in alike if not alike.issuperset(sources.get(p, ()))}:
        alike -= differing
    return alike & updates.keys()


def is_worth_skipping(roots: Sequence[Node], known: Container[Node]) -> bool:
    """Whether computing `roots` takes longer than asking if any lane needs them."""
    nodes = [n for n in postorder(roots, lambda n: () if n in known else n.args) if n not in known]
    if any(node.primitive == "loop" for node in nodes):
        return True
    return sum(_INSTRUCTIONS.get(node.primitive, 1) for node in nodes) > _WORTH_SKIPPING


def before_branch(branch: Node) -> tuple[Node, ...]:
    return branch.args[0], *sides(branch)[1]


def shared_with_branches(
    roots: Sequence[Node], needed: Container[Node], known: Container[Node]
) -> dict[Place, list[Node]]:
    """For each branch, what its side needs that is also needed outside it.

    That is computed before the branch, and only the rest within. In `branch(c, [y + 1], [0]) * y`,
    `y` comes before and the sum within. Each node hands its place down to its arguments, and one
    that is handed two places goes outside both.
    """
    first_met: dict[Node, Node] = {}

    def pending(nodes: Sequence[Node]) -> list[Node]:
        """Those still to compute, with one result standing for all of its siblings."""
        return [
            first_met.setdefault(siblings(n)[0], n) if n.primitive in ("branch", "loop") else n
            for n in nodes
            if n in needed and n not in known
        ]

    nodes = postorder(pending(roots), lambda node: pending(common_arguments(node)))
    if not any(node.primitive == "branch" for node in nodes):
        return {}
    places: dict[Node, set[Place]] = {node: set() for node in nodes}
    for root in pending(roots):
        places[root].add(None)
    shared: dict[Place, list[Node]] = {}
    for node in reversed(nodes):
        if len(places[node]) > 1:
            for branch in filter(None, places[node]):
                shared.setdefault(branch, []).insert(0, node)
            places[node] = {None}
        args = common_arguments(node)
        if node.primitive == "branch" and None in places[node]:
            for arg in pending(sides(node)[0]):
                places[arg].add(node.args)
            args = before_branch(node)
        for arg in pending(args):
            places[arg] |= places[node]
    return shared
