"""NVIDIA GPUs. Nothing here may be approximate, flush subnormals or fuse a multiply and an add."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import ClassVar

from lanewise.codegen.builder import Function, Register
from lanewise.codegen.instructions.portable import Target
from lanewise.codegen.vectors import assemble, extract, lanes_of, vector
from lanewise.ir.node import Node
from lanewise.types.element import BFLOAT16, FLOAT16


class Ptx(Target):
    """A vector is a few elements of one thread. The driver translates sm_80 for later chips."""

    name = "ptx"
    triple = "nvptx64-nvidia-cuda"
    cpu = "sm_80"
    has_mask_registers = True
    is_interruptible = False
    table_space = "addrspace(1)"
    pointer: ClassVar[str] = "ptr addrspace(1)"
    entry_prefix: ClassVar[str] = "ptx_kernel"

    def special_register(self, function: Function, name: str) -> Register:
        """The thread's number in its block ("tid"), or the block's in the grid ("ctaid")."""
        return function.call("i32", f"llvm.nvvm.read.ptx.sreg.{name}.x")

    def lacks(self, node: Node) -> bool:
        return not _rounds_to_bfloat16(node) and super().lacks(node)

    # LLVM 20 ends the process if it finds the upper half of a product in a vector of one lane.
    def emit_multiply(self, node: Node, a: Register, b: Register) -> Register:
        return a.binary("fmul", b) if node.type.is_float else _on_scalars(Register.__mul__, a, b)

    def emit_multiply_high(self, node: Node, a: Register, b: Register) -> Register:
        return _on_scalars(partial(super().emit_multiply_high, node), a, b)

    def guarded_shift(self, opcode: str, x: Register, count: Register, bits: int) -> Register:
        # LLVM would leave the guard to the instruction, which sees only the count's low 32 bits.
        return count.compare("icmp ult", bits).select(x.binary(opcode, count & (bits - 1)), 0)

    def emit_convert(self, node: Node, x: Register) -> Register:
        halves, words = (vector(lanes_of(x), lane) for lane in ("i16", "i32"))
        if _rounds_to_bfloat16(node):
            return x.cast("fptrunc", vector(lanes_of(x), "bfloat")).cast("bitcast", halves)
        converted = super().emit_convert(node, x)
        if node.args[0].type is not FLOAT16:
            return converted
        # The instruction drops a NaN's sign, which `signbit` and `copysign` read.
        sign = x.cast("sext", words) & -(2**31)
        return (converted.cast("bitcast", words) | sign).cast("bitcast", converted.type)


def _on_scalars(emit: Callable[..., Register], a: Register, b: Register) -> Register:
    return assemble([emit(extract(a, lane), extract(b, lane)) for lane in range(lanes_of(a))])


def _rounds_to_bfloat16(node: Node) -> bool:
    return node.primitive == "convert" and node.type is BFLOAT16
