"""Tables of 64-bit words, which is how Python describes work to compiled code."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from lanewise.codegen.builder import Register


class Words:
    """A table. An item that is itself a table is stored as its address, and kept alive."""

    address: int

    def __init__(self, items: Iterable[int | Words], keep: Any = None) -> None:
        self.items: list[Any] = list(items)
        self._kept = keep
        self._words = array("q", [i.address if type(i) is Words else i for i in self.items])
        self.address = self._words.buffer_info()[0]


def owner(table: Words) -> tuple[int, Words]:
    """A table as an entry point's state holds it."""
    return table.address, table


def counted(items: Sequence[int | Words]) -> Words:
    """A table that starts with its length, for `each` to walk."""
    return Words([len(items), *items])


@contextmanager
def each(table: Register) -> Iterator[tuple[Register, Register]]:
    """Loop over a `counted` table of tables, giving each one's number and address."""
    with table.function.counting(0, table[0]) as i:
        yield i, table.pointer(i + 1)
