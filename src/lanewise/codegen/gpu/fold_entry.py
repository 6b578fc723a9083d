"""The GPU entry point of a reduction or scan, in which each thread folds one part by itself."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from lanewise.codegen.builder import Module, Register
from lanewise.codegen.evaluate import Copies, leaves
from lanewise.codegen.gpu.lanes import evaluate_lanes
from lanewise.codegen.gpu.thread import BLOCK, Geometry, Place, Thread, entry_point, scalars_of
from lanewise.codegen.vectors import concatenate, integers, shuffle, splat
from lanewise.ir.node import Node
from lanewise.passes.program import Fold, fold_leaves


@dataclass(frozen=True)
class FoldEntry:
    """Its axes are those that vectors run along, then the others, then one that numbers parts.

    Its counts are the kept items, the folded items, the distance between the starts of parts, the
    distance between a part's items, and how far a part reaches. An item of the axes that vectors
    run along is a whole vector.
    """

    geometry: Geometry
    fold: Fold
    values: tuple[Node, ...]
    vector_rank: int
    folds_lanes: bool
    """Whether vectors run along the folded axes, and not the kept ones."""
    scans: bool
    carries: tuple[int, ...]
    """The operands that hold the state before each part but the first."""
    copies: int

    @cached_property
    def scalars(self) -> list[Node]:
        return scalars_of((*self.fold.elements, *self.values))

    def module(self) -> Module:
        module = Module(self.geometry.target.attributes)
        with entry_point(module, self.geometry, self.scalars, counts=5) as thread:
            _Emitter(self, thread).emit()
        return module


class _Emitter:
    def __init__(self, entry: FoldEntry, thread: Thread) -> None:
        self.entry, self.thread, self.function = entry, thread, thread.function
        self.lanes = entry.geometry.lanes
        self.state_lanes = 1 if entry.folds_lanes else self.lanes
        self.state_leaves = fold_leaves("state", entry.fold.identity)
        groups = thread.axes[: entry.vector_rank], thread.axes[entry.vector_rank : -1]
        self.folded, self.kept = groups if entry.folds_lanes else groups[::-1]

    def emit(self) -> None:
        thread, function, copies = self.thread, self.function, self.entry.copies
        kept_items, folded_items, between_parts, within_part, reach = thread.counts
        number, parts = thread.block * BLOCK + thread.in_block, thread.axes[-1].length
        with function.when(number < kept_items * parts):
            # Neighbouring threads take what is next to each other in memory.
            if self.entry.folds_lanes:
                kept, part = number // parts, number % parts
            else:
                kept, part = number % kept_items, number // kept_items
            home = self.home(kept, thread.locate(part, thread.axes[-1:]))
            state = [function.variable(register) for register in self.start(home, part)]
            begin = part * between_parts
            end = (begin + reach).min(folded_items)
            if self.entry.fold.is_wanted:
                first_place = home._replace(lanes=(begin < end).select(home.lanes, 0))
                end = self.is_wanted(self.entry.fold.is_wanted, first_place).select(end, begin)
            with function.counting(begin, end, within_part * copies) as first:
                items = [first + within_part * copy for copy in range(copies)]
                places = [self.place(home, item, item < end) for item in items]
                for variable, new in zip(
                    state, self.take([s.value for s in state], places), strict=True
                ):
                    variable.value = new
            if not self.entry.scans:
                self.write([[self.widened(variable.value)] for variable in state], [home], {})

    def home(self, kept: Register, start: Sequence[Register]) -> Place:
        """Where this thread's results are, and where its elements start."""
        if self.entry.folds_lanes:
            one = self.function.constant(self.thread.index_type, 1)
            return Place(self.thread.locate(kept, self.kept, start), one)
        return self.thread.locate_vector(kept, self.function.constant("i1", 1), self.kept, start)

    def place(self, home: Place, item: Register, exists: Register) -> Place:
        if self.entry.folds_lanes:
            return self.thread.locate_vector(item, exists, self.folded, home.offsets)
        offsets = self.thread.locate(item, self.folded, home.offsets)
        return Place(offsets, exists.select(home.lanes, 0))

    def is_wanted(self, condition: Node, place: Place) -> Register:
        known = self.load([condition], [place], {})
        ((mask,),) = self.evaluate_at([condition], known, [place])
        return self.entry.geometry.target.any_lane(mask)

    def start(self, home: Place, part: Register) -> list[Register]:
        identity = [x for (x,) in self.evaluate(self.entry.fold.identity, {}, self.state_lanes, 1)]
        if not self.entry.carries:
            return identity
        is_later = part > 0
        carried = self.thread.load(
            self.entry.carries, [Place(home.offsets, is_later.select(home.lanes, 0))]
        )
        return [
            is_later.select(shuffle(x, x, range(self.state_lanes)), empty)
            for (x,), empty in zip(carried, identity, strict=True)
        ]

    def take(self, state: list[Register], places: Sequence[Place]) -> list[Register]:
        """The state after the elements at `places`. A scan also writes its results there."""
        known = self.load(self.entry.fold.elements, places, {})
        elements = self.evaluate_at(self.entry.fold.elements, known, places)
        running: list[list[Register]] = []
        for place, vectors in zip(places, zip(*elements, strict=True), strict=True):
            states = []
            for lane in range(0, self.lanes, self.state_lanes):
                picks = range(lane, lane + self.state_lanes)
                exists = integers(self.function, place.lanes.type, picks) < splat(
                    place.lanes, len(picks)
                )
                absorbed = self.absorb(state, [shuffle(x, x, picks) for x in vectors])
                state = [exists.select(new, old) for new, old in zip(absorbed, state, strict=True)]
                states.append(state)
            if self.entry.scans:
                running.append([concatenate(lanes) for lanes in zip(*states, strict=True)])
        if self.entry.scans:
            self.write([list(copies) for copies in zip(*running, strict=True)], places, known)
        return state

    def absorb(self, state: Sequence[Register], element: Sequence[Register]) -> list[Register]:
        fold = self.entry.fold
        given = (*self.state_leaves, *fold_leaves("element", fold.elements))
        known = {leaf: [x] for leaf, x in zip(given, (*state, *element), strict=True)}
        return [x for (x,) in self.evaluate(fold.absorb, known, self.state_lanes, 1)]

    def write(
        self, state: Sequence[Copies], places: Sequence[Place], known: dict[Node, Copies]
    ) -> None:
        values, operands = self.entry.values, len(self.entry.geometry.accesses)
        known = self.load(values, places, known) | dict(zip(self.state_leaves, state, strict=True))
        results = self.evaluate_at(values, known, places)
        self.thread.store(range(operands - len(values), operands), places, results)

    def load(
        self, roots: Sequence[Node], places: Sequence[Place], known: dict[Node, Copies]
    ) -> dict[Node, Copies]:
        """`known`, with the scalars and whatever other arguments `roots` need."""
        missing = [node for node in leaves(roots, "argument") if node not in known]
        loaded = self.thread.load([node.attribute for node in missing], places)
        return self.thread.scalars | known | dict(zip(missing, loaded, strict=True))

    def evaluate_at(
        self, roots: Sequence[Node], known: dict[Node, Copies], places: Sequence[Place]
    ) -> list[Copies]:
        active = self.thread.active(roots, places)
        return self.evaluate(roots, known, self.lanes, len(places), active)

    def evaluate(
        self,
        roots: Sequence[Node],
        known: dict[Node, Copies],
        lanes: int,
        copies: int,
        active: Copies | None = None,
    ) -> list[Copies]:
        target = self.entry.geometry.target
        return evaluate_lanes(self.function, target, roots, known, lanes, copies, active)

    def widened(self, x: Register) -> Register:
        return shuffle(x, x, [lane % self.state_lanes for lane in range(self.lanes)])
