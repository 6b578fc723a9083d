"""Settings that a body changes for a while, as `with np.errstate(...)` does.

A later run does not enter the block. Each library call in it is wrapped in the setting instead.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np


class Mode(NamedTuple):
    get: Callable[[], Any]
    """An immutable value."""
    within: Callable[[Any], AbstractContextManager[Any]]
    makes_errors: Callable[[Any, Any], bool] = lambda before, now: False
    """Whether a floating-point exception now raises, which only the library would notice."""


@contextmanager
def _filtering(filters: Any) -> Iterator[None]:
    with warnings.catch_warnings():
        vars(warnings)["filters"][:] = filters
        yield


@contextmanager
def _assigning(items: Any) -> Iterator[None]:
    before = [(namespace, name, namespace[name]) for namespace, name, _ in items]
    try:
        for namespace, name, value in items:
            namespace[name] = value
        yield
    finally:
        for namespace, name, value in before:
            namespace[name] = value


def _raises_warnings(before: Any, now: Any) -> bool:
    added = (each for each in now if each not in before)
    return any(
        action == "error" and issubclass(RuntimeWarning, kind) for action, _, kind, *_ in added
    )


FLOAT_ERRORS = Mode(
    lambda: tuple(np.geterr().items()),
    lambda settings: np.errstate(**dict(settings)),
    lambda before, now: any(action in ("raise", "call", "log") for _, action in now),
)
WARNINGS = Mode(lambda: tuple(warnings.filters), _filtering, _raises_warnings)
GLOBALS = Mode(tuple, _assigning)

SWITCHES: dict[Any, Mode] = {
    np.errstate: FLOAT_ERRORS,
    np.seterr: FLOAT_ERRORS,
    warnings.catch_warnings: WARNINGS,
    warnings.simplefilter: WARNINGS,
    warnings.filterwarnings: WARNINGS,
}
"""The classes and functions that change a mode, and nothing else."""


class Modes:
    def __init__(self) -> None:
        self._at_entry: dict[Mode, Any] = {}

    def watch(self, mode: Mode) -> Any:
        """The setting that the call began with. This must come before the body changes it."""
        return self._at_entry.setdefault(mode, mode.get())

    def changed(self) -> tuple[tuple[Mode, Any], ...]:
        settings = ((mode, mode.get(), before) for mode, before in self._at_entry.items())
        return tuple((mode, now) for mode, now, before in settings if now != before)

    @property
    def make_errors(self) -> bool:
        return bool(self._at_entry) and any(
            mode.makes_errors(self._at_entry[mode], now) for mode, now in self.changed()
        )


def call_within(settings: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with ExitStack() as stack:
        for mode, setting in settings:
            stack.enter_context(mode.within(setting))
        return function(*args, **kwargs)
