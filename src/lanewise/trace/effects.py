"""Calls of code that is not traced: a library's function, or any compiled one.

Such a call gets real arrays, and becomes a step. There are three kinds.

- A *pure* call changes nothing, or only arrays that we know of. With constants alone, it is made
  once and leaves no step.
- A *logged* call may have effects of its own, as `print` and a random draw have. Each run notes its
  outcome. If a guard fails later, the trace that takes over reads the note and does not call again.
- An *escaping* call gets an object or a function, through which it may do anything. Everything is
  computed first, and the trace is not kept.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from types import BuiltinFunctionType, CellType, FunctionType, MemberDescriptorType, MethodType
from typing import Any, NamedTuple

import numpy as np

from lanewise.graph.terms import CallInfo, Scalar, Term
from lanewise.locking import load
from lanewise.runtime.entries.interpreter import Opcode
from lanewise.trace.memory import Storage
from lanewise.trace.modes import call_within
from lanewise.trace.packages import adapter, is_librarys, module_of
from lanewise.trace.proxy import Attribute, Method, Need, Proxy, is_proxy
from lanewise.trace.sources import CONTAINERS, like_tuple
from lanewise.trace.stand_in import StandIn, new_scalar
from lanewise.trace.state import Arguments, Keywords, Trace, untraced
from lanewise.trace.tape import Held, constant
from lanewise.trace.values import is_immutable, is_number
from lanewise.trace.varying import Varying, pinned
from lanewise.types.element import BY_DTYPE

_LONGEST_LIST = 256
"""A longer list that a call gives is passed on whole, and not guarded item by item."""
_QUESTIONS = (bool, int, float, complex, len, str, repr, format, operator.index, operator.truth)


class NotPlain(Exception):
    """A value is neither data nor a stand-in."""


class _Outcome(NamedTuple):
    function: Any
    arrays: list[Any]
    """Those that the call may have written to."""
    result: Any
    error: Exception | None


Log = list[_Outcome]


def logged(
    log: Log, number: int, arrays: Sequence[Any], function: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """Make a call's effect `number`, unless an earlier attempt at the same call has."""
    if number >= len(log):
        try:
            log.append(_Outcome(function, list(arrays), function(*args, **kwargs), None))
        except Exception as error:
            log.append(_Outcome(function, list(arrays), None, error))
    outcome = log[number]
    if outcome.function != function:
        raise RuntimeError(
            f"a kernel's state changed while it ran, after it called {outcome.function}"
        )
    for new, old in zip(arrays, outcome.arrays, strict=True):
        if new is not old:
            new[...] = old
    if outcome.error:
        raise outcome.error
    pairs = zip(arrays, outcome.arrays, strict=True)
    return next((new for new, old in pairs if old is outcome.result), outcome.result)


def name_of(function: Any, args: Arguments = ()) -> str:
    name = str(getattr(function, "__name__", type(function).__name__))
    if type(function) in (Method, Attribute):
        return f"{args[0].__class__.__name__ if not is_proxy(args[0]) else args[0].kind.__name__}.{name}"
    owner = getattr(function, "__self__", None)
    if type(owner) is np.ufunc:
        return f"{name_of(owner)}.{name}"
    module = getattr(function, "__module__", None)
    if type(function) is np.ufunc and not module:
        module = "numpy" if getattr(np, name, None) is function else None
    public = [part for part in (module or "").split(".") if part and not part.startswith("_")]
    return ".".join([*public, name])


class Effects:
    def __init__(self, trace: Trace, log: Log) -> None:
        self._trace, self._tape, self._log = trace, trace.tape, log
        self._numbers = count()
        self.has_escaped = False
        """Whether code outside the trace may hold an object that the body made."""

    def converted(self, function: Callable[[Any], Any], held: Held) -> Held:
        return (
            constant(function(held.value)) if held.is_constant else self._tape.call(function, held)
        )

    def call(
        self,
        function: Any,
        args: Arguments,
        kwargs: Keywords,
        written: Sequence[Proxy] = (),
        *,
        is_logged: bool = False,
        is_ours: bool = False,
    ) -> Any:
        """`written` are the arguments that a pure call writes to. `is_ours` keeps it off reports."""
        trace, memory = self._trace, self._trace.memory
        try:
            operands = Operands(trace, (*args, *kwargs.values()), takes_objects=is_logged)
        except NotPlain:
            return self.escaping_call(function, args, kwargs)
        proxies = operands.proxies
        trace.count_operation(any(type(x) is not StandIn or x.lengths for x in proxies))
        if is_logged:
            written = [x for x in proxies if type(x) is StandIn and x.is_writable]
        targets = [s for x in written for s in x.storages if not s.is_scalar]
        origins = self._origins(proxies)
        reached = memory.before_mutation(targets) if targets else []
        need = Need.VALUES
        while True:
            if targets and (is_logged or not operands.realise(need)):
                for storage in targets:
                    memory.make_dynamic(storage)
            is_constant = operands.realise(need) and not is_logged
            values = operands.values()
            given = values[: len(args)], dict(zip(kwargs, values[len(args) :], strict=True))
            is_work = any(type(x) is not StandIn or x.lengths for x in proxies)
            if (
                is_work
                and not (is_constant or is_ours or _is_question(function))
                and need is Need.VALUES
            ):
                trace.note_library_call(name_of(function, args))
            try:
                if is_logged:
                    held = self._logged(function, operands, kwargs, given, written)
                else:
                    held = self._pure(function, operands, kwargs, given, is_constant, targets)
            except Exception:
                if not is_constant:
                    self._tape.discard(f"it catches an error from {name_of(function, args)}")
                raise
            finally:
                memory.after_mutation(reached)
            if need is Need.MEMORY or targets or not operands.has_lent_a_copy_to(held.value):
                break
            need = Need.MEMORY
        result = _Results(trace, operands, is_logged).of(held)
        if origins:
            info = CallInfo(
                name_of(function, args), trace.library.derivative(function, args, kwargs)
            )
            result = self._linked(result, proxies, origins, info)
            for storage in targets:
                if storage.term is not None:
                    memory.link(storage, origins, CallInfo(info.name))
        return result

    def _pure(
        self,
        function: Any,
        operands: Operands,
        names: Keywords,
        given: Any,
        is_constant: bool,
        targets: Sequence[Storage],
    ) -> Held:
        refs = None if is_constant else operands.refs()
        result = untraced(function, *given[0], **given[1])
        if refs is None and _is_data(result):
            return constant(result)
        refs = operands.refs() if refs is None else refs
        if any(member.is_callers for each in targets for member in each.group or [each]):
            self._tape.commit()
        step = self._step(function, refs, names, bool(targets))
        is_foreseen = targets and (
            result is None or any(s.real and s.real.value is result for s in targets)
        )
        return constant(result) if is_foreseen else Held(step, result)

    def _logged(
        self,
        function: Any,
        operands: Operands,
        names: Keywords,
        given: Any,
        written: Sequence[Proxy],
    ) -> Held:
        number, tape = next(self._numbers), self._tape
        arrays = [operands.held(x) for x in written if not x.storages[0].is_scalar]
        outside = [x for x in written if x.storages[0].is_callers]
        before = [_bytes(x, operands) for x in outside]
        log, its_arrays = (
            tape.add(Opcode.LOG),
            tape.add(Opcode.TUPLE, *(each.ref for each in arrays)),
        )
        own = self._trace.sources.held(function)
        refs = [log, number, its_arrays, own.ref if own else function, *operands.refs()]
        step = self._step(logged, refs, names, bool(arrays))
        values = [each.value for each in arrays]
        result = untraced(logged, self._log, number, values, function, *given[0], **given[1])
        if before != [_bytes(x, operands) for x in outside]:
            tape.discard(f"{name_of(function, given[0])} writes to an array of the caller's")
        if operands.has_objects:
            tape.forget_reads()
        return Held(step, result)

    def _step(self, function: Any, refs: Sequence[Any], names: Keywords, mutates: bool) -> Any:
        if settings := self._trace.modes.changed():
            function, refs = call_within, [settings, function, *refs]
        return self._tape.add(
            Opcode.CALL, function, *refs, detail=tuple(names) or None, mutates=mutates
        )

    def _origins(self, proxies: Sequence[Proxy]) -> tuple[Term, ...]:
        if not self._trace.differentiating:
            return ()
        own = [[x.whole(self._trace).term] if type(x) is StandIn else _terms_in(x) for x in proxies]
        return tuple(term for terms in own for term in terms)

    def _linked(self, result: Any, given: Sequence[Proxy], origins: Any, info: CallInfo) -> Any:
        """So that a gradient passes through the call, or is refused there, and is never dropped."""
        trace = self._trace
        if isinstance(result, tuple | list) and not is_proxy(result):
            items = [self._linked(x, given, origins, CallInfo(info.name)) for x in result]
            return like_tuple(type(result), items) if isinstance(result, tuple) else items
        if type(result) is Varying and isinstance(result, float | complex | np.inexact):
            if (element := BY_DTYPE.get(np.dtype(result.__class__))) is None:
                raise trace.refusal(f"cannot differentiate {info.name}", "Keep to real arrays.")
            leaf = Scalar((), element, (), result.held)
            result = new_scalar(trace, trace.library, leaf, is_weak=result.__class__ is float)
        if is_proxy(result) and not any(result is x for x in given):
            for storage in result.storages:
                if storage.term is None:
                    result.origins = origins
                elif storage.term.type.is_float:
                    is_scalar = storage.real is None
                    trace.memory.link(storage, origins, info)
                    storage.real_term = None if is_scalar else storage.real_term
        return result

    def escaping_call(self, function: Any, args: Arguments, kwargs: Keywords) -> Any:
        trace, memory = self._trace, self._trace.memory
        name = name_of(function, args)
        self._tape.discard(f"it passes an object or a function to {name}, which is not traced")
        if any(map(is_proxy, (*args, *kwargs.values()))):
            trace.note_library_call(name)
        for storage in memory.live:
            if storage.selection:
                storage.selection.resolve(trace, storage)
        if trace.differentiating and any(memory.depends_on_a_variable(s) for s in memory.live):
            raise trace.refusal(
                f"cannot differentiate through {name}, which may read any array",
                "Write that part with functions that fuse.",
            )
        memory.materialise(memory.live, flush=True)
        function, args, kwargs = self.escape((function, args, kwargs))
        try:
            result = untraced(function, *args, **kwargs)
        finally:
            memory.after_mutation(memory.live)
        return result if is_proxy(result) else trace.sources.note(constant(result))

    def for_message(self, args: Arguments) -> Arguments:
        """An exception's arguments, which a caller may look at."""

        def real(value: Any) -> Any:
            return (
                value.realise(self._trace, Need.VALUES).value if is_proxy(value) else pinned(value)
            )

        return tuple(map(real, args))

    def escape(self, value: Any, seen: dict[int, Any] | None = None) -> Any:
        """`value` for code outside the trace: every stand-in in it is replaced by the real thing."""
        trace, kind = self._trace, type(value)
        seen = {} if seen is None else seen
        if kind is Varying:
            return value.held.value
        if is_proxy(value):
            if trace.differentiating and any(
                map(trace.memory.depends_on_a_variable, value.storages)
            ):
                self._tape.discard("it stores an array")
                trace.memory.materialise(value.storages)
                return value.realise(trace, Need.VALUES).value  # The trace goes on with its own.
            held = value.realise(trace, Need.MEMORY)
            for storage in value.storages:
                trace.memory.publish(storage)
            trace.sources.remember(held, value)
            return held.value
        if is_immutable(value) or trace.sources.held(value) or adapter(kind):
            return value
        escape = partial(self.escape, seen=seen)
        if issubclass(kind, tuple):
            items = list(map(escape, tuple.__iter__(value)))
            is_same = all(map(operator.is_, items, tuple.__iter__(value)))
            made = value if is_same else like_tuple(kind, items)
            if getattr(value, "__dict__", None):
                vars(made).update(escape(vars(value)))
            return made
        if kind is slice:
            return slice(*escape((value.start, value.stop, value.step)))
        if kind is MethodType:
            owner = escape(value.__self__)
            is_ours = type(value.__func__) is Method
            return (
                getattr(owner, value.__func__.__name__)
                if is_ours
                else MethodType(escape(value.__func__), owner)
            )
        if id(value) not in seen:
            seen[id(value)], self.has_escaped = value, True
            _replace_contents(value, escape)
            trace.sources.register(value)
        return value


def _replace_contents(value: Any, replace: Callable[[Any], Any]) -> None:
    if isinstance(value, list):
        list.__setitem__(value, slice(None), list(map(replace, list.__iter__(value))))
    elif isinstance(value, dict):
        for key, item in list(dict.items(value)):
            dict.__setitem__(value, key, replace(item))
    elif isinstance(value, CONTAINERS):
        items = list(map(replace, value))
        value.clear()
        (value.update if isinstance(value, set) else value.extend)(items)  # type: ignore[attr-defined]
    elif isinstance(value, FunctionType):
        value.__defaults__ = replace(value.__defaults__)
        replace((value.__kwdefaults__, *(value.__closure__ or ())))
    elif isinstance(value, CellType):
        if value != CellType():
            value.cell_contents = replace(value.cell_contents)
    elif isinstance(value, partial):
        value.__setstate__(replace((value.func, value.args, value.keywords, None)))  # type: ignore[attr-defined]
    elif isinstance(value, BaseException):
        value.args = replace(value.args)
    elif isinstance(value, BuiltinFunctionType):
        replace(value.__self__)
    if isinstance(getattr(value, "__dict__", None), dict):
        replace(vars(value))
    for slot in _slots(value):
        slot.__set__(value, replace(slot.__get__(value)))


def _slots(value: Any) -> list[Any]:
    """The descriptors of those `__slots__` that are set."""
    found = []
    for base in type(value).__mro__:
        for slot in vars(base).values() if "__slots__" in vars(base) else ():
            if type(slot) is MemberDescriptorType and hasattr(value, slot.__name__):
                found.append(slot)
    return found


def _terms_in(proxy: Proxy) -> list[Term]:
    own = [storage.term for storage in proxy.storages if storage.term is not None]
    return [*own, *vars(proxy).get("origins", ())]


def _bytes(array: Any, operands: Operands) -> bytes:
    data: bytes = array.dialect.to_numpy(operands.held(array).value).tobytes()
    return data


def _is_question(function: Any) -> bool:
    """Whether it only hands a value to Python."""
    is_item = type(function) is Method and function.__name__ == "item"
    return is_item or type(function) is Attribute or any(function is each for each in _QUESTIONS)


def _is_data(value: Any) -> bool:
    """Whether a result can be a constant of the trace, of which each run gets a copy if it must."""
    if isinstance(value, tuple | list):
        return all(map(_is_data, value))
    if type(value) is dict:
        return all(map(_is_data, value.items()))
    module = adapter(type(value))
    return is_immutable(value) or bool(module and module.is_plain(value))


def _dict(keys: Sequence[Any], *values: Any) -> dict[Any, Any]:
    return dict(zip(keys, values, strict=True))


def _instance(kind: type, attributes: dict[str, Any], slots: Sequence[Any], *values: Any) -> Any:
    made: Any = object.__new__(kind)
    if attributes:
        vars(made).update(attributes)
    for slot, value in zip(slots, values, strict=True):
        slot.__set__(made, value)
    return made


class _Built(NamedTuple):
    """A container, which each run makes anew."""

    make: Any
    parts: list[Any]
    names: tuple[str, ...] | None = None


class Operands:
    """Values on their way out of the trace: a call's arguments, or the kernel's result."""

    def __init__(
        self,
        trace: Trace,
        values: Sequence[Any],
        takes_objects: bool = False,
        is_result: bool = False,
    ) -> None:
        self._trace, self._takes_objects, self._is_result = trace, takes_objects, is_result
        self._proxies: dict[int, Proxy] = {}
        self._helds: dict[int, Held] = {}
        self._nodes: dict[int, tuple[Any, Any]] = {}
        self._is_dynamic = self.has_objects = False
        self._roots = list(map(self._node, values))

    @property
    def proxies(self) -> list[Proxy]:
        return list(self._proxies.values())

    def held(self, proxy: Proxy) -> Held:
        return self._helds[id(proxy)]

    def provide(self, proxy: Proxy, held: Held) -> None:
        self._helds[id(proxy)] = held

    def realise(self, need: Need) -> bool:
        """Compute the stand-ins, in one segment. Gives whether everything is constant."""
        trace = self._trace
        arrays = [x.whole(trace) for x in self.proxies if type(x) is StandIn]
        whole = [x.storage for x in arrays if need is Need.MEMORY or not x.is_small_part]
        trace.memory.materialise(dict.fromkeys(whole), flush=need is Need.MEMORY)
        self._helds = {key: x.realise(trace, need) for key, x in self._proxies.items()}
        is_known = all(self.held(x).is_constant and not _is_callers(x) for x in self.proxies)
        return is_known and not self._is_dynamic

    def has_lent_a_copy_to(self, result: Any) -> bool:
        """Whether `result` shares memory with what only stood for an argument's own."""
        copies = [
            x for x in self.proxies if any(s.is_pending and s.term is not None for s in x.storages)
        ]
        items = (
            result
            if isinstance(result, tuple | list) and len(result) <= _LONGEST_LIST
            else [result]
        )
        return any(self.may_share(x, item) for x in copies for item in items)

    def may_share(self, proxy: Proxy, value: Any) -> bool:
        given = self.held(proxy).value
        if is_immutable(value) or is_immutable(given):
            return False
        module = adapter(type(value))
        if (
            type(proxy) is StandIn
            and module
            and type(value) is type(given)
            and module.is_plain(value)
        ):
            (low, high), (start, end) = map(proxy.dialect.bounds, (given, value))
            return low < end and start < high
        if isinstance(given, np.ndarray) and isinstance(value, np.ndarray):
            return bool(np.may_share_memory(np.asarray(given), np.asarray(value)))
        return True

    def values(self) -> list[Any]:
        made: dict[int, Any] = {}

        def value(node: Any) -> Any:
            if type(node) is not _Built:
                return node.value if type(node) is Held else self.held(node).value
            if id(node) not in made:
                parts = list(map(value, node.parts))
                if node.names:
                    made[id(node)] = node.make(**dict(zip(node.names, parts, strict=True)))
                else:
                    made[id(node)] = node.make(*parts) if node.make else tuple(parts)
            return made[id(node)]

        return list(map(value, self._roots))

    def refs(self) -> list[Any]:
        tape, made = self._trace.tape, {}

        def ref(node: Any) -> Any:
            if type(node) is Held:
                return node.ref
            if id(node) not in made:
                if type(node) is not _Built:
                    made[id(node)] = self._proxy_ref(node)
                elif node.make:
                    parts = map(ref, node.parts)
                    made[id(node)] = tape.add(Opcode.RUN, node.make, *parts, detail=node.names)
                else:
                    made[id(node)] = tape.add(Opcode.TUPLE, *map(ref, node.parts))
            return made[id(node)]

        return list(map(ref, self._roots))

    def _proxy_ref(self, proxy: Proxy) -> Any:
        held = self.held(proxy)
        if not held.is_constant or type(proxy) is not StandIn or is_immutable(held.value):
            return held.ref
        if _is_callers(proxy):
            return held.ref
        return proxy.dialect.copy(held.value)  # The body may go on to change its own.

    def _node(self, value: Any) -> Any:
        if is_immutable(value):
            return constant(value)
        if type(value) is Varying:
            self._is_dynamic = True
            return value.held
        value = self._trace.sources.adopt(value)
        if is_proxy(value):
            return self._proxies.setdefault(id(value), value)
        if id(value) not in self._nodes:
            self._nodes[id(value)] = value, None
            self._nodes[id(value)] = value, self._object(value)
        if (node := self._nodes[id(value)][1]) is None:  # It contains itself.
            raise NotPlain
        return node

    def _object(self, value: Any) -> Any:
        kind, sources = type(value), self._trace.sources
        if held := sources.held(value):
            is_container = issubclass(kind, CONTAINERS)
            if self._is_result or (kind is list and not self._takes_objects and are_numbers(value)):
                self._is_dynamic = True
                return held
            if kind is FunctionType and is_librarys(value):
                return held
            if is_container and not self._takes_objects and kind in CONTAINERS:
                return self._node(sources.contents(value))
            if self._takes_objects and not (is_container or callable(value)):
                self._is_dynamic = self.has_objects = True
                return held
            raise NotPlain
        if kind is slice:
            return self._built(slice, value.start, value.stop, value.step)
        if kind is tuple:
            return self._built(None, *value)
        if issubclass(kind, tuple) and not getattr(value, "__dict__", None):
            return self._built(like_tuple, kind, tuple(tuple.__iter__(value)))
        if kind in (list, set, frozenset):
            return self._built(kind, tuple(value))
        if kind is dict:
            if value and all(type(key) is str for key in value):
                return self._built(dict, *value.values())._replace(names=tuple(value))
            return self._built(_dict, tuple(value), *value.values())
        if self._is_result and _is_plain_class(kind):
            slots = _slots(value)
            attributes = dict(getattr(value, "__dict__", {}))
            node = self._built(
                _instance, kind, attributes, *(slot.__get__(value) for slot in slots)
            )
            node.parts.insert(2, constant(tuple(slots)))
            return node
        raise NotPlain

    def _built(self, make: Any, *parts: Any) -> _Built:
        return _Built(make, list(map(self._node, parts)))


def _is_callers(proxy: Proxy) -> bool:
    return any(storage.is_callers for storage in proxy.storages)


def are_numbers(items: list[Any]) -> bool:
    return len(items) > 8 and all(
        are_numbers(x)
        if type(x) is list and len(x) > 8
        else is_immutable(x) or (type(x) is list and all(map(is_number, x)))
        for x in items
    )


def _is_plain_class(kind: type) -> bool:
    """Whether an instance is its attributes and no more."""
    is_python = all(
        base is object or (base.__flags__ & 1 << 9 and module_of(base) != "builtins")
        for base in kind.__mro__
    )
    return is_python and kind.__new__ is object.__new__ and not hasattr(kind, "__del__")


class _Results:
    """Stand-ins and guards for what a call gave."""

    def __init__(self, trace: Trace, operands: Operands, is_logged: bool) -> None:
        self._trace, self._operands, self._is_logged = trace, operands, is_logged
        self._made: dict[int, tuple[Held, Proxy]] = {}

    def of(self, held: Held) -> Any:
        trace, tape, value, kind = self._trace, self._trace.tape, held.value, type(held.value)
        if is_number(value) and not held.is_constant:
            tape.guard_type(held)
            return Varying(held)
        if is_immutable(value) and (held.is_constant or kind is not tuple):
            tape.guard_value(held)
            return value
        for given in self._operands.proxies:
            if (own := self._operands.held(given)).value is value:
                if not (held.is_constant or own.is_constant):
                    tape.guard(Opcode.IS, held, own.ref)
                return given
        is_own_list = (
            kind is list
            and not self._is_logged
            and (held.is_constant or len(value) <= _LONGEST_LIST)
        )
        if is_own_list or (issubclass(kind, tuple) and not getattr(value, "__dict__", None)):
            tape.guard_type(held)
            length = len(value) if held.is_constant else trace.sources.length(held)
            items = [self.of(self._item(held, i)) for i in range(length)]
            return items if kind is list else like_tuple(kind, items)
        if kind is dict and held.is_constant:
            return {key: self.of(constant(item)) for key, item in value.items()}
        module = adapter(kind)
        if self._is_logged and not (module or is_librarys(kind)):
            return trace.sources.note(held)
        if self._is_logged and trace.sources.knows(value):
            return trace.sources.note(held)
        return self._proxy(held, module or load("lanewise.trace.opaque"))

    def _item(self, held: Held, index: int) -> Held:
        item = held.value[index]
        return (
            constant(item)
            if held.is_constant
            else Held(self._trace.tape.read(Opcode.ITEM, held.ref, index), item)
        )

    def _proxy(self, held: Held, module: Any) -> Proxy:
        operands = self._operands
        shared = [x for x in operands.proxies if operands.may_share(x, held.value)]
        proxy: Proxy = module.stand_in(self._trace, held, is_callers=self._is_logged and not shared)
        if shared:
            self._trace.memory.join(s for x in (proxy, *shared) for s in x.storages)
        return proxy
