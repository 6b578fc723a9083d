"""Which tensors compiled code can read."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor

from lanewise.types.element import BY_DTYPE, ElementType

ELEMENTS: dict[torch.dtype, ElementType] = {
    getattr(torch, element.name): element
    for element in BY_DTYPE.values()
    if isinstance(getattr(torch, element.name, None), torch.dtype)
    and getattr(torch, element.name).itemsize * 8 == element.bits
}
DTYPES = {element: dtype for dtype, element in ELEMENTS.items()}

_is_wrapper = torch._C._functorch.is_functorch_wrapped_tensor


def is_virtual(tensor: Tensor) -> bool:
    """Whether it belongs to a transform, such as `vmap` or `torch.export`, and has no memory."""
    return isinstance(tensor, FakeTensor | FunctionalTensor) or _is_wrapper(tensor)


def concrete(lengths: Iterable[Any]) -> tuple[int, ...]:
    """The present values of lengths that may be symbols, with no guard on them."""
    return tuple([n if type(n) is int else int(n.node.hint) for n in lengths])


def has_elements(tensor: Tensor) -> bool:
    """Whether it is a dense array of a type that we compute on, on a device that we run on."""
    is_dense = tensor.layout is torch.strided and not tensor.is_nested
    return is_dense and tensor.dtype in ELEMENTS and (tensor.is_cpu or tensor.is_cuda)


def is_plain(tensor: Tensor) -> bool:
    """Whether we may compute on it in PyTorch's place."""
    kind = type(tensor)
    if not has_elements(tensor) or tensor.is_neg() or tensor._is_zerotensor():
        return False
    if kind is Tensor or is_virtual(tensor):
        return True
    has_own_rules = kind.__torch_function__ is not torch.nn.Parameter.__torch_function__
    return not has_own_rules and kind.__torch_dispatch__ is Tensor.__torch_dispatch__


def as_plain(tensor: Tensor) -> Tensor:
    """The same values in a plain tensor. This is a copy if they were lazy or sparse."""
    if is_plain(tensor):
        return tensor
    if tensor.layout is not torch.strided:
        return tensor.to_dense()
    tensor = tensor.as_subclass(Tensor)
    return tensor if is_plain(tensor) else tensor.clone()
