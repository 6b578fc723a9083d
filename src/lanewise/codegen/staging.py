"""Copying an awkward operand to the stack, a little at a time, so that the loop finds it dense."""

from __future__ import annotations

from lanewise.codegen.access import Access, Pattern, Strip
from lanewise.codegen.builder import Function, Register
from lanewise.codegen.instructions.portable import Target
from lanewise.codegen.vectors import shuffle, vector
from lanewise.types.element import ElementType, unsigned

BLOCK = 256
"""The most columns of a row that has a transposed operand."""
JOINED = 512
"""The most columns of a row that is joined from short ones."""
_PIECE_BYTES = 32
_MAX_SIDE = 16


class Transposer:
    """For an operand that is dense across the loop's rows instead of along them."""

    def __init__(self, function: Function, target: Target, element: ElementType) -> None:
        self._function, self._size, self._lane = function, element.itemsize, f"i{element.bits}"
        self._side = min(target.register_bytes // self._size, _MAX_SIDE)
        self._pitch = BLOCK * self._size
        self._buffer = function.stack(f"[{self._side * self._pitch} x i8]", 64)
        self._next_row = function.variable(self._side)

    def forget(self) -> None:
        self._next_row.value = self._side

    def row(self, start: Register, stride: Register, columns: Register, rows: Register) -> Register:
        """The staged copy of the next row, which is at `start` and is the first of `rows`."""
        with self._function.when(self._next_row.value.equals(self._side)):
            self._fill(start, stride, columns, rows.min(self._side))
            self._next_row.value = 0
        row = self._next_row.value
        self._next_row.value = row + 1
        return self._buffer + row * self._pitch

    def _fill(self, start: Register, stride: Register, columns: Register, rows: Register) -> None:
        function, side, size = self._function, self._side, self._size
        in_squares = rows.equals(side).select(columns & -side, 0)
        with function.counting(0, in_squares, side) as column:
            sources = (start + (column + i) * stride for i in range(side))
            square = [source.load(vector(side, self._lane), ", align 1") for source in sources]
            for row, line in enumerate(_transposed(square)):
                (self._buffer + column * size + row * self._pitch).store(line)
        with function.counting(in_squares, columns) as column, function.counting(0, rows) as i:
            element = (start + column * stride + i * size).load(self._lane, ", align 1")
            (self._buffer + column * size + i * self._pitch).store(element)


class Joiner:
    """For an operand whose short rows, each of `length` elements in `pattern`, do not adjoin.

    `bound` is a power of two that `length` does not exceed.
    """

    def __init__(
        self, target: Target, element: ElementType, pattern: Pattern, length: Register, bound: int
    ) -> None:
        self._target, self._function, self._length = target, length.function, length
        self._access = Access(unsigned(element.bits), pattern)
        self._is_one_piece = pattern == "uniform" or bound * element.itemsize <= _PIECE_BYTES
        self._lanes = bound if pattern == "uniform" else _PIECE_BYTES // element.itemsize
        room = (JOINED + self._lanes) * element.itemsize
        self._buffer = self._function.stack(f"[{room} x i8]", 64)
        self._staged = self._function.variable(self._function.constant("ptr", 0))

    def row(self, start: Register, stride: Register, columns: Register) -> Register:
        """The staged copy of `columns` elements, from rows at `start` that are `stride` apart."""
        function, length, size = self._function, self._length, self._access.type.itemsize
        lanes = self._lanes
        # A row that is broadcast to every row of the loop is staged just once.
        with function.when(start.differs(self._staged.value)):
            self._staged.value = start
            last_piece = function.operand(0) if self._is_one_piece else (length - 1) & -lanes
            source = function.variable(start)
            with function.counting(0, columns, length) as column:
                strip = Strip(self._target, self._access, source.value, stride)
                to = self._buffer + column * size
                with function.counting(0, last_piece, lanes) as i:
                    (to + i * size).store(strip.load(i, lanes), ", align 1")
                # What this writes past the row's end, the next row overwrites.
                strip.copy(last_piece, lanes, length - last_piece, to + last_piece * size)
                source.value += stride
        return self._buffer


def _transposed(square: list[Register]) -> list[Register]:
    """Interleaving the two halves log2(n) times swaps the bits of row and column numbers."""
    side = len(square)
    half = side // 2
    zips = [[lane + k * side for lane in range(at, at + half) for k in (0, 1)] for at in (0, half)]
    for _ in range(half.bit_length()):
        square = [
            shuffle(square[i], square[i + half], picks) for i in range(half) for picks in zips
        ]
    return square
