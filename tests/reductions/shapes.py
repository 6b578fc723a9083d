"""Arrays and axes that reach every kind of loop nest."""

import numpy as np

# Rows and columns: short and long, whole and ragged, cut into pieces and run in blocks.
SHAPES = [
    (1,),
    (13,),
    (1000,),
    (100_003,),
    (37, 5),
    (9000, 12),
    (150, 700),
    (3, 40_001),
    (40_001, 3),
    (260, 4200),
    (6, 7, 130),
    (9, 300, 17),
]


def views(x):
    yield x
    yield x[..., ::-1]
    if x.ndim > 1:
        yield x.T
        yield x[::2, 1:]


def layouts(dtype, low=-4, high=4, scans=False):
    """Pairs of an array and an axis. The values are the same on every machine."""
    for shape in SHAPES:
        fractions = (
            np.arange(np.prod(shape), dtype=np.uint64) * 0x9E3779B97F4A7C15 >> 11
        ) * 2.0**-53
        x = (low + (high - low) * fractions).astype(dtype).reshape(shape)
        for view in views(x) if x.size < 10**6 else [x]:
            axes = [] if scans else [None, (0, 2)][: x.ndim - 1]
            for axis in [*range(x.ndim), *axes]:
                yield view, axis
