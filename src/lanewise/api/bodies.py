"""What a kernel runs when it is traced: a user's function, or one of the library's."""

from __future__ import annotations

from typing import Any

import numpy as np

from lanewise.api.foreign import adopted
from lanewise.graph.expr import Expr
from lanewise.ops.definition import Op, same_kind
from lanewise.trace import attributes
from lanewise.trace.arrays import call_on_arrays, library_of
from lanewise.trace.proxy import is_proxy
from lanewise.trace.spellings import dtype_keyword, ufunc_keywords, write_results
from lanewise.trace.stand_in import StandIn, new_array, order_of
from lanewise.trace.state import Arguments, Keywords, Trace
from lanewise.trace.tape import constant
from lanewise.trace.tracer import Body
from lanewise.trace.tree import leaves, map_leaves
from lanewise.trace.values import is_number
from lanewise.trace.varying import Varying

UFUNC_KEYWORDS = frozenset({"out", "where", "dtype"})


class OfFunction(Body):
    """A user's function, with a ufunc's keywords."""

    def __init__(self, function: Any, name: str, is_strict: bool = False) -> None:
        self.function, self.name, self.is_strict = function, name, is_strict

    def field(self, trace: Trace, name: str) -> Any:
        """An attribute. It never changes, but a later call may bring another kernel."""
        held = trace.sources.held(self)
        if held and held.is_constant:
            return trace.sources.note(constant(getattr(self, name)))
        return attributes.read(trace, self, name) if held else getattr(self, name)

    def start(self, trace: Trace, args: Arguments, kwargs: Keywords) -> Any:
        trace.sources.register(self)
        args, kwargs = adopted(trace, self, args, kwargs)
        operands = [*args, *(value for name, value in kwargs.items() if name not in UFUNC_KEYWORDS)]
        if not any(map(_has_array, operands)):
            lists = [x for x in args if type(x) is list and _starts_with_a_number(x)]
            if not (lists or any(isinstance(x, float | np.number) for x in args)):
                lists = [x for x in args if type(x) in (tuple, range) and _starts_with_a_number(x)]
            trace.array_lists = {id(x): x for x in lists}
        return self.inline(trace, args, kwargs)

    def inline(self, trace: Trace, args: Arguments, kwargs: Keywords) -> Any:
        function, was_strict = self.field(trace, "function"), trace.is_strict
        taken = (
            ufunc_keywords(self.function, UFUNC_KEYWORDS) if UFUNC_KEYWORDS & kwargs.keys() else ()
        )
        out, where, dtype = (
            kwargs.get(name) if name in taken else None for name in ("out", "where", "dtype")
        )
        kwargs = {name: value for name, value in kwargs.items() if name not in taken}
        if dtype is not None:
            args, kwargs = self._in_dtype(trace, (args, kwargs), dtype)
        trace.is_strict |= self.field(trace, "is_strict")
        try:
            results = trace.call(function, *args, **kwargs)
        finally:
            trace.is_strict = was_strict
        return self.written(
            trace, results if dtype is None else self._in_dtype(trace, results, dtype), out, where
        )

    def written(self, trace: Trace, results: Any, out: Any, where: Any) -> Any:
        if out is None and where is None:
            return results
        try:
            with trace.using(library_of(trace, (results, out, where))):
                return write_results(trace, self.name, results, out, where)
        except (TypeError, ValueError):
            trace.cancels_writes = True
            raise

    def _in_dtype(self, trace: Trace, tree: Any, dtype: Any) -> Any:
        tree = opened(trace, tree)
        if any(is_proxy(x) and type(x) is not StandIn for x in leaves(tree)):
            raise TypeError(f"{self.name}: takes `dtype=` only with plain arrays")
        arrays = [x.whole(trace) for x in leaves(tree) if type(x) is StandIn]
        with trace.using(library_of(trace, arrays)):
            given = [x.expr for x in arrays]
            converted = iter(
                zip(
                    given, same_kind(self.name, given, dtype_keyword(self.name, dtype)), strict=True
                )
            )

        def convert(x: Any) -> Any:
            old, new = next(converted) if type(x) is StandIn else (None, None)
            if old is new:
                return x
            assert isinstance(new, Expr)
            made = new_array(trace, x.dialect, new.term, order_of(x.lengths, [x]))
            made.storage.is_scalar = x.storage.is_scalar
            made.is_writable = False  # An update in place would not reach the caller's array.
            return made

        return map_leaves(convert, tree)


class OfBuiltin(Body):
    """One of the library's functions."""

    def __init__(self, kernel: Any) -> None:
        self.kernel, self.name = kernel, kernel.__name__

    def start(self, trace: Trace, args: Arguments, kwargs: Keywords) -> Any:
        trace.is_direct, trace.rounds_numbers = True, isinstance(self.kernel.definition, Op)
        return self.inline(trace, args, kwargs)

    def inline(self, trace: Trace, args: Arguments, kwargs: Keywords) -> Any:
        return call_on_arrays(trace, self.kernel, *adopted(trace, self, args, kwargs))


def opened(trace: Trace, tree: Any) -> Any:
    """`tree` with a guarded copy in place of each list and dict from outside."""
    if type(tree := trace.sources.contents(tree)) is dict:
        return {key: opened(trace, item) for key, item in tree.items()}
    if type(tree) in (list, tuple):
        return type(tree)(opened(trace, item) for item in tree)
    return (
        tree._make(opened(trace, item) for item in tree)
        if isinstance(tree, tuple) and hasattr(tree, "_make")
        else tree
    )


def _has_array(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        items = list(value.values() if type(value) is dict else value[:8])
        return any(map(_has_array, items))
    return is_proxy(value) or (
        hasattr(value.__class__, "__array__") and not isinstance(value, np.generic)
    )


def _starts_with_a_number(items: Any) -> bool:
    while type(items) in (list, tuple, range) and items:
        items = items[0]
    return is_number(items) or type(items) in (bool, Varying)
