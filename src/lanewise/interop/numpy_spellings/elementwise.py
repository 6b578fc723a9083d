"""NumPy's element-wise functions that are not simply one of ours under the same name."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import lanewise as lw
from lanewise.calls.ufunc_keywords import write_results
from lanewise.interop.numpy_spellings.arrays import full_like, result_type
from lanewise.interop.numpy_spellings.table import spells, unsupported
from lanewise.ops.definition import operand
from lanewise.trace.errors import captured_write, refusal
from lanewise.trace.tracer import Tracer
from lanewise.trace.varying import number_type
from lanewise.types.element import BOOL, FLOAT64, INT8, element_type


def _floating(x: Any) -> Any:
    x = operand(x)
    return x.to(x.trace.promotion.floating(x.type))


@spells("fabs")
def fabs(x: Any) -> Any:
    return abs(_floating(x))


@spells("conjugate")
def conjugate(x: Tracer) -> Any:
    return x.to(INT8 if x.type is BOOL else x.type)


@spells("deg2rad", "radians")
def radians(x: Any) -> Any:
    return _floating(x) * (math.pi / 180)


@spells("rad2deg", "degrees")
def degrees(x: Any) -> Any:
    return _floating(x) * (180 / math.pi)


@spells("fmax")
def fmax(a: Any, b: Any) -> Any:
    return lw.where(lw.isnan(a), b, lw.where(lw.isnan(b), a, lw.maximum(a, b)))


@spells("fmin")
def fmin(a: Any, b: Any) -> Any:
    return lw.where(lw.isnan(a), b, lw.where(lw.isnan(b), a, lw.minimum(a, b)))


@spells("heaviside")
def heaviside(x: Any, at_zero: Any) -> Any:
    x = _floating(operand(x).to(element_type(result_type(x, at_zero))))
    return lw.where(x == 0, at_zero, lw.maximum(lw.sign(x), 0))


@spells("float_power")
def float_power(a: Any, b: Any) -> Any:
    return lw.pow(operand(a).to(FLOAT64), operand(b).to(FLOAT64))


@spells("logaddexp2")
def logaddexp2(a: Any, b: Any) -> Any:
    high, low = _floating(lw.maximum(a, b)), _floating(lw.minimum(a, b))
    return high + lw.log1p(lw.exp2(lw.where(high == low, 0, low - high))) * math.log2(math.e)


@spells("modf")
def modf(x: Any) -> Any:
    x = _floating(x)
    return lw.copysign(lw.where(lw.isinf(x), 0, x - lw.trunc(x)), x), lw.trunc(x)


@spells("where")
def where(condition: Any, *branches: Any) -> Any:
    if len(branches) != 2:
        raise refusal(
            "a kernel cannot find the indices at which a condition holds",
            "Use the condition itself, as in `np.where(mask, a, b)` or `y[mask] = f(x[mask])`.",
        )
    return lw.where.apply(condition, *branches).as_array()


@spells("clip")
def clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
    dtype: Any = None,
) -> Any:
    low, high = (min if a_min is None else a_min), (max if a_max is None else a_max)
    return lw.clip.apply(operand(a), low, high, out=out, dtype=dtype)


@spells("round", "around")
def round(a: Any, decimals: int = 0, out: Any = None) -> Any:
    x = operand(a)
    if x.type.is_integer and decimals >= 0:
        rounded = x.to(x.type)
    elif decimals == 0:
        rounded = lw.rint(x)
    else:
        # As in NumPy, the scaled value is rounded to x's type before it is to a whole number.
        element, scale = x.type if x.type.is_float else FLOAT64, 10.0 ** abs(decimals)
        whole = lw.rint(lw.cast(x * scale if decimals > 0 else x / scale, element))
        rounded = (whole / scale if decimals > 0 else whole * scale).to(x.type)
    return write_results("round", rounded, out, None)


@spells("fix")
def fix(x: Any, out: Any = None) -> Any:
    return lw.trunc.apply(x, out=out)


@spells("isclose")
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    """Unlike ours, NumPy's is judged in the operands' own float type."""
    b = b if number_type(b) in (int, float) else operand(b) * 1.0
    close = (abs(lw.subtract.apply(a, b * 1.0)) <= atol + rtol * abs(b)) & lw.isfinite.apply(b)
    close = close | lw.equal.apply(a, b)
    return close | lw.isnan.apply(a) & lw.isnan.apply(b) if equal_nan else close


@spells("isposinf")
def isposinf(x: Any, out: Any = None) -> Any:
    return lw.equal.apply(x, math.inf, out=out)


@spells("isneginf")
def isneginf(x: Any, out: Any = None) -> Any:
    return lw.equal.apply(x, -math.inf, out=out)


@spells("nan_to_num")
def nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    x = clean = operand(x)
    if x.type.is_float:
        for is_bad, replacement in (
            (lw.isnan(x), nan),
            (x == math.inf, x.type.max if posinf is None else posinf),
            (x == -math.inf, x.type.min if neginf is None else neginf),
        ):
            clean = lw.where(is_bad, operand(replacement).to(x.type), clean)
    if copy:
        return clean.to(x.type)
    return x if clean is x else x.assign(clean, "nan_to_num")


@spells("select")
def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Any:
    if len(condlist) != len(choicelist) or not condlist:
        raise ValueError("select: takes as many choices as conditions, and at least one")
    result = operand(default).to(element_type(result_type(*choicelist, default)))
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        if operand(condition).type is not BOOL:
            raise TypeError(f"select: a condition is {operand(condition).type}, but must be bool")
        result = lw.where(condition, choice, result)
    return result.as_array()


@spells("piecewise")
def piecewise(
    x: Any, condlist: Any, funclist: Sequence[Callable[..., Any] | Any], *args: Any, **kw: Any
) -> Any:
    x = operand(x)
    masks = [operand(c).to(BOOL) for c in ([condlist] if type(condlist) is Tracer else condlist)]
    if len(funclist) == len(masks) + 1:
        masks.append(select(masks, [False] * len(masks), True))
    if len(funclist) != len(masks):
        raise ValueError("piecewise: takes a function for each condition, and at most one more")
    y = full_like(x, 0)
    for mask, piece in zip(masks, funclist, strict=True):
        y[mask] = piece(x[mask], *args, **kw) if callable(piece) else piece
    return y


@spells("copyto")
def copyto(dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    if casting not in ("same_kind", "unsafe"):
        raise unsupported("copyto", "casting", casting)
    if casting == "unsafe":
        src = operand(src).to(operand(dst).type)
    elif number_type(src) in (int, float):
        src = operand(src).to(element_type(result_type(dst, src)))
    write_results("copyto", operand(src), dst, where)


@spells("putmask")
def putmask(a: Any, mask: Any, values: Any) -> None:
    if operand(values).shape not in ((), operand(a).shape):
        raise refusal(
            "in a kernel, putmask cannot repeat its values",
            "Write `a[...] = np.where(mask, values, a)`.",
        )
    copyto(a, values, "unsafe", _as_mask_of("putmask", mask, a))


@spells("extract")
def extract(condition: Any, arr: Any) -> Any:
    return operand(arr)[_as_mask_of("extract", condition, arr)]


@spells("place")
def place(arr: Any, mask: Any, vals: Any) -> None:
    if type(arr) is not Tracer:
        raise captured_write()
    arr[_as_mask_of("place", mask, arr)] = vals


def _as_mask_of(name: str, mask: Any, array: Any) -> Tracer:
    if operand(mask).shape != operand(array).shape:
        raise refusal(
            f"in a kernel, {name} cannot reshape its mask", "Give it the shape of the array."
        )
    return operand(mask).to(BOOL)


@spells("sinc")
def sinc(x: Any) -> Any:
    angle = math.pi * operand(x)
    return lw.where(angle == 0, 1, lw.sin(angle) / angle)


@spells("polyval")
def polyval(p: Any, x: Any) -> Any:
    x = operand(x)
    y = full_like(x, 0)
    for coefficient in np.asarray(p):
        y = y * x + coefficient
    return y


@spells("isin")
def isin(
    element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False
) -> Any:
    found = full_like(element, False, bool)
    for candidate in np.ravel(test_elements):
        found = found | (element == candidate)
    return ~found if invert else found
