"""Saved measurements: a file per suite, with the machine on its first line and then a record each.

A record is a `Case`'s or `Figure`'s setting and labels, with what was measured.
"""

import json
import platform
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from statistics import geometric_mean

from benchmarks.setting import ALL_THREADS

FOLDER = Path(__file__).parent / "results"
LIBRARIES = ("llvmlite", "numpy", "scipy", "ml_dtypes", "torch", "jax", "numexpr", "numba")


def ratio(record):
    """How many times as fast as the fastest peer lanewise is."""
    return min(record["peers"].values()) / record["lanewise"]


def mean_ratio(records):
    return geometric_mean(map(ratio, records))


def fastest_peer(record):
    return min(record["peers"], key=record["peers"].get)


def comparisons(records):
    return [record for record in records if record.get("peers")]


def load(suite):
    """The machine and the records of a suite's saved run."""
    path = FOLDER / f"{suite}.jsonl"
    if not path.exists():
        return None, []
    machine, *records = map(json.loads, path.read_text().splitlines())
    return machine, records


def save(suite, records, *, partial):
    """Write a run's records. A partial run keeps the others that this machine has saved."""
    machine, earlier = load(suite)
    kept = earlier if partial and machine == describe_machine() else []
    latest = {(record["setting"], *record["labels"]): record for record in kept + records}
    lines = [describe_machine(), *latest.values()]
    text = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)
    (FOLDER / f"{suite}.jsonl").write_text(text)


def describe_machine():
    cpu = platform.processor()
    with suppress(OSError, TypeError):  # Only Linux on x86 has these lines.
        text = Path("/proc/cpuinfo").read_text()
        name, family, model = (
            re.search(rf"^{key}\s*: (.*)", text, re.MULTILINE)[1]
            for key in ("model name", "cpu family", "model")
        )
        cpu = f"{name} (family {family}, model {model}{', AVX-512' * ('avx512f' in text)})"
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in LIBRARIES)
    python = f"Python {platform.python_version()}"
    return f"{cpu}, {ALL_THREADS} cores, {platform.system()}; {python}, {versions}"
