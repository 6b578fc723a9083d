"""Sums of numbers that are held as their logarithms.

Each takes two passes: one finds the peak, and one sums e^(x - shift) for a shift near the peak.
The result depends on neither, so no gradient goes to them.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lanewise.approx.double_word import exact_sum
from lanewise.approx.exponential import decay, split_exp
from lanewise.approx.logarithm import log_plus
from lanewise.approx.polynomial import polynomial
from lanewise.ir.primitives import greater, is_nan, select, trunc
from lanewise.ir.value import Value
from lanewise.ops.arithmetic import fma, sign
from lanewise.ops.definition import op
from lanewise.ops.elementary.exponential import exp
from lanewise.ops.elementary.logarithm import log, log1p
from lanewise.ops.reductions.extremes import Extreme
from lanewise.ops.reductions.folding import (
    Axis,
    Reduction,
    array,
    as_result,
    axes_of,
    rarely,
    reduce,
    squeezed,
)
from lanewise.ops.reductions.sums import CompensatedSum, Sum, count_true, float_sum
from lanewise.ops.selection import where
from lanewise.ops.signatures import FLOATS
from lanewise.trace.monoid import Element, Over, State, in_pairs
from lanewise.trace.tracer import Tracer, operand_type
from lanewise.types.element import FLOAT64, ElementType
from lanewise.types.promotion import PYTHON_TYPES

__all__ = [
    "LOG_2PI",
    "LOG_ONE",
    "LOG_ZERO",
    "exp_minus_approx",
    "log_softmax",
    "logmatmulexp",
    "logsumexp",
    "softmax",
]

LOG_ZERO = -math.inf
LOG_ONE = 0.0
LOG_2PI = 1.8378770664093456


_UNSHIFTED = 32


@dataclass(frozen=True)
class _Peak(Extreme):
    """The largest number. NaNs are skipped, since they reach the result through their terms."""

    largest: bool = True

    def combine(self, earlier: State, later: State) -> State:
        return (greater(later[0], earlier[0]),)

    def absorb(self, state: State, *elements: Element) -> State:
        # Not in pairs: a NaN would win its pair, and a number would be lost with it.
        return functools.reduce(self.combine, map(tuple, elements), state)

    def gradients(self, dy: Any, y: Any, operands: Sequence[Any], over: Over) -> Sequence[Any]:
        return ()


@dataclass(frozen=True)
class _TermSum(Sum):
    """A float64 sum of float32 terms. They are positive, so four lose little by meeting first."""

    def absorb(self, state: State, *elements: Element) -> State:
        return super().absorb(state, [in_pairs(Value.__add__, [term for (term,) in elements])])


@op(FLOATS, derivative=(None,))
def _shift(peak: Value) -> Value:
    """A number near enough the peak to keep the terms in range, and exact to subtract.

    Subtracting the peak itself would round, and cost each term as many ULP as it is below.
    This rounds only an x under half of a large peak, whose term is below e^-16.
    """
    whole = trunc(greater(peak, float(peak.type.min)))
    return select((peak < 0) | (peak > _UNSHIFTED), whole, 0)


@op(FLOATS, derivative=(lambda dy, y, x, shift: dy * y, None))
def _term(x: Value, shift: Value) -> Value:
    return decay(x - shift).rounded()


@op(FLOATS, derivative=(lambda dy, y, x, peak: dy * _term(x, _shift(peak)), None))
def _term_off_peak(x: Value, peak: Value) -> Value:
    """The term, or 0 at the peak. Those are counted apart, so their gradient is taken here."""
    return select(x == peak, 0, _term(x, _shift(peak)))


def floating(name: str, *operands: Any) -> tuple[list[Tracer], ElementType]:
    """The operands in the carrier of the float type that they meet in, and that type."""
    arrays = [array(name, x) for x in operands]
    given = [
        PYTHON_TYPES.get(type(x)) or operand_type(a) for x, a in zip(operands, arrays, strict=True)
    ]
    promotion = arrays[0].trace.promotion
    element = promotion.floating(promotion.common(given))
    return [x.to(element.carrier) for x in arrays], element


def _peak(x: Tracer, axes: tuple[int, ...]) -> Tracer:
    return reduce(_Peak(x.type), [x], axes)


def _total(terms: Tracer, axes: tuple[int, ...]) -> Tracer:
    monoid = CompensatedSum(FLOAT64) if terms.type is FLOAT64 else _TermSum(FLOAT64)
    return reduce(monoid, [terms], axes)


def _peak_and_excess(
    x: Tracer, axes: tuple[int, ...], is_needed: Tracer | None = None
) -> tuple[Tracer, Tracer]:
    """The peak, and log(sum(e^(x - peak))). The peak's own 1 is left out, to hide no tiny term."""

    def if_needed(value: Any, otherwise: Any) -> Any:
        return value if is_needed is None else rarely(is_needed, value, otherwise)

    peak = _peak(if_needed(x, 0), axes)
    rest = _total(if_needed(_term_off_peak(x, peak), 0), axes)
    ties = count_true(if_needed(x == peak, True), axes, x.type)
    return peak, log1p(fma(rest, _rescaling(peak), ties.to(FLOAT64) - 1))


@op(lambda promotion, operands, options: ([operands[0].element], FLOAT64), derivative=(None,))
def _rescaling(peak: Value) -> Value:
    """e^(shift - peak), and 1 if the peak is infinite."""
    gap = select(abs(peak) < math.inf, _shift(peak) - peak, 0)
    return split_exp(gap.to(FLOAT64)).rounded()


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
    gap = select((x == peak) & (x > -math.inf), 0, x - greater(peak, float(x.type.min)))
    return select(weight == 0, 0, weight * exp(gap))


def _to_weighted_sum(dy: Tracer, y: Tracer, peak: Tracer, top: Tracer, rest: Tracer) -> Any:
    return where(peak == -math.inf, 0, dy / (top + rest))


@op(FLOATS, derivative=(None, _to_weighted_sum, _to_weighted_sum))
def _log_of_weighted_sum(peak: Value, top: Value, rest: Value) -> Value:
    """peak + log |top + rest|."""
    high, low = exact_sum(top, rest)
    correction = low / high
    return peak + log_plus(abs(high), select(is_nan(correction), 0, correction))


def _weighted(x: Tracer, weight: Tracer, name: str, axis: Axis) -> tuple[Any, Any, tuple[int, ...]]:
    """The logarithm of the sum's magnitude, the sum's sign, and the axes."""
    counted = where(weight == 0, -math.inf, x)
    axes = axes_of(name, counted, axis)
    peak = _peak(counted, axes)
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
        peak, excess = _peak_and_excess(x, axes)
        result = peak + excess
        signs = where(result != result, math.nan, (peak > -math.inf).to(FLOAT64))
    else:
        (x, weight), element = floating("logsumexp", a, b)
        result, signs, axes = _weighted(x, weight, "logsumexp", axis)
        if not return_sign:
            result = where(signs < 0, math.nan, result)
    result, signs = (squeezed(as_result(y, element), axes, keepdims) for y in (result, signs))
    return (result, signs) if return_sign else result


@Reduction
def softmax(x: Any, axis: Axis = -1) -> Any:
    """e^x divided by its sum over `axis`."""
    (x,), element = floating("softmax", x)
    axes = axes_of("softmax", x, axis)
    terms = _term(x, _shift(_peak(x, axes)))
    return as_result(terms * (1 / _total(terms, axes)).to(x.type), element)


@Reduction
def log_softmax(x: Any, axis: Axis = -1) -> Any:
    """x - logsumexp(x) over `axis`, with no cancellation at the largest x."""
    (x,), element = floating("log_softmax", x)
    peak, excess = _peak_and_excess(x, axes_of("log_softmax", x, axis))
    return as_result((x - peak) - excess.to(x.type), element)


@Reduction
def logmatmulexp(a: Any, b: Any) -> Any:
    """log(e^a @ e^b), with `matmul`'s shapes. Each entry is a `logsumexp` about its own peak."""
    (a, b), element = floating("logmatmulexp", a, b)
    if not (a.ndim and b.ndim) or a.shape[-1] != b.shape[-2 if b.ndim > 1 else 0]:
        raise ValueError(f"logmatmulexp: cannot multiply shapes {a.shape} and {b.shape}")
    if b.ndim == 1:
        return as_result(logsumexp(a + b, -1), element)
    if a.ndim == 1:
        return as_result(logsumexp(a.reindex([0, None]) + b, -2), element)
    rank = max(a.ndim, b.ndim) + 1
    rows = a.reindex([*[None] * (rank - 1 - a.ndim), *range(a.ndim), None])
    columns = b.reindex(
        [*[None] * (rank - 1 - b.ndim), *range(b.ndim - 2), None, b.ndim - 2, b.ndim - 1]
    )
    axes = (rank - 2,)
    quick, is_good = _through_product(rows, columns, axes)
    return squeezed(
        as_result(where(is_good, quick, _about_own_peak(rows + columns, axes, ~is_good)), element),
        axes,
        False,
    )


def _through_product(a: Tracer, b: Tracer, axes: tuple[int, ...]) -> tuple[Tracer, Tracer]:
    """log(e^a @ e^b) in float64, with one exponential per operand, and where it can be trusted."""
    shifts = [_shift(_peak(x, axes)).to(FLOAT64) for x in (a, b)]
    left, right = (_term(x.to(FLOAT64), shift) for x, shift in zip((a, b), shifts, strict=True))
    product, shift = reduce(float_sum(a.type), [left * right], axes), shifts[0] + shifts[1]
    result = shift + log(product)
    # Terms that underflowed must not have mattered, and the last sum must not have cancelled.
    spare_bits = 1 if a.type is FLOAT64 else 20
    is_large = abs(result) >= (abs(shift) + 1) * 2.0**-spare_bits
    return result, (product > 2.0**-900) & is_large


def _about_own_peak(x: Tracer, axes: tuple[int, ...], is_needed: Tracer) -> Tracer:
    peak, excess = _peak_and_excess(x, axes, is_needed)
    return peak + excess


_BOTTOU = (1, 0.125, 0.0078125, 0.00032552083, 1.0172526e-5)


def _bottou_slope(dy: Tracer, y: Tracer, x: Tracer) -> Any:
    p: Any = 0.0
    slope: Any = 0.0
    for coefficient in reversed(_BOTTOU):
        p, slope = p * x + coefficient, slope * x + p
    return where(x >= 13, 0, dy * y * (-8 * slope / p))


@op(FLOATS, derivative=_bottou_slope, typical=(0, 13))
def exp_minus_approx(x: Value) -> Value:
    """Bottou's quick e^-x: within 2.7e-5 but up to 23% off, 0 from 13 on, and NaN below 0."""
    power = polynomial(x, _BOTTOU)
    for _ in range(3):
        power = power * power
    return select(x >= 13, 0, select(x < 0, math.nan, 1 / power))
