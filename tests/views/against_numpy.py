"""Running a function as a kernel and as it is, and comparing all that it gives and changes."""

import numpy as np

import lanewise as lw


def numbers(shape, dtype="float64", seed=0):
    """Small integers, so that sums and products are exact in any order."""
    return np.random.default_rng(seed).integers(-9, 10, shape).astype(dtype)


def copy_of(x):
    """With the same strides."""
    if not isinstance(x, np.ndarray):
        return x
    if x.base is None or not x.size:
        return x.copy("K")
    base = x.base.copy("K")
    return np.ndarray(x.shape, x.dtype, base, x.ctypes.data - x.base.ctypes.data, x.strides)


def assert_same(found, expected):
    if isinstance(expected, tuple | list):
        assert len(found) == len(expected)
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
        return
    assert type(found) is type(expected)
    if isinstance(expected, np.ndarray) and expected.dtype.name == "bfloat16":
        found, expected = found.view(np.uint16), expected.view(np.uint16)
    np.testing.assert_array_equal(found, expected, strict=True)


def check(function, *args, strict=True, run=None):
    """Three calls: one traces, one plans the kept trace, and one runs it in compiled code."""
    theirs = list(map(copy_of, args))
    expected = function(*theirs)
    kernel = lw.kernel(function, strict=strict)
    for call in [run] if run else [kernel] * 3:
        ours = list(map(copy_of, args))
        assert_same(call(*ours), expected)
        assert_same(ours, theirs)
    return kernel
