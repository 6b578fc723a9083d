"""Random inputs."""

import ml_dtypes
import numpy as np

FLOATS = [np.dtype(t) for t in (ml_dtypes.bfloat16, np.float16, np.float32, np.float64)]


def uniform(intervals, shape, dtype):
    """A case's `inputs`: one array per interval, spread evenly over it."""
    return lambda rng: [random_array(rng, interval, shape, dtype) for interval in intervals]


def random_array(rng, interval, shape, dtype):
    """A large array repeats a million values: far quicker to make, and no easier to predict."""
    values = rng.uniform(*interval, min(np.prod(shape), 1_000_003)).astype(dtype)
    return np.resize(values, shape).copy()


def typical_intervals(function):
    """The interval that a lanewise function declares as typical, for each of its arguments."""
    return np.atleast_2d(function.typical).tolist()


def power_of_two(size):
    """A size as the tables show it."""
    return f"2^{size.bit_length() - 1}"
