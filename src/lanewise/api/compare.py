"""`compare`: a report on how two arrays differ."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from lanewise.api.kernel import kernel
from lanewise.ops.reductions import closeness

Index = tuple[int, ...] | None

_worst_cases = kernel(closeness._worst_cases)


@dataclass(frozen=True)
class Comparison:
    """What `compare` found. It is true if nothing mismatched.

    A NaN that does not match is the worst error of each kind. An index is None if the arrays
    are empty.
    """

    size: int
    mismatches: int
    max_abs: float
    max_abs_index: Index
    max_rel: float
    """|a - b| / |b|."""
    max_rel_index: Index
    max_ulp: float
    """The steps from a to b among the values of their common type."""
    max_ulp_index: Index

    def __bool__(self) -> bool:
        return not self.mismatches

    def __str__(self) -> str:
        share = f" ({self.mismatches / self.size:.3%})" if self.mismatches else ""
        worst = (
            ("absolute", self.max_abs, self.max_abs_index),
            ("relative", self.max_rel, self.max_rel_index),
            ("in ULP", self.max_ulp, self.max_ulp_index),
        )
        lines = [
            f"  largest error, {kind}: {error:.8g} at {at}" for kind, error, at in worst if error
        ]
        return "\n".join([f"{self.mismatches:,} of {self.size:,} elements mismatch{share}", *lines])


def compare(
    a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Comparison:
    """Count where `isclose` fails, and find the largest errors of `a` against `b`, in one pass."""
    if all(isinstance(x, int | float | list | tuple | np.generic) for x in (a, b)):
        a, b = np.asarray(a), np.asarray(b)
    found = _worst_cases(a, b, float(rtol), float(atol), bool(equal_nan))
    if hasattr(found[0], "__dask_graph__"):
        found = import_module("dask").compute(*found)
    mismatches, *worst = (result.item() for result in found)
    shape = np.broadcast_shapes(np.shape(a), np.shape(b))
    size = int(np.prod(shape))
    fields: list[Any] = []
    for error, position in zip(worst[::2], worst[1::2], strict=True):
        index = tuple(map(int, np.unravel_index(position, shape))) if size else None
        fields += [error if size else 0.0, index]
    return Comparison(size, mismatches, *fields)
