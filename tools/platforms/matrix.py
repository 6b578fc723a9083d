"""The platforms, and the versions that each one gets. The bounds are read from pyproject.toml."""

import re
import tomllib

from tools.platforms.environments import (
    ROOT,
    SAMPLE,
    WHOLE_PACKAGE,
    AArch64,
    MockGpu,
    Native,
    Windows,
)

_PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
_EXTRAS = _PROJECT["optional-dependencies"]


def _requirements(*extras: str) -> list[str]:
    return [*_PROJECT["dependencies"], *(each for extra in extras for each in _EXTRAS[extra])]


def _oldest(requirement: str) -> str:
    name, version = re.fullmatch(r"(.+)>=([\d.]+)", requirement).groups()
    return f"{name}=={version}"


def _from_conda(torch: str) -> tuple[str]:
    """PyPI's build for Linux brings several GB of CUDA libraries."""
    return (f"py{torch}=cpu_generic*",)


def _all_but(*tests: str) -> tuple[str, ...]:
    return *WHOLE_PACKAGE, "-k", " and ".join(f"not {name}" for name in tests)


def _oldest_with(*extras: str) -> tuple[str, ...]:
    return *map(_oldest, _requirements(*extras)), *_EXTRAS["test-core"]


_CORE = tuple(_requirements("test-core"))
_CONTAINERS = ("dask[array,dataframe,distributed]", "pandas", "pyarrow", "xarray")
_ASSEMBLER = "nvidia-cuda-nvcc-cu12"
_TORCH = next(each for each in _EXTRAS["test"] if each.startswith("torch=="))
_OLDEST_TORCH = _oldest(*_EXTRAS["torch"])
_OLDEST_PYTHON = _PROJECT["requires-python"].removeprefix(">=")
_OPTIONAL = ("dask", "pandas", "scipy", "threadpoolctl", "xarray")
# These expect what only newer libraries do, with or without lanewise.
_NEWER_BEHAVIOUR = (
    "test_every_chunk_sees_the_values_of_the_call",  # Dask copies an array that it is given.
    "test_a_result_shares_nothing_with_an_argument",  # pandas copies on write.
    "test_activations_also_at_their_kinks",  # PyTorch changed hardswish's slope at -3 and 3.
)
_NOT_UNDER_WINE = (
    "test_a_cluster_that_loses_a_worker",  # Dask never ends its calibration of Wine's clock.
    "test_gradients_of_any_layout_come_in",  # It crashes inside PyTorch's `to_dense`.
    "test_nothing_past_the_ends_is_read",  # It calls `mprotect`.
)
# LLVM is many times slower there, so the tests that only compile more kernels are left out.
_UNDER_QEMU = (
    *SAMPLE,
    "tests/digests/test_same_bits.py::test_on_each_target_that_runs_here",
    "tests/reductions/test_same_bits.py::test_on_each_target_with_another_thread_count",
    "tests/calls/test_ufunc_calls.py",
)

PLATFORMS = {
    platform.name: platform
    for platform in (
        Windows(
            "windows", "3.12", _CORE, peers=(*_CONTAINERS, _TORCH), tests=_all_but(*_NOT_UNDER_WINE)
        ),
        AArch64("aarch64", "3.12", _CORE, tests=_UNDER_QEMU),
        Native("free-threaded", "3.14", _CORE, _CONTAINERS, conda=("python-freethreading",)),
        Native(
            "oldest",
            _OLDEST_PYTHON,
            (*_oldest_with(*_OPTIONAL), *_CONTAINERS, _ASSEMBLER),
            conda=_from_conda(_OLDEST_TORCH),
            tests=_all_but(*_NEWER_BEHAVIOUR),
        ),
        Native("newest", "3.15", (*_CORE, *_CONTAINERS, _ASSEMBLER)),
        MockGpu("gpu", "3.12", (*_CORE, *_EXTRAS["cuda13"]), conda=_from_conda(_TORCH)),
        MockGpu(
            "gpu-oldest", _OLDEST_PYTHON, _oldest_with("cuda12"), conda=_from_conda(_OLDEST_TORCH)
        ),
    )
}
