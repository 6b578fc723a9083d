"""Comparing two arrays as wholes."""

from __future__ import annotations

from typing import Any

from lanewise.graph.context import current
from lanewise.graph.expr import Expr, operand, operand_type
from lanewise.graph.monoid import parts
from lanewise.graph.operation import Typing
from lanewise.ir.primitives import is_nan, lesser, select
from lanewise.ir.value import Value
from lanewise.ops.comparison import distance, equal, isclose, not_equal
from lanewise.ops.definition import composite, op
from lanewise.ops.reductions import extremes, searches, sums
from lanewise.ops.reductions.folding import Reduction, positions, rarely, reduce, squeezed
from lanewise.ops.signatures import COMPARISON
from lanewise.types.element import BOOL, FLOAT64, INT64, ElementType, signed

__all__ = ["allclose"]


def _with_tolerances(promotion: Any, operands: Any, options: Any) -> Typing:
    return (*COMPARISON(promotion, operands[:2], options)[0], FLOAT64, FLOAT64), BOOL


@op(_with_tolerances)
def _is_doubtful(a: Value, b: Value, rtol: Value, atol: Value) -> Value:
    """False only for a pair that is surely close, by a quick test in its own type."""
    differs: Value = not_equal(a, b)
    if not a.type.is_float:
        return differs
    # The margins outweigh every rounding here. The test is strict, so no infinity passes.
    rtol, atol = (
        lesser(2.0**127, t - abs(t) * 2.0**-20 - 2.0**-125).to(a.type) for t in (rtol, atol)
    )
    return differs & ~(abs(a - b) < atol + rtol * abs(b))


@Reduction
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    """Whether `isclose` holds everywhere. It stops at the first mismatch."""
    is_doubtful = _is_doubtful(a, b, operand(rtol), atol)
    return extremes.all(rarely(is_doubtful, isclose(a, b, rtol, atol, equal_nan), True))


def _in_float64(promotion: Any, operands: Any, options: Any) -> Typing:
    return COMPARISON(promotion, operands, options)[0], FLOAT64


@op(_in_float64, derivative=(None, None))
def _error(a: Value, b: Value, *, unit: str, element: ElementType, equal_nan: bool) -> Value:
    error = distance(a, b)
    if unit == "relative":
        error = error / abs(b.to(FLOAT64))
        error = select(is_nan(error), distance(a, b), error)
    elif unit == "ulp" and a.type.is_float:
        error = select(is_nan(error), error, distance(_rank(a, element), _rank(b, element)))
    is_same = equal.operation.lowering(a, b)
    return select(is_same | (is_nan(a) & is_nan(b) & equal_nan), 0, error)


def _rank(x: Value, element: ElementType) -> Value:
    """The position of x among the values of `element`, with both zeros at 0."""
    bits = x.to(element).view(signed(element.bits))
    return select(bits < 0, int(bits.type.min) - bits, bits)


@composite
def _worst_cases(a: Any, b: Any, rtol: Any, atol: Any, equal_nan: bool) -> tuple[Any, ...]:
    """The count of mismatches, then each kind's largest error and its flat position."""
    close = isclose(a, b, rtol, atol, equal_nan)
    element = current().promotion.common([operand_type(x) for x in (a, b)])
    axes = tuple(range(close.ndim))
    found: list[Expr] = [sums.sum(~close)]
    index = positions(close, axes)
    for unit in ("absolute", "relative", "ulp"):
        error = _error(a, b, unit=unit, element=element, equal_nan=equal_nan)
        for part in parts(searches.Winner(extremes.Extreme(FLOAT64, largest=True), INT64)):
            found.append(squeezed(reduce(part, [error, index], axes), axes, keepdims=False))
    return tuple(found)
