"""PyTorch's functions that make, describe or convert a tensor."""

from __future__ import annotations

import math
import operator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from lanewise.graph.context import Unsupported
from lanewise.graph.expr import Expr, rounded
from lanewise.interop.torch import history, state
from lanewise.interop.torch.memory import DTYPES, ELEMENTS, is_virtual
from lanewise.interop.torch.spellings.bits import converted
from lanewise.interop.torch.spellings.table import (
    SPELLINGS,
    as_element,
    asks,
    is_number,
    place,
    spell,
    tensor_of,
    unpacked,
)
from lanewise.passes.program import c_order
from lanewise.trace import views
from lanewise.trace.proxy import method
from lanewise.trace.stand_in import StandIn, new_array, order_of
from lanewise.trace.state import Trace
from lanewise.types.element import BOOL, ElementType

_CONVERSIONS = {
    "half": torch.float16,
    "bfloat16": torch.bfloat16,
    "float": torch.float32,
    "double": torch.float64,
    "char": torch.int8,
    "short": torch.int16,
    "int": torch.int32,
    "long": torch.int64,
    "byte": torch.uint8,
    "bool": torch.bool,
}
_SMALL = 256
"""A tensor of constants with no more elements is made once, by PyTorch."""


@asks(".shape", "size")
def size(trace: Trace, input: Any, dim: int | None = None) -> Any:
    shape = tensor_of(trace, input).whole(trace).expr.shape
    return torch.Size(shape) if dim is None else shape[dim]


@asks(".ndim", "dim", "ndimension")
def rank(trace: Trace, input: Any) -> int:
    selection = tensor_of(trace, input).storage.selection
    return len(input.lengths) - (len(selection.mask.shape) - 1 if selection else 0)


@asks(".requires_grad")
def requires_grad(trace: Trace, x: StandIn) -> bool:
    if trace.differentiating or state.is_transforming() or state.is_forward_mode():
        raise Unsupported
    if x.storage.real and is_virtual(x.storage.real.value):
        raise Unsupported
    return history.is_tracked(x.term)


SPELLINGS.spells(len, on_stand_ins=True, on_constants=True)(lambda trace, x: size(trace, x, 0))
asks("numel", "nelement")(lambda trace, input: math.prod(size(trace, input)))
asks(".dtype")(lambda trace, x: DTYPES[x.element])
asks(".device")(lambda trace, x: place())
asks(".layout")(lambda trace, x: torch.strided)
asks(".is_cpu")(lambda trace, x: place().type == "cpu")
asks(".is_cuda")(lambda trace, x: place().type == "cuda")
asks(".itemsize", "element_size")(lambda trace, x: x.element.itemsize)
asks("is_floating_point")(lambda trace, input: tensor_of(trace, input).element.is_float)
asks(".is_sparse", ".is_nested", ".is_meta", ".is_quantized", ".is_mps", "is_complex")(
    lambda trace, input: tensor_of(trace, input) is None
)
asks(".real", "real", "conj", "resolve_conj", "resolve_neg")(tensor_of)


@asks("positive")
@SPELLINGS.spells(operator.pos, on_stand_ins=True)
def positive(trace: Trace, input: Any) -> StandIn:
    if tensor_of(trace, input).element is BOOL:
        raise Unsupported
    return tensor_of(trace, input)


def _copy(trace: Trace, x: StandIn, values: Expr, memory_format: Any = None) -> StandIn:
    if memory_format not in (None, torch.preserve_format, torch.contiguous_format):
        raise Unsupported
    is_dense = memory_format is torch.contiguous_format
    order = c_order(x.lengths) if is_dense else order_of(x.lengths, [x])
    made = new_array(trace, trace.library, values.term, order)
    made.storage.selection = x.storage.selection
    return made


@asks("clone")
def clone(trace: Trace, input: Any, *, memory_format: Any = None) -> StandIn:
    return _copy(trace, tensor_of(trace, input), Expr(rounded(input.term)), memory_format)


@asks("contiguous")
def contiguous(trace: Trace, x: StandIn) -> StandIn:
    return x if views.is_dense(trace, x) else _copy(trace, x, x.expr, torch.contiguous_format)


asks("is_contiguous")(lambda trace, x: views.is_dense(trace, x))


def _stay_on_device(device: Any) -> None:
    there = place() if device is None else torch.device(device)
    if there != place() and not there.type == place().type == "cpu":
        raise Unsupported


@asks("to")
def to(
    trace: Trace,
    x: StandIn,
    *targets: Any,
    device: Any = None,
    dtype: Any = None,
    non_blocking: bool = False,
    copy: bool = False,
) -> StandIn:
    for target in targets:
        if type(target) is StandIn:
            dtype = DTYPES[tensor_of(trace, target).element]
        elif type(target) is torch.dtype:
            dtype = target
        elif type(target) in (str, torch.device):
            device = target
        else:
            raise Unsupported
    _stay_on_device(device)
    element = tensor_of(trace, x).element if dtype is None else ELEMENTS[dtype]
    if element is not x.element and x.is_constant:
        raise Unsupported
    if copy or element is not x.element:
        return _copy(trace, x, converted(x.expr, element))
    if not (x.moves or x.storage.real):
        x.storage.term = rounded(x.term)  # The same tensor, but an explicit cast rounds 16 bits.
    return x


asks("type_as")(lambda trace, x, other: to(trace, x, tensor_of(trace, other)))
asks("type")(lambda trace, x, dtype: to(trace, x, dtype=dtype))
asks("cpu", of=(Tensor,))(partial(to, device="cpu"))
for _name, _dtype in _CONVERSIONS.items():
    asks(_name, of=(Tensor,))(partial(to, dtype=_dtype))


@asks("as_tensor")
def as_tensor(trace: Trace, data: Any, dtype: Any = None, device: Any = None) -> StandIn:
    return to(trace, tensor_of(trace, data), dtype=dtype, device=device)


def _overwritten(input: Expr, src: Any) -> Expr:
    value = src.to(src.type) if type(src) is Expr else as_element(src, input.type)
    return converted(value, input.type).broadcast_to(input.term.shape)


for _name in ("copy_", "fill_"):
    spell(method(_name), _overwritten, is_in_place=True)
spell(method("zero_"), lambda input: _overwritten(input, False), is_in_place=True)


def _filler(value: Any, element: ElementType, device: Any) -> Expr:
    _stay_on_device(device)
    if not is_number(value):
        raise Unsupported
    return as_element(value, element)


@asks("full_like")
def full_like(
    trace: Trace,
    input: Any,
    fill_value: Any,
    *,
    dtype: Any = None,
    device: Any = None,
    memory_format: Any = None,
) -> StandIn:
    x = tensor_of(trace, input)
    value = _filler(fill_value, x.element if dtype is None else ELEMENTS[dtype], device)
    return _copy(trace, x, value.broadcast_to(x.lengths), memory_format)


def _full(trace: Trace, lengths: Any, value: Expr) -> StandIn:
    shape = tuple(map(operator.index, trace.sources.contents(lengths)))
    if any(length < 0 for length in shape):
        raise Unsupported
    trace.has_read_shape = True
    return new_array(trace, trace.library, value.broadcast_to(shape).term, c_order(shape))


@asks("new_full")
def new_full(
    trace: Trace, x: StandIn, size: Any, fill_value: Any, *, dtype: Any = None, device: Any = None
) -> StandIn:
    element = x.element if dtype is None else ELEMENTS[dtype]
    return _full(trace, size, _filler(fill_value, element, device))


def _filled(value: bool, trace: Trace, *size: Any, dtype: Any = None, device: Any = None) -> Any:
    """A large tensor is not worth keeping as a constant."""
    if device is None:
        state.guard_default_device(trace)
    element = ELEMENTS[dtype or torch.get_default_dtype()]
    filler = _filler(value, element, device or torch.get_default_device())
    if math.prod(trace.sources.contents(shape := unpacked(size))) <= _SMALL:
        raise Unsupported
    return _full(trace, shape, filler)


for _names, _value in ((("zeros", "empty"), False), (("ones",), True)):
    asks(*_names)(partial(_filled, _value))
    asks(*(f"{name}_like" for name in _names))(
        lambda trace, input, _value=_value, **named: full_like(trace, input, _value, **named)
    )
    asks(*(f"new_{name}" for name in _names))(
        lambda trace, x, *size, _v=_value, **named: new_full(trace, x, unpacked(size), _v, **named)
    )


@asks("dropout", "dropout_", "feature_dropout", "alpha_dropout")
def dropout(trace: Trace, input: Any, p: float, train: bool) -> StandIn:
    """Only PyTorch can draw from its stream."""
    if not 0 <= p <= 1 or (train and p):
        raise Unsupported
    return tensor_of(trace, input)
