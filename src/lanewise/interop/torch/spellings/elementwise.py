"""PyTorch's element-wise functions."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

import lanewise as lw
from lanewise.interop.numpy_spellings import elementwise as numpy
from lanewise.interop.numpy_spellings.table import unsupported
from lanewise.interop.torch_spellings.table import FUNCTIONS, as_element, in_place, spells, traced
from lanewise.ops.definition import BUILTINS, operand
from lanewise.trace.errors import refusal
from lanewise.trace.tracer import Tracer
from lanewise.trace.varying import number_type
from lanewise.types.promotion import PYTHON_TYPES

# Each entry is our name, and then any others that PyTorch has for it.
_UNARY = (
    "abs absolute, negative neg, positive, square, sqrt, rsqrt, floor, ceil, trunc fix, exp, exp2, "
    "expm1, log, log2, log10, log1p, sin, cos, tan, asin arcsin, acos arccos, atan arctan, sinh, "
    "cosh, tanh, asinh arcsinh, acosh arccosh, atanh arctanh, erf, erfc, sigmoid expit, relu, "
    "isnan, isinf, isfinite, signbit, logical_not, bitwise_invert bitwise_not"
)
_BINARY = (
    "multiply mul, divide true_divide, floor_divide, fmod, remainder, copysign, minimum, maximum, "
    "atan2 arctan2, hypot, logaddexp, xlogy, not_equal ne, less lt, less_equal le, greater gt, "
    "greater_equal ge, logical_and, logical_or, logical_xor, bitwise_and, bitwise_or, bitwise_xor, "
    "bitwise_left_shift, bitwise_right_shift"
)
_OPERATORS = "add sub mul truediv floordiv mod pow and or xor lshift rshift eq ne lt le gt ge"


def _unary(ours: Callable[..., Any], *names: str) -> None:
    def unary(input: Any) -> Any:
        return ours(operand(input))

    unary.__name__ = names[0]
    spells(*names)(unary)


def _binary(ours: Callable[..., Any], *names: str) -> None:
    def binary(input: Any, other: Any) -> Any:
        return ours(traced(input), traced(other))

    binary.__name__ = names[0]
    spells(*names)(binary)


def _operator(name: str) -> None:
    """A captured tensor's operator, whose other operand is traced."""
    apply = getattr(operator, f"__{name}__")

    def plain(input: Tensor, other: Tracer) -> Any:
        return apply(operand(input), other)

    for method, translation in ((f"__{name}__", plain), (f"__i{name}__", in_place(plain))):
        if hasattr(Tensor, method):
            FUNCTIONS[getattr(Tensor, method)] = translation


for _name in _OPERATORS.split():
    _operator(_name)
for _declare, _entries in ((_unary, _UNARY), (_binary, _BINARY)):
    for _names in map(str.split, _entries.split(",")):
        _declare(BUILTINS[_names[0]], *_names)
_unary(numpy.radians, "deg2rad")
_unary(numpy.degrees, "rad2deg")
_unary(numpy.isposinf, "isposinf")
_unary(numpy.isneginf, "isneginf")
_unary(numpy.sinc, "sinc")
_unary(lambda x: x - lw.trunc(x), "frac")
_unary(lambda x: 1 / x, "reciprocal")
_unary(lambda x: lw.where(lw.isnan(x), 0, lw.sign(x)), "sign", "sgn")
_unary(lambda x: lw.erfc(x * -math.sqrt(0.5)) / 2, "ndtr")
_binary(lw.equal, "eq")
_binary(numpy.fmax, "fmax")
_binary(numpy.fmin, "fmin")
_binary(numpy.float_power, "float_power")
_binary(numpy.logaddexp2, "logaddexp2")
_binary(lambda x, at_zero: lw.where(x == 0, at_zero, (x > 0).to(x.type)), "heaviside")


def _scaled(factor: Any, x: Any) -> Any:
    return x if number_type(factor) is int and factor == 1 else factor * x


@spells("add")
def add(input: Any, other: Any, *, alpha: Any = 1) -> Any:
    return lw.add.apply(input, _scaled(alpha, traced(other)))


@spells("sub", "subtract")
def sub(input: Any, other: Any, *, alpha: Any = 1) -> Any:
    return lw.subtract.apply(input, _scaled(alpha, traced(other)))


@spells("div", "divide")
def div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Any:
    if rounding_mode is None:
        return lw.divide.apply(input, other)
    if rounding_mode == "floor":
        return lw.floor_divide.apply(input, other)
    if rounding_mode != "trunc":
        raise unsupported("div", "rounding_mode", rounding_mode)
    rest = lw.fmod.apply(input, other)
    if rest.type.is_float:
        return lw.trunc(lw.cast(lw.divide.apply(input, other), rest.type))
    return (input - rest) // other


@spells("pow")
def pow(input: Any, exponent: Any) -> Any:
    return traced(input) ** traced(exponent)


@spells("addcmul")
def addcmul(input: Any, tensor1: Any, tensor2: Any, *, value: Any = 1) -> Any:
    return input + _scaled(value, operand(tensor1)) * tensor2


@spells("addcdiv")
def addcdiv(input: Any, tensor1: Any, tensor2: Any, *, value: Any = 1) -> Any:
    return input + _scaled(value, operand(tensor1)) / tensor2


@spells("lerp")
def lerp(input: Any, end: Any, weight: Any) -> Any:
    """From the nearer end, so that a weight of 0 or 1 gives that end exactly."""
    span = operand(end) - input
    if number_type(weight) in PYTHON_TYPES:
        return input + weight * span if abs(weight) < 0.5 else end - span * (1 - weight)
    weight = operand(weight)
    return lw.where(abs(weight) < 0.5, input + weight * span, end - span * (1 - weight))


@spells("round")
def round(input: Any, *, decimals: int = 0) -> Any:
    return numpy.round(input, decimals)


@spells("clamp", "clip")
def clamp(input: Any, min: Any = None, max: Any = None) -> Any:
    return lw.clip(operand(input), min, max)


@spells("clamp_min")
def clamp_min(input: Any, min: Any) -> Any:
    return clamp(input, min)


@spells("clamp_max")
def clamp_max(input: Any, max: Any) -> Any:
    return clamp(input, None, max)


@spells("where", of=(torch,))
def where(condition: Any, input: Any = None, other: Any = None) -> Any:
    if input is None or other is None:
        raise refusal(
            "a kernel cannot find the indices at which a condition holds",
            "Use the condition itself, as in `torch.where(mask, a, b)`.",
        )
    return lw.where(operand(condition), input, other)


@spells("where", of=(Tensor,))
def where_else(input: Any, condition: Any, other: Any) -> Any:
    return where(condition, input, other)


@spells("masked_fill")
def masked_fill(input: Any, mask: Any, value: Any) -> Any:
    x = operand(input)
    return lw.where(mask, as_element(value, x.type), x)


@spells("nan_to_num")
def nan_to_num(input: Any, nan: Any = None, posinf: Any = None, neginf: Any = None) -> Any:
    return numpy.nan_to_num(input, True, 0.0 if nan is None else nan, posinf, neginf)


@spells("isclose")
def isclose(
    input: Any, other: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Any:
    return numpy.isclose(input, other, rtol, atol, equal_nan)


@spells("logit")
def logit(input: Any, eps: float | None = None) -> Any:
    x = operand(input) if eps is None else clamp(input, eps, 1 - eps)
    # The quotient is the more accurate value, and the difference has the better gradient.
    return lw.straight_through(lw.log(x / (1 - x)), lw.log(x) - lw.log1p(-x))
