"""Rewrites that keep every bit, applied as each node is built."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from lanewise.ir.node import Node, constant_node
from lanewise.types.element import BOOL, ElementType

_CHOICES = ("select", "rare", "shortcut")
_FOLDS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "negate": np.negative,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "rint": np.rint,
    "copysign": np.copysign,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shift_left": np.left_shift,
    "shift_right": np.right_shift,
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": operator.eq,
    "not_equal": operator.ne,
}


def build(
    primitive: str, args: tuple[Node, ...], element: ElementType, attribute: Hashable = None
) -> Node:
    """The simplest node that has the same bits as `primitive` applied to `args`."""
    simpler = None
    if any(arg.primitive == "constant" for arg in args):
        simpler = _fold(primitive, args, element) or _drop_constant(primitive, args, element)
    return simpler or _cancel(primitive, args, element) or Node(primitive, args, element, attribute)


def _fold(primitive: str, args: tuple[Node, ...], element: ElementType) -> Node | None:
    if any(arg.primitive != "constant" for arg in args):
        return None
    if primitive == "view":
        return Node("constant", (), element, args[0].attribute)
    numbers: list[Any] = [arg.number for arg in args]
    if primitive == "convert" and math.isfinite(numbers[0]):
        return constant_node(numbers[0], element)
    if primitive not in _FOLDS:
        return None
    with np.errstate(all="ignore"):
        result = _FOLDS[primitive](*map(args[0].type.dtype.type, numbers))
    return constant_node(result.item(), element)


def _drop_constant(primitive: str, args: tuple[Node, ...], element: ElementType) -> Node | None:
    if primitive in _CHOICES and args[0].primitive == "constant":
        return args[1] if args[0].attribute else args[2]
    if len(args) != 2:
        return None
    x, known = args
    if primitive in ("add", "multiply", "and", "or", "xor") and x.primitive == "constant":
        known, x = args
    number = known.number
    if number is None:
        return None
    if element is BOOL and primitive in ("and", "or"):
        return x if number == (primitive == "and") else known
    if primitive in ("multiply", "divide") and number == 1:
        return x
    if primitive == "divide" and abs(math.frexp(number)[0]) == 0.5 and 1e-30 < abs(number) < 1e30:
        return Node("multiply", (x, constant_node(1 / number, element)), element)
    neutral_at_zero = ("add", "subtract", "or", "xor", "shift_left", "shift_right")
    return x if primitive in neutral_at_zero and number == 0 and not element.is_float else None


def _cancel(primitive: str, args: tuple[Node, ...], element: ElementType) -> Node | None:
    if primitive in _CHOICES and args[1] is args[2]:
        return args[1]
    if primitive == "abs" and args[0].primitive in ("abs", "negate"):
        return Node("abs", args[0].args, element)
    if primitive not in ("view", "convert"):
        return None
    (x,) = args
    if x.type is element:
        return x
    if x.primitive == primitive and x.args[0].type is element:
        widened_float = element.is_float and x.type.is_float and x.type.bits > element.bits
        if primitive == "view" or widened_float or x.type is element.carrier:
            return x.args[0]
    return None
