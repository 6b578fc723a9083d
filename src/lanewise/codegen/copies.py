"""Values, masks and variables for the several vectors that are computed side by side."""

from __future__ import annotations

from functools import reduce

from lanewise.codegen.builder import Register
from lanewise.codegen.instructions.portable import Target
from lanewise.codegen.vectors import lane_of, lanes_of, vector

Copies = list[Register]
"""One node's value in each of the vectors that are computed side by side."""


class _WideMask(Register):
    """A mask that is also at hand as integers, which are -1 or 0 and fill a register.

    On a CPU without mask registers, that is what a comparison gives and a blend takes. But LLVM
    packs a mask into narrower lanes wherever paths meet, and wherever two widths do.
    """

    __slots__ = ("wide",)

    def __init__(self, wide: Register) -> None:
        mask = wide < 0
        super().__init__(mask.function, mask.type, mask.name)
        self.wide = wide


def _widened(target: Target, mask: Register) -> Register:
    if isinstance(mask, _WideMask):
        return mask.wide
    bits = min(max(8 * target.register_bytes // lanes_of(mask), 8), 64)
    return target.opaque(mask.cast("sext", vector(lanes_of(mask), f"i{bits}")))


def logic(target: Target, opcode: str, a: Register, b: Register) -> Register:
    """The "and", "or" or "xor" of two masks."""
    if target.has_mask_registers:
        return a.binary(opcode, b)
    return _WideMask(_widened(target, a).binary(opcode, _widened(target, b)))


def both(target: Target, a: Copies, b: Copies) -> Copies:
    return [logic(target, "and", *pair) for pair in zip(a, b, strict=True)]


def any_lane(target: Target, masks: Copies) -> Register:
    return target.any_lane(reduce(lambda a, b: logic(target, "or", a, b), masks))


class Variables:
    """A variable for each copy. A mask that `is_cold` leaves the few mask registers to others."""

    def __init__(self, target: Target, initial: Copies, *, is_cold: bool = False) -> None:
        self._target = target
        self._is_wide = lane_of(initial[0]) == "i1" and (is_cold or not target.has_mask_registers)
        self._each = [x.function.variable(self._stored(x)) for x in initial]

    @property
    def value(self) -> Copies:
        return [_WideMask(each.value) if self._is_wide else each.value for each in self._each]

    @value.setter
    def value(self, value: Copies) -> None:
        for each, x in zip(self._each, value, strict=False):
            each.value = self._stored(x)

    def assign_where(self, masks: Copies, value: Copies) -> None:
        for each, mask, x in zip(self._each, masks, value, strict=True):
            each.value = mask.select(self._stored(x), each.value)

    def _stored(self, x: Register) -> Register:
        return _widened(self._target, x) if self._is_wide else x
