"""Tracing one call from start to end: its arguments, its body, and its result."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from types import FunctionType
from typing import Any

import numpy as np

from lanewise.graph.context import CURRENT, Unsupported
from lanewise.graph.expr import Expr, operand
from lanewise.graph.terms import CallInfo, Scalar, Term, literal
from lanewise.locking import load
from lanewise.ops import movement
from lanewise.runtime.entries.interpreter import Opcode
from lanewise.runtime.native import default_float_mode
from lanewise.trace import calls
from lanewise.trace.assignments import Assignments
from lanewise.trace.effects import Effects, Log
from lanewise.trace.errors import Abandoned
from lanewise.trace.escape import escape
from lanewise.trace.library import cpu
from lanewise.trace.memory import Memory, Output
from lanewise.trace.modes import FLOAT_ERRORS
from lanewise.trace.numpy import NUMPY
from lanewise.trace.operands import NotPlain, Operands
from lanewise.trace.packages import is_trusted, load_declarations, module_of
from lanewise.trace.proxy import Need, is_proxy
from lanewise.trace.sources import History, Sources
from lanewise.trace.stand_in import StandIn, new_array, order_of
from lanewise.trace.state import ACTIVE, Arguments, Keywords, Trace
from lanewise.trace.tape import Held, argument, constant
from lanewise.trace.tree import leaves, map_leaves
from lanewise.trace.values import is_immutable
from lanewise.trace.varying import Varying, pinned
from lanewise.types.element import BOOL, ElementType

_LONGEST_STACK = 256


class Body:
    """What is traced."""

    name: str

    def start(self, trace: Trace, args: Arguments, kwargs: Keywords) -> Any:
        """As the whole of a call."""
        raise NotImplementedError

    def inline(self, trace: Trace, args: Arguments, kwargs: Keywords) -> Any:
        """Within another body."""
        raise NotImplementedError


class Tracer(Trace):
    def __init__(self, name: str, history: History, log: Log) -> None:
        super().__init__(name)
        load_declarations()
        self.host = self.library = NUMPY
        self.sources, self.memory = Sources(self, history), Memory(self)
        self.effects, self.assignments = Effects(self, log), Assignments(self)
        self._literals: dict[int, Any] = {}

    def run(self, body: Body, args: Arguments, kwargs: Keywords) -> Any:
        """The call's result. The tape then has the steps that give it again, or a reason."""
        tokens = ACTIVE.set(self), CURRENT.set(self)
        try:
            with default_float_mode():
                try:
                    with suppress(Abandoned):
                        returned = body.start(self, *self._arguments(args, kwargs))
                    if self.refused:
                        raise self.refused
                except BaseException as error:
                    self._after_error(error)
                    raise
                return self._deliver(returned)
        finally:
            ACTIVE.reset(tokens[0])
            CURRENT.reset(tokens[1])

    def release(self) -> None:
        """Break the cycles among its parts, so that the call's arrays are freed at once."""
        self.memory.release()
        vars(self.sources).clear()
        vars(self).clear()

    def _arguments(self, args: Arguments, kwargs: Keywords) -> tuple[Arguments, Keywords]:
        self.tape.add(Opcode.ARGUMENTS, tuple(kwargs) or None, detail=len(args))
        names = [*range(len(args)), *kwargs]
        given = [
            self.sources.note(Held(argument(i), value, ("argument", name)))
            for i, (name, value) in enumerate(zip(names, (*args, *kwargs.values()), strict=True))
        ]
        return tuple(given[: len(args)]), dict(zip(kwargs, given[len(args) :], strict=True))

    def _after_error(self, error: BaseException) -> None:
        """Updates that came before an error in the body are kept, as they would be without us."""
        self.tape.discard("it raises")
        if not (self.cancels_writes or self.is_direct):
            self.assignments.flush()
            self.memory.finish((), ())

    def _deliver(self, returned: Any) -> Any:
        tape, memory = self.tape, self.memory
        if self.modes.changed():
            tape.discard("it leaves a setting changed")
        try:
            operands = Operands(self, [returned, *self.assignments.values], is_result=True)
        except NotPlain:
            tape.discard("it returns or stores an object that cannot be made again")
            operands = None
        if operands is None or (tape.reason and self.has_leaked):
            # Closures and generators may hold stand-ins that nothing can replace.
            for storage in memory.live:
                if storage.selection:
                    storage.selection.resolve(self, storage)
            memory.finish(memory.live, ())
            self.assignments.flush()
            return None if memory.rehearsal is not None else escape(self, returned)

        parts = [part for proxy in operands.proxies for part in proxy.parts(self)]
        users = [x.storage for x in parts]
        alone = [
            x
            for x in parts
            if x.is_small_part and not x.storage.is_callers and users.count(x.storage) == 1
        ]
        apart = {id(x) for x in alone}
        extra = [(x.dialect, Output(x.term, order_of(x.lengths, [x]))) for x in alone]
        helds = memory.finish([x.storage for x in parts if id(x) not in apart], extra)
        if memory.rehearsal is not None:
            return None
        for x, held in zip(alone, helds, strict=True):
            x.become(self, held)
        for x in parts:
            memory.make_dynamic(x.storage)
        operands.realise(Need.MEMORY)
        (ref, *stored_refs), (value, *stored) = operands.refs(), operands.values()
        self.assignments.record(stored_refs)
        self.assignments.make(stored)
        tape.add(Opcode.RETURN, ref)
        return value

    # Calls.

    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return calls.resolve(self, function, args, kwargs)()

    def step_into(self, function: Any, args: Arguments, kwargs: Keywords) -> Any:
        return self.twin(function, len(args))(*args, **kwargs)

    def twin(self, function: FunctionType, positional: int) -> Callable[..., Any]:
        rewriting, sources = load("lanewise.trace.rewriting"), self.sources
        held = sources.held(function)
        if not held and rewriting.is_twin(function.__code__):
            return function
        held, module = sources.enter_function(function), module_of(function)
        if module == "numpy._core._ufunc_config":  # `np.errstate` as a decorator.
            self.modes.watch(FLOAT_ERRORS)
        if not (held.is_constant and is_trusted(module)):
            sources.attribute(held, "__code__")
        code, literals = rewriting.twin_of(function.__code__)
        self._literals |= literals

        def defaults(name: str, are_used: bool) -> Any:
            if not are_used:
                return None
            if held.is_constant and is_trusted(module) and name == "__defaults__":
                return sources.note(constant(function.__defaults__))
            return sources.contents(sources.attribute(held, name))

        given = defaults("__defaults__", positional < code.co_argcount)
        twin = FunctionType(
            code, function.__globals__, function.__name__, given, function.__closure__
        )
        twin.__kwdefaults__ = defaults("__kwdefaults__", code.co_kwonlyargcount > 0)
        twin.__qualname__ = function.__qualname__
        return twin

    # What the code that builds terms asks for.

    def number(self, number: Any, element: ElementType) -> Term:
        if type(number) is Varying:
            return Scalar((), element, (), Held(number.held.ref, number.held.value))
        if self.numbers_are_literals or (
            id(number) in self._literals and not self.sources.has_value(number)
        ):
            return literal(number.item() if isinstance(number, np.generic) else number, element)
        kind = bool if element is BOOL else float if element.is_float else int
        return Scalar((), element, (), constant(kind(number)))

    def array(self, value: Any) -> Term:
        items = leaves(value := pinned(value))
        if type(value) in (list, tuple) and any(type(item) in (Expr, Varying) for item in items):
            if len(items) > _LONGEST_STACK:
                given = map_leaves(
                    lambda x: new_array(self, self.library, x.term, None) if type(x) is Expr else x,
                    value,
                )
                return self.effects.call(np.asarray, (given,), {}, is_ours=True).term  # type: ignore[no-any-return]
            return movement.stack([operand(item) for item in value], 0).term
        if not all(map(is_immutable, items)):
            kind = next(x.kind if is_proxy(x) else type(x) for x in items if not is_immutable(x))
            raise TypeError(f"{kind.__name__} is not an array")
        return self.memory.constant_leaf(self.library, self.library.from_list(value))

    def holds(self, condition: Term) -> bool:
        if not self.library.shows_values:
            raise Unsupported
        held = self.memory.compute(self.library, Output(condition, (), self.library.has_scalars))
        if not self.library.has_scalars:
            held = self.effects.converted(bool, held)
        self.tape.guard(Opcode.IS, held, held.value)
        return bool(held.value)

    def require(self, holds: Term | bool, value: Any, complaint: Callable[[str], str]) -> None:
        library = self.library
        if holds is True or not (
            self.is_direct and library.shows_values and library.device is cpu()
        ):
            return
        if holds is False:
            raise ValueError(f"{self.name}: {complaint(str(value))}")
        if not movement.holds(Expr(holds)):
            found, culprits = (
                library.to_numpy(self.memory.compute(library, Output(term)).value)
                for term in (holds, operand(value).broadcast_to(holds.shape).term)
            )
            index = tuple(map(int, np.unravel_index(np.argmin(found), found.shape)))
            place = f" at index {index}" if index else ""
            raise ValueError(f"{self.name}: {complaint(f'{culprits[index]!s}{place}')}")

    def scatter_add(self, size: int, index: Term, values: Term) -> Term:
        library = self.library
        given = [new_array(self, library, term, None) for term in (index, values)]
        self.has_read_shape = True
        result: StandIn = self.effects.call(library.scatter_add, (size, *given), {}, is_ours=True)
        gathers = CallInfo(
            "scatter", lambda dy, wanted, values: [movement.gather(dy, [Expr(index)])]
        )
        self.memory.link(result.storage, (values,), gathers)
        return result.term
