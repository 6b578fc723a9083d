"""All that a caller can see of some values, in a form that can be compared."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from tools.fuzz.worlds import is_array


def flattened(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if type(value) in (tuple, list, dict):
        yield name, f"{type(value).__name__} of {len(value)}"
        for key, item in value.items() if type(value) is dict else enumerate(value):
            yield from flattened(f"{name}[{key!r}]", item)
    else:
        yield name, value


def _package(value: Any) -> str:
    return type(value).__module__.partition(".")[0]


def elements(value: Any) -> np.ndarray:
    if _package(value) == "dask":
        return np.asarray(value.compute(scheduler="synchronous"))
    return np.asarray(value)


def _labels(value: Any) -> Any:
    if isinstance(value, np.ma.MaskedArray) and value is not np.ma.masked:
        return np.ma.getmask(value).tolist(), repr(value._fill_value), value.hardmask
    if _package(value) == "pandas" and hasattr(value, "axes"):
        axes = [(type(axis), axis.name, axis.tolist()) for axis in value.axes]
        return axes, value.attrs, str(value.dtypes), value.name if value.ndim == 1 else None
    if _package(value) == "xarray":
        coords = {k: (v.dims, repr(v.values), v.attrs) for k, v in value.coords.items()}
        return value.dims, value.name, value.attrs, coords, set(value.xindexes)
    return None


def _memory(value: Any) -> np.ndarray | None:
    """pandas copies before it writes, so what its objects share cannot be seen."""
    is_seen = is_array(value) and _package(value) not in ("pandas", "dask")
    return np.asarray(value) if is_seen and value is not np.ma.masked else None


def assert_alike(got: dict[str, Any], expected: dict[str, Any]) -> None:
    """Types, labels and elements, and which values are one object or share memory."""
    ours, theirs = (
        dict(pair for name, value in each.items() for pair in flattened(name, value))
        for each in (got, expected)
    )
    for name, b in theirs.items():
        a = ours.get(name)
        assert type(a) is type(b), f"type: {name} is {type(a)}, not {type(b)}"
        if not (is_array(b) or isinstance(b, float | np.generic)):
            assert a == b, f"value: {name} is {a!r}, not {b!r}"
            continue
        x, y = elements(a), elements(b)
        assert (x.dtype, x.shape) == (y.dtype, y.shape), (
            f"dtype or shape: {name} is {x.dtype}{x.shape}, not {y.dtype}{y.shape}"
        )
        assert _labels(a) == _labels(b), f"labels: {name} has {_labels(a)}, not {_labels(b)}"
        if y.dtype.kind == "f":
            tolerance = 64 * np.finfo(y.dtype).eps
            is_same = np.allclose(x, y, tolerance, tolerance, equal_nan=True)
        else:
            is_same = repr(x.tolist()) == repr(y.tolist())
        assert is_same, f"elements: {name} is\n{x}\nnot\n{y}"

    arrays = [name for name, value in theirs.items() if is_array(value)]
    memories = [{name: _memory(each[name]) for name in arrays} for each in (ours, theirs)]
    for p, q in itertools.combinations(arrays, 2):
        is_one = theirs[p] is theirs[q]
        if _package(theirs[p]) != "dask":  # Dask gives `x` itself for a slice of all of it.
            assert (ours[p] is ours[q]) == is_one, f"identity: `{p} is {q}` must be {is_one}"
        if memories[1][p] is not None and memories[1][q] is not None:
            shares, must = (np.shares_memory(each[p], each[q]) for each in memories)
            assert shares == must, f"memory: `{p}` sharing with `{q}` must be {must}"
