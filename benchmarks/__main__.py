"""Time lanewise beside its peers. Times are nanoseconds an element.

examples:
  python -m benchmarks                                    every suite
  python -m benchmarks math exp,log* float32 --no-avx2    some cells of one suite
  python -m benchmarks math --peers numpy,jax --save      keep the figures
  python -m benchmarks --report                           rewrite docs/benchmarks.md from those kept
"""

import argparse
import sys

from benchmarks import report, results
from benchmarks.case import load_suite, suite_names
from benchmarks.run import describe, run


def parse_arguments():
    parser = argparse.ArgumentParser(
        "python -m benchmarks", None, __doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("suite", nargs="?", choices=suite_names())
    add("filters", nargs="*", help="words or patterns that a case's labels must all fit; a,b is or")
    add("--all", action="store_true", help="also the cases that a suite's default sample omits")
    add("--peers", type=lambda text: text.split(","), help="only these, such as numpy,torch")
    add("--threads", type=int, help="only the settings with this many threads")
    add("--avx2", action=argparse.BooleanOptionalAction, help="only, or not, those held to AVX2")
    add("--save", action="store_true", help="keep the figures in benchmarks/results")
    add("--report", action="store_true", help="run nothing; write the page, or print a suite")
    return parser.parse_intermixed_args()


def run_suite(suite, arguments):
    """Run and summarise the chosen part of a suite, and return its records."""
    settings = dict.fromkeys(load_suite(suite).SETTINGS)
    chosen = [
        setting
        for setting in settings
        if arguments.threads in (None, setting.threads) and arguments.avx2 in (None, setting.avx2)
    ]
    records = []
    for setting in chosen:
        measured = run(suite, setting, arguments)
        records += measured
        if compared := sorted(results.comparisons(measured), key=results.ratio):
            mean = results.mean_ratio(compared)
            print(f"\n{suite}, {setting}: {mean:.2f}x in geometric mean of {len(compared)} cases.")
            worst = [record for record in compared[:10] if results.ratio(record) < 1]
            print(*map(describe, worst), "", sep="\n")
    if arguments.save and records:
        results.save(suite, records, partial=bool(arguments.filters) or len(chosen) < len(settings))
    return records


def main():
    arguments = parse_arguments()
    if arguments.report:
        return report.print_tables(arguments.suite) if arguments.suite else report.write()
    suites = [arguments.suite] if arguments.suite else suite_names()
    records = [record for suite in suites for record in run_suite(suite, arguments)]
    if not records:
        sys.exit("No case fits the filters.")
    if any("differing" in record for record in records):
        sys.exit("Some results differ between lanewise and a peer; see above.")


if __name__ == "__main__":
    main()
