"""What a kernel must compute, found one checked call at a time."""

from typing import NamedTuple

import numpy as np

import lanewise as lw
from tools.accuracy import declared, reference, screen
from tools.accuracy.reference import assert_same


class Known(NamedTuple):
    """An array within a kernel."""

    carried: np.ndarray
    """As later steps see it: in float32 and unrounded, if it is a 16-bit float."""
    stored: np.ndarray
    """As it would be output."""
    is_rounded: bool = True


def _carrier(dtype: np.dtype) -> np.dtype:
    return np.dtype(np.float32) if reference.is_float(dtype) and dtype.itemsize < 4 else dtype


def given(array: np.ndarray) -> Known:
    return Known(reference.cast(array, _carrier(array.dtype)), array)


def cast(x: Known, dtype: str, saturate: bool) -> Known:
    source = x.stored if x.stored.dtype == dtype and not saturate else x.carried
    return given(reference.cast(source, dtype, saturate))


def _checked_call(name: str, arrays: list[np.ndarray]) -> np.ndarray:
    shape = np.broadcast_shapes(*(x.shape for x in arrays))
    flat = [np.broadcast_to(x, shape).flatten() for x in arrays]
    result = getattr(lw, name)(*flat)
    if name not in screen.REFERENCES or not reference.is_float(result.dtype):
        assert_same(result, reference.result(name, *flat), flat)
    elif result.size:
        worst = screen.worst(name, flat, result)
        assert worst.error <= declared.bound(name, result.dtype), f"{name} {result.dtype}: {worst}"
    return result.reshape(shape)


def unjudged_call(name: str, operands: list) -> Known | None:
    """A function as a kernel of its own; None unless its operands are arrays that it takes."""
    if not all(isinstance(x, Known) and x.stored.dtype == x.carried.dtype for x in operands):
        return None
    function = getattr(lw, name)
    try:
        result = lw.kernel(lambda *arrays: function(*arrays))(*(x.stored for x in operands))
    except TypeError:
        return None
    return given(np.asarray(result))


def call(name: str, operands: list) -> Known | None:
    """A function of `Known` arrays and Python numbers; None if NumPy refuses their types."""
    stored = [x.stored if isinstance(x, Known) else x for x in operands]
    try:
        *types, result = reference.loop_types(name, stored)
    except TypeError:
        return None

    is_test = result == np.dtype(bool)  # It sees a 16-bit float as that would be stored.

    def converted(x, dtype):
        if isinstance(x, Known):
            return reference.cast(x.stored if is_test else x.carried, _carrier(dtype))
        narrowed = reference.cast(np.array(x), dtype) if name in reference.COMPARISONS else x
        return reference.cast(np.array(narrowed), _carrier(dtype))

    arrays = list(map(converted, operands, types))
    carried = _checked_call(name, arrays)
    if carried.dtype == result:
        return Known(carried, carried, is_rounded=False)
    # A function of nothing but rounded arrays, itself rounded at once, is a direct call.
    pairs = zip(operands, types, strict=True)
    if all(isinstance(x, Known) and (x.is_rounded or x.stored.dtype != t) for x, t in pairs):
        direct = _checked_call(name, list(map(reference.cast, arrays, types)))
        return Known(carried, direct, is_rounded=False)
    return Known(carried, reference.cast(carried, result), is_rounded=False)
