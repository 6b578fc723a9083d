"""Random numbers that are a function of a key and a position, so that they fuse and repeat."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from lanewise.graph import expr
from lanewise.graph.context import current, number_type
from lanewise.graph.expr import Expr, operand
from lanewise.graph.terms import Index
from lanewise.ir import philox
from lanewise.ir.primitives import select
from lanewise.ir.value import Value
from lanewise.ops.definition import composite, op
from lanewise.ops.signatures import as_given
from lanewise.types.element import (
    FLOAT64,
    FLOAT_TYPES,
    INT64,
    UINT32,
    UINT64,
    ElementType,
    element_type,
)

__all__ = ["random_bits", "random_uniform"]


@op(as_given)
def _random(position: Value, key: Value, *, dtype: ElementType) -> Value:
    position = position.view(UINT64)
    if dtype is FLOAT64:
        a, b, c, d = (word.to(UINT64) for word in philox.block(position >> 1, key))
        bits = select(position & 1 == 0, b << 32 | a, d << 32 | c)
    else:
        bits = philox.word(position, key)
    if not dtype.is_float:
        return bits
    precision = dtype.fraction_bits + 1
    return (bits >> (bits.type.bits - precision)).bits.to(dtype.carrier) * 2.0**-precision


def _drawn(name: str, key: Any, shape: Any, dtype: ElementType) -> Any:
    lengths = tuple(map(operator.index, shape if isinstance(shape, Sequence) else (shape,)))
    if any(length < 0 for length in lengths):
        raise ValueError(f"{name}: shape {lengths} has a negative length")
    if number_type(key) is int:
        if not 0 <= key < 2**64:
            raise ValueError(f"{name}: key is {key}, but must be from 0 to 2**64 - 1")
        key = Expr(expr.number(key, UINT64))
    key = operand(key)
    if not key.type.is_integer or key.ndim:
        raise TypeError(f"{name}: key must be one integer, not {key.type} of shape {key.shape}")
    current().has_read_shape = True
    return _random(Expr(Index((), INT64, lengths)), key.to(UINT64), dtype=dtype)


@composite
def random_bits(key: Any, shape: Any) -> Any:
    """uint32 from Philox4x32-10. An element depends only on the key and its position in C order.

    The key is an integer of up to 64 bits, or a 0-d array of one, whose library and device the
    result has. Element i is word i % 4 of the block for counter i // 4.
    """
    return _drawn("random_bits", key, shape, UINT32)


@composite
def random_uniform(key: Any, shape: Any, dtype: Any = "float32") -> Any:
    """Floats in [0, 1), each made of as many high bits of `random_bits` as its type has digits.

    Element i of float64 takes elements 2i and 2i + 1, as the low and the high half of 64 bits.
    """
    element = element_type(dtype)
    if element not in FLOAT_TYPES:
        raise TypeError(f"random_uniform: dtype is {element}, but must be a float of 16 to 64 bits")
    return _drawn("random_uniform", key, shape, element)
