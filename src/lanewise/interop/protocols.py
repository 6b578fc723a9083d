"""Arrays of libraries that we know only through NumPy's protocols and DLPack."""

from __future__ import annotations

from typing import Any

import numpy as np

from lanewise.calls.foreign import handler_name
from lanewise.calls.kernel import Kernel
from lanewise.calls.traced import Arguments, Keywords
from lanewise.calls.tree import leaves, map_leaves
from lanewise.ops.definition import Op

_DLPACK_CPU = 1
_ARITHMETIC = ("__add__", "__sub__", "__mul__", "__truediv__", "__pow__", "sum", "mean", "max")


class AsUfunc:
    """A kernel as `__array_ufunc__` sees it.

    The name is our own, since some libraries would otherwise run their function of that name.
    """

    nout = 1
    signature = identity = None

    def __init__(self, kernel: Kernel, nin: int) -> None:
        self.kernel, self.nin, self.nargs = kernel, nin, nin + 1
        self.__name__ = f"lanewise_{kernel.__name__}"

    def __repr__(self) -> str:
        return repr(self.kernel)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.kernel(*args, **kwargs)


def call(kernel: Kernel, args: Arguments, kwargs: Keywords) -> Any:
    foreign = [leaf for leaf in leaves((args, kwargs)) if handler_name(type(leaf))]
    if any(map(_overrides_ufuncs, foreign)):
        return _call_override(kernel, args, kwargs)
    originals = {}

    def convert(leaf: Any) -> Any:
        if not handler_name(type(leaf)):
            return leaf
        if _has_own_arithmetic(leaf) and not isinstance(kernel, Op):
            raise TypeError(
                f"{kernel.__name__}: a {type(leaf).__name__} has operators or methods of its own, "
                "which a kernel would pass by; pass `np.asarray` of it"
            )
        array = as_array(kernel.__name__, leaf)
        originals[id(array)] = leaf
        return array

    plain_args, plain_kwargs = map_leaves(convert, (args, kwargs))
    given = set(map(id, leaves((plain_args, plain_kwargs))))
    subclasses = [leaf for leaf in foreign if isinstance(leaf, np.ndarray)]
    wrapper = max(subclasses, key=lambda array: array.__array_priority__, default=None)

    def restore(leaf: Any) -> Any:
        if id(leaf) in given:
            return originals.get(id(leaf), leaf)
        if wrapper is None or not isinstance(leaf, np.ndarray | np.generic):
            return leaf
        return wrapper.__array_wrap__(np.asarray(leaf), None, not leaf.ndim)

    return map_leaves(restore, kernel(*plain_args, **plain_kwargs))


def as_array(name: str, value: Any) -> np.ndarray[Any, Any]:
    """`value`'s own memory, if it can be had."""
    if getattr(value, "null_count", 0):
        raise ValueError(f"{name}: got a {type(value).__name__} with nulls; fill or drop them")
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    if hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] != _DLPACK_CPU:
        raise TypeError(f"{name}: got a {type(value).__name__} that is not in host memory")
    is_dlpack = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
    array = (np.from_dlpack(value) if is_dlpack else np.asarray(value)).view()
    # `__array__` may have made a copy, in which an update would be lost.
    array.flags.writeable &= is_dlpack or hasattr(value, "__array_interface__")
    return array


def _has_own_arithmetic(value: Any) -> bool:
    """As `np.matrix` has, whose `*` is a matrix product."""
    return isinstance(value, np.ndarray) and any(
        getattr(type(value), name) is not getattr(np.ndarray, name) for name in _ARITHMETIC
    )


def _overrides_ufuncs(value: Any) -> bool:
    default = np.ndarray.__array_ufunc__
    return getattr(type(value), "__array_ufunc__", default) is not default


def _call_override(kernel: Kernel, args: Arguments, kwargs: Keywords) -> Any:
    """NumPy's order: a subclass before its base, and otherwise from left to right."""
    if "out" in kernel.ufunc_keywords and kwargs.get("out") is not None:
        out = kwargs["out"]
        kwargs = {**kwargs, "out": out if type(out) is tuple else (out,)}
    candidates: dict[type, Any] = {}
    for value in filter(_overrides_ufuncs, leaves((args, kwargs))):
        candidates.setdefault(type(value), value)
    kinds = sorted(candidates, key=lambda k: sum(issubclass(o, k) for o in candidates))
    for kind in kinds:
        if override := candidates[kind].__array_ufunc__:
            result = override(AsUfunc(kernel, len(args)), "__call__", *args, **kwargs)
            if result is not NotImplemented:
                return result
    names = " and ".join(kind.__name__ for kind in kinds)
    raise TypeError(f"{kernel.__name__}: the `__array_ufunc__` of {names} declined the call")
