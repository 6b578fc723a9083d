"""The largest error of one function in one type."""

from collections.abc import Callable, Sequence

import numpy as np

from tools.accuracy import samples, screen
from tools.accuracy.oracle import widen
from tools.accuracy.screen import Worst
from tools.accuracy.special import samples as special_samples
from tools.accuracy.special import values

_TWO_ARGUMENTS = """
    add subtract multiply divide copysign minimum maximum fmod remainder floor_divide
    pow atan2 hypot xlogy logaddexp logaddexp2 logsubexp
    equal not_equal less less_equal greater greater_equal logical_and logical_or logical_xor
    bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift
"""
_ARITY = dict.fromkeys([*_TWO_ARGUMENTS.split(), *values.TWO_ARGUMENTS], 2)
_ARITY |= dict.fromkeys(("fma", "clip", "where", "betainc"), 3)


def arity(name: str) -> int:
    return _ARITY.get(name, 1)


def is_enumerable(name: str, dtype) -> bool:
    return arity(name) == 1 and np.dtype(dtype).itemsize == 2


def inputs_for(name: str, dtype, count: int, thresholds: Sequence[float] = (), seed: int = 0):
    """Every input where there are only 65,536, and otherwise about `count` samples."""
    if is_enumerable(name, dtype):
        return [samples.every_value(dtype)]
    return sampled(name, dtype, count, thresholds, seed)


def sampled(name: str, dtype, count: int, thresholds: Sequence[float] = (), seed: int = 0):
    """About `count` inputs. For a special function, half of them are drawn for its family."""
    if name not in values.FUNCTIONS:
        return samples.draw(dtype, arity(name), count, thresholds, seed)
    general = samples.draw(dtype, arity(name), count // 2, thresholds, seed)
    if arity(name) == 3:  # All the triples of special values would take too long to judge.
        chosen = np.random.default_rng(seed).permutation(general[0].size)[: count // 2]
        general = [x[chosen] for x in general]
    own = special_samples.draw(name, dtype, count // 2, seed)
    return list(map(np.concatenate, zip(general, own, strict=True)))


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
