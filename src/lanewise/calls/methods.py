"""A method as a function of the attributes that it reads, which need be traced only once."""

from __future__ import annotations

import dis
from collections.abc import Callable
from itertools import pairwise
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from lanewise.calls.foreign import handler_name
from lanewise.trace.guards import is_stored
from lanewise.trace.purity import is_immutable

_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_TORCH_MODULE = "torch.nn.modules.module"


class OfAttributes:
    """A method that takes the values of `names` in place of `self`."""

    traced_function: Any = None

    def __init__(self, method: Callable[..., Any], names: tuple[str, ...]) -> None:
        self.traced_function, self.names = method, names

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        instance = SimpleNamespace(**dict(zip(self.names, args, strict=False)))
        return self.traced_function(instance, *args[len(self.names) :], **kwargs)

    def values(self, instance: Any, first: Any) -> list[Any] | None:
        """The attributes, if each is immutable or the same kind of array as `first`."""
        kind = _array_kind(first)
        values = [getattr(instance, name, self) for name in self.names]
        if kind and all(_array_kind(value) == kind or is_immutable(value) for value in values):
            return values
        return None


def of_attributes(method: Any, instance: Any) -> OfAttributes | None:
    """None unless `method` only ever reads attributes of `self`, and that runs no user's code."""
    names = _attributes_read(method) if isinstance(method, FunctionType) else None
    kind: Any = type(instance)
    if names is None or kind.__getattribute__ is not object.__getattribute__:
        return None
    # A PyTorch module finds its parameters and buffers that way.
    if (missing := getattr(kind, "__getattr__", None)) and missing.__module__ != _TORCH_MODULE:
        return None
    if all(is_stored(instance, name) or not hasattr(kind, name) for name in names):
        return OfAttributes(method, names)
    return None


def _attributes_read(method: FunctionType) -> tuple[str, ...] | None:
    code = method.__code__
    if not code.co_argcount or (own := code.co_varnames[0]) in code.co_cellvars:
        return None
    names: dict[str, None] = {}
    for instruction, after in pairwise(dis.get_instructions(code)):
        # Newer Pythons join two instructions on variables into one.
        variables = instruction.argval if "FAST" in instruction.opname else ()
        variables = (variables,) if isinstance(variables, str) else variables
        if own in variables:
            is_read = "LOAD_FAST" in instruction.opname and own not in variables[:-1]
            if not is_read or after.is_jump_target or after.opname not in _ATTRIBUTE_LOADS:
                return None
            names[after.argval] = None
    return tuple(names)


def _array_kind(value: Any) -> str | None:
    kind: type = type(value)
    return "numpy" if kind is np.ndarray else "torch" if handler_name(kind) == "torch" else None
