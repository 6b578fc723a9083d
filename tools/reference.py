"""Write docs/reference.md from the public names' signatures and docstrings."""

import inspect
import re
from pathlib import Path

import lanewise as lw
from lanewise.ops.definition import Op

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"

# Each section, and the modules whose names it takes. A name goes to the first that fits.
SECTIONS = {
    "Gradients": ("ops.gradients",),
    "Arithmetic": ("ops.arithmetic", "ops.division", "ops.rounding", "ops.selection"),
    "Tests and bits": ("ops.comparison", "ops.bitwise"),
    "Elementary functions": ("ops.elementary",),
    "Special functions": ("ops.special",),
    "Reductions and log space": ("ops.reductions",),
    "Casts, fixed point and quantization": ("ops.cast", "ops.quantization"),
    "Random bits": ("ops.random",),
    "Kernels, types and threads": ("",),
}
HEADER = """\
<!-- Written by `python -m tools.reference`. Edit the docstrings, not this page. -->

# Function reference

Every public name. Element-wise functions also take a ufunc's `out=`, `where=` and `dtype=`, and
reductions take `out=`. All of them work inside [kernels](kernels.md). A bound in ULP is for float32
and float64; [accuracy](accuracy.md) has the measured errors.
"""


def public_names() -> dict[str, object]:
    return {
        name: value
        for name, value in sorted(vars(lw).items(), key=lambda item: item[0].lower())
        if not name.startswith("_") and not inspect.ismodule(value)
    }


def heading(name: str, value) -> str:
    if isinstance(value, type):
        return name
    signature = inspect.signature(value.__wrapped__ if isinstance(value, lw.Kernel) else value)
    parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return f"{name}{inspect.Signature(parameters)}"


def entry(name: str, value, aliases: list[str]) -> str:
    notes = [f"Also `{'`, `'.join(aliases)}`."] if aliases else []
    if isinstance(value, Op) and value.ulp:
        notes.append(f"Within {value.ulp:g} ULP.")
    # Outside code spans, these would be read as emphasis, tables and tags.
    spans = re.split(r"(`[^`]*`)", inspect.getdoc(value))
    spans[::2] = [re.sub(r"([*|<_])", r"\\\1", span) for span in spans[::2]]
    return f"### `{heading(name, value)}`\n\n{' '.join([''.join(spans), *notes])}\n"


def page() -> str:
    names = public_names()
    entries = {title: [] for title in SECTIONS}
    for name, value in names.items():
        if callable(value) and value.__name__ == name:
            module = value.__module__.removeprefix("lanewise.")
            title = next(title for title, own in SECTIONS.items() if module.startswith(own))
            aliases = [other for other in names if other != name and names[other] is value]
            entries[title].append(entry(name, value, aliases))
    constants = [
        f"| `{name}` | {value!r} |" for name, value in names.items() if not callable(value)
    ]
    entries["Constants"] = ["\n".join(["| Name | Value |", "|---|---|", *constants, ""])]
    return "\n".join(
        [HEADER, *(f"## {title}\n\n" + "\n".join(own) for title, own in entries.items())]
    )


if __name__ == "__main__":
    PAGE.write_text(page())
