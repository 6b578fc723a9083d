"""The upper half of an integer product, without leaving the operands' width for long."""

from __future__ import annotations

from functools import partial

from lanewise.codegen.builder import Register
from lanewise.codegen.vectors import in_pieces, intrinsic, lanes_of, shuffle, vector
from lanewise.types.element import ElementType


def _wide_product(element: ElementType, a: Register, b: Register) -> Register:
    wide = a.type.replace(f"i{element.bits}", f"i{2 * element.bits}")
    extend = "sext" if element.kind == "int" else "zext"
    return a.cast(extend, wide) * b.cast(extend, wide)


def multiply_high(element: ElementType, a: Register, b: Register) -> Register:
    """LLVM knows this form, and has an instruction or a short idiom for it on every target."""
    return _wide_product(element, a, b).binary("lshr", element.bits).cast("trunc", a.type)


def multiply_fractions(element: ElementType, a: Register, b: Register) -> Register:
    product = _wide_product(element, a, b) + (1 << (element.bits - 2))
    return _saturated(element, product.binary("lshr", element.bits - 1).cast("trunc", a.type))


def _saturated(element: ElementType, wrapped: Register) -> Register:
    """Only MIN times MIN overflows, and only it gives MIN."""
    return wrapped.differs(int(element.min)).select(wrapped, int(element.max))


def multiply_fractions_x86(
    element: ElementType, a: Register, b: Register, register_bytes: int
) -> Register:
    def pmulhrsw(a: Register, b: Register) -> Register:
        name = {16: "ssse3.pmul.hr.sw.128", 32: "avx2.pmul.hr.sw", 64: "avx512.pmul.hr.sw.512"}
        return a.function.call(a.type, f"llvm.x86.{name[register_bytes]}", a, b)

    def pmuldq(a: Register, b: Register) -> Register:
        """It multiplies the even lanes in place, which spares widening and narrowing."""
        lanes = lanes_of(a)

        def rounded(parity: int) -> Register:
            picks = [lane & ~1 | parity for lane in range(lanes)]
            x, y = (shuffle(v, v, picks).cast("bitcast", vector(lanes // 2, "i64")) for v in (a, b))
            x, y = (v.binary("shl", 32).binary("ashr", 32) for v in (x, y))
            return x * y + 2**30

        even, odd = rounded(0).binary("lshr", 31), rounded(1).binary("shl", 1)
        picks = (lane + lane % 2 * lanes for lane in range(lanes))
        return shuffle(even.cast("bitcast", a.type), odd.cast("bitcast", a.type), picks)

    instruction = pmulhrsw if element.bits == 16 else pmuldq
    return _saturated(element, in_pieces(register_bytes // element.itemsize, instruction, a, b))


def multiply_fractions_neon(element: ElementType, a: Register, b: Register) -> Register:
    return in_pieces(16 // element.itemsize, partial(intrinsic, "aarch64.neon.sqrdmulh"), a, b)
