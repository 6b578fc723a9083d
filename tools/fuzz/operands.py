"""Random shapes, and arrays of them in random memory layouts."""

import math

import numpy as np

from tools.accuracy import samples


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_shape(rng) -> tuple[int, ...]:
    """Mostly short axes, often with one long enough for whole vectors."""
    shape = [pick(rng, [1, 2, 3, 5, 7]) for _ in range(pick(rng, [0, 1, 1, 1, 2, 2, 3]))]
    if shape and rng.random() < 0.8:
        shape[0] = int(rng.integers(900 // math.prod(shape[1:])))
    return tuple(map(int, rng.permutation(shape)))


def random_array(rng, dtype: str, shape: tuple[int, ...]) -> np.ndarray:
    """An array that broadcasts to `shape`."""
    if rng.random() < 0.3:
        kept = shape[rng.integers(len(shape) + 1) :]
        shape = tuple(length if rng.random() < 0.6 else 1 for length in kept)
    return laid_out(rng, samples.any_values(rng, dtype, math.prod(shape)).reshape(shape))


def laid_out(rng, values: np.ndarray) -> np.ndarray:
    """A copy that may be transposed, strided, reversed, unaligned or byte-swapped."""
    if rng.random() < 0.4:
        return values.copy()
    order = rng.permutation(values.ndim)
    steps = [pick(rng, [1, 1, 1, -1, 2, 3, -2]) for _ in order]
    room = [values.shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)]
    is_swapped = values.dtype.kind in "iuf" and rng.random() < 0.1
    dtype = values.dtype.newbyteorder() if is_swapped else values.dtype
    offset = pick(rng, [0, 0, dtype.itemsize, 1])
    memory = np.zeros(math.prod(room) * dtype.itemsize + offset, np.uint8)
    view = np.ndarray(room, dtype, memory, offset)[(*(slice(None, None, s) for s in steps), ...)]
    view = view.transpose(np.argsort(order))
    view[...] = values
    return view


def plain(array) -> np.ndarray:
    """Contiguous, aligned and in the machine's byte order."""
    return np.array(array, np.asarray(array).dtype.name, order="C")
