"""Arithmetic: correctly rounded on floats, wrapping on integers."""

from __future__ import annotations

from typing import Any

from lanewise.graph.expr import Expr
from lanewise.ir import primitives
from lanewise.ir.primitives import select
from lanewise.ir.value import Value, constant
from lanewise.ops.cast import rounded_to_odd
from lanewise.ops.definition import op
from lanewise.ops.selection import where
from lanewise.ops.signatures import ANY, FLOATS, NUMBERS, QUOTIENT, STRICT_NUMBERS
from lanewise.types.element import BOOL, FLOAT64, ElementType

__all__ = [
    "abs",
    "absolute",
    "add",
    "copysign",
    "divide",
    "fma",
    "multiply",
    "negative",
    "positive",
    "reciprocal",
    "sign",
    "sqrt",
    "square",
    "subtract",
    "true_divide",
]


@op(ANY, derivative=(lambda dy, y, a, b: dy, lambda dy, y, a, b: dy))
def add(a: Value, b: Value) -> Value:
    """a + b."""
    return a | b if a.type is BOOL else a + b


@op(STRICT_NUMBERS, derivative=(lambda dy, y, a, b: dy, lambda dy, y, a, b: -dy))
def subtract(a: Value, b: Value) -> Value:
    """a - b."""
    return a - b


@op(ANY, derivative=(lambda dy, y, a, b: dy * b, lambda dy, y, a, b: dy * a))
def multiply(a: Value, b: Value) -> Value:
    """a * b."""
    return a & b if a.type is BOOL else a * b


def _to_divisor(dy: Expr, y: Expr, a: Expr, b: Expr) -> Any:
    return dy * _divisor_slope(a, b)


@op(QUOTIENT, derivative=(lambda dy, y, a, b: dy / b, _to_divisor), aliases=("true_divide",))
def divide(a: Value, b: Value) -> Value:
    """a / b. Integers are divided as float64."""
    return a / b


@op(
    QUOTIENT,
    derivative=(lambda dy, y, a, b: -dy / b / b, lambda dy, y, a, b: -2 * dy * (y / b)),
)
def _divisor_slope(a: Value, b: Value) -> Value:
    """-a / b^2. A subnormal a / b has lost bits that a small b would bring back into view."""
    quotient = a / b
    is_lossy = (quotient.__abs__() < float(a.type.smallest_normal)) & (a != 0) & (b.__abs__() < 1)
    return -primitives.rare(is_lossy, a * 2.0**60 / b / b * 2.0**-60, quotient / b)


@op(STRICT_NUMBERS, derivative=lambda dy, y, x: -dy)
def negative(x: Value) -> Value:
    """-x."""
    return -x


@op(STRICT_NUMBERS, derivative=lambda dy, y, x: dy)
def positive(x: Value) -> Value:
    """+x."""
    return x


@op(STRICT_NUMBERS, derivative=(None,))
def sign(x: Value) -> Value:
    """-1, 0 or 1 as x is negative, zero or positive, and NaN for NaN."""
    if x.type.is_float:
        return select(x == 0, 0, select(x == x, primitives.copysign(1, x), x))
    return primitives.clamp(x, -1 if x.type.kind == "int" else 0, 1)


@op(ANY, derivative=lambda dy, y, x: where(x == 0, 0, dy * sign(x)), aliases=("absolute",))
def abs(x: Value) -> Value:
    """|x|. The most negative integer wraps to itself."""
    return x.__abs__()


@op(NUMBERS, derivative=lambda dy, y, x: dy * (x + x))
def square(x: Value) -> Value:
    """x * x."""
    return x * x


@op(NUMBERS, derivative=lambda dy, y, x: -dy * y * y)
def reciprocal(x: Value) -> Value:
    """1 / x. On integers it rounds toward zero, and 0 gives 0."""
    if x.type.is_float:
        return 1 / x
    return select(x.__abs__() == 1, x, constant(0, x.type))


@op(FLOATS, derivative=lambda dy, y, x: dy / (y + y), typical=(0, 100))
def sqrt(x: Value) -> Value:
    """The square root of x."""
    return primitives.sqrt(x)


@op(
    NUMBERS,
    derivative=(
        lambda dy, y, a, b, c: dy * b,
        lambda dy, y, a, b, c: dy * a,
        lambda dy, y, a, b, c: dy,
    ),
)
def fma(a: Value, b: Value, c: Value) -> Value:
    """a * b + c, rounded once."""
    return primitives.fma(a, b, c) if a.type.is_float else a * b + c


@fma.narrow
def _(a: Value, b: Value, c: Value, element: ElementType) -> Value:
    # The product is exact in float64. The sum may not be, and then must not look like a tie.
    product, addend = a.to(FLOAT64) * b.to(FLOAT64), c.to(FLOAT64)
    total = product + addend
    part = total - product
    error = (product - (total - part)) + (addend - part)
    nudged = primitives.fma(total.__abs__(), primitives.copysign(2.0**-52, error), total)
    return rounded_to_odd(select(error.__abs__() > 0, nudged, total))


@op(FLOATS, derivative=(lambda dy, y, a, b: dy * sign(a) * sign(y), None))
def copysign(a: Value, b: Value) -> Value:
    """The magnitude of a with the sign of b."""
    return primitives.copysign(a, b)


absolute = abs
true_divide = divide
