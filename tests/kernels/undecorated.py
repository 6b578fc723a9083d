"""The oracle of these tests is the undecorated function."""

import dataclasses
import warnings

import numpy as np

import lanewise as lw


def assert_alike(ours, theirs):
    assert type(ours) is type(theirs), (ours, theirs)
    if dataclasses.is_dataclass(theirs):
        assert_alike(dataclasses.astuple(ours), dataclasses.astuple(theirs))
    elif isinstance(theirs, dict):
        assert_alike(list(ours.items()), list(theirs.items()))
    elif isinstance(theirs, tuple | list):
        assert len(ours) == len(theirs)
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair)
    elif (
        isinstance(theirs, float | np.ndarray | np.generic)
        and np.asarray(theirs).dtype.kind in "fc"
    ):
        tolerance = 50 * np.finfo(np.asarray(theirs).dtype).eps
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance, strict=True)
    elif isinstance(theirs, np.ndarray):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    else:
        assert ours == theirs


def outcome(function, args):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return function(*args), args
    except Exception as error:
        return (type(error), str(error)), args


def assert_like_undecorated(function, *calls, is_cached=True):
    """Each of `calls` makes arguments. Results, errors and the arguments afterwards must agree."""
    kernel = lw.kernel(function)
    for make in calls * 3:
        assert_alike(outcome(kernel, make()), outcome(function, make()))
    if is_cached is not None:
        report = kernel.explain(*calls[0]())
        assert report.is_cached == is_cached, report
    return kernel
