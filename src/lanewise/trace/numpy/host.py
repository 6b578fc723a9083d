"""NumPy's arrays, on the CPU."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from lanewise.graph.context import number_type
from lanewise.graph.expr import Expr
from lanewise.graph.indexing import Shape
from lanewise.ops.cast import cast
from lanewise.runtime.entries.arrays import Signature
from lanewise.runtime.entries.interpreter import MISSING, Opcode
from lanewise.runtime.native import native
from lanewise.runtime.recycling import RECYCLED_BYTES
from lanewise.schedule.layout import Layout, Strides
from lanewise.trace import opaque, spellings
from lanewise.trace.library import Library
from lanewise.trace.numpy import special
from lanewise.trace.numpy.flags import Flags, note_flags
from lanewise.trace.numpy.table import DERIVATIVES, SPELLINGS, TRACED_THROUGH
from lanewise.trace.packages import module_of
from lanewise.trace.proxy import Attribute, Method, Proxy, attribute, is_proxy, method
from lanewise.trace.segment import Segment, compiled_runner
from lanewise.trace.stand_in import StandIn
from lanewise.trace.state import Arguments, Keywords, Trace, Traceable
from lanewise.trace.tape import Held
from lanewise.trace.tree import leaves
from lanewise.types.element import BY_DTYPE, ElementType, element_type

Array = np.ndarray[Any, Any]


class NumPy(Library):
    has_scalars = True

    def describe(self, array: Array) -> tuple[ElementType, Shape]:
        return BY_DTYPE.get(array.dtype) or element_type(array.dtype), array.shape

    def strides(self, array: Array) -> Strides:
        return array.strides

    def address(self, array: Array) -> int:
        address: int = native().address_of(array)
        return address

    def allocate(self, layout: Layout) -> Array:
        with native().recycling() if layout.nbytes in RECYCLED_BYTES else nullcontext():
            return np.ndarray(layout.shape, layout.type.dtype, None, 0, layout.strides)

    def copy(self, array: Array) -> Array:
        return array.copy("K")

    def to_numpy(self, array: Array) -> Array:
        return np.asarray(array)

    def from_list(self, numbers: Any) -> Array:
        return np.asarray(numbers)

    def is_writable(self, array: Array) -> bool:
        return bool(array.flags.num & _WRITEABLE)

    def launch(self, executable: Any, scalars: bytes, addresses: Sequence[int]) -> None:
        native().launch(scalars, executable.table.address, 0, *addresses)

    def runner(self, segment: Segment) -> Callable[..., Any]:
        return compiled_runner(segment)

    def readable(self, trace: Trace, held: Held) -> Held:
        if type(held.value) is np.ndarray and held.value.dtype.isnative:
            return held
        return trace.tape.call(_as_native, held)

    def scatter_add(self, size: int, index: Any, values: Any) -> Any:
        index, weights = (x.ravel() for x in np.broadcast_arrays(index, values))
        return np.bincount(index, weights, size).astype(values.dtype, copy=False)

    def einsum(self, trace: Trace, subscripts: str, arrays: Sequence[Any]) -> Any:
        return trace.call(np.einsum, subscripts, *arrays, optimize=len(arrays) > 1)

    def as_element(self, trace: Trace, value: Any, element: ElementType) -> Expr:
        kind = value.kind if is_proxy(value) else number_type(value)
        is_exact = kind is bool or kind is element.dtype.type
        is_real = kind in (int, float) or (
            issubclass(kind, np.generic) and np.dtype(kind) in BY_DTYPE
        )
        has_arrays = not issubclass(kind, np.generic) and any(map(is_proxy, leaves(value)))
        if not (is_exact or has_arrays or (is_real and not element.is_integer)):
            # NumPy refuses what does not fit, as NaN and 300 do not in uint8.
            value = trace.effects.call(_stored, (value, element.dtype), {}, is_ours=True)
        converted: Expr = cast(spellings.as_expr(trace, value), element)
        return converted

    def derivative(self, function: Any, args: Arguments, kwargs: Keywords) -> Any:
        rule = (
            DERIVATIVES.get(function)
            if _is_hashable(function) and kwargs.keys() <= {"optimize", "axes"}
            else None
        )
        return rule and rule(*args, *([kwargs["axes"]] if "axes" in kwargs else ()))

    def apply(self, trace: Trace, function: Any, args: Arguments, kwargs: Keywords) -> Any:
        if isinstance(function, Traceable):
            return spellings.call_ours(trace, self, function.definition, args, kwargs)  # type: ignore[attr-defined]
        if (
            type(function) in (Attribute, Method)
            and is_proxy(args[0])
            and not hasattr(args[0].kind, function.__name__)
        ):
            return MISSING
        if function is attribute("flags") and not args[0].storage.is_scalar:
            return Flags(args[0])
        if function is method("setflags"):
            trace.effects.call(function, args, kwargs, args[:1])
            return note_flags(trace, args[0])
        spelling = (
            (SPELLINGS.get(function) or special.spelling(function))
            if _is_hashable(function)
            else None
        )
        if (
            not spelling
            and getattr(function, "__name__", "") in TRACED_THROUGH
            and module_of(function).startswith("numpy")
        ):
            is_dynamic = any(is_proxy(x) and not x.is_constant for x in leaves((args, kwargs)))
            written = getattr(function, "__wrapped__", function)
            if is_dynamic and hasattr(written, "__code__"):
                return trace.step_into(written, args, kwargs)
        return spellings.apply(trace, self, spelling, function, args, kwargs)


NUMPY = NumPy()
_WRITEABLE = 0x400


def _is_hashable(function: Any) -> bool:
    return type(function).__hash__ is not None and not is_proxy(function)


def _as_native(array: Array) -> Array:
    return np.asarray(array, array.dtype.newbyteorder("="))


def _stored(value: Any, dtype: np.dtype[Any]) -> Any:
    array = np.empty(np.shape(value), dtype)
    array[()] = value
    return array[()]


def is_plain(value: Array) -> bool:
    """Whether its elements are of a type that we compute on."""
    return value.dtype in BY_DTYPE or (
        not value.dtype.isnative and value.dtype.newbyteorder() in BY_DTYPE
    )


def stand_in(trace: Trace, held: Held, is_callers: bool) -> Proxy:
    array, library = held.value, trace.host
    if not is_plain(array):
        trace.tape.guard_value(trace.tape.ask(is_plain, _typed(trace, held)))
        return opaque.stand_in(trace, held, is_callers)
    plain = held if type(array) is np.ndarray else trace.tape.ask(np.asarray, _typed(trace, held))
    if plain.is_constant and is_callers:
        trace.fixed_lengths.update(array.shape)
    trace.tape.guard(Opcode.ARRAY, plain, detail=Signature.of(plain.value))
    return StandIn(trace.memory.of_array(library, held, is_callers), library.is_writable(array))


def _typed(trace: Trace, held: Held) -> Held:
    trace.tape.guard_type(held)
    return held
