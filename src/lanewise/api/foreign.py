"""Arrays of libraries that we know only through NumPy's protocols and DLPack."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from lanewise.trace.opaque import Opaque
from lanewise.trace.packages import adapter
from lanewise.trace.state import Arguments, Keywords, Trace
from lanewise.trace.tape import Held, constant
from lanewise.trace.tree import leaves, map_leaves
from lanewise.types.element import element_type

_DLPACK_CPU = 1
_BUFFERS = ("__array__", "__array_interface__", "__dlpack__")


class AsUfunc:
    """A kernel as `__array_ufunc__` sees it.

    The name is our own, since some libraries would otherwise run their function of that name.
    """

    nout = 1
    signature = identity = None

    def __init__(self, kernel: Any, nin: int) -> None:
        self.kernel, self.nin, self.nargs = kernel, nin, nin + 1
        self.__name__ = f"lanewise_{kernel.__name__}"

    def __repr__(self) -> str:
        return repr(self.kernel)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.kernel(*args, **kwargs)


def adopted(
    trace: Trace, body: Any, args: Arguments, kwargs: Keywords
) -> tuple[Arguments, Keywords]:
    """The arguments, with a NumPy array for each that only offers its memory, as JAX's does."""

    def adopt(value: Any) -> Any:
        held = trace.sources.origin(value)
        if not held or not _is_buffer(type(held.value)):
            return value
        array = trace.tape.ask(as_array, constant(body.name), held)
        return trace.sources.note(Held(array.ref, array.value, held.path))

    code = getattr(getattr(body, "function", None), "__code__", None)
    skipped = int(bool(code and code.co_varnames[:1] == ("self",)))
    return (*args[:skipped], *map(adopt, args[skipped:])), {
        name: adopt(x) for name, x in kwargs.items()
    }


def _is_buffer(kind: type) -> bool:
    module = adapter(kind)
    is_unknown = module is None or module.__name__ == Opaque.__module__
    is_other = (
        is_unknown and not issubclass(kind, np.ndarray | np.generic) and not _overrides_ufuncs(kind)
    )
    return (
        is_other
        and any(hasattr(kind, protocol) for protocol in _BUFFERS)
        and not callable(kind.__dict__.get("__call__"))
    )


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


def call_on_foreign_arrays(kernel: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """One of our functions on real subclasses and the like, as a ufunc would treat them."""
    name = kernel.__name__
    given = leaves((args, kwargs))
    if any(_overrides_ufuncs(type(x)) for x in given):
        return _call_override(kernel, args, kwargs)
    originals = {}

    def convert(position: Any, leaf: Any) -> Any:
        if not (isinstance(leaf, np.ndarray) or _is_buffer(type(leaf))):
            if adapter(type(leaf)) or not (
                np.isscalar(leaf) or leaf is None or isinstance(leaf, np.dtype | type)
            ):
                raise TypeError(
                    f"{name}: argument {position}: {type(leaf).__name__} is not an array"
                )
            return leaf
        array = as_array(name, leaf)
        try:
            element_type(array.dtype)
        except TypeError as error:
            raise TypeError(f"{name}: argument {position}: {error}") from None
        originals[id(array)] = leaf
        return array

    plain = [map_leaves(lambda x, i=i: convert(i, x), arg) for i, arg in enumerate(args, 1)]  # type: ignore[misc]
    named = {key: map_leaves(lambda x, i=key: convert(i, x), arg) for key, arg in kwargs.items()}  # type: ignore[misc]
    subclasses = [x for x in given if isinstance(x, np.ndarray) and type(x) is not np.ndarray]
    wrapper = max(subclasses, key=lambda array: array.__array_priority__, default=None)

    def restore(leaf: Any) -> Any:
        if id(leaf) in originals:
            return originals[id(leaf)]
        if wrapper is None or not isinstance(leaf, np.ndarray | np.generic):
            return leaf
        if isinstance(wrapper, np.matrix) and leaf.ndim < 2:  # It would make a row of a column.
            return leaf
        return wrapper.__array_wrap__(np.asarray(leaf), None, not leaf.ndim)

    return map_leaves(restore, kernel(*plain, **named))


def _overrides_ufuncs(kind: type) -> bool:
    default = np.ndarray.__array_ufunc__
    return getattr(kind, "__array_ufunc__", default) is not default


def _call_override(kernel: Any, args: Arguments, kwargs: Keywords) -> Any:
    """NumPy's order: a subclass before its base, and otherwise from left to right."""
    if kwargs.get("out") is not None:
        out = kwargs["out"]
        kwargs = {**kwargs, "out": out if type(out) is tuple else (out,)}
    candidates: dict[type, Any] = {}
    for value in leaves((args, kwargs)):
        if _overrides_ufuncs(type(value)):
            candidates.setdefault(type(value), value)
    kinds = sorted(candidates, key=lambda k: sum(issubclass(o, k) for o in candidates))
    for kind in kinds:
        if override := candidates[kind].__array_ufunc__:
            result = override(AsUfunc(kernel, len(args)), "__call__", *args, **kwargs)
            if result is not NotImplemented:
                return result
    names = " and ".join(kind.__name__ for kind in kinds)
    raise TypeError(f"{kernel.__name__}: the `__array_ufunc__` of {names} declined the call")
