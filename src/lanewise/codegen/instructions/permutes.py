"""Looking up a short table that is held in registers."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from lanewise.codegen.builder import Register
from lanewise.codegen.vectors import (
    extract,
    in_pieces,
    integers,
    lane_type,
    lanes_of,
    splat,
    suffix,
    vector,
)
from lanewise.ir.node import Node
from lanewise.types.element import BOOL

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


def gather_by_permutes(
    node: Node,
    start: Register,
    index: Register,
    size: Register,
    register_bytes: int,
    permute: Callable[[Sequence[Register], Register], Register],
) -> Register:
    """`permute` picks from one or two registers. Bytes are picked in pairs, and then shifted."""
    bits, total = max(node.type.bits, 16), lanes_of(index)
    lanes = 8 * register_bytes // bits
    table = _loaded_table(node, extract(start, 0), extract(size, 0), register_bytes)
    table = [x.cast("bitcast", vector(lanes, f"i{bits}")) for x in table]

    def pick(table: Sequence[Register], index: Register) -> Register:
        if len(table) <= 2:
            return permute(table, index)
        half = 1 << (len(table) - 1).bit_length() - 1
        in_upper_half = (index & half * lanes).differs(0)
        return in_upper_half.select(pick(table[half:], index), pick(table[:half], index))

    index = index.cast("trunc", vector(total, f"i{bits}"))
    if node.type.itemsize > 1:
        found = in_pieces(lanes, lambda piece: pick(table, piece), index)
        return found.cast("bitcast", vector(total, lane_type(node.type)))
    pairs = in_pieces(lanes, lambda piece: pick(table, piece), index.binary("lshr", 1))
    found = pairs.binary("lshr", (index & 1).binary("shl", 3)).cast("trunc", vector(total, "i8"))
    return found.differs(0) if node.type is BOOL else found


def _loaded_table(node: Node, start: Register, size: Register, width: int) -> list[Register]:
    """In registers of `width` bytes. The last block of the table may be partial."""
    function, lanes = start.function, width // node.type.itemsize
    lane, registers = f"i{8 * node.type.itemsize}", []
    zeros = Register(function, vector(lanes, lane), "zeroinitializer")
    for offset in range(0, 64 * node.attribute, width):
        address = start.cast("inttoptr", "ptr") + offset
        if offset < 64 * (node.attribute - 1):
            registers.append(address.load(zeros.type, ", align 1"))
            continue
        left = (size - offset // node.type.itemsize).cast("trunc", lane)
        is_inside = integers(function, lane, range(lanes)) < splat(left, lanes)
        name, unaligned = f"llvm.masked.load.{suffix(zeros)}.p0", function.constant("i32", 1)
        registers.append(function.call(zeros.type, name, address, unaligned, is_inside, zeros))
    return registers
