"""The CPU loop of an element-wise stage."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from lanewise.codegen.access import Access, Pattern, Strip, first_lanes
from lanewise.codegen.builder import Function, Module, Register, Variable
from lanewise.codegen.evaluate import Copies, Evaluator, invariants, leaves, steady_nodes
from lanewise.codegen.instructions.portable import Target
from lanewise.codegen.interleaving import Bundle, Records
from lanewise.codegen.nest import LOOP_PARAMETERS, Nest
from lanewise.codegen.staging import Joiner, Transposer
from lanewise.codegen.stragglers import QueuedRow, Stragglers
from lanewise.codegen.vectors import lane_type, splat
from lanewise.ir.control import has_unbounded_loop, with_bodies
from lanewise.ir.node import Node, common_arguments, postorder
from lanewise.passes.expand import expand

_SHORT_ROWS: dict[Pattern, Pattern] = {"rows": "dense", "column": "uniform"}
CACHE_LINE = 64
_ALIGN_FROM_TILES = 8
"""Rows of this many tiles are worth a partial vector that aligns the first output."""
_BRANCHING_TILE = 1_500
"""The most nodes in all copies of code that branches or loops, for the time to compile."""
_LIGHT = 64
"""Under this many nodes masks are costly, so single whole vectors get a loop of their own."""
_HUGE = 2_000
"""Past this many nodes only the partial vector is emitted, which halves the time to compile."""


@dataclass(frozen=True)
class MapLoop:
    """Computes `values` over a range of positions in a nest of two or more axes.

    `accesses` has the reads and then the writes, along the innermost axis.
    """

    target: Target
    values: tuple[Node, ...]
    accesses: tuple[Access, ...]
    streams: bool = False
    """Whether the outputs may bypass the cache."""
    short_row: int = 0
    """If rows are joined, a power of two that their length does not exceed."""
    bundles: tuple[Bundle, ...] = ()
    row_lanes: int = 0
    """If set, rows are this long, and a vector is no longer."""

    @cached_property
    def outputs(self) -> dict[int, Bundle | None]:
        """The writes, with a bundle under its first operand in place of all of them."""
        found: dict[int, Bundle | None] = {}
        bundle_of = {k: bundle for bundle in self.bundles for k in bundle.operands}
        for k in range(len(self.accesses) - len(self.values), len(self.accesses)):
            if k not in bundle_of or k == bundle_of[k].operands[0]:
                found[k] = bundle_of.get(k)
        return found

    def solid_step(self, k: int) -> int:
        """The bytes that output k fills at each position, or 0 if it leaves gaps."""
        bundle, access = self.outputs[k], self.accesses[k]
        elements = bundle.period * bundle.is_full if bundle else access.pattern == "dense"
        return access.type.itemsize * elements

    @property
    def output_step(self) -> int:
        return self.solid_step(next(iter(self.outputs)))

    @cached_property
    def roots(self) -> tuple[Node, ...]:
        steady = steady_nodes(self.values, self.uniform + leaves(self.values, "scalar"))

        def lacks(node: Node) -> bool:
            is_usable = node.primitive == "shortcut" and node.args[0] in steady
            return not is_usable and self.target.lacks(node)

        return expand(self.values, lacks)

    @cached_property
    def uniform(self) -> list[Node]:
        arguments = leaves(self.values, "argument")
        return [node for node in arguments if self.accesses[node.attribute].is_fixed]

    @cached_property
    def hoisted(self) -> list[Node]:
        return invariants(self.roots, self.uniform + leaves(self.roots, "scalar"))

    @cached_property
    def body(self) -> list[Node]:
        """What every iteration computes, with the outputs even if they never change."""
        steady = {*self.hoisted, *self.uniform}
        nodes = postorder(self.roots, lambda n: () if n in steady else common_arguments(n))
        varying = [n for n in nodes if n not in steady and (n.args or n.primitive == "argument")]
        return with_bodies(varying) or list(self.roots)

    @cached_property
    def tile(self) -> tuple[int, int]:
        lanes, copies = self.target.tile(self.body)
        # The fields of a record are as independent as copies are.
        fields = max(len(bundle.fields) if bundle else 1 for bundle in self.outputs.values())
        if fields > 1 and self.accesses[-1].type.itemsize > 1:
            copies = max(copies // 2, 1)
        if any(node.primitive in ("branch", "loop") for node in self.body):
            # The more lanes there are, the fewer sides are skipped, and the longer a loop waits.
            size = len(with_bodies(postorder(self.roots), lambda node: node.args))
            while copies > self.target.copies or (copies > 2 and copies * size > _BRANCHING_TILE):
                copies //= 2
        return (lanes, copies) if not self.row_lanes else (self.row_lanes, 1)

    def module(self) -> Module:
        module = Module(self.target.attributes)
        with module.define("void", "loop", LOOP_PARAMETERS) as function:
            _Emitter(self, function).emit()
        return module


def load_scalars(roots: Sequence[Node], scalars: Register, lanes: int) -> dict[Node, Copies]:
    return {
        node: [splat(scalars.word(node.attribute).load(lane_type(node.type)), lanes)]
        for node in leaves(roots, "scalar")
    }


class _Emitter:
    def __init__(self, loop: MapLoop, function: Function) -> None:
        self.loop, self.function = loop, function
        self.lanes, self.copies = loop.tile
        self.varying = [n for n in leaves(loop.roots, "argument") if n not in loop.uniform]
        self.first_write = len(loop.accesses) - len(loop.values)

    def emit(self) -> None:
        """Walk the range a plane at a time, since only a new plane needs divisions."""
        function = self.function
        table, addresses, scalars, begin, end = function.parameters
        nest = Nest(table, addresses, len(self.loop.accesses))
        known = load_scalars(self.loop.roots, scalars, self.lanes)
        self.hoist(known, invariants(self.loop.roots, known))
        columns, rows = nest.length(0), nest.length(1)
        column_strides, row_strides = nest.strides(0), nest.strides(1)

        transposers = {
            k: Transposer(function, self.loop.target, access.type)
            for k, access in enumerate(self.loop.accesses)
            if access.pattern == "crossed"
        }
        target, bound = self.loop.target, self.loop.short_row
        joiners = {
            k: Joiner(target, access.type, _SHORT_ROWS[access.pattern], nest.trailer(), bound)
            for k, access in enumerate(self.loop.accesses)
            if access.pattern in _SHORT_ROWS
        }

        def strip(k: int, start: Register, rows_left: Register) -> Strip:
            access, stride = self.loop.accesses[k], column_strides[k]
            if k in transposers:
                start = transposers[k].row(start, stride, columns, rows_left)
            elif k in joiners:
                start = joiners[k].row(start, stride, columns)
            if k in transposers or k in joiners:
                access = Access(access.type, "dense")
            return Strip(self.loop.target, access, start, stride)

        position = function.variable(begin)
        with function.loop() as planes:
            planes.continue_if(position.value < end)
            row, column = position.value // columns, function.variable(position.value % columns)
            starts = [function.variable(start) for start in nest.locate(row, first_axis=1)]
            plane_end = ((row - row % rows + rows) * columns).min(end)
            rows_left = function.variable(rows - row % rows)
            for transposer in transposers.values():
                transposer.forget()
            with function.loop() as plane:
                count = (columns - column.value).min(plane_end - position.value)
                strips = [strip(k, start.value, rows_left.value) for k, start in enumerate(starts)]
                self.row(strips, dict(known), column.value, column.value + count)
                for start, stride in zip(starts, row_strides, strict=True):
                    start.value += stride
                position.value += count
                column.value = 0
                rows_left.value -= 1
                plane.continue_if(position.value < plane_end)
        if self.loop.streams:
            self.loop.target.order_streamed_stores(function)

    def hoist(self, known: dict[Node, Copies], nodes: Sequence[Node]) -> None:
        evaluate = Evaluator(self.function, self.loop.target, self.lanes, 1, known)
        known.update(zip(nodes, evaluate(nodes), strict=True))

    def row(
        self, strips: Sequence[Strip], known: dict[Node, Copies], begin: Register, end: Register
    ) -> None:
        """Partial vectors up to an aligned address, whole tiles, then partial vectors again."""
        function = self.function
        known |= {node: [strips[node.attribute].load(0, self.lanes)] for node in self.loop.uniform}
        self.hoist(known, self.loop.hoisted)
        if has_unbounded_loop(self.loop.body):
            self.queued_row(strips, known, begin, end)
            return

        has_tiles = len(self.loop.body) < _HUGE
        i = function.variable(begin)
        limit = function.variable(self.head_end(strips, begin, end) if has_tiles else end)
        with function.loop() as parts:
            with function.loop() as partial:
                partial.continue_if(i.value < limit.value)
                count = (limit.value - i.value).min(self.lanes)
                self.vectors(strips, known, i.value, 1, count, {})
                i.value += count
            parts.continue_if(i.value < end)
            if has_tiles:
                self.tiles(strips, known, i, end, self.copies, self.streaming(strips, i.value))
            if self.copies > 1 and len(self.loop.body) < _LIGHT:
                self.tiles(strips, known, i, end, 1, {})
            limit.value = end

    def tiles(
        self,
        strips: Sequence[Strip],
        known: dict[Node, Copies],
        i: Variable,
        end: Register,
        copies: int,
        streams: dict[int, Register],
    ) -> None:
        last = end - self.lanes * copies
        with self.function.loop() as tiles:
            tiles.continue_if(i.value <= last)
            self.vectors(strips, known, i.value, copies, None, streams)
            i.value += self.lanes * copies

    def queued_row(
        self, strips: Sequence[Strip], known: dict[Node, Copies], begin: Register, end: Register
    ) -> None:
        function, loop = self.function, self.loop

        def compute(loaded: dict[Node, Copies], active: Copies, slow: Stragglers) -> list[Copies]:
            evaluate = Evaluator(function, loop.target, *loop.tile, known | loaded, active, slow)
            return evaluate(loop.roots)

        reads = {node: strips[node.attribute] for node in self.varying}
        writes = list(
            zip((root.type for root in loop.roots), strips[self.first_write :], strict=True)
        )
        QueuedRow(function, loop.target, loop.tile, reads, writes).emit(begin, end, compute)

    def head_end(self, strips: Sequence[Strip], begin: Register, end: Register) -> Register:
        """Where whole tiles start: at the first output's next aligned address, in a long row."""
        k, step = next(iter(self.loop.outputs)), self.loop.output_step
        if not step:
            return begin
        # The count solves address + count * step = 0, modulo the alignment.
        size, address = step & -step, strips[k].address(begin).cast("ptrtoint", "i64")
        inverse = pow(step // size, -1, CACHE_LINE)
        aligned = (begin + (address * -inverse & (self.alignment(k) - 1)) // size).min(end)
        if self.loop.streams:
            return aligned
        return (end - begin >= _ALIGN_FROM_TILES * self.lanes * self.copies).select(aligned, begin)

    def alignment(self, k: int) -> int:
        step = self.loop.solid_step(k)
        lanes = self.lanes * self.copies if self.loop.outputs[k] else self.lanes
        return min(lanes * (step & -step), CACHE_LINE)

    def vectors(
        self,
        strips: Sequence[Strip],
        known: dict[Node, Copies],
        i: Register,
        copies: int,
        count: Register | None,
        streams: dict[int, Register],
    ) -> None:
        """Whole vectors, or one of `count` lanes. All loads come before all stores."""
        lanes = self.lanes
        starts = [i + copy * lanes for copy in range(copies)]
        separated: dict[int, Copies] = {}
        for bundle in self.loop.bundles:
            if bundle.operands[0] < self.first_write and (bundle.period > 1 or count is None):
                records = Records(self.loop.target, bundle, strips[bundle.operands[0]])
                fields = records.load(i, lanes, copies, count)
                separated.update(zip(bundle.operands, fields, strict=True))
        loaded = {
            node: separated.get(node.attribute)
            or [strips[node.attribute].load(start, lanes, count) for start in starts]
            for node in self.varying
        }
        active = None if count is None else [first_lanes(count, lanes)]
        evaluate = Evaluator(self.function, self.loop.target, lanes, copies, known | loaded, active)
        results = dict(enumerate(evaluate(self.loop.roots), self.first_write))
        for k, output in self.loop.outputs.items():
            for stream in self.function.either(streams[k]) if k in streams else (False,):
                if output:
                    fields = [results[field] for field in output.operands]
                    Records(self.loop.target, output, strips[k]).store(i, fields, count, stream)
                    continue
                for start, result in zip(starts, results[k], strict=True):
                    strips[k].store(start, result, count, stream=stream)

    def streaming(self, strips: Sequence[Strip], i: Register) -> dict[int, Register]:
        """For tiles from `i` on, whether each dense output bypasses the cache.

        It must be aligned. It must not be an input too, whose line is in the cache already.
        """
        conditions = {}
        for k in self.loop.outputs:
            if self.loop.streams and self.loop.solid_step(k):
                address, width = strips[k].address(i), self.alignment(k)
                conditions[k] = (address.cast("ptrtoint", "i64") & (width - 1)).equals(0)
                for read in strips[: self.first_write]:
                    conditions[k] &= read.address(i).differs(address)
        return conditions
