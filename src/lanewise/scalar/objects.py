"""Reading the attributes and items of whatever a function of numbers holds."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from lanewise.graph.expr import Expr
from lanewise.scalar import arithmetic, library, sequences, values
from lanewise.scalar.callees import Bound, Generator
from lanewise.scalar.checks import Checks
from lanewise.scalar.environment import Environment
from lanewise.scalar.errors import Refusal
from lanewise.scalar.sequences import Items, Range, Table, adopted

ON_SEQUENCES = (range, len, reversed, enumerate, zip, tuple, list)


class Objects:
    def __init__(
        self,
        environment: Environment,
        checks: Checks,
        collect: Callable[[Generator], tuple[Any, ...]],
    ) -> None:
        self._environment, self._checks, self._collect = environment, checks, collect

    def attribute(self, owner: Any, name: str) -> Any:
        values.usable("this object", owner)
        if type(owner) is Table and name in ("shape", "ndim", "size", "dtype"):
            return getattr(owner, name)
        if type(owner) is Expr and name in ("dtype", "real"):
            return owner if name == "real" else owner.type.dtype
        if values.is_number(owner) and name in library.METHODS:
            return Bound(library.METHODS[name], (owner,), {})
        if type(owner) is str and name == "format":
            return Bound(arithmetic.text, (str.format, owner), {})
        if type(owner) in (tuple, list) and name in ("append", "extend", "insert", "pop"):
            raise Refusal(
                "a function of numbers cannot use a list that grows or shrinks",
                "Keep a running result instead.",
            )
        if type(owner) in (Expr, Table, Range):
            raise Refusal(f"a function of numbers cannot use `.{name}` of a number or an array")
        return adopted(self._environment.attribute(owner, name))

    def item(self, owner: Any, key: Any) -> Any:
        if type(values.usable("this sequence", owner)) is Table:
            if type(key) is slice:
                return owner.items()[key]
            for index in key if type(key) is tuple else (key,):
                if type(owner) is not Table:
                    raise IndexError("too many indices for the array")
                owner = owner.at(self._checks.index(index, owner.shape[0]))
            return owner
        if values.varies(key):
            if isinstance(owner, Mapping):
                raise Refusal("a dict's key must not depend on the elements", "Index a tuple.")
            items = self._nested(self.items(owner))
            return sequences.item_at(items, self._checks.index(key, len(items)))
        if type(owner) in (Expr, Range, Generator) or type(key) is slice:
            return self.items(owner)[key]
        return adopted(self._environment.item(owner, key))

    def items(self, container: Any) -> tuple[Any, ...]:
        if type(values.usable("this sequence", container)) in (Range, Items, Table):
            return container.items()  # type: ignore[no-any-return]
        if type(container) is Generator:
            return self._collect(container)
        if values.is_number(container) or type(container) is values.Deferred:
            raise TypeError("a number is not a sequence")
        return tuple(map(adopted, self._environment.items(container)))

    def _nested(self, value: Any) -> Any:
        return (
            tuple(map(self._nested, self.items(value)))
            if isinstance(value, tuple | list)
            else value
        )

    def built_in(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """One of `ON_SEQUENCES`."""
        if function is range:
            return self._checks.step(sequences.range_of(*args, **kwargs))
        if function is reversed and type(args[0]) is Range:
            return args[0].reversed()
        if function is len and type(args[0]) is Table:
            return args[0].shape[0]
        count = len(args) if function is zip else 1
        result = function(*map(self.items, args[:count]), *args[count:], **kwargs)
        return result if function is len else tuple(result)
