"""What a function reads besides its arguments, so that its trace never goes stale.

A function that reads only immutable values and pure functions is *pure*: its trace holds while
those bindings do. Any other function is traced again on each call.
"""

from __future__ import annotations

import builtins
import dis
import inspect
from collections import defaultdict
from functools import lru_cache, partial
from types import CodeType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any, NamedTuple

from lanewise.trace.errors import LIBRARIES
from lanewise.trace.purity import is_immutable, is_plain_tuple, is_pure_function

_EFFECTS = {
    *("STORE_GLOBAL", "DELETE_GLOBAL", "STORE_ATTR", "DELETE_ATTR"),
    *("IMPORT_NAME", "LOAD_BUILD_CLASS"),
}
UNBOUND = object()


class Guard(NamedTuple):
    """An attribute, or a dict's item, and the object that it must still be."""

    owner: Any
    name: str
    expected: Any


def _read(owner: Any, name: str) -> Any:
    return owner.get(name, UNBOUND) if isinstance(owner, dict) else getattr(owner, name, UNBOUND)


class _Size(NamedTuple):
    namespace: dict[str, Any]

    @property
    def now(self) -> int:
        return len(self.namespace)


class _Uses(NamedTuple):
    """What a piece of code does with names, the code nested in it included."""

    chains: list[list[str]]
    """Each global or closure variable with the attributes after it, as in `np.linalg.norm`."""
    attributes: set[str]
    small_ints: set[int]
    has_effects: bool


@lru_cache(maxsize=1024)
def _uses(code: CodeType, outer: frozenset[str]) -> _Uses:
    """`outer` are the closure variables that belong to no code being read. They get a "^"."""
    chains: list[list[str]] = []
    attributes, small_ints, has_effects, in_chain = set(), set(), False, False
    for instruction in dis.get_instructions(code):
        kind, name = instruction.opname, instruction.argval
        if kind in ("LOAD_ATTR", "LOAD_METHOD"):
            attributes.add(name)
            if in_chain:
                chains[-1].append(name)
        elif kind != "EXTENDED_ARG":
            is_outer = kind.endswith("_DEREF") and name in outer
            in_chain = kind == "LOAD_GLOBAL" or (is_outer and kind == "LOAD_DEREF")
            if in_chain:
                chains.append([f"^{name}" if is_outer else name])
            elif kind == "LOAD_SMALL_INT":
                small_ints.add(name)
            else:
                has_effects |= is_outer or kind in _EFFECTS
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            nested = _uses(constant, outer.intersection(constant.co_freevars))
            chains += nested.chains
            attributes |= nested.attributes
            small_ints |= nested.small_ints
            has_effects |= nested.has_effects
    return _Uses(chains, attributes, small_ints, has_effects)


class Dependencies:
    """The bindings that `function` reads, with those of the functions that it calls."""

    def __init__(self, function: Any) -> None:
        self.is_pure = True
        self.guards: list[Guard] = []
        self.literals: dict[int, Any] = {}  # The numbers written in the code, by `id`.
        # By the class of its values, a cache that holds just as long as these bindings do.
        self.memo: dict[type, dict[Any, Any]] = defaultdict(dict)
        self._watched: dict[tuple[int, str], Any] = {}
        self._attributes: set[str] = set()
        self._functions: list[Any] = []

        seen: set[int] = set()
        pending = [function]
        while pending:
            value = pending.pop()
            if id(value) not in seen:
                seen.add(id(value))
                pending += self._visit(value)
            if not pending:
                pending = [each for each in self._function_attributes() if id(each) not in seen]

    def hold(self) -> bool:
        try:
            for owner, name, expected in self.guards:
                if _read(owner, name) is not expected:
                    return False
        except ValueError:  # A closure variable was deleted.
            return False
        return True

    def _visit(self, value: Any) -> list[Any]:
        """What can be reached through `value`."""
        if is_pure_function(value):
            return []
        if is_plain_tuple(type(value)):
            return list(value)
        if isinstance(value, partial):
            return [value.func, *value.args, *self._watch_items(value.keywords)]
        if hasattr(type(value), "traced_function"):
            self._functions.append(value)
            return [value.traced_function]
        if isinstance(value, FunctionType) and not _is_a_librarys(value):
            self._functions.append(value)
            return self._visit_function(value)
        self.is_pure &= is_immutable(value)
        return []

    def _visit_function(self, function: FunctionType) -> list[Any]:
        code = self._watch(function, "__code__")
        uses = _uses(code, frozenset(code.co_freevars))
        self.is_pure &= not uses.has_effects
        self._attributes |= uses.attributes
        self._note_literals((code, *uses.small_ints))

        reached = []
        if function.__defaults__:
            reached.append(self._watch(function, "__defaults__"))
        if function.__kwdefaults__:
            reached += self._watch_items(self._watch(function, "__kwdefaults__"))
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        for name, *attributes in uses.chains:
            if name.startswith("^"):
                value = self._watch(cells[name[1:]], "cell_contents")
            elif (value := self._watch(function.__globals__, name)) is UNBOUND:
                value = getattr(builtins, name, UNBOUND)
            while attributes and is_stored(value, attributes[0]):
                value = self._watch(value, attributes.pop(0))
            reached.append(value)
        return reached

    def _note_literals(self, constants: tuple[Any, ...]) -> None:
        for constant in constants:
            if isinstance(constant, CodeType):
                self._note_literals(constant.co_consts)
            elif isinstance(constant, tuple):
                self._note_literals(constant)
            elif isinstance(constant, int | float):
                self.literals[id(constant)] = constant

    def _function_attributes(self) -> list[Any]:
        """State that is kept on a function, as in `helper.scale`, under whatever name."""
        return [
            self._watch(function, name)
            for function in self._functions
            for name in self._attributes.intersection(vars(function))
        ]

    def _watch_items(self, namespace: dict[str, Any]) -> list[Any]:
        self.guards.append(Guard(_Size(namespace), "now", len(namespace)))  # Small ints are shared.
        return [self._watch(namespace, name) for name in namespace]

    def _watch(self, owner: Any, name: str) -> Any:
        """An attribute, or a dict's item, which is guarded from now on."""
        if (id(owner), name) not in self._watched:
            try:
                value = self._watched[id(owner), name] = _read(owner, name)
            except ValueError:  # A closure variable that is not set yet.
                return UNBOUND
            # A module's dict is quicker to read than its attribute.
            is_global = type(owner) is ModuleType and name in vars(owner)
            self.guards.append(Guard(vars(owner) if is_global else owner, name, value))
        return self._watched[id(owner), name]


def is_stored(owner: Any, name: str) -> bool:
    """Whether reading the attribute runs no code, as it would for a property or a method."""
    if isinstance(owner, ModuleType):
        return True
    found = inspect.getattr_static(owner, name, UNBOUND)
    is_computed = hasattr(type(found), "__get__") and type(found) is not MemberDescriptorType
    return not (found is UNBOUND or is_computed or isinstance(owner, dict))


def _is_a_librarys(function: FunctionType) -> bool:
    """Such code is not worth reading: it is long, and sooner or later reads a setting."""
    return str(function.__globals__.get("__name__")).partition(".")[0] in LIBRARIES
