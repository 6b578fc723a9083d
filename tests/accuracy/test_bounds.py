"""Every function stays within its declared bound, against MPFR."""

import csv
import gzip
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import lanewise as lw
from tools.accuracy import declared, measure, oracle, samples, screen
from tools.accuracy.reference import FLOATS, differences

VECTORS = Path(__file__).parents[3] / "shared" / "vectors"

# What the manual promises, in ULP: (float32 and float64, float16 and bfloat16).
PROMISES = {
    "exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan": (1, 0.5),
    "sinh cosh tanh asinh acosh atanh erf": (1, 0.5),
    "pow atan2 hypot": (1, 0.51),
    "erfc rsqrt sigmoid log_sigmoid softplus silu gelu relu log1mexp xlogy": (3, 0.51),
    "logaddexp logaddexp2 logsubexp": (3, 0.51),
}
PROMISED = {name: bounds for names, bounds in PROMISES.items() for name in names.split()}


def check(name, inputs):
    dtype, outputs = inputs[0].dtype, getattr(lw, name)(*inputs)
    assert outputs.dtype == dtype
    worst = screen.worst(name, inputs, outputs)
    assert worst.error <= declared.bound(name, dtype), str(worst)
    low, high = oracle.rounded_range(name, dtype)
    outside = (oracle.widen(outputs) < low) | (oracle.widen(outputs) > high)
    assert not outside.any(), f"leaves [{low}, {high}] at {[x[outside][:3] for x in inputs]}"


@pytest.mark.parametrize("name", PROMISED)
def test_declared_bounds_keep_the_promise(name):
    wide, narrow = PROMISED[name]
    for dtype, promised in zip(FLOATS, (narrow, narrow, wide, wide), strict=True):
        assert declared.bound(name, dtype) <= promised


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", PROMISED)
def test_whole_domain(name, dtype):
    """Every 16-bit input of a unary function. Otherwise every binade, threshold and special."""
    count = 2**14 if dtype == "float64" else 2**17
    check(name, measure.inputs_for(name, dtype, count, declared.thresholds(name, dtype)))


@cache
def vectors(file):
    """The rows of an outside file, as columns of floats for each function and type."""
    path = VECTORS / file
    if not path.exists():
        pytest.skip(f"the outside test vectors are not at {path}")
    rows = {}
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as lines:
        for name, dtype, *fields in list(csv.reader(lines))[1:]:
            rows.setdefault((name, dtype), []).append([float.fromhex(f) for f in fields if f])
    return {key: list(np.array(values, key[1]).T) for key, values in rows.items()}


def test_outside_special_values(subtests):
    for (name, dtype), (*inputs, expected) in vectors("special_values.csv").items():
        with subtests.test(f"{name} {dtype}"):
            assert not differences(
                oracle.rounded(oracle.exact(name, *inputs), dtype), expected
            ).any()
            check(name, inputs)
            special = ~np.isfinite(expected) | (expected == 0)
            assert not differences(getattr(lw, name)(*inputs), expected)[special].any()


def test_outside_hard_inputs(subtests):
    for (name, dtype), inputs in vectors("hard_inputs.csv.gz").items():
        with subtests.test(f"{name} {dtype}"):
            check(name, [np.concatenate([x, -x]) for x in inputs])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", PROMISED)
def test_zeros_infinities_and_nan_give_the_nearest_result(name, dtype):
    """C's Annex F, which MPFR follows: no ULP of slack where an argument is one of these."""
    inputs = samples.all_combinations(samples.special_values(dtype), measure.arity(name))
    wide = np.array([oracle.widen(x) for x in inputs])
    special = ~np.isfinite(wide) if name in oracle.LOG_SPACE else ~np.isfinite(wide) | (wide == 0)
    inputs = [x[special.any(axis=0)] for x in inputs]
    worst = screen.worst(name, inputs, getattr(lw, name)(*inputs))
    assert worst.error <= 0.5, str(worst)
