"""Numbers that change from call to call, and the Python arithmetic that a function does on them.

The arithmetic is recorded and done again, by the same operators, for each new call. A comparison
is recorded with its outcome. Any other use of such a number spoils the record.
"""

from __future__ import annotations

import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

_NUMBERS = (int, float, np.number, np.bool_)


class _Step(NamedTuple):
    function: Callable[..., Any]
    operands: Callable[[list[Any]], Sequence[Any]]
    slot: int | None
    """Where the result goes; None for a test."""
    expected: Any
    """The result's type, or a test's outcome."""


class Formula:
    """Gives a graph's packed scalars from a call's arguments, or None if it would trace otherwise.

    Values live in numbered slots: the arguments, and then constants and results.
    """

    def __init__(self, arguments: int) -> None:
        self.arguments = arguments
        self.is_spoiled = False
        self._slots: list[Any] = []
        self._steps: list[_Step] = []

    def __call__(self, *arguments: Any) -> bytes | None:
        values = [*arguments, *self._slots]
        try:
            for function, operands, slot, expected in self._steps:
                result = function(*operands(values))
                if slot is not None:
                    values[slot], result = result, type(result)
                if result is not expected:
                    return None
            return self._pack(*self._results(values))
        except Exception:  # Tracing will raise it again, from the user's own line.
            return None

    def compute(self, function: Callable[..., Any], *operands: Any) -> Varying:
        value = function(*map(_value, operands))
        if not isinstance(value, _NUMBERS):
            self.spoil()
        slot = self._slot(None)
        self._steps.append(_Step(function, self._picker(operands), slot, type(value)))
        return Varying(self, slot, value)

    def test(self, function: Callable[..., Any], *operands: Any) -> Any:
        """`function` gives a bool, Python's or NumPy's."""
        outcome = function(*map(_value, operands))
        self._steps.append(_Step(function, self._picker(operands), None, outcome))
        return outcome

    def spoil(self) -> NoReturn:
        self.is_spoiled = True  # The function may catch the error.
        raise TypeError("a varying number was used in a way that cannot be recorded")

    def finish(self, scalars: Sequence[Any], packing: str) -> None:
        self._results, self._pack = self._picker(scalars), struct.Struct(packing).pack

    def _slot(self, value: Any) -> int:
        if type(value) is Varying:
            return value.slot
        self._slots.append(value)
        return self.arguments + len(self._slots) - 1

    def _picker(self, values: Sequence[Any]) -> Callable[[list[Any]], Sequence[Any]]:
        return picker(list(map(self._slot, values)))


def picker(places: Sequence[int]) -> Callable[[Sequence[Any]], Any]:
    """Gives a sequence of the items at `places`, however few they are."""
    if len(places) > 1:
        return operator.itemgetter(*places)
    return operator.itemgetter(slice(places[0], places[0] + 1 or None) if places else slice(0))


def number_type(value: Any) -> type:
    """`type(value)`, for what may be a varying number."""
    return type(_value(value))


def converted(number: Any, kind: type) -> Any:
    """`kind(number)`, for a number that may be varying."""
    if type(number) is not Varying:
        return kind(number)
    return number if type(number.value) is kind else number.formula.compute(kind, number)


def _value(number: Any) -> Any:
    return number.value if type(number) is Varying else number


def _with_a_number(
    record: Callable[..., Any], function: Callable[..., Any], order: int = 1
) -> Callable[..., Any]:
    def method(self: Varying, other: Any) -> Any:
        if isinstance(other, _NUMBERS):
            return record(self.formula, function, *(self, other)[::order])
        return NotImplemented

    return method


def _both_ways(function: Callable[..., Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    forward, reflected = (_with_a_number(Formula.compute, function, order) for order in (1, -1))
    return forward, reflected


def _alone(record: Callable[..., Any], function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self: record(self.formula, function, self)


class Varying:
    """Stands in for a Python or NumPy number, which is `value` in the call that is traced."""

    __slots__ = ("formula", "slot", "value")

    def __init__(self, formula: Formula, slot: int, value: Any) -> None:
        self.formula, self.slot, self.value = formula, slot, value

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return type(self.value)

    @property
    def dtype(self) -> Any:
        return self.value.dtype

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__ = _both_ways(operator.mod)
    __pow__, __rpow__ = _both_ways(operator.pow)
    __neg__ = _alone(Formula.compute, operator.neg)
    __pos__ = _alone(Formula.compute, operator.pos)
    __abs__ = _alone(Formula.compute, operator.abs)
    item = _alone(Formula.compute, operator.methodcaller("item"))

    __lt__ = _with_a_number(Formula.test, operator.lt)
    __le__ = _with_a_number(Formula.test, operator.le)
    __gt__ = _with_a_number(Formula.test, operator.gt)
    __ge__ = _with_a_number(Formula.test, operator.ge)
    __eq__ = _with_a_number(Formula.test, operator.eq)
    __ne__ = _with_a_number(Formula.test, operator.ne)
    __bool__ = _alone(Formula.test, bool)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if method == "__call__" and not kwargs and all(isinstance(x, _NUMBERS) for x in args):
            return self.formula.compute(ufunc, *args)
        if np.ndarray in map(type, args):
            self.formula.spoil()
        return NotImplemented

    def _spoil(self, *args: Any) -> NoReturn:
        self.formula.spoil()

    __float__ = __int__ = __index__ = __complex__ = __round__ = __trunc__ = _spoil
    __hash__ = __repr__ = __format__ = __getattr__ = _spoil
