"""Philox across lanes: each group of four holds the four words of one counter.

Seen as 64-bit lanes, the words (a, b, c, d) are two pairs. One widening multiplication gives both
of a round's products, and reversing the four halves puts each where the next round wants it.
"""

from __future__ import annotations

from lanewise.codegen.builder import Register
from lanewise.codegen.vectors import integers, lanes_of, shuffle, vector
from lanewise.ir.philox import KEY_STEPS, MULTIPLIERS, ROUNDS

_LOW = 2**32 - 1


def is_out_of_quad(position: Register) -> Register:
    """The lanes for which `in_quads` does not give the word at `position`."""
    function, lanes = position.function, lanes_of(position)
    if lanes % 4:
        return function.constant(vector(lanes, "i1"), 1)
    first = shuffle(position, position, [0] * lanes) & -4
    return position.differs(first + integers(function, "i64", range(lanes)))


def in_quads(position: Register, key: Register) -> Register:
    """The words of the stream from the first lane's counter on."""
    function, lanes = position.function, lanes_of(position)
    words, pairs = vector(lanes, "i32"), vector(lanes // 2, "i64")
    if lanes % 4:
        return function.constant(words, 0)

    def in_turn(first: int, second: int) -> Register:
        return integers(function, "i64", [first, second] * (lanes // 4))

    counters = shuffle(position, position, [0] * (lanes // 2)).binary("lshr", 2)
    counters += integers(function, "i64", [pair // 2 for pair in range(lanes // 2)])
    state = counters & in_turn(-1, 0)
    keys = shuffle(key, key, [0] * (lanes // 2)).binary("lshr", in_turn(0, 32))
    for i in range(ROUNDS):
        products = ((state & _LOW) * in_turn(*MULTIPLIERS)).cast("bitcast", words)
        turned = shuffle(products, products, [lane ^ 3 for lane in range(lanes)])
        round_keys = (keys + in_turn(*(i * step for step in KEY_STEPS))) & _LOW
        mixed = state.binary("lshr", 32).binary("xor", round_keys)
        state = turned.cast("bitcast", pairs).binary("xor", mixed)
    return state.cast("bitcast", words)
