"""NumPy's element-wise functions that are not simply one of ours under the same name."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from lanewise import ops
from lanewise.graph.context import Unsupported, current, number_type
from lanewise.graph.expr import Expr, operand
from lanewise.trace.indexing import assigned, write_under_mask
from lanewise.trace.numpy.making import array_of, result_type
from lanewise.trace.numpy.table import as_type, functions, spells
from lanewise.trace.numpy.ufuncs import spell_ufunc
from lanewise.trace.spellings import Translation, as_expr, write_results
from lanewise.trace.stand_in import StandIn
from lanewise.trace.state import Trace
from lanewise.types.element import BOOL, FLOAT64, INT8

_MOST_CANDIDATES = 32


def ufunc(*names: str, is_exact: bool = True) -> Callable[[Translation], Translation]:
    def register(translation: Translation) -> Translation:
        for each in functions(*names):
            spell_ufunc(each, translation, is_exact)
        return translation

    return register


def _floating(x: Any) -> Any:
    x = operand(x)
    return x.to(current().promotion.floating(x.type))


@ufunc("fabs")
def fabs(x: Any) -> Any:
    return abs(_floating(x))


@ufunc("conjugate")
def conjugate(x: Expr) -> Any:
    return x.to(INT8 if x.type is BOOL else x.type)


@ufunc("deg2rad", "radians")
def radians(x: Any) -> Any:
    return _floating(x) * (math.pi / 180)


@ufunc("rad2deg", "degrees")
def degrees(x: Any) -> Any:
    return _floating(x) * (180 / math.pi)


@ufunc("fmax")
def fmax(a: Any, b: Any) -> Any:
    return ops.where(ops.isnan(a), b, ops.where(ops.isnan(b), a, ops.maximum(a, b)))


@ufunc("fmin")
def fmin(a: Any, b: Any) -> Any:
    return ops.where(ops.isnan(a), b, ops.where(ops.isnan(b), a, ops.minimum(a, b)))


@ufunc("heaviside")
def heaviside(x: Any, at_zero: Any) -> Any:
    x = _floating(operand(x).to(result_type(x, at_zero)))
    return ops.where(x == 0, at_zero, ops.maximum(ops.sign(x), 0))


@ufunc("float_power", is_exact=False)
def float_power(a: Any, b: Any) -> Any:
    return ops.pow(operand(a).to(FLOAT64), operand(b).to(FLOAT64))


@ufunc("modf")
def modf(x: Any) -> Any:
    x = _floating(x)
    fraction = ops.copysign(ops.where(ops.isinf(x), 0, x - ops.trunc(x)), x)
    return ops.straight_through(fraction, x), ops.trunc(x)


@spells("where", gives="array")
def where(condition: Any, x: Any, y: Any, /) -> Any:
    return ops.where(operand(condition), x, y)


@spells("clip")
def clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    *,
    min: Any = None,
    max: Any = None,
    dtype: Any = None,
) -> Any:
    given = operand(a), (min if a_min is None else a_min), (max if a_max is None else a_max)
    return ops.clip(*given) if dtype is None else ops.clip.in_dtype(as_type(dtype), *given)


spells(".clip()")(lambda x, min=None, max=None: clip(x, min, max))


@spells("round", "around", ".round()")
def round(a: Any, decimals: int = 0) -> Any:
    x = operand(a)
    if x.type is BOOL or abs(decimals) > 22:
        raise Unsupported
    if x.type.is_integer and decimals >= 0:
        return x.to(x.type)
    if decimals == 0:
        return ops.rint(x)
    # As in NumPy, the scaled value is rounded to x's type before it is to a whole number.
    element, scale = x.type if x.type.is_float else FLOAT64, 10.0 ** abs(decimals)
    whole = ops.rint(ops.cast(x * scale if decimals > 0 else x / scale, element))
    return (whole / scale if decimals > 0 else whole * scale).to(x.type)


spells("fix")(ops.trunc)


@spells("isclose")
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    """Unlike ours, NumPy's is judged in the operands' own float type."""
    b = b if number_type(b) in (int, float) else operand(b) * 1.0
    close = (abs(ops.subtract(a, b * 1.0)) <= atol + rtol * abs(b)) & ops.isfinite(b)
    close = close | ops.equal(a, b)
    return close | ops.isnan(a) & ops.isnan(b) if equal_nan else close


@spells("isposinf")
def isposinf(x: Any) -> Any:
    return ops.equal(x, math.inf)


@spells("isneginf")
def isneginf(x: Any) -> Any:
    return ops.equal(x, -math.inf)


@spells("nan_to_num")
def nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    if not copy:
        raise Unsupported
    x = clean = operand(x)
    if x.type.is_float:
        for is_bad, replacement in (
            (ops.isnan(x), nan),
            (x == math.inf, x.type.max if posinf is None else posinf),
            (x == -math.inf, x.type.min if neginf is None else neginf),
        ):
            clean = ops.where(is_bad, operand(replacement).to(x.type), clean)
    return clean.to(x.type)


@spells("select", gives="array")
def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Any:
    if len(condlist) != len(choicelist) or not condlist:
        raise ValueError("select: takes as many choices as conditions, and at least one")
    result = operand(default).to(result_type(*choicelist, default))
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        if operand(condition).type is not BOOL:
            raise TypeError(f"select: a condition is {operand(condition).type}, but must be bool")
        result = ops.where(condition, choice, result)
    return result


@spells("piecewise", on_stand_ins=True)
def piecewise(trace: Trace, x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    x, pieces = array_of(trace, x), trace.call(list, funclist)
    conditions = (
        [condlist]
        if type(condlist) is StandIn and x.lengths == condlist.lengths
        else trace.call(list, condlist)
    )
    if not x.lengths or any(type(c) is not StandIn or c.lengths != x.lengths for c in conditions):
        raise Unsupported
    masks = [trace.call(np.asarray, c, bool) for c in conditions]
    if len(pieces) == len(masks) + 1:
        masks.append(~reduce(operator.or_, masks))
    if len(pieces) != len(masks):
        raise Unsupported
    y = trace.call(np.zeros_like, x)
    for mask, piece in zip(masks, pieces, strict=True):
        y[mask] = trace.call(piece, x[mask], *args, **kw) if trace.call(callable, piece) else piece
    return y


@spells("copyto", on_stand_ins=True)
def copyto(trace: Trace, dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    element, value = array_of(trace, dst).element, as_expr(trace, src)
    if number_type(src) in (int, float) and (
        casting == "unsafe" or result_type(dst.expr, src) is element
    ):
        value = (
            ops.cast(value, element)
            if element.is_float or value.type.is_float
            else assigned(trace, src, dst)
        )
    elif casting == "unsafe":
        value = ops.cast(value, element)
    if casting not in ("same_kind", "unsafe"):
        raise Unsupported
    write_results(trace, "copyto", value, dst, where)


def _mask_for(trace: Trace, mask: Any, array: StandIn) -> StandIn:
    if array_of(trace, mask).whole(trace).lengths != array.whole(trace).lengths or not mask.lengths:
        raise Unsupported
    found: StandIn = trace.call(np.asarray, mask, bool)
    return found


@spells("putmask", on_stand_ins=True)
def putmask(trace: Trace, a: Any, mask: Any, values: Any) -> None:
    picked, new = _mask_for(trace, mask, array_of(trace, a)), _safely(trace, values, a)
    if new.term.shape not in ((), a.lengths):
        raise Unsupported
    write_results(trace, "putmask", new, a, picked)


def _safely(trace: Trace, values: Any, target: StandIn) -> Expr:
    if type(values) is StandIn and not np.can_cast(values.element.dtype, target.element.dtype):
        raise Unsupported
    return assigned(trace, values, target)


@spells("extract", on_stand_ins=True)
def extract(trace: Trace, condition: Any, arr: Any) -> Any:
    return trace.call(operator.getitem, arr, _mask_for(trace, condition, array_of(trace, arr)))


@spells("place", on_stand_ins=True)
def place(trace: Trace, arr: Any, mask: Any, vals: Any) -> None:
    picked = _mask_for(trace, mask, array_of(trace, arr))
    if type(vals) is StandIn and not vals.storage.selection:
        vals = trace.call(np.ravel, vals)
    if type(vals) is StandIn and not np.can_cast(vals.element.dtype, arr.element.dtype):
        raise Unsupported
    write_under_mask(trace, arr, picked, vals)


@spells("sinc")
def sinc(x: Any) -> Any:
    return ops.sinc(_float64_unless_float(x))


@spells("i0", gives="array")
def i0(x: Any) -> Any:
    return ops.i0(_float64_unless_float(x))


def _float64_unless_float(x: Any) -> Any:
    x = operand(x)
    return x.to(x.type if x.type.is_float else FLOAT64)


@spells("isin", gives="array")
def isin(
    element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False
) -> Any:
    x, candidates = Expr(operand(element).term), operand(test_elements).flat()
    if not 0 < candidates.shape[0] <= _MOST_CANDIDATES:
        raise Unsupported
    tests = (
        x == candidates.sliced(0, slice(i, i + 1)).reindex([]) for i in range(candidates.shape[0])
    )
    found = reduce(operator.or_, tests)
    return ~found if invert else found


@spells("allclose", on_stand_ins=True)
def allclose(trace: Trace, *args: Any, **kwargs: Any) -> Any:
    return trace.call(bool, trace.call(np.all, trace.call(np.isclose, *args, **kwargs)))
