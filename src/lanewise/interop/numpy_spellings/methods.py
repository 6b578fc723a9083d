"""The methods and attributes of NumPy's arrays."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lanewise.interop.numpy_spellings import arrays, elementwise, reductions
from lanewise.interop.numpy_spellings.table import translate
from lanewise.trace.errors import missing_attribute
from lanewise.trace.tracer import Tracer


def clip_method(x: Tracer, min: Any = None, max: Any = None, out: Any = None) -> Any:
    return elementwise.clip(x, min, max, out)


def _fill(x: Tracer, value: Any) -> None:
    x[...] = value


def _reshape(x: Tracer, *shape: Any) -> Tracer:
    return arrays.reshape(x, shape[0] if len(shape) == 1 else shape)


def _transpose(x: Tracer, *axes: Any) -> Tracer:
    is_packed = len(axes) == 1 and not isinstance(axes[0], int)
    return arrays.transpose(x, axes[0] if is_packed else axes or None)


_ATTRIBUTES: dict[str, Callable[[Tracer], Any]] = {
    "T": arrays.transpose,
    "mT": lambda x: arrays.swapaxes(x, -1, -2),
    "device": lambda x: "cpu",
    "dtype": lambda x: x.type.dtype,
    "imag": arrays.imag,
    "itemsize": lambda x: x.type.itemsize,
    "nbytes": lambda x: arrays.size(x) * x.type.itemsize,
    "real": arrays.real,
    "size": arrays.size,
}
_METHODS: dict[str, Callable[..., Any]] = {
    "all": reductions.all,
    "any": reductions.any,
    "argmax": reductions.argmax,
    "argmin": reductions.argmin,
    "astype": arrays.astype,
    "clip": clip_method,
    "conj": arrays.real,
    "conjugate": arrays.real,
    "copy": lambda x, order="C": x.__copy__(),
    "cumsum": reductions.cumsum,
    "fill": _fill,
    "flatten": lambda x: arrays.copy(arrays.ravel(arrays.copy(x))),
    "max": reductions.max,
    "mean": reductions.mean,
    "min": reductions.min,
    "ravel": arrays.ravel,
    "reshape": _reshape,
    "round": elementwise.round,
    "squeeze": arrays.squeeze,
    "std": reductions.std,
    "sum": reductions.sum,
    "swapaxes": arrays.swapaxes,
    "transpose": _transpose,
    "var": reductions.var,
}


def attribute(x: Tracer, name: str) -> Any:
    if name in _ATTRIBUTES:
        return _ATTRIBUTES[name](x)
    if name in _METHODS:
        return partial(translate, f"`.{name}`", _METHODS[name], x)
    raise missing_attribute(np.ndarray, name)
