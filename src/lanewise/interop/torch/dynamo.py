"""Kernels under `torch.compile`.

It reads a kernel's function like any other, so captured tensors, modules and updates in place need
nothing of ours. Our own functions and gradients stay calls in its graph. Those are traced with fake
tensors, and leave the operator of `transforms` there.

It can only follow a `__call__` that is written in Python, which costs each call a little. So this
module, which installs one, is imported only once torch.compile has met a kernel.
"""

from __future__ import annotations

from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import torch

from lanewise.api.kernel import Kernel
from lanewise.trace.state import NATIVE

_KERNELS: WeakValueDictionary[int, Kernel] = WeakValueDictionary()
_ENTRY = vars(Kernel)["__call__"]
"""The slot that holds each kernel's compiled entry point."""
_BIND = Kernel.__get__


def notice(kernel: Kernel) -> None:
    _KERNELS[id(kernel)] = kernel


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _call_in_graph(key: int, /, *args: Any, **kwargs: Any) -> Any:
    return _call_unseen(_KERNELS[key], *args, **kwargs)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _call_unseen(kernel: Kernel, /, *args: Any, **kwargs: Any) -> Any:
    return _ENTRY.__get__(kernel)(*args, **kwargs)


def _has_tensors(values: Any) -> bool:
    return any(
        _has_tensors(x) if isinstance(x, tuple | list) else isinstance(x, torch.Tensor)
        for x in values
    )


def _call(self: Kernel, /, *args: Any, **kwargs: Any) -> Any:
    if not torch.compiler.is_dynamo_compiling():
        return _ENTRY.__get__(self)(*args, **kwargs)
    if type(self) is Kernel and not any(name in kwargs for name in ("out", "where", "dtype")):
        return self.__wrapped__(*args, **kwargs)
    if type(self) is not Kernel and _has_tensors((*args, *kwargs.values())):
        return _call_in_graph(id(self), *args, **kwargs)
    return _call_unseen(self, *args, **kwargs)


def _bound(self: Kernel, instance: Any, owner: type | None = None) -> Any:
    if instance is not None and torch.compiler.is_dynamo_compiling():
        return partial(self, instance)
    return _BIND(self, instance, owner)


def _set(self: Kernel, name: str, value: Any) -> None:
    """An entry point still goes to its slot, which `_call` now hides."""
    if name == "__call__":
        _ENTRY.__set__(self, value)
    else:
        object.__setattr__(self, name, value)


for _name, _method in (("__setattr__", _set), ("__get__", _bound), ("__call__", _call)):
    setattr(Kernel, _name, _method)
NATIVE.add(id(_bound))
