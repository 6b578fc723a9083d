"""A Python for each platform: how it is installed, and how it runs the tests.

Each comes from conda-forge, through micromamba, and its libraries from PyPI. All are kept in one
folder outside the checkout, and one is installed again only when its recipe changes.
"""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from subprocess import PIPE, STDOUT
from typing import Self

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("LANEWISE_PLATFORMS") or "~/.cache/lanewise/platforms").expanduser()
_PIP_INSTALL = ("-m", "pip", "install", "--no-compile", "--only-binary", ":all:")
_MOCK_DRIVER = ROOT.parent / "shared/platforms/mock_gpu.sh"

SAMPLE = (
    "tests/platforms",
    "tests/robustness/test_concurrency.py",
    "tests/calls/test_recycling.py",
)
# These check the mathematics, the tools and the manual, which are the same everywhere.
_LEFT_OUT = ("accuracy", "test_as_users_do.py", "test_benchmarks.py", "test_docs.py", "test_fit.py")
WHOLE_PACKAGE = (
    "tests",
    "--continue-on-collection-errors",
    *(f"--ignore=tests/{name}" for name in (*_LEFT_OUT, "gpu")),
)


def _run(*command: object, env: dict[str, str] | None = None) -> None:
    """Silent, unless it fails."""
    subprocess.check_output(list(map(str, command)), env=env, input="", stderr=STDOUT, text=True)


def _install_debian(*packages: str) -> None:
    """Needs root, unless they are there already."""
    if subprocess.run(["dpkg", "--status", *packages], capture_output=True).returncode:
        env = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        _run("apt-get", "update", "-qq")
        _run("apt-get", "install", "-qq", "--no-install-recommends", *packages, env=env)


@dataclass(frozen=True)
class Native:
    """A Python that this machine runs itself."""

    name: str
    version: str
    wheels: tuple[str, ...]
    peers: tuple[str, ...] = ()
    """More wheels, which the sample does without."""
    conda: tuple[str, ...] = ()
    debian: tuple[str, ...] = ()
    tests: tuple[str, ...] = field(default=WHOLE_PACKAGE, repr=False)
    sample: tuple[str, ...] = field(default=SAMPLE, repr=False)

    @property
    def folder(self) -> Path:
        return CACHE / self.name

    def for_sample(self) -> Self:
        name = f"{self.name}-sample" if self.peers else self.name
        return replace(self, name=name, peers=(), tests=self.sample)

    def python(self) -> list[str]:
        return [str(self.folder / "bin/python")]

    def variables(self) -> dict[str, str]:
        return {"PYTHONPATH": f"{ROOT / 'src'}:{ROOT}"}

    def obstacle(self) -> str | None:
        """Why this platform cannot run here, if that is no fault."""
        return None

    def test(self, tests: Sequence[str]) -> None:
        command = [*self.python(), "-m", "pytest", "-p", "tools.platforms.peers", "-q", *tests]
        env = os.environ | self.variables()
        # Wine takes pipes for its standard streams, but not every kind of file.
        with subprocess.Popen(
            command, cwd=ROOT, env=env, stdin=PIPE, stdout=PIPE, stderr=STDOUT
        ) as run:
            while text := run.stdout.read1():
                os.write(sys.stdout.fileno(), text)
        if run.returncode:
            raise subprocess.CalledProcessError(run.returncode, command)

    def install(self) -> None:
        if self.debian:
            _install_debian(*self.debian)
        recipe = self.folder / "recipe.txt"
        if not recipe.exists() or recipe.read_text() != repr(self):
            print(f"Installing {self.name} in {self.folder}", flush=True)
            shutil.rmtree(self.folder, ignore_errors=True)
            self._fill()
            recipe.write_text(repr(self))

    def _fill(self) -> None:
        self._create("pip")
        _run(*self.python(), *_PIP_INSTALL, *self.wheels, *self.peers)

    def _create(self, *arguments: str) -> None:
        options = ["--yes", "--quiet", "--prefix", self.folder, "--channel", "conda-forge"]
        _run("micromamba", "create", *options, f"python={self.version}", *self.conda, *arguments)

    def _install_foreign_wheels(self, site: str, tags: Sequence[str], *wheels: str) -> None:
        """With this machine's pip, which is much quicker than an emulated one."""
        options = ["--upgrade", "--target", self.folder / site, "--python-version", self.version]
        platforms = [f"--platform={tag}" for tag in tags]
        _run(sys.executable, *_PIP_INSTALL, *options, *platforms, *wheels)


@dataclass(frozen=True)
class Windows(Native):
    """The x86-64 build for Windows, under Wine."""

    debian: tuple[str, ...] = ("wine", "wine64")

    def python(self) -> list[str]:
        return ["wine", str(self.folder / "python.exe")]

    def variables(self) -> dict[str, str]:
        return {
            "PYTHONPATH": f"Z:{ROOT / 'src'};Z:{ROOT}",
            "WINEPATH": f"Z:{self.folder};Z:{self.folder / 'Library/bin'}",
            "WINEPREFIX": str(self.folder / "wine"),
            "WINEDEBUG": "-all",
            "KMP_AFFINITY": "disabled",  # PyTorch's OpenMP would ask Wine for the NUMA nodes.
            # No .NET, browser or debugger. Microsoft's C library, since Wine's lacks `crealf`.
            "WINEDLLOVERRIDES": "mscoree=;mshtml=;winedbg.exe=;ucrtbase=n,b",
        }

    def _fill(self) -> None:
        self._create("--platform=win-64")
        # `platform.machine()` would go through this to a function that Wine 8 lacks.
        (self.folder / "DLLs/_wmi.pyd").unlink()
        # That pip reads a wheel's conditions as Linux does. It would miss pytest's colorama, and
        # give PyTorch the CUDA libraries of Linux, so the peers are left to Windows' own pip.
        self._install_foreign_wheels(
            "Lib/site-packages", ["win_amd64"], *self.wheels, "colorama", "pip"
        )
        env = os.environ | self.variables()
        _run("wine", "winecfg", "-v", "win10", env=env)
        if self.peers:
            _run(*self.python(), *_PIP_INSTALL, *self.peers, env=env)


@dataclass(frozen=True)
class AArch64(Native):
    """The build for Linux on 64-bit Arm, under qemu."""

    debian: tuple[str, ...] = ("qemu-user", "libc6-arm64-cross")

    def python(self) -> list[str]:
        return [str(self.folder / "bin/emulated-python")]

    def _fill(self) -> None:
        self._create("--platform=linux-aarch64")
        site = f"lib/python{self.version}/site-packages"
        tags = "manylinux_2_28_aarch64", "manylinux2014_aarch64"
        self._install_foreign_wheels(site, tags, *self.wheels, *self.peers)
        # Python takes this script for `sys.executable`, so subprocesses are emulated too.
        script = Path(*self.python())
        qemu = ["qemu-aarch64", "-cpu", "neoverse-n1", "-L", "/usr/aarch64-linux-gnu"]
        qemu += ["-0", str(script), "-E", f"LD_LIBRARY_PATH={self.folder / 'lib'}"]
        python = str(self.folder / f"bin/python{self.version}")
        script.write_text(f'#!/bin/sh\nexec {shlex.join([*qemu, python])} "$@"\n')
        script.chmod(0o755)


@dataclass(frozen=True)
class MockGpu(Native):
    """The real `cuda-core` over a mock CUDA driver, which translates the real PTX to C."""

    tests: tuple[str, ...] = field(default=("tests/gpu",), repr=False)
    sample: tuple[str, ...] = field(default=("tests/gpu/test_devices.py",), repr=False)

    def obstacle(self) -> str | None:
        return None if _MOCK_DRIVER.exists() else f"the mock driver is not at {_MOCK_DRIVER}"

    def test(self, tests: Sequence[str]) -> None:
        mock = self.folder / "mockcuda"  # The driver's script copies itself here.
        runner = os.path.relpath(ROOT / "tools/platforms/over_mock_gpu.py", mock)
        command = ["bash", _MOCK_DRIVER, self.folder, ROOT, runner, *tests]
        subprocess.run(command, check=True, env=os.environ | {"MORE": str(mock)})
