"""Check unary functions on all 2^32 float32 inputs.

Each result is kept with a hash of the function's generated code, so an interrupted sweep resumes
and a later one redoes only what changed. Exits with 1 if any function passes its bound.
"""

import argparse
import hashlib
import json
import sys
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

import lanewise as lw
from tools.accuracy import declared, exhaustive, measure, oracle
from tools.accuracy.screen import Worst

RESULTS = Path(__file__).parents[1] / "build" / "sweep.json"
UNARY = [name for name in oracle.FUNCTIONS if measure.arity(name) == 1]


def swept(name: str) -> Worst:
    """A function's worst float32 input: from an earlier sweep of the same code, or a new one."""
    function = getattr(lw, name)
    code = function.inspect(np.zeros(1024, np.float32), form="llvm")
    key = hashlib.sha256(code.encode()).hexdigest()
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    if results.get(name, {}).get("code") != key:
        binades = tqdm(exhaustive.BINADES, desc=name, unit=" binades", leave=False, disable=None)
        with threadpool_limits(1, "blas"):
            worst = exhaustive.sweep(name, function, declared.bound(name, np.float32), binades)
        results[name] = {"code": key, **worst._asdict()}
        RESULTS.parent.mkdir(exist_ok=True)
        RESULTS.write_text(json.dumps(results, indent=1))
    return Worst(results[name]["error"], tuple(results[name]["arguments"]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="FUNCTION", help="default: all of them")
    names = parser.parse_args().names or UNARY
    if unknown := set(names) - set(UNARY):
        parser.error(f"not unary float functions: {', '.join(sorted(unknown))}")
    failed = False
    for name in names:
        worst = swept(name)
        passed = worst.error <= declared.bound(name, np.float32)
        found = "equal to IEEE 754" if passed and name in exhaustive.EXACT else worst
        print(f"{'ok  ' if passed else 'FAIL'} {name:12} {found}", flush=True)
        failed |= not passed
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
