"""Reductions and scans with an independent check, for a real GPU and for the simulated one."""

import numpy as np

import lanewise as lw


def _logsumexp(x, axis):
    return np.logaddexp.reduce(x, axis)


def _reverse_logcumsumexp(x, axis):
    return np.flip(np.logaddexp.accumulate(np.flip(x, axis), axis), axis)


# Each has lanewise's form and NumPy's.
FOLDS = {
    "sum": (lambda x, axis: lw.sum(x, axis), np.sum),
    "argmax": (
        lambda x, axis: lw.argmax(lw.rint(x), axis),
        lambda x, axis: np.argmax(np.rint(x), axis),
    ),
    "any": (lambda x, axis: lw.any(x > 2.5, axis), lambda x, axis: np.any(x > 2.5, axis)),
    "centred": (
        lambda x, axis: x - lw.mean(x, axis, keepdims=True),
        lambda x, axis: x - np.mean(x, axis, keepdims=True),
    ),
    "logsumexp": (lambda x, axis: lw.logsumexp(x, axis), _logsumexp),
    "cumsum": (lambda x, axis: lw.cumsum(x, axis), np.cumsum),
    "reverse scan": (lambda x, axis: lw.logcumsumexp(x, axis, reverse=True), _reverse_logcumsumexp),
}

# A shape, a view of it, and the axis to fold.
SHAPES = {
    "long": ((70_001,), lambda a: a, 0),
    "rows": ((37, 1030), lambda a: a, 1),
    "short rows": ((500, 3), lambda a: a, 1),
    "columns": ((1100, 38), lambda a: a, 0),
    "middle": ((5, 130, 12), lambda a: a, 1),
    "transposed and sliced": ((6, 200, 10), lambda a: a.swapaxes(0, 2)[::2, 1:], 1),
    "one": ((9, 1), lambda a: a, 1),
}


def check_fold(run, fold, shape, dtype=np.float32):
    """`run(function, base, view, axis)` gives the result as a NumPy array."""
    (ours, reference), (lengths, view, axis) = FOLDS[fold], SHAPES[shape]
    base = np.random.default_rng(0).standard_normal(lengths).astype(dtype)
    got, expected = run(ours, base, view, axis), reference(view(base).astype(np.float64), axis)
    assert np.shape(got) == np.shape(expected)
    tolerance = max(4 * np.finfo(dtype).eps, 1e-11)
    np.testing.assert_allclose(
        np.float64(got), np.float64(expected), rtol=tolerance, atol=tolerance
    )
    return got
