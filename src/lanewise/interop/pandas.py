"""pandas' Series and DataFrames. Among DataFrames, a Series lies along the columns."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

import lanewise as lw
from lanewise.calls.kernel import Kernel
from lanewise.calls.traced import Arguments, Keywords
from lanewise.calls.tree import leaves, map_leaves
from lanewise.interop.containers import run
from lanewise.interop.labelled import Dims, Label, Labelled, axes_of, is_number, unmet_labels
from lanewise.interop.stand_in import Methods, stand_ins
from lanewise.trace.errors import TraceError
from lanewise.trace.tracer import Tracer

_LABELLED = (pd.Series, pd.DataFrame)
_UNLABELLED = (pd.Index, pd.api.extensions.ExtensionArray)
_FRAME = ("index", "columns")
_AXES = {0: "index", "rows": "index", 1: "columns"}
_DIVISIONS = (operator.floordiv, operator.mod, np.floor_divide, np.remainder, np.divmod)
# These give NaN for NaN, so a label that an argument lacks stays missing, as it would in pandas.
_KEEP_NAN: set[Any] = {operator.add, operator.sub, operator.mul, operator.truediv, operator.pow}
_KEEP_NAN |= {operator.neg, operator.pos, operator.abs, "abs", "copy"}


def _where(x: Any, cond: Any, other: Any = np.nan) -> Any:
    if not x.type.is_float and np.result_type(x, other) != x.dtype:
        raise Pandas.refusal("give a type that depends on the values", "Use `.astype(float)`.")
    return lw.where(cond, x, other)


def _clip(x: Any, lower: Any = None, upper: Any = None) -> Any:
    """A bound that is NaN bounds nothing."""
    x = x.copy() if lower is None else _where(x, ~(x < lower), lower)
    return x if upper is None else _where(x, ~(x > upper), upper)


class Pandas(Labelled):
    noun = "a Series or DataFrame"
    scalars_have_names = False
    elementwise_methods: ClassVar[Methods] = {
        **Labelled.elementwise_methods,
        "abs": abs,
        "between": lambda x, left, right: (x >= left) & (x <= right),
        "clip": _clip,
        "isna": lw.isnan,
        "mask": lambda x, cond, other=np.nan: _where(x, ~cond, other),
        "notna": is_number,
        "pow": operator.pow,
        "where": _where,
    }

    @property
    def container(self) -> type:
        container: type = pd.DataFrame if self.label.dims == _FRAME else pd.Series
        return container

    @classmethod
    def joint_dims(cls, dims: Sequence[Dims]) -> Dims:
        if ("index",) in dims and any("columns" in each for each in dims):
            raise cls.refusal(
                "combine a result for each row with columns, which pandas would align it to",
                "Use lanewise's reductions with `keepdims=True`.",
            )
        return max(dims, key=len)

    @classmethod
    def check_step(cls, spelling: Any, args: Arguments, results: Any, label: Label) -> None:
        result = leaves(results)[0]
        is_unary = isinstance(spelling, np.ufunc | Kernel) and len(args) == 1
        keeps_nan = result.type.is_float and (is_unary or spelling in _KEEP_NAN)
        if not keeps_nan and any(x.tracer.type.is_float for x in stand_ins(args)):
            cls.require_met(label, label.dims)
        if (
            spelling in _DIVISIONS
            and not result.type.is_float
            and (stand_ins(args[1]) or not np.all(args[1]))
        ):
            raise cls.refusal(
                "divide integers by what may be 0, which would make floats of them",
                "Use `.astype(float)`, `lanewise.floor_divide` or `lanewise.remainder`.",
            )
        if spelling == "setitem" and not np.can_cast(np.result_type(result, args[2]), result.dtype):
            raise TypeError(f"cannot assign {args[2]!r} to a Series of {result.type}")

    def as_update(self, result: Self) -> Tracer:
        return result.tracer  # pandas lets the type change.

    def reduce(self, name: str, /, axis: Any = 0, skipna: bool = True, *, ddof: Any = None) -> Any:
        dims = self.label.dims
        if not dims or (len(dims) == 2 and axis is None and name in ("sum", "std", "var")):
            raise self.refusal(f"take this `{name}`", "Give an axis, or use lanewise's function.")
        number = axes_of(_FRAME[: len(dims)], _AXES.get(axis, axis))
        options = {"ddof": 1 if ddof is None else ddof} if name in ("std", "var") else {}
        x = self
        if name in ("any", "all") and skipna and self.tracer.type.is_float:
            x = self.fillna(name == "all")
        result = x.reduce_axes(name, number, skipna, **options)
        return (
            result.mask(self.isna()) if name == "cumsum" and self.tracer.type.is_float else result
        )


def call(kernel: Kernel, args: Arguments, kwargs: Keywords) -> Any:
    operands = args, kwargs
    every = leaves(operands)
    if any(isinstance(x, _UNLABELLED) for x in every):
        args, kwargs = map_leaves(lambda x: _bare_if_unlabelled(kernel, x), operands)
        return kernel(*args, **kwargs)
    given = [x for x in every if isinstance(x, _LABELLED)]
    if not given:
        raise TypeError(f"{kernel.__name__}: of pandas' objects, takes Series, frames and arrays")
    has_frame = 2 in [x.ndim for x in given]
    dims = [_FRAME if x.ndim == 2 else ("columns",) if has_frame else ("index",) for x in given]
    indexes = [dict(zip(own, x.axes, strict=True)) for own, x in zip(dims, given, strict=True)]
    unmet = unmet_labels(indexes)
    joined = {dim: index for own in reversed(indexes) for dim, index in own.items()}
    aligned = given
    if any(unmet):
        for dim in {dim for own in unmet for dim, _ in own}:
            joined[dim] = reduce(_outer_join, (own[dim] for own in indexes if dim in own))
        aligned = [
            _reindexed(x, [joined[dim] for dim in own]) if differs else x
            for x, own, differs in zip(given, dims, unmet, strict=True)
        ]
    labels = [
        Label(dims[i], None if has_frame else x.name, (i,), unmet[i]) for i, x in enumerate(given)
    ]
    if max(len(_dtypes(kernel, x)) for x in aligned) > 1:
        return _run_by_type(kernel, operands, aligned, labels, joined)
    return _run(kernel, Pandas, operands, aligned, labels, joined)


def _run(
    kernel: Kernel,
    kind: type[Pandas],
    operands: Any,
    aligned: Sequence[Any],
    labels: Sequence[Label],
    joined: dict[Any, Any],
) -> Any:
    unpacked = zip([x.to_numpy() for x in aligned], labels, strict=True)

    def unpack(x: Any) -> tuple[Any, Any]:
        return next(unpacked) if isinstance(x, _LABELLED) else (x, None)

    def pack(array: Any, label: Label) -> Any:
        axes = [joined[dim] for dim in label.dims]
        if not axes or array.shape != tuple(map(len, axes)):
            return array
        array = array if array.flags.writeable else array.copy()  # An argument, as it came.
        if len(axes) == 2:
            return pd.DataFrame(array, *axes, copy=False)
        return pd.Series(array, *axes, name=label.name, copy=False)

    return run(kernel, kind, operands, unpack, pack)


class _SomeColumns(Pandas):
    """Stands for those columns of a frame that have one type."""

    @classmethod
    def check_across(cls, label: Label, dims: Sequence[Any]) -> None:
        super().check_across(label, dims)
        if "columns" in dims:
            raise _across_types()


def _across_types() -> TraceError:
    return Pandas.refusal(
        "work across columns of different types", "Give them one, with `.astype(float)`."
    )


def _run_by_type(
    kernel: Kernel,
    operands: Any,
    aligned: Sequence[Any],
    labels: Sequence[Label],
    joined: dict[Any, Any],
) -> Any:
    """pandas works column by column, so each column's result has a type of its own."""
    if any(np.ndim(x) for x in leaves(operands) if isinstance(x, np.ndarray)):
        raise _across_types()
    if not kernel.dependencies.is_pure:
        raise TypeError(
            f"{kernel.__name__}: would be called once for each type of column, but it reads "
            "state that may change; give the columns one type, with `.astype(float)`"
        )
    groups: dict[tuple[Any, ...], list[int]] = {}
    for i, types in enumerate(zip(*(x.dtypes for x in aligned if x.ndim == 2), strict=True)):
        groups.setdefault(types, []).append(i)
    parts = [
        _run(
            kernel,
            _SomeColumns,
            operands,
            [x.take(columns, axis=x.ndim - 1) for x in aligned],
            labels,
            {**joined, "columns": joined["columns"].take(columns)},
        )
        for columns in groups.values()
    ]
    order = np.argsort([i for columns in groups.values() for i in columns])
    pieces = zip(*map(leaves, parts), strict=True)

    def join(first: Any) -> Any:
        own = next(pieces)
        if not isinstance(first, _LABELLED):
            if isinstance(first, np.ndarray):
                raise _across_types()
            return first
        return pd.concat(own, axis=first.ndim - 1).take(order, axis=first.ndim - 1)

    return map_leaves(join, parts[0])


def _bare_if_unlabelled(kernel: Kernel, x: Any) -> Any:
    if isinstance(x, pd.arrays.NumpyExtensionArray):
        return x.to_numpy()
    return x.to_numpy(*_dtypes(kernel, x)) if isinstance(x, _UNLABELLED) else x


def _dtypes(kernel: Kernel, x: Any) -> set[np.dtype[Any]]:
    # `.dtypes` builds a Series, which takes longer than all the rest of a call.
    dtypes = {block.dtype for block in x._mgr.blocks} if x.ndim == 2 else {x.dtype}
    for dtype in dtypes:
        if not isinstance(dtype, np.dtype):
            raise TypeError(
                f"{kernel.__name__}: got a {type(x).__name__} of pandas' type {dtype}, but takes "
                "NumPy's types; `.astype(float)` turns missing values into NaN"
            )
    return dtypes


def _outer_join(a: Any, b: Any) -> Any:
    return a if a.equals(b) else a.join(b, how="outer")


def _reindexed(x: Any, axes: Sequence[Any]) -> Any:
    for number, axis in enumerate(axes):
        x = x if x.axes[number].equals(axis) else x.reindex(axis, axis=number)
    return x
