"""The three x86-64 targets."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import ClassVar

from lanewise.codegen.builder import Function, Register
from lanewise.codegen.instructions import high_products
from lanewise.codegen.instructions.permutes import Entries, gather_by_permutes, lookup_by_permutes
from lanewise.codegen.instructions.portable import Target
from lanewise.codegen.vectors import (
    in_pieces,
    integers,
    intrinsic,
    lane_of,
    lanes_of,
    shuffle,
    vector,
)
from lanewise.ir.node import Node
from lanewise.types.element import FLOAT64, INT64, UINT64, ElementType

_DEFAULT_MXCSR = 0x1F80
_CURRENT_ROUNDING = 4
_HALF_WORD = 2**32 - 1
_AS_FLOATS = {"float": "float", "double": "double", "i32": "float", "i64": "double"}


class Baseline(Target):
    """SSE4.2. It has no FMA instruction, so that is a call to the C library's."""

    name = "baseline"
    cpu = "x86-64-v2"
    converts = frozenset[ElementType]()
    keeps_nan_bits = True

    def opaque(self, x: Register) -> Register:
        if (floats := _AS_FLOATS.get(lane_of(x))) is None:
            return x
        as_floats = x.cast("bitcast", vector(lanes_of(x), floats))
        return intrinsic("arithmetic.fence", as_floats).cast("bitcast", x.type)

    def emit_multiply(self, node: Node, a: Register, b: Register) -> Register:
        if node.type is not UINT64:
            return a.binary("fmul" if node.type.is_float else "mul", b)
        # Half words multiply in one instruction, but LLVM cannot see one made outside the loop.
        pairs = zip((a, b), node.args, strict=True)
        a, b = (x & _HALF_WORD if _is_half_word(arg) else x for x, arg in pairs)
        return a * b

    def emit_multiply_fractions(self, node: Node, a: Register, b: Register) -> Register:
        return high_products.multiply_fractions_x86(node.type, a, b, self.register_bytes)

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
    converts_wide_integers: ClassVar[bool] = False
    table_registers: ClassVar[int] = 4
    # Otherwise spilled registers straddle cache lines and pages, which can halve the speed.
    attributes = '"stackrealign" alignstack(32)'

    def lacks(self, node: Node) -> bool:
        # Before AVX-512, LLVM converts between float64 and 64-bit integers a lane at a time.
        if node.primitive == "convert" and not self.converts_wide_integers:
            sides = {node.type, node.args[0].type}
            if sides in ({FLOAT64, INT64}, {FLOAT64, UINT64}):
                return True
        if node.primitive == "gather":  # Permutes serve a table of a few registers.
            is_short = 0 < 64 * node.attribute <= self.table_registers * self.register_bytes
            return not (is_short and self.masks_memory(node.type))
        return super().lacks(node)

    def emit_gather(self, node: Node, start: Register, index: Register, size: Register) -> Register:
        return gather_by_permutes(node, start, index, size, self.register_bytes, self.permute)

    def permute(self, table: Sequence[Register], index: Register) -> Register:
        """Lanes of one or two registers, by the low bits of `index`."""
        words, call = vector(8, "i32"), index.function.call
        picks = index.cast("bitcast", words)
        if lane_of(index) == "i64":
            lows = shuffle(picks, picks, (0, 0, 2, 2, 4, 4, 6, 6))
            picks = lows + lows + integers(index.function, "i32", (0, 1) * 4)
        found = [call(words, "llvm.x86.avx2.permd", x.cast("bitcast", words), picks) for x in table]
        either = (picks.binary("shl", 28) < 0).select(found[-1], found[0])
        return either.cast("bitcast", index.type)

    def masks_memory(self, element: ElementType) -> bool:
        return element.itemsize >= 4

    def emit_lookup(self, node: Node, index: Register) -> Register:
        if len(node.attribute) > {32: 32, 64: 16}.get(node.type.bits, 0):
            return super().emit_lookup(node, index)
        permute = _permute_words if node.type.bits == 32 else _permute_double_words
        return lookup_by_permutes(node, index, 256 // node.type.bits, 8, permute)


class Avx512(Avx2):
    name = "avx512"
    cpu = "x86-64-v4"
    register_bytes = 64
    expanded = frozenset[str]()
    converts_wide_integers = True
    table_registers = 16
    has_mask_registers = True
    attributes = (
        '"stackrealign" alignstack(64) "prefer-vector-width"="512" "min-legal-vector-width"="512"'
    )

    def masks_memory(self, element: ElementType) -> bool:
        return True

    def either(self, groups: Iterable[Sequence[Register]]) -> Register:
        # A comparison can "and" its result into a mask for nothing, but cannot "or" it.
        neither = (reduce(Register.__and__, (~mask for mask in masks)) for masks in groups)
        return ~reduce(Register.__and__, neither)

    def emit_convert(self, node: Node, x: Register) -> Register:
        source, target = node.args[0].type, node.type
        if source.is_integer and target.is_integer and (source.bits, target.bits) == (64, 32):
            # One permute of two registers, where LLVM would narrow each and then join them.
            words = x.cast("bitcast", vector(2 * lanes_of(x), "i32"))
            return shuffle(words, words, range(0, lanes_of(words), 2))
        return super().emit_convert(node, x)

    def emit_minimum(self, node: Node, a: Register, b: Register) -> Register:
        return _extreme(node, a, b)

    def emit_maximum(self, node: Node, a: Register, b: Register) -> Register:
        return _extreme(node, a, b)

    def emit_ldexp(self, node: Node, x: Register, n: Register) -> Register:
        return _masked_intrinsic("scalef", node, (x, n))

    def emit_exponent(self, node: Node, x: Register) -> Register:
        return _masked_intrinsic("getexp", node, (x,))

    def emit_significand(self, node: Node, x: Register) -> Register:
        unsigned_from_one_to_two = 0b0100
        return _masked_intrinsic("getmant", node, (x,), unsigned_from_one_to_two)

    def emit_log_significand(self, node: Node, x: Register) -> Register:
        nan_below_zero = 0b1100
        return _masked_intrinsic("getmant", node, (x,), nan_below_zero)

    def emit_lookup(self, node: Node, index: Register) -> Register:
        lanes = 512 // node.type.bits
        if node.type.bits == 8 or len(node.attribute) > 8 * lanes:
            return Target.emit_lookup(self, node, index)

        def permute(entries: Entries, index: Register) -> Register:
            parts = (entries[at : at + lanes] for at in range(0, len(entries), lanes))
            return self.permute([integers(index.function, lane_of(index), x) for x in parts], index)

        span = lanes if len(node.attribute) <= lanes else 2 * lanes
        return lookup_by_permutes(node, index, lanes, span, permute)

    def permute(self, table: Sequence[Register], index: Register) -> Register:
        one, two = {"i16": ("hi", "hi"), "i32": ("si", "d"), "i64": ("di", "q")}[lane_of(index)]
        name = f"permvar.{one}" if len(table) == 1 else f"vpermi2var.{two}"
        operands = table[0], index, *table[1:]
        return index.function.call(index.type, f"llvm.x86.avx512.{name}.512", *operands)


def _is_half_word(node: Node) -> bool:
    last = node.args[-1].number if node.args else None
    return (node.primitive, last) in (("and", _HALF_WORD), ("shift_right", 32))


def _extreme(node: Node, a: Register, b: Register) -> Register:
    """VRANGE orders the zeros, which leaves only NaN. Other constants need no such care."""
    if any(arg.number for arg in node.args):
        return intrinsic(node.primitive, a, b)
    with_own_sign = 0b0100 | (node.primitive == "maximum")
    ordered = _masked_intrinsic("range", node, (a, b), with_own_sign)
    return a.compare("fcmp ord", b).select(ordered, a.binary("fadd", b))  # An operand's own NaN.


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


def _permute_words(entries: Entries, index: Register) -> Register:
    table = integers(index.function, "i32", entries)
    return index.function.call(index.type, "llvm.x86.avx2.permd", table, index)


def _permute_double_words(entries: Entries, index: Register) -> Register:
    """AVX2 permutes only 32-bit words by a variable index, so each half has its own table."""
    words = index.cast("bitcast", vector(8, "i32"))
    uppers, lowers = zip(*(divmod(entry, 1 << 32) for entry in entries), strict=True)
    if not any(lowers):
        return _permute_words(uppers, words).cast("bitcast", index.type).binary("shl", 32)
    upper = _permute_words(uppers, shuffle(words, words, (0, 0, 2, 2, 4, 4, 6, 6)))
    both = shuffle(_permute_words(lowers, words), upper, (0, 9, 2, 11, 4, 13, 6, 15))
    return both.cast("bitcast", index.type)
