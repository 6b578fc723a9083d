"""Random inputs."""

import ml_dtypes
import numpy as np

FLOATS = [np.dtype(t) for t in (ml_dtypes.bfloat16, np.float16, np.float32, np.float64)]


def uniform(intervals, shape, dtype):
    """A case's `inputs`: one array per interval, spread evenly over it."""
    return lambda rng: [rng.uniform(*interval, shape).astype(dtype) for interval in intervals]


def typical_intervals(function):
    """The interval that a lanewise function declares as typical, for each of its arguments."""
    return np.atleast_2d(function.typical).tolist()


def power_of_two(size):
    """A size as the tables show it."""
    return f"2^{size.bit_length() - 1}"
