"""For given shapes and strides, the bits depend on neither the target nor the thread count."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import lanewise as lw
from lanewise.runtime import jit
from lanewise.schedule.fold_steps import fold_steps
from tests.digests import objects

STORED = {
    "plain_sum": "a3e4869e42ed1528",
    "plain_cumsum": "822fcf16611528a8",
    "sum": "cfdcba53843ea138",
    "logsumexp": "0f341d17e7534785",
    "softmax": "7b01bf0df7554968",
    "logcumsumexp": "575ec958a5eecf7e",
}


@pytest.mark.parametrize(("threads", "target"), list(enumerate(jit.available_targets(), 1)))
def test_on_each_target_with_another_thread_count(threads, target):
    printed = subprocess.check_output(
        [sys.executable, "-m", "tests.reductions.digest"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"LANEWISE_TARGET": target, "LANEWISE_NUM_THREADS": str(threads)},
        text=True,
    )
    assert printed.strip() == str(STORED)


class ForeignFold(objects.ForeignCall):
    def prepare(self, program, stages, layouts):
        (step,) = fold_steps(self.target, program, *stages, None)
        return step


def test_each_kind_of_loop_on_aarch64(tmp_path):
    if not (shutil.which(objects.COMPILER) and shutil.which(objects.EMULATOR)):
        pytest.skip("running AArch64 code needs qemu-user and gcc-aarch64-linux-gnu")
    kernels = [
        lw.kernel(lambda x: (x * x).sum(0)),
        lw.kernel(lambda x: np.exp(x).sum(1)),
        lw.kernel(lambda x: x.max(1)),
        lw.kernel(lambda x: lw.logcumsumexp(x)),
    ]
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=(37, 10)).astype(np.float32), rng.normal(size=(19, 203))]
    pairs = [(kernel, x) for kernel in kernels for x in arrays]
    cases = (SimpleNamespace(kernel=lambda _, k=k: k, inputs=lambda x=x: [x]) for k, x in pairs)
    calls = [ForeignFold(case, "neon", f"loop{i}") for i, case in enumerate(cases)]
    for (kernel, x), result in zip(pairs, objects.emulate(calls, tmp_path), strict=True):
        assert result.tobytes() == kernel(x).tobytes()
