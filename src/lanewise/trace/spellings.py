"""Spellings: what a library's function means in terms.

A *translation* takes the function's arguments, with an `Expr` for each array, and gives `Expr`s. It
has only the parameters that it supports. If it does not fit a call, or raises, the call is left to
the library, which then gives its own result or its own error.
"""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import combinations
from typing import Any, Literal, TypeVar

import numpy as np

from lanewise.graph import terms
from lanewise.graph.context import Unsupported
from lanewise.graph.expr import Expr, operand, rounded
from lanewise.graph.indexing import are_disjoint, bounds
from lanewise.graph.inference import broadcast_shapes
from lanewise.graph.terms import Term, View
from lanewise.ir.node import postorder
from lanewise.ops.definition import Function
from lanewise.ops.selection import where as select
from lanewise.passes.program import c_order
from lanewise.trace.errors import TraceError
from lanewise.trace.library import Library
from lanewise.trace.mutation import written_by
from lanewise.trace.operands import are_numbers
from lanewise.trace.packages import is_librarys, is_trusted
from lanewise.trace.proxy import is_proxy
from lanewise.trace.stand_in import Selection, StandIn, new_array, new_scalar, order_of
from lanewise.trace.state import Arguments, Keywords, Trace
from lanewise.trace.tree import is_container, leaves, map_leaves
from lanewise.trace.values import is_immutable
from lanewise.trace.varying import Varying
from lanewise.types.element import BOOL, ElementType, element_type
from lanewise.types.promotion import is_same_kind_cast

Translation = TypeVar("Translation", bound=Callable[..., Any])

_DECLINED = (Unsupported, TypeError, ValueError, LookupError, ArithmeticError, AttributeError)


@dataclass(frozen=True)
class Spelling:
    translate: Callable[..., Any]
    on_stand_ins: bool = False
    """Whether it takes the trace and the stand-ins themselves, as what views or writes must."""
    gives: Literal["scalar", "array", "dense", "same"] = "scalar"
    """What a 0-d result is in NumPy. "dense" is an array, in C order whatever the operands'."""
    on_constants: bool = False
    """Whether it applies even if the library could compute the result once and for all."""
    takes_mask: bool = False
    """Whether it takes `x[mask]` as x, with the mask as its keyword `selected`."""
    keeps_weak: bool = False
    """Whether it gives a Python float for Python floats, as an operator does."""
    arity: int | None = None
    """For a ufunc, which also takes `where=`, and `out` by position."""


class Table(dict[Any, Spelling]):
    def spells(self, *functions: Any, **traits: Any) -> Callable[[Translation], Translation]:
        def register(translation: Translation) -> Translation:
            self.update(dict.fromkeys(filter(None, functions), Spelling(translation, **traits)))
            return translation

        return register


def apply(
    trace: Trace,
    library: Library,
    spelling: Spelling | None,
    function: Any,
    args: Arguments,
    kwargs: Keywords,
) -> Any:
    """Fuse a call of one of the library's functions, or else leave it to the library."""
    with trace.using(library):
        if (result := attempt(trace, spelling, args, kwargs)) is not NotImplemented:
            return result
        if hasattr(function, "__code__") and not is_librarys(function):
            return trace.step_into(function, args, kwargs)
        return trace.effects.call(function, args, kwargs, written_by(function, args, kwargs))


def attempt(trace: Trace, spelling: Spelling | None, args: Arguments, kwargs: Keywords) -> Any:
    """The call's result in terms, or `NotImplemented`."""
    if spelling and _is_wanted(trace, spelling, (args, kwargs)):
        try:
            return _fixing_lengths(trace, spelling, args, kwargs)
        except _DECLINED as error:
            if type(error) is TraceError or _is_someone_elses(error):
                raise
    return NotImplemented


def _fixing_lengths(trace: Trace, spelling: Spelling, args: Arguments, kwargs: Keywords) -> Any:
    """The spelled call. If it reads a shape, only the lengths that it deals with become fixed.

    The others stay free, so that `len(x)` does not cost a trace for each length of `x[x > 0]`.
    """
    given = leaves((args, kwargs))
    arrays = [x for x in given if type(x) is StandIn]
    before, length = {x.storage.term for x in arrays}, trace.tape.length
    had_read, trace.has_read_shape = trace.has_read_shape, False
    try:
        if spelling.on_stand_ins:
            results = spelling.translate(trace, *args, **kwargs)
        else:
            results = _translated(trace, spelling, args, kwargs)
        if trace.has_read_shape and all(map(_is_in_sight, found := given + leaves(results))):
            roots = [x.term for x in found if type(x) is StandIn]
            for term in postorder([*roots, *before], lambda t: () if t in before else t.args):
                trace.fixed_lengths.update(term.shape)
            trace.has_read_shape = False
        return results
    except Unsupported:
        trace.has_read_shape &= trace.tape.length != length  # Else nothing came of it.
        raise
    finally:
        trace.has_read_shape |= had_read


def _is_in_sight(value: Any) -> bool:
    return type(value) in (StandIn, Varying) or is_immutable(value)


def _is_someone_elses(error: Exception) -> bool:
    """Whether it comes from a function of the user's, or from a signal's handler."""
    modules = (str(f.f_globals.get("__name__")) for f, _ in traceback.walk_tb(error.__traceback__))
    return not all(module.startswith("lanewise.") or is_trusted(module) for module in modules)


def _is_wanted(trace: Trace, spelling: Spelling, operands: Any) -> bool:
    if trace.modes.make_errors and not (spelling.on_stand_ins and spelling.on_constants):
        return False
    given = leaves(operands)
    arrays = [x for x in given if is_proxy(x)]
    if spelling.on_constants or not all(x.is_constant for x in arrays):
        return True
    has_varying = any(type(x) is Varying for x in given)
    return any(map(trace.sources.held, given)) or (has_varying and bool(arrays))


def _translated(trace: Trace, spelling: Spelling, args: Arguments, kwargs: Keywords) -> Any:
    kwargs = dict(kwargs)
    out, where = kwargs.pop("out", None), None
    if spelling.arity is not None:
        args, out = args[: spelling.arity], args[spelling.arity :] or out
        where = kwargs.pop("where", None)
    return write_results(trace, "", translate(trace, spelling, args, kwargs), out, where)


def translate(
    trace: Trace, spelling: Spelling, args: Arguments, kwargs: Keywords, is_ours: bool = False
) -> Any:
    """The translation's results, as new stand-ins."""
    arrays: list[StandIn] = []
    given = _opened(trace, (args, kwargs), arrays, is_ours)
    trace.count_operation(any(x.lengths for x in arrays))
    selected = [x for x in arrays if x.storage.selection]
    if (
        selected
        and (results := _on_selections(trace, spelling, given, arrays, selected)) is not None
    ):
        return results
    for x in selected:
        x.whole(trace)
    results = _wrapped(trace, spelling, _computed(spelling, given), arrays)
    if not spelling.on_constants or is_ours or any(type(x) is Varying for x in leaves(given)):
        return results
    if all(x.is_constant for x in arrays) and spelling.gives == "scalar":
        return map_leaves(lambda x: _settled(trace, x), results)
    return results


def _settled(trace: Trace, x: Any) -> Any:
    """A function of constants that we compute for its bits, as a constant."""
    if type(x) is not StandIn:
        return x
    held = trace.memory.values_of(x.storage)
    return held.value if x.storage.is_scalar and held.is_constant else x


def _computed(spelling: Spelling, given: Any, **extra: Any) -> Any:
    def run(prepare: Callable[[Term], Term]) -> Any:
        args, kwargs = map_leaves(
            lambda x: Expr(prepare(x.term), x.is_weak) if type(x) is StandIn else x, given
        )
        return spelling.translate(*args, **kwargs, **extra)

    results = run(lambda term: term)
    is_test = type(results) is Expr and results.type is BOOL
    if is_test and any(
        type(x) is StandIn and x.element.carrier is not x.element for x in leaves(given)
    ):
        return run(rounded)  # A test must see the 16-bit value that the library would have stored.
    return results


def _opened(trace: Trace, value: Any, arrays: list[StandIn], is_ours: bool) -> Any:
    """`value` with each list from outside read, so that the translation sees only guarded data."""
    value = trace.sources.adopt(value)
    if type(value) is StandIn and trace.library.accepts(value.dialect):
        arrays.append(value)
        return value
    if type(value) in (Varying, Expr) or is_immutable(value):
        return value
    if type(value) is list and trace.sources.held(value) and are_numbers(value):
        return _opened(
            trace, trace.effects.call(np.asarray, (value,), {}, is_ours=True), arrays, is_ours
        )
    if is_container(value):
        own = trace.sources.contents(value)
        if type(own) is dict:
            return {key: _opened(trace, item, arrays, is_ours) for key, item in own.items()}
        items = [_opened(trace, item, arrays, is_ours) for item in own]
        return items if type(own) is list else tuple(items)
    if is_ours:
        return value  # Our own function says what is wrong with it.
    raise Unsupported


def _wrapped(trace: Trace, spelling: Spelling, results: Any, arrays: Sequence[StandIn]) -> Any:
    def wrap(x: Any) -> Any:
        if type(x) is not Expr:
            return x
        term, gives = x.term, spelling.gives
        if (
            term.shape
            or gives in ("array", "dense")
            or (gives == "same" and arrays and not arrays[0].storage.is_scalar)
        ):
            order = c_order(term.shape) if gives == "dense" else order_of(term.shape, arrays)
            return new_array(trace, trace.library, term, order)
        return new_scalar(trace, trace.library, term, x.is_weak and spelling.keeps_weak)

    return map_leaves(wrap, results)


def _on_selections(
    trace: Trace,
    spelling: Spelling,
    given: Any,
    arrays: Sequence[StandIn],
    selected: Sequence[StandIn],
) -> Any:
    """The call on `x[mask]` as one on all of x, or None if that would not be the same."""
    selection: Selection = selected[0].storage.selection
    shape, mask = selected[0].lengths, selection.mask
    rest = len(shape) - len(mask.shape)
    if not all(
        selection.is_same(trace, x.storage.selection.mask) and len(x.lengths) == len(shape)
        for x in selected
    ):
        return None
    others = [x.lengths for x in arrays if not x.storage.selection]
    if any(len(own) > rest + 1 or (len(own) > rest and own[0] != 1) for own in others):
        return None
    if any(type(x) in (list, tuple) for x in (*given[0], *given[1].values())):
        return None
    try:
        if spelling.takes_mask:
            if rest or others:
                return None
            return _wrapped(
                trace, spelling, _computed(spelling, given, selected=Expr(mask)), arrays
            )
        had_read, trace.has_read_shape = trace.has_read_shape, False
        try:
            results = _computed(spelling, given)
            has_read = trace.has_read_shape
        finally:
            trace.has_read_shape = had_read
    except _DECLINED:
        return None
    found = leaves(results)
    if has_read or not all(
        type(x) is Expr
        and x.term.shape[: len(mask.shape)] == mask.shape
        and len(x.term.shape) == len(shape)
        for x in found
    ):
        return None
    if not is_lanewise([x.term for x in found], [x.term for x in arrays]):
        return None
    results = _wrapped(trace, spelling, results, ())
    for x in leaves(results):
        x.storage.selection = selection
    return results


def is_lanewise(results: Sequence[Term], operands: Sequence[Term]) -> bool:
    """Whether each element of `results` comes from those of `operands` at the same position."""
    given = set(operands)
    made = postorder(results, lambda term: () if term in given else term.args)
    return all(
        term in given
        or term.is_pointwise
        or (not term.shape and not term.args)
        or (type(term) is View and not term.args[0].shape)
        for term in made
    )


def call_ours(
    trace: Trace, library: Library, function: Function, args: Arguments, kwargs: Keywords
) -> Any:
    """A call of one of lanewise's functions. What is wrong with it is an error of ours."""
    name, own = function.__name__, _our_keywords(function)
    kwargs = dict(kwargs)
    if len(args) == getattr(function, "arity", -2) + 1 and "out" not in kwargs:
        args, kwargs["out"] = args[:-1], args[-1]
    out, where, dtype = (
        kwargs.pop(key, None) if key in own else None for key in ("out", "where", "dtype")
    )
    compute: Callable[..., Any] = function
    if dtype is not None:
        compute = partial(function.in_dtype, dtype_keyword(name, dtype))
    with trace.using(library):
        results = translate(trace, Spelling(compute), args, kwargs, is_ours=True)
        return write_results(trace, name, results, out, where)


@lru_cache(maxsize=1024)
def _our_keywords(function: Function) -> frozenset[str]:
    return ufunc_keywords(function.body, function.keywords)


def dtype_keyword(name: str, dtype: Any) -> ElementType:
    try:
        return element_type(dtype)
    except TypeError as error:
        raise TypeError(f"{name}: `dtype`: {error}") from None


def ufunc_keywords(function: Any, offered: frozenset[str]) -> frozenset[str]:
    """Those of `offered` that the function does not take itself."""
    try:
        own = {} if isinstance(function, np.ufunc) else inspect.signature(function).parameters
    except ValueError:  # Some compiled functions do not say.
        own = {}
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in own.values()):
        return frozenset()
    return offered.difference(own)


def as_expr(trace: Trace, value: Any) -> Expr:
    """An array, a list or a number that the body holds."""
    arrays: list[StandIn] = []
    opened = _opened(trace, value, arrays, is_ours=True)
    return operand(map_leaves(lambda x: x.whole(trace).expr if type(x) is StandIn else x, opened))


def write_results(trace: Trace, name: str, results: Any, out: Any, where: Any) -> Any:
    """`results`, written to `out` in the lanes that `where` picks. New arrays get 0 elsewhere.

    Everything is checked before anything is written.
    """
    if out is None and (where is None or where is True):
        return results
    values = [as_expr(trace, leaf) for leaf in leaves(results) if leaf is not None]
    targets = list(out) if type(out) is tuple else [None] * len(values) if out is None else [out]
    targets = list(map(trace.sources.adopt, targets))
    if len(targets) != len(values):
        raise ValueError(f"{name}: `out` has {len(targets)} arrays for {len(values)} results")
    mask = None if where is None or where is True else as_expr(trace, where)
    if mask is not None and mask.type is not BOOL:
        raise TypeError(f"{name}: `where` is {mask.type}, but must be bool")
    final = [_as_written(trace, name, *pair, mask) for pair in zip(values, targets, strict=True)]
    for a, b in combinations([target for target in targets if target is not None], 2):
        if _share_memory(a, b):
            raise ValueError(f"{name}: two output arrays share memory")
    # As stand-ins, the later results are computed before a write that cannot wait.
    made = [
        new_array(trace, trace.library, term, None)
        if term.shape
        else new_scalar(trace, trace.library, term)
        for term in final
    ]
    for target, source in zip(targets, made, strict=True):
        if target is not None:
            target.write(trace, source.term)
    written = iter(
        [source if target is None else target for target, source in zip(targets, made, strict=True)]
    )
    return map_leaves(lambda leaf: None if leaf is None else next(written), results)


def _as_written(trace: Trace, name: str, value: Expr, target: Any, mask: Expr | None) -> Term:
    if target is not None:
        _check_target(trace, name, target)
        if not is_same_kind_cast(value.type, target.element):
            raise TypeError(
                f"{name}: `out`: cannot write a {value.type} result to a {target.element} array"
            )
        shape = target.lengths
        if broadcast_shapes(f"{name}: `out`", (value.term.shape, shape)) != shape:
            raise ValueError(
                f"{name}: `out`: cannot write a result of shape {value.term.shape} "
                f"to an array of shape {shape}"
            )
        value = value.to(target.element).broadcast_to(shape)
    if mask is None:
        return value.term
    shape = broadcast_shapes(f"{name}: `where`", (mask.term.shape, value.term.shape))
    if target is not None and shape != target.lengths:
        raise ValueError(
            f"{name}: `where` has shape {mask.term.shape}, but `out` has {target.lengths}"
        )
    old = Expr(terms.literal(0, value.type)) if target is None else target.expr
    picked: Expr = select(mask, value, old)
    return picked.term


def _check_target(trace: Trace, name: str, target: Any) -> None:
    kind = target.kind if is_proxy(target) else type(target)
    if type(target) is not StandIn or target.storage.is_scalar:
        raise TypeError(f"{name}: `out` is {kind.__name__}, but must be an array")
    if trace.library.is_lazy:
        raise ValueError(f"{name}: a call on Dask arrays is lazy, so it cannot write to `out`")
    if target.dialect is not trace.library:
        raise TypeError(f"{name}: `out` is {kind.__name__}, but must be of the operands' library")
    if not target.whole(trace).is_writable:
        raise ValueError(f"{name}: output array is read-only")
    if target.repeats_elements:
        raise ValueError(f"{name}: output array has elements that share memory; pass a copy of it")


def _share_memory(a: StandIn, b: StandIn) -> bool:
    if a.storage is b.storage:
        boxes = [
            x.moves and x.moves[0].subscripts and len(x.moves) == 1 and bounds(*x.moves[0])
            for x in (a, b)
        ]
        return not (all(boxes) and are_disjoint(*boxes))  # type: ignore[arg-type]
    if not (a.storage.group and b.storage in a.storage.group):
        return False
    return a.dialect.share_memory(a.real_value(), b.real_value())
