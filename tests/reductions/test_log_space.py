"""Log-space reductions, against MPFR, SciPy and PyTorch."""

import itertools
import math

import gmpy2
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import lanewise as lw
from tests.reductions.shapes import layouts
from tools.accuracy.oracle import WORKING, ulp_distances

INF, NAN = math.inf, math.nan
SPECIAL_ROWS = np.array(list(itertools.product([-INF, -800, 0, 3, INF, NAN], repeat=3)))


def families(n, dtype):
    """Rows of everyday values, of log-likelihoods, and of tiny sums that nearly cancel the peak."""
    rng, rows = np.random.default_rng(n), 3000 // n
    rest = rng.uniform(-25, -3, (rows, 1)) + rng.normal(0, 0.3, (rows, n - 1)) - math.log(n)
    yield rng.uniform(-10, 10, (rows, n)).astype(dtype)
    yield rng.normal(-500, 10, (rows, n)).astype(dtype)
    yield np.hstack([np.exp(rest).sum(1, keepdims=True) / -2, rest]).astype(dtype)


def exactly(function, x):
    """`function` of each row as MPFR numbers, in one flat list."""
    with gmpy2.context(WORKING):
        return [y for row in x.tolist() for y in function(list(map(gmpy2.mpfr, row)))]


def log_of_sum(row):
    *rest, peak = sorted(row)
    return peak + gmpy2.log1p(sum((gmpy2.exp(x - peak) for x in rest), gmpy2.mpfr(0)))


def log_shares(row):
    excess = log_of_sum([x - max(row) for x in row])
    return [x - max(row) - excess for x in row]


def running_logs(row):
    return map(gmpy2.log, itertools.accumulate(map(gmpy2.exp, row)))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("n", [2, 5, 100])
def test_logsumexp_is_within_4_ulp(n, dtype):
    for x in families(n, dtype):
        exact = exactly(lambda row: [log_of_sum(row)], x)
        for result in (lw.logsumexp(x, 1), lw.logsumexp(x.T.copy(), 0)):
            assert ulp_distances(result, exact, x.max(1)).max() <= 4


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("softmax", lambda row: map(gmpy2.exp, log_shares(row))),
        ("log_softmax", log_shares),
        ("logcumsumexp", running_logs),
    ],
)
def test_at_least_as_accurate_as_the_peers(name, reference, dtype):
    torch = pytest.importorskip("torch")
    theirs = getattr(special, name, np.logaddexp.accumulate)
    for x in families(20, dtype):
        exact = exactly(reference, x)
        scales = np.maximum.accumulate(x, 1) if name == "logcumsumexp" else np.zeros_like(x)
        results = getattr(lw, name)(x), theirs(x, 1), getattr(torch, name)(torch.from_numpy(x), 1)
        ours, *peers = (ulp_distances(np.ravel(y), exact, scales.ravel()).max() for y in results)
        assert ours <= min(peers)


@pytest.mark.parametrize(("dtype", "term"), [("float32", -104.5), ("float64", -745.5)])
def test_terms_that_each_underflow_still_add_up(dtype, term):
    x = np.array([[0] + [term] * 1000], dtype)
    assert ulp_distances(lw.logsumexp(x, 1), exactly(lambda row: [log_of_sum(row)], x)) <= 1


def test_a_long_rising_scan_does_not_drift():
    x = np.linspace(0, 1, 20_000)
    errors = ulp_distances(lw.logcumsumexp(x), exactly(running_logs, x[None]), x)
    assert errors.max() < 2


@pytest.mark.parametrize("name", ["logsumexp", "softmax"])
def test_every_layout(name):
    for x, axis in layouts("float32"):
        expected = getattr(special, name)(x.astype(np.float64), axis)
        assert_allclose(
            getattr(lw, name)(x, axis), expected, rtol=4e-7, atol=1e-7 * (name != "softmax")
        )


def test_reverse_scans_in_every_layout():
    for x, axis in layouts("float32", scans=True):
        sums = np.flip(np.cumsum(np.exp(np.flip(x, axis).astype(np.float64)), axis), axis)
        assert_allclose(lw.logcumsumexp(x, axis, reverse=True), np.log(sums), 1e-7, 1e-12)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_special_values(dtype):
    for x in (SPECIAL_ROWS.astype(dtype), np.tile(SPECIAL_ROWS, 30).astype(dtype)):
        assert_allclose(lw.logsumexp(x, 1), special.logsumexp(x, 1), rtol=1e-6)
        assert_allclose(lw.softmax(x), special.softmax(x, 1), rtol=1e-6)
        assert_allclose(lw.logcumsumexp(x), np.logaddexp.accumulate(x, 1), rtol=1e-6)
        assert_allclose(lw.log_softmax(x), x - special.logsumexp(x, 1)[:, None], atol=1e-4)


def test_the_ends_of_the_range():
    for top in (np.finfo(np.float32).max, np.finfo(np.float64).max):
        assert lw.logsumexp(np.array([top, top, -top])) == top
        assert lw.logsumexp(np.array([-top, -top])) == -top
        assert_array_equal(lw.softmax(np.array([-top, top, top])), [0, 0.5, 0.5])


def test_small_terms_zero_weights_and_empty_sums():
    tiny = 4.248354255291589e-18
    assert lw.logsumexp([0, -40]) == lw.logsumexp([0, -40], b=1) == tiny
    assert lw.logcumsumexp([0, -40])[1] == -lw.log_softmax([0, -40])[0] == tiny
    assert lw.logmatmulexp([[0, -40]], [[0], [0]]) == tiny
    assert lw.logsumexp([-1000, 0], b=[1, 0]) == -1000
    assert lw.logsumexp([]) == lw.logsumexp([], b=[]) == lw.logsumexp([1, 2], b=0) == lw.LOG_ZERO
    assert lw.softmax(np.ones((3, 0))).shape == (3, 0)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_weights_and_signs_are_scipys():
    rng = np.random.default_rng(0)
    a = np.vstack([rng.normal(size=(50, 3)), SPECIAL_ROWS])
    for b in (None, rng.normal(size=a.shape), np.array([1.0, -1, 0]), np.array([2.0, 0, 0.5])):
        # SciPy lets an infinite term make NaN of a zero weight on it.
        kept = a if b is None else np.where(b == 0, -INF, a)
        magnitude, sign = special.logsumexp(kept, 1, b, return_sign=True)
        assert_allclose(lw.logsumexp(a, 1, b, return_sign=True), (magnitude, sign), 1e-13, 1e-15)
        assert_allclose(lw.logsumexp(a, 1, b), np.where(sign < 0, NAN, magnitude), 1e-13, 1e-15)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_sixteen_bit_floats_are_rounded_once(dtype):
    x = np.random.default_rng(0).uniform(-3, 3, (20, 300)).astype(dtype)
    for name in ("logsumexp", "softmax", "log_softmax"):
        ours, wide = getattr(lw, name)(x, 1), getattr(special, name)(x.astype(np.float64), 1)
        assert ours.dtype == dtype
        assert ulp_distances(ours.ravel(), list(map(gmpy2.mpfr, wide.flat))).max() < 0.501


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("spread", [0.1, 5, 1000])
def test_logmatmulexp_wherever_rows_and_columns_peak(spread, dtype):
    rng = np.random.default_rng(0)
    a, b = (rng.normal(-1, spread, shape).astype(dtype) for shape in ((2, 1, 20, 9), (3, 9, 33)))
    a[0, 0, 1], a[0, 0, 2, 1:], b[0, 0, 3], b[1, 2, 4], b[2, 3, 5] = -INF, -INF, -INF, INF, NAN
    with np.errstate(invalid="ignore"):
        terms = a[..., None].astype(np.longdouble) + b[:, None]
        expected = np.logaddexp.reduce(terms, -2)
    eps = np.finfo(dtype).eps
    assert_allclose(lw.logmatmulexp(a, b), expected, rtol=4 * eps, atol=4 * eps * max(spread, 1))


@pytest.mark.parametrize("spread", [1, 300, 3000])
def test_logmatmulexp_has_the_derivatives_of_its_definition(spread):
    a, b = np.random.default_rng(0).normal(0, spread, (2, 20, 20))

    def derivatives(product):
        first = lw.grad(lambda a, b: product(a, b) ** 2)
        return first(a, b), lw.grad(lambda a, b: first(a, b) * b)(a, b)

    defined = derivatives(lambda a, b: lw.logsumexp(a[:, :, None] + b, 1))
    assert_allclose(derivatives(lw.logmatmulexp), defined, 1e-9, 1e-9 * spread**2, equal_nan=False)


def test_logmatmulexp_has_matmuls_shapes():
    for first, second in (((3,), (3,)), ((3,), (2, 3, 4)), ((2, 5, 3), (3,)), ((2, 0), (0, 4))):
        a, b = np.full(first, 2.0), np.full(second, 3.0)
        with np.errstate(divide="ignore"):
            assert_allclose(lw.logmatmulexp(np.log(a), np.log(b)), np.log(a @ b), strict=True)
    with pytest.raises(ValueError, match=r"cannot multiply shapes \(2, 1\) and \(3, 2\)"):
        lw.logmatmulexp(np.ones((2, 1)), np.ones((3, 2)))


def test_exp_minus_approx():
    x = np.linspace(0, 20, 20_001)
    y = lw.exp_minus_approx(x)
    assert np.abs(y - np.exp(-x)).max() < 2.7e-5
    assert 0.22 < (y * np.exp(x) - 1).max() < 0.24
    assert not y[x >= 13].any()
    assert np.isnan(lw.exp_minus_approx([-1e-9, NAN])).all()


def test_constants():
    with gmpy2.context(precision=200):
        assert float(gmpy2.log(2 * gmpy2.const_pi())) == lw.LOG_2PI
    assert (math.exp(lw.LOG_ZERO), math.exp(lw.LOG_ONE)) == (0, 1)


def test_the_hmm_example_agrees_with_hmmlearn():
    hmmlearn = pytest.importorskip("hmmlearn.hmm")
    example = pytest.importorskip("examples.hmm")
    letters, model = example.read_lines(), example.first_guess()
    lengths, sequence = [len(letters)] * letters.shape[1], letters.T.reshape(-1, 1)
    peer = hmmlearn.CategoricalHMM(2, n_iter=5, tol=0, init_params="")
    peer.startprob_, peer.transmat_, peer.emissionprob_ = map(np.exp, model)
    peer.fit(sequence, lengths)
    for _ in range(5):
        model, _ = example.improved(model, letters)

    likelihood, states, _ = example.forward_backward(model, letters)
    score, posteriors = peer.score_samples(sequence, lengths)
    assert_allclose(likelihood.sum(), score, rtol=1e-12)
    assert_allclose(np.exp(states).transpose(2, 0, 1).reshape(-1, 2), posteriors, atol=1e-9)
