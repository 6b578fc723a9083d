"""NumPy's masked arrays. A stand-in's label is its mask: a tracer, or False for none."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, ClassVar

import numpy as np

import lanewise as lw
from lanewise.calls.kernel import Kernel
from lanewise.calls.traced import Arguments, Keywords
from lanewise.calls.tree import leaves, map_leaves
from lanewise.interop.containers import run
from lanewise.interop.numpy_spellings.methods import clip_method
from lanewise.interop.stand_in import Methods, StandIn, is_lanewise, on_tracers, stand_ins
from lanewise.ops.definition import operand
from lanewise.trace.tracer import Tracer

_REDUCTIONS = ("all", "any", "cumsum", "max", "mean", "min", "std", "sum", "var")
_DIVISIONS: set[Any] = {np.divide, np.floor_divide, np.remainder, np.fmod}
_DIVISIONS |= {operator.truediv, operator.floordiv, operator.mod}
_MASK_NON_FINITE = {operator.truediv, operator.floordiv, operator.pow}


class Masked(StandIn):
    noun = "a MaskedArray"
    container = np.ma.MaskedArray
    elementwise_methods: ClassVar[Methods] = {
        **StandIn.elementwise_methods,
        "clip": clip_method,
    }

    @classmethod
    def elementwise(cls, spelling: Any, compute: Callable[..., Any], operands: Any) -> Any:
        given = stand_ins(operands)
        results = on_tracers(compute, operands)
        if spelling in (np.select, np.piecewise) or "out" in operands[1]:
            raise cls.refusal(f"call {spelling.__name__} that way", "Use `np.where`.")
        if not is_lanewise(results, [x.tracer for x in given]):
            raise cls.refusal("honour the mask in this call")
        if spelling in (np.where, lw.where):
            condition, *branches = map(_mask_of, operands[0])
            return cls(results, _either(condition, _picked(operands[0][0], *branches)))
        masks = [*map(_mask_of, given), _outside_domain(spelling, operands[0], results)]
        return cls.wrap(results, _either(*masks))

    @classmethod
    def fold(cls, function: Kernel, args: Arguments, kwargs: Keywords) -> Any:
        is_simple = args and isinstance(args[0], Masked) and not stand_ins((args[1:], kwargs))
        if function.__name__ not in _REDUCTIONS or not is_simple:
            raise cls.refusal(f"honour the mask in {function.__name__}", "Use `.filled(value)`.")
        return args[0].reduce_as_numpy(function.__name__, args[1:], kwargs)

    def reduce_as_numpy(self, name: str, args: Arguments, kwargs: Keywords) -> Any:
        if name not in _REDUCTIONS or "out" in kwargs:
            raise self.refusal(f"honour the mask in {name}", "Use `.filled(value)`.")
        x, function = self.tracer, getattr(np, name)
        if self.label is False:
            return Masked(function(x, *args, **kwargs), False)
        mask = self.final_label()
        if name == "cumsum":
            return Masked(function(lw.where(mask, False, x), *args, **kwargs), mask)
        if name in ("max", "min"):
            low, high = (-np.inf, np.inf) if x.type.is_float else (x.type.min, x.type.max)
            kwargs = {"initial": low if name == "max" else high, **kwargs}
        result = function(x, *args, **kwargs, where=~mask)
        axis = args[0] if args else kwargs.get("axis")
        count = np.sum(~mask, axis, keepdims=result.ndim == x.ndim)
        return Masked(result, count <= kwargs.get("ddof", kwargs.get("correction", 0)))

    def final_label(self) -> Any:
        # Always a new tracer, so that a result never shares an argument's mask.
        is_traced = type(self.label) is Tracer
        return self.label.broadcast_to(self.tracer.shape) if is_traced else self.label

    def __getattr__(self, name: str) -> Any:
        if self.label is not None:
            if name in _REDUCTIONS:
                return lambda *args, **kwargs: self.reduce_as_numpy(name, args, kwargs)
            if name == "mask":
                return self.wrap(self._full_mask(), None)
            if name == "filled":
                return self._filled
            if name == "count":
                return partial(np.sum, self.wrap(~self._full_mask(), None))
        return super().__getattr__(name)

    def _full_mask(self) -> Any:
        return operand(self.label).broadcast_to(self.tracer.shape)

    def _filled(self, *fill_value: Any) -> Any:
        if len(fill_value) != 1 or stand_ins(fill_value):
            raise self.refusal("fill with anything but a number", "Write `.filled(0)`.")
        filler = operand(fill_value[0]).to(self.tracer.type)
        return self.wrap(lw.where(self._full_mask(), filler, self.tracer), None)


def _mask_of(x: Any) -> Any:
    return x.label if isinstance(x, StandIn) and x.label is not None else False


def _either(*masks: Any) -> Any:
    traced = [mask for mask in masks if mask is not False]
    return reduce(operator.or_, traced) if traced else False


def _picked(condition: Any, a: Any, b: Any) -> Any:
    if a is False and b is False:
        return False
    return on_tracers(lw.where.apply, ((condition, a, b), {}))


def _outside_domain(spelling: Any, args: Arguments, result: Any) -> Any:
    """What NumPy masks of its own accord, such as the logarithm of a negative number."""
    args = map_leaves(lambda x: x.tracer if isinstance(x, StandIn) else x, args)
    masks = []
    if spelling in _DIVISIONS:
        a, b = map(operand, args)
        masks.append(abs(a) * np.finfo(float).tiny >= abs(b))
    elif domain := np.ma.core.ufunc_domain.get(spelling):  # type: ignore[attr-defined]
        masks.append(domain(*args))
    if spelling in _MASK_NON_FINITE and result.type.is_float:
        masks.append(~lw.isfinite(result))
    return _either(*masks)


def call(kernel: Kernel, args: Arguments, kwargs: Keywords) -> Any:
    first = next(x for x in leaves((args, kwargs)) if isinstance(x, np.ma.MaskedArray))

    def unpack(x: Any) -> tuple[Any, Any]:
        if not isinstance(x, np.ma.MaskedArray):
            return x, None
        return np.asarray(x.data), False if x.mask is np.ma.nomask else np.asarray(x.mask)

    def pack(data: Any, mask: Any) -> Any:
        if not np.ndim(data):
            return np.ma.masked if mask else data
        fill_value = first.fill_value if data.dtype == first.dtype and first.ndim else None
        mask = np.ma.nomask if mask is False else mask
        return np.ma.MaskedArray(data, mask, fill_value=fill_value)

    return run(kernel, Masked, (args, kwargs), unpack, pack)
