"""The rows of docs/differences.md that no other test covers."""

import numpy as np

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


def test_arithmetic_makes_an_array_of_a_list_in_a_call_with_no_array():
    double = lw.kernel(lambda x: x * 2)
    assert double([1, 2]).tolist() == [2, 4]
    assert type(double(1.5)) is float
