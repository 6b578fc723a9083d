"""Values and variables for the several vectors that are computed side by side."""

from __future__ import annotations

from functools import reduce

from lanewise.codegen.builder import Register
from lanewise.codegen.instructions.portable import Target
from lanewise.codegen.vectors import lane_of, lanes_of, vector

Copies = list[Register]
"""One node's value in each of the vectors that are computed side by side."""


class Variables:
    """A variable for each copy.

    Without mask registers, a mask is kept as wide as a comparison makes it. LLVM would pack and
    unpack it wherever two paths meet. So is one that `is_cold`, to spare those few registers.
    """

    def __init__(self, target: Target, initial: Copies, *, is_cold: bool = False) -> None:
        first = initial[0]
        self._is_widened = lane_of(first) == "i1" and (is_cold or not target.has_mask_registers)
        bits = min(max(8 * target.register_bytes // lanes_of(first), 8), 64)
        self._kind = vector(lanes_of(first), f"i{bits}") if self._is_widened else first.type
        self._each = [first.function.variable(x.cast("sext", self._kind)) for x in initial]

    @property
    def value(self) -> Copies:
        return [each.value < 0 if self._is_widened else each.value for each in self._each]

    @value.setter
    def value(self, value: Copies) -> None:
        for each, x in zip(self._each, value, strict=False):
            each.value = x.cast("sext", self._kind)

    def assign_where(self, masks: Copies, value: Copies) -> None:
        for each, mask, x in zip(self._each, masks, value, strict=True):
            each.value = mask.select(x.cast("sext", self._kind), each.value)


def both(a: Copies, b: Copies) -> Copies:
    return list(map(Register.__and__, a, b))


def any_lane(target: Target, masks: Copies) -> Register:
    return target.any_lane(reduce(Register.__or__, masks))
