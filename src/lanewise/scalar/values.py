"""What a variable holds while a function of numbers is compiled, and merging two such values.

A number that differs between lanes is an `Expr`. Anything else is the Python object itself, so
`n = 3` stays a plain int until paths meet on which it differs. Tuples and dicts hold either.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lanewise.graph.expr import Expr, convert, number, operand, operand_type
from lanewise.graph.terms import Term
from lanewise.scalar.errors import Refusal
from lanewise.types.element import BOOL, BY_DTYPE, ElementType
from lanewise.types.promotion import (
    NUMPY_PROMOTION,
    PYTHON_SCALAR,
    PYTHON_TYPES,
    ZERO_DIMENSIONAL,
    OperandType,
)

Mask = Expr | bool
"""The lanes in which something holds."""


@dataclass(frozen=True)
class Unusable:
    """What a variable holds if no one value can stand for it. Only reading it is an error."""

    problem: str
    advice: str


UNSET = Unusable("may be unset here", "Give it a value on every path that leads here.")
_GROWS = Unusable(
    "is a tuple or a list that grows, or whose length depends on the elements",
    "Keep a running result instead.",
)


class Deferred(NamedTuple):
    """An exception or its message, which is made once the numbers in it are known."""

    function: Callable[..., Any]
    args: tuple[Any, ...]


def is_number(value: Any) -> bool:
    if type(value) is Expr:
        return not value.ndim
    return type(value) in PYTHON_TYPES or (
        isinstance(value, np.generic) and value.dtype in BY_DTYPE
    )


def usable(name: str, value: Any) -> Any:
    if type(value) is Unusable:
        raise Refusal(f"{name} {value.problem}", value.advice)
    return value


def checked_number(value: Any) -> Any:
    if not is_number(usable("a value", value)):
        raise Refusal(f"a number is needed here, not {described(value)}")
    return value


def described(value: Any) -> str:
    if is_number(value):
        return "a number"
    if hasattr(type(value), "ndim"):
        return "an array"
    return "None" if value is None else f"a {type(value).__name__}"


def lifted(value: Any) -> Expr:
    """A number as an `Expr` that promotes as it does."""
    if type(checked_number(value)) is Expr:
        return value  # type: ignore[no-any-return]
    return Expr(operand(value).term, type(value) in PYTHON_TYPES)


def common_type(*types: OperandType) -> OperandType:
    is_weak = all(strength == PYTHON_SCALAR for _, strength in types)
    element = NUMPY_PROMOTION.common(types)
    return OperandType(element, PYTHON_SCALAR if is_weak else ZERO_DIMENSIONAL)


def common_type_of(*numbers: Any) -> OperandType:
    return common_type(*map(operand_type, numbers))


def typed(term: Term, like: OperandType) -> Expr:
    return Expr(term, like.strength == PYTHON_SCALAR)


def as_term(value: Any, element: ElementType) -> Term:
    if type(value) in PYTHON_TYPES:
        return number(value, element)
    return convert(operand(value).term, element)


def truth(value: Any) -> Mask:
    if type(value) in (Expr, Unusable):
        return Expr(as_term(checked_number(value), BOOL), is_weak=True)
    return bool(value)


def negation(mask: Mask) -> Mask:
    return not mask if isinstance(mask, bool) else ~mask


def conjunction(a: Mask, b: Mask) -> Mask:
    if isinstance(a, bool):
        return a and b
    return (b and a) if isinstance(b, bool) else a & b


def disjunction(a: Mask, b: Mask) -> Mask:
    if isinstance(a, bool):
        return a or b
    return (b or a) if isinstance(b, bool) else a | b


def is_same(a: Any, b: Any) -> bool:
    if type(a) is not type(b):
        return False
    if type(a) is Expr:
        return a.term is b.term and a.is_weak == b.is_weak
    return a is b or (type(a) in (int, float, str) and repr(a) == repr(b))


def clash(a: Any, b: Any) -> Unusable:
    """What stands for two values that differ, and are not both numbers."""
    if unusable := next((each for each in (a, b) if type(each) is Unusable), None):
        return unusable
    if isinstance(a, tuple) and isinstance(b, tuple):
        return _GROWS
    return Unusable(
        f"is {described(a)} on one path, and {described(b)} on another",
        "Only numbers may depend on the elements. For no result, use `math.nan`.",
    )


def leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, tuple) or type(tree) is dict:
        for item in tree.values() if type(tree) is dict else tree:
            yield from leaves(item)
    else:
        yield tree


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    return zipped(lambda leaf, _: function(leaf), tree, tree)


def zipped(function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """`function` on each pair of leaves. Parts that differ in structure count as leaves."""
    if type(a) is type(b) is dict and a.keys() == b.keys():
        items = [zipped(function, a[key], b[key]) for key in a]
        is_unchanged = all(new is old for new, old in zip(items, a.values(), strict=True))
        return a if is_unchanged else dict(zip(a, items, strict=True))
    if isinstance(a, tuple) and type(a) is type(b) and len(a) == len(b):
        items = [zipped(function, *pair) for pair in zip(a, b, strict=True)]
        is_unchanged = all(new is old for new, old in zip(items, a, strict=True))
        return a if is_unchanged else getattr(type(a), "_make", type(a))(items)
    return function(a, b)


def varies(tree: Any) -> bool:
    return any(type(leaf) is Expr for leaf in leaves(tree))
