"""xarray's DataArrays, Variables and Datasets, over NumPy, Dask or any other arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import xarray as xr

import lanewise as lw
from lanewise.calls.kernel import Kernel
from lanewise.calls.traced import Arguments, Keywords
from lanewise.calls.tree import leaves, map_leaves
from lanewise.interop.containers import run
from lanewise.interop.labelled import Dims, Label, Labelled, axes_of, unmet_labels
from lanewise.interop.numpy_spellings.methods import clip_method
from lanewise.interop.stand_in import Methods
from lanewise.types.element import FLOAT32, FLOAT64

_ARRAYS = (xr.DataArray, xr.Variable)


def _where(x: Any, cond: Any, other: Any = None) -> Any:
    if other is None and not x.type.is_float:
        x = x.to(FLOAT32 if x.type.itemsize <= 2 else FLOAT64)
    return lw.where(cond, x, np.nan if other is None else other)


class Xarray(Labelled):
    noun = "a DataArray"
    holds: ClassVar[set[str | None]] = {None, "protocols", "dask", "cupy"}
    container = xr.DataArray
    elementwise_methods: ClassVar[Methods] = {
        **Labelled.elementwise_methods,
        "clip": clip_method,
        "where": _where,
    }

    @classmethod
    def joint_dims(cls, dims: Sequence[Dims]) -> Dims:
        return tuple({dim: None for own in dims for dim in own})

    @property
    def dims(self) -> Dims:
        dims: Dims = self.label.dims
        return dims

    @property
    def sizes(self) -> dict[Any, int]:
        return dict(zip(self.dims, self.shape, strict=True))

    def reduce(
        self,
        name: str,
        /,
        dim: Any = None,
        *,
        axis: Any = None,
        skipna: bool | None = None,
        keepdims: bool = False,
        ddof: Any = None,
    ) -> Any:
        axis = axes_of(self.dims, dim) if axis is None else axis
        options = {"keepdims": True} if keepdims else {}
        options |= {} if ddof is None else {"ddof": ddof}
        return self.reduce_axes(name, axis, skipna is not False, **options)


def call(kernel: Kernel, args: Arguments, kwargs: Keywords) -> Any:
    operands = args, kwargs
    if datasets := [x for x in leaves(operands) if isinstance(x, xr.Dataset)]:
        return _for_each_variable(kernel, operands, datasets)
    given = [x for x in leaves(operands) if isinstance(x, _ARRAYS)]
    if not given:
        raise TypeError(f"{kernel.__name__}: of xarray's objects, takes arrays and Datasets")
    aligned = [x if isinstance(x, xr.DataArray) else xr.DataArray(x) for x in given]
    unmet = unmet_labels([_indexes(x) for x in aligned]) if len(aligned) > 1 else [()]
    if any(unmet):
        aligned = list(xr.align(*aligned, join=xr.get_options()["arithmetic_join"], copy=False))
    sizes: dict[Any, int] = {}
    for x in aligned:
        for dim, size in zip(x.dims, x.shape, strict=True):
            if sizes.setdefault(dim, size) != size:
                raise ValueError(
                    f"{kernel.__name__}: dim {dim!r} has sizes {sizes[dim]} and {size}"
                )
    unpacked = ((x.data, Label(x.dims, x.name, (i,), unmet[i])) for i, x in enumerate(aligned))

    def unpack(x: Any) -> tuple[Any, Any]:
        return next(unpacked) if isinstance(x, _ARRAYS) else (x, None)

    def pack(array: Any, label: Label) -> Any:
        result = _assembled(array, label.dims, [aligned[i] for i in label.sources])
        result.name = label.name
        has_coords = any(isinstance(given[i], xr.DataArray) for i in label.sources)
        return result if has_coords else result.variable

    return run(kernel, Xarray, operands, unpack, pack)


def _indexes(x: xr.DataArray) -> dict[Any, Any]:
    """Read directly, since `xindexes` builds a wrapper that is slower than a small loop."""
    return {dim: index for dim, index in x._indexes.items() if dim in x.dims}


def _assembled(array: Any, dims: Dims, sources: Sequence[xr.DataArray]) -> xr.DataArray:
    """The result with the coordinates and attributes on which its sources do not conflict."""
    first, array = sources[0], np.asarray(array) if isinstance(array, np.generic) else array
    coords = _agreed([x._coords for x in sources], _same_coordinate)
    sizes = dict(zip(dims, array.shape, strict=True))
    kept = [name for name, v in coords.items() if tuple(map(sizes.get, v.dims)) == v.shape]
    if (first.dims, first.shape, list(first._coords)) == (dims, array.shape, kept):
        result: xr.DataArray = first._replace(xr.Variable(dims, array, fastpath=True))
    else:
        owners = {name: next(x for x in sources if name in x.coords) for name in kept}
        result = xr.DataArray(
            array, dims=dims, coords={n: x.coords[n].variable for n, x in owners.items()}
        )
    keeps_attrs = xr.get_options()["keep_attrs"] is not False
    result.attrs = _agreed([x.attrs for x in sources], np.array_equal) if keeps_attrs else {}
    return result


def _same_coordinate(a: xr.Variable, b: xr.Variable) -> bool:
    are_aligned = isinstance(a, xr.IndexVariable) and isinstance(b, xr.IndexVariable)
    return a is b or are_aligned or bool(a.equals(b))


def _agreed(mappings: Sequence[Any], are_equal: Any) -> dict[Any, Any]:
    merged, conflicts = dict(mappings[0]), set()
    for mapping in mappings[1:]:
        for name, value in mapping.items():
            if name in merged and not are_equal(merged[name], value):
                conflicts.add(name)
            merged.setdefault(name, value)
    return {name: value for name, value in merged.items() if name not in conflicts}


def _for_each_variable(kernel: Kernel, operands: Any, datasets: Sequence[xr.Dataset]) -> Any:
    def on_variable(name: Any) -> Any:
        args, kwargs = map_leaves(lambda x: x[name] if isinstance(x, xr.Dataset) else x, operands)
        return kernel(*args, **kwargs)

    if not kernel.dependencies.is_pure:
        raise TypeError(
            f"{kernel.__name__}: would be called once for each variable of a Dataset, but it "
            "reads state that may change; pass DataArrays, or use `Dataset.map`"
        )
    names = [name for name in datasets[0].data_vars if all(name in ds.data_vars for ds in datasets)]
    if not names:
        raise ValueError(f"{kernel.__name__}: the Datasets have no variable in common")
    results = [on_variable(name) for name in names]
    pieces = zip(*map(leaves, results), strict=True)

    def join(first: Any) -> Any:
        own = next(pieces)
        return (
            xr.Dataset(dict(zip(names, own, strict=True)))
            if isinstance(first, xr.DataArray)
            else first
        )

    return map_leaves(join, results[0])
