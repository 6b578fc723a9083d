"""A program: the loops that compute a graph, and the buffers between them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from lanewise.graph.graph import Order
from lanewise.graph.indexing import IndexMap, Shape
from lanewise.graph.terms import Term
from lanewise.ir.node import Node, postorder
from lanewise.types.element import INT64, ElementType


class Buffer(NamedTuple):
    """An array that a loop reads or writes. An "index" has no memory: an element is its offset."""

    role: Literal["input", "output", "temporary", "index"]
    type: ElementType
    shape: Shape
    number: int = 0
    """Which of the call's arrays an input is. It is written too, if that array is a target."""
    order: Order | None = None
    """The order in memory that it must have, if any."""


class Use(NamedTuple):
    """One way in which a loop walks a buffer."""

    buffer: int
    subscripts: IndexMap
    way: Literal["element", "flat", "address"] = "element"
    """"flat" has one subscript, into a buffer in C order. "address" gives where that starts."""


@dataclass(frozen=True)
class Fold:
    """A monoid, as graphs over the leaves "state", "later" and "element", numbered by attribute.

    Each position of the nest gives `elements`, which `absorb` takes into a state. A device may
    start any number of states from `identity` and `combine` them. In a scan they must cover
    consecutive positions, and be combined in the scan's order.
    """

    elements: tuple[Node, ...]
    """Of the stage's arguments and scalars."""
    identity: tuple[Node, ...]
    """Constants."""
    absorb: tuple[Node, ...]
    """The new state, of "state" and "element"."""
    combine: tuple[Node, ...]
    """The new state, of "state" and "later"."""
    is_settled: Node | None
    """Of "state": whether the remaining elements may be skipped."""
    absorb_four: tuple[Node, ...]
    """Like `absorb` four times, but quicker. Its "element" leaves are numbered straight on."""
    is_wanted: Node | None = None
    """One of `elements`, the same all along the axes. Where it is false, any state will do."""
    in_order: Fold | None = None
    """A quicker fold, if each state absorbs rising indices. It settles only later positions."""


def fold_leaves(name: str, like: Sequence[Node], first: int = 0) -> tuple[Node, ...]:
    """A `Fold`'s leaves of one name, with the types of `like`."""
    return tuple(Node(name, (), node.type, i) for i, node in enumerate(like, first))


def substituted(roots: Sequence[Node], replacements: Mapping[Node, Node]) -> tuple[Node, ...]:
    new = dict(replacements)
    for node in postorder(roots, lambda node: () if node in replacements else node.args):
        if node not in replacements:
            args = tuple(new[arg] for arg in node.args)
            new[node] = Node(node.primitive, args, node.type, node.attribute)
    return tuple(new[root] for root in roots)


def merging(fold: Fold, first: int) -> Fold:
    """The fold whose elements are states of `fold`, read from the arguments from `first` on."""
    state, later = (fold_leaves(name, fold.identity) for name in ("state", "later"))

    def combined(a: Sequence[Node], b: Sequence[Node]) -> tuple[Node, ...]:
        return substituted(fold.combine, dict(zip((*state, *later), (*a, *b), strict=True)))

    a, b, c, d = (fold_leaves("element", state, step * len(state)) for step in range(4))
    return replace(
        fold,
        elements=fold_leaves("argument", state, first),
        is_wanted=None,
        in_order=None,
        absorb=combined(state, a),
        absorb_four=combined(state, combined(combined(a, b), combined(c, d))),
    )


class Sweep(NamedTuple):
    """Which loop axes a stage folds, and how."""

    kind: Literal["reduce", "scan", "reverse scan"]
    axes: tuple[int, ...]


@dataclass(frozen=True)
class Stage:
    """One loop nest: `values[i]` goes to `writes[i]`, and argument i of the nodes is `reads[i]`.

    With a `fold`, the values are also of its "state": in a scan, the state after each position's
    element; in a reduction, the final one. There the writes, and the reads that `values` use, do
    not move along the folded axes.
    """

    shape: Shape
    reads: tuple[Use, ...]
    writes: tuple[Use, ...]
    values: tuple[Node, ...]
    fold: Fold | None = None
    sweep: Sweep | None = None
    scalars: tuple[Term, ...] = ()
    """What the nodes' "scalar" leaves stand for. Each stage numbers its own, so alike stages share
    their compiled loop."""
    spilled: Node | None = None
    """A value of each position that a reduction leaves in its last read. Only a device sets it."""


@dataclass(frozen=True, eq=False)
class Program:
    buffers: tuple[Buffer, ...]
    stages: tuple[Stage, ...]
    outputs: tuple[int, ...]
    """The buffer of each new output."""
    shapes: tuple[Shape, ...] = ()
    """The shape of each new output. Its buffer may have another, and is then in C order."""

    def kind(self, use: Use) -> Buffer:
        """The buffer as a loop sees it."""
        return Buffer("index", INT64, ()) if use.way == "address" else self.buffers[use.buffer]


def c_order(shape: Shape) -> Order:
    return tuple(reversed(range(len(shape))))
