"""The body of a `vectorize` kernel, which compiles the function for its arguments."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from lanewise.api.bodies import OfFunction
from lanewise.api.environment import TracedEnvironment
from lanewise.api.failures import checked
from lanewise.api.foreign import call_on_foreign_arrays
from lanewise.api.kernel import Kernel
from lanewise.graph.context import number_type
from lanewise.graph.expr import Expr, number, operand
from lanewise.ops.definition import Function
from lanewise.scalar.compile import vectorized
from lanewise.scalar.errors import Refusal
from lanewise.trace import attributes
from lanewise.trace.arrays import call_on_arrays
from lanewise.trace.errors import TraceError
from lanewise.trace.packages import is_within
from lanewise.trace.proxy import is_proxy
from lanewise.trace.spellings import ufunc_keywords
from lanewise.trace.stand_in import StandIn
from lanewise.trace.state import ACTIVE, Arguments, Keywords, Trace, Traceable
from lanewise.trace.tree import leaves
from lanewise.trace.values import is_number
from lanewise.trace.varying import Varying
from lanewise.types.promotion import PYTHON_TYPES

_PICKED = "picked by where="
"""The keyword, which no parameter can have as its name, that brings the mask to the compiler."""


class OfNumbers(OfFunction):
    def __init__(self, function: Any, name: str) -> None:
        super().__init__(OnElements(function, name), name)

    def inline(self, trace: Trace, args: Arguments, kwargs: Keywords) -> Any:
        if kwargs.get("where") is not None and ufunc_keywords(self.function, frozenset({"where"})):
            kwargs = kwargs | {_PICKED: kwargs["where"]}
        return super().inline(trace, args, kwargs)


class OnElements(Traceable):
    """The function as every array library takes one of ours."""

    def __init__(self, function: Any, name: str) -> None:
        self.__wrapped__, self.__name__ = function, name
        self.__qualname__ = getattr(function, "__qualname__", "<locals>")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return Kernel(self)(*args, **kwargs)

    @property
    def on_foreign_arrays(self) -> Any:
        return functools.partial(call_on_foreign_arrays, self)

    @property
    def definition(self) -> Function:
        return _Definition(self)

    def inline(self, trace: Trace, args: Arguments, kwargs: Keywords) -> Any:
        # An element that is masked, or left out of `x[mask]`, might raise or never finish.
        for x in leaves((args, kwargs)):
            if type(x) is StandIn:
                x.whole(trace)
            elif is_proxy(x) and is_within(x.kind.__module__, ("numpy.ma",)):
                is_present = trace.call(np.logical_not, trace.call(np.ma.getmaskarray, x))
                picked = trace.call(np.logical_and, is_present, kwargs.get(_PICKED, True))
                kwargs = kwargs | {_PICKED: picked}
        return call_on_arrays(trace, self, args, kwargs)


def _on_elements(function: Any, args: Arguments, kwargs: Keywords) -> Any:
    trace = ACTIVE.get()
    assert trace is not None
    function = attributes.read(trace, function, "__wrapped__")
    args, kwargs = tuple(map(_argument, args)), _argument(kwargs)
    call = function, args, kwargs, kwargs.pop(_PICKED, True)
    try:
        try:
            results, failures = vectorized(TracedEnvironment(trace), *call)
        except Refusal:
            # A number that has changed is passed at run time, unless the body needs a constant.
            pinning = TracedEnvironment(trace, pins_numbers=True)
            results, failures = vectorized(pinning, *call)
    except Refusal as refusal:
        trace.refused = TraceError(str(refusal))
        raise trace.refused from None
    return checked(trace, results, failures) if failures else results


class _Definition(Function):
    keywords = frozenset[str]()

    def __init__(self, owner: OnElements) -> None:
        self.owner, self.__name__, self.body = owner, owner.__name__, _on_elements

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _on_elements(self.owner, args, kwargs)


def _argument(value: Any) -> Any:
    """A number or a sequence as an `Expr`. Anything else is compiled in."""
    if weak := PYTHON_TYPES.get(number_type(value)):
        return Expr(number(value, weak.element), is_weak=True)
    if type(value) is dict:
        return {key: _argument(item) for key, item in value.items()}
    if type(value) in (list, tuple, range, Varying) or is_number(value):
        return operand(list(value) if type(value) is range else value)
    if is_proxy(value):
        raise TypeError(f"a function of numbers cannot take this {value.kind.__name__}")
    return value
