"""The three x86-64 targets."""

from __future__ import annotations

from collections.abc import Callable

from lanewise.codegen.builder import Function, Register
from lanewise.codegen.instructions.portable import Target
from lanewise.codegen.vectors import in_pieces, integers, lane_type, lanes_of, vector
from lanewise.ir.node import Node
from lanewise.types.element import ElementType

_DEFAULT_MXCSR = 0x1F80
_CURRENT_ROUNDING = 4


class Baseline(Target):
    """SSE4.2. It has no FMA instruction, so that is a call to the C library's."""

    name = "baseline"
    cpu = "x86-64-v2"
    converts = frozenset[ElementType]()

    def use_default_float_mode(self, function: Function) -> Register:
        slot = function.stack("i32")
        function.call("void", "llvm.x86.sse.stmxcsr", slot)
        mode = slot.load("i32").cast("zext", "i64")
        # The low six bits are sticky flags. Leaving them alone makes this load a cheap one.
        self.set_float_mode(mode & 0x3F | _DEFAULT_MXCSR)
        return mode

    def set_float_mode(self, mode: Register) -> None:
        slot = mode.function.stack("i32")
        slot.store(mode.cast("trunc", "i32"))
        mode.function.call("void", "llvm.x86.sse.ldmxcsr", slot)

    def pause(self, function: Function) -> None:
        function.call("void", "llvm.x86.sse2.pause")

    def order_streamed_stores(self, function: Function) -> None:
        function.call("void", "llvm.x86.sse.sfence")


class Avx2(Baseline):
    name = "avx2"
    cpu = "x86-64-v3"
    register_bytes = 32
    copies = 4
    converts = Target.converts

    def masks_memory(self, element: ElementType) -> bool:
        return element.itemsize >= 4

    def emit_lookup(self, node: Node, index: Register) -> Register:
        if node.type.bits != 32 or len(node.attribute) > 16:
            return super().emit_lookup(node, index)

        def permute(table: Register, index: Register) -> Register:
            return index.function.call(index.type, "llvm.x86.avx2.permd", table, index)

        return _lookup_in_registers(node, index, 8, 1, permute)


class Avx512(Avx2):
    name = "avx512"
    cpu = "x86-64-v4"
    register_bytes = 64
    expanded = frozenset[str]()
    attributes = '"prefer-vector-width"="512" "min-legal-vector-width"="512"'

    def masks_memory(self, element: ElementType) -> bool:
        return True

    def emit_ldexp(self, node: Node, x: Register, n: Register) -> Register:
        return _masked_intrinsic("scalef", node, (x, n))

    def emit_exponent(self, node: Node, x: Register) -> Register:
        return _masked_intrinsic("getexp", node, (x,))

    def emit_significand(self, node: Node, x: Register) -> Register:
        unsigned_from_one_to_two = 0b0100
        return _masked_intrinsic("getmant", node, (x,), unsigned_from_one_to_two)

    def emit_lookup(self, node: Node, index: Register) -> Register:
        lanes = 512 // node.type.bits
        if node.type.bits == 8 or len(node.attribute) > 8 * lanes:
            return Target.emit_lookup(self, node, index)
        one, two = {16: ("hi", "hi"), 32: ("si", "d"), 64: ("di", "q")}[node.type.bits]

        def permute(*args: Register) -> Register:
            *tables, index = args
            call = index.function.call
            if len(tables) == 1:
                return call(index.type, f"llvm.x86.avx512.permvar.{one}.512", *args)
            name = f"llvm.x86.avx512.vpermi2var.{two}.512"
            return call(index.type, name, tables[0], index, tables[1])

        return _lookup_in_registers(node, index, lanes, 1 + (len(node.attribute) > lanes), permute)


def _masked_intrinsic(
    name: str, node: Node, args: tuple[Register, ...], *immediates: int
) -> Register:
    """An AVX-512 float instruction that LLVM has only in masked form, on every lane."""
    function, lanes = args[0].function, 512 // node.type.bits
    full_name = f"llvm.x86.avx512.mask.{name}.{'ps' if lanes == 16 else 'pd'}.512"
    flags = [function.constant("i32", immediate) for immediate in immediates]
    every_lane = function.constant(f"i{lanes}", -1)
    rounding = function.constant("i32", _CURRENT_ROUNDING)

    def emit(*pieces: Register) -> Register:
        first = pieces[0]
        return function.call(first.type, full_name, *pieces, *flags, first, every_lane, rounding)

    return in_pieces(lanes, emit, *args)


def _lookup_in_registers(
    node: Node, index: Register, lanes: int, registers: int, permute: Callable[..., Register]
) -> Register:
    """A table lookup by permutes that each read `registers` registers, and blends among them."""
    lane, span = f"i{node.type.bits}", lanes * registers

    def pick(entries: tuple[int, ...], index: Register) -> Register:
        if len(entries) > span:
            half = len(entries) // 2
            upper = (index & half).differs(0)
            return upper.select(pick(entries[half:], index), pick(entries[:half], index))
        entries *= span // len(entries)
        starts = range(0, span, lanes)
        return permute(
            *(integers(index.function, lane, entries[i : i + lanes]) for i in starts), index
        )

    bits = in_pieces(lanes, lambda piece: pick(node.attribute, piece), index)
    return bits.cast("bitcast", vector(lanes_of(index), lane_type(node.type)))
