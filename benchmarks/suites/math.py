"""Math functions.

One direct call on 65,536 elements, drawn evenly from the interval that the function declares as
typical. A cell gives the ratio, lanewise's time, and the fastest peer with its time. Where NumPy
has no such function it gets the shortest formula, even one that overflows in the tails.
"""

import lanewise as lw
from benchmarks import peers
from benchmarks.case import Case
from benchmarks.data import FLOATS, typical_intervals, uniform
from benchmarks.functions import PEERS
from benchmarks.setting import Setting

SETTINGS = [Setting(), Setting(avx2=True)]


def cases(setting):
    for name, contenders in PEERS.items():
        function = getattr(lw, name)
        for dtype in FLOATS:
            yield Case(
                "Typical inputs",
                name,
                dtype.name,
                inputs=uniform(typical_intervals(function), 2**16, dtype),
                lanewise=peers.direct(function),
                peers=contenders,
            )
