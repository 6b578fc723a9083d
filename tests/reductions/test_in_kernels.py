"""Reductions and scans among other operations."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lanewise as lw

RNG = np.random.default_rng(0)

FUNCTIONS = {
    "root mean square": lambda a, b: np.sqrt(np.mean((a - b) ** 2)),
    "standardised": lambda a, b: (a - a.mean(-1, keepdims=True)) / a.std(-1, keepdims=True) * b,
    "both axes": lambda a, b: a - a.max(0) - a.min(1, keepdims=True) + b.sum(),
    "nested": lambda a, b: (a * b).sum(1).max() + a.max(0).sum(),
    "rows and a total": lambda a, b: (a.sum(1), (a / a.sum(1, keepdims=True) * b).sum(0)),
    "scan between": lambda a, b: np.cumsum(a / a.max(), 1).sum(0) * b,
    "scan and its terms": lambda a, b: (np.cumsum(a, 0) - a, a * b),
    "transposed result": lambda a, b: a.sum(0)[:, None] + a.sum(1)[None, :],
    "costly row": lambda a, b: (np.exp(b) * a + np.log(a.sum(1))[:, None], np.exp(b)),
    "shared exponential": lambda a, b: np.exp(a * b) / np.exp(a * b).sum(1, keepdims=True),
    "only a mask": lambda a, b: ((a > b).sum(1), (a > 0.9).any(0)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("shape", [(1, 1), (40, 40), (1003, 70)])
def test_a_kernel_gives_what_numpy_gives(name, shape):
    function = FUNCTIONS[name]
    a, b = RNG.uniform(0.1, 1, shape), RNG.uniform(0.1, 1, shape[1])
    with np.errstate(invalid="ignore"):
        ours, numpys = lw.kernel(function)(a, b), function(a, b)
    for got, expected in zip(
        *(r if type(r) is tuple else [r] for r in (ours, numpys)), strict=True
    ):
        assert got.shape == expected.shape
        assert_allclose(got, expected, rtol=1e-12, atol=1e-12)


def test_a_reduction_is_not_taken_after_broadcasting():
    total = lw.kernel(lambda a, b: a.sum() + b)(np.ones((3, 1)), np.zeros(4))
    assert_array_equal(total, [3, 3, 3, 3], strict=False)


@pytest.mark.parametrize("function", [lw.softmax, lw.log_softmax, lw.logcumsumexp, lw.cumsum])
@pytest.mark.parametrize("shape", [(50_000,), (600, 600)])
def test_in_place_and_overlapping_out(function, shape):
    x = RNG.normal(size=shape)
    for view in (lambda y: y, lambda y: y.T, lambda y: y[::-1]):
        y = x.copy()
        function(y, -1, out=view(y))
        assert_array_equal(view(y), function(x, -1))


def test_an_output_may_be_the_transpose_of_what_only_the_reduction_reads():
    scaled = lw.kernel(lambda a, b: a * b.sum(1, keepdims=True))
    a, b = RNG.normal(size=(2, 600, 600))
    expected = a * b.T.sum(1, keepdims=True)
    assert_allclose(scaled(a, b.T, out=b), expected, atol=1e-10)


def test_updating_an_argument_by_its_own_mean():
    @lw.kernel
    def centre(x):
        x -= x.mean(1, keepdims=True)

    x = RNG.normal(size=(900, 100))
    expected = x - x.mean(1, keepdims=True)
    centre(x)
    assert_allclose(x, expected, atol=1e-14)


@pytest.mark.parametrize(
    "function",
    [
        lw.logmatmulexp,
        lw.kernel(lambda a, b: lw.logsumexp(a[:, :, None] + b, axis=1)),
        lw.kernel(lambda a, b: np.exp(a[:, :, None] - b).sum((0, 1))),
        lw.kernel(lambda a, b: (a[:, :, None] * b).std()),
    ],
)
def test_the_broadcast_expression_is_never_stored(function):
    a, b = RNG.normal(size=(2, 256, 256))
    function(a, b)
    tracemalloc.start()
    function(a, b)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 16 * a.nbytes  # The expression has 256 times as many elements as `a`.


def test_a_long_iteration_is_linear_in_work_and_constant_in_memory():
    def sinkhorn(p):
        for step in range(120):
            p = p / p.sum(step % 2, keepdims=True)
        return p

    kernel, p = lw.kernel(sinkhorn), RNG.uniform(0.1, 1, (300, 300))
    assert_allclose(kernel(p), sinkhorn(p), rtol=1e-12)
    ((segment, arrays),) = kernel.explain(p).segments
    program = segment.library.program(segment.graph, arrays)
    assert max(len(stage.reads) for stage in program.stages) < 12
    assert len(program.buffers) < 30


def test_sixteen_bit_values_are_carried_past_a_reduction():
    x = np.array([2048, 1], np.float16)
    assert lw.kernel(lambda x: x.sum() - x.max())(x) == 1
