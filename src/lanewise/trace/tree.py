"""Arguments and results nested in tuples, lists and dicts."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from lanewise.trace.values import cached_by_type


def is_container(value: Any) -> bool:
    return _holds_items(type(value))


@cached_by_type
def _holds_items(kind: type) -> bool:
    return kind in (tuple, list, dict) or (issubclass(kind, tuple) and hasattr(kind, "_make"))


def leaves(tree: Any) -> list[Any]:
    if not _holds_items(type(tree)):
        return [tree]
    if len(tree) > 64 and type(tree) is list and not any(map(_holds_items, set(map(type, tree)))):
        return list(tree)  # A long list of numbers is not worth a Python loop.
    found = []
    for item in tree.values() if type(tree) is dict else tree:
        if not _holds_items(type(item)):
            found.append(item)
        elif item:
            found += leaves(item)
    return found


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """`tree` with `function` applied to its leaves. A container that is unchanged is not copied."""
    kind = type(tree)
    if not _holds_items(kind):
        return function(tree)
    if not tree:
        return tree
    items = tree.values() if kind is dict else tree
    mapped = [map_leaves(function, x) if _holds_items(type(x)) else function(x) for x in items]
    if all(map(operator.is_, mapped, items)):
        return tree
    if kind is dict:
        return dict(zip(tree, mapped, strict=True))
    return kind(mapped) if kind in (tuple, list) else tree._make(mapped)
