"""Run a suite under one setting, printing each result as it comes."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

from benchmarks.case import Figure, load_suite, matches
from benchmarks.measure import measure
from benchmarks.results import ratio


def run(suite, setting, arguments):
    """The records of the chosen cases, measured in a fresh process held to `setting`."""
    with (
        mock.patch.dict(os.environ, setting.environment()),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
    ):
        return process.submit(_run_here, suite, setting, arguments).result()


def _run_here(suite, setting, arguments):
    records = []
    for case in load_suite(suite).cases(setting):
        if not ((case.by_default or arguments.all) and matches(case.labels, arguments.filters)):
            continue
        if isinstance(case, Figure):
            measured = {"value": float(f"{case.measure():.3g}"), "unit": case.unit}
        else:
            measured = measure(case, arguments.peers)
        filled = {key: value for key, value in measured.items() if value not in ([], {})}
        records.append({"setting": str(setting), "labels": case.labels} | filled)
        print(describe(records[-1]), flush=True)
    return records


def describe(record):
    """A record on one line: ratio, labels, and nanoseconds an element from the fastest up."""
    name = " | ".join(filter(None, [record["setting"], *record["labels"]]))
    if "value" in record:
        return f"{name}: {record['value']:g} {record['unit']}"
    others = record.get("peers", {}) | record.get("references", {})
    times = {"lanewise": record["lanewise"]} | dict(sorted(others.items(), key=lambda x: x[1]))
    line = f"{name}: " + ", ".join(f"{who} {ns:g}" for who, ns in times.items())
    if "differing" in record:
        line += f"  RESULT DIFFERS from {', '.join(record['differing'])}"
    return f"{ratio(record):6.2f}x  {line}" if "peers" in record else line
