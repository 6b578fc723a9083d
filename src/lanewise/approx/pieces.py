"""Functions that are given by a table of eight polynomials, which fits in vector registers.

The piece that holds x is told by three bits of the float `scale x + offset`. The last two of its
exponent and the first of its fraction give pieces that widen as x grows: with an offset of 2 they
end at 1, 2, 4, 6, 10, 14, 22 and 30. Three bits of its fraction give pieces of one width.
"""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.approx.polynomial import differentiated, polynomial
from lanewise.ir.primitives import fma, lookup
from lanewise.ir.value import Value

Pieces = Sequence[Sequence[float]]
"""(scale, offset, fraction bits, end), then a table of centres and one for each coefficient."""


def tabulated(x: Value, pieces: Pieces, order: int = 0) -> Value:
    """The function at x, or its derivative of some order. Meaningless outside the pieces."""
    h, coefficients = expansion(x, pieces, order)
    return polynomial(h, coefficients)


def expansion(x: Value, pieces: Pieces, order: int = 0) -> tuple[Value, list[Value]]:
    """The distance of x from its piece's centre, and that piece's coefficients."""
    (scale, offset, bits, _), centres, *tables = pieces
    position = fma(x, scale, offset) if scale != 1 else x + offset if offset else x
    index = position.bits >> x.type.fraction_bits - int(bits)
    rows = [differentiated(row, order) for row in zip(*tables, strict=True)]
    coefficients = [lookup(table, index, x.type) for table in zip(*rows, strict=True)]
    return x - lookup(centres, index, x.type), coefficients


def end_of(pieces: Pieces) -> float:
    return pieces[0][-1]
