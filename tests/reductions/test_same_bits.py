"""For given shapes and strides, the bits depend on neither the target nor the thread count."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from lanewise.runtime import jit

STORED = {}


@pytest.mark.parametrize(("threads", "target"), enumerate(jit.available_targets(), 1))
def test_on_each_target_with_another_thread_count(threads, target):
    printed = subprocess.check_output(
        [sys.executable, "-m", "tests.reductions.digest"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"LANEWISE_TARGET": target, "LANEWISE_NUM_THREADS": str(threads)},
        text=True,
    )
    assert printed.strip() == str(STORED)
