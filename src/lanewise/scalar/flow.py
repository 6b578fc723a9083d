"""Running a control-flow graph once for all lanes, which may each take another path.

The state is a set of exits: for each place that lanes are waiting at, which lanes, and their
variables. Running a block takes its lanes from the set, and merges in those that leave it.

    if x < 0:       A         {B: x < 0, C: not x < 0}
        y = f(x)    B         {D: x < 0, with y = branch(x < 0, f(x), ?); C: not x < 0}
    else:
        y = 1       C         {D: all, with y = branch(not x < 0, 1, that)}
    return y        D

A block is run together with all that it dominates, so branches nest as the source does, and an
outer one skips the inner ones. A loop is run until its variables' types stop growing; whatever a
trip changes is carried. Lanes that leave it wait, frozen, for the last one.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from lanewise.graph.expr import Expr, operand_type
from lanewise.graph.terms import Literal, Term
from lanewise.scalar import terms, values
from lanewise.scalar.blocks import Block
from lanewise.scalar.errors import Refusal
from lanewise.scalar.sequences import MOST_UNROLLED, Items, Range
from lanewise.scalar.values import UNSET, Deferred, Mask, as_term, is_number, is_same, typed
from lanewise.types.element import BOOL
from lanewise.types.promotion import OperandType

Frame = dict[Hashable, Any]
"""The live variables by name, and the operand stack under `STACK`."""
STACK = ".stack"
RETURN = "return"

_ALWAYS_UNROLLED = 4
_UNROLLED_TO_INDEX = 32


class Exit(NamedTuple):
    lanes: Mask
    """Among the lanes that entered the code which this is an exit of."""
    state: Any
    """A block's `Frame`, the value that is returned, or the exception, if it is known."""


@dataclass(eq=False)
class Raise:
    """Where lanes go that have raised an exception."""

    place: str


Exits = dict[Block | Raise | str, Exit]
Run = Callable[[Block, Frame, Mask], Exits]
"""Runs code from a block on. The mask has the lanes that enter it, among all that exist."""


def run(execute: Run, entry: Block, frame: Frame, here: Mask) -> Exits:
    """Run a whole function, given how to `execute` one block. Its lanes return or raise."""
    return _Flow(execute, None).region(entry, frame, here)


class _Flow(NamedTuple):
    execute: Run
    loop: Container[Block] | None
    """The blocks of the innermost loop. One outside it waits until the loop has ended."""

    def region(self, block: Block, frame: Frame, here: Mask, is_trip: bool = False) -> Exits:
        """Run `block` and the blocks that it dominates."""

        def alone(block: Block, frame: Frame, here: Mask) -> Exits:
            return (self.repeated if block.loop else self.execute)(block, frame, here)

        exits = (self.execute if is_trip else alone)(block, frame, here)
        while waiting := [t for t in exits if type(t) is Block and self.is_under(block, t)]:
            target = min(waiting, key=lambda block: block.order)
            # Straight code is run from here, so that a long function needs no deep recursion.
            exits = _stepped(exits, target, here, self.region if len(exits) > 1 else alone)
        return exits

    def is_under(self, block: Block, target: Block) -> bool:
        is_in_loop = self.loop is None or target in self.loop
        return block in target.dominators and is_in_loop

    def repeated(self, header: Block, frame: Frame, here: Mask) -> Exits:
        """A loop, unrolled if it is short, or if its body needs to know the counter."""
        trip = partial(_Flow(self.execute, header.loop).region, is_trip=True)
        iterator: Any = frame[STACK][-1] if header.instructions[0].name == "advance" else None
        count = iterator.length() if type(iterator) is Range else None
        indexes = any(block.does("item") for block in header.loop) or (count and iterator.table)
        limit = _UNROLLED_TO_INDEX if indexes else _ALWAYS_UNROLLED
        if type(iterator) is not Items and (count is None or count > limit):
            try:
                return _looped(trip, header, frame, here)
            except Refusal:
                if count is None or count > MOST_UNROLLED:
                    raise
        exits: Exits = {header: Exit(True, frame)}
        while header in exits:
            exits = _stepped(exits, header, here, trip)
        return exits


def _stepped(exits: Exits, block: Block, here: Mask, run: Run) -> Exits:
    """`exits` once the lanes that wait at `block` have been run."""
    (lanes, frame), others = exits[block], {t: e for t, e in exits.items() if t is not block}
    if not others:
        return run(block, frame, here)
    arrivals = run(block, frame, values.conjunction(here, lanes))
    choice = _Choice(lanes, frame)
    merged = dict(others)
    for target, (arrived, state) in arrivals.items():
        waiting = others[target].lanes if target in others else False
        everyone = (
            values.disjunction(lanes, waiting) if arrived is True else choice.of(arrived, waiting)
        )
        if target in others:
            merged[target] = Exit(everyone, values.zipped(choice.of, state, others[target].state))
        else:
            merged[target] = Exit(everyone, values.mapped(choice.only, state))
    return settled(choice.filled(merged))


def settled(exits: Exits) -> Exits:
    """Every lane is somewhere, so a lone exit has them all."""
    return {t: Exit(True, e.state) for t, e in exits.items()} if len(exits) == 1 else exits


@dataclass
class _Pending:
    """A result of a branch or a loop that is not built yet."""

    position: int
    type: OperandType


def _filled(exits: Exits, results: list[Term]) -> Exits:
    def fill(leaf: Any) -> Any:
        return typed(results[leaf.position], leaf.type) if type(leaf) is _Pending else leaf

    filled: Exits = values.mapped(fill, exits)
    return filled


class _Choice:
    """Collects the results of one branch, whose side started from the variables `before`."""

    def __init__(self, lanes: Mask, before: Frame) -> None:
        self.condition = as_term(lanes, BOOL)
        self.older = {leaf.term for leaf in values.leaves(before) if type(leaf) is Expr}
        self.pairs: dict[tuple[Term, Term], int] = {}

    def of(self, new: Any, other: Any) -> Any:
        if is_same(new, other):
            return new
        if not (is_number(new) and is_number(other)):
            return values.clash(new, other)
        both = values.common_type_of(new, other)
        return self._result(as_term(new, both.element), as_term(other, both.element), both)

    def only(self, new: Any) -> Any:
        """A value that no other lane has. It passes through the branch, so that it is skipped."""
        if type(new) is not Expr or new.ndim or new.term in self.older or self._counts(new.term):
            return new
        return self._result(new.term, terms.unspecified(new.type), operand_type(new))

    def _counts(self, term: Term) -> bool:
        """Whether it is like `i + 1`, which outside the branch is seen to be alike in all lanes."""
        is_step = term.name in ("add", "subtract") and term.type.is_integer
        return is_step and term.args[0] in self.older and type(term.args[1]) is Literal

    def filled(self, exits: Exits) -> Exits:
        return _filled(exits, terms.branch(self.condition, list(self.pairs)))

    def _result(self, if_true: Term, if_false: Term, like: OperandType) -> _Pending:
        return _Pending(self.pairs.setdefault((if_true, if_false), len(self.pairs)), like)


class _Carried:
    """A number that a trip changes."""

    def __init__(self, first: Any, like: OperandType) -> None:
        self.first, self.type = first, like
        self.update: Any = None
        self.parameter = terms.parameter(like.element)


def _looped(trip: Run, header: Block, frame: Frame, here: Mask) -> Exits:
    """Start by supposing that a trip changes nothing, and carry more until that is true."""
    running = _Carried(here, operand_type(True))

    def opened(leaf: Any) -> Any:
        return typed(leaf.parameter, leaf.type) if type(leaf) is _Carried else leaf

    def widened(old: Any, new: Any) -> Any:
        if type(old) is values.Unusable or is_same(old, new):
            return old
        if not (is_number(opened(old)) and is_number(new)):
            return values.clash(opened(old), new)
        both = values.common_type_of(opened(old), new)
        if type(old) is not _Carried:
            return _Carried(old, both)
        old.update = new
        return old if both == old.type else _Carried(old.first, both)

    while True:
        exits = trip(header, values.mapped(opened, frame), opened(running))
        if header not in exits:
            return trip(header, frame, here)
        running.update, again = exits.pop(header)
        before, frame = frame, values.zipped(widened, frame, again)
        if frame is before:
            break
    carried = [running, *(leaf for leaf in values.leaves(frame) if type(leaf) is _Carried)]
    if not exits:  # The loop is endless. Something must wait for it all the same.
        exits = {Raise(""): Exit(True, Deferred(RuntimeError, (opened(running),)))}
    return _after_loop(carried, exits)


def _after_loop(carried: list[_Carried], exits: Exits) -> Exits:
    """What the last trip gave to the exits is carried too, and so outlives the loop."""
    parameters = [each.parameter for each in carried]
    first = [as_term(each.first, each.type.element) for each in carried]
    updates = [as_term(each.update, each.type.element) for each in carried]
    *rest, last = exits
    exits[last] = Exit(True, exits[last].state)
    leaving = [leaf.term for leaf in values.leaves(exits) if type(leaf) is Expr]
    changing = terms.dependents(parameters, leaving)

    def kept(leaf: Any) -> Any:
        if type(leaf) is not Expr or leaf.term not in changing:
            return leaf
        if leaf.term not in updates:
            parameters.append(terms.parameter(leaf.type))
            first.append(terms.unspecified(leaf.type))
            updates.append(leaf.term)
        return _Pending(updates.index(leaf.term), operand_type(leaf))

    pending = values.mapped(kept, exits)
    exits = _filled(pending, terms.loop(parameters, first, updates))
    elsewhere: Mask = False
    for target in rest:
        elsewhere = values.disjunction(elsewhere, exits[target].lanes)
    return exits | {last: Exit(values.negation(elsewhere), exits[last].state)}


def frame_for(block: Block, frame: Frame) -> Frame:
    """What `block` needs of `frame`. Inner functions may read shared variables at any time."""
    shared = {key: value for key, value in frame.items() if type(key) is not str or key == STACK}
    return {name: frame.get(name, UNSET) for name in sorted(block.live)} | shared
