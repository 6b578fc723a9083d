"""Generated programs against plain Python on each element, and their bits everywhere."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import lanewise as lw
from benchmarks.scalar_functions import FUNCTIONS, mandelbrot
from lanewise.runtime import jit
from tests.digests import objects
from tests.digests.cases import digest
from tests.ptx.simulated_gpu import on_simulated_gpu
from tests.ptx.test_assembly import assert_exact_and_assembles
from tests.vectorize.programs import differences, function_of, inputs, program


@pytest.mark.parametrize("seed", range(30))
def test_a_generated_program(seed):
    assert not differences(seed), program(seed)


@pytest.mark.parametrize("seed", range(40, 46))
def test_a_generated_program_on_the_simulated_gpu(seed):
    assert not differences(seed, on_simulated_gpu), program(seed)


@pytest.mark.parametrize("target", jit.available_targets()[1:])
def test_generated_programs_on_each_other_target(target):
    subprocess.run(
        [sys.executable, "-m", "tests.vectorize.programs", "50", "58"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"LANEWISE_TARGET": target},
        check=True,
    )


def test_generated_programs_on_aarch64(tmp_path):
    if not (shutil.which(objects.COMPILER) and shutil.which(objects.EMULATOR)):
        pytest.skip("running AArch64 code needs qemu-user and gcc-aarch64-linux-gnu")
    calls, expected = [], []
    for seed in range(60, 66):
        f, args = function_of(program(seed)), inputs(seed)
        first = lw.vectorize(lambda x, y, n, *, f=f: f(x, y, n)[0])
        case = SimpleNamespace(kernel=lambda _, first=first: first, inputs=lambda args=args: args)
        calls.append(objects.ForeignCall(case, "neon", f"loop{seed}"))
        with np.errstate(all="ignore"):
            expected.append(digest(np.array([f(*each)[0] for each in zip(*args, strict=True)])))
    assert list(map(digest, objects.emulate(calls, tmp_path))) == expected


@pytest.mark.parametrize("seed", range(3))
def test_nvidias_assembler_takes_a_generated_program(seed, tmp_path):
    f = lw.vectorize(function_of(program(seed)))
    assert_exact_and_assembles(f.inspect(*inputs(seed), form="ptx"), tmp_path)


def test_under_reductions_and_scans():
    f = lw.vectorize(function_of(program(7, depth=2)))
    x, y, n = (each.reshape(10, 15) for each in inputs(7))
    counts = f(x, y, n)[1]
    for axis in (0, 1):
        fused = lw.kernel(lambda x, y, n, axis: f(x, y, n)[1].cumsum(axis) + f(x, y, n)[1].max())
        assert (fused(x, y, n, axis) == counts.cumsum(axis) + counts.max()).all()


def arguments(dtype, intervals, size):
    rng = np.random.default_rng(0)
    return [rng.uniform(*interval, size).astype(dtype) for interval in intervals]


each_function = pytest.mark.parametrize(
    ("function", "dtypes", "intervals"), FUNCTIONS, ids=[row[0].__name__ for row in FUNCTIONS]
)


@each_function
def test_the_benchmarks_functions_agree_with_python(function, dtypes, intervals):
    args = arguments(dtypes[-1], intervals, 300)
    expected = [function(*element) for element in zip(*(x.tolist() for x in args), strict=True)]
    np.testing.assert_allclose(lw.vectorize(function)(*args), expected, rtol=1e-12)


@each_function
def test_the_same_bits_with_any_neighbours_and_threads(function, dtypes, intervals):
    f, args = lw.vectorize(function), arguments(dtypes[0], intervals, 20_011)
    whole, order = f(*args), np.random.default_rng(1).permutation(20_011)
    default = lw.get_num_threads()
    try:
        for threads in (1, 3):
            lw.set_num_threads(threads)
            assert digest(f(*(x[order] for x in args))) == digest(whole[order])
    finally:
        lw.set_num_threads(default)
    for part in (slice(5, 6), slice(3, 40)):
        assert digest(f(*(x[part] for x in args))) == digest(whole[part])
    assert digest(on_simulated_gpu(f, *(x[:999] for x in args))) == digest(whole[:999])


def test_any_layout():
    """Each way of walking memory must also fetch the stragglers again."""
    f, rng = lw.vectorize(mandelbrot), np.random.default_rng(0)
    a, b = rng.uniform(-1.5, 1.5, (2, 150, 150)).astype(np.float32)
    for x, y in [(a, b.T), (a[::-1, ::-1], b[:, :1]), (a[:, ::2], b[:, 75:]), (a[:, :5], b[0, :5])]:
        dense = [each.ravel() for each in np.broadcast_arrays(x, y)]
        assert (f(x, y).ravel() == f(*dense)).all()
    i, j = np.indices((90, 300))
    indexed = lw.from_index(lambda i, j: f(j / 100 - 2, i / 100), (90, 300))
    assert (indexed == f(j / 100 - 2, i / 100)).all()


def test_a_long_chain_of_branches():
    lines = [f"    if x < {k}:\n        return y + {k * k}" for k in range(400)]
    f = lw.vectorize(function_of("\n".join(["def f(x, y):", *lines, "    return 0"])))
    assert f(np.array([-1, 6, 398, 399]), 1).tolist() == [1, 50, 399**2 + 1, 0]
