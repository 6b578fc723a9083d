"""The type and shape of an operation's result."""

from __future__ import annotations

from functools import lru_cache

from lanewise.graph.indexing import Shape
from lanewise.graph.operation import Elementwise, Options, Typing
from lanewise.types.element import BOOL, STORAGE_TYPES, ElementType
from lanewise.types.promotion import ARRAY, PYTHON_SCALAR, OperandType, Promotion, is_same_kind_cast


@lru_cache(maxsize=4096)
def resolve_types(
    operation: Elementwise,
    promotion: Promotion,
    given: tuple[OperandType, ...],
    options: Options,
    dtype: ElementType | None,
) -> Typing:
    got = ", ".join(operand.element.name for operand in given)
    try:
        stored = [o.element for o in given if o.element in STORAGE_TYPES]
        if stored and not operation.reads_storage:
            raise TypeError(f"takes no {stored[0]}, which is for storage: `cast` it first")
        if dtype in (None, BOOL):
            elements, result = operation.signature(promotion, given, dict(options))
        else:
            forced = [OperandType(dtype, ARRAY)] * len(given)
            elements, result = operation.signature(promotion, forced, dict(options))
            if not all(map(_may_become, given, elements)):
                raise TypeError(f"cannot convert its operands to dtype={dtype} and keep their kind")
        if dtype not in (None, result):
            raise TypeError(f"gives {result}, not dtype={dtype}")
    except TypeError as error:
        raise TypeError(f"{operation.name}: got {got}, but {error}") from None
    return elements, result


def _may_become(operand: OperandType, element: ElementType) -> bool:
    weak_integer = operand.strength == PYTHON_SCALAR and not operand.element.is_float
    return element is BOOL or weak_integer or is_same_kind_cast(operand.element, element)


@lru_cache(maxsize=4096)
def broadcast_shapes(name: str, shapes: tuple[Shape, ...]) -> Shape:
    ndim = max(map(len, shapes))
    axes = zip(*((1,) * (ndim - len(shape)) + shape for shape in shapes), strict=True)
    lengths = [set(axis) - {1} for axis in axes]
    if any(len(axis) > 1 for axis in lengths):
        listed = " and ".join(map(str, shapes))
        raise ValueError(f"{name}: shapes {listed} cannot be broadcast together")
    return tuple(axis.pop() if axis else 1 for axis in lengths)
