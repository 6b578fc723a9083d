"""Loading and storing four steps of a fold at once, where the lanes lie along another axis."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.codegen.access import Access, Strip, from_memory, to_memory
from lanewise.codegen.builder import Register
from lanewise.codegen.instructions.portable import Target
from lanewise.codegen.vectors import concatenate, lanes_of, memory_type, shuffle, vector

QUAD = 4
_UNALIGNED = ", align 1"


def is_transposed(across: Access, along: Access) -> bool:
    """Whether the steps are neighbours in memory and the lanes are not."""
    return across.pattern in ("strided", "alternate") and along.pattern in ("dense", "reversed")


class Plane:
    """An operand whose lanes lie `across` one axis, and whose steps go `along` another."""

    def __init__(
        self,
        target: Target,
        accesses: tuple[Access, Access],
        start: Register,
        strides: tuple[Register, Register],
    ) -> None:
        self._target, self._start = target, start
        self._across, self._along = accesses
        self._lane_stride, self._step_stride = strides
        if self._along.step is not None:
            self._step_stride = start.function.operand(self._along.step)

    def strip(self, step: Register | int) -> Strip:
        start = self._start + self._step_stride * step
        return Strip(self._target, self._across, start, self._lane_stride)

    def load(
        self, i: Register, step: Register, steps: int, lanes: int, count: Register | None
    ) -> list[Register]:
        """The vector from lane `i` on, at each of `steps` steps."""
        if not self._transposes(steps, count):
            return [self.strip(step + k).load(i, lanes, count) for k in range(steps)]
        kind = vector(QUAD, memory_type(self._across.type))
        quads = [address.load(kind, _UNALIGNED) for address in self._quads(i, step, lanes)]
        each = lanes // QUAD
        vectors = [concatenate(quads[k : k + each]) for k in range(0, lanes, each)]
        for _ in range(2):
            pairs = list(zip(vectors[::2], vectors[1::2], strict=True))
            vectors = [shuffle(*pair, range(odd, 2 * lanes, 2)) for odd in (0, 1) for pair in pairs]
        return [from_memory(x, self._across.type) for x in self._in_order(vectors)]

    def store(
        self, i: Register, step: Register, values: Sequence[Register], count: Register | None
    ) -> None:
        if not self._transposes(len(values), count):
            for k, value in enumerate(values):
                self.strip(step + k).store(i, value, count)
            return
        vectors = [to_memory(x, self._across.type) for x in self._in_order(values)]
        lanes = lanes_of(vectors[0])
        zipped = [lane + side for lane in range(lanes) for side in (0, lanes)]
        for _ in range(2):
            pairs = zip(vectors[:2], vectors[2:], strict=True)
            halves = zipped[:lanes], zipped[lanes:]
            vectors = [shuffle(*pair, half) for pair in pairs for half in halves]
        for lane, address in enumerate(self._quads(i, step, lanes)):
            k, first = divmod(lane * QUAD, lanes)
            address.store(shuffle(vectors[k], vectors[k], range(first, first + QUAD)), _UNALIGNED)

    def _transposes(self, steps: int, count: Register | None) -> bool:
        return steps == QUAD and count is None and is_transposed(self._across, self._along)

    def _quads(self, i: Register, step: Register, lanes: int) -> list[Register]:
        """Where each lane's four elements start in memory."""
        first = self.strip(step if self._along.pattern == "dense" else step + QUAD - 1).address(i)
        return [first + self._lane_stride * lane for lane in range(lanes)]

    def _in_order(self, vectors: Sequence[Register]) -> Sequence[Register]:
        return vectors if self._along.pattern == "dense" else vectors[::-1]
