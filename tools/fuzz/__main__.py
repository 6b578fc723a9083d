"""Check random expressions for a while, and print each that fails with its seed."""

import argparse
import sys
import time

from tools.fuzz.expression import Expression
from tools.fuzz.fold import Fold


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument("--seed", type=int, default=0, help="the first expression's")
    parser.add_argument("--folds", action="store_true", help="of reductions and scans instead")
    options = parser.parse_args()
    seed, failures, end = options.seed, 0, time.monotonic() + 60 * options.minutes
    while seed == options.seed or time.monotonic() < end:
        expression = (Fold if options.folds else Expression)(seed)
        try:
            expression.check()
        except Exception as error:
            print(f"seed {seed}: {type(error).__name__}: {error}\n{expression}\n", flush=True)
            failures += 1
        seed += 1
    print(f"{failures} of {seed - options.seed} expressions failed")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
