"""Computing a thread's vectors one lane at a time.

A GPU loads and stores whole vectors, but its arithmetic is scalar. LLVM would split the vectors
itself, but first packs narrow lanes, such as four bytes, into one register, and some of those
rewrites end the process. So it never sees arithmetic on more than one lane: 2 copies of 4 lanes are
evaluated as 8 copies of 1 lane, and joined again.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from lanewise.codegen.builder import Function
from lanewise.codegen.evaluate import Copies, Evaluator
from lanewise.codegen.instructions.ptx import Ptx
from lanewise.codegen.vectors import assemble, extract
from lanewise.ir.node import Node, postorder
from lanewise.passes.expand import expand


def evaluate_lanes(
    function: Function,
    target: Ptx,
    roots: Sequence[Node],
    known: Mapping[Node, Copies],
    lanes: int,
    copies: int,
    active: Copies | None = None,
) -> list[Copies]:
    """Each root's vectors. The other arguments are as for `Evaluator`."""

    def split(vectors: Copies) -> Copies:
        return [assemble([extract(x, lane)]) for x in vectors for lane in range(lanes)]

    def join(singles: Copies) -> Copies:
        scalars = [extract(x, 0) for x in singles]
        return [assemble(scalars[i : i + lanes]) for i in range(0, len(scalars), lanes)]

    roots = expand(roots, target.lacks)
    singles = {node: split(known[node]) for node in postorder(roots) if node in known}
    evaluate = Evaluator(function, target, 1, lanes * copies, singles, active and split(active))
    return list(map(join, evaluate(roots)))
