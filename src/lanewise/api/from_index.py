"""Kernels that have no array operand."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lanewise.api.kernel import Kernel, kernel
from lanewise.ops import movement
from lanewise.ops.definition import composite


@kernel
@composite
def _indices(shape: tuple[int, ...]) -> Any:
    shape = tuple(map(operator.index, shape))
    return tuple(
        movement.arange(n, axis, len(shape)).broadcast_to(shape) for axis, n in enumerate(shape)
    )


def _evaluate(f: Callable[..., Any], shape: tuple[int, ...]) -> Any:
    results = f(*_indices(shape))
    if isinstance(results, tuple):
        return tuple([np.broadcast_to(result, shape).copy() for result in results])
    return np.broadcast_to(results, shape).copy()


_evaluate.__name__ = "from_index"
_kernel = Kernel(_evaluate)


def from_index(f: Callable[..., Any], shape: int | Sequence[int], *, out: Any = None) -> Any:
    """The array of `shape` whose element at (i, j, ...) is `f(i, j, ...)`, with int64 indices."""
    lengths = tuple(map(operator.index, shape if isinstance(shape, Sequence) else (shape,)))
    if any(length < 0 for length in lengths):
        raise ValueError(f"from_index: shape {lengths} has a negative length")
    return _kernel(f, lengths, out=out)
