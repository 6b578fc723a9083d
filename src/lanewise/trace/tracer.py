"""`Tracer`, the stand-in for an array, and how operations apply to it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NoReturn

import numpy as np

from lanewise.locking import load
from lanewise.trace.context import Trace
from lanewise.trace.errors import TraceError, refusal
from lanewise.trace.inference import broadcast_shapes, resolve_types
from lanewise.trace.term import (
    BROADCAST,
    ELEMENTWISE,
    REINDEX,
    Elementwise,
    Options,
    Shape,
    Term,
)
from lanewise.trace.varying import number_type
from lanewise.types.element import BOOL, FLOAT64, ElementType, element_type
from lanewise.types.promotion import (
    ARRAY,
    PYTHON_SCALAR,
    PYTHON_TYPES,
    ZERO_DIMENSIONAL,
    OperandType,
    Promotion,
    is_same_kind_cast,
)

Binary = Callable[["Tracer", Any], "Tracer"]
_POWER_SHORTCUTS = {2: "square", 0.5: "sqrt", -1: "reciprocal"}
_operand_type = cache(OperandType)
_NUMPY_SPELLINGS = "lanewise.interop.numpy_spellings"


def _unary(name: str) -> Callable[[Tracer], Tracer]:
    return lambda self: apply(ELEMENTWISE[name], (self,))


def _binary(name: str) -> Binary:
    return lambda self, other: apply(ELEMENTWISE[name], (self, other))


def _power(base: Tracer, exponent: Any) -> Tracer:
    kind = number_type(exponent)
    if kind is int and exponent == 2 and type(base.trace.promotion) is Promotion:
        return apply(ELEMENTWISE["square"], (base,))
    for degree, name in _POWER_SHORTCUTS.items() if kind in (int, float) else ():
        if base.type.is_float and exponent == degree:
            return apply(ELEMENTWISE[name], (base,))
    return apply(ELEMENTWISE["pow"], (base, exponent))


def _three_forms(name: str, forward: Binary | None = None) -> tuple[Binary, Binary, Binary]:
    """The plain, reflected and in-place methods of an operator."""
    plain = forward or _binary(name)

    def reflected(self: Tracer, other: Any) -> Tracer:
        return apply(ELEMENTWISE[name], (other, self))

    def in_place(self: Tracer, other: Any) -> Tracer:
        result = plain(self, other)
        return result if self.is_immutable_scalar else self.assign(result)

    return plain, reflected, in_place


def _refused(problem: str, advice: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise refusal(problem, advice)

    return refuse


class Tracer:
    """An array whose elements are not known yet. An in-place update replaces its term."""

    __slots__ = ("is_array", "is_shared", "is_weak", "term", "trace")
    __array_priority__ = 10_000

    def __init__(self, trace: Trace, term: Term) -> None:
        self.trace = trace
        self.term = term
        self.is_array = False  # Whether it is an array even if 0-d, as a ufunc's result is not.
        self.is_shared = False  # Whether another tracer is a view of the same memory.
        self.is_weak = False  # Whether it promotes as a Python scalar.
        trace.live_tracers += 1

    def __del__(self) -> None:
        self.trace.live_tracers -= 1

    def __repr__(self) -> str:
        return f"<traced {self.type} array of shape {self.shape}>"

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """So that `isinstance(x, np.ndarray)` takes the branch that it would on a real array."""
        return self.trace.dialect.array_class

    @property
    def type(self) -> ElementType:
        return self.term.type

    @property
    def shape(self) -> Shape:
        self.trace.has_read_shape = True
        return self.term.shape

    @property
    def ndim(self) -> int:
        return len(self.term.shape)

    @property
    def is_immutable_scalar(self) -> bool:
        """NumPy gives 0-d results as scalars, which `+=` replaces instead of updating."""
        return not (self.ndim or self.is_array) and type(self.trace.promotion) is Promotion

    def as_array(self, is_array: bool = True) -> Tracer:
        self.is_array = is_array
        return self

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def to(self, *args: Any, **kwargs: Any) -> Tracer:
        """A new tracer of an `ElementType`; unlike `cast`, it does not round to the type it has.

        With other arguments this is the array library's own `to`.
        """
        if args and type(args[0]) is ElementType:
            return Tracer(self.trace, convert(self.trace, self.term, args[0]))
        converted: Tracer = self.__getattr__("to")(*args, **kwargs)
        return converted

    def broadcast_to(self, shape: Shape) -> Tracer:
        if broadcast_shapes("broadcast_to", (self.term.shape, shape)) != shape:
            raise ValueError(f"cannot broadcast shape {self.shape} to {shape}")
        if shape == self.term.shape:
            return Tracer(self.trace, self.term)
        return Tracer(self.trace, self.trace.term(BROADCAST, (self.term,), self.type, shape))

    def reindex(self, sources: Sequence[int | None]) -> Tracer:
        """Axis i of the result is axis `sources[i]` of this, or new if that is None."""
        shape = tuple(1 if axis is None else self.shape[axis] for axis in sources)
        term = self.trace.term(REINDEX, (self.term,), self.type, shape, tuple(sources))
        return Tracer(self.trace, term)

    def assign(self, value: Tracer, name: str = "in-place update") -> Tracer:
        """Overwrite this array with `value`, by the rules of a ufunc's `out`."""
        if self.is_shared:
            raise refusal(
                "this array shares memory with a view, so a kernel cannot update it",
                "Update a `.copy()`, or write `x = x + y`.",
            )
        if not is_same_kind_cast(value.type, self.type):
            raise TypeError(f"{name}: cannot write a {value.type} result to a {self.type} array")
        shape = self.term.shape
        if broadcast_shapes(name, (value.term.shape, shape)) != shape:
            raise ValueError(
                f"{name}: cannot write a result of shape {value.shape} "
                f"to an array of shape {self.shape}"
            )
        new = value.to(self.type).broadcast_to(shape).term
        self.term = self.trace.dialect.overwrite(self.term, new)
        return self

    __add__, __radd__, __iadd__ = _three_forms("add")
    __sub__, __rsub__, __isub__ = _three_forms("subtract")
    __mul__, __rmul__, __imul__ = _three_forms("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _three_forms("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _three_forms("floor_divide")
    __mod__, __rmod__, __imod__ = _three_forms("remainder")
    __pow__, __rpow__, __ipow__ = _three_forms("pow", _power)
    __and__, __rand__, __iand__ = _three_forms("bitwise_and")
    __or__, __ror__, __ior__ = _three_forms("bitwise_or")
    __xor__, __rxor__, __ixor__ = _three_forms("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _three_forms("bitwise_left_shift")
    __rshift__, __rrshift__, __irshift__ = _three_forms("bitwise_right_shift")
    __lt__ = _binary("less")
    __le__ = _binary("less_equal")
    __gt__ = _binary("greater")
    __ge__ = _binary("greater_equal")
    __eq__ = _binary("equal")  # type: ignore[assignment]
    __ne__ = _binary("not_equal")  # type: ignore[assignment]
    __neg__ = _unary("negative")
    __pos__ = _unary("positive")
    __abs__ = _unary("abs")
    __invert__ = _unary("bitwise_invert")

    def __divmod__(self, other: Any) -> tuple[Tracer, Tracer]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Tracer, Tracer]:
        return other // self, other % self

    __bool__ = _refused(
        "an array's values are not known while a kernel is traced, so it has no truth value",
        "Write `np.where(condition, a, b)` for `if`, and `&`, `|`, `~` for `and`, `or`, `not`.",
    )
    __float__ = __int__ = __index__ = __complex__ = __round__ = __trunc__ = _refused(
        "an array in a kernel cannot become a Python number",
        "Use the array function, such as `np.exp(x)` for `math.exp(x)`, or `x.astype(...)`.",
    )
    __array__ = _refused(
        "an array in a kernel cannot become a NumPy array",
        "Drop the `np.asarray` or `np.array`. If it indexes a captured array, or is stored in "
        "one, pass that as an argument.",
    )
    __iter__ = __contains__ = _refused(
        "a kernel cannot iterate over an array",
        "Pass its parts as separate arguments, or use a reduction such as `x.sum(axis=0)`.",
    )
    __matmul__ = __rmatmul__ = _refused(
        "a kernel cannot multiply matrices", "Do that outside, and pass the product in."
    )

    def __getitem__(self, index: Any) -> Any:
        return load("lanewise.interop.indexing").read(self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        load("lanewise.interop.indexing").write(self, index, value)

    def __copy__(self) -> Tracer:
        return Tracer(self.trace, self.term).as_array(self.is_array)

    def __deepcopy__(self, memo: Any) -> Tracer:
        return self.__copy__()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return load(self.trace.dialect.spellings).attribute(self, name)

    def __array_namespace__(self, api_version: str | None = None) -> Any:
        return load(self.trace.dialect.array_class.__module__.partition(".")[0])

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return load(_NUMPY_SPELLINGS).ufunc(ufunc, method, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return load(_NUMPY_SPELLINGS).function(function, args, kwargs)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return load("lanewise.interop.torch_spellings").function(function, args, kwargs)


_OPERAND_KINDS = {Tracer, *PYTHON_TYPES}


def trace_of(operands: Sequence[Any]) -> Trace:
    """The trace that the tracers among `operands` belong to."""
    traces = {operand.trace for operand in operands if type(operand) is Tracer}
    trace = traces.pop()
    if traces or trace.finished:
        raise refusal(
            "a traced array was kept and used outside the kernel call that made it",
            "Return it from the kernel instead.",
        )
    return trace


def as_tracer(trace: Trace, value: Any) -> Tracer:
    """`value` as an array: a Python number gets its default type, and an array is captured."""
    if type(value) is Tracer:
        return value
    if weak := PYTHON_TYPES.get(number_type(value)):
        return Tracer(trace, trace.number(value, trace.promotion.common([weak])))
    if isinstance(value, np.generic) and value.dtype.kind in "biufV":
        return Tracer(trace, trace.number(value.item(), element_type(value.dtype)))
    return Tracer(trace, trace.capture(value))


def apply(
    operation: Elementwise,
    operands: Sequence[Any],
    options: Options = (),
    dtype: ElementType | None = None,
) -> Tracer:
    """Promote and broadcast `operands`, one of which is a tracer, and record `operation`."""
    trace = trace_of(operands)
    kinds = set(map(type, operands))
    if not kinds <= _OPERAND_KINDS:
        operands = [_as_operand(trace, operation, *numbered) for numbered in enumerate(operands)]
    given = tuple(map(operand_type, operands))
    elements, result = resolve_types(operation, trace.promotion, given, options, dtype)
    if result is BOOL and kinds != {Tracer}:
        operands, elements = _compared_exactly(trace, operands, elements)
    args, shapes = [], []
    for operand, element in zip(operands, elements, strict=True):
        if type(operand) is Tracer:
            args.append(convert(trace, operand.term, element))
            shapes.append(operand.term.shape)
        else:
            args.append(trace.number(operand, element))
    shape = shapes[0] if len(shapes) == 1 else broadcast_shapes(operation.name, tuple(shapes))
    tracer = Tracer(trace, trace.term(operation, tuple(args), result, shape, options))
    tracer.is_weak = not shape and all(strength == PYTHON_SCALAR for _, strength in given)
    return tracer


def convert(trace: Trace, term: Term, element: ElementType) -> Term:
    return term if term.type is element else _cast(trace, term, element)


def _cast(trace: Trace, term: Term, element: ElementType) -> Term:
    return trace.term(ELEMENTWISE["cast"], (term,), element, term.shape, (("dtype", element),))


def operand_type(operand: Any) -> OperandType:
    """The type and strength of a tracer or a Python number."""
    if type(operand) is not Tracer:
        return PYTHON_TYPES[number_type(operand)]
    strength = ARRAY if operand.term.shape else ZERO_DIMENSIONAL
    return _operand_type(operand.term.type, PYTHON_SCALAR if operand.is_weak else strength)


def _as_operand(trace: Trace, operation: Elementwise, position: int, value: Any) -> Any:
    if type(value) is Tracer or number_type(value) in PYTHON_TYPES:
        return value
    try:
        return as_tracer(trace, value)
    except TypeError as error:
        raise TraceError(f"{operation.name}: argument {position + 1}: {error}") from None


def _compared_exactly(
    trace: Trace, operands: Sequence[Any], elements: Sequence[ElementType]
) -> tuple[list[Any], Sequence[ElementType]]:
    """Python numbers as a comparison sees them: rounded to 16 bits, or beyond any integer."""
    exact = list(operands)
    for i, (number, element) in enumerate(zip(operands, elements, strict=True)):
        if type(number) is Tracer:
            continue
        if element.carrier is not element:
            exact[i] = Tracer(trace, _cast(trace, trace.number(number, FLOAT64), element))
        elif element.is_integer and not int(element.min) <= number <= int(element.max):
            exact[i] = math.inf if number > 0 else -math.inf
            return exact, [FLOAT64] * len(exact)
    return exact, elements
