"""`cast` between every pair of types, against Python's integers and MPFR."""

import numpy as np
import pytest

import lanewise as lw
from tools.accuracy import oracle, reference, samples, screen
from tools.accuracy.reference import FLOATS, STORAGE, TYPES, assert_same


@np.errstate(all="ignore")
def sources(source, target):
    """Random and edge values, and those beside the target's ends and beside its ties."""
    if np.dtype(source).itemsize == 1 and source != "bool":
        return samples.every_value(source)
    rng = np.random.default_rng(0)
    marks = np.concatenate([samples.edge_values(target), samples.any_values(rng, target, 150)])
    marks = oracle.widen(marks)
    if reference.is_float(target):
        marks = np.concatenate([marks, marks + screen.spacing_at(marks, target) / 2])
    near = [] if source == "bool" else [samples.neighbours(marks[np.isfinite(marks)], source)]
    return np.concatenate(
        [*near, samples.edge_values(source), samples.any_values(rng, source, 300)]
    )


@pytest.mark.parametrize("target", [*TYPES, *STORAGE])
@pytest.mark.parametrize("source", [*TYPES, *STORAGE])
def test_cast(source, target):
    x = sources(source, target)
    for saturate in (False, True):
        expected = reference.cast(x, target, saturate)
        assert_same(lw.cast(x, target, saturate=saturate), expected, [x])


@pytest.mark.parametrize("target", [*FLOATS[:2], *STORAGE])
def test_every_tie_of_a_narrow_float(target):
    """Each midpoint and its two neighbours, from float32 and from float64."""
    values = np.unique(np.abs(oracle.widen(samples.every_value(target))))
    values = values[np.isfinite(values)]
    below, above = values[:-1], values[1:]
    even = np.where(np.arange(below.size) % 2, above, below)
    for source in (np.float32, np.float64):
        ties = ((below + above) / 2).astype(source)
        x = np.concatenate([np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf)])
        expected = np.concatenate([below, even, above]).astype(target)
        assert_same(lw.cast(x, target), expected, [x])
        assert_same(lw.cast(-x, target), -expected, [-x])


@pytest.mark.parametrize("source", FLOATS[:2])
def test_widening_is_exact(source):
    x = samples.every_value(source)
    assert_same(lw.cast(x, "float64"), oracle.widen(x), [x])


def test_float64_to_bfloat16_rounds_once():
    assert float(lw.cast(np.array([1 + 2**-8 + 2**-40]), "bfloat16")[0]) == 1.0078125
