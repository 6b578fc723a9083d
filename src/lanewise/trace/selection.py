"""`x[mask]` in a trace: an array whose length is not known, so no graph may hold it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NoReturn

from lanewise.ir.node import postorder
from lanewise.trace.errors import TraceError, refusal
from lanewise.trace.term import SCALAR, Operation, Term

SELECTED = Operation("selected")
"""The elements of its argument that a mask picks. `detail` is the error for keeping them."""


def unknown_length() -> TraceError:
    return refusal(
        "the length of `x[mask]` is not known while a kernel is traced",
        "Store it under the same mask, as in `y[mask] = f(x[mask])`, or use `np.where`.",
    )


def refuse_selections(terms: Iterable[Term]) -> None:
    for term in terms:
        if term.operation is SELECTED:
            raise TraceError(*term.detail.args)


class Count:
    """The length of `x[mask]`. Masks that are computed alike have equal counts."""

    def __init__(self, mask: Term) -> None:
        self.mask = mask
        position = {term: i for i, term in enumerate(postorder([mask]))}
        self._key = tuple(
            (term.operation, term.type, term.shape, _detail(term), *map(position.get, term.args))
            for term in position
        )
        self._hash = hash(self._key)

    def __repr__(self) -> str:
        return "mask.sum()"

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if isinstance(other, int) and other == 0:
            self._refuse()  # As in `if x[mask].shape[0] == 0`.
        return isinstance(other, Count) and self._key == other._key

    def _refuse(self, *others: Any) -> NoReturn:
        raise unknown_length()

    __bool__ = __index__ = __float__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _refuse
    __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = _refuse


def _detail(term: Term) -> Any:
    if term.operation is SCALAR:
        return repr(term.detail)  # -0.0 is not 0.0, and NaN is NaN.
    return None if term.operation is SELECTED else term.detail
