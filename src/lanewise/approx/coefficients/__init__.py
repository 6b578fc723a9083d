"""Generated coefficients and tables, keyed by element type. `tools/fit` holds their recipes."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any


def floats(text: str) -> tuple[float, ...]:
    """The hexadecimal floats in `text`."""
    return tuple(map(float.fromhex, text.split()))


def __getattr__(family: str) -> Any:
    """`coefficients.gamma` is loaded when it is first used, which keeps our own import quick."""
    if family.startswith("_") or not find_spec(f"{__name__}.{family}"):
        raise AttributeError(family)
    return import_module(f"{__name__}.{family}")
