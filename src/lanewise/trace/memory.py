"""Memory during a trace: which arrays are only terms so far, and which are real.

A `Storage` is one array's memory. Writing to it replaces its term, and views read that term, so
aliases see each other's writes and nothing has run yet. A storage is *materialised* when Python or
a library needs the real array, which cuts a segment from the terms.

A write to the caller's array stays pending until the call ends. Storages that share memory in a
way that we do not model form a *group*, and a write to one of those happens at once.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np
from numpy.lib.array_utils import byte_bounds

from lanewise.graph.graph import Graph, Order, rewritten
from lanewise.graph.terms import Call, CallInfo, Fold, Input, Scalar, Size, Term, Update, Variable
from lanewise.ir.node import postorder
from lanewise.passes.stores import own_cost
from lanewise.runtime.entries.interpreter import Opcode
from lanewise.runtime.native import native
from lanewise.schedule.layout import memory_order
from lanewise.trace.library import Library
from lanewise.trace.nans import CHECKING, raise_on_new_nan
from lanewise.trace.segment import Segment
from lanewise.trace.state import Trace, untraced
from lanewise.trace.tape import Held, constant

_WORTH_KEEPING = 12
"""In primitives. A value that a segment computes on its way is stored too, if it costs as much."""


class Storage:
    """`term` is None for an object whose elements only its library can read."""

    __slots__ = (
        *("__weakref__", "group", "is_callers", "is_scalar", "library", "order"),
        *("real", "real_term", "selection", "term"),
    )
    term: Term

    def __init__(self, library: Library, term: Any, order: Order | None = None) -> None:
        self.library, self.term, self.order = library, term, order
        self.real: Held | None = None
        self.real_term: Term | None = None  # What `real` holds.
        self.is_callers = False  # Whether `real` outlives the call.
        self.is_scalar = False
        self.group: list[Storage] | None = None
        self.selection: Any = None  # If it stands for `term[mask]`, a `Selection`.

    @property
    def is_pending(self) -> bool:
        return self.real is None or self.term is not self.real_term

    @property
    def is_constant(self) -> bool:
        return not (self.is_callers or self.is_pending) and self.real.is_constant  # type: ignore[union-attr]


class Output(NamedTuple):
    term: Term
    order: Order | None = None
    is_scalar: bool = False


class Memory:
    def __init__(self, trace: Trace) -> None:
        self._trace, self._tape = trace, trace.tape
        self._live: WeakValueDictionary[int, Storage] = WeakValueDictionary()
        self._numbers = count()
        self._known: WeakKeyDictionary[Term, Term] = WeakKeyDictionary()  # The leaf that holds it.
        self.callers: list[Storage] = []
        self._spans: list[tuple[int, int, Storage]] = []  # Of the callers' groups, by address.
        self._deferred: dict[Storage, None] = {}
        self._written_at_once: dict[Storage, None] = {}
        self.rehearsal: list[tuple[Segment, list[Any]]] | None = None
        """If set, the segments are collected here, and no array of the caller's is changed."""

    def release(self) -> None:
        for storage in self.live:
            storage.group = None
        vars(self).clear()

    # Making storages.

    def new(self, library: Library, term: Term | None, order: Order | None = None) -> Storage:
        storage = self._live[next(self._numbers)] = Storage(library, term, order)
        return storage

    def of_array(self, library: Library, held: Held, is_callers: bool) -> Storage:
        storage = self.new(library, None)
        storage.real, storage.is_callers = held, is_callers
        layout = library.layout(held.value)
        storage.order = tuple(memory_order(layout.shape, [layout.strides]))
        self._read_again(storage)
        if is_callers:
            self.add_callers(storage)
        return storage

    def publish(self, storage: Storage) -> None:
        """From now on, code outside the trace may hold its real array."""
        self.materialise([storage], flush=True)
        if not (storage.is_callers or storage.is_scalar):
            storage.is_callers = True
            if storage.term is not None:
                self._read_again(storage)
                self.add_callers(storage)

    def join(self, storages: Iterable[Storage]) -> None:
        members = list({member: None for each in storages for member in each.group or [each]})
        for member in members:
            member.group = members

    def add_callers(self, storage: Storage) -> None:
        assert storage.real
        self.callers.append(storage)
        low, high = _bounds(storage)
        if low == high:
            return
        first = last = bisect_left(self._spans, (low, 0))
        first -= first > 0 and self._spans[first - 1][1] > low
        while last < len(self._spans) and self._spans[last][0] < high:
            last += 1
        if met := self._spans[first:last]:
            others = [other for _, _, other in met]
            if any(other in self._deferred for other in others):
                self._tape.discard("it writes to an array, and then reads another that overlaps it")
                self.materialise(others, flush=True)
            self.join([storage, *others])
            low, high = min(low, met[0][0]), max(high, met[-1][1])
        self._spans[first:last] = [(low, high, storage)]

    def _read_again(self, storage: Storage) -> None:
        """A new leaf, so that nothing that was computed from the old one is taken for current."""
        library, held = storage.library, storage.real
        assert held
        if held.is_constant and not storage.is_callers:
            leaf = self.constant_leaf(library, held.value)
        else:
            readable = library.readable(self._trace, held)
            is_copy = readable is not held and library.address(readable.value) != library.address(
                held.value
            )
            if is_copy and not storage.group:
                storage.group = [storage]
            leaf = Input((), *library.describe(held.value), Held(readable.ref, readable.value))
        storage.term = storage.real_term = leaf

    def constant_leaf(self, library: Library, array: Any) -> Term:
        """It holds a copy, since the body may go on to change the array."""
        element, shape = library.describe(array)
        if not shape and type(array) is np.ndarray:
            return Scalar((), element, (), constant(array.item()))
        self._trace.fixed_lengths.update(shape)
        return Input((), element, shape, constant(library.copy(array)))

    def link(self, storage: Storage, origins: tuple[Term, ...], info: CallInfo) -> None:
        """Let gradients find what a library computed `storage` from."""
        leaf = self.resolved(storage.term)
        storage.term = storage.real_term = Call(origins, leaf.type, leaf.shape, info)
        self._known[storage.term] = leaf

    def depends_on_a_variable(self, storage: Storage) -> bool:
        return storage.term is not None and Variable in map(type, postorder([storage.term]))

    # Writing.

    def defer(self, storage: Storage, term: Term) -> None:
        storage.library.check_write(self._trace, storage)
        storage.term = storage.library.overwrite(storage.term, term)
        if storage.is_callers:
            self._deferred[storage] = None
        else:
            storage.real = storage.real_term = None

    def before_mutation(self, storages: Sequence[Storage]) -> list[Storage]:
        """Get ready for other code to write to their real arrays. Gives all that it may reach."""
        trace = self._trace
        reached = {member: None for each in storages for member in each.group or [each]}
        if any(member.is_callers for member in reached):
            if trace.differentiating:
                raise trace.refusal(
                    "under a gradient, other code cannot write to an array from outside",
                    "Let it write to a copy.",
                )
            self._written_at_once.update({each: None for each in storages if each.group})
            reached |= dict.fromkeys(self.callers)
        self.materialise(reached, flush=True)
        for storage in storages:
            if self._needs_a_copy(storage):
                assert storage.real
                storage.real = self._tape.call(storage.library.copy, self._frozen(storage))
                return [*reached, *self.before_mutation([s for s in storages if s is not storage])]
        self._detach_from({self._leaf(member) for member in reached}, reached)
        return list(reached)

    def after_mutation(self, storages: Iterable[Storage]) -> None:
        for storage in storages:
            if storage.term is not None and not storage.is_scalar:
                self._read_again(storage)

    def _needs_a_copy(self, storage: Storage) -> bool:
        if storage.is_callers:
            return self.rehearsal is not None and storage.term is not None and not storage.group
        return bool(self._trace.differentiating) and storage.term is not None and not storage.group

    def make_dynamic(self, storage: Storage) -> None:
        """A constant that a later run would write to must be a new array in each."""
        if storage.is_constant and not storage.is_scalar:
            if storage.group:
                self._tape.discard("it writes to a view that a library made of a constant")
            else:
                storage.real = self._tape.call(storage.library.copy, self._frozen(storage))

    def _frozen(self, storage: Storage) -> Held:
        assert storage.real
        return (
            constant(storage.library.copy(storage.real.value))
            if storage.is_constant
            else storage.real
        )

    def _leaf(self, storage: Storage) -> Term | None:
        term = storage.real_term
        return None if term is None else self._known.get(term, term)

    def _detach_from(self, leaves: set[Term | None], owners: Iterable[Storage]) -> None:
        """Compute whatever still has to read `leaves`, whose memory is about to change."""
        for storage in list(self._live.values()):
            if storage.selection:
                storage.selection.resolve(self._trace, storage)
        self.materialise(self._dependents(leaves, set(owners)))
        self._forget(leaves)

    def _dependents(self, leaves: set[Term | None], owners: set[Storage]) -> list[Storage]:
        pending = [s for s in self._live.values() if s.is_pending and s not in owners]
        reaching = set(leaves)
        for term in self._unknown([storage.term for storage in pending]):
            below = (self._known[term],) if term in self._known else term.args
            if not reaching.isdisjoint(below):
                reaching.add(term)
        return [storage for storage in pending if storage.term in reaching]

    def _forget(self, leaves: set[Term | None]) -> None:
        for term in [term for term, leaf in self._known.items() if leaf in leaves]:
            del self._known[term]

    # Computing.

    def resolved(self, term: Term) -> Term:
        return self._known.get(term, term)

    def values_of(self, storage: Storage) -> Held:
        """A real array with its values. That is its own memory, unless a write to it is pending."""
        self.materialise([storage])
        held: Any = self.resolved(storage.term).detail if storage.is_pending else storage.real
        return held  # type: ignore[no-any-return]

    def materialise(self, storages: Iterable[Storage], *, flush: bool = False) -> None:
        """With `flush`, a pending write reaches the caller's array, which commits the run."""
        pending = [storage for storage in storages if storage.is_pending]
        written = [storage for storage in pending if storage.is_callers] if flush else []
        if written:
            leaves = set(map(self._leaf, written))
            self._detach_from(leaves, written)
            self._tape.commit()
        self._settle([s for s in pending if s not in written and s.is_pending], written)

    def finish(
        self, storages: Iterable[Storage], extra: Sequence[tuple[Library, Output]]
    ) -> list[Held]:
        """The last segments: the results, and every write that is pending."""
        written = [storage for storage in self._deferred if storage.is_pending]
        self._guard_overlaps()
        own = [s for s in dict.fromkeys(storages) if s.is_pending and not s.is_callers]
        if written:
            self._tape.commit()
        return self._settle(own, written, extra, is_last=True)

    @property
    def live(self) -> list[Storage]:
        return list(self._live.values())

    def _settle(
        self,
        storages: Sequence[Storage],
        written: Sequence[Storage],
        extra: Sequence[tuple[Library, Output]] = (),
        is_last: bool = False,
    ) -> list[Held]:
        def is_at_hand(storage: Storage) -> bool:
            leaf = self.resolved(storage.term)
            if storage.is_scalar and type(leaf) is Scalar:
                if type(leaf.detail.value) is leaf.type.dtype.type:
                    storage.real, storage.real_term = leaf.detail, storage.term
                return not storage.is_pending
            return storage.is_callers and type(leaf) is Input and leaf is not self._leaf(storage)

        storages = [storage for storage in storages if not is_at_hand(storage)]
        found: dict[int, Held] = {}
        # A library with writes goes last, so that the others read the old values.
        libraries = [each.library for each in storages] + [library for library, _ in extra]
        writers = dict.fromkeys(each.library for each in written)
        for library in [
            *(each for each in dict.fromkeys(libraries) if each not in writers),
            *writers,
        ]:
            own = [each for each in storages if each.library is library]
            loose = {i: output for i, (its, output) in enumerate(extra) if its is library}
            targets = [each for each in written if each.library is library]
            results = self._run(library, own, list(loose.values()), targets, is_last)
            found |= zip(loose, results, strict=True)
        return [found[i] for i in range(len(extra))]

    def compute(self, library: Library, output: Output) -> Held:
        """A new array, which belongs to no storage."""
        leaf = self.resolved(output.term)
        if output.is_scalar and type(leaf) is Scalar and leaf is not output.term:
            return leaf.detail  # type: ignore[no-any-return]
        return self._run(library, [], [output], [], is_last=False)[0]

    def _run(
        self,
        library: Library,
        storages: list[Storage],
        loose: Sequence[Output],
        written: Sequence[Storage],
        is_last: bool,
    ) -> list[Held]:
        roots = [*(each.term for each in (*storages, *written)), *(each.term for each in loose)]
        terms = self._unknown(roots)
        if not is_last:
            storages = storages + self._on_the_way(library, terms, {*storages, *written})
        outputs = [Output(s.term, s.order, s.is_scalar) for s in storages] + list(loose)
        results = self._segment(library, terms, outputs, written, is_last)
        if is_last:
            for storage, held in zip(storages, results, strict=False):
                storage.real, storage.real_term = held, storage.term
            for storage in written:
                storage.real_term = storage.term
            return results[len(storages) :]
        for storage, held in zip(storages, results, strict=False):
            self._now_holds(storage, held)
        for output, held in zip(loose, results[len(storages) :], strict=True):
            if output.is_scalar and output.term.args:
                self._known[output.term] = Scalar((), output.term.type, (), held)
        self.after_mutation(written)
        return results[len(storages) :]

    def _now_holds(self, storage: Storage, held: Held) -> None:
        term = storage.term
        if storage.is_scalar:
            leaf: Term = Scalar((), term.type, (), held)
        elif held.is_constant:
            leaf = self.constant_leaf(storage.library, held.value)
        else:
            leaf = Input((), term.type, term.shape, held)
        if term.args and term not in self._known:
            self._known[term] = leaf
        if self._trace.differentiating and self._known.get(term) is not leaf:
            # The gradient must pass, but the term's own leaf is another array.
            term = Call((term,), term.type, term.shape, _COPY)
            self._known[term] = leaf
        storage.term = term if self._trace.differentiating else leaf
        if not storage.is_callers:
            storage.real, storage.real_term = held, storage.term

    def _unknown(self, roots: Iterable[Term]) -> list[Term]:
        known = self._known
        return (
            postorder(roots, lambda term: () if term in known else term.args)
            if known
            else postorder(roots)
        )

    def _on_the_way(
        self, library: Library, terms: Sequence[Term], taken: set[Storage]
    ) -> list[Storage]:
        """The body's other arrays that a segment computes anyway, if they are costly."""
        costs: dict[Term, int] = {}
        for term in terms:
            own = _WORTH_KEEPING if isinstance(term, Fold | Update) else own_cost(term)
            is_leaf = term in self._known
            costs[term] = (
                0 if is_leaf else min(own + sum(costs[a] for a in term.args), _WORTH_KEEPING)
            )
        return [
            storage
            for storage in self._live.values()
            if storage.library is library and storage.is_pending and storage not in taken
            if costs.get(storage.term) == _WORTH_KEEPING and not storage.selection
        ]

    def _segment(
        self,
        library: Library,
        terms: Sequence[Term],
        outputs: Sequence[Output],
        written: Sequence[Storage],
        is_last: bool,
    ) -> list[Held]:
        arrays: dict[Term, int] = {}
        numbers: dict[Term, int] = {}

        def numbered(term: Term, args: tuple[Term, ...]) -> Term:
            leaf = self.resolved(term)
            if type(leaf) not in (Input, Scalar):
                return term.with_args(args)
            positions = arrays if type(leaf) is Input else numbers
            return type(leaf)((), leaf.type, leaf.shape, positions.setdefault(leaf, len(positions)))

        roots = rewritten([x.term for x in outputs] + [x.term for x in written], terms, numbered)
        targets = [arrays.setdefault(self._leaf(each), len(arrays)) for each in written]  # type: ignore[arg-type]
        graph = Graph(
            roots,
            (*[None] * len(outputs), *targets),
            (*(each.order for each in outputs), *[None] * len(written)),
        )
        # A later run learns its lengths from the segment's arrays.
        lengths = {n for term in terms for n in (term.detail if type(term) is Size else term.shape)}
        self._trace.fixed_lengths |= lengths.difference(*(leaf.shape for leaf in arrays))
        segment = Segment(
            library,
            graph,
            tuple(leaf.shape for leaf in arrays),
            tuple(leaf.detail.value if leaf.detail.is_constant else None for leaf in numbers),
            tuple(each.is_scalar for each in outputs),
        )
        operands = [leaf.detail for leaf in arrays]
        operands += [leaf.detail for leaf in numbers if not leaf.detail.is_constant]
        values = [each.value for each in operands]
        if CHECKING.get():
            given = values[: len(arrays)], [leaf.detail.value for leaf in numbers]
            raise_on_new_nan(self._trace, library, graph, *given)
        if self.rehearsal is not None:
            if is_last or not all(each.is_constant for each in operands):
                self.rehearsal.append((segment, values[: len(arrays)]))
            if is_last:
                return [constant(None)] * len(outputs)
            for target, storage in zip(targets, written, strict=True):
                values[target] = library.copy(values[target])
                storage.real = Held(operands[target].ref, values[target])
        result = untraced(segment, *values)
        results = result if len(outputs) > 1 else [result] * len(outputs)
        if not (is_last or written or self._tape.reason) and all(
            each.is_constant for each in operands
        ):
            return list(map(constant, results))
        step = self._tape.add(Opcode.RUN, segment, *(each.ref for each in operands))
        if len(outputs) == 1:
            return [Held(step, result)]
        return [Held(self._tape.add(Opcode.ITEM, step, i), x) for i, x in enumerate(results)]

    def _guard_overlaps(self) -> None:
        """A write was deferred if no other array lay in the way, and made at once if one did."""
        for written, expected in ((self._deferred, True), (self._written_at_once, False)):
            arrays = [each for each in self.callers if each in written]
            others = [each for each in self.callers if each not in written]
            if not arrays or len(self.callers) < 2 or self._tape.reason:
                continue
            helds = [
                self._as_numpy(each) for each in (*arrays, *others) if not each.library.is_lazy
            ]
            verdict = self._tape.ask(native().are_apart, constant(len(arrays)), *helds)
            self._tape.guard_value(verdict)
            if expected and not verdict.value:
                self._tape.discard("it writes to an array that overlaps another")

    def _as_numpy(self, storage: Storage) -> Held:
        assert storage.real
        if isinstance(storage.real.value, np.ndarray):
            return storage.real
        return self._tape.ask(storage.library.phantom_of, storage.real)


def _bounds(storage: Storage) -> tuple[int, int]:
    assert storage.real
    array = storage.real.value
    if isinstance(array, np.ndarray):
        return byte_bounds(np.asarray(array)) if array.size else (0, 0)
    return storage.library.bounds(array)


_COPY = CallInfo("a copy", lambda dy, wanted, x: [dy])
