"""pandas' Series, and DataFrames of one type. Among DataFrames, a Series lies along the columns."""

from __future__ import annotations

import operator
import pickle
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from lanewise.graph.context import Unsupported
from lanewise.interop.containers.container import Container, Contents
from lanewise.interop.containers.labelled import (
    Axes,
    Dims,
    Folding,
    Joint,
    Labelled,
    Rule,
    axes_named,
    axes_numbered,
    converted,
    merged,
    methods,
    rounded,
)
from lanewise.interop.containers.trials import Miniature, Outcome, is_operand, ones, pickled
from lanewise.ops.reductions.folding import Reduction
from lanewise.trace import opaque
from lanewise.trace.numpy import is_plain as is_plain_array
from lanewise.trace.proxy import Attribute, Proxy
from lanewise.trace.stand_in import StandIn
from lanewise.trace.state import Arguments, Keywords, Trace
from lanewise.trace.tape import Held, constant
from lanewise.trace.varying import Varying, pinned
from lanewise.types.element import BOOL, FLOAT64

_KINDS = (pd.Series, pd.DataFrame)
_FORMS = {kind: (kind,) for kind in _KINDS}
_FRAME = ("index", "columns")
_DIVISIONS = (operator.floordiv, operator.mod, np.floor_divide, np.remainder)
_LOGICAL = (
    operator.and_,
    operator.or_,
    operator.xor,
    np.bitwise_and,
    np.bitwise_or,
    np.bitwise_xor,
)


def _stored(x: StandIn, value: Any) -> Any:
    """`value`, if x's type holds it. Otherwise the type of pandas' result depends on the data."""
    element = x.element
    if type(value) is StandIn:
        fits = value.element is element
    elif type(value) is Varying and element is FLOAT64 and isinstance(value, float):
        fits = True
    elif not is_operand(value) or isinstance(value, bool | np.bool_) != (element is BOOL):
        fits = False
    else:
        value = pinned(value)
        value = value.item() if isinstance(value, np.generic) else value
        with np.errstate(all="ignore"):
            own = element.dtype.type(value).item()
        fits, value = own == value or own != own, own
    if not fits:
        raise Unsupported
    return value


def _where(x: Any, cond: Any, other: Any = np.nan) -> Any:
    if type(cond) is not StandIn or cond.element is not BOOL or cond.lengths != x.lengths:
        raise Unsupported
    return np.where(cond, x, _stored(x, other))


def _clip(x: Any, lower: Any = None, upper: Any = None) -> Any:
    """A bound that is NaN bounds nothing, and bounds in the wrong order change places."""
    if any(type(bound) is StandIn and bound.lengths for bound in (lower, upper)):
        raise Unsupported
    lower, upper = (bound if bound is None else _stored(x, bound) for bound in (lower, upper))
    if lower is not None and upper is not None:
        if StandIn in (type(lower), type(upper)):
            is_wrong = lower > upper
            lower, upper = (np.where(is_wrong, a, b) for a, b in ((upper, lower), (lower, upper)))
        elif lower > upper:
            lower, upper = upper, lower
    x = x if lower is None else np.where(x < lower, lower, x)
    return x if upper is None else np.where(x > upper, upper, x)


def _assigned(x: Any, mask: Any, value: Any) -> Any:
    if not is_operand(mask) or (type(value) is StandIn and value.lengths):
        raise Unsupported
    return _where(x, np.invert(mask), value)


class Pandas(Labelled):
    noun = "a Series or DataFrame"
    mutating_methods = frozenset({"isetitem"})
    rules: ClassVar[dict[Any, Rule]] = {
        **methods("abs", rule=abs),
        **methods("astype", rule=converted),
        **methods("between", rule=lambda x, left, right: (x >= left) & (x <= right)),
        **methods("clip", rule=_clip),
        **methods("copy", rule=lambda x: np.copy(x)),
        **methods("fillna", rule=lambda x, value: _where(x, ~np.isnan(x), value)),
        **methods("isna", "isnull", rule=np.isnan),
        **methods("mask", rule=lambda x, cond, other=np.nan: _where(x, ~cond, other)),
        **methods("notna", "notnull", rule=lambda x: ~np.isnan(x)),
        **methods("pow", rule=operator.pow),
        **methods("round", rule=rounded),
        **methods("where", rule=_where),
        np.clip: lambda a, a_min, a_max: _clip(a, a_min, a_max),
        np.round: rounded,
        np.where: lambda condition, x, y, /: np.where(condition, x, y),
        operator.setitem: _assigned,
    }

    def take_apart(self, real: Any) -> tuple[Any, ...]:
        axes: tuple[Any, ...]
        if type(real) is pd.Series:
            data, axes = real._values, (real.index,)
        elif type(real) is pd.DataFrame and len(_dtypes(real)) == 1:
            is_numpys = isinstance(real._mgr.blocks[0].dtype, np.dtype)
            data, axes = real.to_numpy() if is_numpys else None, (real.index, real.columns)
        else:
            return (None,)
        is_fit = (
            type(data) is np.ndarray and is_plain_array(data) and (notes := self.notes_of(real))
        )
        return (_FORMS[type(real)], notes, data, *axes) if is_fit else (None,)

    def is_one_array(self, real: Any) -> bool:
        return len(real._mgr.blocks) == 1

    def notes_of(self, real: Any) -> bytes | None:
        if type(real) not in _KINDS or not real.flags.allows_duplicate_labels:
            return None
        return pickled(real.name if real.ndim == 1 else None, real.attrs)

    def build(self, form: Any, notes: bytes, /, *parts: Any) -> Any:
        name, attrs = pickle.loads(notes)
        if form[0] is pd.Series:
            made = pd.Series(*parts, name=name, copy=False)
        else:
            made = pd.DataFrame(*parts, copy=False)
        if attrs:
            made.attrs = attrs
        return made

    def fuse(self, trace: Trace, function: Any, args: Arguments, kwargs: Keywords) -> Any:
        if trace.differentiating and type(args[0]) is Container and args[0].kind is pd.DataFrame:
            if function is operator.getitem and type(args[1]) in (str, int):
                return self._column(trace, *args)
            if type(function) is Attribute and not hasattr(pd.DataFrame, function.__name__):
                return self._column(trace, args[0], function.__name__)
        return super().fuse(trace, function, args, kwargs)

    def _column(self, trace: Trace, frame: Container, key: Any) -> Container:
        """pandas' own is as quick, but a gradient could not pass it."""
        own, tape = frame.contents(trace), trace.tape
        tape.guard_value(position := tape.ask(_position, own.labels[1], constant(key)))
        if position.value is None:
            raise Unsupported
        data: Any = np.copy(trace.call(operator.getitem, own.data, (..., position.value)))
        notes = tape.ask(_renamed, own.notes, constant(key))
        return Container(self, Contents(_FORMS[pd.Series], notes, (data,), own.labels[:1]))

    def join(self, trace: Trace, given: Sequence[Container], dtype: Any = None) -> Joint:
        contents = {id(x): x.contents(trace) for x in given}
        widest = max(contents.values(), key=lambda each: len(each.labels))
        for own in contents.values():
            for a, b in zip(own.labels[::-1], widest.labels[::-1], strict=False):
                if a.ref is not b.ref:
                    trace.tape.guard_value(verdict := trace.tape.ask(_are_identical, a, b))
                    if not verdict.value:
                        raise Unsupported
        return Joint(
            _FRAME[: len(widest.labels)],
            widest.data.lengths,
            {key: own.data for key, own in contents.items()},
            {key: self._miniature(own, dtype) for key, own in contents.items()},
            widest.labels,
        )

    def _miniature(self, own: Contents, dtype: Any) -> Miniature:
        form, shape, dtype = own.form, own.data.lengths, dtype or own.data.element.dtype
        return lambda notes: self.build(form, notes, ones(shape, dtype))

    def check_call(self, function: Any, joint: Joint, args: Arguments, kwargs: Keywords) -> None:
        given = [joint.data.get(id(x), x) for x in (*args, *kwargs.values())]
        arrays = [x for x in given if type(x) is StandIn]
        shapes = {x.lengths for x in arrays} - {()}
        if 0 in joint.shape or any(x.element.carrier is not x.element for x in arrays):
            raise Unsupported
        if function in self.rules:  # A method aligns a Series with a frame's rows, if at all.
            is_known = shapes == {joint.shape} and (
                function is np.where or type(args[0]) is Container
            )
        elif function in _DIVISIONS and not any(x.element is FLOAT64 for x in arrays):
            # Where it divides by 0, pandas makes float64.
            is_known = type(args[1]) not in (StandIn, Container) and bool(args[1] != 0)
        elif function in _LOGICAL:
            is_known = all(
                type(x) is bool or (type(x) is StandIn and x.element is BOOL) for x in given
            )
        else:
            is_known = True
        if not is_known:
            raise Unsupported

    def contents_of(self, joint: Joint, outcome: Outcome, data: StandIn, kept: Axes) -> Contents:
        assert outcome.notes
        labels = tuple(joint.labels[axis] for axis in kept)
        return Contents(_FORMS[type(outcome.result)], outcome.notes, (data,), labels)

    def folding(
        self, name: str, dims: Dims, /, axis: Any = 0, skipna: bool = True, *, ddof: int = 1
    ) -> Folding:
        number = axes_named(dims, axis) if type(axis) is str else axis
        return Folding(axes_numbered(dims, number), skipna, ddof)

    def fold(self, name: str, x: Any, folding: Folding) -> Any:
        result = super().fold(name, x, folding)
        return (
            np.where(np.isnan(x), x, result) if name == "cumsum" and x.element.is_float else result
        )

    def summed(self, axes: Axes, keepdims: bool, x: Any) -> Any:
        return None if keepdims or len(axes) == x.ndim else x.sum(axis=axes[0])

    def in_pieces(self, kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
        given = [x for x in (*args, *kwargs.values()) if isinstance(x, _KINDS)]
        for x in given:
            _check_types(kernel, x)
        call = partial(self.call_on, kernel, (args, kwargs), given)
        aligned = _aligned(list(map(_plain, given)))
        frames = [x for x in aligned if x.ndim == 2]
        if all(len(_dtypes(x)) == 1 for x in frames):
            return call(aligned)
        arrays = [x for x in (*args, *kwargs.values()) if isinstance(x, np.ndarray) and x.ndim]
        if arrays or not _is_by_column(kernel, args, kwargs):
            return call([x.astype(np.result_type(*_dtypes(x) or [float])) for x in aligned])
        # As in pandas, each column's result has a type of its own.
        groups: dict[tuple[Any, ...], list[int]] = {}
        for i, types in enumerate(zip(*(x.dtypes for x in frames), strict=True)):
            groups.setdefault(types, []).append(i)
        pieces = [call([x.take(own, axis=x.ndim - 1) for x in aligned]) for own in groups.values()]
        order = np.argsort([i for own in groups.values() for i in own])
        return merged(pieces, partial(_side_by_side, order)) if pieces else frames[0].copy()


def _position(columns: Any, key: Any) -> int | None:
    found = columns.get_loc(key) if key in columns else None
    return found if type(found) is int else None


def _renamed(notes: bytes, name: Any) -> bytes | None:
    return pickled(name, pickle.loads(notes)[1])


def _are_identical(a: Any, b: Any) -> bool:
    return a is b or bool(a.identical(b))


def _dtypes(x: Any) -> set[Any]:
    # `.dtypes` builds a Series, which takes longer than all the rest of a call.
    return {block.dtype for block in x._mgr.blocks}


def _check_types(kernel: Any, x: Any) -> None:
    for dtype in _dtypes(x):
        if not (isinstance(dtype, np.dtype) and is_plain_array(np.empty(0, dtype))):
            raise TypeError(
                f"{kernel.__name__}: got a {type(x).__name__} of type {dtype}, but takes NumPy's "
                "real types; `.astype(float)` turns missing values into NaN"
            )


def _plain(x: Any) -> Any:
    """Without a subclass, flags or attrs that we cannot carry."""
    if PANDAS.notes_of(x):
        return x
    return pd.Series(x.to_numpy(), x.index, name=x.name) if x.ndim == 1 else pd.DataFrame(x)


def _aligned(given: Sequence[Any]) -> list[Any]:
    """By an outer join of the last axes, and of the ones before."""
    aligned = list(given)
    for back in (1, 2):
        indexes = [x.axes[-back] for x in aligned if x.ndim >= back]
        if not indexes:
            continue
        joined = reduce(lambda a, b: a if a.equals(b) else a.join(b, how="outer"), indexes)
        for i, x in enumerate(aligned):
            if x.ndim >= back and not (own := x.axes[-back]).identical(joined):
                relabel = x.set_axis if own.equals(joined) else x.reindex
                aligned[i] = relabel(joined, axis=x.ndim - back)
    return aligned


def _is_by_column(kernel: Any, args: Arguments, kwargs: Keywords) -> bool:
    if not isinstance(kernel.definition, Reduction):
        return True
    bound = kernel.__signature__.bind(*args, **{k: v for k, v in kwargs.items() if k != "dim"})
    axis = kwargs.get("dim", bound.arguments.get("axis"))
    return axis in (0, -2, "index") and not bound.arguments.get("keepdims")


def _side_by_side(order: Any, pieces: Sequence[Any]) -> Any:
    last = pieces[0].ndim - 1
    return pd.concat(pieces, axis=last).take(order, axis=last)


PANDAS = Pandas()


def is_plain(value: Any) -> bool:
    return False


def stand_in(trace: Trace, held: Held, is_callers: bool) -> Proxy:
    if not isinstance(held.value, _KINDS):
        return opaque.stand_in(trace, held, is_callers)
    return PANDAS.stand_in(trace, held, is_callers)
