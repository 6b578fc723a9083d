"""NumPy's masked arrays. The data under a mask is `numpy.ma`'s too, since `.data` shows it.

A form is `(class, presence)`, where the presence says when the mask is an array and not `nomask`.
"""

from __future__ import annotations

import operator
import pickle
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

import lanewise as lw
from lanewise.graph.context import Unsupported
from lanewise.interop.containers.container import Container, Contents, Family
from lanewise.interop.containers.trials import (
    Outcome,
    checked,
    containers_in,
    direct_containers,
    is_elementwise,
    is_operand,
    on_data,
    ones,
    pickled,
    try_out,
)
from lanewise.ops.reductions.folding import Reduction
from lanewise.runtime.entries.interpreter import Opcode
from lanewise.trace.arrays import call_on_arrays
from lanewise.trace.numpy import is_plain as is_plain_array
from lanewise.trace.proxy import COMPARISONS, Proxy, method
from lanewise.trace.spellings import is_lanewise
from lanewise.trace.stand_in import StandIn
from lanewise.trace.state import Arguments, Keywords, Trace
from lanewise.trace.tape import Held, constant
from lanewise.trace.tree import leaves, map_leaves
from lanewise.trace.varying import pinned
from lanewise.types.element import FLOAT64

NEVER, IF_ANY, ALWAYS = range(3)

_DOMAINS: dict[Any, Any] = vars(np.ma.core)["ufunc_domain"]
_FILLS: dict[Any, Any] = vars(np.ma.core)["ufunc_fills"]
_FOLDS = ("all", "any", "max", "mean", "min", "std", "sum", "var")
_LIBRARY_FOLDS = {f: name for name in _FOLDS for f in (method(name), getattr(np, name))}
_UFUNC_NAMES = {"sub": "subtract", "mul": "multiply", "truediv": "divide", "pow": "power"}
_UFUNC_NAMES |= {"add": "add", "floordiv": "floor_divide", "mod": "remainder", "abs": "absolute"}
_UFUNC_NAMES |= {"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor"}
_UFUNC_NAMES |= {"neg": "negative", "pos": "positive", "invert": "invert"}
_UFUNCS = {getattr(operator, f"__{k}__"): getattr(np, name) for k, name in _UFUNC_NAMES.items()}
_UFUNCS[abs] = np.absolute


class Masked(NamedTuple):
    """An operand or a result. A plain array or number has the mask False."""

    data: Any
    mask: Any = False
    presence: int = NEVER


def _either(*masks: Any) -> Any:
    traced = [mask for mask in masks if mask is not False]
    return reduce(operator.or_, traced) if traced else False


def _under(mask: Any, hidden: Any, data: Any) -> Any:
    return data if mask is False else np.where(mask, np.astype(hidden, data.element.dtype), data)


def _divides_by_zero(a: Any, b: Any) -> Any:
    return abs(a) * np.finfo(float).tiny >= abs(b)


def _arithmetic(function: Any, a: Masked, b: Masked, fill_value: Any) -> Masked:
    mask = _either(a.mask, b.mask)
    return Masked(_under(mask, a.data, function(a.data, b.data)), mask, max(a.presence, b.presence))


def _division(function: Any, a: Masked, b: Masked, fill_value: Any) -> Masked:
    data: Any = function(a.data, b.data)
    mask = _either(~np.isfinite(data), a.mask, b.mask, _divides_by_zero(a.data, b.data))
    can_hold, data = (
        np.can_cast(a.data.element.dtype, data.element.dtype),
        np.where(mask, False, data),
    )
    if can_hold:
        data = data + mask * a.data
    return Masked(data, mask, ALWAYS)


def _power(function: Any, a: Masked, b: Masked, fill_value: Any) -> Masked:
    mask = _either(a.mask, b.mask)
    data = _under(mask, a.data, function(a.data, b.data))
    if not data.element.is_float:
        return Masked(data, mask, IF_ANY)
    is_invalid = ~np.isfinite(data)
    data = np.where(is_invalid, data.element.dtype.type(fill_value), data)
    return Masked(data, _either(mask, is_invalid), IF_ANY)


def _comparison(function: Any, a: Masked, b: Masked, fill_value: Any) -> Masked:
    data, mask = function(a.data, b.data), _either(a.mask, b.mask)
    if mask is not False and function in (operator.eq, operator.ne):
        data = np.where(mask, function(a.mask, b.mask), data)
    return Masked(data, mask, IF_ANY)


_OPERATORS: dict[Any, Callable[..., Masked]] = {
    **dict.fromkeys((operator.add, operator.sub, operator.mul), _arithmetic),
    **dict.fromkeys((operator.truediv, operator.floordiv), _division),
    **dict.fromkeys((getattr(operator, name) for name in COMPARISONS), _comparison),
    operator.pow: _power,
}
"""Those that MaskedArray defines itself. The others are ufuncs."""


def _ufunc(trace: Trace, ufunc: Any, operands: Sequence[Masked]) -> Masked:
    given = [x.data for x in operands]
    data, mask = trace.call(ufunc, *given), _either(*(x.mask for x in operands))
    if domain := _DOMAINS.get(ufunc):
        if len(given) == 1:
            outside = _either(domain(*given), mask)
        else:
            outside = _divides_by_zero(*(trace.call(np.asarray, x) for x in given))
        fill = data.element.dtype.type(np.ravel(_FILLS[ufunc])[-1])
        data, mask = np.where(outside, fill, data), _either(mask, outside)
    return Masked(data, mask, ALWAYS if len(given) == 1 else IF_ANY)


def _folded(name: str, x: Masked, axis: Any = None, **options: Any) -> Masked:
    """The reduction of the elements that are not masked. It is masked where there are too few."""
    function, (data, mask, presence) = getattr(np, name), x
    if mask is False:
        return Masked(function(data, axis, **options))
    if name == "cumsum":
        mask = mask if axis is not None else np.ravel(mask)
        return Masked(function(np.where(x.mask, False, data), axis, **options), mask, presence)
    if name in ("max", "min"):
        element = data.element
        limits = (-np.inf, np.inf) if element.is_float else (element.min, element.max)
        options["initial"] = limits[name == "min"]
    count = np.sum(~mask, axis, keepdims=options.get("keepdims", False))
    is_lacking = count <= (options.get("ddof") or options.get("correction") or 0)
    return Masked(function(data, axis, where=~mask, **options), is_lacking, presence)


class MaskedArrays(Family):
    noun = "a MaskedArray"
    mutating_methods = frozenset(
        {"harden_mask", "set_fill_value", "shrink_mask", "soften_mask", "unshare_mask"}
    )

    def take_apart(self, real: Any) -> tuple[Any, ...]:
        if not (notes := self.notes_of(real)) or not is_plain_array(real):
            return (None,)
        data, mask = np.asarray(real), real._mask
        if mask is np.ma.nomask:
            return (type(real), NEVER), notes, data
        return ((type(real), ALWAYS), notes, data, mask) if mask.shape == data.shape else (None,)

    def array_count(self, form: Any) -> int:
        return 1 if form[1] == NEVER else 2

    def notes_of(self, real: Any) -> bytes | None:
        if type(real) is not np.ma.MaskedArray:
            return None
        own = vars(real)
        if own["_optinfo"] or own["_baseclass"] is not np.ndarray or not real.ndim:
            return None
        fill = own["_fill_value"]
        fill = None if fill is None else (fill.dtype.str, fill.item())
        return pickled(fill, own["_hardmask"], own["_sharedmask"])

    def build(self, form: Any, notes: bytes, /, *parts: Any) -> Any:
        (data, *masks), (fill, is_hard, is_shared) = parts, pickle.loads(notes)
        made = data.view(np.ma.MaskedArray)
        if masks and (form[1] == ALWAYS or masks[0].any()):
            made._mask = masks[0]
        made._fill_value = None if fill is None else np.array(fill[1], fill[0])
        made._hardmask, made._sharedmask = is_hard, is_shared
        return made

    def fuse(self, trace: Trace, function: Any, args: Arguments, kwargs: Keywords) -> Any:
        if function in _LIBRARY_FOLDS:
            return self._fuse_fold(trace, function, *args, **kwargs)
        if kwargs or not all(map(is_operand, args)):
            raise Unsupported
        first = args[0].kind if isinstance(args[0], Proxy) else args[0].__class__
        rule = None if issubclass(first, np.generic) else _OPERATORS.get(function)
        ufunc = _UFUNCS.get(function, function)
        if not (rule or function is np.where or is_elementwise(ufunc, args)):
            raise Unsupported
        given = containers_in(trace, self, args, kwargs)
        outcome = self._try_out(trace, function, args, given)
        operands = [_opened(trace, x) for x in args]
        arrays = {id(x): x.contents(trace).data for x in given}
        if function is np.where:
            return checked(trace, on_data(np.where, args, {}, arrays), outcome.result, arrays)
        if rule:
            strong = [x._replace(data=trace.call(np.asarray, x.data)) for x in operands]
            if rule is _power:
                for x in given:
                    trace.tape.guard_value(x.contents(trace).notes)
                if (
                    type(args[1]) in (int, float)
                    and outcome.result.dtype == strong[0].data.element.dtype
                ):
                    strong[1] = operands[1]  # So that `x ** 2` is a product.
            result = rule(function, *strong, outcome.result.fill_value)
        else:
            result = _ufunc(trace, ufunc, operands)
        checked(trace, result.data, outcome.result, arrays)
        # `numpy.ma` gives a ufunc's result the very mask of its one operand.
        is_shared = len(args) == 1 and result.mask is operands[0].mask
        return self._wrapped(trace, result, outcome, is_shared)

    def _fuse_fold(self, trace: Trace, function: Any, x: Any, /, **options: Any) -> Any:
        """Over all axes. Along one, the data under the result's mask is left to `numpy.ma`."""
        options = {key: pinned(value) for key, value in options.items()}
        if type(x) is not Container or options not in ({}, {"ddof": 0}, {"ddof": 1}):
            raise Unsupported
        name, own = _LIBRARY_FOLDS[function], _opened(trace, x)
        outcome = self._try_out(trace, partial(function, **options), (x,), [x])
        element = own.data.element
        if 0 in own.data.lengths or element.carrier is not element:
            raise Unsupported
        result = _folded(name, own, **options)
        if name in ("mean", "std", "var"):
            if own.mask is not False and result.data.element is not FLOAT64:
                raise Unsupported  # The type depends on whether there is a mask.
            # `numpy.ma` masks some results that are not finite.
            result = Masked(result.data, _either(result.mask, ~np.isfinite(result.data)))
        data = checked(trace, result.data, outcome.result, {})
        if result.mask is not False and result.mask:
            raise Unsupported
        return data

    def fuse_ours(self, trace: Trace, kernel: Any, args: Arguments, kwargs: Keywords) -> Any:
        name, given = kernel.__name__, direct_containers(args, kwargs)
        opened = {id(x): _opened(trace, x) for x in given}
        outcome = self._try_out(trace, lambda first, *_: np.absolute(first), tuple(given), given)
        if isinstance(kernel.definition, Reduction):
            if name not in (*_FOLDS, "cumsum") or not args or given[-1] is not args[0]:
                raise Unsupported
            bound = kernel.__signature__.bind(*args, **kwargs).arguments
            options = dict(list(bound.items())[1:])
            results = _folded(name, opened[id(args[0])], **options)
            return self._ours(trace, results, outcome, given[0])
        data = {key: x.data for key, x in opened.items()}
        found = on_data(lambda *a, **k: call_on_arrays(trace, kernel, a, k), args, kwargs, data)
        arrays = [*data.values(), *(x for x in leaves((args, kwargs)) if type(x) is StandIn)]
        terms = [y.term for y in leaves(found)], [x.term for x in arrays]
        if not (hasattr(kernel.definition, "arity") or is_lanewise(*terms)):
            raise Unsupported
        masks = [x.mask for x in opened.values()]
        if name == "where" and len(args) == 3:
            condition, a, b = (_opened(trace, x) for x in args)
            is_plain = a.mask is False and b.mask is False
            masks = [
                condition.mask,
                False if is_plain else np.where(condition.data, a.mask, b.mask),
            ]
        mask = _either(*masks)
        return map_leaves(
            lambda y: self._ours(trace, Masked(y, mask, ALWAYS), outcome, given[0]), found
        )

    def _ours(self, trace: Trace, result: Masked, outcome: Outcome, like: Container) -> Any:
        if not result.data.lengths:
            is_masked = result.mask is not False and result.mask
            return trace.sources.note(constant(np.ma.masked)) if is_masked else result.data
        if result.data.element is not like.contents(trace).data.element:
            outcome = Outcome(None, constant(self.notes_of(np.ma.ones(1))))
        presence = NEVER if result.mask is False else ALWAYS
        return self._wrapped(trace, result._replace(presence=presence), outcome)

    def in_pieces(self, kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
        given = [x for x in (*args, *kwargs.values()) if isinstance(x, np.ma.MaskedArray)]
        odd = [x for x in given if not self.notes_of(x)]
        if not odd or (isinstance(kernel.definition, Reduction) and not all(x.ndim for x in odd)):
            raise TypeError(
                f"{kernel.__name__}: cannot honour the mask of a MaskedArray in this call; "
                "use `.filled(value)`"
            )
        plain = {id(x): np.ma.array(np.array(x, ndmin=1), mask=np.ma.getmaskarray(x)) for x in odd}
        results = on_data(kernel, args, kwargs, plain)
        is_single = not any(np.ndim(x) for x in (*args, *kwargs.values()))
        return map_leaves(lambda y: y[0], results) if is_single else results

    def _try_out(
        self, trace: Trace, function: Any, args: Arguments, given: Sequence[Container]
    ) -> Outcome:
        def miniature(own: Contents) -> Callable[[bytes], Any]:
            shape, dtype, has_mask = own.data.lengths, own.data.element.dtype, len(own.arrays) > 1
            masks = [~ones(shape, bool)] * has_mask
            return lambda notes: self.build((None, ALWAYS), notes, ones(shape, dtype), *masks)

        miniatures = {id(x): miniature(x.contents(trace)) for x in given}
        return try_out(trace, self, function, args, {}, miniatures)

    def _wrapped(
        self, trace: Trace, result: Masked, outcome: Outcome, is_shared: bool = False
    ) -> Container:
        data, mask, presence = result
        if not outcome.notes:
            raise Unsupported
        if mask is False and presence != ALWAYS:
            return Container(self, Contents((np.ma.MaskedArray, NEVER), outcome.notes, (data,)))
        if trace.differentiating and mask is not False:
            data = np.where(mask, lw.stop_gradient(data), data)
        arrays = data, mask if is_shared and mask is not False else np.zeros_like(data, bool) | mask
        return Container(self, Contents((np.ma.MaskedArray, presence), outcome.notes, arrays))


def _opened(trace: Trace, x: Any) -> Masked:
    if type(x) is not Container:
        return Masked(x)
    own = x.contents(trace)
    return Masked(own.data, own.arrays[1] if len(own.arrays) > 1 else False, own.form[1])


MASKED_ARRAYS = MaskedArrays()


def is_plain(value: Any) -> bool:
    return False


def stand_in(trace: Trace, held: Held, is_callers: bool) -> Proxy:
    if held.value is not np.ma.masked:
        return MASKED_ARRAYS.stand_in(trace, held, is_callers)
    # There is one stand-in for the constant, so that `is` answers truly.
    trace.tape.guard(Opcode.IS, held, held.value)
    if not trace.sources.knows(held.value):
        own = constant(held.value)
        trace.sources.remember(own, MASKED_ARRAYS.stand_in(trace, own, is_callers=False))
    known: Proxy = trace.sources.note(constant(held.value))
    return known
