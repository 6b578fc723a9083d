"""Draw docs/speed-vs-error.svg from the saved math suite and docs/accuracy.json."""

import json
from pathlib import Path

import numpy as np

from benchmarks import results
from benchmarks.setting import Setting

DOCS = Path(__file__).parent.parent / "docs"
TYPE = "float32"
LARGEST_ERROR = 10

# Each library's contender, colour and marker.
LIBRARIES = {
    "lanewise": ("lanewise", "#d55e00", "o"),
    "NumPy": ("numpy", "#0072b2", "s"),
    "PyTorch": ("torch", "#009e73", "^"),
    "JAX": ("jax", "#8064a2", "D"),
}


def measurements():
    """For each function with a bound of 1 ULP, each library's error and elements a nanosecond."""
    _, records = results.load("math")
    times = {
        record["labels"][1]: {"lanewise": record["lanewise"]} | record["peers"]
        for record in records
        if record["setting"] == str(Setting()) and record["labels"][2] == TYPE
    }
    errors = {
        row["function"]: {"lanewise": row["error"]}
        | {library: peer["normal"] for library, peer in row["peers"].items()}
        for row in json.loads((DOCS / "accuracy.json").read_text())["rows"]
        if row["type"] == TYPE and row["bound"] == 1 and row["function"] in times
    }
    return {
        library: [
            (min(error[library] or np.inf, LARGEST_ERROR), 1 / times[name][contender])
            for name, error in errors.items()
        ]
        for library, (contender, _, _) in LIBRARIES.items()
    }


def draw():
    import matplotlib.figure

    points = measurements()
    figure = matplotlib.figure.Figure((8, 4.4), layout="constrained")
    axes = figure.subplots()
    axes.axvspan(0.45, 1, color="#f3f3f3")
    for library, (_, colour, marker) in LIBRARIES.items():
        error, speed = np.transpose(points[library])
        label = f"{library} ({np.exp(np.log(speed).mean()):.1f})"
        axes.scatter(error, speed, 36, colour, marker, alpha=0.8, linewidths=0, label=label)
    title = f"{len(points['lanewise'])} math functions in {TYPE}: 65,536 elements, one thread"
    axes.set_title(title, loc="left")
    axes.set_xscale("log")
    axes.set_xlim(0.45, 1.2 * LARGEST_ERROR)
    axes.set_xticks([0.5, 1, 2, 5, LARGEST_ERROR], [0.5, 1, 2, 5, f"{LARGEST_ERROR} or more"])
    axes.set_xlabel("Largest error found on normal numbers, in ULP (left is more accurate)")
    axes.set_ylim(bottom=0)
    axes.set_ylabel("Elements a nanosecond (up is faster)")
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(title="Library (geometric mean speed)", frameon=False, alignment="left")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "lanewise"}):
        figure.savefig(DOCS / "speed-vs-error.svg", metadata={"Date": None})
    return figure
