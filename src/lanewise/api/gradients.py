"""The bodies of `grad`, `value_and_grad` and `backward`."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from lanewise.api.bodies import OfFunction, opened
from lanewise.graph.context import number_type
from lanewise.graph.expr import Expr
from lanewise.graph.operation import NoDerivative
from lanewise.graph.terms import Term, Variable
from lanewise.ops.gradients import filled, gradients
from lanewise.trace.arrays import library_of
from lanewise.trace.proxy import is_proxy
from lanewise.trace.spellings import as_expr
from lanewise.trace.stand_in import StandIn, new_array, new_scalar, order_of
from lanewise.trace.state import Arguments, Keywords, Trace
from lanewise.trace.tree import leaves, map_leaves
from lanewise.types.element import FLOAT64


class _Derived(OfFunction):
    """Subclasses say in `derive` what they make of the function's trace."""

    def inline(self, trace: Trace, args: Arguments, kwargs: Keywords) -> Any:
        out = kwargs.get("out")
        args = tuple(map(trace.as_array, args))
        kwargs = {name: value for name, value in kwargs.items() if name != "out"}
        library = library_of(trace, args)
        trace.differentiating += 1
        try:
            with trace.using(library), library.differentiating():
                results = self.derive(trace, args, kwargs)
        except NoDerivative as error:
            raise trace.refusal(
                f"{self.name}: cannot differentiate {error}",
                "Write it with functions that fuse. If its result really is a constant, say so "
                "with `lanewise.stop_gradient` on its arguments.",
            ) from None
        finally:
            trace.differentiating -= 1
        for part in (part for x in leaves(results) if is_proxy(x) for part in x.parts(trace)):
            if part.storage.real is None:  # `no_grad` around this call hides its results.
                part.storage.term = library.record(part.storage.term)
        if isinstance(out, tuple) and len(out) == len(leaves(results)):
            pairs = list(zip(out, leaves(results), strict=True))
            if any(target is not None and result is None for target, result in pairs):
                raise TypeError(f"{self.name}: `out` has an array where there is no gradient")
            out = tuple(target for target, result in pairs if result is not None)
        return self.written(trace, results, out, None)

    def derive(self, trace: Trace, args: Arguments, kwargs: Keywords) -> Any:
        raise NotImplementedError

    def forward(self, trace: Trace, args: Sequence[Any], kwargs: Keywords) -> Any:
        """The function's results. It gets copies, so that it never updates an input in place."""

        def copied(value: Any) -> Any:
            has_arrays = any(
                is_proxy(x) or isinstance(x, np.ndarray) or hasattr(x, "__dlpack__")
                for x in leaves(value)
            )
            return (
                map_leaves(lambda x: _copy(trace, x), opened(trace, value)) if has_arrays else value
            )

        named = {name: copied(value) for name, value in kwargs.items()}
        return opened(trace, trace.call(self.field(trace, "function"), *map(copied, args), **named))


class Backward(_Derived):
    """`backward(dy, *inputs, out=None)`: the gradient of each input, given that of the result.

    Several inputs give a tuple, with None for each that is not a float array. For several
    results `dy` is a tuple, which may hold None.
    """

    def derive(self, trace: Trace, args: Arguments, kwargs: Keywords) -> Any:
        if len(args) < 2:
            raise TypeError(f"{self.name}: takes dy, and then the inputs by position")
        dy, *inputs = args
        if hasattr(self.function, "arity"):  # To an element-wise function, a list is one array.
            inputs = [trace.call(np.asarray, x) if type(x) in (list, tuple) else x for x in inputs]
        dy, inputs = opened(trace, (dy, inputs))
        # Beside an array a Python float is a setting, and summing its gradient would be waste.
        numbers = not any(is_proxy(x) and not getattr(x, "is_weak", False) for x in leaves(inputs))
        variables = map_leaves(lambda x: _variable(trace, x, numbers), inputs)
        given = iter(leaves(inputs))
        results = self.forward(
            trace, map_leaves(lambda v: _first(v, next(given)), variables), kwargs
        )
        found = _gradients_of(trace, variables, self._seeds(trace, dy, results))
        return found[0] if len(found) == 1 else tuple(found)

    def _seeds(self, trace: Trace, dy: Any, results: Any) -> list[tuple[Term, Expr]]:
        ys = leaves(results)
        dys = leaves(dy) if len(ys) > 1 or isinstance(dy, tuple | dict) else [dy]
        if len(dys) != len(ys):
            raise ValueError(f"{self.name}: dy has {len(dys)} arrays for {len(ys)} results")
        seeds = []
        for result, given in zip(ys, dys, strict=True):
            if given is None or not is_proxy(result):
                continue
            y, seed = _data(trace, result), _data(trace, given)
            if seed.term.shape != y.term.shape:
                raise ValueError(
                    f"{self.name}: dy has shape {seed.term.shape}, "
                    f"but must have the result's shape {y.term.shape}"
                )
            seeds.append((y.term, seed))
        return seeds


class Gradient(_Derived):
    """The gradient of the sum of a function's results."""

    def __init__(self, function: Any, argnums: Any, with_value: bool) -> None:
        maker = "value_and_grad" if with_value else "grad"
        if not callable(function):
            raise TypeError(f"{maker}: got {type(function).__name__}, but takes a function")
        super().__init__(function, f"{maker}({getattr(function, '__name__', 'function')})")
        self.is_single, self.with_value = not isinstance(argnums, Sequence), with_value
        try:
            self.positions = tuple(map(operator.index, [argnums] if self.is_single else argnums))
        except TypeError:
            raise TypeError(f"{maker}: argnums is {argnums!r}, but takes ints") from None

    def derive(self, trace: Trace, args: Arguments, kwargs: Keywords) -> Any:
        inputs, positions = list(args), self.field(trace, "positions")
        for position in positions:
            if not -len(args) <= position < len(args):
                raise TypeError(
                    f"{self.name}: argnums has {position}, "
                    f"but the call has {len(args)} positional arguments"
                )
            inputs[position] = self._variables(trace, position, opened(trace, args[position]))
        results = self.forward(trace, inputs, kwargs)
        ys = [_data(trace, y) for y in leaves(results) if y is not None]
        seeds = [(y.term, filled(1, y.term)) for y in ys if y.type.is_float]
        if not seeds:
            got = ", ".join(y.type.name for y in ys) or "None"
            raise TypeError(f"{self.name}: the function gives {got}, but must give floats")
        found = _gradients_of(trace, tuple(inputs[position] for position in positions), seeds)
        found = found[0] if self.field(trace, "is_single") else found
        return (results, found) if self.field(trace, "with_value") else found

    def _variables(self, trace: Trace, position: int, argument: Any) -> Any:
        def convert(x: Any) -> Any:
            variable = _variable(trace, x, numbers=True)
            if variable is None:
                got = (
                    x.element
                    if type(x) is StandIn
                    else (x.kind if is_proxy(x) else x.__class__).__name__
                )
                raise TypeError(
                    f"{self.name}: argument {position} is {got}, but only floats have a gradient"
                )
            return variable

        return map_leaves(convert, argument)


def _data(trace: Trace, x: Any) -> Expr:
    parts = x.parts(trace) if is_proxy(x) else ()
    return Expr(parts[0].term) if parts else as_expr(trace, x)


def _like(trace: Trace, x: Any, term: Term, is_weak: bool = False) -> Any:
    """A new array with these values, in the kind of container that x is."""
    if (type(x) is StandIn and x.storage.is_scalar) or not is_proxy(x):
        return new_scalar(trace, trace.library, term, is_weak)
    (data, *_) = x.parts(trace)
    made = new_array(
        trace, data.dialect if data.lengths else trace.library, term, order_of(term.shape, [data])
    )
    made.is_weak = is_weak
    return made if x is data else x.with_data(trace, made)


def _variable(trace: Trace, x: Any, numbers: bool) -> Any:
    """A float `x` as a term of its own, which other uses of the same array do not reach."""
    is_number = number_type(x) is float or (type(x) is StandIn and x.is_weak)
    is_array = bool(x.parts(trace)) if is_proxy(x) else isinstance(x, np.generic)
    if not (numbers if is_number else is_array):
        return None
    term = trace.number(x, FLOAT64) if number_type(x) is float else _data(trace, x).term
    if not term.type.is_float:
        return None
    return _like(trace, x, Variable((term,), term.type, term.shape, object()), is_number)


def _gradients_of(trace: Trace, variables: Any, seeds: list[tuple[Term, Expr]]) -> Any:
    """`variables`, a tree of stand-ins and None, with its gradient in place of each stand-in."""
    sources = [_variable_of(_data(trace, x).term) for x in leaves(variables) if x is not None]
    found = iter(gradients(seeds, sources) if sources else ())
    return map_leaves(lambda x: None if x is None else _like(trace, x, next(found).term), variables)


def _variable_of(term: Term) -> Term:
    while type(term) is not Variable:  # The library's mode may have wrapped it.
        (term,) = term.args
    return term


def _first(preferred: Any, other: Any) -> Any:
    return other if preferred is None else preferred


def _copy(trace: Trace, x: Any) -> Any:
    is_array = is_proxy(x) and x.parts(trace)
    return (
        _like(
            trace,
            x,
            _data(trace, x).term,
            getattr(x, "is_weak", False) if type(x) is StandIn else False,
        )
        if is_array
        else x
    )
