"""Sums and normalisations of numbers that are held as their logarithms."""

from __future__ import annotations

import math
from typing import Any

from lanewise.approx.double_word import exact_sum
from lanewise.approx.logarithm import log_plus
from lanewise.graph.expr import Expr
from lanewise.ir import primitives
from lanewise.ir.primitives import greater, is_nan, select
from lanewise.ir.value import Value
from lanewise.ops.arithmetic import fma, sign
from lanewise.ops.definition import op
from lanewise.ops.elementary.exponential import exp
from lanewise.ops.reductions.exponentials import (
    peak_and_excess,
    peak_of,
    shifted_terms,
    sum_of_terms,
)
from lanewise.ops.reductions.folding import (
    Axis,
    Reduction,
    as_result,
    axes_of,
    floating,
    reduce,
    squeezed,
)
from lanewise.ops.reductions.sums import float_sum
from lanewise.ops.selection import where
from lanewise.ops.signatures import FLOATS
from lanewise.types.element import FLOAT64

__all__ = ["LOG_2PI", "LOG_ONE", "LOG_ZERO", "log_softmax", "logsumexp", "softmax"]

LOG_ZERO = -math.inf
LOG_ONE = 0.0
LOG_2PI = 1.8378770664093456


@op(
    FLOATS,
    derivative=(
        lambda dy, y, x, peak, weight: dy * y,
        None,
        lambda dy, y, x, peak, weight: dy * _weighted_term(x, peak, 1),
    ),
)
def _weighted_term(x: Value, peak: Value, weight: Value) -> Value:
    """weight e^(x - peak). Only where the weight is 0 can x be above the peak."""
    gap = select(x == math.inf, x, x - greater(peak, float(x.type.min)))
    return select(weight == 0, 0, weight * exp(gap))


def _to_weighted_sum(dy: Expr, y: Expr, peak: Expr, top: Expr, rest: Expr) -> Any:
    return where(peak == -math.inf, 0, dy / (top + rest))


@op(FLOATS, derivative=(None, _to_weighted_sum, _to_weighted_sum))
def _log_of_weighted_sum(peak: Value, top: Value, rest: Value) -> Value:
    """peak + log |top + rest|."""
    high, low = exact_sum(top, rest)
    correction = low / high
    return peak + log_plus(abs(high), select(is_nan(correction), 0, correction))


def _weighted(x: Expr, weight: Expr, axis: Axis) -> tuple[Any, Any, tuple[int, ...]]:
    """The logarithm of the sum's magnitude, the sum's sign, and the axes."""
    counted = where(weight == 0, -math.inf, x)
    axes = axes_of("logsumexp", counted, axis)
    peak = peak_of(counted, axes)
    terms = _weighted_term(x, peak, weight)
    top, rest = (
        reduce(float_sum(x.type), [where(mask, terms, 0)], axes) for mask in (x == peak, x != peak)
    )
    logarithm = _log_of_weighted_sum(peak, top, rest)
    return logarithm, where(logarithm != logarithm, math.nan, sign(top + rest)), axes


@Reduction
def logsumexp(
    a: Any, axis: Axis = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    """log(sum(b e^a)) over `axis`, without overflow or a cut-off for small terms.

    An empty sum gives -inf. A negative one gives NaN, unless `return_sign` asks for the
    logarithm of its magnitude and its sign.
    """
    if b is None:
        (x,), element = floating("logsumexp", a)
        axes = axes_of("logsumexp", x, axis)
        peak, excess = peak_and_excess(x, axes)
        result = peak + excess
        signs = where(result != result, math.nan, (peak > -math.inf).to(FLOAT64))
    else:
        (x, weight), element = floating("logsumexp", a, b)
        result, signs, axes = _weighted(x, weight, axis)
        if not return_sign:
            result = where(signs < 0, math.nan, result)
    result, signs = (squeezed(as_result(y, element), axes, keepdims) for y in (result, signs))
    return (result, signs) if return_sign else result


@op(
    FLOATS,
    derivative=(lambda dy, y, x, high, low: dy * high, lambda dy, y, x, high, low: dy * x, None),
)
def _times_two_words(x: Value, high: Value, low: Value) -> Value:
    return primitives.fma(x, high, x * low)


@Reduction
def softmax(x: Any, axis: Axis = -1) -> Any:
    """e^x divided by its sum over `axis`."""
    (x,), element = floating("softmax", x)
    axes = axes_of("softmax", x, axis)
    terms, _ = shifted_terms(x, axes, x.type)
    total = sum_of_terms(terms, axes)
    high = (1 / total).to(x.type)
    low = (fma(-high, total, 1) * high).to(x.type)
    return as_result(_times_two_words(terms, high, low), element)


@Reduction
def log_softmax(x: Any, axis: Axis = -1) -> Any:
    """x - logsumexp(x) over `axis`, with no cancellation at the largest x."""
    (x,), element = floating("log_softmax", x)
    peak, excess = peak_and_excess(x, axes_of("log_softmax", x, axis))
    return as_result((x - peak) - excess.to(x.type), element)
