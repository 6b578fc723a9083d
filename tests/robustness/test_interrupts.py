"""Ctrl-C stops a loop that never ends, whichever thread is in it."""

import _thread
import threading

import numpy as np
import pytest

import lanewise as lw


@lw.vectorize
def collatz(n):
    """Never ends for 0."""
    steps = 0
    while n != 1:
        n, steps = 3 * n + 1 if n % 2 else n // 2, steps + 1
    return steps


@lw.vectorize
def spinning(n):
    while not n:
        while True:
            pass
    return n


@lw.vectorize
def nested(n):
    """Its inner loops all end."""
    while n != 1:
        n = collatz(n + 27) * 0
    return n


def assert_is_interrupted(function, make, size, position):
    n = np.ones(size, np.int64)
    expected = function(make(n)).tolist()
    n[position] = 0
    timer = threading.Timer(0.1, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        function(make(n))
    timer.join()
    assert function(make(np.ones_like(n))).tolist() == expected


@pytest.fixture(params=[1, 3])
def threads(request):
    default = lw.get_num_threads()
    lw.set_num_threads(request.param)
    yield
    lw.set_num_threads(default)


@pytest.mark.parametrize(("size", "position"), [(1, 0), (300_000, -1), (300_000, slice(None))])
def test_in_the_caller_or_a_worker(threads, size, position):
    assert_is_interrupted(collatz, np.asarray, size, position)


@pytest.mark.parametrize("function", [spinning, nested, lw.kernel(lambda n: collatz(n).sum())])
def test_in_other_loops(threads, function):
    assert_is_interrupted(function, np.asarray, 100_000, -1)


def test_on_pytorchs_threads(threads):
    torch = pytest.importorskip("torch")
    assert_is_interrupted(collatz, torch.from_numpy, 300_000, -1)
