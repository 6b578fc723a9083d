"""`StandIn`: what a body gets in place of an array. It is a storage, or a view of one."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from lanewise.graph import indexing, terms
from lanewise.graph.context import Unsupported
from lanewise.graph.expr import Expr, rounded
from lanewise.graph.graph import Order
from lanewise.graph.indexing import IndexMap, Shape
from lanewise.graph.terms import Scalar, Term
from lanewise.ir.node import postorder
from lanewise.ops.packing import reinterpret
from lanewise.passes.program import c_order
from lanewise.schedule.layout import Strides, dense_strides, memory_order
from lanewise.trace.errors import TraceError
from lanewise.trace.library import Library
from lanewise.trace.memory import Output, Storage
from lanewise.trace.proxy import Need, Proxy
from lanewise.trace.state import Trace
from lanewise.trace.tape import Held, constant
from lanewise.trace.values import is_same
from lanewise.types.element import BOOL, ElementType


class Move(NamedTuple):
    """One step from a storage to a view of it: through an index map, or with None a reshape."""

    subscripts: IndexMap | None
    shape: Shape

    def read(self, term: Term) -> Term:
        if self.subscripts is None:
            return terms.reshape(term, self.shape)
        return terms.view(term, self.subscripts, self.shape)


class Retyping(Move):
    """The same bytes as elements of another type, whose size sets the last length."""

    element: ElementType

    def read(self, term: Term) -> Term:
        return reinterpret(Expr(term), self.element).term

    def __eq__(self, other: object) -> bool:
        return type(other) is Retyping and self.element is other.element

    def __hash__(self) -> int:
        return hash(self.element)


class Recipe(NamedTuple):
    """How the library makes a real view: `function(parent, *args)`, or an item of that."""

    parent: StandIn
    function: Callable[..., Any]
    args: tuple[Any, ...] = ()
    kwargs: tuple[tuple[str, Any], ...] = ()
    item: int | None = None


def _follow(function: Any, parent: Any, args: Any, kwargs: Any, item: int | None) -> Any:
    made = function(parent, *args, **dict(kwargs))
    return made if item is None else made[item]


class StandIn(Proxy):
    __slots__ = ("_made", "is_weak", "is_writable", "moves", "recipe", "storage")

    def __init__(self, storage: Storage, is_writable: bool = True) -> None:
        self.storage, self.is_writable = storage, is_writable
        self.moves: tuple[Move, ...] = ()
        self.recipe: Recipe | None = None
        self.is_weak = False  # Whether it is a Python float, whose gradient is wanted.
        self._made: tuple[Held, Held] | None = None

    @property
    def dialect(self) -> Library:
        return self.storage.library

    @property
    def kind(self) -> type:
        if self.storage.is_scalar:
            return float if self.is_weak else self.element.dtype.type
        keeps_class = self.dialect.views_keep_class or not self.moves
        is_own = keeps_class and self.storage.is_callers and self.storage.real
        return type(self.storage.real.value) if is_own else self.storage.library.array_class  # type: ignore[union-attr]

    @property
    def storages(self) -> Sequence[Storage]:
        return (self.storage,)

    @property
    def element(self) -> ElementType:
        return self._elements[-1] if self.moves else self.storage.term.type

    @property
    def _elements(self) -> list[ElementType]:
        """The storage's type, and each that it has been viewed as since."""
        later = (move.element for move in self.moves if type(move) is Retyping)
        return [self.storage.term.type, *later]

    @property
    def lengths(self) -> Shape:
        """The shape, with no note that it was read. That of `x[mask]` is that of all x."""
        return self.moves[-1].shape if self.moves else self.storage.term.shape

    @property
    def term(self) -> Term:
        term = self.storage.term
        for move in self.moves:
            term = move.read(term)
        return term

    @property
    def expr(self) -> Expr:
        return Expr(self.term, self.is_weak)

    def whole(self, trace: Trace) -> StandIn:
        """Itself, with its length known if it is `x[mask]`."""
        if self.storage.selection:
            self.storage.selection.resolve(trace, self.storage)
        return self

    def parts(self, trace: Trace) -> Sequence[StandIn]:
        return (self.whole(trace),)

    def become(self, trace: Trace, held: Held) -> None:
        """Stand for this real array from now on, and no longer for a view."""
        self.storage = trace.memory.of_array(self.dialect, held, is_callers=False)
        self.moves, self.recipe = (), None

    def view(self, move: Move, recipe: Recipe, is_writable: bool = True) -> StandIn:
        made = StandIn(self.storage, self.is_writable and is_writable)
        made.moves, made.recipe = (*self.moves, move), recipe
        if (
            self.moves
            and (last := self.moves[-1].subscripts) is not None
            and move.subscripts is not None
        ):
            made.moves = (
                *self.moves[:-1],
                Move(indexing.compose(last, move.subscripts), move.shape),
            )
        return made

    def byte_strides(self, trace: Trace | None) -> Strides | None:
        """As the library's array would have them. If they are not known, `trace` computes it."""
        storage, shape = self.storage, self.storage.term.shape
        if trace and storage.order is None:
            held = trace.memory.values_of(storage)
            storage.order = tuple(memory_order(shape, [storage.library.strides(held.value)]))
        if storage.order is None:
            return None
        if storage.real and not storage.is_scalar:
            strides: Strides | None = storage.library.strides(storage.real.value)
        else:
            strides = dense_strides(shape, storage.order, storage.term.type.itemsize)
        for move in self.moves:
            assert strides is not None
            subscripts, moved = move
            if type(move) is Retyping:
                strides = strides if moved == shape else (*strides[:-1], move.element.itemsize)
            elif subscripts is None:
                strides = reshaped_strides(shape, strides, moved)
            else:
                steps = dict(
                    indexing.weighted_sum(0, list(zip(subscripts, strides, strict=True))).steps
                )
                strides = tuple(steps.get(axis, 0) for axis in range(len(moved)))
            shape = moved
        return strides

    def write(self, trace: Trace, value: Term) -> None:
        """Overwrite every element with those of `value`, which has this type and shape."""
        storage = self.storage
        if not self.is_writable or storage.is_scalar or storage.library.is_lazy:
            raise Unsupported
        # A bool or a narrow float does not keep every pattern of bits on its way through a term.
        is_lossy = len(elements := self._elements) > 1 and any(
            each is BOOL or each.carrier is not each for each in elements
        )
        if storage.group or self.repeats_elements or is_lossy:
            source = new_array(trace, storage.library, value, None)
            trace.effects.call(operator.setitem, (self, ..., source), {}, [self], is_ours=True)
            return
        states = [storage.term]
        for move in self.moves[:-1]:
            states.append(move.read(states[-1]))
        value = rounded(value)
        for move, old in zip(self.moves[::-1], states[::-1], strict=False):
            if type(move) is Retyping:
                value = reinterpret(Expr(value), old.type).term
            elif move.subscripts is None:
                value = terms.reshape(value, old.shape)
            else:
                value = terms.update(old, move.subscripts, value)
        trace.memory.defer(storage, value)

    @property
    def repeats_elements(self) -> bool:
        for subscripts, shape in self.moves:
            if subscripts is not None and (
                indexing.unused_axes(subscripts, shape) or any(len(s.steps) > 1 for s in subscripts)
            ):
                return True
        storage = self.storage
        return storage.is_callers and storage.library.layout(storage.real.value).repeats_memory  # type: ignore[union-attr]

    @property
    def is_small_part(self) -> bool:
        """Whether it is a view that is quicker to compute by itself than through its storage."""
        whole = self.storage.term
        own_bytes = math.prod(self.lengths) * self.element.itemsize
        return self.storage.is_pending and own_bytes < whole.size * whole.type.itemsize

    def realise(self, trace: Trace, need: Need) -> Held:
        storage, memory = self.whole(trace).storage, trace.memory
        if need is Need.MEMORY:
            memory.materialise([storage], flush=True)
        elif self.is_small_part:
            return memory.compute(
                storage.library, Output(self.term, order_of(self.lengths, [self]))
            )
        held = self._through_recipes(trace, memory.values_of(storage))
        return trace.effects.converted(float, held) if self.is_weak else held

    def _through_recipes(self, trace: Trace, base: Held) -> Held:
        if self.recipe is None:
            return base
        if not self._made or self._made[0] is not base:
            parent = self.recipe.parent._through_recipes(trace, base)
            _, function, *rest = self.recipe
            operands = [constant(function), parent, *map(constant, rest)]
            if base.is_constant and not self.storage.is_callers:
                self._made = base, constant(_follow(*(each.value for each in operands)))
            else:
                self._made = base, trace.tape.call(_follow, *operands)
        return self._made[1]

    def real_value(self) -> Any:
        if self.storage.is_pending:
            raise TraceError(
                "a traced array was used after the kernel call that made it had failed"
            )
        assert self.storage.real
        if self.recipe is None:
            return self.storage.real.value
        parent, function, args, kwargs, item = self.recipe
        return _follow(function, parent.real_value(), args, kwargs, item)

    def items(self, trace: Trace) -> Iterator[Any]:
        length = (
            trace.call(len, self)
            if self.whole(trace).lengths
            else trace.effects.call(iter, (self,), {})
        )
        return (trace.call(operator.getitem, self, i) for i in range(length))

    def __repr__(self) -> str:
        return f"<traced {self.element} array of shape {self.lengths}>"


def new_array(trace: Trace, library: Library, term: Term, order: Order | None) -> StandIn:
    return StandIn(trace.memory.new(library, library.record(term), order))


def new_scalar(trace: Trace, library: Library, term: Term, is_weak: bool = False) -> StandIn:
    """A 0-d result as the library gives it."""
    made = new_array(trace, library, term, ())
    made.storage.is_scalar = library.has_scalars
    made.is_weak = is_weak
    return made


def order_of(shape: Shape, operands: Sequence[StandIn]) -> Order | None:
    """The order in memory that NumPy and PyTorch give a result: that of its operands."""
    in_c_order = c_order(shape)
    walks: list[Strides | None] = []
    for x in operands if len(shape) > 1 else ():
        own = x.lengths
        if len(own) < 2 or (not x.moves and x.storage.order == c_order(own)):
            walks.append(None)
        elif (strides := x.byte_strides(None)) is None:
            return None
        else:
            moving = [abs(s) for s, n in zip(strides, own, strict=True) if s and n > 1]
            walks.append(None if moving == sorted(moving, reverse=True) else strides)
    if not any(walks):
        return in_c_order
    if any(len(x.lengths) > len(shape) for x in operands):
        return None
    full = [x.byte_strides(None) or () for x in operands if x.lengths == shape]
    return tuple(memory_order(shape, full)) if full else None


def reshaped_strides(shape: Shape, strides: Strides, new: Shape) -> Strides | None:
    """The strides of a reshaped view, or None if a reshape has to copy."""
    runs: list[tuple[int, int]] = []  # The length and stride of each run of adjoining axes.
    for length, stride in zip(shape[::-1], strides[::-1], strict=True):
        if runs and length > 1 and stride == runs[-1][0] * runs[-1][1]:
            runs[-1] = runs[-1][0] * length, runs[-1][1]
        elif length > 1:
            runs.append((length, stride))
    found = []
    for length in new[::-1]:
        if length == 1:
            found.append(0)
            continue
        (left, stride), *runs = runs
        if left % length:
            return None
        found.append(stride)
        runs = runs if left == length else [(left // length, stride * length), *runs]
    return tuple(found[::-1])


class Selection(NamedTuple):
    """Marks a storage as `term[mask]`, whose length is not known.

    Element-wise work goes on as on all of `term`. If the result is stored under the same mask, or
    reduced, the mask picks at that point. Any other use makes the library select.
    """

    mask: Term

    def is_same(self, trace: Trace, mask: Term) -> bool:
        """Whether both masks are computed alike. Each use of a number is a term of its own."""
        resolved = trace.memory.resolved

        def keys(root: Term) -> list[Any]:
            order = postorder([resolved(root)], lambda term: map(resolved, term.args))
            position = {term: i for i, term in enumerate(order)}
            return [(term, [position[resolved(arg)] for arg in term.args]) for term in order]

        def is_alike(a: Term, b: Term) -> bool:
            if (type(a), a.type, a.shape) != (type(b), b.type, b.shape):
                return False
            if type(a) is not Scalar:
                return bool(a.detail == b.detail)
            return a.detail.ref is b.detail.ref or (
                a.detail.is_constant and is_same(a.detail.ref, b.detail.ref)
            )

        if mask is self.mask:
            return True
        own, other = keys(self.mask), keys(mask)
        pairs = zip(own, other, strict=False)
        return len(own) == len(other) and all(i == j and is_alike(a, b) for (a, i), (b, j) in pairs)

    def resolve(self, trace: Trace, storage: Storage) -> None:
        storage.selection = None
        parts = tuple(new_array(trace, storage.library, t, None) for t in (storage.term, self.mask))
        picked = trace.effects.call(operator.getitem, parts, {}).storage
        for name in ("term", "real", "real_term", "order"):
            setattr(storage, name, getattr(picked, name))
