"""`Expr`: a term with operators that promote and broadcast, as `Value` is a node with operators."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NoReturn

import numpy as np

from lanewise.graph import indexing, terms
from lanewise.graph.context import current, number_type
from lanewise.graph.indexing import Shape
from lanewise.graph.inference import broadcast_shapes, resolve_types
from lanewise.graph.operation import Elementwise, Options
from lanewise.graph.terms import Apply, Term
from lanewise.types.element import BOOL, FLOAT64, ElementType, element_type
from lanewise.types.promotion import (
    ARRAY,
    PYTHON_SCALAR,
    PYTHON_TYPES,
    ZERO_DIMENSIONAL,
    OperandType,
    Promotion,
)

Binary = Callable[["Expr", Any], "Expr"]

OPERATIONS: dict[str, Elementwise] = {}
"""The public operations by name. `ops` defines those that the operators below stand for."""

_POWER_SHORTCUTS = {2: "square", 0.5: "sqrt", -1: "reciprocal"}
_operand_type = cache(OperandType)


def _unary(name: str) -> Callable[[Expr], Expr]:
    return lambda self: apply(OPERATIONS[name], (self,))


def _binary(name: str) -> Binary:
    return lambda self, other: apply(OPERATIONS[name], (self, other))


def _both_ways(name: str) -> tuple[Binary, Binary]:
    return _binary(name), lambda self, other: apply(OPERATIONS[name], (other, self))


class Expr:
    """An array that is not computed yet. It never changes."""

    __slots__ = ("is_weak", "term")
    __array_ufunc__ = None  # So that a NumPy scalar on the left defers to it.

    def __init__(self, term: Term, is_weak: bool = False) -> None:
        self.term = term
        self.is_weak = is_weak  # Whether it promotes as a Python scalar.

    def __repr__(self) -> str:
        return f"<{self.type} expression of shape {self.term.shape}>"

    @property
    def type(self) -> ElementType:
        return self.term.type

    @property
    def shape(self) -> Shape:
        """Whoever asks may build terms that suit no other lengths. `term.shape` does not count."""
        current().has_read_shape = True
        return self.term.shape

    @property
    def ndim(self) -> int:
        return len(self.term.shape)

    def to(self, element: ElementType) -> Expr:
        """As another type. Unlike `cast`, it does not round to the type that it has."""
        return Expr(convert(self.term, element))

    def broadcast_to(self, shape: Shape) -> Expr:
        if broadcast_shapes("broadcast_to", (self.term.shape, shape)) != shape:
            raise ValueError(f"cannot broadcast shape {self.term.shape} to {shape}")
        return Expr(terms.broadcast(self.term, shape))

    def reindex(self, sources: Sequence[int | None]) -> Expr:
        """Axis i of the result is axis `sources[i]` of this, or new if that is None."""
        own = self.term.shape
        shape = tuple(1 if axis is None else own[axis] for axis in sources)
        places = [sources.index(axis) if axis in sources else None for axis in range(len(own))]
        return Expr(terms.view(self.term, indexing.along(places, own), shape))

    def reshape(self, shape: Shape) -> Expr:
        if math.prod(shape) != math.prod(self.shape):
            raise ValueError(f"cannot reshape {self.shape} to {shape}")
        return Expr(terms.reshape(self.term, shape))

    def flat(self) -> Expr:
        return self if self.ndim == 1 else self.reshape((math.prod(self.shape),))

    def sliced(self, axis: int, part: slice) -> Expr:
        box = [range(length) for length in self.shape]
        box[axis] = box[axis][part]
        return Expr(terms.view(self.term, *indexing.of_box(tuple(box))))

    __add__, __radd__ = _both_ways("add")
    __sub__, __rsub__ = _both_ways("subtract")
    __mul__, __rmul__ = _both_ways("multiply")
    __truediv__, __rtruediv__ = _both_ways("divide")
    __floordiv__, __rfloordiv__ = _both_ways("floor_divide")
    __mod__, __rmod__ = _both_ways("remainder")
    __and__, __rand__ = _both_ways("bitwise_and")
    __or__, __ror__ = _both_ways("bitwise_or")
    __xor__, __rxor__ = _both_ways("bitwise_xor")
    __lshift__, __rlshift__ = _both_ways("bitwise_left_shift")
    __rshift__, __rrshift__ = _both_ways("bitwise_right_shift")
    __rpow__ = _both_ways("pow")[1]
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

    def __pow__(self, exponent: Any) -> Expr:
        kind = number_type(exponent)
        if kind is int and exponent == 2 and type(current().promotion) is Promotion:
            return apply(OPERATIONS["square"], (self,))
        for degree, name in _POWER_SHORTCUTS.items() if kind in (int, float) else ():
            if self.type.is_float and exponent == degree:
                return apply(OPERATIONS[name], (self,))
        return apply(OPERATIONS["pow"], (self, exponent))

    def __bool__(self) -> NoReturn:
        raise TypeError("an Expr has no truth value until it runs: use `where`, or `holds`")


def operand(value: Any) -> Expr:
    """An array, a list or a number as an `Expr`. A Python number gets its default type."""
    if type(value) is Expr:
        return value
    context, kind = current(), number_type(value)
    if weak := PYTHON_TYPES.get(kind):
        return Expr(number(value, context.promotion.common([weak])))
    if issubclass(kind, np.generic):
        return Expr(context.number(value, element_type(kind)))
    return Expr(context.array(value))


def number(value: Any, element: ElementType) -> Term:
    """A Python number as `element`, which must hold it."""
    if element.is_integer and not int(element.min) <= value <= int(element.max):
        raise OverflowError(f"Python integer {value} out of bounds for {element}")
    return current().number(value, element)


def operand_type(value: Any) -> OperandType:
    """The type and strength of an operand. A Python number is weak."""
    if type(value) is not Expr:
        return PYTHON_TYPES.get(number_type(value)) or operand_type(operand(value))
    strength = ARRAY if value.term.shape else ZERO_DIMENSIONAL
    return _operand_type(value.term.type, PYTHON_SCALAR if value.is_weak else strength)


def apply(
    operation: Elementwise,
    operands: Sequence[Any],
    options: Options = (),
    dtype: ElementType | None = None,
) -> Expr:
    """Promote and broadcast `operands`, and apply `operation`."""
    operands = [
        each if type(each) is Expr else _as_operand(operation, position, each)
        for position, each in enumerate(operands)
    ]
    given = tuple(map(operand_type, operands))
    elements, result = resolve_types(operation, current().promotion, given, options, dtype)
    if result is BOOL:
        operands, elements = _compared_exactly(operands, elements)
    elif current().rounds_numbers:
        operands = list(map(_as_stored, operands, elements))
    args = tuple(
        [
            convert(each.term, element) if type(each) is Expr else number(each, element)
            for each, element in zip(operands, elements, strict=True)
        ]
    )
    shape = broadcast_shapes(operation.name, tuple([arg.shape for arg in args]))
    is_weak = not shape and all(strength == PYTHON_SCALAR for _, strength in given)
    return Expr(Apply(args, result, shape, (operation, options)), is_weak)


def convert(term: Term, element: ElementType) -> Term:
    return term if term.type is element else _cast(term, element)


def rounded(term: Term) -> Term:
    """A 16-bit float is carried as float32 until this rounds it."""
    source = terms.under_views(term)
    is_exact = type(source) in (terms.Input, terms.Update) or source.name == "cast"
    return term if term.type.carrier is term.type or is_exact else _cast(term, term.type)


def _cast(term: Term, element: ElementType) -> Term:
    return Apply((term,), element, term.shape, (OPERATIONS["cast"], (("dtype", element),)))


def _as_operand(operation: Elementwise, position: int, value: Any) -> Any:
    if number_type(value) in PYTHON_TYPES:
        return value
    try:
        return operand(value)
    except TypeError as error:
        raise TypeError(f"{operation.name}: argument {position + 1}: {error}") from None


def _as_stored(value: Any, element: ElementType) -> Any:
    is_wider = type(value) is not Expr and element.is_float and element.carrier is not element
    return Expr(_cast(number(value, FLOAT64), element)) if is_wider else value


def _compared_exactly(
    operands: Sequence[Any], elements: Sequence[ElementType]
) -> tuple[list[Any], Sequence[ElementType]]:
    """Python numbers as a comparison sees them: rounded to 16 bits, or beyond any integer."""
    exact = list(operands)
    for i, (value, element) in enumerate(zip(operands, elements, strict=True)):
        if type(value) is Expr:
            continue
        if element.carrier is not element:
            exact[i] = _as_stored(value, element)
        elif element.is_integer and not int(element.min) <= value <= int(element.max):
            exact[i] = math.inf if value > 0 else -math.inf
            return exact, [FLOAT64] * len(exact)
    return exact, elements
