"""log, log2, log10, log1p and xlogy."""

from __future__ import annotations

import math

from lanewise.approx.coefficients.logarithm import (
    LOG2_OFFSETS,
    LOG2_SERIES,
    LOG10_OFFSETS,
    LOG10_SERIES,
)
from lanewise.approx.coefficients.rough import ROUGH_LOG2, ROUGH_LOG10
from lanewise.approx.double_word import ordered_sum
from lanewise.approx.logarithm import log_plus, log_to_base
from lanewise.approx.rough import rough_log, rough_log_to_base
from lanewise.ir.primitives import is_nan, lesser, select
from lanewise.ir.value import Value
from lanewise.ops.definition import op
from lanewise.ops.selection import where
from lanewise.ops.signatures import FLOATS
from lanewise.types.element import ElementType

__all__ = ["log", "log1p", "log2", "log10", "xlogy"]

_POSITIVE = (0.01, 100)


@op(FLOATS, ulp=1, nudged=True, derivative=lambda dy, y, x: dy / x, typical=_POSITIVE)
def log(x: Value) -> Value:
    """The natural logarithm."""
    return log_plus(x)


@log.narrow
def _(x: Value, element: ElementType) -> Value:
    return rough_log(x, element)


@op(
    FLOATS,
    ulp=1,
    nudged=True,
    derivative=lambda dy, y, x: dy * (1 / math.log(2) / x),
    typical=_POSITIVE,
)
def log2(x: Value) -> Value:
    """The logarithm to base 2."""
    return log_to_base(x, LOG2_OFFSETS[x.type], LOG2_SERIES[x.type])


@log2.narrow
def _(x: Value, element: ElementType) -> Value:
    return rough_log_to_base(x, ROUGH_LOG2[element])


@op(
    FLOATS,
    ulp=1,
    nudged=True,
    derivative=lambda dy, y, x: dy * (1 / math.log(10) / x),
    typical=_POSITIVE,
)
def log10(x: Value) -> Value:
    """The logarithm to base 10."""
    return log_to_base(x, LOG10_OFFSETS[x.type], LOG10_SERIES[x.type])


@log10.narrow
def _(x: Value, element: ElementType) -> Value:
    return rough_log_to_base(x, ROUGH_LOG10[element])


@op(FLOATS, ulp=1, nudged=True, derivative=lambda dy, y, x: dy / (1 + x), typical=(-0.9, 10))
def log1p(x: Value) -> Value:
    """The natural logarithm of 1 + x, without cancellation near 0."""
    # Where x is too large for the sum to be exact, what it loses no longer matters.
    high, low = ordered_sum(1, x)
    # A tiny x is its own result, and is kept out of the quotient, where a subnormal is slow.
    tiny = abs(x) < float(x.type.eps) / 4
    # The quotient is NaN at -1 and at infinity, where any finite number will do.
    return select(tiny, x, log_plus(high, lesser(select(tiny, 0, low) / high, 1)))


@log1p.narrow
def _(x: Value, element: ElementType) -> Value:
    # The sum is exact wherever the result differs from x.
    return select(abs(x) < float(element.eps) / 4, x, rough_log(1 + x, element))


@op(
    FLOATS,
    ulp=3,
    derivative=(
        lambda dz, z, x, y: dz * log(y),
        lambda dz, z, x, y: dz * (x / where((x == 0) & (y == 0), 1, y)),
    ),
    typical=((-10, 10), _POSITIVE),
)
def xlogy(x: Value, y: Value) -> Value:
    """x log(y), and 0 where x is 0 unless y is NaN."""
    return select((x == 0) & ~is_nan(y), 0, x * log_plus(y))


@xlogy.narrow
def _(x: Value, y: Value, element: ElementType) -> Value:
    return select((x == 0) & ~is_nan(y), 0, x * rough_log(y, element))
