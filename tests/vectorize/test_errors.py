"""What a function of numbers may not say, and the exceptions that it raises itself."""

import math
import random
import re

import numpy as np
import pytest

import lanewise as lw

X = np.linspace(-1, 5, 200)
TOTALS = [0.0]


def growing(x):
    terms = []
    while x > 1:
        terms.append(x)  # list that grows
        x /= 2
    return sum(terms)


def concatenating(x):
    terms = ()
    while x > 1:
        terms, x = (*terms, x), x / 2  # list that grows
    return len(terms)


def recursive(x):
    return 1 if x < 1 else x * recursive(x - 1)  # recursive


def unset_after_a_branch(x):
    if x > 0:
        y = 1
    return y  # `y` may be unset


def unset_after_a_loop(x):
    for i in range(int(x)):  # noqa: B007
        pass
    return i  # `i` may be unset


def no_result(x):
    if x > 0:
        return x
    return None  # None on


def text_result(x):
    return "big" if x > 1 else "small"  # str


def catching(x):
    try:
        return math.sqrt(x)
    except ValueError:  # catch exceptions
        return 0


def storing(x):
    TOTALS[0] += x  # store into a list
    return x


def printing(x):
    print(x)  # cannot call print
    return x


def drawing(x):
    return x + np.random.rand()  # cannot call


def drawing_in_python(x):
    return x + random.random()  # cannot call


def float_range(x):
    for _ in range(x):  # integer is needed
        x += 1
    return x


def whole_arrays(x):
    return np.sum(X * x)  # not an array


def masking_a_float(x):
    return x & 1  # bitwise_and


REFUSED = [growing, concatenating, recursive, unset_after_a_branch, unset_after_a_loop, no_result]
REFUSED += [text_result, catching, storing, printing, drawing, drawing_in_python, float_range]
REFUSED += [whole_arrays, masking_a_float]


@pytest.mark.parametrize("function", REFUSED)
def test_a_refusal_shows_its_line(function):
    """The comment on the line at fault has words of the message."""
    with pytest.raises(lw.TraceError) as caught:
        lw.vectorize(function)(X)
    problem, place, line, *_ = str(caught.value).splitlines()
    assert re.fullmatch(rf'  File ".*test_errors.py", line \d+, in {function.__name__}', place)
    assert line.partition("  # ")[2] in problem
    assert "  # " in line


class Diverged(ArithmeticError):
    pass


def checked_half(n):
    assert n % 2 == 0, "odd"
    return n // 2


@lw.vectorize
def halvings(n, limit):
    if n <= 0:
        raise ValueError(f"n is {n}, and not above {0:.1f}")
    count = 0
    while n != 1:
        n, count = checked_half(n), count + 1
        if count > limit:
            raise Diverged("still " + str(n), count)
    return count


def test_raise_and_assert():
    n = 2 ** (np.arange(500) % 9)
    assert halvings(n, 10).max() == 8
    for bad, error, message in [
        (-4, ValueError, "n is -4, and not above 0.0"),
        (12, AssertionError, "odd"),
    ]:
        with pytest.raises(error, match=message) as caught:
            halvings(np.where(np.arange(500) == 321, bad, n), 10)
        assert "(321,)" in caught.value.__notes__[0]
    with pytest.raises(Diverged) as caught:
        halvings(n, 6)
    assert caught.value.args == ("still 1", 7)
    assert halvings(n, 10).max() == 8
    assert halvings(n[:0], 10).size == 0


def test_nothing_is_written_before_an_exception_even_in_a_kernel():
    n, out = np.array([1, 2, 0]), np.full(3, 9)
    with pytest.raises(ValueError, match="n is 0"):
        halvings(n, 5, out=out)
    assert (out == 9).all()
    with pytest.raises(ValueError, match="n is 0"):
        lw.kernel(lambda n: halvings(n, 5).sum())(n)


def test_a_loop_before_a_check_runs_once():
    assert halvings.inspect(np.array([4, 8]), 5, form="llvm").count("declare i32 @lanewise_") == 1


def test_an_element_that_is_not_picked_raises_nothing():
    n = np.array([4, 0, 3, 8])
    picked = (n > 0) & (n != 3)
    assert halvings(n, 5, where=picked, out=np.full(4, -1)).tolist() == [2, -1, -1, 3]
    assert lw.kernel(lambda n, mask: halvings(n[mask], 5).sum())(n, picked) == 5


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda n: (1, 2, 3)[n], IndexError),
        (lambda n: X[n * 100], IndexError),
        (lambda n: 2 ** (2 - n), ValueError),
        (lambda n: math.isqrt(2 - n), ValueError),
    ],
)
def test_pythons_own_checks(function, error):
    f = lw.vectorize(function)
    assert f(np.array([0, 1])).tolist() == [function(0), function(1)]
    with pytest.raises(error):
        f(np.array([0, 3]))


def test_it_takes_a_python_function():
    with pytest.raises(TypeError, match="vectorize"):
        lw.vectorize(3)
