"""Loads the pool and the entry points, once, and gives Python handles on them."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import c_char_p, c_void_p, py_object
from functools import cache
from typing import Any

from lanewise.codegen.builder import WORD, Module
from lanewise.codegen.interrupts import POLL
from lanewise.locking import LOCK
from lanewise.runtime.abi import capsule_pointer, checked_numpy_api, python_function
from lanewise.runtime.entries.arrays import ARRAY_EXPORTS, define_array_tests
from lanewise.runtime.entries.interpreter import INTERPRETER_EXPORTS, define_interpreter
from lanewise.runtime.entries.launch import LAUNCH_EXPORTS, define_launch
from lanewise.runtime.entries.segment import SEGMENT_EXPORTS, define_run_segment
from lanewise.runtime.jit import MachineCode, host_target
from lanewise.runtime.pool import Shared, define_pool
from lanewise.runtime.recycling import (
    RECYCLING_EXPORTS,
    Handler,
    define_recycling,
    recycling_handler,
)
from lanewise.runtime.system import after_fork
from lanewise.runtime.threads import SHARED

_ENTRIES = LAUNCH_EXPORTS + ARRAY_EXPORTS + SEGMENT_EXPORTS + INTERPRETER_EXPORTS
_NUMPY_API_SLOTS = {"PyArray_Return": 76, "PyArray_NewFromDescr": 94, "PyArray_EquivTypes": 182}
_SET_HANDLER_SLOT, _DEFAULT_HANDLER_SLOT = 304, 306
_HANDLER_CAPSULE = b"mem_handler"
_METH_FASTCALL_KEYWORDS = 0x82


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("function", c_void_p),
        ("flags", ctypes.c_int),
        ("doc", c_char_p),
    )


class Native:
    def __init__(self) -> None:
        api = checked_numpy_api()
        self._default_handler = py_object.from_address(api[_DEFAULT_HANDLER_SLOT]).value
        default = Handler.from_address(capsule_pointer(self._default_handler, _HANDLER_CAPSULE))

        module = Module()
        module.declare_external("lanewise_shared")
        define_pool(module, host_target())
        define_launch(module, host_target())
        define_array_tests(module)
        define_run_segment(module)
        define_interpreter(module, host_target())
        define_recycling(module, default)
        imports = {name: api[slot] for name, slot in _NUMPY_API_SLOTS.items()}
        imports["lanewise_shared"] = ctypes.addressof(SHARED)
        self._code = MachineCode(module, (*_ENTRIES, *RECYCLING_EXPORTS, POLL), imports)
        self.for_loops = {POLL: self._code.addresses[POLL]}
        key = ctypes.addressof(SHARED) + Shared.JOB_KEY * WORD
        python_function("PyThread_tss_create", ctypes.c_int, c_void_p)(key)

        self._definitions = {
            name: _MethodDefinition(
                name.encode(), self._code.addresses[name], _METH_FASTCALL_KEYWORDS
            )
            for name in _ENTRIES
        }
        self._new_function = python_function(
            "PyCFunction_NewEx", py_object, c_void_p, py_object, c_void_p
        )
        self.launch = self.bind("launch")
        self.address_of = self.bind("address_of")
        self.are_apart = self.bind("are_apart")
        self.swap_float_mode = self.bind("swap_float_mode")

        self._handler = recycling_handler(default, self._code.addresses)
        wrap = python_function("PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)
        self._handler_capsule = wrap(ctypes.addressof(self._handler), _HANDLER_CAPSULE, None)
        self._swap_handler = ctypes.PYFUNCTYPE(py_object, py_object)(api[_SET_HANDLER_SLOT])
        # Workers may be spinning in this code, and arrays be freed, as the interpreter shuts down.
        python_function("Py_IncRef", None, py_object)((self, SHARED, _HANDLER_CAPSULE))

    @contextmanager
    def recycling(self) -> Iterator[None]:
        """Within this block NumPy recycles memory, unless the caller has its own handler."""
        previous = self._swap_handler(self._handler_capsule)
        try:
            if previous is not self._default_handler:
                self._swap_handler(previous)
            yield
        finally:
            self._swap_handler(previous)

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


after_fork(_forget_workers)
