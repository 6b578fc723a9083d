"""Arguments and results nested in tuples, lists and dicts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def is_container(value: Any) -> bool:
    return type(value) in (tuple, list, dict) or _is_named_tuple(value)


def _is_named_tuple(value: Any) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_make")


def leaves(tree: Any) -> list[Any]:
    if not is_container(tree):
        return [tree]
    found = []
    for item in tree.values() if type(tree) is dict else tree:
        if isinstance(item, tuple | list | dict):
            found += leaves(item)
        else:
            found.append(item)
    return found


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """`tree` with `function` applied to its leaves. A container that is unchanged is not copied."""
    if not is_container(tree):
        return function(tree)
    items = list(tree.values() if type(tree) is dict else tree)
    mapped = [map_leaves(function, item) for item in items]
    if all(new is old for new, old in zip(mapped, items, strict=True)):
        return tree
    if type(tree) is dict:
        return dict(zip(tree, mapped, strict=True))
    return tree._make(mapped) if _is_named_tuple(tree) else type(tree)(mapped)
