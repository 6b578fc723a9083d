"""Calls on PyTorch tensors."""

from __future__ import annotations

from functools import cache
from typing import Any

import torch

import lanewise.interop.torch_spellings  # noqa: F401  (declares PyTorch's functions pure)
from lanewise.calls.kernel import Kernel
from lanewise.calls.traced import Arguments, Keywords
from lanewise.calls.tree import leaves
from lanewise.interop.torch_autograd import Autograd

_library = cache(Autograd)


def call(kernel: Kernel, args: Arguments, kwargs: Keywords) -> Any:
    if torch.compiler.is_dynamo_compiling():
        return torch.compiler.disable(call)(kernel, args, kwargs)  # type: ignore[no-untyped-call]
    try:
        library = library_for(args, kwargs)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{kernel.__name__}: {error}") from None
    return kernel.run(library, args, kwargs)


def library_for(args: Arguments, kwargs: Keywords) -> Autograd:
    """The library for the one device that the call's tensors are on."""
    tensors = [leaf for leaf in leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    devices = {tensor.device for tensor in tensors}
    if len(devices) > 1:
        devices = {tensor.device for tensor in tensors if tensor.ndim or not tensor.is_cpu}
    if len(devices) > 1:
        listed = " and ".join(sorted(map(str, devices)))
        raise ValueError(f"got tensors on {listed}, but takes them all on one device")
    return _library(devices.pop(), torch.get_default_dtype(), torch.is_grad_enabled())
