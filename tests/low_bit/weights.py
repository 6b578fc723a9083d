"""Blocks of weights that try a quantizer's edges."""

import numpy as np


def blocks_of(length, count):
    """Finite float32 blocks of many sizes: zeros, constants, and ties for each usual scale."""
    rng = np.random.default_rng(count)
    x = rng.normal(size=(count, length)) * 2.0 ** rng.integers(-30, 12, (count, 1))
    x[0], x[1], x[2] = 0, -0.0, 3
    for row, peak in enumerate([127, -8, 8, 16, 6, 448, 15, 31], 3):
        x[row] = (
            rng.integers(0, 4 * abs(peak), length) / 4 * (-1) ** (row < 9 and np.arange(length))
        )
        x[row, :3] = 0, peak, -peak if row < 9 else 0.5
    return x.astype("float32")


def with_infinities_and_nan(x):
    x = x.copy()
    x[-1, 5], x[-2, 0], x[-3, -1], x[-4, :2] = np.nan, np.inf, -np.inf, (np.inf, np.nan)
    return x
