"""Spilling a costly value in a new output, where a reduction and the next stage both compute it.

Softmax thus takes each exponential once. It needs no memory beyond the result, and changes no bit.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace

from lanewise.ir.node import Node, postorder
from lanewise.passes.program import Program, Stage, substituted
from lanewise.schedule.layout import memory_order
from lanewise.schedule.plan import PlacedStage

_WORTH_SPILLING = 12
"""In primitives. Fewer are quicker to compute again."""


def with_spills(program: Program, stages: Sequence[PlacedStage]) -> list[PlacedStage]:
    stages = list(stages)
    for i in range(1, len(stages)):
        stages[i - 1], stages[i] = _spilled(program, stages[i - 1], stages[i])
    return stages


def _spilled(
    program: Program, first: PlacedStage, second: PlacedStage
) -> tuple[PlacedStage, PlacedStage]:
    fold, sweep, output = first.stage.fold, first.stage.sweep, second.stage.writes[0]
    if not (fold and sweep) or sweep.kind != "reduce" or second.stage.fold:
        return first, second
    if {use.buffer for use in first.stage.writes} & {use.buffer for use in first.stage.reads}:
        return first, second  # The two stages would read different values there.
    may_skip = fold.is_settled or fold.is_wanted
    if first.shape != second.shape or may_skip or not second.is_fresh[0]:
        return first, second

    # Working in place on short, ragged rows stalls: each row's load overlaps the last one's store.
    row = second.shape[memory_order(second.shape, second.writes[:1])[0]] if second.shape else 1
    if 4 < row < 64 and row % 16:
        return first, second

    element = program.buffers[output.buffer].type
    own, other = _by_use(first.stage, fold.elements), _by_use(second.stage, second.stage.values)
    best = next((node for node in reversed(own) if node in other and node.type is element), None)
    if best is None or sum(bool(node.args) for node in postorder([best])) < _WORTH_SPILLING:
        return first, second

    def reading(placed: PlacedStage, stage: Stage) -> PlacedStage:
        stage = replace(stage, reads=(*stage.reads, output))
        offsets = list(placed.offsets)
        offsets.insert(len(placed.reads), second.offsets[len(second.reads)])
        return placed._replace(
            stage=stage, reads=[*placed.reads, second.writes[0]], offsets=offsets
        )

    spilled = Node("argument", (), element, len(second.stage.reads))
    values = substituted(second.stage.values, {other[best]: spilled})
    return (
        reading(first, replace(first.stage, spilled=own[best])),
        reading(second, replace(second.stage, values=values)),
    )


def _by_use(stage: Stage, roots: Sequence[Node]) -> dict[Node, Node]:
    """The nodes under `roots`, in order, each under a twin that is the same in every stage."""
    nodes = postorder(roots)
    leaves: dict[str, Sequence[Hashable]] = {"argument": stage.reads, "scalar": stage.scalars}
    uses = {
        node: Node("use", (), node.type, leaves[node.primitive][node.attribute])
        for node in nodes
        if node.primitive in leaves
    }
    return dict(zip(substituted(nodes, uses), nodes, strict=True))
