"""The built-in functions that a trace must answer itself, or whose arguments it must prepare."""

from __future__ import annotations

import builtins
import collections
import copy
import functools
import importlib
import itertools
import math
import operator
import sys
import traceback
import types
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lanewise.trace import attributes, containers, operators
from lanewise.trace.arrays import call_on_arrays
from lanewise.trace.errors import package_of
from lanewise.trace.proxy import is_proxy, traced
from lanewise.trace.stand_in import StandIn
from lanewise.trace.state import NATIVE, Trace, untraced
from lanewise.trace.values import is_immutable, python_method
from lanewise.trace.varying import Varying, pinned

_LONGEST_UNROLLED = 32

INTRINSICS: dict[int, Callable[..., Any]] = {}
"""By the `id` of a long-lived function: `handler(trace, *args, **kwargs)`."""

NATIVE |= {id(each) for each in (super, locals, slice, object, property, staticmethod, classmethod)}
NATIVE |= {id(each) for each in (types.SimpleNamespace, types.MethodType, partial, issubclass)}
NATIVE |= {id(each) for each in (operator.itemgetter, operator.attrgetter, operator.methodcaller)}
NATIVE |= {id(each) for each in (itertools.repeat, itertools.count, sys.exc_info, sys._getframe)}


def _handles(*functions: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(handler: Callable[..., Any]) -> Callable[..., Any]:
        INTRINSICS.update(dict.fromkeys(map(id, functions), handler))
        return handler

    return register


def _handles_each(handler: Callable[..., Any], *functions: Any) -> None:
    """The handler takes the function itself after the trace."""
    for function in functions:
        _handles(function)(lambda trace, *a, _f=function, **k: handler(trace, _f, *a, **k))


def class_of(trace: Trace, value: Any) -> type:
    return (
        value.kind
        if is_proxy(value)
        else value.__class__
        if type(value) is Varying
        else type(value)
    )


@_handles(type)
def _type(trace: Trace, *args: Any, **kwargs: Any) -> Any:
    return (
        class_of(trace, args[0])
        if len(args) == 1
        else trace.effects.escaping_call(type, args, kwargs)
    )


@_handles(isinstance)
def _isinstance(trace: Trace, value: Any, classes: Any) -> bool:
    if not is_proxy(value):
        return isinstance(value.held.value if type(value) is Varying else value, classes)
    if type(classes) is tuple:
        return any(_isinstance(trace, value, each) for each in classes)
    return bool(value.is_instance(trace, classes))


@_handles(callable)
def _callable(trace: Trace, value: Any) -> bool:
    return any("__call__" in vars(base) for base in class_of(trace, value).__mro__)


@_handles(getattr)
def _getattr(trace: Trace, owner: Any, name: str, *default: Any) -> Any:
    try:
        return attributes.read(trace, owner, name)
    except AttributeError:
        if default:
            return default[0]
        raise


@_handles(hasattr)
def _hasattr(trace: Trace, owner: Any, name: str) -> bool:
    if is_proxy(owner) and hasattr(owner.kind, name):
        return True
    return _getattr(trace, owner, name, _hasattr) is not _hasattr


@_handles(vars)
def _vars(trace: Trace, *owner: Any) -> Any:
    if not owner:
        return _callers_frame().f_locals
    if isinstance(owner[0], types.ModuleType):
        return trace.sources.register(vars(owner[0])).value
    return attributes.read(trace, owner[0], "__dict__")


@_handles(globals)
def _globals(trace: Trace) -> Any:
    return trace.sources.register(_callers_frame().f_globals).value


@_handles(id)
def _id(trace: Trace, value: Any) -> Any:
    """Only a number from a source is sure to mean the same in a later call."""
    if held := trace.sources.origin(value):
        return trace.sources.note(trace.tape.ask(id, held))
    return id(value)


@_handles(eval, exec)
def _evaluate(trace: Trace, *args: Any) -> Any:
    raise trace.refusal(
        "a kernel cannot call `eval` or `exec`", "Make a function outside, and call that."
    )


def _callers_frame(level: int = 1) -> types.FrameType:
    frames = [f for f, _ in traceback.walk_stack(sys._getframe()) if package_of(f) != "lanewise"]
    return frames[min(max(level, 1), len(frames)) - 1]


@_handles(warnings.warn)
def _warn(trace: Trace, message: Any, category: Any = None, stacklevel: int = 1, **_: Any) -> None:
    """From the line that it would point to, in later runs too."""
    frame = _callers_frame(pinned(stacklevel))
    if isinstance(message, Warning):
        message, category = str(message), type(message)
    place = frame.f_code.co_filename, frame.f_lineno, str(frame.f_globals.get("__name__"))
    trace.effects.call(_warn_at, (message, category or UserWarning, *place), {}, is_logged=True)


def _warn_at(message: Any, category: Any, path: str, line: int, module: str) -> None:
    namespace = getattr(sys.modules.get(module), "__dict__", {})
    registry = namespace.setdefault("__warningregistry__", {})
    warnings.warn_explicit(message, category, path, line, module, registry)


def _importing(trace: Trace, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return untraced(function, *args, **kwargs)


def _copying(trace: Trace, function: Any, value: Any, *memo: Any) -> Any:
    if is_proxy(value := trace.sources.adopt(value)):
        return call_on_arrays(trace, function, (value,), {})
    if type(value) is Varying or is_immutable(value):
        return value
    if type(value) in (list, dict, set) and function is copy.copy:
        return trace.sources.contents(value).copy()
    return trace.step_into(function, (value, *memo), {})


def _converting(trace: Trace, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not args or kwargs:
        return trace.effects.call(function, args, kwargs)
    if (
        function is str
        and not python_method(args[0], "__str__")
        and python_method(args[0], "__repr__")
    ):
        function = repr
    if (
        function is format
        and args[1:] in ((), ("",))
        and not python_method(args[0], "__format__")
        and not is_immutable(args[0])
        and type(args[0]) is not Varying
    ):
        return _converting(trace, str, args[0])
    name = {math.trunc: "trunc", math.floor: "floor", math.ceil: "ceil"}.get(
        function, function.__name__
    )
    return operators.unary(trace, function, f"__{name}__", *args)


def _iterating(trace: Trace, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """It only passes the items on."""

    def prepared(value: Any) -> Any:
        if callable(value) and not (is_proxy(value) or hasattr(type(value), "__iter__")):
            return partial(trace.call, value)
        is_iterable = any(
            hasattr(class_of(trace, value), name) for name in ("__iter__", "__getitem__")
        )
        is_number = issubclass(class_of(trace, value), np.generic)
        return containers.iterable(trace, value) if is_iterable and not is_number else value

    if function in (list, tuple) and len(args) == 1 and _is_long_vector(args[0]):
        return call_on_arrays(trace, function, args, {})
    kept = 2 if function in (functools.reduce, itertools.accumulate) else len(args)
    return function(*map(prepared, args[:kept]), *args[kept:], **kwargs)


def _is_long_vector(value: Any) -> bool:
    return (
        type(value) is StandIn and len(value.lengths) == 1 and value.lengths[0] > _LONGEST_UNROLLED
    )


@_handles(reversed)
def _reversed(trace: Trace, value: Any) -> Any:
    if own := python_method(value, "__reversed__"):
        return trace.call(own, value)
    return reversed(list(containers.iterable(trace, value)))


def _mapping(trace: Trace, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if function is collections.defaultdict and args:
        return function(
            args[0] and partial(trace.call, args[0]), _mapping(trace, dict, *args[1:], **kwargs)
        )
    given = [
        containers.mapping(trace, x)
        if hasattr(class_of(trace, x), "keys")
        else [list(containers.iterable(trace, pair)) for pair in containers.iterable(trace, x)]
        for x in args
    ]
    return function(*given, **kwargs)


def _folding(trace: Trace, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """It compares, hashes or adds the items."""
    if not args:
        return function(**kwargs)
    if len(args) > 1 and function in (min, max):
        args = (args,)
    first, *rest = args
    if _is_long_vector(first) or (is_proxy(first) and type(first) is not StandIn):
        return call_on_arrays(trace, function, args, kwargs)
    items = containers.iterable(trace, first)
    if function in (any, all):
        return function(containers.truth(trace, item) for item in items)
    items = list(items)
    if (
        kwargs.get("key") is None
        and Varying in map(type, items)
        and all(type(x) is Varying or is_immutable(x) for x in items)
    ):
        return trace.effects.call(function, (items, *rest), kwargs)  # One step, and no branch.
    if function in (sum, math.prod) and not all(map(is_immutable, (*items, *rest))):
        start = rest[0] if rest else kwargs.get("start", int(function is math.prod))
        return functools.reduce(
            partial(operators.binary, trace, operator.add if function is sum else operator.mul),
            items,
            start,
        )
    if kwargs.get("key") is None:
        for item in items:
            containers.comparable(trace, item)
    return function(items, *rest, **containers.with_traced_key(trace, kwargs))


@_handles(types.MappingProxyType)
def _read_only(trace: Trace, mapping: Any) -> Any:
    if trace.sources.held(mapping):
        return trace.effects.escaping_call(types.MappingProxyType, (mapping,), {})
    return types.MappingProxyType(mapping)


@_handles(vars(collections)["_count_elements"])
def _count(trace: Trace, counter: Any, items: Any) -> None:
    for item in containers.iterable(trace, items):
        count = trace.call(trace.call(getattr, counter, "get"), item, 0)
        trace.call(operator.setitem, counter, item, count + 1)


_handles(operator.call, traced)(
    lambda trace, function, /, *args, **kwargs: trace.call(function, *args, **kwargs)
)
_handles(setattr)(attributes.write)
_handles(delattr)(attributes.delete)
_handles(object.__setattr__)(attributes.write_plainly)
_handles(object.__getattribute__)(attributes.read_plainly)
_handles(len)(containers.length)
_handles(next)(containers.next_item)
_handles(bool, operator.truth)(lambda trace, value=False: containers.truth(trace, value))
_handles(operator.not_)(lambda trace, value: not containers.truth(trace, value))
_handles(operator.is_)(operators.is_)
_handles(operator.is_not)(lambda trace, a, b: not operators.is_(trace, a, b))
_handles(operator.contains)(operators.contains)
_handles(pow)(
    lambda trace, a, b, *m: (
        trace.effects.call(pow, (a, b, *m), {})
        if m
        else operators.binary(trace, operator.pow, a, b)
    )
)
_handles_each(operators.binary, *operators.BINARY)
_handles_each(operators.subscript, operator.getitem, operator.setitem, operator.delitem)
_handles_each(_importing, builtins.__import__, importlib.import_module)
_handles_each(_copying, copy.copy, copy.deepcopy)
_handles_each(_converting, int, float, complex, str, repr, format, hash, abs, round)
_handles_each(
    _converting, operator.neg, operator.pos, operator.abs, operator.invert, operator.index
)
_handles_each(_converting, math.trunc, math.floor, math.ceil)
_handles_each(_iterating, list, tuple, iter, zip, enumerate, map, filter, collections.deque)
_handles_each(_iterating, functools.reduce, np.ndindex, itertools.accumulate, itertools.chain)
_handles_each(
    _iterating, itertools.combinations, itertools.cycle, itertools.islice, itertools.pairwise
)
_handles_each(_iterating, itertools.permutations, itertools.product, itertools.zip_longest)
_handles_each(_mapping, dict, collections.OrderedDict, collections.defaultdict)
_handles_each(_folding, sum, min, max, any, all, sorted, set, frozenset, math.prod, math.fsum)
