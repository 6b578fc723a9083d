"""What we know of the array libraries: whose code is traced through, and who stands in for what."""

from __future__ import annotations

import sys
from functools import lru_cache
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from lanewise.locking import load
from lanewise.trace.values import cached_by_type

# By the module that defines an array's class, with the first match winning.
_ADAPTERS = {
    "xarray": "containers.xarray",
    "pandas": "containers.pandas",
    "dask": "dask",
    "torch": "torch",
    "cupy": "cupy",
    "numpy.ma": "containers.masked",
}
_LIBRARIES = ("numpy", "scipy", "pandas", "xarray", "dask", "cupy", "ml_dtypes")
"""A function of these is called on real arrays, unless we spell it."""
_FORMULAS = ("scipy.stats", "scipy.special", "scipy.constants", "scipy._lib", "scipy._external")
"""But these are mostly formulas in NumPy, and are traced like anyone's code."""
_STATEFUL = (
    *("numpy.random", "numpy.testing", "numpy.lib._npyio_impl", "numpy._core.arrayprint"),
    *("numpy._core._ufunc_config", "scipy.io", "scipy.datasets", "scipy.cluster", "pandas.io"),
    *("dask.config", "dask.array.random", "cupy.random"),
)
_STATEFUL_NAMES = (
    *("save", "load", "dump", "tofile", "to_csv", "fromfile", "fromregex", "genfromtxt", "memmap"),
    *("set_", "get_", "seterr", "geterr", "rand", "sample"),
)
_PROTOCOLS = ("__array_ufunc__", "__array_function__", "__array_namespace__")


def module_of(value: Any) -> str:
    """Where a function or class was defined, whatever `functools.wraps` has made it claim."""
    if type(value) is FunctionType:
        return str(value.__globals__.get("__name__"))
    owner = getattr(value, "__objclass__", None)
    return str(getattr(owner or value, "__module__", None) or type(value).__module__)


@lru_cache(maxsize=4096)
def is_within(module: str, packages: tuple[str, ...]) -> bool:
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


def is_librarys(value: Any) -> bool:
    """Whether a function or class is left to its library, and not traced through."""
    module = module_of(value)
    if type(value) is FunctionType and "__wrapped__" in vars(value):
        # A library's decorator on someone else's function.
        return is_within(module, _LIBRARIES) and is_librarys(vars(value)["__wrapped__"])
    is_formula = isinstance(value, FunctionType | type) and is_within(module, _FORMULAS)
    return is_within(module, _LIBRARIES) and not is_formula


def is_stateful(function: Any) -> bool:
    """Whether a library's function may read or change more than its arguments."""
    if type(function) is np.ufunc:  # One from `np.frompyfunc` has only a loop that runs Python.
        return all("O" in loop for loop in function.types)
    if is_within(module_of(function), ("torch",)):  # Its adapter knows.
        return False
    name = str(getattr(function, "__name__", ""))
    return is_within(module_of(function), _STATEFUL) or name.startswith(_STATEFUL_NAMES)


def load_declarations() -> None:
    """PyTorch's dtypes and switches must be known before a body meets any tensor."""
    if "torch" in sys.modules:
        load("lanewise.interop.torch")


def is_trusted(module: str) -> bool:
    """Whether nobody replaces this module's functions and classes, so that they need no guards."""
    package = module.partition(".")[0]
    return package in (*_LIBRARIES, "torch") or package in sys.stdlib_module_names


@cached_by_type
def adapter(kind: type) -> ModuleType | None:
    """The module whose `stand_in(trace, held, is_callers)` takes instances, if they are arrays."""
    if kind is np.ndarray or kind is np.memmap:
        return load("lanewise.trace.numpy")
    if issubclass(kind, np.generic | type):
        return None
    if hasattr(kind, "__array__") or hasattr(kind, "__dlpack__"):
        for base in kind.__mro__:
            for package, name in _ADAPTERS.items():
                if is_within(base.__module__, (package,)):
                    return load(f"lanewise.interop.{name}")
    has_protocol = any(getattr(kind, name, None) for name in _PROTOCOLS)
    is_ours = kind.__module__.startswith("lanewise.")
    return load("lanewise.trace.opaque") if has_protocol and not is_ours else None
