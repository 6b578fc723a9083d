"""The locks, and what keeps a forked child from inheriting work that is half done."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import MutableMapping
from functools import cache, cached_property
from importlib import import_module
from types import ModuleType
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")

LOCK = threading.RLock()
"""Held around all use of LLVM, around imports that are put off until needed, and around a fork."""

_INTERNING = threading.RLock()


def intern(table: MutableMapping[K, V], key: K, new: V) -> V:
    """`table.setdefault`, so that threads that make equal objects at once all get the same one."""
    with _INTERNING:
        return table.setdefault(key, new)


@cache
def load(name: str) -> ModuleType:
    """A module that is imported on first use."""
    with LOCK:
        return import_module(name)


def _release_in_child() -> None:
    for lock in (LOCK, _INTERNING):
        lock._at_fork_reinit()  # type: ignore[attr-defined]
    if sys.version_info >= (3, 12):
        return
    # Until 3.12 each `cached_property` has a lock, which a thread that is now gone may hold.
    ours = [module for name, module in sys.modules.items() if name.startswith("lanewise.")]
    classes = {each for module in ours for each in vars(module).values() if isinstance(each, type)}
    for member in (member for each in classes for member in vars(each).values()):
        if isinstance(member, cached_property):
            member.lock._at_fork_reinit()  # type: ignore[attr-defined]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=_release_in_child
    )
