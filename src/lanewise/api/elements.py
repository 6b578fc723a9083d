"""The body of a `vectorize` kernel: compile the function, and raise what its elements raise."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from lanewise.api.bodies import OfFunction
from lanewise.api.environment import TracedEnvironment
from lanewise.api.foreign import call_on_foreign_arrays
from lanewise.api.kernel import Kernel
from lanewise.graph.context import number_type
from lanewise.graph.expr import Expr, number, operand
from lanewise.ops.definition import Function
from lanewise.ops.movement import holds
from lanewise.scalar.compile import Failure, vectorized
from lanewise.scalar.errors import Refusal
from lanewise.scalar.values import Deferred, mapped
from lanewise.trace import attributes
from lanewise.trace.arrays import call_on_arrays
from lanewise.trace.errors import TraceError
from lanewise.trace.memory import Output
from lanewise.trace.proxy import is_proxy
from lanewise.trace.spellings import ufunc_keywords
from lanewise.trace.stand_in import StandIn, new_array
from lanewise.trace.state import ACTIVE, Arguments, Keywords, Trace, Traceable, untraced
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
        for x in leaves((args, kwargs)):
            if type(x) is StandIn:
                x.whole(trace)  # In `f(x[mask])`, the other elements might raise, or never finish.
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
    if failures:
        _check(trace, results, failures)
    return results


def _check(trace: Trace, results: Any, failures: list[Failure]) -> None:
    is_sound = ~functools.reduce(operator.or_, (failure.where for failure in failures))
    if any(failure.follows_a_loop for failure in failures) and not trace.library.is_lazy:
        # The results are stored beside the answer, so that the loop does not run twice.
        terms = [x.term for x in (*leaves(results), is_sound)]
        arrays = [new_array(trace, trace.library, term, None) for term in terms]
        trace.memory.materialise([array.storage for array in arrays])
    if not holds(is_sound):
        raise _first_error(trace, failures)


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


def _first_error(trace: Trace, failures: list[Failure]) -> BaseException:
    library = trace.library

    def computed(x: Expr) -> np.ndarray[Any, Any]:
        return library.to_numpy(trace.memory.compute(library, Output(x.term)).value)

    reached = np.stack([computed(failure.where) for failure in failures], axis=-1)
    *index, which = map(int, np.unravel_index(np.argmax(reached), reached.shape))

    error = mapped(
        lambda x: computed(x).item(*index) if type(x) is Expr else x, failures[which].error
    )

    def made(value: Any) -> Any:
        if type(value) is Deferred:
            return value.function(*map(made, value.args))
        if type(value) is tuple:
            return tuple(map(made, value))
        if type(value) is dict:
            return {key: made(item) for key, item in value.items()}
        return value

    raised = untraced(made, error)
    exception: BaseException = raised() if isinstance(raised, type) else raised
    element = f"the element at index {tuple(index)}" if index else "these arguments"
    exception.add_note(f"Raised for {element}, at\n{failures[which].place}")
    return exception
