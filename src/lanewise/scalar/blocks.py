"""A function's control-flow graph, with its dominators, loops and live variables."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType

from lanewise.ir.node import postorder
from lanewise.scalar.decode import Instruction, decode
from lanewise.scalar.errors import Refusal, place_of


@dataclass(eq=False, repr=False)
class Block:
    """Instructions that end in a jump, a branch, a return or a raise."""

    instructions: list[Instruction] = field(default_factory=list)
    successors: list[Block] = field(default_factory=list)
    """After a branch, the first is for a true condition."""
    order: int = 0
    """Every edge leads to a higher number, unless it starts a loop again."""
    dominators: set[Block] = field(default_factory=set)
    """The other blocks that every path to this one passes."""
    loop: set[Block] = field(default_factory=set)
    """The blocks of the loop that this is the header of, if it is one."""
    live: set[str] = field(default_factory=set)
    """The variables that may be read before they are next assigned."""

    only_raises: bool = False
    """Whether every path from here ends in a `raise`."""

    @property
    def args(self) -> list[Block]:
        """The successors, in the order for which `postorder` keeps to that of the source."""
        return self.successors[::-1]

    def does(self, *names: str) -> bool:
        return any(instruction.name in names for instruction in self.instructions)


@lru_cache(maxsize=256)
def entry_block(code: CodeType, filename: str) -> Block:
    """`filename` is part of the key, since code objects compare equal without it."""
    entry = _blocks(decode(code))
    blocks = _analysed(entry, code)
    original = set(blocks)
    while header := next((b for b in reversed(blocks) if b in original and _tests_first(b)), None):
        original.remove(header)
        _rotate(header)
        blocks = _analysed(entry, code)
    _find_live_variables(blocks)
    for block in reversed(blocks):
        block.only_raises = not block.does("return") and all(
            b.only_raises for b in block.successors
        )
    return entry


def _blocks(instructions: list[Instruction]) -> Block:
    labelled: dict[Hashable, Block] = {}
    for name, argument, _ in instructions:
        if name in ("jump", "branch"):
            labelled |= {label: Block() for label in (argument if name == "branch" else [argument])}
    entry = block = Block()
    for instruction in instructions:
        name, argument, line = instruction
        if name == "label":
            if argument in labelled:
                block.instructions.append(Instruction("jump", argument, line))
                block.successors, block = [labelled[argument]], labelled[argument]
            continue
        block.instructions.append(instruction)
        if name in ("jump", "branch"):
            labels = argument if name == "branch" else [argument]
            block.successors = [labelled[label] for label in labels]
        if name in ("jump", "branch", "return", "raise"):
            block = Block()
    return entry


def _analysed(entry: Block, code: CodeType) -> list[Block]:
    """The reachable blocks in reverse postorder, each with its dominators and its loop."""
    blocks = postorder([entry])[::-1]
    predecessors: dict[Block, list[Block]] = {block: [] for block in blocks}
    for order, block in enumerate(blocks):
        block.order, block.loop = order, set()
        for successor in block.successors:
            predecessors[successor].append(block)
    for block in blocks[1:]:
        earlier = [p.dominators | {p} for p in predecessors[block] if p.order < block.order]
        block.dominators = set.intersection(*earlier)
    for header in blocks:
        for latch in (p for p in predecessors[header] if p.order >= header.order):
            if latch is not header and header not in latch.dominators:
                place = place_of(code, header.instructions[0].line)
                raise Refusal("a loop must have one entrance", place=place)
            inside: dict[Block, list[Block]] = predecessors | {header: []}
            header.loop.update(postorder([header, latch], inside.__getitem__))
    return blocks


def _tests_first(header: Block) -> bool:
    leaves = any(successor not in header.loop for successor in header.successors)
    is_alone = header in header.successors
    return bool(header.loop) and leaves and not (is_alone or header.does("store", "advance"))


def _rotate(header: Block) -> None:
    """Turn `while c: body` into `if c: do body while c`, by giving the back edges their own test.

    A first test that always holds then shows that the body's variables are set. And where CPython
    has rotated a loop itself, but sends `continue` to the first test, it makes the two loops one.
    """
    test = Block(header.instructions, header.successors)
    for block in header.loop:
        block.successors = [test if each is header else each for each in block.successors]


def _find_live_variables(blocks: list[Block]) -> None:
    has_grown = True
    while has_grown:
        has_grown = False
        for block in reversed(blocks):
            live = set[str]().union(*(successor.live for successor in block.successors))
            for name, variable, _ in reversed(block.instructions):
                if name in ("store", "delete"):
                    live.discard(variable)
                elif name in ("load", "save"):
                    live.add(variable)
            has_grown |= live != block.live
            block.live = live
