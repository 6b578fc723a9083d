"""The AArch64 target."""

from __future__ import annotations

from lanewise.codegen.builder import Function, Register
from lanewise.codegen.instructions.portable import Target


class Neon(Target):
    name = "neon"
    copies = 4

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
