"""Check a case's contenders against each other, then time them in turns."""

import math
import resource
import time
import timeit

import ml_dtypes
import numpy as np

from benchmarks.peers import to_numpy
from benchmarks.setting import RECYCLED_BYTES, current_threads

ROUNDS = 5
FEWEST_ROUNDS = 3
CASE_SECONDS = 1
TURN_SECONDS = 1e-3
THREADED_TURN_SECONDS = 4e-3
BATCH_SECONDS = 1e-4
LONG_CALL_SECONDS = 0.03
OUT_OF_THE_RUNNING = 3
WARM_UP_CALLS = 30
CHECKED_ELEMENTS = 4096


def measure(case, only_peers=None):
    """Nanoseconds an element for each contender, and the peers whose result differs from ours."""
    inputs = case.inputs(np.random.default_rng())
    peers = {name: peer for name, peer in case.peers.items() if name in (only_peers or [name])}
    contenders = {"lanewise": case.lanewise} | peers | dict(case.references)
    with np.errstate(all="ignore"):
        prepared = {name: prepare(*inputs) for name, prepare in contenders.items()}
        calls = {name: call for name, call in prepared.items() if call}
        peers = [name for name in peers if name in calls]
        results = {name: sample(calls[name]()) for name in ["lanewise", *peers]}
        differing = [p for p in peers if not agree(results["lanewise"], results[p], case.tolerance)]
        if all(getattr(x, "nbytes", 0) < RECYCLED_BYTES for x in inputs):
            for call in calls.values():
                grow_heap(call)
        seconds = race(calls, peers)
    elements = case.elements or max(map(np.size, inputs))
    ns = {name: float(f"{1e9 * value / elements:.3g}") for name, value in seconds.items()}
    return {
        "lanewise": ns["lanewise"],
        "peers": {name: ns[name] for name in peers},
        "references": {name: ns[name] for name in case.references if name in ns},
        "differing": differing,
    }


def grow_heap(call):
    """Call until no page faults: aligned allocations take many calls to start reusing memory."""
    deadline = time.perf_counter() + CASE_SECONDS
    for _ in range(WARM_UP_CALLS):
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        call()
        faulted = resource.getrusage(resource.RUSAGE_SELF).ru_minflt > before
        if not faulted or time.perf_counter() > deadline:
            return


def race(calls, peers):
    """Each call's best time over several rounds. Slow peers, far behind, drop out early."""
    best = dict.fromkeys(calls, math.inf)
    running = list(calls)
    deadline = time.perf_counter() + CASE_SECONDS
    for finished in range(ROUNDS):
        if finished >= FEWEST_ROUNDS and time.perf_counter() > deadline:
            break
        for name in running:
            wait_for_idle_threads()
            best[name] = min(best[name], take_turn(calls[name]))
        fastest = min((best[name] for name in peers), default=math.inf)
        cutoff = max(OUT_OF_THE_RUNNING * fastest, LONG_CALL_SECONDS)
        running = [name for name in running if name not in peers or best[name] <= cutoff]
    return best


def take_turn(call):
    """The least time a call takes, in batches long enough for the clock."""
    timer = timeit.Timer(call)
    best = timer.timeit(1)
    # The first call wakes threads and fills caches, so only a very long one may stand alone.
    if best > LONG_CALL_SECONDS:
        return best
    # The system may take a while to give a woken thread a core of its own.
    seconds = TURN_SECONDS if current_threads() == 1 else THREADED_TURN_SECONDS
    deadline = time.perf_counter() + seconds
    while True:
        count = math.ceil(BATCH_SECONDS / best)
        best = min(best, timer.timeit(count) / count)
        if time.perf_counter() > deadline:
            return best


def wait_for_idle_threads():
    """Let the last contender's pool stop spinning, or it would hold a core against the next."""
    for _ in range(200 if current_threads() > 1 else 0):
        before = time.process_time()
        time.sleep(1e-3)
        if time.process_time() - before < 2e-4:
            return


def sample(result):
    """Copies of elements from all over each of a call's results."""
    if isinstance(result, tuple | list):
        return [part for item in result for part in sample(item)]
    array = to_numpy(result)
    count = min(array.size, CHECKED_ELEMENTS)
    return [array.flat[np.linspace(0, array.size - 1, count).astype(np.intp)]]


def agree(ours, theirs, tolerance):
    return tolerance == math.inf or (
        [a.size for a in ours] == [b.size for b in theirs]
        and all(_close(a, b, tolerance) for a, b in zip(ours, theirs, strict=True))
    )


def _close(ours, theirs, tolerance):
    if tolerance is None:
        if ours.dtype.kind in "biu":
            return np.array_equal(ours, theirs)
        tolerance = float(ml_dtypes.finfo(ours.dtype).eps) ** 0.5
    ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
    # Near a zero of the function, peers are only as good as at a result of ordinary size.
    finite = np.abs(ours[np.isfinite(ours)])
    ordinary = finite.mean() if finite.size else 0
    return np.allclose(theirs, ours, tolerance, tolerance * ordinary, equal_nan=True)
