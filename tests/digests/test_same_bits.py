"""Every element-wise function gives the stored bits, wherever and however it runs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lanewise as lw
from lanewise.ops.definition import OPS
from lanewise.runtime import jit
from tests.digests import objects
from tests.digests.cases import CASES, MATH, digest, stored


def test_every_function_has_cases_and_every_case_a_digest():
    assert set(OPS) <= {case.function for case in CASES}
    assert list(stored()) == list(map(str, CASES))


@pytest.mark.parametrize("target", jit.available_targets())
def test_on_each_target_that_runs_here(target):
    """At any length, offset and stride, with any neighbours, and with no library call."""
    found = subprocess.check_output(
        [sys.executable, "-m", "tests.digests.faults"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"LANEWISE_TARGET": target},
        text=True,
    )
    assert not found, found


@pytest.mark.parametrize("target", [t for t in jit.TARGETS if t not in jit.available_targets()])
def test_on_each_other_target(target, tmp_path):
    """Everything compiles with no library call. AArch64's code also runs, under qemu."""
    calls = [objects.ForeignCall(case, target, f"loop{i}") for i, case in enumerate(CASES)]
    allowed = {"fma", "fmaf"} if target == "baseline" else set()
    for case, call in zip(CASES, calls, strict=True):
        assert objects.undefined_symbols(call.code) <= allowed, str(case)
    if target == "neon":
        if not (shutil.which(objects.COMPILER) and shutil.which(objects.EMULATOR)):
            pytest.skip("running AArch64 code needs qemu-user and gcc-aarch64-linux-gnu")
        results = zip(map(str, CASES), objects.emulate(calls, tmp_path), strict=True)
        wrong = [case for case, result in results if digest(result) != stored()[case]]
        assert not wrong, ", ".join(wrong)


@pytest.mark.parametrize("case", [c for c in MATH if c.function in ("exp", "tan", "pow")], ids=str)
def test_on_any_number_of_threads(case):
    inputs, default = case.inputs(), lw.get_num_threads()
    repeated = [np.tile(x, 2**20 // x.size) for x in inputs]
    try:
        for threads in (1, 2, 3, 7):
            lw.set_num_threads(threads)
            copies = case.call(lw, *repeated).reshape(-1, inputs[0].size)
            assert set(map(digest, copies)) == {stored()[str(case)]}
    finally:
        lw.set_num_threads(default)


def test_rare_path_follows_strides():
    x = np.zeros(20, np.float32)
    x[4] = 72000
    assert lw.cos(x[::2])[2] == np.float32(0.5573837)
