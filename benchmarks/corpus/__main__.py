"""Run the corpus with and without the decorator, on one thread, and compare results and times.

examples:
  python -m benchmarks.corpus                    everything
  python -m benchmarks.corpus skimage --each     one package, with a line for each function
"""

import argparse
import os
import statistics
import sys
import time
import warnings
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import lanewise as lw
from benchmarks import results
from benchmarks.corpus.functions import SMALL, entries, numbers
from benchmarks.measure import race
from benchmarks.report import markdown
from benchmarks.setting import Setting

LARGE = 100_000
TOLERANCE = 1e-7
"""As a share of a result's usual size. Formulas that cancel magnify the last bits of a function."""


@dataclass
class Outcome:
    name: str
    fault: str = ""
    is_wrong: bool = False
    reason: str = ""
    """Why it is traced on each call."""
    first_call: float = 0
    library_calls: tuple = ()
    ratios: dict = field(default_factory=dict)

    def __str__(self):
        ratios = " ".join(f"{ratio:6.2f}x" for ratio in self.ratios.values())
        notes = self.fault or self.reason or " ".join(dict.fromkeys(self.library_calls))
        return f"{ratios:>15} {1e3 * self.first_call:5.0f} ms  {self.name}  {notes}"


def agree(ours, theirs):
    if type(ours) is not type(theirs) or np.shape(ours) != np.shape(theirs):
        return False
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    if ours.dtype != theirs.dtype or theirs.dtype.kind in "biu":
        return ours.dtype == theirs.dtype and np.array_equal(ours, theirs)
    finite = np.abs(theirs[np.isfinite(theirs)])
    tolerance = max(TOLERANCE, 100 * np.finfo(theirs.dtype).eps)
    usual = max(finite.mean() if finite.size else 0, 1e-6)
    return np.allclose(ours, theirs, tolerance, tolerance * usual, equal_nan=True)


def gives_the_same(kernel, entry, size):
    """The results, and the arguments afterwards."""
    given = entry.arguments(size), entry.arguments(size)
    ours, theirs = (
        numbers((kernel(*given[0]), given[0])),
        numbers((entry.function(*given[1]), given[1])),
    )
    return ours is not None and len(ours) == len(theirs) and all(map(agree, ours, theirs))


def tried(entry, sizes):
    outcome, kernel = Outcome(entry.name), lw.kernel(entry.function)
    try:
        arguments, start = entry.arguments(SMALL), time.perf_counter()
        kernel(*arguments)
        outcome.first_call = time.perf_counter() - start
        report = kernel.explain(*entry.arguments(SMALL))
        outcome.library_calls = report.library_calls
        if reason := report.reason:
            outcome.reason = f"traced on each call: {reason.text}, {tuple(reason.line)}"
        for size in sizes:
            if not all(gives_the_same(kernel, entry, size) for _ in range(3)):
                outcome.fault, outcome.is_wrong = f"ANOTHER RESULT at {size}", True
                break
            calls = {"lanewise": kernel, "plain": entry.function}
            seconds = race({k: partial(f, *entry.arguments(size)) for k, f in calls.items()}, [])
            outcome.ratios[size] = seconds["plain"] / seconds["lanewise"]
    except Exception as error:
        outcome.fault = f"FAILS: {type(error).__name__}: {str(error)[:200]!r}"
    return outcome


def summary(name, outcomes, sizes):
    ran = [each for each in outcomes if not each.fault]
    if not ran:
        return [name, len(outcomes), "0%"]
    cells = [
        name,
        len(outcomes),
        f"{len(ran) / len(outcomes):.1%}",
        sum(each.is_wrong for each in outcomes),
        f"{sum(not each.reason for each in ran) / len(ran):.1%}",
        f"{1e3 * statistics.median(each.first_call for each in ran):.0f} ms",
    ]
    for size in sizes:
        ratios = [each.ratios[size] for each in ran]
        cells += [f"{statistics.geometric_mean(ratios):.2f}x", f"{np.mean(np.less(ratios, 1)):.0%}"]
    return cells


def main():
    parser = argparse.ArgumentParser(
        "python -m benchmarks.corpus", None, __doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("packages", nargs="*")
    parser.add_argument("--each", action="store_true", help="print a line for each function")
    parser.add_argument("--small", action="store_true", help=f"skip {LARGE:,} elements")
    parser.add_argument("--save", action="store_true", help="keep the table for the manual")
    arguments = parser.parse_args()
    sizes = [SMALL] if arguments.small else [SMALL, LARGE]
    os.environ.update(Setting().environment())
    lw.negative(np.ones(2))  # Loads LLVM.
    by_package = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        chosen = list(entries(arguments.packages))
        with threadpool_limits(1):
            for entry in chosen:
                outcome = tried(entry, sizes)
                by_package.setdefault(entry.name.partition(".")[0], []).append(outcome)
                if arguments.each or outcome.fault:
                    print(outcome, flush=True)
    everything = [each for outcomes in by_package.values() for each in outcomes]
    heads = ["Package", "Functions", "Run", "Differ", "Traced once", "Median first call"]
    heads += [head for size in sizes for head in (f"At {size:,}", "Slower")]
    groups = (*by_package.items(), ("all", everything))
    table = markdown(heads, [summary(name, outcomes, sizes) for name, outcomes in groups])
    print(table)
    if arguments.save:
        (results.FOLDER / "corpus.md").write_text(table + "\n")
    sys.exit("Some results differ." if any(each.is_wrong for each in everything) else 0)


if __name__ == "__main__":
    main()
