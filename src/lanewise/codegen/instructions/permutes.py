"""Looking up a short table that is held in registers."""

from __future__ import annotations

from collections.abc import Callable

from lanewise.codegen.builder import Register
from lanewise.codegen.vectors import in_pieces, lane_type, lanes_of, vector
from lanewise.ir.node import Node

Entries = tuple[int, ...]


def lookup_by_permutes(
    node: Node,
    index: Register,
    lanes: int,
    span: int,
    permute: Callable[[Entries, Register], Register],
) -> Register:
    """`permute` picks `lanes` lanes from `span` entries. Higher index bits choose among those."""

    def pick(entries: Entries, index: Register) -> Register:
        if len(entries) <= span:
            return permute(entries * (span // len(entries)), index)
        half = len(entries) // 2
        in_upper_half = index.binary("shl", node.type.bits - half.bit_length()) < 0
        return in_upper_half.select(pick(entries[half:], index), pick(entries[:half], index))

    bits = in_pieces(lanes, lambda piece: pick(node.attribute, piece), index)
    return bits.cast("bitcast", vector(lanes_of(index), lane_type(node.type)))
