"""Operands whose elements take turns in memory, as the channels of an (H, W, 3) image do.

A vector of each channel lies in three adjoining vectors' worth of memory. Those are loaded or
stored whole, and shuffles separate or interleave the channels in registers.

The taps of a stencil, `u[:-2]`, `u[1:-1]` and `u[2:]`, are such operands too, with a period of 1.
Their memory is loaded once, and shifted in registers.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lanewise.codegen.access import Access, Strip, first_lanes, from_memory, store_masked, to_memory
from lanewise.codegen.builder import Register
from lanewise.codegen.copies import Copies
from lanewise.codegen.instructions.portable import Target
from lanewise.codegen.vectors import concatenate, integers, lanes_of, shuffle, vector
from lanewise.types.element import BOOL, UINT8, ElementType


class Bundle(NamedTuple):
    """Some of a loop's operands, which share records of `period` elements."""

    type: ElementType
    period: int
    operands: tuple[int, ...]
    fields: tuple[int, ...]
    """Each operand's place in a record. They rise from 0."""

    @property
    def is_full(self) -> bool:
        return self.fields == tuple(range(self.period))


class Records:
    """A bundle along the vector axis. `first` is the strip of its first operand."""

    def __init__(self, target: Target, bundle: Bundle, first: Strip) -> None:
        self._bundle, start = bundle, first.address(0)
        self._register_bytes, self._opaque = target.register_bytes, target.opaque
        access = Access(UINT8 if bundle.type is BOOL else bundle.type, "dense")
        self._elements = Strip(target, access, start, start.function.operand(0))

    def load(self, i: Register, lanes: int, copies: int, count: Register | None) -> list[Copies]:
        """Each operand's vectors."""
        if self._bundle.period == 1:
            return self._load_taps(i, lanes, copies)
        if count is None and self._fits_words(lanes):
            words = [self._load_words(i + copy * lanes, lanes) for copy in range(copies)]
            return list(map(list, zip(*words, strict=True)))
        wide = self._lanes_together(lanes, copies)
        loads = [self._load(i + at, wide, count) for at in range(0, lanes * copies, wide)]
        pieces = [range(at, at + lanes) for at in range(0, wide, lanes)]
        return [
            [shuffle(x, x, piece) for x in field for piece in pieces]
            for field in zip(*loads, strict=True)
        ]

    def store(
        self, i: Register, fields: Sequence[Copies], count: Register | None, stream: bool
    ) -> None:
        lanes, copies = lanes_of(fields[0][0]), len(fields[0])
        together = self._lanes_together(lanes, copies) // lanes
        for copy in range(0, copies, together):
            values = [concatenate(field[copy : copy + together]) for field in fields]
            self._store(i + copy * lanes, values, count, stream)

    def _load_taps(self, i: Register, lanes: int, copies: int) -> list[Copies]:
        span = self._span(lanes * copies)
        starts = [min(start, span - lanes) for start in range(0, span, lanes)]
        parts = [self._elements.load(i + start, lanes) for start in starts]

        def tap(first: int) -> Register:
            if first in starts:
                return parts[starts.index(first)]
            k = first // lanes
            seam = starts[k] + lanes
            places = (
                e - starts[k] if e < seam else e - starts[k + 1] + lanes
                for e in range(first, first + lanes)
            )
            return shuffle(parts[k], parts[k + 1], places)

        return [
            [from_memory(tap(field + copy * lanes), self._bundle.type) for copy in range(copies)]
            for field in self._bundle.fields
        ]

    def _fits_words(self, lanes: int) -> bool:
        """Whether records of bytes go with 32-bit lanes, in registers of several 16-byte parts.

        Bytes move cheaply only within a part, so each record is first moved to its lane's part.
        """
        element, period, _, _ = self._bundle
        is_small = element.itemsize == 1 and period <= 4 and self._bundle.is_full
        return is_small and 4 * lanes == self._register_bytes > 16

    def _load_words(self, i: Register, lanes: int) -> list[Register]:
        element, period, _, fields = self._bundle
        x = self._elements.load(i * period, lanes * period)
        x = x.cast("bitcast", vector(lanes * period // 4, "i32"))
        spread = shuffle(x, x, (k // 4 * period + k % 4 % period for k in range(lanes)))
        spread = self._opaque(spread).cast("bitcast", vector(4 * lanes, "i8"))
        zeros, found = Register(x.function, spread.type, "zeroinitializer"), []
        for field in fields:
            sources = (k // 4 * 16 + k % 4 * period + field for k in range(lanes))
            words = shuffle(spread, zeros, (e for k in sources for e in (k, *[4 * lanes] * 3)))
            words = words.cast("bitcast", vector(lanes, "i32"))
            found.append(from_memory(words.cast("trunc", vector(lanes, "i8")), element))
        return found

    def _lanes_together(self, lanes: int, copies: int) -> int:
        """Narrow elements of several vectors are shuffled at once, in whole registers."""
        return min(max(self._register_bytes // self._bundle.type.itemsize, lanes), lanes * copies)

    def _load(self, i: Register, lanes: int, count: Register | None) -> list[Register]:
        """A vector for each operand. Nothing is touched past the last element that is wanted."""
        element, period, _, fields = self._bundle
        first, starts = i * period, [k * lanes for k in range(period)]
        if count is not None:
            parts = [
                self._elements.load(first + at, lanes, n) for at, n in self._parts(lanes, count)
            ]
        elif fields[-1] == period - 1:
            parts = [self._elements.load(first, lanes * period)]
        else:
            starts = [min(start, self._span(lanes) - lanes) for start in starts]
            parts = [self._elements.load(first + start, lanes) for start in starts]
        places = [e // lanes * lanes + e - starts[e // lanes] for e in range(lanes * period)]
        return [from_memory(_picked(parts, places[field::period]), element) for field in fields]

    def _store(
        self, i: Register, values: Sequence[Register], count: Register | None, stream: bool
    ) -> None:
        element, period, _, fields = self._bundle
        lanes, parts = lanes_of(values[0]), [to_memory(x, element) for x in values]
        sources = [fields.index(field) if field in fields else 0 for field in range(period)]
        places = [source * lanes + lane for lane in range(lanes) for source in sources]
        if count is None and self._bundle.is_full:
            self._elements.store(i * period, _picked(parts, places), stream=stream)
            return
        for at, n in self._parts(lanes, count or i.function.operand(lanes)):
            x = _picked(parts, places[at : at + lanes])
            if self._bundle.is_full:
                self._elements.store(i * period + at, x, n)
                continue
            mask = integers(
                i.function, "i1", (int(e % period in fields) for e in range(at, at + lanes))
            )
            mask = mask if count is None else mask & first_lanes(n, lanes)
            store_masked(self._elements.address(i * period + at), x, mask)

    def _span(self, records: int) -> int:
        return (records - 1) * self._bundle.period + self._bundle.fields[-1] + 1

    def _parts(self, lanes: int, count: Register) -> Iterator[tuple[int, Register]]:
        """Where each vector of `count` records starts, and how many elements it has."""
        period = self._bundle.period
        for at in range(0, lanes * period, lanes):
            yield at, (count * period + (self._span(0) - at)).min(lanes).max(0)


def _picked(parts: Sequence[Register], places: Sequence[int]) -> Register:
    """In the form in which LLVM knows an interleaved access, for which NEON has instructions."""
    unused = Register(parts[0].function, parts[0].type, "poison")
    half = 1 << max((len(parts) - 1).bit_length() - 1, 0)
    padded = [*parts, *[unused] * (2 * half - len(parts))]
    return shuffle(concatenate(padded[:half]), concatenate(padded[half:]), places)
