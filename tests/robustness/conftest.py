import subprocess
import sys
import textwrap

import pytest

PRELUDE = "import os, signal, sys, threading, time\nimport numpy as np\nimport lanewise as lw\n"


@pytest.fixture
def run_script(tmp_path):
    """Run code as the main module of a new process, which must end cleanly and in silence."""

    def run(code, env=None):
        script = tmp_path / "script.py"
        script.write_text(PRELUDE + textwrap.dedent(code))
        command = [sys.executable, "-W", "ignore::DeprecationWarning", script]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300, env=env)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run
