"""One trace for all the calls that differ only in their numbers, as in a fit or an optimiser."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

from lanewise.calls.traced import Signature, Traced, is_number
from lanewise.runtime.native import default_float_mode
from lanewise.trace.guards import Dependencies
from lanewise.trace.varying import Formula, Varying

_MAX_ATTEMPTS = 4
"""After so many traces that failed or took a new branch, a family stops learning."""
_MAX_FAMILIES = 256


def _is_same(a: Any, b: Any) -> bool:
    return a is b or bool(a == b and (a != 0 or str(a) == str(b)))  # -0.0 is not 0.0.


class Family:
    """Calls that are alike but for their top-level numbers. `arguments` includes the keywords'."""

    def __init__(self, arguments: Sequence[Any]) -> None:
        self._first = {i: value for i, value in enumerate(arguments) if is_number(value)}
        self._varying: set[int] = set()
        self._attempts = 0
        self._general: Traced | None = None

    def trace_for(self, arguments: Sequence[Any]) -> Traced | None:
        if not ((general := self._general) and general.formula):
            return None
        with default_float_mode():
            scalars = general.formula(*arguments)
        if scalars is None:
            return None
        return replace(general, graph=general.graph.with_scalars(scalars))

    def learn(
        self, arguments: Sequence[Any], traced: Traced, trace: Callable[[list[Any]], Traced]
    ) -> None:
        """Trace again with stand-ins for the numbers that have varied, and keep that if it agrees.

        The other numbers stay as they are, since one may be an axis or a count.
        """
        varied = {i for i, first in self._first.items() if not _is_same(arguments[i], first)}
        if not varied or self._attempts >= _MAX_ATTEMPTS:
            return
        self._attempts += 1
        varying = self._varying | varied
        formula, given = Formula(len(arguments)), list(arguments)
        for i, first in self._first.items():
            stand_in = Varying(formula, i, arguments[i])
            if i in varying:
                given[i] = stand_in
            else:
                formula.test(_is_same, stand_in, first)
        try:
            twin = trace(given)
        except Exception:  # The real numbers gave a trace, so a stand-in is the cause.
            return
        agrees = twin.is_reusable and twin == traced and twin.graph.shapes == traced.graph.shapes
        if not agrees or formula.is_spoiled:
            return
        formula.finish([term.detail for term in twin.graph.scalar_terms], twin.graph.packing)
        with default_float_mode():
            if formula(*arguments) != traced.graph.scalars:
                return
        self._attempts -= varying != self._varying  # A fit may vary its parameters one by one.
        self._varying, self._general = varying, replace(traced, formula=formula)


def family_of(
    dependencies: Dependencies, signature: Signature, arguments: Sequence[Any]
) -> Family | None:
    if not (dependencies.is_pure and any(map(is_number, arguments))):
        return None
    families: dict[Hashable, Family] = dependencies.memo[Family]
    key = signature.family(arguments)
    if (family := families.get(key)) is None:
        if len(families) >= _MAX_FAMILIES:
            families.clear()
        family = families[key] = Family(arguments)
    return family
