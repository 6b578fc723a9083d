"""Write docs/benchmarks.md, and the chart, from the saved results."""

from collections import defaultdict
from pathlib import Path

from benchmarks import chart, measure, results
from benchmarks.case import load_suite, suite_names
from benchmarks.results import comparisons, fastest_peer, mean_ratio, ratio

PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"
LISTED_MISSES = 12

OF_THE_RELEASE = """\
The figures of `casts`, `fused`, `gradients`, `grid`, `hostile`, `math`, `memory`, `quantization`,
`reductions` and `statistics` are those of release 0.1.0."""

CORPUS = """\
## Other people's code

Functions are imported and taken by a rule, in `benchmarks/corpus/functions.py`, whether or not they
work under the decorator. Ratios are geometric means against the undecorated function, in float64 on
one thread. A first call is timed once LLVM is loaded."""

LOSSES = """\
## Where a peer wins

| Case | Why |
|---|---|
| `add.backward`, `positive` | PyTorch gives back the array that it got, and we write a new one. |
| A kernel that is [traced on each call](kernels.md#state) | Tracing runs in Python. |
| A reduction or a broadcast on a new shape | It is planned in Python. |
| One cheap operation on a small tensor or DataFrame | Python unpacks and packs the arrays. |
| Autograd on 2^16 elements | PyTorch's engine and a Python node cost as much as the loops. |
| `rsqrt` in float32 | Numba uses an approximate instruction, whose bits differ between CPUs. |
| `sum` and `cumsum` of floats | We accumulate in float64, or with compensation. |
| `cumsum` with an inner axis of 3 | Its vectors are loaded and stored an element at a time. |
| `argmin` of bools that are all true | NumPy only searches bytes. We keep a position per lane. |
| `xlogy` with a broadcast `y` | `x * np.log(y)` takes the logarithm before it broadcasts. |
| Box IoU | `minimum` and `maximum` pass NaN on, which Numba's fast math does not. |
| Stochastic rounding | Its peer is our own plain cast, which draws no random bits. |
| Other ratios near 1x | Both sides are bound by memory. |"""

METHOD = f"""\
## Method

```sh
make bench                               # every suite; the first run is long, as the peers compile
make bench ARGS="math exp,log float32"   # some cells of one suite
make bench ARGS="--save"                 # keep the figures in benchmarks/results
make bench ARGS="--report"               # write this page from the figures kept
make bench ARGS="math --report"          # print a suite's full tables
make corpus                              # other people's code
```

- A **ratio** is the fastest peer's time over lanewise's, whatever that peer's accuracy. Above 1x,
  lanewise is faster. **Times** are nanoseconds an element, and include the call and allocating
  the result.
- The peers are NumPy with SciPy and ml_dtypes, PyTorch eager and `torch.compile`, `jax.jit`,
  numexpr and Numba. Each gets arrays of its own kind and is compiled beforehand: PyTorch and JAX
  for the exact shapes, Numba with fast math, numexpr and Numba with constants of the arrays' type.
- All contenders of a case run in one process with the same number of threads, on the same fresh
  random data. A sample of each result is checked against lanewise's.
- They take turns for {measure.ROUNDS} rounds ({measure.FEWEST_ROUNDS} if calls are long), and the
  best time counts. A turn starts once the last contender's threads have stopped spinning. A peer
  sits out later rounds if its call takes over {1e3 * measure.LONG_CALL_SECONDS:.0f} ms and
  {measure.OUT_OF_THE_RUNNING} times as long as the fastest peer's.
- The machine is a shared virtual one. Where both sides are bound by memory, a ratio near 1x moves
  by about 15% from run to run.
- "AVX2" holds lanewise and every peer to that instruction set, each by its own switch.
- glibc is set to recycle blocks of up to 32 MB and to use huge pages. Without that, PyTorch and JAX
  take up to several times as long on large arrays, in page faults. A larger result still costs a
  peer the zeroing of new pages. lanewise avoids that here, as it does in any loop: by default it
  reuses the last two freed results of 32 to 512 MB.

To add a suite, put a module in `benchmarks/suites`; `benchmarks/case.py` says what it defines."""


def write():
    saved = {suite: results.load(suite) for suite in suite_names()}
    saved = {suite: run for suite, run in saved.items() if run[1]}
    machines = dict.fromkeys(machine for machine, _ in saved.values())
    blocks = [
        "# Benchmarks",
        "<!-- Written by `python -m benchmarks --report`. -->",
        *(f"Measured on: {machine}." for machine in machines),
        overview({suite: records for suite, (_, records) in saved.items()}),
        OF_THE_RELEASE,
        figures([*saved["basics"][1], *saved["calls"][1], *saved["views"][1]]),
        CORPUS,
        (results.FOLDER / "corpus.md").read_text().strip(),
        LOSSES,
        METHOD,
    ]
    PAGE.write_text("\n\n".join(filter(None, blocks)) + "\n")
    chart.draw()


def print_tables(suite):
    print(*filter(None, section(suite, results.load(suite)[1])), sep="\n\n")


def overview(records_by_suite):
    """A row for each suite, and for each of its tables that has a single peer."""
    rows = []
    for suite, records in records_by_suite.items():
        for peers, cases in group(comparisons(records), peers_of).items():
            means = group(cases, lambda case: case["setting"]).items()
            listed = "; ".join(f"{times(mean_ratio(own))} on {name}" for name, own in means)
            rows.append([suite, peers, len(cases), len(misses(cases)), listed])
    return markdown(["Suite", "Against", "Cases", "Under 1x", "Geometric mean"], rows)


def peers_of(case):
    """Ratios against one library are kept apart from those against the fastest of several."""
    title = case["labels"][0]
    if title == "More threads":
        return "itself on one thread"
    if title.startswith("Against "):
        return title.removeprefix("Against ")
    return "the fastest peer" if len(case["peers"]) > 1 else "one peer"


def figures(records):
    found = [record for record in records if "value" in record]
    rows = [[r["labels"][0], r["setting"], f"{r['value']:g} {r['unit']}"] for r in found]
    return markdown(["Figure", "Setting", "Measured"], rows) if rows else ""


def section(suite, records):
    title, _, description = load_suite(suite).__doc__.partition("\n")
    yield f"## {title.rstrip('.')} (`{suite}`)"
    yield description.strip()
    yield figures(records)
    for title, cases in tables(records).items():
        yield f"### {title}"
        if any(column_of(case) for case in cases):
            yield grid(cases)
            yield list_misses(cases)
        else:
            yield every_contender(cases)
        if differing := [case for case in cases if "differing" in case]:
            names = (f"{name_of(case)} ({', '.join(case['differing'])})" for case in differing)
            yield f"Results that differ from lanewise's: {'; '.join(names)}."


def grid(cases):
    columns = group(cases, column_of)
    rows = [
        [row, *(cell([case for case in line if column_of(case) == c]) for c in columns)]
        for row, line in group(cases, row_of).items()
    ]
    means = [f"**{times(mean_ratio(column))}**" for column in columns.values()]
    return markdown(["", *columns], [*rows, ["**Geometric mean**", *means]])


def cell(cases):
    """A ratio, and for a single case lanewise's time, the fastest peer's and any references'."""
    if len(cases) != 1:
        return times(mean_ratio(cases)) if cases else ""
    [case] = cases
    peer = fastest_peer(case)
    others = {peer: case["peers"][peer]} | case.get("references", {})
    listed = ", ".join(f"{name} {ns:g}" for name, ns in others.items())
    return f"**{times(ratio(case))}** {case['lanewise']:g} ({listed})"


def every_contender(cases):
    others = [case["peers"] | case.get("references", {}) for case in cases]
    names = list(dict.fromkeys(name for times_of in others for name in times_of))
    rows = [
        [name_of(case), f"**{times(ratio(case))}**", f"{case['lanewise']:g}"]
        + [f"{times_of[name]:g}" if name in times_of else "" for name in names]
        for case, times_of in zip(cases, others, strict=True)
    ]
    return markdown(["", "Ratio", "lanewise", *names], rows)


def list_misses(cases):
    if not (slow := misses(cases)):
        return ""
    names = [f"{name_of(c)}: {times(ratio(c))} ({fastest_peer(c)})" for c in slow[:LISTED_MISSES]]
    which = f", the worst {LISTED_MISSES} of {len(slow)}" if len(slow) > LISTED_MISSES else ""
    return f"Under 1x{which}:\n\n" + "\n".join(f"- {name}" for name in names)


def misses(cases):
    return sorted((case for case in cases if ratio(case) < 1), key=ratio)


def tables(records):
    return group(comparisons(records), lambda case: f"{case['labels'][0]}, {case['setting']}")


def row_of(case):
    return case["labels"][1]


def column_of(case):
    return case["labels"][2]


def name_of(case):
    return ", ".join(filter(None, case["labels"][1:]))


def times(value):
    return f"{value:.2f}x" if value < 10 else f"{value:.0f}x"


def group(items, key):
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def markdown(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
