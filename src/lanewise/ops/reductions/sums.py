"""Sums, means and variances."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lanewise.approx.double_word import exact_sum
from lanewise.graph.context import current
from lanewise.graph.expr import Expr
from lanewise.graph.monoid import Element, Monoid, Over, State, in_pairs
from lanewise.ir.primitives import is_nan, select
from lanewise.ir.value import Value, constant
from lanewise.ops.arithmetic import sqrt, square
from lanewise.ops.reductions.folding import (
    Axis,
    Reduction,
    array,
    as_result,
    axes_of,
    axis_of,
    count,
    counter_type,
    reduce,
    scan,
    squeezed,
)
from lanewise.ops.selection import maximum, where
from lanewise.types.element import FLOAT64, INT64, UINT64, ElementType, element_type
from lanewise.types.promotion import TorchPromotion

__all__ = ["cumsum", "mean", "std", "sum", "var"]


@dataclass(frozen=True)
class Sum(Monoid):
    """A sum in `wide`, which holds the elements with bits to spare or else wraps."""

    wide: ElementType

    @property
    def result(self) -> ElementType:
        return self.wide

    def identity(self) -> State:
        return (constant(0, self.wide),)

    def combine(self, earlier: State, later: State) -> State:
        return (earlier[0] + later[0],)

    def absorb(self, state: State, *elements: Element) -> State:
        return (state[0] + self._subtotal(elements),)

    def _subtotal(self, elements: Sequence[Element]) -> Value:
        return in_pairs(Value.__add__, [x.to(self.wide) for (x,) in elements])

    def gradients(self, dy: Any, y: Any, operands: Sequence[Any], over: Over) -> Sequence[Any]:
        # A reduction's dy is the same all along the axes. A scan's is summed the other way.
        if over.scans:
            dy = scan(self, [dy], over.axes[0], not over.reverse)
        return (dy.to(operands[0].type.carrier),)


@dataclass(frozen=True)
class CompensatedSum(Sum):
    """A float64 sum beside the sum of its rounding errors.

    Only the two levels within four elements go uncompensated, against log2(n) in a pairwise sum.
    """

    def identity(self) -> State:
        return constant(0, self.wide), constant(0, self.wide)

    def combine(self, earlier: State, later: State) -> State:
        total, error = exact_sum(earlier[0], later[0])
        return total, error + (earlier[1] + later[1])

    def absorb(self, state: State, *elements: Element) -> State:
        total, error = exact_sum(state[0], self._subtotal(elements))
        return total, error + state[1]

    def finish(self, state: State) -> Value:
        total, error = state
        return select(is_nan(error), total, total + error)


@dataclass(frozen=True)
class _Count(Sum):
    """A sum of bools, which is one masked addition for each."""

    def absorb(self, state: State, *elements: Element) -> State:
        (total,) = state
        for (holds,) in elements:
            total = select(holds, total + 1, total)
        return (total,)


def count_true(
    mask: Expr, axes: tuple[int, ...], like: ElementType, gate: Expr | None = None
) -> Expr:
    """How many hold, in an integer as wide as `like` if that is enough."""
    return reduce(_Count(counter_type(mask, axes, like)), [mask], axes, gate)


def float_sum(element: ElementType) -> Sum:
    """The sum, in float64, that is accurate enough for a result of type `element`."""
    return CompensatedSum(FLOAT64) if element is FLOAT64 else Sum(FLOAT64)


def _summands(x: Expr, dtype: Any) -> tuple[Expr, Sum, ElementType]:
    """What is summed, by which monoid, and the result's type."""
    if dtype is not None:
        x = x.to(element_type(dtype))
    if x.type.is_float:
        return x, float_sum(x.type), x.type
    is_unsigned = x.type.kind == "uint" and not isinstance(current().promotion, TorchPromotion)
    wide = UINT64 if is_unsigned else INT64
    return x, Sum(wide), wide if dtype is None else x.type


@Reduction
def sum(x: Any, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    """The sum over `axis`. Floats accumulate in float64, and float64 with compensation."""
    x, monoid, element = _summands(array("sum", x), dtype)
    axes = axes_of("sum", x, axis)
    return squeezed(as_result(reduce(monoid, [x], axes), element), axes, keepdims)


@Reduction
def cumsum(x: Any, axis: int | None = None, dtype: Any = None, *, reverse: bool = False) -> Any:
    """The running sum along `axis`, each as accurate as `sum`; from the end if `reverse`."""
    x, monoid, element = _summands(array("cumsum", x), dtype)
    x = x.flat() if axis is None or not x.ndim else x
    along = 0 if axis is None else axis_of("cumsum", x, axis)
    return as_result(scan(monoid, [x], along, bool(reverse)), element)


def _averaged(name: str, x: Any, dtype: Any) -> tuple[Expr, ElementType]:
    """What is averaged, and the result's type."""
    x = array(name, x)
    if dtype is None:
        return x, current().promotion.quotient(x.type)
    element = element_type(dtype)
    if not element.is_float:
        raise TypeError(f"{name}: got dtype={element}, but takes a float type")
    return x.to(element), element


def _mean(x: Expr, element: ElementType, axes: tuple[int, ...], divisor: Expr) -> Expr:
    return reduce(float_sum(element), [x], axes) / divisor


@Reduction
def mean(x: Any, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    """The arithmetic mean over `axis`; NaN if that is empty."""
    x, element = _averaged("mean", x, dtype)
    axes = axes_of("mean", x, axis)
    return squeezed(as_result(_mean(x, element, axes, count(x, axes)), element), axes, keepdims)


def _variance(
    name: str, x: Any, axis: Axis, dtype: Any, ddof: float, correction: float | None
) -> tuple[Expr, ElementType, tuple[int, ...]]:
    """In float64, from the deviations about the mean, so that a large mean cancels nothing."""
    if correction is not None and ddof != 0:
        raise ValueError(f"{name}: takes `ddof` or `correction`, not both")
    x, element = _averaged(name, x, dtype)
    axes = axes_of(name, x, axis)
    n = count(x, axes)
    deviation = x.to(FLOAT64) - _mean(x, element, axes, n)
    freedom = maximum(n - (ddof if correction is None else correction), 0)
    return _mean(square(deviation), element, axes, freedom), element, axes


@Reduction
def var(
    x: Any,
    axis: Axis = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    correction: float | None = None,
    keepdims: bool = False,
) -> Any:
    """The sum of squared deviations over `axis`, divided by n - `ddof` (or `correction`)."""
    variance, element, axes = _variance("var", x, axis, dtype, ddof, correction)
    return squeezed(as_result(variance, element), axes, keepdims)


@Reduction
def std(
    x: Any,
    axis: Axis = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    correction: float | None = None,
    keepdims: bool = False,
) -> Any:
    """The square root of `var`."""
    variance, element, axes = _variance("std", x, axis, dtype, ddof, correction)
    return squeezed(as_result(root_of_squares(variance), element), axes, keepdims)


def root_of_squares(squares: Expr) -> Any:
    """`sqrt`, but where all the squares are 0 the gradient is 0, as that of `abs` is, not NaN."""
    return where(squares == 0, 0, sqrt(squares))
