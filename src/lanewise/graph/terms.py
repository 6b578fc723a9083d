"""Terms: whole-array operations with types and shapes. There is one class for each kind.

Terms are interned, so equal expressions are the same object. A pass that meets a kind which it
does not know raises an error.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar, Self
from weakref import WeakValueDictionary

from lanewise.graph import indexing
from lanewise.graph.indexing import IndexMap, Shape
from lanewise.graph.monoid import Over
from lanewise.graph.operation import Elementwise, Options
from lanewise.locking import intern
from lanewise.types.element import INT64, ElementType
from lanewise.types.encoding import Number, decode, encode

_INTERNED: WeakValueDictionary[tuple[Any, ...], Term] = WeakValueDictionary()


class Term:
    """`detail` holds whatever is not an array, and each kind gives it a name."""

    __slots__ = ("__weakref__", "args", "detail", "shape", "type")
    args: tuple[Term, ...]
    type: ElementType
    shape: Shape
    detail: Any

    is_pointwise: ClassVar[bool] = False
    """Whether each element comes from its arguments' elements at the same position."""

    def __new__(
        cls, args: tuple[Term, ...], element: ElementType, shape: Shape, detail: Hashable = None
    ) -> Self:
        # Arguments are keyed by identity, so that the table keeps no graph alive.
        key: tuple[Any, ...] = (cls, element, shape, detail, *map(id, args))
        term: Any = _INTERNED.get(key)
        if term is None:
            term = super().__new__(cls)
            term.args, term.type, term.shape, term.detail = args, element, shape, detail
            term = intern(_INTERNED, key, term)
        return term  # type: ignore[no-any-return]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    def notes(self) -> list[str]:
        """What a printed graph shows beside the arguments."""
        return [] if self.detail is None else [str(self.detail)]

    def with_args(self, args: tuple[Term, ...]) -> Term:
        return self if args == self.args else type(self)(args, self.type, self.shape, self.detail)


class Input(Term):
    """An array in memory. In a `Graph`, `detail` is its position among the arrays."""

    __slots__ = ()


class Scalar(Term):
    """A number that is passed at run time. In a `Graph`, `detail` is its position among those."""

    __slots__ = ()


class Size(Term):
    """The product of the lengths in `detail`. It is passed at run time, so shapes may change."""

    __slots__ = ()


class Literal(Term):
    """A number that is compiled in. `detail` is its bits in the type's carrier."""

    __slots__ = ()

    def notes(self) -> list[str]:
        return [str(decode(self.detail, self.type.carrier))]


class Index(Term):
    """Each element's position in C order, as int64."""

    __slots__ = ()


class Empty(Term):
    """An array that `Update`s go on to fill completely."""

    __slots__ = ()


class Apply(Term):
    """An element-wise operation on broadcast arguments."""

    __slots__ = ()
    is_pointwise = True

    @property
    def operation(self) -> Elementwise:
        operation: Elementwise = self.detail[0]
        return operation

    @property
    def options(self) -> Options:
        options: Options = self.detail[1]
        return options

    @property
    def name(self) -> str:
        return self.operation.name

    def notes(self) -> list[str]:
        return [f"{name}={value}" for name, value in self.options]


class Variable(Term):
    """Its argument, as a term of its own to differentiate by. `detail` keeps it apart."""

    __slots__ = ()
    is_pointwise = True


class Store(Term):
    """Its argument, computed once into memory. Only passes make it."""

    __slots__ = ()
    is_pointwise = True


class Movement(Term):
    """A term whose elements are its arguments' elements, in other places."""

    __slots__ = ()

    def transpose(self, dy: Term, position: int, total: Total) -> Term:
        """`dy` moved back to argument `position`, and summed where an element was repeated."""
        raise NotImplementedError


Total = Callable[[Term, tuple[int, ...]], Term]
"""Sums over some axes, which it leaves with length 1."""


class View(Movement):
    """Its argument, read through the `IndexMap` in `detail`."""

    __slots__ = ()

    @property
    def is_permutation(self) -> bool:
        return indexing.is_permutation(self.detail, self.shape, self.args[0].shape)

    def notes(self) -> list[str]:
        return [_subscripts(self.detail)]

    def transpose(self, dy: Term, position: int, total: Total) -> Term:
        if repeated := indexing.unused_axes(self.detail, self.shape):
            dy = total(dy, repeated)
        # Windows overlap, so each position within a window is moved back to a layer of its own.
        walks = [sorted(dict(steps), key=self.shape.__getitem__) for _, steps in self.detail]
        axes = [axis for walk in walks for axis in walk[:-1]]
        layers, source = tuple(self.shape[axis] for axis in axes), self.args[0].shape
        zeros = broadcast(literal(0, dy.type), layers + source)
        moved = update(zeros, indexing.along(axes, layers) + self.detail, dy)
        return reshape(total(moved, tuple(range(len(axes)))), source) if axes else moved


class Reshape(Movement):
    """Its argument's elements in C order, in another shape."""

    __slots__ = ()

    def transpose(self, dy: Term, position: int, total: Total) -> Term:
        return reshape(dy, self.args[0].shape)


class Update(Movement):
    """Its first argument, with the second stored where the `IndexMap` in `detail` points."""

    __slots__ = ()

    @property
    def box(self) -> indexing.Box:
        return indexing.bounds(self.detail, self.args[1].shape)

    def notes(self) -> list[str]:
        return [_subscripts(self.detail)]

    def transpose(self, dy: Term, position: int, total: Total) -> Term:
        shape = self.args[1].shape
        if position:
            return view(dy, self.detail, shape)
        return update(dy, self.detail, broadcast(literal(0, dy.type), shape))


class Gather(Term):
    """`table[index]`, of a flat table, int64 indices that are clamped, and the table's `Size`.

    With `ADDRESS` as its detail it is where the table starts, for a loop that loads by itself.
    """

    __slots__ = ()


class Fold(Term):
    """Its arguments, all of one shape, folded as the `Over` in `detail` says."""

    __slots__ = ()

    @property
    def over(self) -> Over:
        over: Over = self.detail
        return over


class Reduce(Fold):
    """The folded axes are left with length 1."""

    __slots__ = ()


class Scan(Fold):
    """The result so far, at each position along one axis."""

    __slots__ = ()


class Call(Term):
    """What a library computed from the arguments. No graph holds it, but gradients meet it.

    `detail` is a `CallInfo`.
    """

    __slots__ = ()


class CallInfo:
    """`pull_back(dy, wanted, *operands)` gives the wanted operands' gradients, if we know how."""

    def __init__(self, name: str, pull_back: Callable[..., Sequence[Any]] | None = None) -> None:
        self.name, self.pull_back = name, pull_back


def literal(number: Number, element: ElementType) -> Term:
    number = float(number) if element.is_float else number
    return Literal((), element, (), encode(number, element.carrier))


def view(x: Term, index: IndexMap, shape: Shape) -> Term:
    if type(x) is View:
        x, index = x.args[0], indexing.compose(x.detail, index)
    if shape == x.shape and index == indexing.identity(shape):
        return x
    return View((x,), x.type, shape, index)


def broadcast(x: Term, shape: Shape) -> Term:
    return x if x.shape == shape else view(x, indexing.broadcasting(x.shape, len(shape)), shape)


def reshape(x: Term, shape: Shape) -> Term:
    if type(x) is Reshape:
        (x,) = x.args
    if x.shape == shape:
        return x
    if not x.size:
        return broadcast(literal(0, x.type), shape)
    source = x.args[0] if type(x) is View else x
    if source.size == 1:
        return view(source, (indexing.Subscript(),) * len(source.shape), shape)
    if [n for n in x.shape if n != 1] == [n for n in shape if n != 1]:
        return view(x, indexing.splitting(x.shape, shape) or (), shape)
    return Reshape((x,), x.type, shape)


def update(base: Term, index: IndexMap, value: Term) -> Term:
    """`index` must reach no element twice."""
    if not value.size:
        return base
    if value.size == base.size:
        whole = indexing.identity(base.shape)
        if (inverse := indexing.within(whole, base.shape, index, value.shape)) is not None:
            return view(value, inverse, base.shape)
    return Update((base, value), base.type, base.shape, index)


ADDRESS = "address"


def address(table: Term) -> Term:
    return Gather((table, literal(0, INT64), literal(1, INT64)), INT64, (), ADDRESS)


def under_views(term: Term) -> Term:
    """The term whose elements `term` only picks, repeats or moves."""
    while type(term) in (View, Reshape):
        (term,) = term.args
    return term


def _subscripts(index: IndexMap) -> str:
    def text(subscript: indexing.Subscript) -> str:
        parts = [f"i{axis}" if step == 1 else f"{step}*i{axis}" for axis, step in subscript.steps]
        return "+".join(([str(subscript.offset)] if subscript.offset or not parts else []) + parts)

    return f"[{', '.join(map(text, index)).replace('+-', '-')}]"
