"""Tensors viewed as another type, and PyTorch's rules for converting to 8-bit floats."""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import torch

from lanewise.graph.context import Unsupported
from lanewise.graph.expr import Expr, rounded
from lanewise.graph.terms import literal
from lanewise.interop.torch import history
from lanewise.interop.torch.memory import DTYPES, ELEMENTS
from lanewise.interop.torch.spellings.table import unseen
from lanewise.ops.cast import cast
from lanewise.ops.packing import reinterpret
from lanewise.trace import views
from lanewise.trace.proxy import method
from lanewise.trace.stand_in import StandIn, new_array, order_of
from lanewise.trace.state import Trace
from lanewise.types.element import FLOAT8_E8M0FNU, FLOAT32, STORAGE_TYPES, ElementType


def view(function: Any, trace: Trace, x: StandIn, dtype: torch.dtype) -> StandIn:
    element = ELEMENTS[dtype]
    # PyTorch makes wider elements only where the offset and all strides are multiples of them.
    is_aligned = not any(move.subscripts for move in x.moves) and views.is_dense(trace, x)
    if function is not method("view") or (element.bits > x.element.bits and not is_aligned):
        raise Unsupported
    if history.is_tracked(x.term):
        raise Unsupported
    if x.element not in DTYPES and element.bits == x.element.bits:  # No tensor can hold x itself.
        bits = reinterpret(x.whole(trace).expr, element)
        return new_array(trace, trace.library, bits.term, order_of(x.lengths, [x]))
    retyped: StandIn = views.retyped(trace, x, element, dtype)
    return retyped


@cache
def _saturates(element: ElementType) -> bool:
    """It depends on PyTorch's version."""
    with unseen():
        infinity = torch.tensor(math.inf, dtype=torch.float32, device="cpu")
        return math.isfinite(infinity.to(DTYPES[element]).float())


def converted(x: Expr, element: ElementType) -> Expr:
    """`x.to(dtype)`. PyTorch reaches an 8-bit float by way of float32."""
    saturate = False
    if element in STORAGE_TYPES and x.type is not element:
        if element is FLOAT8_E8M0FNU:  # PyTorch drops the sign, where ml_dtypes gives NaN.
            raise Unsupported
        x, saturate = Expr(rounded(x.term)).to(FLOAT32), _saturates(element)
    result: Expr = cast(x, element, saturate=saturate)
    return result


def with_mask_wrapped(operator: Any, x: Any, mask: Any) -> Any:
    """A bitwise operator. PyTorch takes 0x80000000 beside int32 as those bits, unlike NumPy."""
    if type(x) is Expr and type(mask) is int and x.type.is_integer and mask > int(x.type.max):
        mask = Expr(literal(mask, x.type))
    return operator(x, mask)
