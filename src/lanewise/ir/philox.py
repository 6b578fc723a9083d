"""Philox4x32-10, the counter-based generator of Salmon, Moraes, Dror and Shaw (2011).

Ten rounds scramble a counter of four 32-bit words under a key of two. The stream's word i is word
`i % 4` of counter `i // 4`. A lane that works alone throws three words away, so four lanes that
want the four words of one counter, a *quad*, compute it together.
"""

from __future__ import annotations

from lanewise.ir.primitives import rare, select
from lanewise.ir.value import Value, constant, primitive
from lanewise.types.element import BOOL, UINT32

ROUNDS = 10
MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_LOW = 2**32 - 1


def block(counter: Value, key: Value) -> list[Value]:
    """The four words for a uint64 counter and key, each in the low half of a uint64."""
    zero = constant(0, counter.type)
    a, b, c, d = counter & _LOW, counter >> 32, zero, zero
    for i in range(ROUNDS):
        keys = key + i * KEY_STEPS[0], (key >> 32) + i * KEY_STEPS[1]
        p, q = (a & _LOW) * MULTIPLIERS[0], (c & _LOW) * MULTIPLIERS[1]
        a, b, c, d = q >> 32 ^ b ^ keys[0], q, p >> 32 ^ d ^ keys[1], p
    return [each & _LOW for each in (a, b, c, d)]


def word(position: Value, key: Value) -> Value:
    """The uint32 at a uint64 position of the stream. The key is the same in every lane."""
    a, b, c, d = block(position >> 2, key)
    is_even = position & 1 == 0
    alone = select(position & 2 == 0, select(is_even, a, b), select(is_even, c, d)).to(UINT32)
    together = primitive("philox_in_quads", position, key, result=UINT32)
    return rare(primitive("is_out_of_quad", position, result=BOOL), alone, together)
