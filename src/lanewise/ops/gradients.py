"""Gradients of functions and kernels, and the two functions that steer them."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from lanewise.calls.kernel import Kernel
from lanewise.calls.tree import leaves, map_leaves
from lanewise.calls.ufunc_keywords import write_results
from lanewise.ir.value import Value
from lanewise.ops.definition import Op, op, operand
from lanewise.ops.reductions import extremes, sums
from lanewise.ops.signatures import ANY
from lanewise.passes.differentiate import pull_back
from lanewise.trace.context import ACTIVE, Trace, literal
from lanewise.trace.purity import declare_pure
from lanewise.trace.term import BROADCAST, Term, Typing
from lanewise.trace.tracer import Tracer
from lanewise.trace.varying import converted, number_type
from lanewise.types.element import BOOL
from lanewise.types.promotion import PYTHON_SCALAR, OperandType, Promotion

__all__ = ["grad", "stop_gradient", "straight_through", "value_and_grad"]


@op(ANY, derivative=(None,))
def stop_gradient(x: Value) -> Value:
    """x, with no gradient passing back through it."""
    return x


def _as_value(promotion: Promotion, operands: Sequence[OperandType], options: Any) -> Typing:
    value, x = operands
    if value.element.is_float and value.strength != PYTHON_SCALAR:
        return (value.element, x.element), value.element
    return ANY(promotion, operands, options)


@op(_as_value, derivative=(None, lambda dy, y, value, x: dy))
def straight_through(value: Value, x: Value) -> Value:
    """Exactly `value`, whose whole gradient goes to x instead."""
    return value


def gradients(
    trace: Trace, seeds: Sequence[tuple[Term, Tracer]], sources: Sequence[Term]
) -> list[Tracer]:
    """The gradient of each source, with its shape and type, given those of some results."""
    found = pull_back(trace, seeds, sources, _Sums())
    return [
        _filled(trace, 0, source) if gradient is None else gradient.to(source.type)
        for source, gradient in zip(sources, found, strict=True)
    ]


class _Sums:
    def total(self, x: Tracer, axes: tuple[int, ...]) -> Tracer:
        total: Tracer = (extremes.any if x.type is BOOL else sums.sum)(x, axes, keepdims=True)
        return total

    def running(self, x: Tracer, axis: int, reverse: bool) -> Tracer:
        running: Tracer = sums.cumsum(x, axis, reverse=reverse)
        return running.to(x.type)


def _filled(trace: Trace, number: int, like: Term) -> Tracer:
    return Tracer(trace, literal(number, like.type)).broadcast_to(like.shape)


class _Derived(Kernel):
    """A kernel that is made from another's trace. Subclasses say how, in `derive`."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        super().__init__(function)
        self.__name__ = self.__qualname__ = name
        self.__doc__ = type(self).__doc__
        self.ufunc_keywords = frozenset({"out"})

    def apply(self, /, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        trace = ACTIVE.get()
        assert trace is not None
        # A library's `no_grad` around this call hides its results, but not the work inside it.
        with getattr(trace.dialect, "differentiating", nullcontext)():
            results = self.derive(args, kwargs)
        for result in leaves(results):
            if type(result) is Tracer:
                result.term = trace.dialect.record(result.term)
        if isinstance(out, tuple) and len(out) == len(leaves(results)):
            pairs = list(zip(out, leaves(results), strict=True))
            if any(target is not None and result is None for target, result in pairs):
                raise TypeError(f"{self.__name__}: `out` has an array where there is no gradient")
            out = tuple(target for target, result in pairs if result is not None)
        return write_results(self.__name__, results, out, None)

    def derive(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError

    def forward(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """The function's results. It gets copies, so that it never updates an input in place."""
        args, kwargs = map_leaves(_copy, (tuple(args), kwargs))
        function = self.traced_function
        return (function.apply if isinstance(function, Kernel) else function)(*args, **kwargs)


class Backward(_Derived):
    """`backward(dy, *inputs, out=None)`: the gradient of each input, given that of the result.

    Several inputs give a tuple, with None for each that is not a float array. For several
    results `dy` is a tuple, which may hold None.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function, f"{function.__name__}.backward")
        self.__signature__ = inspect.signature(lambda dy, /, *inputs, out=None, **kwargs: None)

    def __reduce__(self) -> Any:
        return Backward, (self.traced_function,)

    def derive(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if len(args) < 2:
            raise TypeError(f"{self.__name__}: takes dy, and then the inputs by position")
        dy, *inputs = args
        if isinstance(self.traced_function, Op):
            inputs = [operand(x) if isinstance(x, list | tuple) else x for x in inputs]
        # Beside an array a Python float is a setting, and summing its gradient would be waste.
        numbers = not any(type(x) is Tracer and not x.is_weak for x in leaves(inputs))
        variables = map_leaves(lambda x: _variable(x, numbers), inputs)
        given = iter(leaves(inputs))
        results = self.forward(map_leaves(lambda v: _first(v, next(given)), variables), kwargs)
        found = _gradients_of(variables, self._seeds(dy, results))
        return found[0] if len(found) == 1 else tuple(found)

    def _seeds(self, dy: Any, results: Any) -> list[tuple[Term, Tracer]]:
        ys = leaves(results)
        dys = leaves(dy) if len(ys) > 1 or isinstance(dy, tuple | dict) else [dy]
        if len(dys) != len(ys):
            raise ValueError(f"{self.__name__}: dy has {len(dys)} arrays for {len(ys)} results")
        seeds = []
        for y, given in zip(ys, dys, strict=True):
            if given is None or type(y) is not Tracer:
                continue
            seed = operand(given)
            if seed.shape != y.shape:
                raise ValueError(
                    f"{self.__name__}: dy has shape {seed.shape}, "
                    f"but must have the result's shape {y.shape}"
                )
            seeds.append((y.term, seed))
        return seeds


class _Gradient(_Derived):
    """The gradient of the sum of a function's results."""

    def __init__(self, function: Callable[..., Any], argnums: Any, with_value: bool) -> None:
        maker = "value_and_grad" if with_value else "grad"
        if not callable(function):
            raise TypeError(f"{maker}: got {type(function).__name__}, but takes a function")
        super().__init__(function, f"{maker}({getattr(function, '__name__', 'function')})")
        self.is_single = not isinstance(argnums, Sequence)
        try:
            self.positions = tuple(map(operator.index, [argnums] if self.is_single else argnums))
        except TypeError:
            raise TypeError(f"{maker}: argnums is {argnums!r}, but takes ints") from None
        self.argnums, self.with_value = argnums, with_value

    def __reduce__(self) -> Any:
        return _Gradient, (self.traced_function, self.argnums, self.with_value)

    def derive(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        inputs = list(args)
        for position in self.positions:
            if not -len(args) <= position < len(args):
                raise TypeError(
                    f"{self.__name__}: argnums has {position}, "
                    f"but the call has {len(args)} positional arguments"
                )
            inputs[position] = self._variables(position, args[position])
        results = self.forward(inputs, kwargs)
        ys = [operand(y) for y in leaves(results) if y is not None]
        seeds = [(y.term, _filled(y.trace, 1, y.term)) for y in ys if y.type.is_float]
        if not seeds:
            got = ", ".join(y.type.name for y in ys) or "None"
            raise TypeError(f"{self.__name__}: the function gives {got}, but must give floats")
        found = _gradients_of(tuple(inputs[position] for position in self.positions), seeds)
        found = found[0] if self.is_single else found
        return (results, found) if self.with_value else found

    def _variables(self, position: int, argument: Any) -> Any:
        def convert(x: Any) -> Tracer:
            variable = _variable(x, numbers=True)
            if variable is None:
                got = x.type if type(x) is Tracer else type(x).__name__
                raise TypeError(
                    f"{self.__name__}: argument {position} is {got}, "
                    "but only floats have a gradient"
                )
            return variable

        return map_leaves(convert, argument)


def grad(f: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Kernel:
    """A kernel for the gradient of the sum of `f`'s results, with respect to some arguments.

    A sequence of `argnums` gives a tuple. An argument may be a tuple, list or dict of arrays.
    """
    return _Gradient(f, argnums, with_value=False)


def value_and_grad(f: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Kernel:
    """A kernel that gives `f`'s own result and its `grad`, and shares the work between them."""
    return _Gradient(f, argnums, with_value=True)


declare_pure(grad, value_and_grad)


def _variable(x: Any, numbers: bool) -> Tracer | None:
    """A float `x` as a term of its own, which other uses of the same array do not reach."""
    is_number = number_type(x) is float or (type(x) is Tracer and x.is_weak)
    if is_number and not numbers:
        return None
    if number_type(x) is float:
        x = operand(converted(x, np.float64))
    elif hasattr(number_type(x), "__array__"):
        x = operand(x)
    if type(x) is not Tracer or not x.type.is_float:
        return None
    variable = Tracer(x.trace, Term(BROADCAST, (x.term,), x.type, x.shape))
    variable.is_weak = is_number
    return variable


def _gradients_of(variables: Any, seeds: list[tuple[Term, Tracer]]) -> Any:
    """`variables`, a tree of tracers and None, with its gradient in place of each tracer."""
    tracers = [variable for variable in leaves(variables) if variable is not None]
    found = iter(gradients(tracers[0].trace, seeds, [v.term for v in tracers]) if tracers else ())
    return map_leaves(lambda variable: None if variable is None else next(found), variables)


def _first(preferred: Any, other: Any) -> Any:
    return other if preferred is None else preferred


def _copy(x: Any) -> Any:
    if type(x) is not Tracer:
        return x
    twin = Tracer(x.trace, x.term)
    twin.is_array, twin.is_weak = True, x.is_weak
    return twin
