"""Branches, loops and fetches on `Value`s, against plain Python on each element."""

import numpy as np
import pytest

import lanewise as lw
from lanewise import ops
from lanewise.ir.control import branch, piecewise, while_loop
from lanewise.ir.primitives import fetch, select
from lanewise.ir.value import constant
from lanewise.ops.definition import op
from lanewise.ops.signatures import ANY, FLOATS
from lanewise.types.element import BOOL, INT32, element_type
from tests.ptx.simulated_gpu import on_simulated_gpu


@lw.kernel
@op(ANY)
def _collatz(n):
    """Never ends for 0, which is what a lane past the end of an array holds."""

    def step(n, count):
        return select(n & 1 == 1, 3 * n + 1, n >> 1), count + 1

    start = [n, constant(0, n.type)]
    return while_loop(lambda n, count: n != 1, step, start, is_unbounded=True)[1]


def collatz(n):
    count = 0
    while n != 1:
        n, count = 3 * n + 1 if n & 1 else n >> 1, count + 1
    return count


@lw.kernel
@op(FLOATS)
def _nested(x):
    def outer(i, total):
        def inner(y, is_odd):
            return y * 0.5, ~is_odd

        start = [ops.exp(total * 0.125) + x, constant(False, BOOL)]
        y, is_odd = while_loop(lambda y, is_odd: y > ops.log(x + 2), inner, start)
        return i + 1, *branch(is_odd, [total + y], [total])

    start = [constant(0, INT32), x * 0]
    i, total = while_loop(lambda i, total: (i < 6) & (total < 5), outer, start)
    return total + i.to(x.type)


def nested(x):
    i, total = 0, x * 0
    while i < 6 and total < 5:
        y, is_odd = lw.exp(total * 0.125) + x, False
        while y > lw.log(x + 2):
            y, is_odd = y * 0.5, not is_odd
        i, total = i + 1, total + y if is_odd else total
    return total + i


@lw.kernel
@op(FLOATS)
def _pieces(x):
    shared = ops.exp(x)
    return piecewise(
        (x < -1, shared + 1), (x < 0, 2), (x < 1, ops.sin(x) * shared), otherwise=ops.log(x)
    )


def run_on_cpu(function, *args):
    return lw.kernel(function)(*args)


devices = pytest.mark.parametrize("run", [run_on_cpu, on_simulated_gpu])


@devices
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_lanes_past_the_end_start_finished(run, dtype):
    for length in (1, 3, 70, 701):
        n = np.arange(1, length + 1, dtype=dtype)
        assert run(lambda n: _collatz(n), n).tolist() == list(map(collatz, n.tolist()))


@pytest.mark.parametrize("share", [0.002, 0.05, 0.3, 0.5, 0.9])
@pytest.mark.parametrize("step", [1, -1, 2, 3])
def test_stragglers_are_computed_again_even_in_place(share, step):
    rng = np.random.default_rng(0)
    slow = rng.choice([27, 97, 871, 77031, 837799], 5003)
    n = np.where(rng.random(5003) < share, slow, 2 ** rng.integers(0, 4, 5003))[::step]
    expected = list(map(collatz, n.tolist()))
    assert _collatz(n).tolist() == expected
    assert _collatz(n, out=n).tolist() == expected


@devices
@pytest.mark.parametrize("axis", [0, 1])
def test_a_loop_under_a_reduction_and_a_scan(run, axis):
    n = np.arange(1, 1 + 37 * 21).reshape(37, 21)
    counts = np.vectorize(collatz)(n)
    assert (run(lambda n: _collatz(n).sum(axis), n) == counts.sum(axis)).all()
    assert (run(lambda n: _collatz(n).cumsum(axis), n) == counts.cumsum(axis)).all()
    hoisted = run(lambda n, row: (n * _collatz(row)).sum(axis), n, n[0])
    assert (hoisted == (n * counts[0]).sum(axis)).all()


@devices
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nested_loops(run, dtype):
    x = np.random.default_rng(0).uniform(0, 30, 300).astype(dtype)
    assert run(lambda x: _nested(x), x).tolist() == list(map(nested, x))


@devices
@pytest.mark.parametrize("order", [np.sort, np.asarray])
def test_the_first_piece_that_holds_is_taken(run, order):
    x = order(np.random.default_rng(0).uniform(-2, 2, 1001))
    pieces = [lw.exp(x) + 1, 2, lw.sin(x) * lw.exp(x)]
    expected = np.select([x < -1, x < 0, x < 1], pieces, lw.log(x))
    assert (run(lambda x: _pieces(x), x) == expected).all()


def test_work_that_sides_share_is_emitted_once():
    @lw.kernel
    @op(FLOATS)
    def _shared(x):
        root = ops.sqrt(x)
        return piecewise((x < 1, root + 1), (x < 2, root * x), otherwise=x / 3)

    x = np.ones(9)
    roots = [f.inspect(x, form="llvm").count("@llvm.sqrt") for f in (_shared, lw.sqrt)]
    assert roots[0] == roots[1]


@devices
@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float32", "uint32", "float64"])
def test_fetch(run, dtype):
    rng = np.random.default_rng(0)
    table = rng.integers(0, 3, 100).astype(dtype)
    element = element_type(dtype)

    @lw.kernel
    @op(lambda promotion, operands, options: ([operands[0].element], element))
    def _entry(i):
        return fetch(i * table.itemsize + table.ctypes.data, element).to(element.carrier)

    i = rng.integers(0, 100, 333)
    assert (run(lambda i: _entry(i), i) == table[i]).all()
