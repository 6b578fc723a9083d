"""Print a function's largest error and the input that gives it.

python -m tools.accuracy exp log float32 float64
python -m tools.accuracy tan float64 --between 0.7 0.8 --count 1000000
"""

import argparse

import numpy as np

import lanewise as lw
from tools.accuracy import declared, measure, oracle
from tools.accuracy.reference import FLOATS


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "names",
        nargs="+",
        choices=[*oracle.FUNCTIONS, *FLOATS],
        metavar="NAME",
        help="functions, and float types (default: all four)",
    )
    parser.add_argument("--count", type=int, help="samples (default: 2^20, or 2^16 in float64)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--between",
        nargs=2,
        type=float,
        action="append",
        metavar=("LOW", "HIGH"),
        help="sample this interval uniformly; give it once for each argument",
    )
    options = parser.parse_args()
    for name in (name for name in options.names if name not in FLOATS):
        for dtype in [dtype for dtype in FLOATS if dtype in options.names] or FLOATS:
            count = options.count or 2 ** (16 if dtype == "float64" else 20)
            if options.between:
                rng = np.random.default_rng(options.seed)
                inputs = [rng.uniform(*ends, count).astype(dtype) for ends in options.between]
            else:
                thresholds = declared.thresholds(name, dtype)
                inputs = measure.inputs_for(name, dtype, count, thresholds, options.seed)
            function = getattr(lw, name)
            worst = measure.search(name, function, inputs, options.seed)
            at = [np.array([x], dtype) for x in worst.arguments]
            got, true = float(function(*at)[0]), oracle.exact(name, *at)[0]
            print(f"{name} {dtype}: {worst}: got {got!r}, true {true:.20g}", flush=True)


if __name__ == "__main__":
    main()
