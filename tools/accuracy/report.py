"""Measure every function and type, and write docs/accuracy.json and docs/accuracy.md."""

import argparse
import itertools
import json
import math
from pathlib import Path

import numpy as np
from llvmlite import binding
from tqdm import tqdm

import lanewise as lw
from tools import sweep
from tools.accuracy import declared, measure, oracle, peers, screen
from tools.accuracy.reference import FLOATS
from tools.accuracy.special import samples as special_samples
from tools.accuracy.special import values

DOCS = Path(__file__).parents[2] / "docs"
TEMPLATE = Path(__file__).with_name("report.md")
SAMPLES = {"float16": 2**22, "bfloat16": 2**22, "float32": 2**22, "float64": 2**18}
PEER_SAMPLES = {"float16": 2**18, "bfloat16": 2**18, "float32": 2**20, "float64": 2**16}


# The special functions' true values take longer, and those of several arguments have no screen.
SPECIAL_SAMPLES = {"one": 2**16, "several": 2**15, "peers": 2**12}
PEERS_REACH = 1e6
"""Past this, some of the other libraries' series for several arguments take minutes."""
NAMES = list(dict.fromkeys([*screen.REFERENCES, *values.FUNCTIONS]))


def _peer_inputs(name: str, dtype: str) -> list[np.ndarray]:
    if name not in screen.REFERENCES:
        inputs = special_samples.draw(name, dtype, SPECIAL_SAMPLES["peers"])
        return [x[np.abs(oracle.widen(np.array(inputs))).max(axis=0) < PEERS_REACH] for x in inputs]
    is_slow = name in values.FUNCTIONS and dtype == "float64"
    return measure.inputs_for(
        name, dtype, SPECIAL_SAMPLES["peers"] if is_slow else PEER_SAMPLES[dtype]
    )


@np.errstate(all="ignore")
def _peer_errors(name: str, dtype: str) -> dict[str, dict[str, float]]:
    """Each library's largest error: where arguments and result are normal numbers, and anywhere."""
    inputs = _peer_inputs(name, dtype)
    wide = [oracle.widen(x) for x in inputs]
    form = oracle.float_format(np.dtype(dtype))
    if name in screen.REFERENCES:
        results = screen.REFERENCES[name](*wide)
    else:
        results = oracle.rounded(oracle.exact(name, *inputs), np.float64)
    sizes = np.abs([*wide, results])
    normal = ((sizes >= 2.0**form.min_exponent) & (sizes <= form.largest)).all(axis=0)
    found = {}
    for library, function in peers.spellings(name).items():
        try:
            outputs = function and function(*inputs)
        except (NotImplementedError, TypeError):  # It lacks the function for this type.
            continue
        if function:
            errors = screen.errors(name, inputs, outputs)
            found[library] = {"normal": _stored(errors[normal].max()), "all": _stored(errors.max())}
    return found


def _stored(error: float) -> float | None:
    """Rounded down, so that it stays a figure that was reached. JSON has no infinity."""
    return math.floor(error * 1e4) / 1e4 if error < 1e30 else None


def _measured(name: str, dtype: str) -> dict:
    swept = dtype == "float32" and name in sweep.UNARY
    if swept:
        worst = sweep.swept(name)
    else:
        count = SAMPLES[dtype]
        if name in values.FUNCTIONS:
            count = SPECIAL_SAMPLES["one" if name in screen.REFERENCES else "several"]
            count //= 4 if np.dtype(dtype).itemsize == 2 else 1
        inputs = measure.inputs_for(name, dtype, count, declared.thresholds(name, dtype))
        worst = measure.search(name, getattr(lw, name), inputs)
    return {
        "function": name,
        "type": dtype,
        "bound": round(declared.bound(name, dtype), 4),
        "error": _stored(worst.error),
        "within_bound": worst.error <= declared.bound(name, dtype),
        "worst": [str(np.array(x).astype(dtype)) for x in worst.arguments] if worst.error else [],
        "exhaustive": swept or measure.is_enumerable(name, dtype),
        "peers": _peer_errors(name, dtype),
    }


def _peer_cell(row: dict, library: str) -> str:
    if library not in row["peers"]:
        return ""
    normal, anywhere = (math.inf if e is None else e for e in row["peers"][library].values())
    text = "∞" if normal == math.inf else f"{normal:.2f}" if normal < 100 else f"{normal:.2g}"
    return text + " †" * (anywhere > max(2 * normal, 3))


def _table(rows: list[dict]) -> str:
    libraries = ("NumPy", "PyTorch", "JAX")
    head = ["Function", "Bound", "Largest error", "At", "Inputs", *libraries]
    lines = [head, ["---"] * len(head)]
    for row in rows:
        ours = [f"`{row['function']}`", f"{row['bound']:g}", f"{row['error']:.4f}"]
        where = [", ".join(row["worst"]), "all" if row["exhaustive"] else "sampled"]
        lines.append([*ours, *where, *(_peer_cell(row, library) for library in libraries)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES, help="others keep their stored figures")
    names = parser.parse_args().names
    stored = json.loads((DOCS / "accuracy.json").read_text())["rows"]
    found = {(row["function"], row["type"]): row for row in stored}
    for cell in tqdm(list(itertools.product(names, FLOATS)), unit=" cells", disable=None):
        found[cell] = _measured(*cell)
    rows = [found[cell] for cell in itertools.product(NAMES, FLOATS) if cell in found]
    versions = ", ".join(f"{library} {version}" for library, version in peers.VERSIONS.items())
    setting = f"{versions}, on a `{binding.get_host_cpu_name()}` CPU"
    lines = ",\n".join(map(json.dumps, rows))
    (DOCS / "accuracy.json").write_text(f'{{"setting": "{setting}", "rows": [\n{lines}\n]}}\n')
    tables = {dtype: _table([row for row in rows if row["type"] == dtype]) for dtype in FLOATS}
    page = TEMPLATE.read_text().format(
        setting=setting, ours=SAMPLES, peers=PEER_SAMPLES, special=SPECIAL_SAMPLES, **tables
    )
    (DOCS / "accuracy.md").write_text(page)
    if failed := [f"{row['function']} {row['type']}" for row in rows if not row["within_bound"]]:
        raise SystemExit(f"past their bounds: {', '.join(failed)}")


if __name__ == "__main__":
    main()
