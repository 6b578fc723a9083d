"""A kernel's kept traces, as one tree of steps for the compiled interpreter.

Traces that begin alike share those steps, and part where a guard differs:

    ARGUMENTS - ARRAY float32 - RUN any(x < 0) -+- IS True - RUN ... - RETURN
                                                +- IS False - RUN ... - RETURN

So a call that takes the other side of a branch computes the condition only once.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lanewise.runtime.entries.arrays import free_lengths, pattern_words
from lanewise.runtime.entries.interpreter import (
    ARGUMENT,
    LAST_GUARD,
    NO_STEP,
    SLOT,
    TABLE_HEADER,
    Header,
    Opcode,
)
from lanewise.runtime.words import Words
from lanewise.trace.segment import Segment
from lanewise.trace.state import Trace
from lanewise.trace.tape import Step
from lanewise.trace.values import is_immutable, is_same

_CALLS = (Opcode.CALL, Opcode.RUN)


class _Variable(NamedTuple):
    """An operand that is a slot or an argument."""

    kind: int
    number: int


@dataclass(eq=False)
class Instruction:
    """A step that refers to nothing of the call that it came from."""

    opcode: Opcode
    slot: int
    detail: Any
    operands: tuple[Any, ...]
    mutates: bool
    words: list[Any] = field(default_factory=list)
    """Its detail and operands, once they are encoded."""
    kept: Any = None

    def is_alike(self, other: Instruction) -> bool:
        if (self.opcode, self.detail, len(self.operands)) != (
            other.opcode,
            other.detail,
            len(other.operands),
        ):
            return False
        return all(map(self._are_alike, self.operands, other.operands))

    def _are_alike(self, a: Any, b: Any) -> bool:
        if a is b or type(a) is not type(b):
            return a is b
        if type(a) in (_Variable, Segment):
            return bool(a == b)
        return self.opcode is not Opcode.IS and is_immutable(b) and is_same(a, b)

    def encoded(self) -> list[Any]:
        if not self.words:
            self.kept = operands = [
                x.library.runner(x) if type(x) is Segment else x for x in self.operands
            ]
            detail: Any = self.detail or 0
            if self.opcode is Opcode.ARRAY:
                detail = pattern_words(detail)
            elif type(detail) is tuple:
                detail = id(detail)
            self.words = [
                detail,
                *(4 * x.number + x.kind if type(x) is _Variable else id(x) for x in operands),
            ]
        return self.words


def instructions_of(trace: Trace) -> list[Instruction]:
    steps = trace.tape.steps
    arrays = [step.detail for step in steps if step.opcode is Opcode.ARRAY]
    free = {} if trace.has_read_shape else free_lengths(arrays, trace.fixed_lengths)
    bound: set[int] = set()
    slots: dict[int, int] = {}

    def operand(x: Any) -> Any:
        if type(x) is not Step:
            return x
        return _Variable(ARGUMENT, x.detail) if x.opcode is None else _Variable(SLOT, slots[id(x)])

    found = []
    for step in steps:
        assert step.opcode is not None
        detail = step.detail.pattern(free, bound) if step.opcode is Opcode.ARRAY else step.detail
        has_result = LAST_GUARD < step.opcode < Opcode.RETURN
        slot = slots.setdefault(id(step), len(slots)) if has_result else NO_STEP
        found.append(
            Instruction(step.opcode, slot, detail, tuple(map(operand, step.operands)), step.mutates)
        )
    return found


@dataclass(eq=False)
class _Node:
    instruction: Instruction
    children: list[_Node] = field(default_factory=list)
    position: int = 0


def table_of(traces: Sequence[list[Instruction]]) -> Words:
    """Earlier traces are tried first."""
    roots: list[_Node] = []
    for instructions in traces:
        level = roots
        for i, instruction in enumerate(instructions):
            node = next(
                (
                    n
                    for n in level
                    if n.instruction is instruction or n.instruction.is_alike(instruction)
                ),
                None,
            )
            if node is None:
                level.append(node := _Node(instruction))
            instructions[i], level = node.instruction, node.children
    order = list(_depth_first(roots))
    freed = _last_uses(order)
    position = TABLE_HEADER
    for node, _ in order:
        node.position = position
        position += len(Header._fields) + len(node.instruction.operands) + len(freed[node])
    words: list[Any] = [
        max((node.instruction.slot + 1 for node, _ in order), default=0),
        max((len(node.instruction.operands) for node, _ in order), default=0),
    ]
    for node, otherwise in order:
        own, (detail, *operands) = node.instruction, node.instruction.encoded()
        place = otherwise.position if otherwise else NO_STEP
        words += [
            *Header(own.opcode, own.slot, detail, place, len(operands), len(freed[node])),
            *operands,
            *freed[node],
        ]
    return Words(words, keep=[node.instruction for node, _ in order])


def _depth_first(roots: Sequence[_Node]) -> Iterator[tuple[_Node, _Node | None]]:
    """Each node, and the one to try if it fails.

    A step that writes to an array spoils it for the branches that would share it. After one, a
    failure goes back to before anything was computed.
    """
    stack: list[tuple[_Node, _Node | None, _Node | None, bool]] = []

    def push(
        level: Sequence[_Node], outer: _Node | None, safe: _Node | None, has_computed: bool
    ) -> None:
        for node in reversed(level):
            stack.append((node, outer, safe if has_computed else outer, has_computed))
            outer = node

    push(roots, None, None, False)
    while stack:
        node, otherwise, safe, has_computed = stack.pop()
        otherwise = safe if node.instruction.mutates else otherwise
        yield node, otherwise
        push(node.children, otherwise, safe, has_computed or node.instruction.opcode in _CALLS)


def _last_uses(order: Sequence[tuple[_Node, _Node | None]]) -> dict[_Node, list[int]]:
    """The slots that nothing needs after each node, so that arrays are freed on the way."""
    targets = {otherwise for _, otherwise in order}
    alive: dict[_Node | None, int] = {None: 0}  # As sets of bits.
    freed: dict[_Node, list[int]] = {}
    after = 0
    for node, otherwise in reversed(order):
        own = node.instruction
        after = after if node.children else 0
        made = 1 << own.slot if own.slot != NO_STEP else 0
        before = after & ~made | alive[otherwise]
        for x in own.operands:
            before |= 1 << x.number if type(x) is _Variable and x.kind == SLOT else 0
        dead, freed[node] = (before | made) & ~after if node.children else 0, []
        while dead:
            freed[node].append(dead.bit_length() - 1)
            dead ^= 1 << freed[node][-1]
        after = before
        if node in targets:
            alive[node] = before
    return freed
