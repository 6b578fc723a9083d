"""A graph: terms over numbered arrays and scalars, and where their values go."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from lanewise.graph.terms import Term
from lanewise.ir.node import postorder

Order = tuple[int, ...]
"""An array's axes from the innermost in memory out."""


@dataclass(frozen=True)
class Graph:
    """Every array is read as it was before any target is written."""

    outputs: tuple[Term, ...]
    targets: tuple[int | None, ...]
    """For each output, the position of the array that it overwrites, or None for a new one."""
    orders: tuple[Order | None, ...]
    """For each new output, its order in memory, or None to follow the operands."""

    @classmethod
    def of(cls, outputs: Sequence[Term]) -> Graph:
        """The graph whose outputs are all new."""
        nothing = (None,) * len(outputs)
        return cls(tuple(outputs), nothing, nothing)

    @cached_property
    def terms(self) -> list[Term]:
        """Each after its arguments."""
        return postorder(self.outputs)

    def rewritten(self, rule: Callable[[Term, tuple[Term, ...]], Term]) -> Graph:
        """The graph with `rule(term, its new arguments)` in place of each term."""
        return Graph(rewritten(self.outputs, self.terms, rule), self.targets, self.orders)

    def __reduce__(self) -> tuple[Any, ...]:
        """The serial form is a flat list, since a long chain of terms would overflow the stack."""
        position = {term: i for i, term in enumerate(self.terms)}
        rows = [
            (type(term), [position[arg] for arg in term.args], term.type, term.shape, term.detail)
            for term in self.terms
        ]
        return _from_rows, (rows, [position[t] for t in self.outputs], self.targets, self.orders)

    def __str__(self) -> str:
        names = {term: f"v{i}" for i, term in enumerate(self.terms)}
        lines = [
            f"{name}: {term.type}{list(term.shape)} = "
            f"{term.name}({', '.join([*(names[arg] for arg in term.args), *term.notes()])})"
            for term, name in names.items()
        ]
        pairs = list(zip(self.outputs, self.targets, strict=True))
        lines += [f"input({at})[...] = {names[term]}" for term, at in pairs if at is not None]
        results = ", ".join(names[term] for term, at in pairs if at is None)
        return "\n".join([*lines, f"return {results}".strip()])


def rewritten(
    roots: Iterable[Term], terms: Iterable[Term], rule: Callable[[Term, tuple[Term, ...]], Term]
) -> tuple[Term, ...]:
    """`roots` after `rule`. An argument that is not among `terms` stays as it is."""
    new: dict[Term, Term] = {}
    for term in terms:
        new[term] = rule(term, tuple([new.get(arg, arg) for arg in term.args]))
    return tuple(new.get(root, root) for root in roots)


def _from_rows(rows: Sequence[Any], outputs: Sequence[int], targets: Any, orders: Any) -> Graph:
    terms: list[Term] = []
    for kind, args, element, shape, detail in rows:
        terms.append(kind(tuple(terms[i] for i in args), element, shape, detail))
    return Graph(tuple(terms[i] for i in outputs), targets, orders)
