"""Philox across lanes: each group of four 32-bit lanes, a quad, works on one counter.

A round takes the words (a, b, c, d) to (high(c M1) ^ b ^ k0, low(c M1), high(a M0) ^ d ^ k1,
low(a M0)). Seen as 64-bit lanes, a quad is two pairs, whose low halves hold a and c. So one
multiplication gives both products, and b and d need not be moved out of them: each high half is
brought to where its partner from the last round lies. A round is then three instructions, and a and
c change places in every other one.

With fewer than four lanes every lane is out of its quad, and the other steps give anything.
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


def _pair_of_a(number: int) -> int:
    """Which pair holds a before round `number`. The other holds c."""
    return (number + 1) >> 1 & 1


def products(state: Register, number: int) -> Register:
    lanes = lanes_of(state)
    if lanes % 4:
        return state
    pairs = state.cast("bitcast", vector(lanes // 2, "i64"))
    multipliers = MULTIPLIERS[::-1] if _pair_of_a(number) else MULTIPLIERS
    return ((pairs & _LOW) * _in_turn(pairs, *multipliers)).cast("bitcast", state.type)


def one_round(products: Register, earlier: Register, key: Register, number: int) -> Register:
    """The next a and c. `earlier` has the last round's products, or at first the counters."""
    lanes = lanes_of(products)
    if lanes % 4:
        return products
    order = (1, 0) if _pair_of_a(number + 1) else (0, 1)
    keys = splat(extract(key, 0), lanes // 2)
    keys = keys.binary("lshr", _in_turn(keys, *(32 * i for i in order)))
    keys += _in_turn(keys, *(number * KEY_STEPS[i] for i in order))
    stays = _pair_of_a(number) == _pair_of_a(number + 1)
    highs = _in_quads(products, products, (3, 3, 1, 1) if stays else (1, 1, 3, 3))
    lows = earlier if number else _in_quads(earlier, earlier, (2, 2, 1, 1))
    return highs.binary("xor", lows).binary("xor", keys.cast("bitcast", highs.type))


def words(state: Register, products: Register) -> Register:
    """a, b, c and d in order, after the last round."""
    return state if lanes_of(state) % 4 else _in_quads(state, products, (2, 4, 0, 6))


def _in_quads(x: Register, y: Register, picks: tuple[int, ...]) -> Register:
    """The same lanes of each quad: 0 to 3 are x's, and 4 to 7 are y's."""
    lanes = lanes_of(x)
    return shuffle(x, y, [at + k % 4 + k // 4 * lanes for at in range(0, lanes, 4) for k in picks])


def _in_turn(pairs: Register, first: int, second: int) -> Register:
    return integers(pairs.function, "i64", [first, second] * (lanes_of(pairs) // 2))
