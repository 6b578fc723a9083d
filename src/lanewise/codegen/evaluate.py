"""Emitting a graph of primitives on several vectors at once."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Collection, Iterable, Mapping, MutableMapping, Sequence

from lanewise.codegen.builder import Function, Register
from lanewise.codegen.instructions.portable import Target
from lanewise.codegen.vectors import from_bits
from lanewise.ir.node import Node, common_arguments, postorder
from lanewise.types.element import BOOL

Copies = list[Register]
"""One node's value in each of the vectors that are computed side by side."""


class Evaluator:
    """Emits nodes for `copies` vectors of `lanes` lanes, instruction by instruction in turn.

    `known` has the leaves and whatever was computed outside the loop; a single register there
    serves every copy. Lanes outside `active`, if it is given, never ask for a rare path.
    """

    def __init__(
        self,
        function: Function,
        target: Target,
        lanes: int,
        copies: int,
        known: Mapping[Node, Copies],
        active: Register | None = None,
    ) -> None:
        self._function, self._target = function, target
        self._lanes, self._copies, self._active = lanes, copies, active
        self._known = {node: value * (copies // len(value)) for node, value in known.items()}

    def __call__(self, roots: Sequence[Node]) -> list[Copies]:
        self._emit(roots, self._known)
        return [self._known[root] for root in roots]

    def _emit(self, roots: Iterable[Node], scope: MutableMapping[Node, Copies]) -> None:
        for node in postorder(roots, lambda n: () if n in scope else _needed_first(n)):
            if node in scope:
                continue
            if node.primitive == "constant":
                constant = from_bits(self._function, node.type, self._lanes, node.attribute)
                scope[node] = [constant] * self._copies
            elif node.primitive == "rare":
                scope[node] = self._rare(node, scope)
            elif node.primitive == "shortcut":
                scope[node] = self._shortcut(node, scope)
            else:
                scope[node] = self._instructions(node, scope)

    def _instructions(self, node: Node, scope: Mapping[Node, Copies]) -> Copies:
        per_copy = zip(*(scope[arg] for arg in node.args), strict=True)
        return [self._target.emit(node, args) for args in per_copy]

    def _shortcut(self, node: Node, scope: MutableMapping[Node, Copies]) -> Copies:
        """A branch on a condition that is the same in every lane."""
        function = self._function
        condition, quick, general = node.args
        zero = from_bits(function, node.type, self._lanes, 0)
        results = [function.variable(zero) for _ in range(self._copies)]
        for holds in function.either(self._target.any_lane(scope[condition][0])):
            side, inner = quick if holds else general, ChainMap({}, scope)
            self._emit([side], inner)
            for result, register in zip(results, inner[side], strict=True):
                result.value = register
        return [result.value for result in results]

    def _rare(self, node: Node, scope: MutableMapping[Node, Copies]) -> Copies:
        function = self._function
        condition, slow, common = node.args
        results = [function.variable(register) for register in scope[common]]
        with function.when(self._any_lane(condition, scope), unlikely=True):
            inner = self._with_cheap_nodes_redone([condition, slow], scope)
            self._emit([slow], inner)
            for result, *sides in zip(results, inner[condition], inner[slow], strict=True):
                result.value = sides[0].select(sides[1], result.value)
        return [result.value for result in results]

    def _any_lane(self, condition: Node, scope: Mapping[Node, Copies]) -> Register:
        def alternatives(node: Node) -> tuple[Node, ...]:
            is_split = node.primitive == "or" and all(arg in scope for arg in node.args)
            return node.args if is_split else ()

        causes = [node for node in postorder([condition], alternatives) if not alternatives(node)]
        per_copy = zip(*(scope[node] for node in causes), strict=True)
        needed = self._target.either(per_copy)
        return self._target.any_lane(needed & self._active if self._active else needed)

    def _with_cheap_nodes_redone(
        self, roots: Sequence[Node], scope: MutableMapping[Node, Copies]
    ) -> MutableMapping[Node, Copies]:
        """A scope for a rare path. Keeping more values alive for it would slow the common one."""

        def is_redone(node: Node) -> bool:
            cheap = node.primitive == "abs" or (node.type is BOOL and node.primitive != "rare")
            return cheap and bool(node.args) and all(arg in scope for arg in node.args)

        inner = ChainMap({}, scope)
        for node in postorder(roots, lambda n: n.args if n not in scope or is_redone(n) else ()):
            if node in scope and is_redone(node):
                inner[node] = self._instructions(node, inner)
            elif node in scope and node.primitive != "constant":
                inner[node] = list(map(self._target.opaque, scope[node]))
        return inner


def _needed_first(node: Node) -> Sequence[Node]:
    """What is emitted before `node`. Before a shortcut, that is the work common to its sides."""
    if node.primitive != "shortcut":
        return common_arguments(node)
    condition, quick, general = node.args
    shared = set(postorder([general], common_arguments))
    return [condition, *(n for n in postorder([quick], common_arguments) if n in shared)]


def steady_nodes(roots: Sequence[Node], fixed: Collection[Node]) -> set[Node]:
    """The nodes that depend on constants and the `fixed` leaves alone."""
    steady = set(fixed)
    for node in postorder(roots):
        if node.primitive == "constant" or (node.args and steady.issuperset(node.args)):
            steady.add(node)
    return steady


def invariants(roots: Sequence[Node], fixed: Collection[Node]) -> list[Node]:
    """The largest parts of `roots` that depend on constants and the `fixed` leaves alone."""
    steady = steady_nodes(roots, fixed)
    quick = [node.args[1] for node in postorder(roots) if node.primitive == "shortcut"]
    reached = postorder([*roots, *quick], lambda n: () if n in steady else common_arguments(n))
    return [node for node in reached if node in steady and node.args]


def leaves(roots: Sequence[Node], primitive: str) -> list[Node]:
    """The "argument" or "scalar" nodes that `roots` use."""
    return [node for node in postorder(roots) if node.primitive == primitive]
