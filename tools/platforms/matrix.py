"""The platforms, and the versions that each one gets. The bounds are read from pyproject.toml."""

import re
import tomllib

from tools.platforms.environments import ROOT, AArch64, MockGpu, Native, Windows

_PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
_EXTRAS = _PROJECT["optional-dependencies"]


def _requirements(*extras: str) -> list[str]:
    return [*_PROJECT["dependencies"], *(each for extra in extras for each in _EXTRAS[extra])]


def _oldest(requirement: str) -> str:
    name, version = re.fullmatch(r"(.+)>=([\d.]+)", requirement).groups()
    return f"{name}=={version}"


def _torch(version: str) -> str:
    """From conda-forge, since PyPI's build for Linux brings several GB of CUDA libraries."""
    return f"pytorch={version}=cpu_generic*"


_CORE = tuple(_requirements("test-core"))
_CONTAINERS = ("dask", "pandas", "xarray")
_PEERS = ("dask[dataframe,distributed]", "pyarrow", "nvidia-cuda-nvcc-cu12")
_OLDEST_PYTHON = _PROJECT["requires-python"].removeprefix(">=")
_OLDEST_TORCH = _torch(_EXTRAS["torch"][0].removeprefix("torch>=") + ".0")


def _oldest_with(*extras: str) -> tuple[str, ...]:
    return *map(_oldest, _requirements(*extras)), *_EXTRAS["test-core"]


PLATFORMS = {
    platform.name: platform
    for platform in (
        # pip reads a wheel's conditions as this machine, and so misses what Windows needs.
        Windows("windows", "3.12", (*_CORE, "colorama")),
        AArch64("aarch64", "3.12", _CORE),
        Native("free-threaded", "3.14", _CORE, conda=("python-freethreading",)),
        Native(
            "oldest",
            _OLDEST_PYTHON,
            (*_oldest_with(*_CONTAINERS, "scipy", "threadpoolctl"), *_PEERS),
            conda=(_OLDEST_TORCH,),
        ),
        Native("newest", "3.15", (*_requirements("test-core", *_CONTAINERS), *_PEERS)),
        MockGpu("gpu", "3.12", tuple(_requirements("test-core", "cuda13")), (_torch("2.13.0"),)),
        MockGpu("gpu-oldest", _OLDEST_PYTHON, _oldest_with("cuda12"), (_OLDEST_TORCH,)),
    )
}
