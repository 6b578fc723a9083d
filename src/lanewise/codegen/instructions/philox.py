"""Philox across lanes: each group of four holds the four words of one counter.

Seen as 64-bit lanes, the words (a, b, c, d) are two pairs. One widening multiplication gives both
of a round's products, and reversing the four halves puts each where the next round wants it.
"""

from __future__ import annotations

from lanewise.codegen.builder import Register
from lanewise.codegen.vectors import extract, integers, lanes_of, shuffle, splat, vector
from lanewise.ir.philox import KEY_STEPS, MULTIPLIERS

_LOW = 2**32 - 1


def is_out_of_quad(position: Register) -> Register:
    """The lanes that do not count on from a multiple of four in the first."""
    function, lanes = position.function, lanes_of(position)
    if lanes % 4:
        return function.constant(vector(lanes, "i1"), 1)
    first = extract(position, 0)
    is_apart = (position - splat(first, lanes)).differs(integers(function, "i64", range(lanes)))
    return is_apart | splat((first & 3).differs(0), lanes)


def counters(position: Register) -> Register:
    """The first lane's counter in the first quad, and those that follow it in the others."""
    function, lanes = position.function, lanes_of(position)
    if lanes % 4:
        return function.constant(vector(lanes, "i32"), 0)
    first = splat(extract(position, 0).binary("lshr", 2), lanes // 2)
    pairs = first + integers(function, "i64", [pair // 2 for pair in range(lanes // 2)])
    return (pairs & _in_turn(pairs, -1, 0)).cast("bitcast", vector(lanes, "i32"))


def one_round(words: Register, key: Register, number: int) -> Register:
    lanes = lanes_of(words)
    if lanes % 4:
        return words
    pairs = words.cast("bitcast", vector(lanes // 2, "i64"))
    keys = splat(extract(key, 0), lanes // 2).binary("lshr", _in_turn(pairs, 0, 32))
    keys = (keys + _in_turn(pairs, *(number * step for step in KEY_STEPS))) & _LOW
    products = ((pairs & _LOW) * _in_turn(pairs, *MULTIPLIERS)).cast("bitcast", words.type)
    turned = shuffle(products, products, [lane ^ 3 for lane in range(lanes)])
    mixed = pairs.binary("lshr", 32).binary("xor", keys)
    return turned.binary("xor", mixed.cast("bitcast", words.type))


def _in_turn(pairs: Register, first: int, second: int) -> Register:
    return integers(pairs.function, "i64", [first, second] * (lanes_of(pairs) // 2))
