"""`Container`, the stand-in for an array with a mask or labels, and `Family`, its dialect."""

from __future__ import annotations

import copy
import operator
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial, update_wrapper
from typing import Any, ClassVar, NamedTuple

import numpy as np

from lanewise.graph.context import Unsupported
from lanewise.graph.terms import CallInfo, Term
from lanewise.runtime.entries.interpreter import Opcode
from lanewise.trace.errors import TraceError
from lanewise.trace.memory import Storage
from lanewise.trace.mutation import written_by
from lanewise.trace.opaque import OPAQUE
from lanewise.trace.packages import adapter, is_stateful
from lanewise.trace.proxy import Attribute, Dialect, Method, Need, Proxy, attribute, method
from lanewise.trace.stand_in import StandIn
from lanewise.trace.state import Arguments, Keywords, Trace, Traceable
from lanewise.trace.tape import Held, constant
from lanewise.trace.tree import leaves

_ABOUT_THE_DATA = (len, np.ndim, np.shape, np.size, *map(attribute, ("ndim", "shape", "size")))


class Contents(NamedTuple):
    """A container, taken apart."""

    form: tuple[Any, ...]
    """What a trace depends on, such as the class and the dims. It is guarded."""
    notes: Held
    """What only passes through, such as the name and attrs, as a pickle."""
    arrays: tuple[StandIn, ...]
    """The data, and then any mask."""
    labels: tuple[Held, ...] = ()
    """Indexes and coordinates, which results refer to."""

    @property
    def data(self) -> StandIn:
        return self.arrays[0]


class Container(Proxy):
    """It is real, or only its contents so far, or both."""

    def __init__(self, family: Family, contents: Contents | None = None) -> None:
        self.family, self._contents = family, contents
        self.real: Held | None = None
        self.origins: tuple[Term, ...] = ()  # Under a gradient, what a library computed it from.
        self._itself: list[Storage] = []  # Once it is real: whatever may alias it joins this.
        self._leaves: list[Term] = []  # What the arrays held when they were the real one's.

    @property
    def dialect(self) -> Family:
        return self.family

    @property
    def kind(self) -> type:
        kind: type = type(self.real.value) if self.real else self._own.form[0]
        return kind

    @property
    def storages(self) -> Sequence[Storage]:
        arrays = self._contents.arrays if self._contents else ()
        return [*(x.storage for x in arrays), *self._itself]

    @property
    def is_constant(self) -> bool:
        return False

    @property
    def is_callers(self) -> bool:
        """Whether it may share memory with something that outlives the call."""
        return any(member.is_callers for each in self._itself for member in each.group or [each])

    @property
    def _own(self) -> Contents:
        assert self._contents
        return self._contents

    def contents(self, trace: Trace) -> Contents:
        """Raises `Unsupported` if only the library can work on it."""
        if self.real and (not self._contents or self._leaves != self._leaves_now(trace)):
            if trace.differentiating and any(
                map(trace.memory.depends_on_a_variable, self.storages)
            ):
                raise self.changed_under_a_gradient(trace)
            self._take_apart(trace, self.real)
        return self._own

    def see_writes(self, trace: Trace) -> None:
        """Before the library reads it: the body may write to an array whose memory it holds."""
        assert self.real
        if self.family.is_one_array(self.real.value):
            with suppress(Unsupported):
                self.contents(trace)  # Now `Memory` knows where its elements lie.
                return
        trace.memory.materialise(trace.memory.callers, flush=True)

    def rebind(self, result: Container) -> None:
        """An update in place, which nothing else can see as long as this is not real."""
        assert not self.real
        self._contents = result._contents

    def parts(self, trace: Trace) -> Sequence[StandIn]:
        if self.real and not trace.differentiating and self.family.is_on_host(self.real.value):
            return ()
        try:
            return self.contents(trace).arrays
        except Unsupported:
            return ()

    def with_data(self, trace: Trace, data: StandIn) -> Container:
        contents = self.contents(trace)
        arrays = data, *(trace.call(np.copy, x) for x in contents.arrays[1:])
        return Container(self.family, contents._replace(arrays=arrays))

    def realise(self, trace: Trace, need: Need) -> Held:
        if not self.real:
            form, notes, arrays, labels = self._own
            trace.memory.materialise(self.storages, flush=True)
            for storage in self.storages:
                trace.memory.make_dynamic(storage)
            given = [x.realise(trace, Need.MEMORY) for x in arrays]
            built = trace.tape.call(self.family.build, constant(form), notes, *given, *labels)
            self.stand_for(trace, built, is_callers=False)
        assert self.real
        return self.real

    def real_value(self) -> Any:
        if self.real:
            return self.real.value
        form, notes, arrays, labels = self._own
        given = [*(x.real_value() for x in arrays), *(each.value for each in labels)]
        return self.family.build(form, notes.value, *given)

    def stand_for(self, trace: Trace, held: Held, is_callers: bool) -> None:
        itself = trace.memory.new(trace.host, None)
        self.real = itself.real = held
        self._itself, itself.is_callers = [itself], is_callers
        self._bind(trace)

    def changed_under_a_gradient(self, trace: Trace) -> TraceError:
        return trace.refusal(
            f"cannot differentiate through this update of a {self.kind.__name__} in place",
            "Make a new one: `x = x + y`.",
        )

    def _take_apart(self, trace: Trace, real: Held) -> None:
        """Not a `tape.ask`, since the answer changes when the library writes to the container."""
        tape, take_apart = trace.tape, self.family.take_apart
        step, found = tape.add(Opcode.CALL, take_apart, real.ref), take_apart(real.value)

        def item(i: int) -> Held:
            return Held(tape.read(Opcode.ITEM, step, i), found[i])

        self._contents = None
        tape.guard_value(item(0))
        if (form := found[0]) is None:
            raise Unsupported
        end, is_callers = 2 + self.family.array_count(form), self.is_callers
        arrays = tuple(_array(trace, item(i), is_callers) for i in range(2, end))
        for array in arrays if self.origins else ():
            if array.element.is_float:
                trace.memory.link(
                    array.storage, self.origins, CallInfo(f"a call that gives {self.family.noun}")
                )
        self._contents = Contents(form, item(1), arrays, tuple(map(item, range(end, len(found)))))
        self._bind(trace)

    def _bind(self, trace: Trace) -> None:
        trace.memory.join(self.storages)
        self._leaves = self._leaves_now(trace)

    def _leaves_now(self, trace: Trace) -> list[Term]:
        """A storage gets a new leaf whenever other code may have written to its group."""
        return [trace.memory.resolved(s.term) for s in self.storages if s.term is not None]


def _array(trace: Trace, held: Held, is_callers: bool) -> StandIn:
    module = adapter(type(held.value))
    assert module
    if type(array := module.stand_in(trace, held, is_callers)) is not StandIn:
        raise Unsupported
    return array


class Family(Dialect):
    """The containers of one library."""

    priority = 50
    noun: ClassVar[str]
    takes_any_array: ClassVar[bool] = False
    """Whether its data may be Dask's or CuPy's."""
    mutating_methods: ClassVar[frozenset[str]] = frozenset()
    """Besides those that `written_by` knows."""

    @abstractmethod
    def take_apart(self, real: Any) -> tuple[Any, ...]:
        """`(form, notes, *arrays, *labels)`, or `(None,)` for a kind that we do not fuse."""

    @abstractmethod
    def build(self, form: Any, notes: bytes, /, *parts: Any) -> Any:
        """The reverse."""

    @abstractmethod
    def notes_of(self, real: Any) -> bytes | None: ...

    @abstractmethod
    def fuse(self, trace: Trace, function: Any, args: Arguments, kwargs: Keywords) -> Any:
        """A call of the library's, or `Unsupported`."""

    @abstractmethod
    def fuse_ours(self, trace: Trace, kernel: Any, args: Arguments, kwargs: Keywords) -> Any:
        """A call of one of our functions, or `Unsupported`."""

    @abstractmethod
    def in_pieces(self, kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
        """The same on real containers, which it aligns or splits until they can be fused."""

    def array_count(self, form: Any) -> int:
        return 1

    def is_one_array(self, real: Any) -> bool:
        """Whether `take_apart` needs no copy."""
        return True

    def is_on_host(self, real: Any) -> bool:
        return True

    def stand_in(self, trace: Trace, held: Held, is_callers: bool) -> Container:
        trace.tape.guard_type(held)
        if is_callers and trace.memory.rehearsal is not None:
            held = Held(held.ref, copy.deepcopy(held.value))
        made = Container(self)
        made.stand_for(trace, held, is_callers)
        return made

    def apply(self, trace: Trace, function: Any, args: Arguments, kwargs: Keywords) -> Any:
        if isinstance(function, Traceable):
            return self._call_ours(trace, function, args, kwargs)
        if len(args) == 1 and not kwargs and type(x := args[0]) is Container and not x.real:
            data = x.contents(trace).data
            if is_among(function, _ABOUT_THE_DATA) and data.lengths:
                return trace.call(function, data)
            if function is attribute("dtype") and hasattr(x.kind, "dtype"):
                return data.element.dtype
        if type(function).__hash__ is not None and not trace.modes.make_errors:
            try:
                return self.fuse(trace, function, args, kwargs)
            except TraceError:
                raise
            except (Unsupported, TypeError, ValueError, OverflowError):
                pass  # The library gives its own result, or its own error.
        return self._leave_to_library(trace, function, args, kwargs)

    def _call_ours(self, trace: Trace, kernel: Any, args: Arguments, kwargs: Keywords) -> Any:
        definition, kwargs = kernel.definition, dict(kwargs)
        if len(args) == getattr(definition, "arity", -2) + 1:
            args, kwargs["out"] = args[:-1], args[-1]
        for name, default in (("out", None), ("where", True)):
            if name in definition.keywords and kwargs.pop(name, default) is not default:
                raise TypeError(f"{kernel.__name__}: takes no `{name}=` with {self.noun}")
        for x in leaves((args, kwargs)):
            if type(x) is Container and x.family is not self:
                raise TypeError(f"{kernel.__name__}: cannot mix {self.noun} and {x.family.noun}")
            if type(x) is StandIn and x.dialect is not trace.host and not self.takes_any_array:
                other = f"{x.kind.__module__.partition('.')[0]}.{x.kind.__name__}"
                raise TypeError(f"{kernel.__name__}: cannot mix {self.noun} and a {other}")
        try:
            return self.fuse_ours(trace, kernel, args, kwargs)
        except Unsupported:
            function = update_wrapper(partial(self.in_pieces, kernel), kernel, updated=())
            return trace.effects.call(function, args, kwargs, is_ours=True)

    def _leave_to_library(
        self, trace: Trace, function: Callable[..., Any], args: Arguments, kwargs: Keywords
    ) -> Any:
        if _is_column(function, args):
            return trace.effects.call(function, args, kwargs, is_ours=True)
        for x in leaves((args, kwargs)):
            if type(x) is Container and x.is_callers:
                x.see_writes(trace)
        if function is method("to_numpy") and len(args) == 1:
            return trace.effects.call(function, args, kwargs, is_ours=True)
        written = written_by(function, args, kwargs)
        if type(function) is Method and function.__name__ in self.mutating_methods:
            written.append(args[0])
        for x in written if trace.differentiating else ():
            if type(x) is Container:
                raise x.changed_under_a_gradient(trace)
        if written:
            return trace.effects.call(function, args, kwargs, written)
        if type(function) is Method and is_stateful(function):
            return trace.effects.call(function, args, kwargs, is_logged=True)
        return OPAQUE.apply(trace, function, args, kwargs)


def _is_column(function: Any, args: Arguments) -> bool:
    """Whether it is `x["name"]` or `x.name`, which reads no elements."""
    if type(function) is Attribute:
        return not hasattr(args[0].kind, function.__name__)
    return function is operator.getitem and type(args[1]) is str


def is_among(function: Any, functions: Sequence[Any]) -> bool:
    return any(function is each for each in functions)
