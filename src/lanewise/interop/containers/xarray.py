"""xarray's DataArrays and Variables, over NumPy, Dask or CuPy. A Dataset offers its variables.

A form is `(class, dims, coordinates, options)`. Each coordinate is `(name, dims, is it indexed,
source)`, where the source is the position among the labels of the pair of dicts that holds it.
"""

from __future__ import annotations

import pickle
from collections.abc import Hashable, Sequence
from functools import partial, reduce
from typing import Any, ClassVar, NamedTuple

import numpy as np
import xarray as xr
from xarray.core.options import OPTIONS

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
from lanewise.trace import opaque
from lanewise.trace.packages import adapter, module_of
from lanewise.trace.proxy import Proxy, attribute
from lanewise.trace.stand_in import StandIn
from lanewise.trace.state import Arguments, Keywords, Trace
from lanewise.trace.tape import Held, constant

_ARRAYS = (xr.DataArray, xr.Variable)
_KINDS = (*_ARRAYS, xr.Dataset)
_OPTIONS = ("keep_attrs", "arithmetic_broadcast")


class _Coordinate(NamedTuple):
    dims: Dims
    is_indexed: bool
    source: Held


def _picked(cond: Any, x: Any, y: Any) -> Any:
    if not all(map(is_operand, (cond, x, y))):
        raise Unsupported
    return np.where(cond, x, y)


def _where(x: Any, cond: Any, other: Any = np.nan) -> Any:
    return _picked(cond, x, other)


def _clip(x: Any, min: Any = None, max: Any = None) -> Any:
    return np.clip(x, min, max)


class Xarray(Labelled):
    noun = "a DataArray"
    takes_any_array = True
    mutating_methods = frozenset({"load"})
    rules: ClassVar[dict[Any, Rule]] = {
        **methods("astype", rule=converted),
        **methods("clip", rule=_clip),
        **methods("fillna", rule=lambda x, value: _picked(np.isnan(x), value, x)),
        **methods("isnull", rule=np.isnan),
        **methods("notnull", rule=lambda x: ~np.isnan(x)),
        **methods("round", rule=rounded),
        **methods("where", rule=_where),
        np.clip: lambda a, a_min, a_max: _clip(a, a_min, a_max),
        np.round: rounded,
        np.where: lambda condition, x, y, /: _picked(condition, x, y),
        xr.where: _picked,
    }

    def take_apart(self, real: Any) -> tuple[Any, ...]:
        if type(real) not in _ARRAYS or not (notes := self.notes_of(real)):
            return (None,)
        data, dims = real.data, real.dims
        module = adapter(type(data))
        if not (module and module.is_plain(data)) or len(set(dims)) < len(dims):
            return (None,)
        # The public views of these take longer to build than a small loop takes to run.
        coords, indexes = (real._coords, real._indexes) if type(real) is xr.DataArray else ({}, {})
        described = tuple([(name, v.dims, name in indexes, 0) for name, v in coords.items()])
        form = type(real), dims, described, tuple(map(OPTIONS.get, _OPTIONS))
        return form, notes, data, (dict(coords), dict(indexes))

    def notes_of(self, real: Any) -> bytes | None:
        if type(real) not in _ARRAYS:
            return None
        name, own = (real.name, real.variable) if type(real) is xr.DataArray else (None, real)
        return pickled(name, own._attrs or None, own._encoding or None)

    def build(self, form: Any, notes: bytes, /, *parts: Any) -> Any:
        (kind, dims, described, _), (data, *sources) = form, parts
        name, attrs, encoding = pickle.loads(notes)
        data = np.asarray(data) if isinstance(data, np.generic) else data
        variable = xr.Variable(dims, data, attrs, encoding, fastpath=True)
        if kind is xr.Variable:
            return variable
        coords = {key: sources[i][0][key] for key, _, _, i in described}
        indexes = {key: sources[i][1][key] for key, _, is_indexed, i in described if is_indexed}
        return xr.DataArray(variable, coords, name=name, indexes=indexes, fastpath=True)

    def is_one_array(self, real: Any) -> bool:
        """Data that is still in a file would be loaded."""
        return type(real) in _ARRAYS and (real._in_memory or not self.is_on_host(real))

    def is_on_host(self, real: Any) -> bool:
        data = getattr(real, "variable", real)._data if type(real) in _ARRAYS else None
        return module_of(type(data)).partition(".")[0] not in ("dask", "cupy")

    def fuse(self, trace: Trace, function: Any, args: Arguments, kwargs: Keywords) -> Any:
        if function is attribute("dims") and not args[0].real:
            return args[0].contents(trace).form[1]
        if function is attribute("sizes"):
            own = args[0].contents(trace)
            return dict(zip(own.form[1], trace.call(np.shape, own.data), strict=True))
        return super().fuse(trace, function, args, kwargs)

    def join(self, trace: Trace, given: Sequence[Container], dtype: Any = None) -> Joint:
        contents = {id(x): x.contents(trace) for x in given}
        sizes: dict[Hashable, int] = {}
        holders: dict[Hashable, list[_Coordinate]] = {}  # Those of one name that conflict.
        miniatures = {}
        for key, own in contents.items():
            _, dims, described, _ = own.form
            for dim, length in zip(dims, own.data.lengths, strict=True):
                if sizes.setdefault(dim, length) != length:
                    raise Unsupported
            versions = [
                _version(trace, name, _Coordinate(its, is_indexed, own.labels[i]), holders)
                for name, its, is_indexed, i in described
            ]
            miniatures[key] = _miniature(own, versions, dtype)
        dims = tuple(sizes)
        data = {key: _placed(own.data, own.form[1], dims) for key, own in contents.items()}
        return Joint(dims, tuple(sizes.values()), data, miniatures, holders)

    def check_call(self, function: Any, joint: Joint, args: Arguments, kwargs: Keywords) -> None:
        """Beside a bare array, and in `np.where`, axes meet by position."""
        given = (*args, *kwargs.values())
        if function is np.where or any(type(x) is StandIn and x.lengths for x in given):
            for x in joint.data.values():
                if x.moves or x.lengths not in ((), joint.shape):
                    raise Unsupported

    def contents_of(self, joint: Joint, outcome: Outcome, data: StandIn, kept: Axes) -> Contents:
        result, dims = outcome.result, tuple(joint.dims[axis] for axis in kept)
        if result.dims != dims:
            raise Unsupported
        sources: list[Held] = []
        described = []
        for name, variable in getattr(result, "_coords", {}).items():
            if "version" not in variable.attrs:  # This call drops the attrs of coordinates.
                raise Unsupported
            own = joint.labels[name][variable.attrs["version"]]
            if own.source not in sources:
                sources.append(own.source)
            described.append((name, own.dims, own.is_indexed, sources.index(own.source)))
        assert outcome.notes
        form = type(result), dims, tuple(described), None
        return Contents(form, outcome.notes, (data,), tuple(sources))

    def folding(
        self,
        name: str,
        dims: Dims,
        /,
        dim: Any = None,
        *,
        axis: Any = None,
        skipna: bool | None = None,
        ddof: int = 0,
        keep_attrs: Any = None,
    ) -> Folding:
        axes = axes_numbered(dims, axes_named(dims, dim) if axis is None else axis)
        return Folding(axes, skipna is not False, ddof)

    def summed(self, axes: Axes, keepdims: bool, x: Any) -> Any:
        return x.reduce(np.sum, axis=axes, keepdims=keepdims)

    def in_pieces(self, kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
        given = [x for x in (*args, *kwargs.values()) if isinstance(x, _KINDS)]
        call = partial(self.call_on, kernel, (args, kwargs), given)
        if datasets := [x for x in given if isinstance(x, xr.Dataset)]:
            names = [n for n in datasets[0].data_vars if all(n in ds.data_vars for ds in datasets)]
            if not names:
                raise ValueError(f"{kernel.__name__}: the Datasets have no variable in common")
            pieces = [
                call([x[n] if isinstance(x, xr.Dataset) else x for x in given]) for n in names
            ]
            return merged(pieces, partial(_as_dataset, names, datasets))
        return self._on_aligned(kernel, args, kwargs, given)

    def _on_aligned(self, kernel: Any, args: Arguments, kwargs: Keywords, given: Any) -> Any:
        """xarray aligns them and gives the labels, and the call is on bare Variables."""
        labelled: list[Any] = [x if isinstance(x, xr.DataArray) else xr.DataArray(x) for x in given]
        aligned = xr.align(*labelled, join=OPTIONS["arithmetic_join"], copy=False)
        bare = [xr.Variable(x.dims, x.data) for x in aligned]
        for x in bare:
            if not (module := adapter(type(x.data))) or not module.is_plain(x.data):
                kernel(x.data)  # For the error that says what is wrong with it.
                raise TypeError(f"{kernel.__name__}: got a DataArray of {type(x.data).__name__}")
        if all(type(x) is xr.Variable and not (x.attrs or x.encoding) for x in given):
            bare = given
        results = self.call_on(kernel, (args, kwargs), given, bare)
        coords = reduce(lambda a, b: a.merge(b).coords, [x.coords for x in aligned])
        return merged([results], lambda found: _labelled(found[0], coords, aligned))


def _version(
    trace: Trace, name: Hashable, own: _Coordinate, holders: dict[Hashable, list[_Coordinate]]
) -> int:
    """Which of the conflicting coordinates of its name this one is."""
    known = holders.setdefault(name, [])
    for version, other in enumerate(known):
        if other.source.ref is own.source.ref:
            return version
        verdict = trace.tape.ask(_agreement, constant(name), other.source, own.source)
        trace.tape.guard_value(verdict)
        if verdict.value and own.is_indexed == other.is_indexed:
            return version
        if verdict.value is not False or own.is_indexed or other.is_indexed:
            raise Unsupported
    known.append(own)
    return len(known) - 1


def _agreement(name: Hashable, first: Any, second: Any) -> bool | None:
    """True for identical coordinates, False for ones that conflict, and None between the two."""
    a, b = first[0][name], second[0][name]
    indexes: list[Any] = [getattr(each[1].get(name), "index", None) for each in (first, second)]
    is_bare_index = not (a.attrs or b.attrs) and all(each is not None for each in indexes)
    if a is b or (indexes[0].equals(indexes[1]) if is_bare_index else a.identical(b)):
        return True
    return None if a.dims != b.dims or a.equals(b) else False


def _miniature(own: Contents, versions: Sequence[int], dtype: Any) -> Miniature:
    kind, dims, described, _ = own.form
    shape, dtype = own.data.lengths, dtype or own.data.element.dtype

    def make(notes: bytes) -> Any:
        name, attrs, encoding = pickle.loads(notes)
        variable = xr.Variable(dims, ones(shape, dtype), attrs, encoding)
        coords = {}
        for (key, its, *_), version in zip(described, versions, strict=True):
            lengths = [variable.sizes[dim] for dim in its]
            values = np.arange(np.prod(lengths)).reshape(lengths) + version
            coords[key] = xr.Variable(its, values, {"version": version})
        if kind is xr.Variable:
            return variable
        made = xr.DataArray(variable, coords, name=name)
        made.encoding = variable.encoding
        return made

    return make


def _placed(data: Any, own: Dims, dims: Dims) -> Any:
    """`data` as it broadcasts against an array with all of `dims`."""
    if own == dims[len(dims) - len(own) :]:
        return data
    in_order = np.transpose(data, [own.index(dim) for dim in dims if dim in own])
    return in_order[tuple(slice(None) if dim in own else None for dim in dims)]


def _labelled(result: Any, coords: Any, sources: Sequence[Any]) -> Any:
    if not isinstance(result, xr.Variable):
        return result
    fitting = [k for k, v in coords.items() if v.sizes.items() <= result.sizes.items()]
    names = {x.name for x in sources}
    made = xr.DataArray(result, name=names.pop() if len(names) == 1 else None)
    made = made.assign_coords(coords.to_dataset().drop_vars(set(coords) - set(fitting)).coords)
    return made.assign_attrs(_common_attrs(sources))


def _common_attrs(sources: Sequence[Any]) -> Any:
    holders = [xr.Dataset(attrs=x.attrs) for x in sources]
    is_kept = OPTIONS["keep_attrs"] is not False
    return xr.merge(holders, combine_attrs="drop_conflicts" if is_kept else "drop").attrs


def _as_dataset(names: Sequence[Hashable], datasets: Sequence[Any], pieces: Sequence[Any]) -> Any:
    """With the coordinates that no variable has, as well."""
    made, first = xr.Dataset(dict(zip(names, pieces, strict=True))), datasets[0]
    used = {name for variable in first.data_vars.values() for name in variable.coords}
    unused = first.coords.to_dataset().drop_vars(used).coords
    return made.assign_coords(unused).assign_attrs(_common_attrs(datasets))


XARRAY = Xarray()


def is_plain(value: Any) -> bool:
    return False


def stand_in(trace: Trace, held: Held, is_callers: bool) -> Proxy:
    if not isinstance(held.value, _KINDS):
        return opaque.stand_in(trace, held, is_callers)
    return XARRAY.stand_in(trace, held, is_callers)
