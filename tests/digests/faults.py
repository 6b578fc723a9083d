"""Print every case whose bits are wrong on this process's target. Silence means that none is.

LANEWISE_TARGET=avx2 python -m tests.digests.faults [FUNCTION ...]
"""

import sys
from collections.abc import Iterator

import numpy as np

import lanewise as lw
from lanewise.runtime import jit
from tests.digests.cases import CASES, TYPES, Case, digest, stored
from tests.digests.objects import undefined_symbols
from tools.accuracy.reference import differences, is_float

PIECES = [(0, 1), (5, 3), (4097, 17), (4099, 64), (4111, 131), (1, 8190)]
STRIDED = [
    *(Case("where", ("bool", dtype, dtype)) for dtype in TYPES),
    *(case for case in CASES if case.function in ("sin", "pow") and is_float(case.types[0])),
]


def rearrangements(case: Case) -> Iterator[tuple[str, object, list[np.ndarray]]]:
    """The same elements in other company: a description, an index into the case, and inputs."""
    inputs = case.inputs()
    for start, length in PIECES:
        piece = slice(start, start + length)
        yield f"cut to {length} from {start}", piece, [x[piece] for x in inputs]
    # The fixed inputs end in NaNs, infinities and huge values, which this spreads everywhere.
    shuffled = np.arange(inputs[0].size) * 2531 % inputs[0].size
    yield "shuffled", shuffled, [x[shuffled] for x in inputs]
    for step in (-1, 2, 3) if case in STRIDED else ():
        yield f"strided by {step}", slice(None, None, step), [x[::step] for x in inputs]


def faults(case: Case) -> Iterator[str]:
    whole = case.call(lw, *case.inputs())
    if digest(whole) != stored()[str(case)]:
        yield "differs from the stored digest"
    for description, index, inputs in rearrangements(case):
        if differences(case.call(lw, *inputs), whole[index]).any():
            yield f"changes when {description}"


def main(functions: list[str]) -> None:
    for _ in range(2):  # Compiles the runtime, which does call the C library.
        lw.negative(np.ones(1))
    needed, translate = set(), jit.translate

    def watched(*args, **kwargs):
        code = translate(*args, **kwargs)
        if sys.platform == "linux":
            needed.update(undefined_symbols(code))
        return code

    jit.translate = watched
    allowed = {"fma", "fmaf"} if jit.host_target().name == "baseline" else set()
    for case in CASES:
        if case.function in functions or not functions:
            needed.clear()
            for fault in faults(case):
                print(case, fault)
            if needed - allowed:
                print(case, "calls", *sorted(needed - allowed))


if __name__ == "__main__":
    main(sys.argv[1:])
