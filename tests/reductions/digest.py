"""Prints digests of many reductions' bits: `python -m tests.reductions.digest`."""

import hashlib
import itertools

import lanewise as lw
from lanewise.ops.definition import Function
from lanewise.ops.reductions.folding import axes_of, reduce, scan
from lanewise.ops.reductions.sums import Sum
from lanewise.types.element import FLOAT64
from tests.reductions.shapes import layouts


# The library's own sums hide most changes of order. These have no spare bits, and show every one.
@lw.kernel
@Function
def _plain_sum(x, axis):
    return reduce(Sum(FLOAT64), [x], axes_of("plain_sum", x, axis))


@lw.kernel
@Function
def _plain_cumsum(x, axis):
    return scan(Sum(FLOAT64), [x], axis, reverse=False)


# Each takes one layout in so many.
CASES = [
    (_plain_sum, "float64", 1),
    (_plain_cumsum, "float64", 1),
    (lw.sum, "float64", 7),
    (lw.logsumexp, "float32", 7),
    (lw.softmax, "float32", 11),
    (lw.logcumsumexp, "float64", 17),
]


def digests():
    found = {}
    for function, dtype, step in CASES:
        name, hashed = function.__name__.lstrip("_"), hashlib.sha256()
        for x, axis in itertools.islice(layouts(dtype, scans="cum" in name), 0, None, step):
            hashed.update(function(x, axis).tobytes())
        found[name] = hashed.hexdigest()[:16]
    return found


if __name__ == "__main__":
    print(digests())
