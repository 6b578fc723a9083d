"""PyTorch's functions that make, describe, convert or view a tensor."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

import lanewise as lw
from lanewise.calls.ufunc_keywords import write_results
from lanewise.interop.numpy_spellings import arrays as numpy
from lanewise.interop.torch_launch import torch_dtype
from lanewise.interop.torch_spellings.table import PROPERTIES, as_element, spells
from lanewise.ops.definition import operand
from lanewise.trace.errors import refusal
from lanewise.trace.tracer import Tracer
from lanewise.types.element import element_type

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


def _device(x: Tracer) -> torch.device:
    place: torch.device = getattr(x.trace.dialect, "place", torch.device("cpu"))
    return place


def _stay_on_device(x: Tracer, device: Any) -> None:
    here, there = _device(x), _device(x) if device is None else torch.device(device)
    if there.type != here.type or there.index not in (None, here.index):
        raise refusal(f"a kernel on {here} cannot move a tensor to {there}", "Move it outside.")


def _unpacked(lengths: tuple[Any, ...]) -> tuple[int, ...]:
    """`f(2, 3)` and `f((2, 3))` are the same."""
    return tuple(lengths[0] if len(lengths) == 1 and not isinstance(lengths[0], int) else lengths)


@spells("to")
def to(
    input: Any,
    *targets: Any,
    device: Any = None,
    dtype: Any = None,
    non_blocking: bool = False,
    copy: bool = False,
) -> Tracer:
    x = operand(input)
    for target in targets:
        if isinstance(target, Tracer | Tensor):
            dtype = operand(target).type
        elif isinstance(target, torch.dtype):
            dtype = target
        elif type(target) is not bool:
            device = target
    _stay_on_device(x, device)
    return numpy.astype(x, x.type if dtype is None else dtype, copy=copy)


@spells("type_as")
def type_as(input: Any, other: Any) -> Tracer:
    return to(input, other)


for _name, _dtype in _CONVERSIONS.items():
    spells(_name, of=(Tensor,))(lambda input, _dtype=_dtype: to(input, _dtype))


@spells("clone")
def clone(input: Tracer, *, memory_format: Any = None) -> Tracer:
    return numpy.copy(input)


@spells("contiguous")
def contiguous(input: Tracer) -> Tracer:
    return input


@spells("detach", has_in_place_form=False)
def detach(input: Tracer) -> Any:
    detached = lw.stop_gradient(input)
    input.is_shared = detached.is_shared = True
    return detached


@spells("copy_")
def copy_(input: Any, src: Any, non_blocking: bool = False) -> Any:
    return write_results("copy_", as_element(src, operand(input).type), input, None)


@spells("fill_")
def fill_(input: Any, value: Any) -> Any:
    return copy_(input, value)


@spells("zero_")
def zero_(input: Any) -> Any:
    return copy_(input, False)


@spells("full_like")
def full_like(input: Tracer, fill_value: Any, *, dtype: Any = None, device: Any = None) -> Tracer:
    return new_full(input, input.shape, fill_value, dtype=dtype, device=device)


@spells("zeros_like", "empty_like")
def zeros_like(input: Tracer, *, dtype: Any = None, device: Any = None) -> Tracer:
    return full_like(input, False, dtype=dtype, device=device)


@spells("ones_like")
def ones_like(input: Tracer, *, dtype: Any = None, device: Any = None) -> Tracer:
    return full_like(input, True, dtype=dtype, device=device)


@spells("new_full")
def new_full(
    input: Tracer, size: Any, fill_value: Any, *, dtype: Any = None, device: Any = None
) -> Tracer:
    _stay_on_device(input, device)
    element = input.type if dtype is None else element_type(dtype)
    return as_element(fill_value, element).broadcast_to(tuple(size))


@spells("new_zeros")
def new_zeros(input: Tracer, *size: Any, dtype: Any = None, device: Any = None) -> Tracer:
    return new_full(input, _unpacked(size), False, dtype=dtype, device=device)


@spells("new_ones")
def new_ones(input: Tracer, *size: Any, dtype: Any = None, device: Any = None) -> Tracer:
    return new_full(input, _unpacked(size), True, dtype=dtype, device=device)


@spells("size")
def size(input: Tracer, dim: int | None = None) -> Any:
    return torch.Size(input.shape) if dim is None else input.shape[dim]


@spells("dim", "ndimension")
def dim(input: Tracer) -> int:
    return input.ndim


@spells("numel", "nelement")
def numel(input: Tracer) -> int:
    return math.prod(input.shape)


@spells("is_floating_point")
def is_floating_point(input: Tracer) -> bool:
    return input.type.is_float


@spells("is_complex")
def is_complex(input: Tracer) -> bool:
    return False


@spells("conj", of=(Tensor,))
def conj(input: Tracer) -> Tracer:
    return input


# The in-place form of a view would change a tensor's shape or history.
_view = partial(spells, has_in_place_form=False)


@_view("unsqueeze")
def unsqueeze(input: Tracer, dim: int) -> Tracer:
    return numpy.expand_dims(input, dim)


@_view("squeeze")
def squeeze(input: Tracer, dim: Any = None) -> Tracer:
    if dim is None:
        return numpy.squeeze(input)
    return numpy.squeeze(input, [axis for axis in _unpacked((dim,)) if input.shape[axis] == 1])


@_view("transpose")
def transpose(input: Tracer, dim0: int, dim1: int) -> Tracer:
    return numpy.swapaxes(input, dim0, dim1)


@_view("t")
def t(input: Tracer) -> Tracer:
    if input.ndim > 2:
        raise ValueError(f"t: got a tensor of {input.ndim} dimensions, but takes at most 2")
    return numpy.transpose(input)


@_view("permute")
def permute(input: Tracer, *dims: Any) -> Tracer:
    return numpy.transpose(input, _unpacked(dims))


@_view("reshape", "view")
def reshape(input: Tracer, *shape: Any) -> Tracer:
    if isinstance(shape[0], torch.dtype):
        raise refusal("a kernel cannot view a tensor as another type", "View it outside.")
    return numpy.reshape(input, _unpacked(shape))


@_view("expand", "broadcast_to")
def expand(input: Any, *sizes: Any) -> Tracer:
    x, lengths = operand(input), _unpacked(sizes)
    shape = [x.shape[i - len(lengths)] if n == -1 else n for i, n in enumerate(lengths)]
    return numpy.broadcast_to(x, shape)


@_view("expand_as")
def expand_as(input: Any, other: Any) -> Tracer:
    return expand(input, other.shape)


@_view("broadcast_tensors")
def broadcast_tensors(*tensors: Any) -> tuple[Tracer, ...]:
    return numpy.broadcast_arrays(*tensors)


PROPERTIES.update(
    T=numpy.transpose,
    mT=lambda x: transpose(x, -1, -2),
    data=detach,
    device=_device,
    dtype=lambda x: torch_dtype(x.type),
    is_cpu=lambda x: _device(x).type == "cpu",
    is_cuda=lambda x: _device(x).type == "cuda",
    is_sparse=lambda x: False,
    itemsize=lambda x: x.type.itemsize,
)
