"""A large result's memory is used again, and only after the result is gone."""

import numpy as np

import lanewise as lw

X = np.arange(2**23, dtype=np.float32)


def test_memory_is_reused_once_the_last_view_is_gone():
    first = lw.negative(X)
    address, view = first.ctypes.data, first[5:]
    del first
    second = lw.add(X, 1)
    assert second.ctypes.data != address
    assert np.array_equal(view, -X[5:])
    del view
    third = lw.multiply(X, 2)
    assert third.ctypes.data == address
    assert np.array_equal(third, X * 2) and np.array_equal(second, X + 1)


def test_a_result_is_an_ordinary_array():
    for length in (10, 2**24):
        result = lw.negative(X)
        assert result.flags.owndata and result.base is None
        result.resize(length, refcheck=False)
        assert np.array_equal(result[:10], -X[:10])
    assert np._core.multiarray.get_handler_name() == "default_allocator"
