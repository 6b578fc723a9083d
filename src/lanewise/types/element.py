"""The element types, and how to find one from whatever names it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import ml_dtypes
import numpy as np

Kind = Literal["float", "int", "uint", "bool"]


@dataclass(frozen=True, eq=False, repr=False)
class ElementType:
    """One type of array element. Its limits are NumPy scalars of that type."""

    name: str
    kind: Kind
    dtype: np.dtype[Any]

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return element_type, (self.name,)

    @cached_property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @cached_property
    def bits(self) -> int:
        return 8 * self.itemsize

    @cached_property
    def width(self) -> int:
        """The bits that hold the value. A 4-bit type has them in the low half of a byte."""
        return self.bits if self is BOOL else int(self._limits.bits)

    @cached_property
    def is_float(self) -> bool:
        return self.kind == "float"

    @cached_property
    def is_integer(self) -> bool:
        return self.kind in ("int", "uint")

    @cached_property
    def carrier(self) -> ElementType:
        """The type that arithmetic is done in: float32 for the narrower floats, int8 for int4."""
        if self.is_integer and self.width < 8:
            return INT8 if self.kind == "int" else UINT8
        return FLOAT32 if self.is_float and self.itemsize < 4 else self

    @property
    def zero(self) -> Any:
        if self is FLOAT8_E8M0FNU:
            raise AttributeError(f"{self} has no zero")
        return self.dtype.type(0)

    @property
    def one(self) -> Any:
        return self.dtype.type(1)

    @cached_property
    def min(self) -> Any:
        """The most negative finite value."""
        return self.zero if self is BOOL else self.dtype.type(self._limits.min)

    @cached_property
    def max(self) -> Any:
        """The largest finite value."""
        return self.one if self is BOOL else self.dtype.type(self._limits.max)

    @property
    def eps(self) -> Any:
        return self._float_limits.eps

    @property
    def smallest_normal(self) -> Any:
        return self._float_limits.smallest_normal

    @property
    def nan(self) -> Any:
        if self is FLOAT4_E2M1FN:
            raise AttributeError(f"{self} has no NaN")
        return self._float_limits.dtype.type("nan")

    @cached_property
    def has_infinity(self) -> bool:
        return self.is_float and "fn" not in self.name  # "fn" is for finite.

    @cached_property
    def has_negative_zero(self) -> bool:
        return self.is_float and "fnu" not in self.name  # "u" or "uz" is for unsigned (zero).

    @property
    def inf(self) -> Any:
        if not self.has_infinity:
            raise AttributeError(f"{self} has no infinity")
        return self._float_limits.dtype.type("inf")

    @property
    def neg_inf(self) -> Any:
        return -self.inf

    @cached_property
    def fraction_bits(self) -> int:
        """The significand's stored bits: 23 for float32."""
        return int(self._float_limits.nmant)

    @cached_property
    def bias(self) -> int:
        """What the stored exponent exceeds the true one by: 127 for float32."""
        has_subnormals = self.fraction_bits > 0
        return has_subnormals - int(self._float_limits.minexp)

    @property
    def _limits(self) -> Any:
        return self._float_limits if self.is_float else ml_dtypes.iinfo(self.dtype)  # type: ignore[no-untyped-call]

    @property
    def _float_limits(self) -> Any:
        if not self.is_float:
            raise AttributeError(f"{self} is not a float type")
        return ml_dtypes.finfo(self.dtype)  # type: ignore[no-untyped-call]


_BY_NAME: dict[str, ElementType] = {}
BY_DTYPE: dict[np.dtype[Any], ElementType] = {}


def _define(kind: Kind, scalar: type) -> ElementType:
    dtype: np.dtype[Any] = np.dtype(scalar)
    defined = _BY_NAME[dtype.name] = BY_DTYPE[dtype] = ElementType(dtype.name, kind, dtype)
    return defined


BOOL = _define("bool", np.bool_)
INT8 = _define("int", np.int8)
INT16 = _define("int", np.int16)
INT32 = _define("int", np.int32)
INT64 = _define("int", np.int64)
UINT8 = _define("uint", np.uint8)
UINT16 = _define("uint", np.uint16)
UINT32 = _define("uint", np.uint32)
UINT64 = _define("uint", np.uint64)
INT4 = _define("int", ml_dtypes.int4)
UINT4 = _define("uint", ml_dtypes.uint4)
FLOAT4_E2M1FN = _define("float", ml_dtypes.float4_e2m1fn)
FLOAT8_E4M3FN = _define("float", ml_dtypes.float8_e4m3fn)
FLOAT8_E4M3FNUZ = _define("float", ml_dtypes.float8_e4m3fnuz)
FLOAT8_E5M2 = _define("float", ml_dtypes.float8_e5m2)
FLOAT8_E5M2FNUZ = _define("float", ml_dtypes.float8_e5m2fnuz)
FLOAT8_E8M0FNU = _define("float", ml_dtypes.float8_e8m0fnu)
FLOAT16 = _define("float", np.float16)
BFLOAT16 = _define("float", ml_dtypes.bfloat16)
FLOAT32 = _define("float", np.float32)
FLOAT64 = _define("float", np.float64)

FLOAT_TYPES = (FLOAT16, BFLOAT16, FLOAT32, FLOAT64)
INTEGER_TYPES = (INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64)
STORAGE_TYPES = (
    *(INT4, UINT4, FLOAT4_E2M1FN),
    *(FLOAT8_E4M3FN, FLOAT8_E4M3FNUZ, FLOAT8_E5M2, FLOAT8_E5M2FNUZ, FLOAT8_E8M0FNU),
)
"""They have no arithmetic: values are only converted, viewed and moved."""


def signed(bits: int) -> ElementType:
    return _BY_NAME[f"int{bits}"]


def unsigned(bits: int) -> ElementType:
    return _BY_NAME[f"uint{bits}"]


def element_type(t: Any) -> ElementType:
    """The element type for a NumPy, ml_dtypes or torch dtype, or a full name such as "int8"."""
    if isinstance(t, ElementType):
        return t
    if isinstance(t, str):
        name = t
    elif isinstance(t, np.dtype | type):
        name = np.dtype(t).name
    else:
        name = repr(t).removeprefix("torch.")
    if name not in _BY_NAME:
        raise TypeError(f"{name} is not an element type; the types are {', '.join(_BY_NAME)}")
    return _BY_NAME[name]
