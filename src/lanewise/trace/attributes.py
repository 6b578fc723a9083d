"""Python's rules for attributes, so that properties are traced and reads are guarded."""

from __future__ import annotations

from types import FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from lanewise.runtime.entries.interpreter import MISSING, Opcode
from lanewise.trace.escape import escape
from lanewise.trace.packages import is_trusted
from lanewise.trace.proxy import Method, is_proxy
from lanewise.trace.state import Trace
from lanewise.trace.tape import Held, constant
from lanewise.trace.values import class_attribute, is_immutable, is_mutable_class, python_method
from lanewise.trace.varying import Varying


def read(trace: Trace, owner: Any, name: str) -> Any:
    """`getattr(owner, name)`."""
    kind = type(owner)
    if kind is ModuleType and (
        name in vars(owner) or trace.assignments.find(constant(vars(owner)), name)
    ):
        return _global(trace, owner, name)
    if is_proxy(owner := trace.sources.adopt(owner)):
        return owner.kind if name == "__class__" else owner.read(trace, name)
    if kind is Varying:
        return _of_number(trace, owner, name)
    if issubclass(kind, type | ModuleType):
        return _found(owner, name, _of_class(trace, owner, name))
    if is_immutable(owner):
        value = getattr(owner, name)
        return value if callable(value) else trace.sources.note(constant(value))
    if kind is super:
        found = class_attribute(owner.__self_class__, name, MISSING, after=owner.__thisclass__)
        if found is MISSING or isinstance(owner.__self__, type):
            return getattr(owner, name)
        return _bound(trace, found, owner.__self__, name, lambda: getattr(owner, name))
    try:
        if custom := python_method(owner, "__getattribute__"):
            return trace.call(custom, owner, name)
        return read_plainly(trace, owner, name)
    except AttributeError:
        if owner_has := python_method(owner, "__getattr__"):
            fallback = owner_has
        else:
            raise
    return trace.call(fallback, owner, name)


def read_plainly(trace: Trace, owner: Any, name: str) -> Any:
    """`object.__getattribute__(owner, name)`."""
    kind, sources = type(owner), trace.sources
    held, found = sources.held(owner), class_attribute(type(owner), name, MISSING)
    is_data = hasattr(type(found), "__set__") or hasattr(type(found), "__delete__")
    namespace = (
        None if is_data or not kind.__dictoffset__ else object.__getattribute__(owner, "__dict__")
    )
    if namespace is not None:
        if held and name in namespace and not python_method(owner, "__getattribute__"):
            return sources.attribute(held, name)
        value = (
            sources.dict_item(_namespace(trace, held), name)
            if held
            else namespace.get(name, MISSING)
        )
        if value is not MISSING:
            return value
    if is_mutable_class(kind) and not (type(found) is FunctionType and is_trusted(kind.__module__)):
        # What the class gives for the name must stay as it is, whatever that is.
        step = trace.tape.read(Opcode.ATTRIBUTE, kind, name)
        seen = getattr(kind, name, MISSING) if type(found) is not classmethod else None
        if (
            seen is not None
            and (found is MISSING or hasattr(type(found), "__get__"))
            and seen is getattr(kind, name, MISSING)
        ):
            trace.tape.guard(Opcode.IS, Held(step, seen), seen)
    if found is MISSING:
        if class_attribute(kind, "__getattribute__") is not vars(object)[
            "__getattribute__"
        ] and not python_method(owner, "__getattribute__"):
            return _found(
                owner,
                name,
                sources.attribute(held, name) if held else getattr(owner, name, MISSING),
            )
        return _found(owner, name, MISSING)

    def natively() -> Any:
        if held and is_data:
            return _found(owner, name, sources.attribute(held, name))
        return found.__get__(owner, kind)

    return _bound(trace, found, owner, name, natively)


def _namespace(trace: Trace, held: Held) -> Held:
    """An object's `__dict__`."""
    value = object.__getattribute__(held.value, "__dict__")
    if python_method(held.value, "__getattribute__"):
        step = trace.tape.read(Opcode.CALL, object.__getattribute__, held.ref, "__dict__")
    else:
        step = trace.tape.read(Opcode.ATTRIBUTE, held.ref, "__dict__")
    return Held(step, value, held.path)


def _bound(trace: Trace, found: Any, owner: Any, name: str, natively: Any) -> Any:
    """What the class's attribute `found` gives for an instance."""
    kind = type(found)
    if kind is FunctionType:
        return MethodType(found, owner)
    if issubclass(kind, property) and not python_method(found, "__get__") and found.fget:
        return trace.call(found.fget, owner)
    if kind is classmethod:
        return MethodType(found.__func__, type(owner))
    if kind is staticmethod:
        return found.__func__
    if getter := python_method(found, "__get__"):
        return trace.call(getter, trace.sources.note(constant(found)), owner, type(owner))
    if hasattr(kind, "__get__"):
        return natively()
    return trace.sources.attribute(constant(type(owner)), name)


def _global(trace: Trace, module: ModuleType, name: str) -> Any:
    return trace.sources.dict_item(constant(vars(module)), name)


def _of_class(trace: Trace, owner: Any, name: str) -> Any:
    if isinstance(owner, type):
        found = class_attribute(owner, name)
        if not is_mutable_class(owner) or name in (
            "__name__",
            "__qualname__",
            "__module__",
            "__mro__",
        ):
            return getattr(owner, name, MISSING)
        if type(found) is classmethod:
            return MethodType(found.__func__, owner)
    return trace.sources.attribute(constant(owner), name)


def _of_number(trace: Trace, number: Varying, name: str) -> Any:
    value = getattr(number.held.value, name)
    if name in ("__class__", "dtype", "ndim", "shape", "size", "itemsize"):
        return value
    return (
        MethodType(Method(name), number)
        if callable(value)
        else trace.effects.call(getattr, (number, name), {})
    )


def _found(owner: Any, name: str, value: Any) -> Any:
    if value is MISSING:
        what = f"{type(owner).__name__!r} object"
        if isinstance(owner, type | ModuleType):
            what = (
                f"{'module' if isinstance(owner, ModuleType) else 'type object'} {owner.__name__!r}"
            )
        raise AttributeError(f"{what} has no attribute {name!r}", name=name, obj=owner)
    return value


def write(trace: Trace, owner: Any, name: str, value: Any) -> None:
    """`setattr(owner, name, value)`."""
    if is_proxy(owner := trace.sources.adopt(owner)):
        if not (owner.kind.__dictoffset__ or hasattr(owner.kind, name)):
            raise AttributeError(f"{owner.kind.__name__!r} object has no attribute {name!r}")
        owner.dialect.apply(trace, setattr, (owner, name, value), {})
    elif custom := python_method(owner, "__setattr__"):
        trace.call(custom, owner, name, value)
    else:
        write_plainly(trace, owner, name, value, setattr)


def write_plainly(
    trace: Trace, owner: Any, name: str, value: Any, store: Any = object.__setattr__
) -> None:
    found = class_attribute(type(owner), name)
    if setter := python_method(found, "__set__"):
        trace.call(setter, trace.sources.note(constant(found)), owner, value)
    elif isinstance(found, property) and found.fset:
        trace.call(found.fset, owner, value)
    elif type(owner) is ModuleType and found is None:
        trace.assignments.add(dict.__setitem__, constant(vars(owner)), name, value=value)
    elif (held := trace.sources.held(owner)) and _only_stores(type(owner), found, store):
        trace.assignments.add(store, held, name, value=value)
    else:
        store(owner, name, *stored_in(trace, owner, value))


def _only_stores(kind: type, found: Any, store: Any) -> bool:
    """Whether setting an attribute, of which the class has `found`, can do nothing else."""
    if hasattr(type(found), "__set__"):
        has_room = type(found) is MemberDescriptorType and is_mutable_class(found.__objclass__)
    else:
        has_room = bool(kind.__dictoffset__)
    setter = class_attribute(kind, "__setattr__") if store is setattr else store
    is_plain = setter in (object.__setattr__, SimpleNamespace.__setattr__)
    return has_room and is_plain and not issubclass(kind, dict | list)


def delete(trace: Trace, owner: Any, name: str) -> None:
    if custom := python_method(owner, "__delattr__"):
        trace.call(custom, owner, name)
    else:
        stored_in(trace, owner)
        delattr(owner, name)


def stored_in(trace: Trace, owner: Any, *values: Any) -> tuple[Any, ...]:
    """`values` as they may be stored in `owner`. A change that outlives the call ends reuse."""
    is_outside = trace.sources.held(owner) or isinstance(owner, type | ModuleType)
    if not is_outside:
        return values
    trace.tape.discard(f"it changes a {type(owner).__name__} that outlives the call")
    trace.assignments.flush()
    escaped: tuple[Any, ...] = escape(trace, values)
    return escaped


def read_global(
    trace: Trace, namespace: dict[str, Any], builtin_names: dict[str, Any], name: str
) -> Any:
    module = str(namespace.get("__name__"))
    for each in (namespace, builtin_names):
        if (value := trace.sources.namespace_item(each, name, module)) is not MISSING:
            return value
    raise NameError(f"name {name!r} is not defined", name=name)
