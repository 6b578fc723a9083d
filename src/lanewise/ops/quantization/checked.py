"""Functions that refuse some values of their parameters, wherever values can be looked at.

Such a function calls `require` as it is traced. In a kernel that does nothing. A direct call on
host arrays first runs a second kernel, which is traced from the same function and computes only
the requirements, so a warm call costs two replays and nothing is written before an error.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from contextvars import ContextVar
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from lanewise.calls.foreign import handler
from lanewise.calls.host import WeakScalar
from lanewise.calls.kernel import Kernel
from lanewise.calls.traced import Arguments, Keywords
from lanewise.ops.definition import Builtin
from lanewise.runtime.cpu import CPU
from lanewise.trace.guards import declare_pure
from lanewise.trace.tracer import Tracer


class Requirement(NamedTuple):
    name: str
    value: Any
    holds: Any
    wording: str


_REQUIREMENTS: ContextVar[list[Requirement] | None] = ContextVar("requirements", default=None)


def require(name: str, value: Any, holds: Tracer | bool, wording: str) -> None:
    """The parameter `name`, whose value is `value`, must be `wording`; `holds` says where it is."""
    requirements = _REQUIREMENTS.get()
    if requirements is not None and holds is not True:
        requirements.append(Requirement(name, value, holds, wording))


class _OnOperands(Kernel):
    """A kernel whose floats are operands, so that a new scale needs no new trace."""

    floats_are_arrays = True

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        super().__init__(function)
        self.__name__ = name
        declare_pure(self)

    def prepare(self, args: Arguments, kwargs: Keywords) -> tuple[Arguments, Keywords]:
        return _map_arguments(_float_as_array, args, kwargs)


class Checked(Builtin):
    """A function whose requirements raise `ValueError` in a direct call on host arrays."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._unchecked = _OnOperands(function, self.__name__)
        self._is_broken = _OnOperands(self._trace_is_broken, self.__name__)
        self._requirements = _OnOperands(self._trace_requirements, self.__name__)
        self._is_broken.ufunc_keywords = self._requirements.ufunc_keywords = frozenset()

    def prepare(self, args: Arguments, kwargs: Keywords) -> tuple[Arguments, Keywords]:
        return args, kwargs

    def dispatch(self, /, *args: Any, **kwargs: Any) -> Any:
        kinds = frozenset(map(type, (*args, *kwargs.values())))
        if Tracer in kinds:
            return self.apply(*args, **kwargs)
        if foreign := handler(kinds):
            # Containers come back here with the arrays that they hold.
            library = hasattr(foreign, "library_for") and foreign.library_for(args, kwargs)
            if library and library.device is CPU:
                self._check(
                    *_map_arguments(
                        lambda v: library.to_numpy(v) if library.owns(v) else v, args, kwargs
                    )
                )
            return foreign.call(self, args, kwargs)
        if not kinds.isdisjoint(_NUMPY_SCALARS):
            args, kwargs = _map_arguments(_numpy_scalar_as_array, args, kwargs)
        if self._check(args, kwargs):
            return self._unchecked(*args, **kwargs)
        # Only a call like this one may be replayed, since a replay does not come back here.
        return super().dispatch(*args, **kwargs)

    def _check(self, args: Arguments, kwargs: Keywords) -> bool:
        """Raise if a requirement is broken. Gives whether that depends on what arrays hold."""
        is_broken = self._is_broken(*args, **kwargs)
        if is_broken is not None and np.any(is_broken):
            for name, value, holds, wording in self._requirements(*args, **kwargs):
                if not np.all(holds):
                    index = np.unravel_index(np.argmin(holds), np.shape(holds))
                    culprit = np.broadcast_to(value, np.shape(holds))[index]
                    place = f" at index {tuple(map(int, index))}" if index else ""
                    raise ValueError(
                        f"{self.__name__}: {name} is {culprit!s}{place}, but must be {wording}"
                    )
        return is_broken is not None

    def _trace_requirements(
        self, /, *args: Any, out: Any = None, where: Any = None, **kwargs: Any
    ) -> list[Requirement]:
        requirements: list[Requirement] = []
        token = _REQUIREMENTS.set(requirements)
        try:
            self.apply(*args, **kwargs)
        finally:
            _REQUIREMENTS.reset(token)
        return requirements

    def _trace_is_broken(self, /, *args: Any, **kwargs: Any) -> Any:
        """Whether a requirement is broken; None if numbers alone show that all hold."""
        conditions = [each.holds for each in self._trace_requirements(*args, **kwargs)]
        if any(holds is False for holds in conditions):
            return True
        return ~reduce(operator.and_, conditions) if conditions else None


def checked(function: Callable[..., Any]) -> Checked:
    """Like `builtin`, for a function that calls `require`."""
    return Checked(function)


_NUMPY_SCALARS = frozenset(kind for kind in np.sctypeDict.values() if issubclass(kind, np.number))


def _map_arguments(
    function: Callable[[Any], Any], args: Arguments, kwargs: Keywords
) -> tuple[Arguments, Keywords]:
    return tuple(map(function, args)), {name: function(value) for name, value in kwargs.items()}


def _float_as_array(value: Any) -> Any:
    return np.array(value).view(WeakScalar) if type(value) is float else value


def _numpy_scalar_as_array(value: Any) -> Any:
    return np.asarray(value) if type(value) in _NUMPY_SCALARS else value
