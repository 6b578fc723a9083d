"""The largest error of one function in one type."""

from collections.abc import Callable, Sequence

import numpy as np

from tools.accuracy import samples, screen
from tools.accuracy.oracle import widen
from tools.accuracy.screen import Worst

_TWO_ARGUMENTS = """
    add subtract multiply divide copysign minimum maximum fmod remainder floor_divide
    pow atan2 hypot xlogy logaddexp logsubexp equal not_equal less less_equal greater greater_equal
    logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor
    bitwise_left_shift bitwise_right_shift
"""
_ARITY = dict.fromkeys(_TWO_ARGUMENTS.split(), 2) | {"fma": 3, "clip": 3, "where": 3}


def arity(name: str) -> int:
    return _ARITY.get(name, 1)


def is_enumerable(name: str, dtype) -> bool:
    return arity(name) == 1 and np.dtype(dtype).itemsize == 2


def inputs_for(name: str, dtype, count: int, thresholds: Sequence[float] = (), seed: int = 0):
    """Every input where there are only 65,536, and otherwise about `count` samples."""
    if is_enumerable(name, dtype):
        return [samples.every_value(dtype)]
    return samples.draw(dtype, arity(name), count, thresholds, seed)


@np.errstate(all="ignore")
def search(name: str, function: Callable, inputs: list[np.ndarray], seed: int = 0) -> Worst:
    """The worst of `inputs`, and of half as many again drawn close to the worst of them."""
    dtype = inputs[0].dtype
    errors = screen.errors(name, inputs, function(*inputs))
    found = screen.worst_of(errors, inputs)
    if is_enumerable(name, dtype):
        return found
    rng, leaders = np.random.default_rng(seed), errors.argsort()[-32:]
    count = errors.size // 2
    near = [samples.around(rng, widen(x[leaders]), dtype, count).astype(dtype) for x in inputs]
    return max(found, screen.worst(name, near, function(*near)))
