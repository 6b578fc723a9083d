"""The C interfaces of Python and NumPy, and the check that they are the ones we compile for.

Compiled code reads objects' fields and calls NumPy's functions by number, as a C extension would.
pip refuses an extension that was built for another interface. Our wheel installs anywhere, so the
refusal is here.
"""

from __future__ import annotations

import ctypes
import platform
import sys
from ctypes import c_char_p, c_ssize_t, c_void_p, py_object
from typing import Any

import numpy as np
from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from lanewise.codegen.builder import WORD
from lanewise.runtime.entries.objects import HEADER, ArrayField

_NUMPY_ABI = 0x02000000
"""What every NumPy 2 reports. It changes when a function's number or a field's place does."""
_ABI_VERSION_SLOT = 0


def python_function(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


def capsule_pointer(capsule: object, name: bytes | None = None) -> int:
    unwrap = python_function("PyCapsule_GetPointer", c_void_p, py_object, c_char_p)
    return int(unwrap(capsule, name))


def checked_numpy_api() -> Any:
    """NumPy's table of functions. Raises unless compiled code can work in this process."""
    if sys.implementation.name != "cpython" or ctypes.sizeof(c_void_p) != WORD:
        raise RuntimeError(f"lanewise needs a 64-bit CPython, and this is {_this_python()}")
    api = ctypes.cast(capsule_pointer(_multiarray_umath._ARRAY_API), ctypes.POINTER(c_void_p))
    if (version := ctypes.CFUNCTYPE(ctypes.c_uint)(api[_ABI_VERSION_SLOT])()) != _NUMPY_ABI:
        raise RuntimeError(
            f"lanewise knows NumPy's ABI {_NUMPY_ABI:#x}, but NumPy {np.__version__} has "
            f"{version:#x}. Install NumPy 2, or a newer lanewise."
        )
    if not _fields_are_in_place():
        raise RuntimeError(
            f"lanewise does not know how {_this_python()} with NumPy {np.__version__} lays out "
            "its objects. Use a standard build, or a newer lanewise."
        )
    return api


def _this_python() -> str:
    bits = 8 * ctypes.sizeof(c_void_p)
    return f"{bits}-bit {sys.implementation.name} {platform.python_version()}"


def _fields_are_in_place() -> bool:
    """Whether sample objects hold what compiled code expects. No pointer is followed."""
    array = np.zeros((2, 3, 4))[1:]
    expected = {
        -1: id(np.ndarray),
        ArrayField.DATA: array.ctypes.data,
        ArrayField.BASE: id(array.base),
        ArrayField.DTYPE: id(array.dtype),
    }
    itemsize = id(array.dtype) + HEADER + ArrayField.ITEMSIZE_IN_DTYPE * WORD
    return (
        c_ssize_t.from_address(itemsize).value == array.itemsize
        and all(
            c_ssize_t.from_address(id(array) + HEADER + field * WORD).value == value
            for field, value in expected.items()
        )
        and all(
            ctypes.c_double.from_address(id(number) + HEADER).value == number
            for number in (0.1, np.float64(0.1))
        )
    )
