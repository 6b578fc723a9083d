"""Noticing a write to a captured array.

Code that works on real arrays runs at once, and the kernel's loops only when the trace is over.
So an array that is changed after the kernel has used it would be read too late.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from lanewise.trace.errors import TraceError

_SAMPLE = 4096


def version(array: Any) -> Hashable:
    """Something that changes when `array`'s elements do, where the library lets us know."""
    if not isinstance(array, np.ndarray):
        return getattr(array, "_version", None)  # PyTorch counts the writes to a tensor.
    if array.size <= _SAMPLE:
        return array.tobytes()
    if not array.flags.writeable and not isinstance(array.base, np.ndarray):
        return None
    # A sum of the bits sees any one element change, and the sample sees them change places.
    bits = array.view(f"u{array.itemsize}")
    return bits.sum(dtype=bits.dtype), bits.flat[:: array.size // _SAMPLE | 1].tobytes()


def refuse_changed(array: Any, captured_version: Hashable) -> None:
    if version(array) != captured_version:
        raise TraceError(
            f"the kernel wrote to a captured array of shape {tuple(array.shape)} after using it\n"
            "Make a new array, as in `w = w * 2` for `w *= 2`, or pass it as an argument."
        )
