"""A finished trace, split into the structure that is compiled and the values that are not."""

from __future__ import annotations

import copy
import math
import struct
from collections.abc import Sequence

from lanewise.ir.node import postorder
from lanewise.trace.errors import TraceError
from lanewise.trace.selection import refuse_selections
from lanewise.trace.term import LITERAL, SCALAR, Elementwise, Shape, Term
from lanewise.types.encoding import decode

MAX_TERMS = 50_000
_MANY_TIMES = 16
_PACKING = {"float": "d", "int": "q", "uint": "Q", "bool": "Q"}


class Graph:
    """The terms that `outputs` need, each after its arguments.

    Graphs are equal if they run the same code, whatever their shapes and scalars.
    """

    def __init__(self, outputs: Sequence[Term]) -> None:
        self.outputs = tuple(outputs)
        self.terms = postorder(outputs)
        refuse_selections(self.terms)
        if len(self.terms) > MAX_TERMS:
            raise too_many_terms()
        self.position = position = {term: i for i, term in enumerate(self.terms)}
        self.scalar_terms = [term for term in self.terms if term.operation is SCALAR]
        self._scalars: bytes | None = None
        self.shapes = tuple(term.shape for term in self.terms)

        # Terms that a broadcast repeats many times, which may be worth computing only once.
        self.stretched = {
            arg
            for term in self.terms
            for arg in term.args
            if arg.shape and arg.shape != term.shape
            if 0 < _MANY_TIMES * math.prod(arg.shape) <= math.prod(term.shape)
        }

        # What shares a loop depends on which shapes are equal, but not on what they are.
        kinds: dict[Shape, int] = {}
        self.structure = (
            tuple(
                (
                    term.operation,
                    term.type,
                    None if term.operation is SCALAR else term.detail,
                    len(term.shape),
                    kinds.setdefault(term.shape, len(kinds)),
                    term in self.stretched,
                    *[position[arg] for arg in term.args],
                )
                for term in self.terms
            ),
            tuple(position[term] for term in outputs),
        )
        self._hash = hash(self.structure)

    @property
    def packing(self) -> str:
        """Each scalar takes eight bytes, which the compiled code narrows."""
        return "".join([_PACKING[term.type.kind] for term in self.scalar_terms])

    @property
    def scalars(self) -> bytes:
        if self._scalars is None:
            self._scalars = struct.pack(self.packing, *[term.detail for term in self.scalar_terms])
        return self._scalars

    def with_scalars(self, scalars: bytes) -> Graph:
        """A twin that is only for running: its terms still have the old numbers."""
        twin = copy.copy(self)
        twin._scalars = scalars
        return twin

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Graph) and self.structure == other.structure

    def __str__(self) -> str:
        lines = []
        for i, term in enumerate(self.terms):
            args = [f"v{self.position[arg]}" for arg in term.args]
            if isinstance(term.operation, Elementwise):
                args += [f"{name}={value}" for name, value in term.detail]
            elif term.operation is LITERAL:
                args.append(str(decode(term.detail, term.type.carrier)))
            elif term.detail is not None:
                args.append(str(term.detail))
            call = f"{term.operation.name}({', '.join(args)})"
            lines.append(f"v{i}: {term.type}{list(term.shape)} = {call}")
        results = ", ".join(f"v{self.position[term]}" for term in self.outputs)
        return "\n".join([*lines, f"return {results}"])


def too_many_terms() -> TraceError:
    return TraceError(
        f"a kernel may have at most {MAX_TERMS:,} operations and operands; "
        "split it, or move the Python loop outside it"
    )
