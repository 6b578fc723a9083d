"""Check random expressions, folds or programs for a while, and print each that fails."""

import argparse
import sys
import time
from functools import partial

from tools.fuzz.expression import Expression
from tools.fuzz.fold import Fold
from tools.fuzz.program import Program
from tools.fuzz.worlds import KINDS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument("--seed", type=int, default=0, help="the first one's")
    parser.add_argument("--folds", action="store_true", help="of reductions and scans instead")
    parser.add_argument(
        "--programs",
        nargs="*",
        choices=KINDS,
        help="small programs instead, on these kinds of array or on all",
    )
    options = parser.parse_args()
    make = Fold if options.folds else Expression
    if options.programs is not None:
        make = partial(Program, kinds=options.programs) if options.programs else Program
    seed, failures, end = options.seed, 0, time.monotonic() + 60 * options.minutes
    while seed == options.seed or time.monotonic() < end:
        case = make(seed)
        if failure := _failure(case):
            if isinstance(case, Program):
                case.reduce()
                failure = _failure(case)
            print(f"seed {seed}: {failure}\n{case}\n", flush=True)
            failures += 1
        elif refusal := getattr(case, "refusal", None):
            print(f"seed {seed} was refused: {refusal}\n", flush=True)
        seed += 1
    print(f"{failures} of {seed - options.seed} failed")
    return int(failures > 0)


def _failure(case: Expression | Fold | Program) -> str | None:
    try:
        case.check()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


if __name__ == "__main__":
    sys.exit(main())
