"""Emitting a graph of primitives on several vectors at once."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Collection, Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager
from functools import reduce

from lanewise.codegen.builder import Function, Register
from lanewise.codegen.instructions.portable import Target
from lanewise.codegen.vectors import from_bits, lane_of, lanes_of, vector
from lanewise.ir.control import Body, parameters, siblings, sides
from lanewise.ir.node import Node, common_arguments, postorder
from lanewise.types.element import BOOL

Copies = list[Register]
"""One node's value in each of the vectors that are computed side by side."""
Scope = MutableMapping[Node, Copies]

_CONTROL = ("rare", "shortcut", "branch", "loop")


class Evaluator:
    """Emits nodes for `copies` vectors of `lanes` lanes, instruction by instruction in turn.

    `known` has the leaves and whatever was computed outside the loop; a single register there
    serves every copy. Lanes outside the masks `active`, if they are given, never ask for a rare
    path, a branch or a trip of a loop.
    """

    def __init__(
        self,
        function: Function,
        target: Target,
        lanes: int,
        copies: int,
        known: Mapping[Node, Copies],
        active: Copies | None = None,
    ) -> None:
        self._function, self._target = function, target
        self._lanes, self._copies = lanes, copies
        self._active = active and active * (copies // len(active))
        self._known = {node: value * (copies // len(value)) for node, value in known.items()}
        self._used: set[Node] = set()

    def __call__(self, roots: Sequence[Node]) -> list[Copies]:
        self._used = set(postorder(roots))
        self._emit(roots, self._known)
        return [self._known[root] for root in roots]

    def _emit(self, roots: Sequence[Node], scope: Scope) -> None:
        shared = _shared_with_branches(roots, scope)

        def needed_first(node: Node) -> Sequence[Node]:
            if node in scope:
                return ()
            if node.primitive == "branch":
                return [*_outside_branch(node), *shared.get(node.args, ())]
            return _needed_first(node)

        for node in postorder(roots, needed_first):
            if node in scope:
                continue
            if node.primitive == "constant":
                constant = from_bits(self._function, node.type, self._lanes, node.attribute)
                scope[node] = [constant] * self._copies
            elif node.primitive == "rare":
                (scope[node],) = self._branch(node, scope)
            elif node.primitive == "branch":
                scope.update(zip(siblings(node), self._branch(node, scope), strict=True))
            elif node.primitive == "shortcut":
                scope[node] = self._shortcut(node, scope)
            elif node.primitive == "loop":
                scope.update(self._loop(node, scope))
            else:
                scope[node] = self._instructions(node, scope)

    def _instructions(self, node: Node, scope: Mapping[Node, Copies]) -> Copies:
        per_copy = list(zip(*(scope[arg] for arg in node.args), strict=True))
        distinct = {args: self._target.emit(node, args) for args in dict.fromkeys(per_copy)}
        return [distinct[args] for args in per_copy]

    def _shortcut(self, node: Node, scope: Scope) -> Copies:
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

    def _branch(self, node: Node, scope: Scope) -> list[Copies]:
        """The results of a `branch`, or the one of a `rare`."""
        condition, (if_true, if_false) = node.args[0], sides(node)
        is_rare = node.primitive == "rare"
        results = [Variables(self._target, scope[side]) for side in if_false]
        with self._function.when(self._any_lane(condition, scope), unlikely=is_rare):
            inner = self._with_cheap_nodes_redone([condition, *if_true], scope, is_rare)
            with self._only_for(inner[condition]):
                self._emit(if_true, inner)
            for result, side in zip(results, if_true, strict=True):
                result.assign_where(inner[condition], inner[side])
        return [result.value for result in results]

    @contextmanager
    def _only_for(self, masks: Copies) -> Iterator[None]:
        before = self._active
        self._active = _both(masks, before) if before else masks
        yield
        self._active = before

    def _any_lane(self, condition: Node, scope: Mapping[Node, Copies]) -> Register:
        def alternatives(node: Node) -> tuple[Node, ...]:
            is_split = node.primitive == "or" and all(arg in scope for arg in node.args)
            return node.args if is_split else ()

        if self._active:
            return self._any_of(_both(scope[condition], self._active))
        causes = [node for node in postorder([condition], alternatives) if not alternatives(node)]
        per_copy = zip(*(scope[node] for node in causes), strict=True)
        return self._target.any_lane(self._target.either(per_copy))

    def _any_of(self, masks: Copies) -> Register:
        return self._target.any_lane(reduce(Register.__or__, masks))

    def _with_cheap_nodes_redone(self, roots: Sequence[Node], scope: Scope, hides: bool) -> Scope:
        """A scope for a side. Keeping more values alive for it would slow the path around it."""

        def is_redone(node: Node) -> bool:
            cheap = node.primitive == "abs" or node.type is BOOL
            is_plain = bool(node.args) and node.primitive not in _CONTROL
            return cheap and is_plain and all(arg in scope for arg in node.args)

        inner = ChainMap({}, scope)
        for node in postorder(roots, lambda n: n.args if n not in scope or is_redone(n) else ()):
            if node in scope and is_redone(node):
                inner[node] = self._instructions(node, inner)
            elif hides and node in scope and node.primitive != "constant":
                inner[node] = list(map(self._target.opaque, scope[node]))
        return inner

    def _loop(self, node: Node, scope: Scope) -> dict[Node, Copies]:
        """The results of a loop that are used."""
        function, target, body = self._function, self._target, node.attribute[0]
        inputs = dict(zip(parameters(node.args), (scope[arg] for arg in node.args), strict=True))
        updates = dict(zip(inputs, body.updates, strict=False))
        used = {p: r for p, r in zip(updates, siblings(node), strict=True) if r in self._used}
        live = _live(body, updates, used)
        alike = _alike_in_every_copy(updates, inputs)

        # A counter runs on in one register. Floats are frozen even if nothing reads them
        # afterwards, since they might run on into the subnormals, where some CPUs crawl.
        running = {p: Variables(target, inputs[p][:1]) for p in live if p in alike}
        running |= {
            p: Variables(target, inputs[p])
            for p in live
            if p not in alike and p not in used and not p.type.is_float
        }
        frozen = {p: Variables(target, inputs[p]) for p in live if p in used or p not in running}
        every_lane = [from_bits(function, BOOL, self._lanes, 1)] * self._copies
        active = Variables(target, self._active or every_lane)

        with function.loop() as loop:
            state = {p: variables.value for p, variables in (frozen | running).items()}
            trip = Evaluator(
                function, target, self._lanes, self._copies, inputs | state, active.value
            )
            trip._used = set(postorder(body.roots))
            trip._emit([body.condition], trip._known)
            active.value = _both(trip._known[body.condition], active.value)
            loop.continue_if(self._any_of(active.value))
            trip._active = active.value
            trip._emit([updates[p] for p in live], trip._known)
            for p, variables in frozen.items():
                variables.assign_where(active.value, trip._known[updates[p]])
            for p, variables in running.items():
                variables.value = trip._known[updates[p]]
        return {result: frozen[p].value for p, result in used.items()}


class Variables:
    """A variable for each copy. Masks are kept as wide as comparisons make them, which LLVM
    would otherwise pack and unpack wherever two paths meet."""

    def __init__(self, target: Target, initial: Copies) -> None:
        first = initial[0]
        self._is_widened = lane_of(first) == "i1" and not target.has_mask_registers
        bits = max(8 * target.register_bytes // lanes_of(first), 8)
        self._kind = vector(lanes_of(first), f"i{bits}") if self._is_widened else first.type
        self._each = [first.function.variable(x.cast("sext", self._kind)) for x in initial]

    @property
    def value(self) -> Copies:
        return [each.value < 0 if self._is_widened else each.value for each in self._each]

    @value.setter
    def value(self, value: Copies) -> None:
        for each, x in zip(self._each, value, strict=False):
            each.value = x.cast("sext", self._kind)

    def assign_where(self, masks: Copies, value: Copies) -> None:
        self.value = list(map(Register.select, masks, value, self.value))


def _both(a: Copies, b: Copies) -> Copies:
    return list(map(Register.__and__, a, b))


def _live(body: Body, updates: Mapping[Node, Node], used: Collection[Node]) -> list[Node]:
    """The carried values that the condition or a result that is `used` depends on."""
    needed = postorder([body.condition, *used], lambda n: [updates[n]] if n in updates else n.args)
    return [parameter for parameter in updates if parameter in set(needed)]


def _alike_in_every_copy(updates: Mapping[Node, Node], inputs: Mapping[Node, Copies]) -> set[Node]:
    """The parameters that start alike in every copy, and are updated from such alone."""
    alike = {parameter for parameter, copies in inputs.items() if len(set(copies)) == 1}
    alike -= {parameter for parameter in updates if parameter.type.is_float}
    sources = {
        parameter: {n for n in postorder([update]) if n.primitive in ("parameter", *_CONTROL)}
        for parameter, update in updates.items()
    }
    while differing := {p for p in alike if not alike.issuperset(sources.get(p, ()))}:
        alike -= differing
    return alike


def _outside_branch(branch: Node) -> tuple[Node, ...]:
    return branch.args[0], *sides(branch)[1]


def _shared_with_branches(
    roots: Sequence[Node], known: Mapping[Node, Copies]
) -> dict[tuple[Node, ...], list[Node]]:
    """For each branch, by its arguments, what it needs that is also needed outside it.

    That is computed before the branch, and only the rest in it. In `branch(c, [y + 1], [0]) * y`,
    `y` comes before and the sum within. Users hand each node their own place, from the roots down.
    """
    first_met: dict[Node, Node] = {}

    def pending(nodes: Sequence[Node]) -> list[Node]:
        """Those of `nodes` that are not known, with one result standing for all its siblings."""
        return [
            first_met.setdefault(siblings(n)[0], n) if n.primitive in ("branch", "loop") else n
            for n in nodes
            if n not in known
        ]

    nodes = postorder(pending(roots), lambda node: pending(common_arguments(node)))
    if not any(node.primitive == "branch" for node in nodes):
        return {}
    places: dict[Node, set[tuple[Node, ...] | None]] = {node: set() for node in nodes}
    for root in pending(roots):
        places[root].add(None)
    shared: dict[tuple[Node, ...], list[Node]] = {}
    for node in reversed(nodes):
        if len(places[node]) > 1:
            for branch in filter(None, places[node]):
                shared.setdefault(branch, []).insert(0, node)
            places[node] = {None}
        if node.primitive == "branch" and None in places[node]:
            for arg in pending(sides(node)[0]):
                places[arg].add(node.args)
            args = _outside_branch(node)
        else:
            args = common_arguments(node)
        for arg in pending(args):
            places[arg] |= places[node]
    return shared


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
