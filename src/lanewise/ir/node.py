"""The one node type of the primitive graph, and walks over it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Protocol, Self, TypeVar
from weakref import WeakValueDictionary

from lanewise.locking import intern
from lanewise.types.element import ElementType
from lanewise.types.encoding import Number, decode, encode


class Node:
    """One primitive applied to its arguments. Interned: equal nodes are the same object."""

    __slots__ = ("__weakref__", "args", "attribute", "primitive", "type")
    primitive: str
    args: tuple[Node, ...]
    type: ElementType
    attribute: Any

    def __new__(
        cls,
        primitive: str,
        args: tuple[Node, ...],
        element: ElementType,
        attribute: Hashable = None,
    ) -> Node:
        # Arguments are keyed by identity, so that the table keeps no graph alive.
        key = (primitive, element, attribute, *map(id, args))
        node = _INTERNED.get(key)
        if node is None:
            node = super().__new__(cls)
            node.primitive, node.args, node.type = primitive, args, element
            node.attribute = attribute
            node = intern(_INTERNED, key, node)
        return node

    @property
    def number(self) -> Number | None:
        """The value of a constant; None for any other node."""
        return decode(self.attribute, self.type) if self.primitive == "constant" else None


_INTERNED: WeakValueDictionary[tuple[Any, ...], Node] = WeakValueDictionary()


def constant_node(number: Number, element: ElementType) -> Node:
    """A constant, keyed by its bits so that -0.0 and 0.0 stay apart."""
    return Node("constant", (), element, encode(number, element))


class HasArguments(Protocol):
    @property
    def args(self) -> Sequence[Self]: ...


T = TypeVar("T", bound=HasArguments)


def postorder(
    roots: Iterable[T], children: Callable[[T], Iterable[T]] = lambda node: node.args
) -> list[T]:
    """Everything reachable from `roots`, each once and after its children. No recursion."""
    order: list[T] = []
    seen: set[T] = set()
    stack: list[tuple[T | None, Any]] = [(None, iter(roots))]
    while stack:
        parent, pending = stack[-1]
        for child in pending:
            if child not in seen:
                seen.add(child)
                stack.append((child, iter(children(child))))
                break
        else:
            stack.pop()
            if parent is not None:
                order.append(parent)
    return order


def common_arguments(node: Node) -> tuple[Node, ...]:
    """The arguments that are usually computed: all but a `rare`'s or `shortcut`'s first side."""
    return node.args[::2] if node.primitive in ("rare", "shortcut") else node.args
