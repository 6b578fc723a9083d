"""Random chains of the digests' cases, in mixed types. LLVM's faults show where two types meet."""

import os
import random

import lanewise as lw
from tests.digests.cases import CASES, TYPES, operand

SEEDS = range(int(os.environ.get("LANEWISE_RANDOM_KERNELS", 100)))

# The sign of a computed NaN is not promised.
_CASES = [case for case in CASES if case.function not in ("signbit", "copysign")]
_WITH_LITERALS = [
    lambda a, b: lw.where(b > 0, 1, a),
    lambda a, b: lw.where(a == b, a, 0),
    lambda a, b: lw.where(b < 7, a, a * a),
    lambda a, b: lw.minimum(a, 3) * b,
    lambda a, b: lw.maximum(a + 1, b),
]


def random_kernel(seed):
    """A kernel, and its inputs."""
    rng = random.Random(seed)
    types = rng.choices(TYPES, k=2)
    inputs = [operand(rng.choice(types), position)[3000:4003].copy() for position in range(3)]
    steps = []
    for known in range(len(inputs), len(inputs) + rng.randint(1, 8)):
        operands = [known - 1, *rng.choices(range(known), k=7)]
        if rng.random() < 0.3:
            steps.append((rng.choice(_WITH_LITERALS), rng.sample(types, 2), operands))
        else:
            case = rng.choice([c for c in _CASES if c.types[0] in types or rng.random() < 0.05])
            steps.append((case.kernel(lw), case.types, operands))

    def body(*values):
        for function, wanted, operands in steps:
            arguments = (lw.cast(values[i], t) for i, t in zip(operands, wanted, strict=False))
            values += (function(*arguments),)
        return values[-1], values[-2]

    return lw.kernel(body), inputs
