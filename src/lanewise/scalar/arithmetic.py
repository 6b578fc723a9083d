"""Python's operators and built-in functions, and `math`, on numbers that may be `Expr`s."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable
from enum import IntEnum
from functools import partial
from typing import Any

import numpy as np

from lanewise.graph.expr import OPERATIONS, Expr, apply, operand_type
from lanewise.ir import primitives
from lanewise.ir.value import Value
from lanewise.ops.definition import FUNCTIONS, op
from lanewise.ops.signatures import FLOATS
from lanewise.scalar import values
from lanewise.scalar.values import Deferred, as_term, is_number, lifted
from lanewise.types.element import BOOL, FLOAT64, INT64, ElementType, element_type
from lanewise.types.promotion import PYTHON_TYPES

_ARITHMETIC = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv},
    **{"//": operator.floordiv, "%": operator.mod, "**": operator.pow},
    **{"<<": operator.lshift, ">>": operator.rshift},
}
_COMPARISONS = {
    **{"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    **{"==": operator.eq, "!=": operator.ne},
}
BINARY: dict[str, Callable[[Any, Any], Any]] = {
    **_ARITHMETIC,
    **_COMPARISONS,
    **{"&": operator.and_, "|": operator.or_, "^": operator.xor, "@": operator.matmul},
}
_UNARY: dict[str, Callable[[Any], Any]] = {"-": operator.neg, "+": operator.pos, "~": operator.inv}
_PYTHON_CLASSES = {weak.element: kind for kind, weak in PYTHON_TYPES.items()}


def binary(symbol: str, a: Any, b: Any) -> Any:
    if symbol in ("is", "is not"):
        return _identical(a, b) if symbol == "is" else values.negation(_identical(a, b))
    a, b = (int(x) if isinstance(x, IntEnum) else x for x in (a, b))
    if not (is_number(a) and is_number(b)):
        return _of_objects(symbol, a, b)
    if not values.varies((a, b)):
        # Where Python raises or turns complex, the result is IEEE's, as it is at run time.
        try:
            with np.errstate(all="ignore"):
                if is_number(result := BINARY[symbol](a, b)):
                    return result
        except (ZeroDivisionError, OverflowError):
            pass
        a = lifted(a)
    if symbol in _ARITHMETIC:
        a, b = _counted(a, b), _counted(b, a)
    elif symbol in _COMPARISONS and not any(operand_type(x).element.is_float for x in (a, b)):
        # A counter may be beyond the range of the integer that it is compared with.
        a, b = (Expr(x.term) if type(x) is Expr else x for x in (a, b))
    elif symbol in _COMPARISONS:
        # A tolerance would otherwise be rounded to 16 bits, and perhaps to 0.
        a, b = (_in_carrier(x) for x in (a, b))
    if symbol == "**" and type(b) is int and b < 0:
        a = real(a)
    result = BINARY[symbol](a, b)
    return Expr(result.term, is_weak=True) if symbol in _COMPARISONS else result


def unary(symbol: str, x: Any) -> Any:
    if symbol == "not":
        return values.negation(values.truth(x))
    return _UNARY[symbol](x if symbol == "~" else _counted(values.checked_number(x), 0))


def _identical(a: Any, b: Any) -> Any:
    for x, other in ((a, b), (b, a)):
        if type(values.usable("a value", x)) is Expr and x.type is BOOL and type(other) is bool:
            return x if other else ~x
    return values.is_same(a, b)


def _of_objects(symbol: str, a: Any, b: Any) -> Any:
    if any(type(x) in (str, Deferred) for x in (a, b)) and symbol in ("+", "%"):
        return text(BINARY[symbol], a, b)
    if symbol in ("==", "!=") and any(x is None or type(x) is str for x in (a, b)):
        return values.is_same(a, b) == (symbol == "==")
    joins = symbol in ("+", "*") and {type(a), type(b)} in ({tuple}, {tuple, int})
    if not joins and (values.varies((a, b)) or symbol not in _COMPARISONS):
        values.checked_number(b if is_number(a) else a)
    return BINARY[symbol](a, b)


def text(function: Callable[..., str], *args: Any) -> Any:
    """A string, or if it has numbers that are not known yet, a way to make it."""
    is_known = not values.varies(args) and Deferred not in map(type, args)
    return function(*args) if is_known else Deferred(function, args)


def _in_carrier(x: Any) -> Any:
    return x.to(x.type.carrier) if type(x) is Expr and x.type.carrier is not x.type else x


def _counted(x: Any, other: Any) -> Any:
    """In arithmetic a bool counts as Python's does, so `(x > 0) - (x < 0)` is the sign."""
    if type(x) is Expr and x.type is BOOL and operand_type(other).element.kind in ("bool", "int"):
        like = values.common_type_of(0, other)
        return values.typed(as_term(x, like.element), like)
    return x


def _python_number(kind: type, x: Any = 0) -> Any:
    if type(x) is not Expr:
        return kind(x)
    return Expr(as_term(values.checked_number(x), PYTHON_TYPES[kind].element), is_weak=True)


def converted(element: ElementType, x: Any = 0) -> Any:
    """`np.float32(x)` and the like."""
    return Expr(as_term(x, element)) if type(x) is Expr else element.dtype.type(x)


def real(x: Any) -> Expr:
    """An argument of a function in `math`, where an integer becomes a Python float."""
    x = lifted(x)
    return x if x.type.is_float else Expr(as_term(x, FLOAT64), is_weak=True)


def function_of_reals(name: str, *args: Any) -> Expr:
    """Ours even for constants, since the C library's bits differ between machines."""
    result: Expr = FUNCTIONS[name](*map(real, args))
    return result


def _whole(name: str, rounding: Callable[[Any], int], x: Any) -> Any:
    if type(values.checked_number(x)) is not Expr:
        return rounding(x)
    return _python_number(int, apply(OPERATIONS[name], [x]) if x.type.is_float else x)


def choose(condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b`, for numbers that are already computed."""
    holds = values.truth(condition)
    if isinstance(holds, bool):
        return a if holds else b
    chosen = apply(OPERATIONS["where"], (holds, values.checked_number(a), values.checked_number(b)))
    return values.typed(chosen.term, values.common_type_of(a, b))


def class_of(x: Any) -> Any:
    if type(x) is not Expr:
        return type(x)
    return np.ndarray if x.ndim else _PYTHON_CLASSES[x.type] if x.is_weak else x.type.dtype.type


def _is_instance(x: Any, classes: Any) -> bool:
    return issubclass(class_of(x), classes)


def _to_scaled(dy: Expr, y: Expr, x: Expr, n: Expr) -> Any:
    return _scaled(dy, n)


@op(FLOATS, derivative=(_to_scaled, None))
def _scaled(x: Value, n: Value) -> Value:
    return primitives.ldexp(x, n)


@op(FLOATS, derivative=(None,))
def _exponent(x: Value) -> Value:
    return primitives.select((x != 0) & (abs(x) < math.inf), primitives.exponent(x) + 1, 0)


def _ldexp(x: Any, n: Any) -> Any:
    x = real(x)
    return _scaled(x, Expr(as_term(n, FLOAT64), is_weak=True))


def _frexp(x: Any) -> tuple[Any, Any]:
    n = _exponent(real(x))
    return _scaled(real(x), -n), Expr(as_term(n, INT64), is_weak=True)


_SAME_NAME = """acos acosh asin asinh atan atan2 atanh cbrt copysign cos cosh erf erfc exp exp2
expm1 fma fmod gamma isfinite isinf isnan lgamma log10 log1p log2 sin sinh sqrt tan tanh"""

INTRINSICS: dict[Any, Callable[..., Any]] = {
    **{
        getattr(math, name): partial(function_of_reals, name)
        for name in _SAME_NAME.split()
        if hasattr(math, name)
    },
    **{kind: partial(_python_number, kind) for kind in (bool, int, float)},
    **{getattr(math, n): partial(_whole, n, getattr(math, n)) for n in ("floor", "ceil", "trunc")},
    **{function: partial(binary, symbol) for symbol, function in BINARY.items() if symbol != "**"},
    math.fabs: lambda x: abs(real(x)),
    math.pow: lambda x, y: real(x) ** (y if type(y) in (int, float) else real(y)),
    math.ldexp: _ldexp,
    math.frexp: _frexp,
    abs: lambda x: abs(values.checked_number(x)),
    isinstance: _is_instance,
    type: class_of,
    **{function: partial(text, function) for function in (str, repr, format)},
    **{function: function for function in (choose, function_of_reals, real)},
}
"""The functions that are applied to the values of their arguments directly."""


def intrinsic_for(callee: Any) -> Callable[..., Any] | None:
    if isinstance(callee, type) and issubclass(callee, np.generic):
        return partial(converted, element_type(callee))
    return INTRINSICS.get(callee) if isinstance(callee, Hashable) else None
