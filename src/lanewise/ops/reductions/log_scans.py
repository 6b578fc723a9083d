"""Running sums of numbers that are held as their logarithms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lanewise.approx.double_word import DoubleWord, exact_sum, multiply
from lanewise.approx.exponential import Exponential, split_exp, underflow_limit
from lanewise.approx.logarithm import log_plus
from lanewise.graph.monoid import Element, Monoid, Over, State
from lanewise.ir.primitives import greater, ldexp, lesser, maximum, select
from lanewise.ir.value import Value, constant
from lanewise.ops.definition import op
from lanewise.ops.reductions.folding import Reduction, as_result, axis_of, floating, scan
from lanewise.ops.signatures import FLOATS
from lanewise.types.element import FLOAT64, ElementType

__all__ = ["logcumsumexp"]


def _power_below(x: Value, peak: Value) -> tuple[Exponential, Value]:
    """e^(x - peak) for x <= peak, and whether it is to be used. If not, the term is 0."""
    high, low = exact_sum(x, -peak)
    return split_exp(high, low), high > underflow_limit(x.type)


class _Scaled(Monoid):
    """A sum of w e^x, as the peak of x and a double word that multiplies e^peak.

    A rising x rescales the sum at every step, and in one word those errors would add up.
    """

    @property
    def result(self) -> ElementType:
        return FLOAT64

    def identity(self) -> State:
        return tuple(constant(number, FLOAT64) for number in (-math.inf, 0, 0))

    def combine(self, earlier: State, later: State) -> State:
        rises = later[0] > earlier[0]
        pairs = list(zip(earlier[1:], later[1:], strict=True))
        larger = DoubleWord(*(select(rises, b, a) for a, b in pairs))
        smaller = DoubleWord(*(select(rises, a, b) for a, b in pairs))
        power, is_used = _power_below(lesser(earlier[0], later[0]), greater(earlier[0], later[0]))
        words = power.unscaled_words()
        ratio = DoubleWord(*(select(is_used, ldexp(word, power.n), 0) for word in words))
        scaled = multiply(smaller, ratio)
        high, low = exact_sum(larger.high, scaled.high)
        return maximum(earlier[0], later[0]), high, low + (larger.low + scaled.low)

    def absorb(self, state: State, *elements: Element) -> State:
        """An element is x, or x and w."""
        for x, *weight in elements:
            high = weight[0] if weight else constant(1, FLOAT64)
            state = self.combine(state, (x.to(FLOAT64), high, constant(0, FLOAT64)))
        return state


@dataclass(frozen=True)
class _LogSum(_Scaled):
    """log(sum(e^x))."""

    def finish(self, state: State) -> Value:
        peak, (high, low) = state[0], DoubleWord(*state[1:]).normalised()
        return select(abs(peak) < math.inf, peak + log_plus(high, low / high), peak)

    def gradients(self, dy: Any, y: Any, operands: Sequence[Any], over: Over) -> Sequence[Any]:
        (x,) = operands
        onward = scan(_Discounted(), [-y, dy], over.axes[0], not over.reverse)
        return ((_share(x, y) * onward).to(x.type),)


@dataclass(frozen=True)
class _Discounted(_Scaled):
    """sum(w e^(x - last x)) over (x, w) pairs whose x never falls."""

    def finish(self, state: State) -> Value:
        return state[1] + state[2]

    def gradients(self, dy: Any, y: Any, operands: Sequence[Any], over: Over) -> Sequence[Any]:
        x, weight = operands
        to_weight = scan(self, [-x, dy], over.axes[0], not over.reverse)
        return weight * to_weight - dy * y, to_weight


@op(FLOATS, derivative=(lambda dy, y, x, total: dy * y, lambda dy, y, x, total: -dy * y))
def _share(x: Value, total: Value) -> Value:
    """e^(x - total), and 0 if the total is -inf."""
    power, is_used = _power_below(x, total)
    return select(is_used, power.rounded(), select(total < math.inf, 0, total * 0))


@Reduction
def logcumsumexp(x: Any, axis: int = -1, reverse: bool = False) -> Any:
    """The running `logsumexp` along `axis`; from the end if `reverse`."""
    (x,), element = floating("logcumsumexp", x)
    along = axis_of("logcumsumexp", x, axis)
    return as_result(scan(_LogSum(), [x], along, bool(reverse)), element)
