"""Loads the pool and the entry points, once, and gives Python handles on them."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from functools import cache
from typing import Any

from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from lanewise.codegen.builder import Module
from lanewise.locking import LOCK
from lanewise.runtime.entry import EXPORTS, define_entries
from lanewise.runtime.jit import MachineCode, host_target
from lanewise.runtime.pool import Shared, define_pool
from lanewise.runtime.threads import SHARED

_NUMPY_API_SLOTS = {"PyArray_Return": 76, "PyArray_NewFromDescr": 94}
_METH_FASTCALL_KEYWORDS = 0x82


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def _python_api(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


class Native:
    def __init__(self) -> None:
        module = Module()
        module.declare_external("lanewise_shared")
        define_pool(module, host_target())
        define_entries(module, host_target())

        unwrap = _python_api(
            "PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
        )
        api = ctypes.cast(
            unwrap(_multiarray_umath._ARRAY_API, None), ctypes.POINTER(ctypes.c_int64)
        )
        imports = {name: api[slot] for name, slot in _NUMPY_API_SLOTS.items()}
        imports["lanewise_shared"] = ctypes.addressof(SHARED)
        self._code = MachineCode(module, EXPORTS, imports)
        self._definitions = {
            name: _MethodDefinition(name.encode(), address, _METH_FASTCALL_KEYWORDS)
            for name, address in self._code.addresses.items()
        }
        self._new_function = _python_api(
            "PyCFunction_NewEx",
            ctypes.py_object,
            ctypes.c_void_p,
            ctypes.py_object,
            ctypes.c_void_p,
        )
        self.launch = self.bind("launch")
        self.address_of = self.bind("address_of")
        self.swap_float_mode = self.bind("swap_float_mode")
        # Workers may still be spinning in this code while the interpreter shuts down.
        _python_api("Py_IncRef", None, ctypes.py_object)((self, SHARED))

    def bind(self, name: str, state: object = None) -> Callable[..., Any]:
        """An entry point as a built-in function whose `self` is `state`."""
        definition = ctypes.addressof(self._definitions[name])
        function: Callable[..., Any] = self._new_function(definition, state, None)
        return function


@cache
def _load() -> Native:
    return Native()


@cache
def native() -> Native:
    with LOCK:
        return _load()


class default_float_mode:
    """While tracing and compiling, since a caller's flush-to-zero would poison cached code."""

    def __enter__(self) -> None:
        self._mode = native().swap_float_mode()

    def __exit__(self, *exception: object) -> None:
        native().swap_float_mode(self._mode)


def _forget_workers() -> None:
    SHARED[Shared.BUSY :] = [0] * (Shared.END - Shared.BUSY)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)
