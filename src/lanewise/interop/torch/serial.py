"""A graph as text, for an exported program. Reading one makes terms, and can call nothing else."""

from __future__ import annotations

import base64
import io
import pickle
import sys
import zlib
from typing import Any

from lanewise.graph import graph
from lanewise.graph.monoid import Monoid
from lanewise.graph.operation import Elementwise
from lanewise.graph.terms import Term
from lanewise.ops.definition import Function
from lanewise.types.element import element_type

_VALUES: dict[str, Any] = {}
"""By its text. What this process wrote is not read back, so it may hold any term."""


def dumps(value: Any) -> str:
    text = base64.b64encode(zlib.compress(pickle.dumps(value, 4))).decode()
    _VALUES[text] = value
    return text


def loads(text: str) -> Any:
    if text not in _VALUES:
        _VALUES[text] = _Reader(io.BytesIO(zlib.decompress(base64.b64decode(text)))).load()
    return _VALUES[text]


def _operation_of(function: Any, name: str) -> Any:
    if not isinstance(function, Function) or name != "operation":
        raise pickle.UnpicklingError(f"a graph cannot hold the attribute {name!r}")
    return vars(function)[name]


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("builtins", "getattr"):
            return _operation_of
        if (module, name) == ("builtins", "object"):  # It keeps a `Variable` apart.
            return object
        found = (
            vars(sys.modules[module]).get(name)
            if module.startswith("lanewise.") and module in sys.modules
            else None
        )
        if isinstance(found, type):
            is_part = issubclass(found, Term | Monoid | Elementwise | tuple)
        else:
            is_part = isinstance(found, Function | Monoid) or found in (
                graph._from_rows,
                element_type,
            )
        if not is_part:
            raise pickle.UnpicklingError(f"a graph cannot hold {module}.{name}")
        return found
