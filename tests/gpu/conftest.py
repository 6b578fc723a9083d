"""These tests need an NVIDIA GPU, PyTorch and CuPy. `make test-gpu` runs them."""

from importlib.util import find_spec

import pytest


@pytest.fixture(scope="session", autouse=True)
def _needs_gpu():
    if not find_spec("cupy"):
        pytest.skip("needs CuPy and an NVIDIA GPU")


@pytest.fixture
def hardware():
    """For what a mock driver cannot show."""
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a real GPU")
