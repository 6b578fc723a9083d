"""Calls on PyTorch tensors."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

import lanewise.interop.torch_spellings  # noqa: F401  (declares PyTorch's functions pure)
from lanewise.calls.kernel import Kernel
from lanewise.calls.nans import CHECKING
from lanewise.calls.traced import Arguments, Keywords, Result, Traced
from lanewise.calls.tree import leaves
from lanewise.interop.torch_autograd import Autograd
from lanewise.interop.torch_routines import Routine, routine_of

_MAKE_FX = torch._C._TorchDispatchModeKey.PROXY
_MAX_SHORTCUTS = 256
_TENSORS = (Tensor, torch.nn.Parameter)
_SETTINGS = (int, bool, str, type(None), torch.dtype)


class _Shortcut(NamedTuple):
    """What a call ran, for the next one like it."""

    library: Autograd
    traced: Traced
    routine: Routine | None
    """Given if the call's result is just this routine's outputs."""


_library = cache(Autograd)


def call(kernel: Kernel, args: Arguments, kwargs: Keywords) -> Any:
    if torch._C._is_tracing() or torch._C._get_dispatch_mode(_MAKE_FX):
        raise TypeError(
            f"{kernel.__name__}: torch.jit.trace and make_fx cannot record a kernel; "
            "use torch.compile"
        )
    shortcuts: dict[Hashable, _Shortcut] = kernel.dependencies.memo[_Shortcut]
    key, tensors = _key(args, kwargs)
    if not CHECKING.get() and (shortcut := shortcuts.get(key)):
        library, traced, routine = shortcut
        if traced.veto is None or not traced.veto.run(library, tensors):
            if routine is None:
                return kernel.execute(library, traced, tensors)
            outputs = routine(traced.graph.scalars, tensors)
            return outputs if type(traced.template) is tuple else outputs[0]

    try:
        library = library_for(args, kwargs)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{kernel.__name__}: {error}") from None
    traced, tensors, is_reused = kernel.specialise(library, args, kwargs)
    if key and is_reused:
        if len(shortcuts) >= _MAX_SHORTCUTS:
            shortcuts.clear()
        routine = routine_of(library, traced.graph, traced.graph.shapes, len(tensors))
        shortcuts[key] = _Shortcut(library, traced, routine if _gives_outputs(traced) else None)
    return kernel.execute(library, traced, tensors)


def library_for(args: Arguments, kwargs: Keywords) -> Autograd:
    """The library for the one device that the call's tensors are on."""
    if any(isinstance(out, np.ndarray) for out in leaves(kwargs.get("out"))):
        raise TypeError("`out` is a NumPy array, but must be a tensor as the other operands are")
    tensors = [leaf for leaf in leaves((args, kwargs)) if isinstance(leaf, Tensor)]
    devices = {tensor.device for tensor in tensors}
    if len(devices) > 1:
        devices = {tensor.device for tensor in tensors if tensor.ndim or not tensor.is_cpu}
    if len(devices) > 1:
        listed = " and ".join(sorted(map(str, devices)))
        raise ValueError(f"got tensors on {listed}, but takes them all on one device")
    return _library(devices.pop(), torch.get_default_dtype(), torch.is_grad_enabled())


def _key(args: Arguments, kwargs: Keywords) -> tuple[Hashable, list[Tensor]]:
    """What decides a call's trace, or None unless its arguments are flat; and its tensors."""
    key: list[Any] = [torch.get_default_dtype(), torch.is_grad_enabled(), len(args), *kwargs]
    tensors = []
    for value in (*args, *kwargs.values()):
        kind = type(value)
        if kind in _TENSORS and not value.is_nested:
            key += value.dtype, value.shape, value.device, value.layout
            tensors.append(value)
        elif kind is float:
            key += kind, value.hex()
        elif kind in _SETTINGS:
            key += kind, value
        else:
            return None, tensors
    return tuple(key), tensors


def _gives_outputs(traced: Traced) -> bool:
    outputs = tuple(Result(True, number) for number in range(len(traced.targets)))
    template = traced.template
    return outputs == (template if type(template) is tuple else (template,))
