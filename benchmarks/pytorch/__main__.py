"""Run the corpus under the decorator, check it against eager PyTorch, and time both on one thread.

examples:
  python -m benchmarks.pytorch                     everything
  python -m benchmarks.pytorch timm --only '*Norm*'
  python -m benchmarks.pytorch --columns small
"""

import argparse
import time
import warnings
from fnmatch import fnmatchcase
from statistics import geometric_mean

import torch

import lanewise as lw
from benchmarks.pytorch.corpus import SOURCES

COLUMNS = {"small": (4, False), "large": (4096, False), "training": (4096, True)}
"""Rows of 256 elements, and whether a backward pass follows."""


def prepared(make, wrap, rows, trains):
    torch.manual_seed(0)
    function, tensors = make(wrap, rows)
    if not trains:
        return lambda: function(*tensors)
    owner = getattr(getattr(function, "__wrapped__", function), "__self__", None)
    leaves = [x.requires_grad_() for x in tensors[:2]] + list(owner.parameters() if owner else ())
    dys = []

    def step():
        results = function(*tensors)
        results = results if isinstance(results, tuple) else (results,)
        dys[:] = dys or map(torch.randn_like, results)
        return results, torch.autograd.grad(results, leaves, dys, allow_unused=True)

    return step if tensors else None


def best_times(calls, seconds):
    """Taking turns, so that each meets the same machine."""
    best, end = [float("inf")] * len(calls), time.thread_time() + seconds
    repeats, rounds = 1, 0
    while rounds < 3 or time.thread_time() < end:
        for i, call in enumerate(calls):
            start = time.thread_time()
            for _ in range(repeats):
                call()
            best[i] = min(best[i], (time.thread_time() - start) / repeats)
        repeats, rounds = max(1, int(3e-4 / max(best))), rounds + 1
    return best


def speed_up(make, rows, trains):
    """Over eager, or None if the entry has no gradient. It raises if the results differ."""
    with torch.set_grad_enabled(trains):
        calls = [prepared(make, wrap, rows, trains) for wrap in (lambda f: f, lw.kernel)]
        if calls[0] is None:
            return None
        for _ in range(3):
            outcomes = [(torch.manual_seed(1), call())[1] for call in calls]
            for theirs, ours in zip(*map(torch.utils._pytree.tree_leaves, outcomes), strict=True):
                scale = (
                    0 if theirs is None else float(theirs.detach().nan_to_num(0, 0, 0).abs().max())
                )
                share = 1e-3 if theirs is None or theirs.itemsize > 2 else 5e-2
                torch.testing.assert_close(
                    ours, theirs, rtol=share, atol=share * scale, equal_nan=True
                )
        eager, fused = best_times(calls, 0.03)
    return eager / fused


def main():
    parser = argparse.ArgumentParser(
        "python -m benchmarks.pytorch", None, __doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("sources", nargs="*", default=list(SOURCES), help=", ".join(SOURCES))
    parser.add_argument("--only", default="*", help="patterns for the entries' names; a,b is or")
    parser.add_argument("--columns", default=",".join(COLUMNS))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    lw.set_num_threads(1)
    ratios, count, failed = {name: [] for name in arguments.columns.split(",")}, 0, 0
    print(f"{'Speed-up over eager':48}", *(f"{name:>9}" for name in ratios))
    for source in arguments.sources:
        for name, make in SOURCES[source]():
            if not any(fnmatchcase(name, pattern) for pattern in arguments.only.split(",")):
                continue
            count += 1
            try:
                row = [speed_up(make, *COLUMNS[column]) for column in ratios]
            except Exception as error:
                failed += 1
                print(f"{source} {name}: {type(error).__name__}: {error}"[:300], flush=True)
                continue
            for column, ratio in zip(ratios.values(), row, strict=True):
                column += [ratio] if ratio else []
            cells = (f"{ratio:9.2f}" if ratio else " " * 9 for ratio in row)
            print(f"{source + ' ' + name:48}", *cells, flush=True)
    for title, summary in (("Geometric mean", geometric_mean), ("Least", min)):
        print(f"{title:48}", *(f"{summary(each or [1]):9.2f}" for each in ratios.values()))
    print(f"{count - failed} of {count} give eager's results and gradients.")


if __name__ == "__main__":
    main()
