"""Element-wise stages on a GPU."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from lanewise.codegen.gpu.map_entry import MapEntry
from lanewise.codegen.gpu.thread import BLOCK
from lanewise.codegen.instructions.ptx import Ptx
from lanewise.codegen.nest import Axis
from lanewise.graph.indexing import Shape
from lanewise.ir.node import Node, common_arguments, postorder
from lanewise.ir.primitives import argument
from lanewise.passes.expand import expand
from lanewise.passes.program import Buffer, Program, substituted
from lanewise.schedule.gpu.launch import Launch, Operand, geometry_of, operands_of, words_of
from lanewise.schedule.layout import Layout, memory_order, merged_axes
from lanewise.schedule.plan import PlacedStage
from lanewise.types.element import INT64, UINT16

_BYTES_PER_THREAD = 32
_MAX_ELEMENTS_PER_THREAD = 8
_MAX_COPIES = 4
_TABLE = 2**16
_TABULATE_FROM_SIZE = 2**22
_TABULATE_FROM_INSTRUCTIONS = 30
_INSTRUCTIONS = {"view": 0, "negate": 0, "abs": 0, "divide": 10, "sqrt": 10, "lookup": 4}


def map_launches(
    target: Ptx, program: Program, placed: PlacedStage, layouts: list[Layout]
) -> Iterator[Launch]:
    shape, values, operands = placed.shape, placed.stage.values, operands_of(program, placed)
    if 0 in shape:
        return
    if not _is_worth_a_table(target, shape, operands, values):
        yield _launch(target, shape, operands, values)
        return

    # A function of one 16-bit array is computed for all 65,536 inputs, and then looked up.
    source, result = operands
    element, size = result.kind.type, result.kind.type.itemsize
    index = Buffer("index", INT64, ())
    table = Operand(len(layouts), result.kind, (size,))
    layouts.append(Layout(element, (_TABLE,), (size,)))
    # An index operand's elements are their own addresses, which here are the table's.
    entry_address, x = argument(0, INT64), argument(0, source.kind.type)
    each_input = (entry_address - argument(1, INT64)).to(UINT16).view(x.type)
    addresses = [Operand(table.buffer, index, (1,)), Operand(table.buffer, index, (0,))]
    yield _launch(
        target, (_TABLE,), [*addresses, table], substituted(values, {x.node: each_input.node})
    )

    start = Operand(table.buffer, index, (0,) * len(shape))
    address = argument(1, INT64) + x.view(UINT16).to(INT64) * size
    yield _launch(
        target, shape, [source, start, result], (Node("fetch", (address.node,), element),)
    )


def _is_worth_a_table(
    target: Ptx, shape: Shape, operands: Sequence[Operand], values: tuple[Node, ...]
) -> bool:
    sizes = [operand.kind.type.itemsize for operand in operands]
    if sizes != [2, 2] or len(values) != 1 or math.prod(shape) < _TABULATE_FROM_SIZE:
        return False
    nodes = postorder(expand(values, target.lacks), common_arguments)
    instructions = sum(_INSTRUCTIONS.get(node.primitive, 1) for node in nodes if node.args)
    return instructions >= _TABULATE_FROM_INSTRUCTIONS


def _launch(
    target: Ptx, shape: Shape, operands: Sequence[Operand], values: tuple[Node, ...]
) -> Launch:
    sizes = tuple(0 if each.kind.role == "index" else each.kind.type.itemsize for each in operands)
    strides = [operand.strides for operand in operands]
    order = memory_order(shape, [strides[-len(values)]])
    axes = merged_axes(shape, order, strides) or [Axis(1, sizes)]
    geometry = geometry_of(target, operands, axes, len(axes))
    elements = min(_BYTES_PER_THREAD // max(sizes), _MAX_ELEMENTS_PER_THREAD)
    copies = max(min(elements // geometry.lanes, _MAX_COPIES), 1)
    vectors = -(-math.prod(shape) // geometry.lanes)
    blocks = -(-vectors // (BLOCK * copies))
    return Launch(MapEntry(geometry, values, copies), blocks, operands, words_of([vectors], axes))
