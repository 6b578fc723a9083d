"""What folding by rows and by columns share: strips, states, and finishing them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from lanewise.codegen.access import Access, Strip, first_lanes
from lanewise.codegen.builder import Function, Register, Variable
from lanewise.codegen.evaluate import Copies, Evaluator, invariants, leaves
from lanewise.codegen.instructions.x86 import Avx2
from lanewise.codegen.map_loop import load_scalars
from lanewise.codegen.nest import Nest
from lanewise.codegen.vectors import from_bits, lanes_of
from lanewise.ir.node import Node, postorder
from lanewise.passes.expand import expand
from lanewise.passes.program import fold_leaves
from lanewise.types.element import FLOAT64
from lanewise.types.encoding import encode

if TYPE_CHECKING:
    from lanewise.codegen.fold.loop import FoldLoop

Known = dict[Node, Copies]

_STATE_BYTES = 32 << 10
_ONE = Node("one", (), FLOAT64)


class Emitter:
    def __init__(self, loop: FoldLoop, function: Function) -> None:
        self.loop, self.function, self.fold, self.lanes = loop, function, loop.fold, loop.lanes
        self.table, addresses, self.scalars, _, _ = function.parameters
        self.nest = Nest(self.table.word(2), addresses, len(loop.across))
        self.steps, self.step_strides = self.nest.length(0), self.nest.strides(0)
        self.lane_strides = self.nest.strides(self.table[0])
        self.first_write = len(loop.across) - loop.has_flag - len(loop.values)

        self.state = fold_leaves("state", self.fold.identity)
        self.width = max(_STATE_BYTES // sum(node.type.itemsize for node in self.state) & -64, 64)
        self.stack = [
            Strip(loop.target, Access(node.type, "dense"), self._reserve(node), function.operand(0))
            for node in self.state
        ]

        # What is stored at every position, and the operands that it goes to.
        stored = loop.values if loop.scans else (loop.spilled,) if loop.spilled else ()
        first = self.first_write - bool(loop.spilled)
        self.stores = slice(first, first + len(stored))
        repeated = self.fold.elements + stored
        self.repeated = expand(repeated, loop.target.lacks)
        arguments = leaves(self.repeated, "argument")
        self.steady = [n for n in arguments if loop.along[n.attribute].pattern == "uniform"]
        self.moving = [n for n in arguments if n not in self.steady]
        self.constants = load_scalars(self.repeated, self.scalars, self.lanes)
        self.hoist(self.constants)

    def _reserve(self, part: Node) -> Register:
        return self.function.stack(f"[{self.width * part.type.itemsize} x i8]", 64)

    def emit(self) -> None:
        function, (*_, begin, end) = self.function, self.function.parameters
        columns, position = self.nest.length(self.table[0]), function.variable(begin)
        with function.loop() as strips:
            strips.continue_if(position.value < end)
            count = (columns - position.value % columns).min(end - position.value).min(self.width)
            starts = self.nest.locate(position.value, self.table[0])
            self.fold_strip(starts, count)
            if not self.loop.scans:
                self.finish(starts, count)
            position.value += count

    def fold_strip(self, starts: Sequence[Register], count: Register) -> None:
        """Leave on the stack the states of `count` outputs, whose operands are at `starts`."""
        raise NotImplementedError

    def finish(self, starts: Sequence[Register], count: Register) -> None:
        strips = self.strips(starts)
        lanes = self.loop.target.tile(postorder(self.loop.values))[0]
        for i, filled in self.vectors(count, lanes):
            known = self.inputs(self.loop.values, strips, i, lanes, filled)
            known |= bind(self.state, [part.load(i, lanes) for part in self.stack])
            results = self.evaluate(self.loop.values, known, lanes, count=filled)
            for strip, result in zip(strips[self.first_write :], results, strict=False):
                strip.store(i, result, filled)

    def strips(self, starts: Sequence[Register]) -> list[Strip]:
        operands = zip(self.loop.across, starts, self.lane_strides, strict=True)
        return [Strip(self.loop.target, *operand) for operand in operands]

    def strips_along(self, starts: Sequence[Register]) -> list[Strip]:
        """The operands with their lanes along the folded axis, where `strips` has them across."""
        operands = zip(self.loop.along, starts, self.step_strides, strict=True)
        return [Strip(self.loop.target, *operand) for operand in operands]

    def vectors(self, count: Register, lanes: int) -> Iterator[tuple[Register, Register | None]]:
        """Emits its body for the whole vectors among `count` lanes, and for a last partial one."""
        whole = count & -lanes
        with self.function.counting(0, whole, lanes) as i:
            yield i, None
        with self.function.when(whole < count):
            yield whole, count - whole

    def inputs(
        self,
        roots: Sequence[Node],
        strips: Sequence[Strip],
        i: Register,
        lanes: int,
        count: Register | None,
    ) -> Known:
        return load_scalars(roots, self.scalars, lanes) | {
            node: [strips[node.attribute].load(i, lanes, count)]
            for node in leaves(roots, "argument")
        }

    @contextmanager
    def runs(self, starts: Sequence[Register]) -> Iterator[list[Register]]:
        """Loop over the folded axes after the first, giving each operand's address."""
        function = self.function
        with function.counting(0, self.table[1]) as run:
            addresses, rest = list(map(function.variable, starts)), function.variable(run)
            with function.counting(1, self.table[0]) as axis:
                length = self.nest.length(axis)
                index, rest.value = rest.value % length, rest.value // length
                for address, stride in zip(addresses, self.nest.strides(axis), strict=True):
                    address.value += stride * index
            yield [address.value for address in addresses]

    @contextmanager
    def if_wanted(self, known: Known) -> Iterator[None]:
        """Skip the body if the steady values that are `known` say that no lane needs it."""
        gate = self.fold.is_wanted and self.repeated[self.fold.elements.index(self.fold.is_wanted)]
        if gate is None or gate not in known:
            yield
            return
        with self.function.when(self.loop.target.any_lane(known[gate][0])):
            yield

    def hoist(self, known: Known, count: Register | None = None) -> None:
        """Add to `known` all that follows from it, in the first `count` lanes or in all."""
        nodes = invariants(self.repeated, known)
        known |= bind(nodes, self.evaluate(nodes, known, self.lanes, count))

    def evaluate(
        self, roots: Sequence[Node], known: Known, lanes: int, count: Register | None = None
    ) -> list[Register]:
        return [copies[0] for copies in self.side_by_side(roots, known, lanes, 1, count)]

    def side_by_side(
        self, roots: Sequence[Node], known: Known, lanes: int, copies: int, count: Register | None
    ) -> list[Copies]:
        target, active = self.loop.target, None if count is None else [first_lanes(count, lanes)]
        evaluate = Evaluator(self.function, target, lanes, copies, known, active)
        return evaluate(expand(roots, target.lacks))

    def elements(self, known: Known, steps: int, count: Register | None) -> list[Copies]:
        """The elements of each step. They join `known`, with the spilled value."""
        roots = self.repeated if self.loop.spilled else self.repeated[: len(self.fold.elements)]
        parts = self.side_by_side(roots, known, self.lanes, steps, count)
        known |= zip(roots, parts, strict=True)
        return list(map(list, zip(*parts[: len(self.fold.elements)], strict=True)))

    def absorbed(self, state: Sequence[Register], elements: Sequence[Copies]) -> list[Register]:
        """The state after the elements of one step, or of four."""
        roots: Sequence[Node] = self.fold.absorb if len(elements) == 1 else self.fold.absorb_four
        known = bind(self.state, state)
        if len(elements) > 1 and isinstance(self.loop.target, Avx2):
            one = from_bits(self.function, FLOAT64, self.lanes, encode(1.0, FLOAT64))
            roots, known[_ONE] = _on_other_units(roots), [self.loop.target.opaque(one)]
        for step, element in enumerate(elements):
            known |= bind(fold_leaves("element", self.fold.elements, step * len(element)), element)
        return self.evaluate(roots, known, self.lanes)

    def combined(self, earlier: Sequence[Register], later: Sequence[Register]) -> list[Register]:
        known = bind(self.state, earlier) | bind(fold_leaves("later", self.state), later)
        return self.evaluate(self.fold.combine, known, lanes_of(earlier[0]))


def bind(nodes: Sequence[Node], registers: Sequence[Register]) -> Known:
    return {node: [register] for node, register in zip(nodes, registers, strict=True)}


def values_of(variables: Sequence[Variable]) -> list[Register]:
    return [variable.value for variable in variables]


def assign(variables: Sequence[Variable], registers: Sequence[Register]) -> None:
    for variable, register in zip(variables, registers, strict=True):
        variable.value = register


def prefetch(address: Register) -> None:
    function = address.function
    for_reading, into_every_cache, as_data = (function.constant("i32", n) for n in (0, 3, 1))
    function.call("void", "llvm.prefetch.p0", address, for_reading, into_every_cache, as_data)


def _on_other_units(roots: Sequence[Node]) -> Sequence[Node]:
    """Sums of widened floats as a * 1 + b, which has the same bits.

    AMD's cores convert on their adders, while their multipliers would stand idle.
    """
    new: dict[Node, Node] = {}
    nodes = postorder(roots)
    if not any(node.primitive == "convert" and node.type is FLOAT64 for node in nodes):
        return roots
    for node in nodes:
        args = tuple(new[arg] for arg in node.args)
        if node.primitive == "add" and node.type is FLOAT64:
            new[node] = Node("fma", (_ONE, *args), FLOAT64)
        else:
            new[node] = Node(node.primitive, args, node.type, node.attribute)
    return [new[root] for root in roots]
