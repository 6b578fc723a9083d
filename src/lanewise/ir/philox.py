"""Philox4x32-10, the counter-based generator of Salmon, Moraes, Dror and Shaw (2011).

Ten rounds scramble a counter of four 32-bit words under a key of two. The stream's word i is word
`i % 4` of counter `i // 4`. A lane that works alone throws three words away, so four lanes that
want the four words of one counter, a *quad*, compute it together.
"""

from __future__ import annotations

from lanewise.ir.node import Node
from lanewise.ir.primitives import multiply_high, rare, select
from lanewise.ir.value import Value, constant, primitive
from lanewise.types.element import BOOL, UINT32

ROUNDS = 10
MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
KEY_STEPS = (0x9E3779B9, 0xBB67AE85)


def _halves(x: Value) -> tuple[Value, Value]:
    return x.to(UINT32), (x >> 32).to(UINT32)


def block(counter: Value, key: Value) -> tuple[Value, Value, Value, Value]:
    """The four uint32 words for a uint64 counter and key."""
    (a, b), (k0, k1), (m0, m1) = _halves(counter), _halves(key), MULTIPLIERS
    c = d = constant(0, UINT32)
    for _ in range(ROUNDS):
        a, b, c, d = multiply_high(c, m1) ^ b ^ k0, c * m1, multiply_high(a, m0) ^ d ^ k1, a * m0
        k0, k1 = k0 + KEY_STEPS[0], k1 + KEY_STEPS[1]
    return a, b, c, d


def word(position: Value, key: Value) -> Value:
    """The uint32 at a uint64 position of the stream. The key is the same in every lane."""
    a, b, c, d = block(position >> 2, key)
    low = position.to(UINT32)
    alone = select(low & 2 == 0, select(low & 1 == 0, a, b), select(low & 1 == 0, c, d))
    # Each step is a node of its own, so that a loop interleaves those of several vectors. They work
    # across lanes (see `codegen.instructions.philox`), and give nonsense in a lane out of its quad.
    state = earlier = primitive("quad_counters", position, result=UINT32)
    for number in range(ROUNDS):
        products = primitive("quad_products", state, attribute=number)
        state = Value(Node("quad_round", (products.node, earlier.node, key.node), UINT32, number))
        earlier = products
    together = primitive("quad_words", state, earlier)
    return rare(primitive("is_out_of_quad", position, result=BOOL), alone, together)
