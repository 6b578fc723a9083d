"""What a call in a traced body becomes.

A Python function is replaced by its twin, so that its own calls and reads are traced in turn. A
library's function is spelled in terms or left to the library. Other compiled code is an effect.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable
from functools import partial
from types import (
    BuiltinFunctionType,
    ClassMethodDescriptorType,
    FunctionType,
    GeneratorType,
    MethodDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np

from lanewise.trace import attributes, containers
from lanewise.trace.arrays import call_on_arrays
from lanewise.trace.intrinsics import INTRINSICS
from lanewise.trace.modes import SWITCHES
from lanewise.trace.packages import is_librarys, is_stateful, is_within, module_of
from lanewise.trace.proxy import Attribute, Method, is_proxy, method
from lanewise.trace.sources import CONTAINERS
from lanewise.trace.state import NATIVE, Arguments, Keywords, Trace, Traceable
from lanewise.trace.values import class_attribute, is_immutable, is_mutable_class, python_method
from lanewise.trace.varying import Varying, pinned

Thunk = Callable[[], Any]

_PURE_MODULES = ("math", "cmath", "_operator", "_struct", "_bisect", "unicodedata")
_PURE_BUILTINS = {"ascii", "bin", "bytes", "chr", "hex", "oct", "ord", "range"}
_UNBOUND = (MethodDescriptorType, WrapperDescriptorType, ClassMethodDescriptorType)
_GETTERS = (operator.itemgetter, operator.attrgetter, operator.methodcaller)
_CACHED = type(functools.cache(len))


def resolve(trace: Trace, function: Any, args: Arguments, kwargs: Keywords) -> Thunk:
    """The body itself calls what this gives, so that `super()` and tracebacks see its frame."""
    kind = type(function)
    if handler := INTRINSICS.get(id(function)):
        return partial(handler, trace, *args, **kwargs)
    if id(function) in NATIVE:
        return partial(function, *args, **kwargs)
    is_switch = kind is MethodType and type(function.__self__) in SWITCHES
    if is_switch and function.__name__ in ("__enter__", "__exit__"):
        return partial(function, *args)
    if kind is MethodType:
        owner, own = (
            attributes.read(trace, function, name)
            if trace.sources.held(function)
            else getattr(function, name)
            for name in ("__self__", "__func__")
        )
        return resolve(trace, own, (owner, *args), kwargs)
    if kind in (FunctionType, type) and (mode := SWITCHES.get(function)):
        trace.modes.watch(mode)
        if kwargs.get("record"):
            trace.tape.discard("it records warnings")
        return partial(
            function,
            *map(pinned, args),
            **{key: pinned(value) for key, value in trace.sources.contents(kwargs).items()},
        )
    if kind is FunctionType and not _is_array_function(function):
        return partial(trace.twin(function, len(args)), *args, **kwargs)  # type: ignore[attr-defined]
    if isinstance(function, Traceable):
        return partial(function.inline, trace, args, kwargs)
    if kind in (Method, Attribute) or is_proxy(function):
        return partial(_call_on_stand_in, trace, function, args, kwargs)
    if issubclass(kind, partial) and not python_method(function, "__call__"):
        own, first, named = (
            attributes.read(trace, function, name) for name in ("func", "args", "keywords")
        )
        return resolve(trace, own, (*first, *args), {**trace.sources.contents(named), **kwargs})
    if isinstance(function, type):
        return partial(_construct, trace, function, args, kwargs)
    if kind is not FunctionType and python_method(function, "__call__"):
        return resolve(trace, attributes.read_plainly(trace, function, "__call__"), args, kwargs)
    return partial(_call_compiled, trace, function, args, kwargs)


def _is_array_function(function: Any) -> bool:
    module = module_of(function)
    if module == "numpy._core._ufunc_config" and not is_librarys(function):
        return False
    is_private = type(function) is FunctionType and function.__name__.startswith(("_", "<"))
    if is_private and is_within(module, ("numpy",)):
        return False  # A helper of a function that is traced through.
    return is_librarys(function) or is_within(module, ("torch", "scipy.special"))


def _call_on_stand_in(trace: Trace, function: Any, args: Arguments, kwargs: Keywords) -> Any:
    if is_proxy(function):
        function, args = operator.call, (function, *args)
    if type(args[0]) is Varying and not isinstance(args[0], np.generic):
        return trace.effects.call(function, args, kwargs)
    return call_on_arrays(trace, function, args, kwargs)


def _call_compiled(trace: Trace, function: Any, args: Arguments, kwargs: Keywords) -> Any:
    kind, effects = type(function), trace.effects
    owner = (
        getattr(function, "__self__", None)
        if kind in (BuiltinFunctionType, MethodWrapperType)
        else None
    )
    if kind in _UNBOUND and args:
        return _call_method(trace, function, args[0], args[1:], kwargs)
    if (
        owner is not None
        and not isinstance(owner, ModuleType | np.ufunc)
        and not _is_array_function(function)
    ):
        if isinstance(owner, type):
            return _call_class_method(trace, function, owner, args, kwargs)
        if trace.sources.held(function):
            owner = attributes.read(trace, function, "__self__")
        own = next(
            (
                found
                for base in type(function.__self__).__mro__
                if type(found := vars(base).get(function.__name__)) in _UNBOUND
            ),
            None,
        )
        if own:
            return _call_method(trace, own, owner, args, kwargs)
    if kind in _GETTERS and len(args) == 1:
        return _call_getter(trace, function, args[0])
    module = module_of(function)
    if kind is np.ufunc or type(owner) is np.ufunc or _is_array_function(function):
        is_logged = is_stateful(owner if type(owner) is np.ufunc else function) or any(
            type(x) is str and x.lower() in ("now", "today") for x in args
        )
        if not is_logged:
            return call_on_arrays(trace, function, args, kwargs)
    elif kind is _CACHED:
        return effects.memoised_call(function, args, kwargs)
    elif module in _PURE_MODULES or (
        module == "builtins" and getattr(function, "__name__", "") in _PURE_BUILTINS
    ):
        return (
            call_on_arrays(trace, function, args, kwargs)
            if any(map(is_proxy, args))
            else effects.call(function, args, kwargs)
        )
    if not callable(function) or kind is Varying:
        raise TypeError(f"{function.__class__.__name__!r} object is not callable")
    return effects.call(function, args, kwargs, is_logged=True)


def _call_method(trace: Trace, function: Any, owner: Any, args: Arguments, kwargs: Keywords) -> Any:
    """`function` is a compiled class's method, unbound."""
    name = function.__name__
    if handler := INTRINSICS.get(id(function)):
        return handler(trace, owner, *args, **kwargs)
    if is_proxy(owner := trace.sources.adopt(owner)):
        is_its_own = getattr(owner.kind, name, None) is function
        return call_on_arrays(
            trace, method(name) if is_its_own else function, (owner, *args), kwargs
        )
    if issubclass(function.__objclass__, (tuple, frozenset, *CONTAINERS)):
        return containers.call_method(trace, function, owner, args, kwargs)
    if isinstance(owner, np.generic):
        return call_on_arrays(trace, method(name), (owner, *args), kwargs)
    if is_immutable(owner) or type(owner) is Varying:
        if name == "join" and args:
            args = (list(containers.iterable(trace, args[0])),)
        return trace.effects.call(function, (owner, *args), kwargs)
    is_inert = function.__objclass__ is object and name in ("__init__", "__init_subclass__")
    if is_inert or not trace.sources.held(owner):
        return function(owner, *args, **kwargs)  # A generator, a dict's view, an exception.
    if function.__objclass__ in (object, GeneratorType) or (
        hasattr(owner, "__next__") and not hasattr(owner, "write")
    ):
        return trace.effects.escaping_call(function, (owner, *args), kwargs)
    return trace.effects.call(function, (owner, *args), kwargs, is_logged=True)


def _call_class_method(
    trace: Trace, function: Any, owner: type, args: Arguments, kwargs: Keywords
) -> Any:
    if owner in (object, tuple, dict, list, set, itertools.chain) or issubclass(
        owner, BaseException
    ):
        if owner is itertools.chain:
            return function(
                containers.iterable(trace, x) for x in containers.iterable(trace, args[0])
            )
        is_tuple = (
            owner is tuple and function.__name__ == "__new__"
        ) or function.__name__ == "fromkeys"
        position = int(function.__name__ == "__new__")
        if is_tuple and len(args) > position:
            args = (
                *args[:position],
                containers.iterable(trace, args[position]),
                *args[position + 1 :],
            )
        return function(*args, **kwargs)
    return trace.effects.call(
        function, args, kwargs, is_logged=owner not in (int, float, str, np.ndarray)
    )


def _call_getter(trace: Trace, getter: Any, value: Any) -> Any:
    if held := trace.sources.held(getter):
        trace.tape.guard_value(trace.tape.ask(repr, held))
    make, names = getter.__reduce__()
    if type(getter) is operator.methodcaller:
        whole = partial(make, *names)  # `make` is a partial itself if there are keywords.
        bound = attributes.read(trace, value, whole.args[0])
        return trace.call(bound, *whole.args[1:], **whole.keywords)
    if type(getter) is operator.itemgetter:
        found = [trace.call(operator.getitem, value, key) for key in names]
    else:
        found = [
            functools.reduce(partial(attributes.read, trace), name.split("."), value)
            for name in names
        ]
    return found[0] if len(found) == 1 else tuple(found)


def _construct(trace: Trace, kind: type, args: Arguments, kwargs: Keywords) -> Any:
    if custom := python_method(kind, "__call__"):
        return trace.call(custom, kind, *args, **kwargs)
    return construct_plainly(trace, kind, *args, **kwargs)


def construct_plainly(trace: Trace, kind: type, /, *args: Any, **kwargs: Any) -> Any:
    """`type.__call__(kind, ...)`."""
    is_error = issubclass(kind, BaseException)
    if is_error:
        args = trace.effects.for_message(args)
    elif is_librarys(kind) or not _is_written_in_python(kind):
        return _call_compiled(trace, kind, args, kwargs)
    new = attributes.read(trace, kind, "__new__")
    made = object.__new__(kind) if new is object.__new__ else trace.call(new, kind, *args, **kwargs)
    if issubclass(made.kind if is_proxy(made) else type(made), kind):
        initialise = attributes.read(trace, kind, "__init__")
        if initialise is not object.__init__:
            trace.call(initialise, made, *args, **kwargs)
        elif (args or kwargs) and new is object.__new__:
            raise TypeError(f"{kind.__name__}() takes no arguments")
    return made


def _is_written_in_python(kind: type) -> bool:
    """Whether making an instance runs no compiled code but that of Python's own containers."""
    new = class_attribute(kind, "__new__")
    is_plain = getattr(new, "__self__", None) in (object, tuple, dict, list, set)
    return type(new) is staticmethod or (is_plain and is_mutable_class(kind))


INTRINSICS[id(type.__dict__["__call__"])] = construct_plainly
