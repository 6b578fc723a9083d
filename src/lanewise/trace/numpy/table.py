"""The table from NumPy's functions to their spellings."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from lanewise.trace.proxy import attribute, method
from lanewise.trace.spellings import Table, Translation
from lanewise.types.element import ElementType, element_type

SPELLINGS = Table()
"""By the function itself, since another library's may have the same name."""

DERIVATIVES: dict[Any, Callable[..., Any]] = {}
"""For calls that are left to NumPy: from the arguments, `CallInfo.pull_back` or None."""

TRACED_THROUGH = {
    *("append", "array_equal", "asarray_chkfinite", "average", "block", "column_stack"),
    *("diff", "dstack", "gradient", "hstack", "iscomplex", "isreal", "isscalar", "iterable"),
    *("meshgrid", "outer", "polyval", "require", "trapezoid", "tril", "triu", "vstack", "angle"),
    *("chebval", "hermval", "hermeval", "lagval", "legval", "polyval2d", "polyvalfromroots"),
    *("vector_norm", "normalize_axis_tuple", "unwrap"),
}
"""NumPy writes these in Python, with functions that we spell. So its own code is traced."""


def functions(*names: str) -> list[Any]:
    """`np.name`, a method for ".name()", or an attribute for ".name". None if NumPy lacks it."""

    def find(name: str) -> Any:
        if name.startswith("."):
            return method(name[1:-2]) if name.endswith("()") else attribute(name[1:])
        root: Any = np
        return reduce(lambda owner, part: getattr(owner, part, None), name.split("."), root)

    return list(map(find, names))


def spells(*names: str, **traits: Any) -> Callable[[Translation], Translation]:
    return SPELLINGS.spells(*functions(*names), **traits)


def as_type(dtype: Any) -> ElementType:
    """NumPy also takes codes such as "f4", and Python's own types."""
    if isinstance(dtype, ElementType):
        return dtype
    if not np.dtype(dtype).isnative:
        raise TypeError("a byte-swapped type")
    return element_type(np.dtype(dtype))


def as_shape(shape: Any) -> tuple[int, ...]:
    return (
        tuple(map(operator.index, shape))
        if isinstance(shape, tuple | list)
        else (operator.index(shape),)
    )
