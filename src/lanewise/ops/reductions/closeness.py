"""Comparing two arrays as wholes."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from lanewise.ir.primitives import is_nan, lesser, select
from lanewise.ir.value import Value
from lanewise.ops.comparison import distance, equal, isclose, not_equal
from lanewise.ops.definition import builtin, op, operand, type_of
from lanewise.ops.reductions import extremes, searches, sums
from lanewise.ops.reductions.folding import Reduction, positions, rarely, reduce, squeezed
from lanewise.ops.signatures import COMPARISON
from lanewise.trace.monoid import parts
from lanewise.trace.term import Typing
from lanewise.trace.tracer import Tracer
from lanewise.types.element import BOOL, FLOAT64, INT64, ElementType, signed

__all__ = ["Comparison", "allclose", "compare"]

Index = tuple[int, ...] | None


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


@builtin
def _worst_cases(a: Any, b: Any, rtol: Any, atol: Any, equal_nan: bool) -> tuple[Any, ...]:
    """The count of mismatches, then each kind's largest error and its flat position."""
    close = isclose(a, b, rtol, atol, equal_nan)
    element = close.trace.promotion.common([type_of(x) for x in (a, b)])
    axes = tuple(range(close.ndim))
    found: list[Tracer] = [sums.sum(~close)]
    index = positions(close, axes)
    for unit in ("absolute", "relative", "ulp"):
        error = _error(a, b, unit=unit, element=element, equal_nan=equal_nan)
        for part in parts(searches.Winner(extremes.Extreme(FLOAT64, largest=True), INT64)):
            found.append(squeezed(reduce(part, [error, index], axes), axes, keepdims=False))
    return tuple(found)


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
