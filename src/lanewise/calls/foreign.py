"""Which module of `interop` takes a call that has other arrays than plain NumPy's.

Each such module has `call(kernel, args, kwargs)`, and is imported only when it is needed.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from types import ModuleType

import numpy as np

from lanewise.locking import load
from lanewise.trace.purity import cached_by_type

# By the package that defines the array's class. A container comes before what it may hold.
_HANDLERS = {
    "lanewise.interop": "containers",
    "xarray": "xarray",
    "pandas": "pandas",
    "dask": "dask",
    "torch": "torch",
    "cupy": "cupy",
    "numpy.ma": "masked",
}
_PRIORITY = [*_HANDLERS.values(), "protocols"]
_PROTOCOLS = ("__array__", "__array_ufunc__", "__array_interface__", "__dlpack__")


@cached_by_type
def handler_name(kind: type) -> str | None:
    if kind is np.ndarray or issubclass(kind, np.generic):
        return None
    if not any(hasattr(kind, protocol) for protocol in _PROTOCOLS):
        return None
    for base in kind.__mro__:
        for package, name in _HANDLERS.items():
            if f"{base.__module__}.".startswith(f"{package}."):
                return name
    return "protocols"


@lru_cache(maxsize=1024)
def handler(kinds: frozenset[type]) -> ModuleType | None:
    names: Iterable[str] = filter(None, map(handler_name, kinds))
    name = min(names, key=_PRIORITY.index, default=None)
    return load(f"lanewise.interop.{name}") if name else None
