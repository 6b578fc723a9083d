"""What a suite is made of.

A suite is a module in `benchmarks/suites`. Its docstring, a title line and then Markdown, heads
its section of the report. It defines `SETTINGS`, a list of `Setting`, and `cases(setting)`, which
yields each `Case` and `Figure` without making data or importing a peer.
"""

import importlib
import pkgutil
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from fnmatch import fnmatchcase

import numpy as np

from benchmarks import suites

Contender = Callable[..., Callable[[], object] | None]


@dataclass(frozen=True)
class Case:
    """One comparison: lanewise and its peers on the same inputs. See `peers` for contenders."""

    table: str
    row: str
    column: str = ""
    """A table whose cases have no column shows every contender's time."""
    detail: str = ""
    """Cases that differ only in this share a cell of the table, as their geometric mean."""
    _: KW_ONLY
    inputs: Callable[[np.random.Generator], Sequence[object]]
    lanewise: Contender
    peers: Mapping[str, Contender]
    references: Mapping[str, Contender] = field(default_factory=dict)
    """Timed and shown, such as a plain copy, but neither checked nor counted in the ratio."""
    elements: int | None = None
    """What times are divided by. By default, the size of the largest input."""
    tolerance: float | None = None
    """Allowed difference as a share of a result's size. By default half the digits of a float
    must agree, and all of an integer. Infinity turns the check off."""
    by_default: bool = True
    """False leaves the case out unless `--all` is given."""

    @property
    def labels(self):
        return [self.table, self.row, self.column, self.detail]


@dataclass(frozen=True)
class Figure:
    """A measurement with no peer, such as peak memory."""

    name: str
    unit: str
    measure: Callable[[], float]
    by_default: bool = True

    @property
    def labels(self):
        return [self.name]


def matches(labels, filters):
    """Whether each filter, a comma-separated list of patterns, fits a label or a word of one."""
    words = [*labels, *re.split(r"[\s,]+", " ".join(labels))]
    return all(
        any(fnmatchcase(word, pattern) for pattern in patterns.split(",") for word in words)
        for patterns in filters
    )


def suite_names():
    return [module.name for module in pkgutil.iter_modules(suites.__path__)]


def load_suite(name):
    return importlib.import_module(f"{suites.__name__}.{name}")
