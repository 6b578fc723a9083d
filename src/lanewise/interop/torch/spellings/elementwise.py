"""PyTorch's element-wise functions, and Python's operators."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lanewise import ops
from lanewise.graph.context import Unsupported, number_type
from lanewise.graph.expr import Expr, operand_type
from lanewise.interop.torch.spellings.bits import with_mask_wrapped
from lanewise.interop.torch.spellings.table import (
    as_element,
    is_number,
    numpys,
    place,
    spell,
    spells,
)
from lanewise.ops import movement
from lanewise.ops.definition import FUNCTIONS
from lanewise.trace.proxy import ARITHMETIC, COMPARISONS

# Each entry is our name, and then any others that PyTorch has for it.
_UNARY = (
    "abs absolute, negative neg, square, sqrt, rsqrt, floor, ceil, trunc fix, exp, exp2, "
    "expm1, log, log2, log10, log1p, sin, cos, tan, asin arcsin, acos arccos, atan arctan, sinh, "
    "cosh, tanh, asinh arcsinh, acosh arccosh, atanh arctanh, erf, erfc, sigmoid expit, relu, "
    "isnan, isinf, isfinite, signbit, logical_not, bitwise_invert bitwise_not"
)
_BINARY = (
    "multiply mul, true_divide, copysign, minimum, maximum, atan2 arctan2, hypot, logaddexp, "
    "not_equal ne, less lt, less_equal le, greater gt, greater_equal ge, logical_and, logical_or, "
    "logical_xor, bitwise_and, bitwise_or, bitwise_xor, bitwise_left_shift, bitwise_right_shift, "
    "nextafter"
)


def _unary(ours: Callable[..., Any], *names: str) -> None:
    spells(*names)(lambda input: ours(input))


def _binary(ours: Callable[..., Any], *names: str) -> None:
    spells(*names)(lambda input, other: ours(input, other))


def _dividing(ours: Callable[..., Any], a: Any, b: Any) -> Any:
    """On the CPU, PyTorch raises an error for an integer that is divided by 0."""
    is_float = any(operand_type(x).element.is_float for x in (a, b))
    is_checked = not is_float and place().type == "cpu"
    if is_checked and not (b != 0 if is_number(b) else movement.holds(b != 0)):
        raise Unsupported
    return ours(a, b)


def _comparing(ours: Callable[..., Any], a: Any, b: Any) -> Any:
    """PyTorch wraps a Python integer out of the tensor's range, where we compare exactly."""
    for x, other in ((a, b), (b, a)):
        if number_type(x) is int and other.type.is_integer:
            as_element(x, other.type)
    return ours(a, b)


for _declare, _entries in ((_unary, _UNARY), (_binary, _BINARY)):
    for _names in map(str.split, _entries.split(",")):
        _ours: Any = FUNCTIONS[_names[0]]
        _declare(partial(_comparing, _ours) if _names[-1] in COMPARISONS else _ours, *_names)
for _name in ("deg2rad", "rad2deg", "isposinf", "isneginf"):
    _unary(numpys(getattr(np, _name)), _name)
for _name in ("floor_divide", "fmod", "remainder"):
    _binary(partial(_dividing, FUNCTIONS[_name]), _name)
_unary(lambda x: x - ops.trunc(x), "frac")
_unary(lambda x: 1 / x, "reciprocal")
_unary(lambda x: ops.where(ops.isnan(x), 0, ops.sign(x)), "sign", "sgn")
_binary(partial(_comparing, ops.equal), "eq")
_binary(lambda a, b: ops.where((a >= b) | ops.isnan(b), a, b), "fmax")
_binary(lambda a, b: ops.where((a <= b) | ops.isnan(b), a, b), "fmin")
_binary(numpys(np.float_power), "float_power")
_binary(lambda x, at_zero: ops.where(x == 0, at_zero, (x > 0).to(x.type)), "heaviside")

for _name in (*ARITHMETIC, *COMPARISONS, "neg", "abs", "invert"):
    _ours = _operator = getattr(operator, f"__{_name}__")
    if _name in ("floordiv", "mod", *COMPARISONS):
        _ours = partial(_comparing if _name in COMPARISONS else _dividing, _operator)
    if _name.strip("_") in ("and", "or", "xor"):
        _ours = partial(with_mask_wrapped, _operator)
    if _name != "matmul":
        spell(_operator, _ours)
spell(abs, abs)


def _scaled(factor: Any, x: Any) -> Any:
    return x if number_type(factor) is int and factor == 1 else factor * x


@spells("add")
def add(input: Any, other: Any, *, alpha: Any = 1) -> Any:
    return ops.add(input, _scaled(alpha, other))


@spells("sub", "subtract")
def sub(input: Any, other: Any, *, alpha: Any = 1) -> Any:
    return ops.subtract(input, _scaled(alpha, other))


@spells("rsub")
def rsub(input: Any, other: Any, *, alpha: Any = 1) -> Any:
    return sub(other, input, alpha=alpha)


@spells("div", "divide")
def div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Any:
    if rounding_mode is None:
        return ops.divide(input, other)
    if rounding_mode == "floor":
        return _dividing(ops.floor_divide, input, other)
    rest = _dividing(ops.fmod, input, other)
    if rest.type.is_float:
        return ops.trunc(ops.cast(ops.divide(input, other), rest.type))
    return (input - rest) // other


@spells("pow")
def pow(input: Any, exponent: Any) -> Any:
    """PyTorch multiplies for these exponents too."""
    if is_number(exponent) and input.type.is_float:
        if exponent == 3:
            return input * input * input
        if exponent == -0.5:
            return ops.rsqrt(input)
        if exponent == -2:
            # The quotient's own derivative would overflow on the way.
            return ops.straight_through(1 / (input * input), ops.square(ops.reciprocal(input)))
    return input**exponent


spell(operator.pow, pow)


@spells("addcmul")
def addcmul(input: Any, tensor1: Any, tensor2: Any, *, value: Any = 1) -> Any:
    return input + _scaled(value, tensor1) * tensor2


@spells("addcdiv")
def addcdiv(input: Any, tensor1: Any, tensor2: Any, *, value: Any = 1) -> Any:
    return input + _scaled(value, tensor1) / tensor2


@spells("lerp")
def lerp(input: Any, end: Any, weight: Any) -> Any:
    """From the nearer end, so that a weight of 0 or 1 gives that end exactly."""
    span = end - input
    if is_number(weight):
        return input + weight * span if abs(weight) < 0.5 else end - span * (1 - weight)
    return ops.where(abs(weight) < 0.5, input + weight * span, end - span * (1 - weight))


@spells("round")
def round(input: Any, *, decimals: int = 0) -> Any:
    return numpys(np.round)(input, decimals)


@spells("clamp", "clip")
def clamp(input: Any, min: Any = None, max: Any = None) -> Any:
    return ops.clip(input, min, max)


@spells("clamp_min")
def clamp_min(input: Any, min: Any) -> Any:
    return clamp(input, min)


@spells("clamp_max")
def clamp_max(input: Any, max: Any) -> Any:
    return clamp(input, None, max)


@spells("where", of=(torch,))
def where(condition: Any, input: Any, other: Any) -> Any:
    return ops.where(condition, input, other)


@spells("where", of=(Tensor,))
def where_else(input: Any, condition: Any, other: Any) -> Any:
    return where(condition, input, other)


@spells("masked_fill")
def masked_fill(input: Expr, mask: Any, value: Any) -> Any:
    return ops.where(mask, as_element(value, input.type), input)


@spells("nan_to_num")
def nan_to_num(input: Any, nan: Any = None, posinf: Any = None, neginf: Any = None) -> Any:
    return numpys(np.nan_to_num)(input, True, 0.0 if nan is None else nan, posinf, neginf)


@spells("isclose")
def isclose(
    input: Any, other: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Any:
    return numpys(np.isclose)(input, other, rtol, atol, equal_nan)
