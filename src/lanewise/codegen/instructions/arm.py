"""The AArch64 target."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.codegen.builder import Function, Register
from lanewise.codegen.instructions import high_products
from lanewise.codegen.instructions.permutes import Entries, lookup_by_permutes
from lanewise.codegen.instructions.portable import Target
from lanewise.codegen.vectors import integers, intrinsic, shuffle, vector
from lanewise.ir.node import Node

_TABLE_BYTES = 64
"""The most that one `tbl` reads."""
_ORDERINGS = ("less", "less_equal", "lesser", "greater")
_NEVER_SIGNALLING = ("constant", "fma", "sqrt")


class Neon(Target):
    name = "neon"
    copies = 4
    keeps_nan_bits = True

    def emit(self, node: Node, args: Sequence[Register]) -> Register:
        if node.primitive in _ORDERINGS and node.args[0].type.is_float:
            # LLVM turns orderings into `fminnm` and `fmaxnm`, which is right for quiet NaNs only.
            args = [
                register
                if arg.primitive in _NEVER_SIGNALLING
                else intrinsic("canonicalize", register)
                for arg, register in zip(node.args, args, strict=True)
            ]
        return super().emit(node, args)

    def emit_lookup(self, node: Node, index: Register) -> Register:
        size = node.type.itemsize
        if len(node.attribute) * size > 2 * _TABLE_BYTES:
            return super().emit_lookup(node, index)

        def permute(entries: Entries, index: Register) -> Register:
            function, kind = index.function, vector(16, "i8")
            table = b"".join(entry.to_bytes(size, "little") for entry in entries)
            registers = [
                integers(function, "i8", table[i : i + 16]) for i in range(0, len(table), 16)
            ]
            starts = ((index & (len(entries) - 1)) * size).cast("bitcast", kind)
            spread = shuffle(starts, starts, (i - i % size for i in range(16)))
            offsets = spread | integers(function, "i8", (i % size for i in range(16)))
            name = f"llvm.aarch64.neon.tbl{len(registers)}.v16i8"
            return function.call(kind, name, *registers, offsets).cast("bitcast", index.type)

        span = min(max(len(node.attribute) * size, 16), _TABLE_BYTES) // size
        return lookup_by_permutes(node, index, 16 // size, span, permute)

    def emit_multiply_fractions(self, node: Node, a: Register, b: Register) -> Register:
        return high_products.multiply_fractions_neon(node.type, a, b)

    def use_default_float_mode(self, function: Function) -> Register:
        mode = function.call("i64", "llvm.aarch64.get.fpcr")
        self.set_float_mode(function.operand(0))
        return mode

    def set_float_mode(self, mode: Register) -> None:
        function = mode.function
        with function.when(function.call("i64", "llvm.aarch64.get.fpcr").differs(mode)):
            function.call("void", "llvm.aarch64.set.fpcr", mode)

    def pause(self, function: Function) -> None:
        # `yield` is a no-op on most cores; an instruction barrier takes about as long as `pause`.
        function.call("void", "llvm.aarch64.isb", function.constant("i32", 15))
