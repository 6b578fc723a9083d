"""The rows of docs/differences.md that no other test covers."""

import numpy as np
import pytest

import lanewise as lw


def test_only_numpys_power_is_a_square_root():
    x = np.array([-0.0, -np.inf])
    power, root = lw.kernel(lambda x: (lw.pow(x, 0.5), np.power(x, 0.5)))(x)
    assert (repr(power.tolist()), repr(root.tolist())) == ("[0.0, inf]", "[-0.0, nan]")


def test_nothing_is_uninitialised():
    x = np.ones(3)
    assert not lw.exp(x, where=x < 0).any()
    assert not lw.kernel(lambda x: np.empty_like(x))(x).any()


def test_round_has_its_own_gradient_in_each_spelling():
    x = np.array([0.3])
    assert (lw.grad(lambda x: np.round(x))(x), lw.grad(lambda x: lw.round(x))(x)) == (0, 1)


def test_a_returned_view_is_a_new_array():
    x = np.arange(6.0).reshape(2, 3)
    y = lw.kernel(lambda x: x.T)(x)
    np.testing.assert_array_equal(y, x.T)
    assert not np.shares_memory(x, y)


def test_a_failed_call_makes_no_update():
    def step(p):
        p += 1
        raise KeyError

    p = np.zeros(3)
    with pytest.raises(KeyError):
        lw.kernel(step)(p)
    assert not p.any()


def test_lists_and_numbers_become_arrays():
    double = lw.kernel(lambda x: x * 2)
    assert double([1, 2]).tolist() == [2, 4]
    assert type(double(1.5)) is np.float64
