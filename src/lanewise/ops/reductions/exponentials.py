"""Summing exponentials without overflow, underflow or a rounded argument.

It takes two passes: one finds the peak, and one sums e^(x - shift) for a shift near the peak.
No result depends on the choice of either, so no gradient goes to them.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lanewise.approx.double_word import DoubleWord, exact_sum, multiply
from lanewise.approx.exponential import decay, split_exp, underflow_limit
from lanewise.approx.logarithm import log_plus
from lanewise.graph.expr import Expr
from lanewise.graph.monoid import Element, Monoid, Over, State, in_pairs
from lanewise.ir.primitives import greater, ldexp, lesser, select, trunc
from lanewise.ir.value import Value
from lanewise.ops.comparison import isinf
from lanewise.ops.definition import op
from lanewise.ops.elementary.exponential import exp
from lanewise.ops.reductions.extremes import Extreme
from lanewise.ops.reductions.folding import reduce
from lanewise.ops.reductions.sums import CompensatedSum, Sum, count_true
from lanewise.ops.selection import where
from lanewise.ops.signatures import FLOATS
from lanewise.types.element import FLOAT64, ElementType

_UNSHIFTED = 32
_BOOST = 40
"""Terms beside the peak are summed times 2^40: many subnormal ones would add up their roundings."""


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
    """A sum of positive terms, which lose little by meeting two at a time in their own type."""

    def absorb(self, state: State, *elements: Element) -> State:
        terms = [term for (term,) in elements]
        for i in range(0, len(terms), 2):
            state = super().absorb(state, [in_pairs(Value.__add__, terms[i : i + 2])])
        return state


@dataclass(frozen=True)
class _CompensatedTermSum(_TermSum, CompensatedSum):
    pass


@dataclass(frozen=True)
class _SumError(_CompensatedTermSum):
    """What rounding a compensated sum to one word loses."""

    @property
    def accumulator(self) -> Monoid:
        return _CompensatedTermSum(self.wide)

    def finish(self, state: State) -> Value:
        return DoubleWord(*state).normalised().low

    def gradients(self, dy: Any, y: Any, operands: Sequence[Any], over: Over) -> Sequence[Any]:
        return ()


@op(FLOATS, derivative=(None,))
def _shift(peak: Value) -> Value:
    """A number near enough the peak to keep the terms in range, and exact to subtract.

    Subtracting a peak like 3.7 would round, and cost each term as many ULP as it is below. From
    a large peak, that happens only to terms below e^-16.
    """
    is_large = abs(peak) > _UNSHIFTED
    return select(is_large, greater(peak, float(peak.type.min)), trunc(lesser(peak, 0)))


@op(FLOATS, derivative=(lambda dy, y, x, shift: dy * y, None))
def _term(x: Value, shift: Value) -> Value:
    return decay(x - shift).rounded()


def _boosted_term(x: Value, peak: Value) -> Value:
    power = split_exp(greater(underflow_limit(x.type) - _BOOST, x - _shift(peak)))
    return ldexp(power.unscaled(), power.n + _BOOST)


@op(FLOATS, derivative=(lambda dy, y, x, peak: dy * y, None))
def _term_by_way_of_boost(x: Value, peak: Value) -> Value:
    """`_term`, written so that a gradient shares its exponential with the sum."""
    return _boosted_term(x, peak) * 2.0**-_BOOST


@op(FLOATS, derivative=(lambda dy, y, x, peak: dy * _term_by_way_of_boost(x, peak), None))
def _term_off_peak(x: Value, peak: Value) -> Value:
    """The boosted term, or 0 at the peak.

    The gradient is the plain term's, also at the peak, whose count takes none.
    """
    return select(x == peak, 0, _boosted_term(x, peak))


@op(FLOATS, derivative=lambda dy, y, total: dy)
def _unboosted(total: Value) -> Value:
    return total * 2.0**-_BOOST


def peak_of(x: Expr, axes: tuple[int, ...], gate: Expr | None = None) -> Expr:
    return reduce(_Peak(x.type), [x], axes, gate)


def sum_of_terms(terms: Expr, axes: tuple[int, ...], gate: Expr | None = None) -> Expr:
    monoid = _CompensatedTermSum(FLOAT64) if terms.type is FLOAT64 else _TermSum(FLOAT64)
    return reduce(monoid, [terms], axes, gate)


def peak_and_excess(x: Expr, axes: tuple[int, ...], gate: Expr | None = None) -> tuple[Expr, Expr]:
    """The peak, and log(sum(e^(x - peak))). The peak's own 1 is left out, to hide no tiny term."""

    def tamed(result: Expr, harmless: float) -> Any:
        """What a closed gate left would put NaNs in a second derivative."""
        return result if gate is None else where(gate, result, harmless)

    peak = tamed(peak_of(x, axes, gate), math.inf)
    terms, ties = _term_off_peak(x, peak), tamed(count_true(x == peak, axes, x.type, gate), 1)
    error = reduce(_SumError(FLOAT64), [terms], axes, gate) if x.type is FLOAT64 else 0
    return peak, _log_of_terms(sum_of_terms(terms, axes, gate), error, ties, _shift(peak), peak)


def _to_rest(dy: Any, y: Any, rest: Any, error: Any, ties: Any, shift: Any, peak: Any) -> Any:
    return dy / (_unboosted(rest) + ties * exp(where(isinf(peak), 0, peak - shift)))


@op(FLOATS, derivative=(_to_rest, None, None, None, None))
def _log_of_terms(rest: Value, error: Value, ties: Value, shift: Value, peak: Value) -> Value:
    """log(ties + (rest + error) e^(shift - peak)), where the two sums are boosted."""
    power = split_exp(select(abs(peak) < math.inf, shift - peak, 0))
    words = multiply(DoubleWord(rest, error), power.unscaled_words())
    scaled = DoubleWord(*(ldexp(word, power.n - _BOOST) for word in words))
    high, low = exact_sum(ties, scaled.high)
    # The quotient is NaN for an empty sum, where any finite number will do.
    return log_plus(high, lesser((low + scaled.low) / high, 1))


def shifted_terms(x: Expr, axes: tuple[int, ...], element: ElementType) -> tuple[Expr, Expr]:
    """e^(x - shift) and the shift, as `element`."""
    shift = _shift(peak_of(x, axes)).to(element)
    return _term(x.to(element), shift), shift
