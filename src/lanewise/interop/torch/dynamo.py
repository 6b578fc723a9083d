"""Kernels under `torch.compile`.

It reads a kernel's function like any other, so captured tensors, modules and updates in place need
nothing of ours. Our own functions stay calls in its graph. Those are traced with fake tensors, and
leave the operator of `transforms` there. What only our tracer can follow breaks the graph: a
gradient, whose captured state nothing would guard, and NumPy's functions on tensors.

It can only follow a `__call__` that is written in Python, which costs each call a little. So this
module, which installs one, is imported only once torch.compile has met a kernel.
"""

from __future__ import annotations

import dis
import inspect
from collections.abc import Iterator
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch

from lanewise.api.kernel import Builtin, Kernel
from lanewise.trace.packages import is_trusted, is_within, module_of
from lanewise.trace.state import NATIVE

_NUMPY = ("numpy", "scipy")
_KERNELS: WeakValueDictionary[int, Kernel] = WeakValueDictionary()
_ENTRY = vars(Kernel)["__call__"]
"""The slot that holds each kernel's compiled entry point."""
_BIND = Kernel.__get__


def notice(kernel: Kernel) -> None:
    if id(kernel) not in _KERNELS:
        _KERNELS[id(kernel)] = kernel
        is_readable = type(kernel) is Kernel and not _calls_numpy(kernel.__wrapped__, set())
        vars(kernel)["_is_readable"] = is_readable


def _named_in(code: CodeType, namespace: dict[str, Any]) -> Iterator[Any]:
    """The values that code reads by name, and the attributes that it reads of modules."""
    value = None
    for each in dis.get_instructions(code):
        if each.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            yield (value := namespace.get(each.argval))
        elif each.opname in ("LOAD_ATTR", "LOAD_METHOD") and type(value) is ModuleType:
            yield (value := vars(value).get(each.argval))
        elif type(each.argval) is CodeType:
            yield from _named_in(each.argval, namespace)


def _calls_numpy(function: Any, seen: set[Any]) -> bool:
    """Whether it names a function of NumPy's or SciPy's, or a helper that does."""
    function = getattr(function, "__func__", function)
    if type(function) is not FunctionType:
        return type(function) is np.ufunc or is_within(module_of(function), _NUMPY)
    if function in seen or is_trusted(module_of(function)):
        return is_within(module_of(function), _NUMPY)
    seen.add(function)
    namespace = {**function.__globals__, **inspect.getclosurevars(function).nonlocals}
    found = _named_in(function.__code__, namespace)
    return any(_calls_numpy(x, seen) for x in found if callable(x) and not isinstance(x, type))


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _call_in_graph(key: int, /, *args: Any, **kwargs: Any) -> Any:
    return _call_unseen(_KERNELS[key], *args, **kwargs)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _call_unseen(kernel: Kernel, /, *args: Any, **kwargs: Any) -> Any:
    return _ENTRY.__get__(kernel)(*args, **kwargs)


def _has_tensors(values: Any) -> bool:
    return any(
        _has_tensors(x) if type(x) in (tuple, list) else isinstance(x, torch.Tensor) for x in values
    )


def _call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not torch.compiler.is_dynamo_compiling():
        return _ENTRY.__get__(self)(*args, **kwargs)
    if self._is_readable and not any(name in kwargs for name in ("out", "where", "dtype")):
        return self.__wrapped__(*args, **kwargs)
    if type(self) is Builtin and _has_tensors((*args, *kwargs.values())):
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
