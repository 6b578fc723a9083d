"""Running a series of stencil steps on one tile of rows after another, while it is in cache.

A step reads its neighbours' rows, so each step can finish fewer rows of a tile than the last did.
Three steps of `u[1:-1] = u[2:] + u[:-2]` on tiles of eight rows go like this:

    step 3    s s T T T T s s s s T T T T s s
    step 2    s T T T T T T s s T T T T T T s
    step 1    T T T T T T T T T T T T T T T T

First come the trapezoids (T), and then the seams (s) between them. This is split tiling: no element
is computed twice, no bit changes, and within each phase the tiles may run side by side.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from lanewise.graph import indexing
from lanewise.passes.program import Use
from lanewise.schedule.layout import Layout
from lanewise.schedule.plan import PlacedStage

_TILE_BYTES = (32 << 10, 512 << 10, 8 << 20)
"""For each level of cache."""
_ENOUGH_PASSES = 8
_FEWEST_ROWS = 8
_FEWEST_TILES = 8
_MOST_STAGES = 256


class Member(NamedTuple):
    """A stage of a series. It leaves `before` rows at a tile's start and `after` at its end."""

    placed: PlacedStage
    rows: range
    before: int
    after: int


class Tiles(NamedTuple):
    members: Sequence[Member]
    rows: int


class _Reach(NamedTuple):
    """The rows of a buffer that a stage touches, from its own row. None if they do not follow."""

    buffer: int
    shifts: range | None
    is_write: bool


OuterAxis = Callable[[PlacedStage], int | None]
"""The axis whose rows are consecutive ranges of a stage's work. None if it cannot be cut so."""


def in_tiles(
    stages: Sequence[PlacedStage], layouts: Sequence[Layout], outer_axis: OuterAxis
) -> Iterator[PlacedStage | Tiles]:
    """The stages in order, with each series that is best run tile by tile as `Tiles`."""
    start = 0
    while start < len(stages):
        rest = stages[start : start + _MOST_STAGES]
        found = (_series(rest, layouts, outer_axis, size) for size in _TILE_BYTES)
        tiles = _best(found) if len(rest) > 1 else None
        yield tiles or rest[0]
        start += len(tiles.members) if tiles else 1


def _best(candidates: Iterable[Tiles | None]) -> Tiles | None:
    """The first that does enough with a tile while it has it, or else the one that does most."""
    best = None
    for tiles in filter(None, candidates):
        best = tiles if not best or len(tiles.members) > len(best.members) else best
        sizes = [math.prod(member.placed.shape) for member in best.members]
        if sum(sizes) >= _ENOUGH_PASSES * max(sizes):
            break
    return best


def _series(
    stages: Sequence[PlacedStage], layouts: Sequence[Layout], outer_axis: OuterAxis, size: int
) -> Tiles | None:
    """As many leading stages as can share tiles of `size` bytes, if that is of any use."""
    first = stages[0].stage
    if sum(layouts[b].nbytes for b in {u.buffer for u in first.reads + first.writes}) < 4 * size:
        return None
    hazards, members = _Hazards(), list[Member]()
    row_bytes: dict[int, int] = {}
    rows, margins, reuses = 0, 1, False
    for placed in stages:
        if (axis := outer_axis(placed)) is None or not (found := _reaches(placed, axis, layouts)):
            break
        own, reaches = found
        if not hazards.admits(reaches):
            break
        before, after = hazards.margins(reaches)
        row_bytes |= {b: _rows_of(layouts[b])[1] for b, shifts, _ in reaches if shifts}
        fitting = size // max(sum(row_bytes.values()), 1)
        if fitting < max(margins, before + after, _FEWEST_ROWS):
            break
        rows, margins = fitting, max(margins, before + after)
        reuses |= len(own) > 1 and any(b in hazards.written for b, _, w in reaches if not w)
        members.append(Member(placed, own, before, after))
        hazards.add(reaches, before, after)
    if not reuses:
        return None
    # Tiles are made smaller, as far as their margins allow, until threads can share them.
    length = max(member.rows.stop for member in members)
    rows = min(rows, max(length // _FEWEST_TILES, margins))
    return Tiles(members, rows) if length >= rows * _FEWEST_TILES // 2 else None


class _Hazards:
    """For each buffer, the rows at each end of a tile that stages so far use in the seams.

    A later stage's trapezoid must keep off those: it would read them too early, or overwrite them.
    """

    def __init__(self) -> None:
        self.written: dict[int, tuple[int, int]] = {}
        self._touched: dict[int, tuple[int, int]] = {}
        self._read_anywhere: set[int] = set()

    def admits(self, reaches: Sequence[_Reach]) -> bool:
        """Whether a stage shares a buffer with the series, and all that is written goes by rows."""
        self._read_anywhere.update(buffer for buffer, shifts, _ in reaches if shifts is None)
        changed = (b for b, _, is_write in reaches if is_write or b in self.written)
        is_related = not self._touched or any(reach.buffer in self._touched for reach in reaches)
        return is_related and self._read_anywhere.isdisjoint(changed)

    def margins(self, reaches: Sequence[_Reach]) -> tuple[int, int]:
        before = after = 0
        for buffer, shifts, is_write in reaches:
            if shifts and (ends := (self._touched if is_write else self.written).get(buffer)):
                before, after = max(before, ends[0] - shifts[0]), max(after, ends[1] + shifts[-1])
        return before, after

    def add(self, reaches: Sequence[_Reach], before: int, after: int) -> None:
        for buffer, shifts, is_write in reaches:
            if shifts:
                new = before + shifts[-1], after - shifts[0]
                for table in (self._touched, self.written) if is_write else (self._touched,):
                    old = table.get(buffer, new)
                    table[buffer] = max(old[0], new[0]), max(old[1], new[1])


def _reaches(
    placed: PlacedStage, axis: int, layouts: Sequence[Layout]
) -> tuple[range, list[_Reach]] | None:
    """The rows that a stage writes, and how far from each it reads and writes."""
    stage, shape = placed.stage, placed.shape

    def subscript(use: Use) -> indexing.Subscript | None:
        outermost = _rows_of(layouts[use.buffer])[0] if use.way == "element" else None
        return None if outermost is None else use.subscripts[outermost]

    written = subscript(stage.writes[0])
    if written is None or written.steps not in ((), ((axis, 1),)):
        return None
    one_row = (*shape[:axis], 1, *shape[axis + 1 :]) if written.steps else shape

    def shifts(use: Use) -> range | None:
        own = subscript(use)
        if own is None or not set(written.steps) <= set(own.steps):
            return None
        (reached,) = indexing.bounds((own,), one_row)
        return range(reached.start - written.offset, reached.stop - written.offset)

    uses = [(use, False) for use in stage.reads] + [(use, True) for use in stage.writes]
    rows = range(written.offset, written.offset + (shape[axis] if written.steps else 1))
    return rows, [_Reach(use.buffer, shifts(use), is_write) for use, is_write in uses]


def _rows_of(layout: Layout) -> tuple[int | None, int]:
    """The outermost axis in memory, and its stride."""
    strides = {axis: abs(s) for axis, s in enumerate(layout.strides) if layout.shape[axis] > 1}
    return max(strides.items(), key=lambda pair: pair[1], default=(None, 0))
