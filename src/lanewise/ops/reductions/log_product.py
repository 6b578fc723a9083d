"""The matrix product in log space."""

from __future__ import annotations

from typing import Any

from lanewise.graph.expr import Expr
from lanewise.ops.elementary.logarithm import log
from lanewise.ops.reductions.exponentials import (
    peak_and_excess,
    shifted_terms,
)
from lanewise.ops.reductions.folding import (
    Reduction,
    as_result,
    floating,
    reduce,
    squeezed,
)
from lanewise.ops.reductions.log_sums import logsumexp
from lanewise.ops.reductions.sums import float_sum
from lanewise.ops.selection import where
from lanewise.types.element import FLOAT64

__all__ = ["logmatmulexp"]

_SMALLEST_PRODUCT = 2.0**-480
"""Far above any term that underflowed, and with a square that second derivatives can divide by."""


@Reduction
def logmatmulexp(a: Any, b: Any) -> Any:
    """log(e^a @ e^b), with `matmul`'s shapes, wherever the rows and the columns peak."""
    (a, b), element = floating("logmatmulexp", a, b)
    if not (a.ndim and b.ndim) or a.shape[-1] != b.shape[-2 if b.ndim > 1 else 0]:
        raise ValueError(f"logmatmulexp: cannot multiply shapes {a.shape} and {b.shape}")
    if b.ndim == 1:
        return as_result(logsumexp(a + b, -1), element)
    if a.ndim == 1:
        return as_result(logsumexp(a.reindex([0, None]) + b, -2), element)

    # Both get the axes [batch..., row, inner, column].
    batch = max(a.ndim, b.ndim) - 2
    left, right = ([None] * (batch + 2 - x.ndim) + list(range(x.ndim)) for x in (a, b))
    a, b = a.reindex([*left, None]), b.reindex([*right[:batch], None, *right[batch:]])
    axes = (batch + 1,)
    quick, is_good = _through_product(a, b, axes)
    peak, excess = peak_and_excess(a + b, axes, gate=~is_good)
    result = as_result(where(is_good, quick, peak + excess), element)
    return squeezed(result, axes, keepdims=False)


def _through_product(a: Expr, b: Expr, axes: tuple[int, ...]) -> tuple[Expr, Expr]:
    """The result from a float64 product of exponentials, and where it is as good as any."""
    (left, left_shift), (right, right_shift) = (shifted_terms(x, axes, FLOAT64) for x in (a, b))
    product, shift = reduce(float_sum(a.type), [left * right], axes), left_shift + right_shift
    is_in_range = product > _SMALLEST_PRODUCT
    result = shift + log(where(is_in_range, product, 1))
    # The logarithm's error is relative to 1 and to the shift, so the result must not be far less.
    spare_bits = 1 if a.type is FLOAT64 else 20
    is_large = abs(result) >= (abs(shift) + 1) * 2.0**-spare_bits
    return result, is_large & is_in_range
