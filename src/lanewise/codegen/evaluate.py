"""Emitting a graph of primitives on several vectors at once."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager

from lanewise.codegen import control, interrupts
from lanewise.codegen.builder import Function, Register
from lanewise.codegen.copies import Copies as Copies
from lanewise.codegen.copies import Variables, any_lane, both, logic
from lanewise.codegen.instructions.portable import Target
from lanewise.codegen.stragglers import Stragglers
from lanewise.codegen.vectors import from_bits
from lanewise.ir.control import parameters, siblings, sides
from lanewise.ir.node import Node, common_arguments, postorder
from lanewise.types.element import BOOL

Scope = MutableMapping[Node, Copies]


class Evaluator:
    """Emits nodes for `copies` vectors of `lanes` lanes, instruction by instruction in turn.

    `known` has the leaves and whatever was computed outside the loop; a single register there
    serves every copy. Lanes outside the masks `active`, if they are given, never ask for a rare
    path, a branch or a trip of a loop. With `stragglers`, the outermost loops may give up on lanes.
    """

    def __init__(
        self,
        function: Function,
        target: Target,
        lanes: int,
        copies: int,
        known: Mapping[Node, Copies],
        active: Copies | None = None,
        stragglers: Stragglers | None = None,
    ) -> None:
        self._function, self._target = function, target
        self._lanes, self._copies = lanes, copies
        self._active = active and active * (copies // len(active))
        self._known = {node: value * (copies // len(value)) for node, value in known.items()}
        self._stragglers = stragglers
        self._needed: set[Node] = set()
        self._has_paths = False
        """Whether masks flow through branches or loops."""

    def __call__(self, roots: Sequence[Node]) -> list[Copies]:
        self._needed = control.needed_nodes(roots)
        self._has_paths = any(node.primitive in ("branch", "loop") for node in self._needed)
        self._emit(roots, self._known)
        return [self._known[root] for root in roots]

    def _emit(self, roots: Sequence[Node], scope: Scope) -> None:
        shared = control.shared_with_branches(roots, self._needed, scope)

        def needed_first(node: Node) -> Sequence[Node]:
            if node in scope:
                return ()
            if node.primitive != "branch":
                return [arg for arg in _needed_first(node) if arg in self._needed]
            before = (*control.before_branch(node), *shared.get(node.args, ()))
            return [arg for arg in before if arg in self._needed]

        for node in postorder(roots, needed_first):
            if node in scope:
                continue
            if node.primitive == "constant":
                constant = from_bits(self._function, node.type, self._lanes, node.attribute)
                scope[node] = [constant] * self._copies
            elif node.primitive == "unspecified":
                scope[node] = scope[node.args[0]]
            elif node.primitive in ("rare", "branch"):
                scope.update(self._branch(node, scope))
            elif node.primitive == "shortcut":
                scope[node] = self._shortcut(node, scope)
            elif node.primitive == "loop":
                scope.update(self._loop(node, scope))
            else:
                scope[node] = self._instructions(node, scope)

    def _instructions(self, node: Node, scope: Mapping[Node, Copies]) -> Copies:
        per_copy = list(zip(*(scope[arg] for arg in node.args), strict=True))
        distinct = {args: self._instruction(node, args) for args in dict.fromkeys(per_copy)}
        return [distinct[args] for args in per_copy]

    def _instruction(self, node: Node, args: Sequence[Register]) -> Register:
        if self._has_paths and node.type is BOOL and node.primitive in ("and", "or", "xor"):
            return logic(self._target, node.primitive, *args)
        return self._target.emit(node, args)

    def _shortcut(self, node: Node, scope: Scope) -> Copies:
        """A branch on a condition that is the same in every lane."""
        function = self._function
        condition, quick, general = node.args
        zero = from_bits(function, node.type, self._lanes, 0)
        results = [function.variable(zero) for _ in range(self._copies)]
        for holds in function.either(self._target.any_lane(scope[condition][0])):
            side, inner = quick if holds else general, dict(scope)
            self._emit([side], inner)
            for result, register in zip(results, inner[side], strict=True):
                result.value = register
        return [result.value for result in results]

    def _branch(self, node: Node, scope: Scope) -> dict[Node, Copies]:
        """The needed results of a `branch`, or the one of a `rare`."""
        is_rare, condition = node.primitive == "rare", node.args[0]
        rows = zip([node] if is_rare else siblings(node), *sides(node), strict=True)
        choices = {result: pair for result, *pair in rows if result in self._needed}
        lazy = [if_true for if_true, _ in choices.values()]

        def chosen(scope: Scope, if_true: Node, if_false: Node, others: Copies) -> Copies:
            if if_false.primitive == "unspecified":
                return scope[if_true]
            return list(map(Register.select, scope[condition], scope[if_true], others))

        if not (is_rare or control.is_worth_skipping(lazy, scope)):
            self._emit(lazy, scope)
            return {result: chosen(scope, a, b, scope[b]) for result, (a, b) in choices.items()}
        results = {result: Variables(self._target, scope[b]) for result, (_, b) in choices.items()}
        with self._function.when(self._any_lane(condition, scope), unlikely=is_rare):
            inner = self._with_cheap_nodes_redone([condition, *lazy], scope, is_rare)
            with self._only_for(inner[condition]):
                self._emit(lazy, inner)
            for result, (a, b) in choices.items():
                results[result].value = chosen(inner, a, b, results[result].value)
        return {result: variables.value for result, variables in results.items()}

    @contextmanager
    def _only_for(self, masks: Copies) -> Iterator[None]:
        before = self._active
        self._active = both(self._target, masks, before) if before else masks
        yield
        self._active = before

    def _any_lane(self, condition: Node, scope: Mapping[Node, Copies]) -> Register:
        def alternatives(node: Node) -> tuple[Node, ...]:
            is_split = node.primitive == "or" and all(arg in scope for arg in node.args)
            return node.args if is_split else ()

        if self._active:
            return any_lane(self._target, both(self._target, scope[condition], self._active))
        causes = [node for node in postorder([condition], alternatives) if not alternatives(node)]
        per_copy = zip(*(scope[node] for node in causes), strict=True)
        return self._target.any_lane(self._target.either(per_copy))

    def _with_cheap_nodes_redone(self, roots: Sequence[Node], scope: Scope, hides: bool) -> Scope:
        """A scope for a side. Keeping more values alive for it would slow the path around it."""

        def is_redone(node: Node) -> bool:
            cheap = node.primitive == "abs" or node.type is BOOL
            is_plain = bool(node.args) and node.primitive not in (*control.CONTROL, "unspecified")
            return cheap and is_plain and all(arg in scope for arg in node.args)

        inner = dict(scope)
        for node in postorder(roots, lambda n: n.args if n not in scope or is_redone(n) else ()):
            if node in scope and is_redone(node):
                inner[node] = self._instructions(node, inner)
            elif hides and node in scope and node.primitive != "constant":
                inner[node] = list(map(self._target.opaque, scope[node]))
        return inner

    def _loop(self, node: Node, scope: Scope) -> dict[Node, Copies]:
        """The needed results of a loop."""
        function, target, body = self._function, self._target, node.attribute[0]
        args = dict(zip(parameters(node.args), node.args, strict=True))
        results = {p: r for p, r in zip(args, siblings(node), strict=False) if r in self._needed}
        live = control.live_positions(body, [p.attribute for p in results])
        inputs = {p: scope[arg] for p, arg in args.items() if p.attribute in live}
        updates = {p: new for p, new in zip(args, body.updates, strict=False) if p in inputs}
        needed = control.needed_nodes([body.condition, *updates.values()])
        cost = len(needed) * self._copies

        # A loop that carries its own condition, as a `do ... while` does, keeps it in `active`.
        flag = body.condition if body.condition in updates else None
        every_lane = [from_bits(function, BOOL, self._lanes, 1)] * self._copies
        entering = self._active or every_lane
        active = Variables(target, both(target, entering, inputs[flag]) if flag else entering)
        watch = body.is_unbounded and self._stragglers and self._stragglers.watch(active, cost)

        # A finished lane need only keep its results, and a counter runs on in one register. Other
        # floats are frozen too: they might run on into the subnormals, where some CPUs crawl.
        counters = control.counters(updates, [p for p in inputs if len(set(inputs[p])) == 1])
        frozen = {
            p: Variables(target, inputs[p], is_cold=True)
            for p in updates
            if p in results or p.type.is_float
        }
        running = {
            p: Variables(target, inputs[p][:1] if p in counters else inputs[p])
            for p in updates
            if (p in counters or p not in frozen) and p is not flag
        }

        with function.loop() as loop:
            if body.is_unbounded and target.is_interruptible:
                interrupts.poll(function, cost)
            if watch:
                watch()
            state = inputs | {p: variables.value for p, variables in (frozen | running).items()}
            trip = Evaluator(function, target, self._lanes, self._copies, state, active.value)
            trip._needed, trip._has_paths = needed, True
            if flag:
                trip._known[flag] = active.value
            else:
                trip._emit([body.condition], trip._known)
                active.value = both(target, trip._known[body.condition], active.value)
            loop.continue_if(any_lane(target, active.value))
            trip._active = active.value
            trip._emit(list(updates.values()), trip._known)
            for p, variables in frozen.items():
                variables.assign_where(active.value, trip._known[updates[p]])
            for p, variables in running.items():
                variables.value = trip._known[updates[p]]
            if flag:
                active.value = both(target, active.value, trip._known[updates[flag]])
        return {result: frozen[p].value for p, result in results.items()}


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
