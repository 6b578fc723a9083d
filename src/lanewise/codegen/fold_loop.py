"""The CPU loop of a reduction or a scan.

It takes a strip of outputs at a time and keeps their states on the stack. The order in which a
state meets its elements follows from the nest alone, never from the target's vector width.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from lanewise.codegen.access import Access, Strip, first_lanes
from lanewise.codegen.builder import Function, Module, Register, Variable
from lanewise.codegen.evaluate import Copies, Evaluator, invariants, leaves
from lanewise.codegen.instructions.portable import Target
from lanewise.codegen.map_loop import load_scalars
from lanewise.codegen.nest import LOOP_PARAMETERS, Axis, Nest, nest_words
from lanewise.codegen.quads import QUAD, Plane, is_transposed
from lanewise.codegen.vectors import lane_type, shuffle, vector
from lanewise.ir.node import Node, common_arguments, postorder
from lanewise.passes.expand import expand
from lanewise.passes.program import Fold, fold_leaves
from lanewise.types.element import BOOL

Method = Literal["rows", "columns", "scan"]
Known = dict[Node, Copies]

ROW_BYTES = 64
"""A row is dealt in turn to as many states as this holds of its widest element."""
_STATE_BYTES = 16 << 10
_STEPS_IN_REGISTERS = 8
"""A vector of columns goes this far before the next has its turn, so memory is read in order."""


def fold_words(
    buffers: Sequence[int], offsets: Sequence[int], folded: Sequence[Axis], kept: Sequence[Axis]
) -> list[int]:
    """The count of folded axes, the count of runs along the first, and the whole nest."""
    runs = 1
    for axis in folded[1:]:
        runs *= axis.length
    return [len(folded), runs, *nest_words(buffers, offsets, [*folded, *kept])]


@dataclass(frozen=True)
class FoldLoop:
    """Folds a range of the positions of the kept axes.

    By "rows", vectors lie along the first folded axis. By "columns", and in a "scan", they lie
    across the first kept axis, and each lane is an output of its own. The operands are the
    reads, then the writes, then the flag if there is one.
    """

    target: Target
    method: Method
    fold: Fold
    start: tuple[Node, ...]
    """The state before the first element. By rows it is the identity."""
    values: tuple[Node, ...]
    across: tuple[Access, ...]
    along: tuple[Access, ...]
    parked: Node | None = None
    """A value to leave in the last read at each position."""
    has_flag: bool = False
    """Whether a bool tells the pieces of one row that another has settled the result."""

    @cached_property
    def body(self) -> list[Node]:
        """What is computed for each element."""
        roots = [*self.fold.elements, *self.fold.absorb, *self.values * (self.method == "scan")]
        return postorder(expand(roots, self.target.lacks), common_arguments)

    @cached_property
    def lanes(self) -> int:
        if self.method == "rows":
            read = [*self.fold.elements, *leaves(self.fold.elements, "argument")]
            return ROW_BYTES // max(node.type.itemsize for node in read)
        widest = max(node.type.itemsize for node in self.fold.elements)
        lanes = max(self.target.tile(self.body)[0], self.target.register_bytes // max(widest, 4))
        return max(lanes, QUAD)

    def module(self) -> Module:
        module = Module(self.target.attributes)
        with module.define("void", "loop", LOOP_PARAMETERS) as function:
            (_Rows if self.method == "rows" else _Columns)(self, function).emit()
        return module


class _Emitter:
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
        stored = loop.values if loop.method == "scan" else (loop.parked,) if loop.parked else ()
        first = self.first_write - bool(loop.parked)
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
            if self.loop.method != "scan":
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
            known |= _bind(self.state, [part.load(i, lanes) for part in self.stack])
            results = self.evaluate(self.loop.values, known, lanes, count=filled)
            for strip, result in zip(strips[self.first_write :], results, strict=False):
                strip.store(i, result, filled)

    def strips(self, starts: Sequence[Register]) -> list[Strip]:
        operands = zip(self.loop.across, starts, self.lane_strides, strict=True)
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

    def hoist(self, known: Known) -> None:
        """Add to `known` all that follows from it."""
        nodes = invariants(self.repeated, known)
        known |= _bind(nodes, self.evaluate(nodes, known, self.lanes))

    def evaluate(
        self, roots: Sequence[Node], known: Known, lanes: int, count: Register | None = None
    ) -> list[Register]:
        return [copies[0] for copies in self.side_by_side(roots, known, lanes, 1, count)]

    def side_by_side(
        self, roots: Sequence[Node], known: Known, lanes: int, copies: int, count: Register | None
    ) -> list[Copies]:
        target, active = self.loop.target, None if count is None else first_lanes(count, lanes)
        evaluate = Evaluator(self.function, target, lanes, copies, known, active)
        return evaluate(expand(roots, target.lacks))

    def elements(self, known: Known, steps: int, count: Register | None) -> list[Copies]:
        """The elements of each step. They join `known`, with the parked value."""
        roots = self.repeated if self.loop.parked else self.repeated[: len(self.fold.elements)]
        parts = self.side_by_side(roots, known, self.lanes, steps, count)
        known |= zip(roots, parts, strict=True)
        return list(map(list, zip(*parts[: len(self.fold.elements)], strict=True)))

    def absorbed(self, state: Sequence[Register], elements: Sequence[Copies]) -> list[Register]:
        """The state after the elements of one step, or of four."""
        roots = self.fold.absorb if len(elements) == 1 else self.fold.absorb_four
        known = _bind(self.state, state)
        for step, element in enumerate(elements):
            known |= _bind(fold_leaves("element", self.fold.elements, step * len(element)), element)
        return self.evaluate(roots, known, self.lanes)


class _Rows(_Emitter):
    def fold_strip(self, starts: Sequence[Register], count: Register) -> None:
        function = self.function
        with function.counting(0, count) as row:
            own = [strip.address(row) for strip in self.strips(starts)]
            state = list(map(function.variable, self.evaluate(self.fold.identity, {}, self.lanes)))
            is_open = function.variable(function.constant("i1", 1))
            if self.loop.has_flag:
                is_open.value = function.emit("i8", f"load atomic i8, {own[-1]} {_ANY}").equals(0)
            with function.when(is_open.value), self.runs(own) as addresses:
                self.run(state, addresses, is_open)
            if self.loop.has_flag:
                with function.when(~is_open.value):
                    function.do(f"store atomic i8 1, {own[-1]} {_ANY}")
            for part, merged in zip(self.stack, self.merged(_get(state)), strict=True):
                part.store(row, merged)

    def run(self, state: list[Variable], starts: Sequence[Register], is_open: Variable) -> None:
        function, lanes = self.function, self.lanes
        operands = zip(self.loop.along, starts, self.step_strides, strict=True)
        strips = [Strip(self.loop.target, *operand) for operand in operands]
        known = self.constants | {n: [strips[n.attribute].load(0, lanes)] for n in self.steady}
        self.hoist(known)

        def absorbed(i: Register, steps: int, count: Register | None) -> list[Register]:
            loaded = {
                node: [
                    strips[node.attribute].load(i + k * lanes, lanes, count) for k in range(steps)
                ]
                for node in self.moving
            }
            loaded |= known
            elements = self.elements(loaded, steps, count)
            for strip in strips[self.stores]:
                for k, value in enumerate(loaded[self.repeated[-1]]):
                    strip.store(i + k * lanes, value, count)
            return self.absorbed(_get(state), elements)

        quads, i = self.steps & -(QUAD * lanes), function.variable(0)
        with function.loop() as loop:
            loop.continue_if((i.value < quads) & is_open.value)
            _set(state, absorbed(i.value, QUAD, None))
            i.value += QUAD * lanes
            self.check(state, is_open)
        with function.loop() as loop:
            loop.continue_if((i.value < self.steps) & is_open.value)
            count = (self.steps - i.value).min(lanes)
            for part, new in zip(state, absorbed(i.value, 1, count), strict=True):
                part.value = first_lanes(count, lanes).select(new, part.value)
            i.value += lanes
            self.check(state, is_open)

    def check(self, state: list[Variable], is_open: Variable) -> None:
        if self.fold.is_settled:
            known = _bind(self.state, _get(state))
            (settled,) = self.evaluate([self.fold.is_settled], known, self.lanes)
            is_open.value = ~self.loop.target.any_lane(settled)

    def merged(self, state: list[Register]) -> list[Register]:
        """All lanes' states combined into one, by halves."""
        lanes, later = self.lanes, fold_leaves("later", self.state)
        while lanes := lanes // 2:
            low, high = ([shuffle(x, x, range(k, k + lanes)) for x in state] for k in (0, lanes))
            known = _bind(self.state, low) | _bind(later, high)
            state = self.evaluate(self.fold.combine, known, lanes)
        return state


class _Columns(_Emitter):
    def fold_strip(self, starts: Sequence[Register], count: Register) -> None:
        function, loop, lanes = self.function, self.loop, self.lanes
        for i, filled in self.vectors(count, lanes):
            known = self.inputs(loop.start, self.strips(starts), i, lanes, filled)
            for part, start in zip(
                self.stack, self.evaluate(loop.start, known, lanes), strict=True
            ):
                part.store(i, start)

        transposes = any(map(is_transposed, loop.across, loop.along))
        stretch = self.steps if transposes else function.operand(_STEPS_IN_REGISTERS)
        with self.runs(starts) as addresses, function.counting(0, self.steps, stretch) as first:
            accesses = zip(loop.across, loop.along, strict=True)
            strides = zip(self.lane_strides, self.step_strides, strict=True)
            planes = [
                Plane(loop.target, *p) for p in zip(accesses, addresses, strides, strict=True)
            ]
            last = (first + stretch).min(self.steps)
            with function.counting(0, count, lanes) as i:
                self.column(planes, i, (count - i).min(lanes), first, last)

    def column(
        self, planes: Sequence[Plane], i: Register, count: Register, first: Register, last: Register
    ) -> None:
        """Take `count` lanes from lane `i` on, from step `first` up to step `last`."""
        function, lanes = self.function, self.lanes
        known = self.constants | self.load(self.steady, planes, i, count, first, 1)
        self.hoist(known)
        state = [function.variable(part.load(i, lanes)) for part in self.stack]
        quads = last & -QUAD
        for begin, end, steps in ((first, quads, QUAD), (quads, last, 1)):
            with function.counting(begin, end, steps) as step:
                loaded = known | self.load(self.moving, planes, i, count, step, steps)
                elements = self.elements(loaded, steps, count)
                history = []
                for group in [elements] if self.loop.method == "columns" else zip(elements):
                    history.append(self.absorbed(_get(state), group))
                    _set(state, history[-1])
                loaded |= zip(self.state, map(list, zip(*history, strict=True)), strict=True)
                roots = self.repeated[len(self.fold.elements) :]
                results = self.side_by_side(roots, loaded, lanes, steps, count)
                for whole in function.either(count.equals(lanes)):
                    for plane, result in zip(planes[self.stores], results, strict=True):
                        plane.store(i, step, result, None if whole else count)
        for part, variable in zip(self.stack, state, strict=True):
            part.store(i, variable.value)

    def load(
        self,
        arguments: Sequence[Node],
        planes: Sequence[Plane],
        i: Register,
        count: Register,
        step: Register,
        steps: int,
    ) -> Known:
        """Only the loads are emitted twice, for whole vectors and for partial ones."""
        function, lanes = self.function, self.lanes

        def slot(node: Node) -> Variable:
            kind = vector(lanes, lane_type(node.type))
            return function.variable(Register(function, kind, "poison"))

        slots = {node: [slot(node) for _ in range(steps)] for node in arguments}
        for whole in function.either(count.equals(lanes)):
            for node, own in slots.items():
                _set(
                    own,
                    planes[node.attribute].load(i, step, steps, lanes, None if whole else count),
                )
        return {node: _get(own) for node, own in slots.items()}


_ANY = "monotonic, align 1"


def _bind(nodes: Sequence[Node], registers: Sequence[Register]) -> Known:
    return {node: [register] for node, register in zip(nodes, registers, strict=True)}


def _get(variables: Sequence[Variable]) -> list[Register]:
    return [variable.value for variable in variables]


def _set(variables: Sequence[Variable], registers: Sequence[Register]) -> None:
    for variable, register in zip(variables, registers, strict=True):
        variable.value = register
