"""The same bytes from every instruction set, and from a GPU's code."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import lanewise as lw
from lanewise.ops.random import _random
from lanewise.runtime import jit
from tests.digests import objects
from tests.digests.cases import operand
from tests.ptx.simulated_gpu import on_simulated_gpu
from tests.ptx.test_assembly import assert_exact_and_assembles

TYPES = ["int4", "uint4", "float4_e2m1fn", "float8_e8m0fnu", "float8_e4m3fnuz", "float8_e5m2fnuz"]


def casts(x):
    return [lw.cast(lw.cast(x, t), "float32") for t in TYPES]


def random(x):
    bits = lw.random_bits(2**63 + 1, x.shape)
    rounded = [lw.cast(x, t, noise=bits) for t in ("bfloat16", "float16", "int8")]
    return bits[1:] + 1, lw.random_uniform(5, x.shape, "float64"), *rounded


def packing(x):
    return np.packbits(x > 0), (-x).view("uint8") + 1, (-x).view("uint64") + 1


def digest(run=lambda function, x: lw.kernel(function)(x)):
    x = operand("float32", 0)
    results = [y for f in (casts, random, packing) for y in run(f, x[x == x])]
    with np.errstate(invalid="ignore"):
        data = b"".join(np.where(y == y, y, np.zeros_like(y)).tobytes() for y in results)
    return hashlib.sha256(data).hexdigest()


@pytest.mark.parametrize(
    "target", [t for t in jit.available_targets() if t != jit.host_target().name]
)
def test_on_each_other_target_that_runs_here(target):
    found = subprocess.check_output(
        [sys.executable, "-c", "from tests.low_bit.test_targets import digest; print(digest())"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"LANEWISE_TARGET": target},
        text=True,
    )
    assert found.strip() == digest()


def test_on_a_simulated_gpu():
    assert digest(on_simulated_gpu) == digest()


@pytest.mark.parametrize("function", [casts, random, packing])
def test_nvidias_assembler_takes_it(function, tmp_path):
    ptx = lw.kernel(function).inspect(np.ones(256, "float32"), form="ptx")
    assert_exact_and_assembles(ptx, tmp_path)


def test_on_aarch64(tmp_path):
    if not (shutil.which(objects.COMPILER) and shutil.which(objects.EMULATOR)):
        pytest.skip("running AArch64 code needs qemu-user and gcc-aarch64-linux-gnu")
    # The emulator's driver passes only arrays, so the positions of the random bits are one.
    drawn = lw.kernel(_random)

    @lw.kernel
    def mixed(x, position):
        bits = drawn(position, np.uint64(2**63 + 1), dtype="uint32")
        for t in (*TYPES, "int8"):
            bits = bits * 3 + lw.cast(x, t).view("uint8") + lw.cast(x, t, noise=bits).view("uint8")
        return bits

    x = operand("float32", 0)
    inputs = x[x == x], np.arange((x == x).sum()) * 32 // 31
    case = SimpleNamespace(kernel=lambda library: mixed, inputs=lambda: inputs)
    (result,) = objects.emulate([objects.ForeignCall(case, "neon", "loop0")], tmp_path)
    np.testing.assert_array_equal(result, mixed(*inputs))
