"""What lanewise says of a function: its bound, and where its algorithm changes course."""

import math

import numpy as np

import lanewise as lw
from lanewise.ir.node import postorder
from tools.accuracy import measure


def bound(name: str, dtype) -> float:
    """The largest error allowed, in ULP. The 16-bit bounds follow from the declared one."""
    ulp = getattr(lw, name).ulp
    if ulp is None:
        return 0.5
    if np.dtype(dtype).itemsize == 2:
        return 0.5 if ulp == 1 and getattr(lw, name).nudged else 0.51
    if np.dtype(dtype) == np.float32:
        ulp = min(ulp, 4)  # A larger bound is one that was measured in float64.
    return math.nextafter(1, 0) if ulp == 1 else ulp


def thresholds(name: str, dtype) -> list[float]:
    """The constants of a function's lowered graph, bar coefficients. Integers count as bits."""
    arrays = (np.ones(2, dtype),) * measure.arity(name)
    ((segment, operands),) = getattr(lw, name).explain(*arrays).segments
    (stage,) = segment.library.program(segment.graph, operands).stages
    found = {
        abs(float(np.array(arg.attribute, f"u{arg.type.itemsize}").view(f"f{arg.type.itemsize}")))
        for node in postorder(stage.values)
        for arg in node.args
        if arg.primitive == "constant" and arg.type.itemsize >= 4 and node.primitive != "fma"
    }
    return sorted(filter(math.isfinite, found))
