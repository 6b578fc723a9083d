"""Functions that refuse some values of their parameters, wherever values can be looked at.

Such a function calls `require` as it is traced. In a kernel that does nothing. A direct call on
host arrays first runs its *veto*, a second trace of the function that computes only whether a
requirement is broken. So nothing is written before an error, and a warm call is still replayed.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from lanewise.calls.host import scalar_as_array
from lanewise.calls.kernel import Kernel
from lanewise.calls.library import Library, cpu
from lanewise.calls.traced import Arguments, Keywords, Traced
from lanewise.calls.tree import map_leaves
from lanewise.ops import reductions
from lanewise.ops.definition import Builtin, stacked
from lanewise.trace.inference import broadcast_shapes
from lanewise.trace.tracer import Tracer
from lanewise.types.element import ElementType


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


class CheckedKernel(Kernel):
    """A kernel whose requirements raise `ValueError` in a direct call on host arrays."""

    has_families = False

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._veto, self._explanation = Builtin(self._is_broken), Builtin(self._requirements)
        self._veto.ufunc_keywords = self._explanation.ufunc_keywords = frozenset()

    def specialise(
        self, library: Library, args: Arguments, kwargs: Keywords
    ) -> tuple[Traced, list[Any], bool]:
        traced, arrays, is_reused = super().specialise(library, args, kwargs)
        if library.device is cpu():
            veto, its_arrays, _ = self._veto.specialise(library, args, kwargs)
            if veto.template is not None:
                if veto.template is True or veto.run(library, its_arrays):
                    raise ValueError(f"{self.__name__}: {self._complaint(library, args, kwargs)}")
                traced = replace(traced, veto=veto)
        return traced, arrays, is_reused

    def _complaint(self, library: Library, args: Arguments, kwargs: Keywords) -> str:
        requirements = map_leaves(
            lambda leaf: library.to_numpy(leaf) if library.owns(leaf) else leaf,
            self._explanation.run(library, args, kwargs),
        )
        name, value, holds, wording = next(r for r in requirements if not np.all(r.holds))
        index = tuple(map(int, np.unravel_index(np.argmin(holds), np.shape(holds))))
        culprit = np.broadcast_to(value, np.shape(holds))[index]
        place = f" at index {index}" if index else ""
        return f"{name} is {culprit!s}{place}, but must be {wording}"

    def _requirements(self, /, *args: Any, out: Any = None, **kwargs: Any) -> list[Requirement]:
        requirements: list[Requirement] = []
        token = _REQUIREMENTS.set(requirements)
        try:
            self.apply(*args, **kwargs)
        finally:
            _REQUIREMENTS.reset(token)
        return requirements

    def _is_broken(self, /, *args: Any, **kwargs: Any) -> Any:
        """Whether a requirement is broken; None if Python numbers alone show that none is."""
        conditions = [each.holds for each in self._requirements(*args, **kwargs)]
        if any(holds is False for holds in conditions):
            return True
        if not conditions:
            return None
        is_broken = ~reduce(operator.and_, conditions)
        return reductions.any(is_broken) if is_broken.shape else is_broken


class Checked(CheckedKernel, Builtin):
    """One of the library's functions that has requirements."""

    floats_are_arrays = True

    def prepare(self, args: Arguments, kwargs: Keywords) -> tuple[Arguments, Keywords]:
        args, kwargs = stacked(args, kwargs)
        named = {key: v if key == "out" else scalar_as_array(v) for key, v in kwargs.items()}
        return tuple(map(scalar_as_array, args)), named

    def compute(self, args: Arguments, kwargs: Keywords, dtype: ElementType | None) -> Any:
        # So that a mismatch names this function, and not one that it is written with.
        if shapes := tuple(v.shape for v in (*args, *kwargs.values()) if type(v) is Tracer):
            broadcast_shapes(self.__name__, shapes)
        return super().compute(args, kwargs, dtype)


def checked(function: Callable[..., Any]) -> Checked:
    """Like `builtin`, for a function that calls `require`."""
    return Checked(function)
