"""NumPy's products. Short ones fuse; the others go to NumPy, and have gradients too."""

from __future__ import annotations

import operator
import string
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from lanewise.graph.context import Unsupported
from lanewise.graph.expr import Expr, operand
from lanewise.ops import movement
from lanewise.trace.numpy.table import DERIVATIVES, SPELLINGS, functions
from lanewise.trace.spellings import as_expr
from lanewise.trace.stand_in import StandIn, new_array
from lanewise.trace.state import ACTIVE

Labels = tuple[list[str], str]
"""Einstein's notation: the labels of each operand's axes, and of the result's."""


def _matmul(a: int, b: int) -> Labels:
    if not (a and b):
        raise Unsupported
    batch = string.ascii_uppercase[: max(a, b, 2) - 2]
    rows, columns = "i" * (a > 1), "k" * (b > 1)
    own = [batch[len(batch) + 2 - max(rank, 2) :] for rank in (a, b)]
    return [f"{own[0]}{rows}j", f"{own[1]}j{columns}"], batch + rows + columns


def _tensordot(a: int, b: int, axes: Any = 2) -> Labels:
    pairs = (range(a - axes, a), range(axes)) if isinstance(axes, int) else axes
    left, right = (
        [i % n for i in np.atleast_1d(each).tolist()] for each, n in zip(pairs, (a, b), strict=True)
    )
    first, second = list(string.ascii_lowercase[:a]), list(string.ascii_uppercase[:b])
    for i, j in zip(left, right, strict=True):
        second[j] = first[i]
    kept = [label for label in (*first, *second) if (label in first) != (label in second)]
    return ["".join(first), "".join(second)], "".join(kept)


def _dot(a: int, b: int) -> Labels:
    return _tensordot(a, b, (-1, -2 if b > 1 else 0) if a and b else 0)


def _inner(a: int, b: int) -> Labels:
    return _tensordot(a, b, (-1, -1) if a and b else 0)


def _einsum(subscripts: str, *ranks: int) -> Labels:
    given, arrow, result = subscripts.replace(" ", "").partition("->")
    spare = "".join(letter for letter in string.ascii_letters if letter not in subscripts)
    counts = [
        rank - len(own) + 3 if "..." in own else 0
        for own, rank in zip(given.split(","), ranks, strict=True)
    ]
    batch = spare[: max(counts)]
    labels = [
        own.replace("...", batch[len(batch) - n :])
        for own, n in zip(given.split(","), counts, strict=True)
    ]
    if not arrow:
        result = "..." + "".join(
            sorted(c for c in set(given) if c.isalpha() and given.count(c) == 1)
        )
    if batch and "..." not in result:
        raise Unsupported
    result = result.replace("...", batch)
    is_valid = all(own.isalpha() or not own for own in labels) and set(result) <= set(
        "".join(labels)
    )
    if not is_valid or len(set(result)) != len(result) or list(map(len, labels)) != list(ranks):
        raise Unsupported
    return labels, result


def _product(labelled: Callable[..., Labels], a: Any, b: Any, *rest: Any, **named: Any) -> Expr:
    operands = [Expr(operand(x).term) for x in (a, b)]
    return movement.contract(operands, *labelled(*(x.ndim for x in operands), *rest, **named))


def einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Expr:
    arrays = [Expr(operand(x).term) for x in operands]
    labels, result = _einsum(subscripts, *(x.ndim for x in arrays))
    if len(arrays) == 1 and len(result) == len(labels[0]):
        raise Unsupported  # NumPy gives a view.
    return movement.contract(arrays, labels, result)


def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: Any = None
) -> Expr:
    def components(vectors: Any, axis: int) -> list[Expr]:
        x = Expr(operand(vectors).term)
        if x.shape[axis] != 3:
            raise Unsupported
        others = [i for i in range(x.ndim) if i != axis % x.ndim]
        return [x.sliced(axis, slice(i, i + 1)).reindex(others) for i in range(3)]

    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    p, q = components(a, axisa), components(b, axisb)
    return movement.stack([p[i - 2] * q[i - 1] - p[i - 1] * q[i - 2] for i in range(3)], axisc)


def pull_back(
    labels: Labels, dy: Expr, wanted: Sequence[bool], *operands: Expr
) -> list[Expr | None]:
    """Each operand's gradient is the product of dy and the others."""
    trace, (own, result) = ACTIVE.get(), labels
    assert trace

    def gradient(i: int) -> Expr:
        others = [
            (label, x) for k, (label, x) in enumerate(zip(own, operands, strict=True)) if k != i
        ]
        given = [result, *(label for label, _ in others)]
        kept = "".join(label for label in own[i] if label in "".join(given))
        arrays = [
            new_array(trace, trace.library, x.term, None)
            for x in (dy.to(dy.type.carrier), *(x for _, x in others))
        ]
        found = as_expr(trace, trace.library.einsum(trace, f"{','.join(given)}->{kept}", arrays))
        return found.reindex([kept.index(label) if label in kept else None for label in own[i]])

    return [gradient(i) if is_wanted else None for i, is_wanted in enumerate(wanted)]


def _derivative(labelled: Callable[..., Labels], count: int | None, *args: Any) -> Any:
    arrays = args[1:] if count is None else args[:count]
    if not all(type(x) is StandIn for x in arrays):
        return None
    ranks = [len(x.lengths) for x in arrays]
    try:
        labels = labelled(args[0], *ranks) if count is None else labelled(*ranks, *args[count:])
    except Unsupported:
        return None
    if any(len(set(own)) < len(own) for own in labels[0]):
        return None
    distinct = list({id(x): x for x in arrays})  # A call has each array as an operand once.
    places = [distinct.index(id(x)) for x in arrays]

    def rule(dy: Expr, wanted: Sequence[bool], *operands: Expr) -> list[Expr | None]:
        parts = pull_back(labels, dy, [wanted[k] for k in places], *(operands[k] for k in places))
        own = [
            [x for x, k in zip(parts, places, strict=True) if k == i and x is not None]
            for i in range(len(distinct))
        ]
        return [sum(each[1:], each[0]) if each else None for each in own]

    return rule


for _functions, _labelled in (
    ((operator.matmul, np.matmul, np.linalg.matmul), _matmul),
    (functions("dot", ".dot()"), _dot),
    ((np.inner,), _inner),
    ((np.tensordot,), _tensordot),
):
    SPELLINGS.spells(*_functions)(partial(_product, _labelled))
    DERIVATIVES.update(dict.fromkeys(_functions, partial(_derivative, _labelled, 2)))
SPELLINGS.spells(np.vdot)(lambda a, b: _product(_dot, operand(a).flat(), operand(b).flat()))
SPELLINGS.spells(np.vecdot)(partial(_product, partial(_einsum, "...i,...i->...")))
SPELLINGS.spells(np.cross)(cross)
SPELLINGS.spells(np.einsum)(einsum)
DERIVATIVES[np.einsum] = partial(_derivative, _einsum, None)
