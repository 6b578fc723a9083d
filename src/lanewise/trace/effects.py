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
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from lanewise.graph.terms import CallInfo, Scalar, Term
from lanewise.runtime.entries.interpreter import Opcode
from lanewise.trace.escape import escape
from lanewise.trace.memory import Storage
from lanewise.trace.modes import call_within
from lanewise.trace.operands import NotPlain, Operands
from lanewise.trace.packages import adapter, is_within, module_of
from lanewise.trace.proxy import Attribute, Method, Need, Proxy, is_proxy
from lanewise.trace.results import Results
from lanewise.trace.sources import like_tuple
from lanewise.trace.stand_in import StandIn, new_scalar
from lanewise.trace.state import Arguments, Keywords, Trace, untraced
from lanewise.trace.tape import Held, constant
from lanewise.trace.values import is_immutable
from lanewise.trace.varying import Varying, pinned
from lanewise.types.element import BY_DTYPE

_SELF_CONTAINED = ("numpy", "lanewise", "sys", "time")
"""Their compiled functions read no object of the user's, unless they are given it."""
_QUESTIONS = (bool, int, float, complex, len, str, repr, format, operator.index, operator.truth)


class _Outcome(NamedTuple):
    function: Any
    arrays: list[Any]
    """Those that the call may have written to, with the caller's first."""
    before: list[Any]
    """Copies of the caller's."""
    result: Any
    error: Exception | None


class _Within(NamedTuple):
    setting: Any
    function: Any

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return call_within(self.setting, self.function, *args, **kwargs)


Log = list[_Outcome]


def logged(
    log: Log,
    number: int,
    arrays: Sequence[Any],
    callers: int,
    function: Any,
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """Make a call's effect `number`, unless an earlier attempt at the same call has."""
    if number >= len(log):
        before = [array.copy() for array in arrays[:callers]]
        try:
            log.append(_Outcome(function, list(arrays), before, function(*args, **kwargs), None))
        except Exception as error:
            log.append(_Outcome(function, list(arrays), before, None, error))
    outcome = log[number]
    if outcome.function is not function and outcome.function != function:
        raise RuntimeError("a kernel's state changed while it ran")
    for new, old in zip(arrays, outcome.arrays, strict=True):
        # Autograd objects to a write to a tensor, even if it changes nothing.
        if new is not old and not (hasattr(new, "equal") and new.equal(old)):
            new[...] = old
    if outcome.error:
        raise outcome.error
    pairs = zip(arrays, outcome.arrays, strict=True)
    return next((new for new, old in pairs if old is outcome.result), outcome.result)


def rewind(log: Log) -> None:
    """Undo a failed run's writes to the caller's arrays. `logged` makes them again in turn."""
    for outcome in reversed(log):
        pairs = enumerate(zip(outcome.arrays, outcome.before, strict=False))
        changed = [(i, now, old) for i, (now, old) in pairs if now.tobytes() != old.tobytes()]
        for i, now, _ in changed:
            outcome.arrays[i] = now.copy()
        for _, now, old in changed:
            now[...] = old


def name_of(function: Any, args: Arguments = ()) -> str:
    name = str(getattr(function, "__name__", type(function).__name__))
    if type(function) in (Method, Attribute):
        kind = args[0].kind if is_proxy(args[0]) else args[0].__class__
        return f"{kind.__name__}.{name}"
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
        knows_writes: bool = False,
        is_ours: bool = False,
    ) -> Any:
        """A pure call writes to the arguments in `written`. `is_ours` keeps it off reports."""
        trace, memory = self._trace, self._trace.memory
        try:
            operands = Operands(trace, (*args, *kwargs.values()), takes_objects=is_logged)
        except NotPlain:
            return self.escaping_call(function, args, kwargs)
        if is_logged and (operands.has_objects or not _reads_only_its_arguments(function)):
            trace.assignments.flush()
        proxies = operands.proxies
        trace.count_operation(any(type(x) is not StandIn or x.lengths for x in proxies))
        if is_logged and not knows_writes:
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
        result = Results(trace, operands, is_logged).of(held)
        if origins:
            info = CallInfo(
                name_of(function, args), trace.library.derivative(function, args, kwargs)
            )
            result = self._linked(result, proxies, origins, info)
            for storage in targets:
                if storage.term is not None:
                    memory.link(storage, origins, CallInfo(info.name))
        return result

    def memoised_call(self, function: Any, args: Arguments, kwargs: Keywords) -> Any:
        if setting := self._trace.assignments.as_setting():
            function = _Within(setting, function)
        return self.call(function, args, kwargs, is_logged=True, is_ours=True)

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
        outside = [x for x in written if x.storages[0].is_callers]
        saved = {id(x): x for x in outside if x.dialect is self._trace.host}
        in_order = saved | {id(x): x for x in written if not x.storages[0].is_scalar}
        arrays = list(map(operands.held, in_order.values()))
        before = [_bytes(x, operands) for x in outside]
        log, its_arrays = (
            tape.add(Opcode.LOG),
            tape.add(Opcode.TUPLE, *(each.ref for each in arrays)),
        )
        own = self._trace.sources.held(function)
        refs = [log, number, its_arrays, len(saved), own.ref if own else function, *operands.refs()]
        step = self._step(logged, refs, names, bool(arrays))
        values = [each.value for each in arrays]
        first = self._log, number, values, len(saved), function
        result = untraced(logged, *first, *given[0], **given[1])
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
        """So that a gradient passes through the call or is refused, and is never dropped."""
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
        trace.assignments.flush()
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
        function, args, kwargs = escape(trace, (function, args, kwargs))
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


def _terms_in(proxy: Proxy) -> list[Term]:
    own = [storage.term for storage in proxy.storages if storage.term is not None]
    return [*own, *vars(proxy).get("origins", ())]


def _bytes(array: Any, operands: Operands) -> bytes:
    data: bytes = array.dialect.to_numpy(operands.held(array).value).tobytes()
    return data


def _reads_only_its_arguments(function: Any) -> bool:
    is_method = type(function) in (Method, Attribute)
    return is_method or function is print or is_within(module_of(function), _SELF_CONTAINED)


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
