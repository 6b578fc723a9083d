"""Libraries whose arrays follow NumPy's rules, and so share its spellings."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

import numpy as np

from lanewise.trace import opaque
from lanewise.trace.mutation import written_by
from lanewise.trace.numpy.host import NumPy
from lanewise.trace.numpy.table import TRACED_THROUGH, functions
from lanewise.trace.packages import is_within, module_of
from lanewise.trace.proxy import Attribute, Proxy
from lanewise.trace.stand_in import StandIn
from lanewise.trace.state import Arguments, Keywords, Trace
from lanewise.trace.tape import Held

# NumPy does not hand these to the array's library, or their answer is the library's own.
_NOT_NUMPYS = functions(
    *("array", "asanyarray", "asarray", "asarray_chkfinite", "ascontiguousarray", "require"),
    *(".__array_namespace__()", ".device", ".flags", ".item()", ".strides"),
)
# The library's function of such a name is NumPy's.
_SHARED_NAMES = {"all", "any", "clip", "max", "mean", "min", "std", "sum", "var", "where"}
_SHARED_NAMES |= {"ones_like", "zeros_like"}
_SHARED_NAMES |= {name for name, value in vars(np).items() if type(value) is np.ufunc}


class LikeNumPy(NumPy):
    has_scalars = False
    package: str

    @staticmethod
    @abstractmethod
    def signature(array: Any) -> tuple[Any, ...] | None:
        """All that a trace depends on, or None for an array that we do not compute on."""

    def runner(self, segment: Any) -> Any:
        return segment

    def readable(self, trace: Trace, held: Held) -> Held:
        return held

    def is_writable(self, array: Any) -> bool:
        return True

    def stand_in(self, trace: Trace, held: Held, is_callers: bool) -> Proxy:
        trace.tape.guard_type(held)
        signature = trace.tape.ask(self.signature, held)
        trace.tape.guard_value(signature)
        if signature.value is None:
            return opaque.stand_in(trace, held, is_callers)
        trace.fixed_lengths.update(held.value.shape)
        return StandIn(trace.memory.of_array(self, held, is_callers))

    def apply(self, trace: Trace, function: Any, args: Arguments, kwargs: Keywords) -> Any:
        if type(function) is Attribute and not hasattr(self.array_class, function.__name__):
            return self.leave(trace, function, args, kwargs)
        is_scalar_type = isinstance(function, type) and issubclass(function, np.generic)
        name = getattr(function, "__name__", None)
        # NumPy's own code for a function would begin by making NumPy arrays.
        if is_scalar_type or name in TRACED_THROUGH or any(function is f for f in _NOT_NUMPYS):
            return self.leave(trace, function, args, kwargs)
        if name in _SHARED_NAMES and is_within(module_of(function), (self.package,)):
            function = getattr(np, name)
        return super().apply(trace, function, args, kwargs)

    def leave(self, trace: Trace, function: Any, args: Arguments, kwargs: Keywords) -> Any:
        with trace.using(self):
            return trace.effects.call(function, args, kwargs, written_by(function, args, kwargs))
