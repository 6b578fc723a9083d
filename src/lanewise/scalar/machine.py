"""The instructions of a block, run on a stack of values. A call compiles the callee in place."""

from __future__ import annotations

import builtins
import inspect
from collections.abc import Callable, Hashable
from functools import partial, reduce
from types import CellType, CodeType, ModuleType
from typing import Any

from lanewise.graph.expr import Expr
from lanewise.graph.terms import Term
from lanewise.scalar import arithmetic, callees, flow, library, sequences, values
from lanewise.scalar.blocks import Block, entry_block
from lanewise.scalar.callees import Bound, Closure, Generator, Shared
from lanewise.scalar.checks import Checks, Raised
from lanewise.scalar.decode import YIELDED, Null
from lanewise.scalar.environment import Environment
from lanewise.scalar.errors import Refusal, place_of
from lanewise.scalar.flow import RETURN, STACK, Exit, Exits, Frame, Raise
from lanewise.scalar.objects import ON_SEQUENCES, Objects
from lanewise.scalar.sequences import Items, Range, Table
from lanewise.scalar.values import UNSET, Deferred, Mask, conjunction, negation, usable


class Call:
    """One call of one function."""

    def __init__(self, environment: Environment, closure: Closure, caller: Call | None) -> None:
        self.environment, self.closure, self.code = environment, closure, closure.code
        self.callers: tuple[CodeType, ...] = (*caller.callers, caller.code) if caller else ()
        self.counters: dict[Term, Any] = caller.counters if caller else {}
        """The counters that are never negative, and what each stays below."""
        self.own = {name: Shared() for name in self.code.co_cellvars}
        self.cells = dict(zip(self.code.co_freevars, closure.cells, strict=True)) | self.own
        self.fold: tuple[Any, Any] = None, None
        """For a generator, the function that takes in each item, and its first state."""
        self.odd_return = ""
        """The place of a `return` of something but a number."""
        self.is_ours = library.defines(closure.home)

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any], outer: Frame, here: Mask) -> Exits:
        if self.code in self.callers and not self.is_ours:
            raise Refusal("a function of numbers cannot be recursive", "Write it as a loop.")
        frame: Frame = {key: value for key, value in outer.items() if type(key) is Shared}
        frame |= dict.fromkeys(self.own.values(), UNSET) | {STACK: (), YIELDED: self.fold[1]}
        for name, value in callees.bound_arguments(self.closure, args, kwargs).items():
            frame[self.own.get(name, name)] = value
        entry = entry_block(self.code, self.code.co_filename)
        exits = flow.run(self._execute, entry, frame, here)
        for leaf in values.leaves(exits[RETURN].state) if RETURN in exits else ():
            if type(leaf) is values.Unusable:
                raise Refusal(f"the result {leaf.problem}", leaf.advice, self.odd_return)
            if len(self.callers) == 1 and not values.is_number(leaf):
                problem = f"the result must be numbers, not {values.described(leaf)}"
                raise Refusal(problem, place=self.odd_return)
        return exits

    def _execute(self, block: Block, frame: Frame, here: Mask) -> Exits:
        machine = Machine(self, frame, here)
        try:
            for name, argument, machine.line in block.instructions[:-1]:
                getattr(machine, name)(argument)
            name, _, machine.line = block.instructions[-1]
            machine.leave(name, block.successors)
        except Raised:
            pass
        except (Refusal, TypeError) as error:
            if not block.only_raises:
                refusal = error if isinstance(error, Refusal) else Refusal(str(error))
                refusal.place = refusal.place or machine.place
                raise refusal from None
            # Only Python can make this exception, as when pytest has rewritten an `assert`.
            machine.exits[Raise(machine.place)] = Exit(machine.checks.going, None)
        except Exception as error:
            if machine.place:
                error.add_note(machine.place)
            raise
        return flow.settled(machine.exits)


class Machine:
    """Runs one block for the lanes in `here`. Each public method is an instruction."""

    def __init__(self, call: Call, frame: Frame, here: Mask) -> None:
        self._call, self._environment, self._here = call, call.environment, here
        self._frame, self._stack = dict(frame), list(frame[STACK])
        self._names: tuple[str, ...] = ()
        self.exits: Exits = {}
        self.line = 0
        self.checks = Checks(self.exits, call.counters, lambda: self.place)
        self._objects = Objects(
            self._environment, self.checks, partial(self._folded, library.appended, ())
        )

    @property
    def place(self) -> str:
        """The user's line. In our own library there is none, and the caller's stands for it."""
        return "" if self._call.is_ours else place_of(self._call.code, self.line)

    def leave(self, how: str, successors: list[Block]) -> None:
        if how == "raise":
            error = self._stack.pop()
            self.checks.fail(
                True, error if type(error) is Deferred else Deferred(lambda e: e, (error,))
            )
        elif how == "return":
            if not values.is_number(self._stack[-1]):
                self._call.odd_return = self.place
            self.exits[RETURN] = Exit(
                self.checks.going, values.mapped(self._detached, self._stack.pop())
            )
        else:
            holds = values.truth(self._stack.pop()) if how == "branch" else True
            holds = holds if len(set(successors)) > 1 else True
            frame = self._frame | {STACK: tuple(self._stack)}
            for block, lanes in zip(successors, (holds, negation(holds)), strict=False):
                if lanes is not False:
                    going = conjunction(self.checks.going, lanes)
                    self.exits[block] = Exit(going, flow.frame_for(block, frame))

    def _detached(self, leaf: Any) -> Any:
        usable("the result", leaf)
        is_own = type(leaf) is Shared and leaf in self._call.own.values()
        return (self._frame[leaf],) if is_own else leaf

    def _take(self, count: int) -> tuple[Any, ...]:
        return tuple([self._stack.pop() for _ in range(count)][::-1])

    def refuse(self, reason: tuple[str, str]) -> None:
        raise Refusal(f"a function of numbers cannot {reason[0]}", reason[1])

    # The stack, and variables.

    def constant(self, value: Any) -> None:
        self._stack.append(tuple(sorted(value, key=repr)) if type(value) is frozenset else value)

    def pop(self, count: int) -> None:
        self._take(count)

    def copy(self, depth: int) -> None:
        self._stack.append(self._stack[-depth])

    def swap(self, depth: int) -> None:
        self._stack[-1], self._stack[-depth] = self._stack[-depth], self._stack[-1]

    def load(self, name: str) -> None:
        self._stack.append(usable(f"`{name}`", self._frame.get(name, UNSET)))

    def save(self, name: str) -> None:
        self._stack.append(self._frame.get(self._call.own.get(name, name), UNSET))

    def store(self, name: str) -> None:
        self._frame[self._call.own.get(name, name)] = self._stack.pop()

    def delete(self, name: str) -> None:
        self._frame[self._call.own.get(name, name)] = UNSET

    def cell(self, name: str) -> None:
        self._stack.append(self._call.cells[name])

    def load_shared(self, name: str) -> None:
        cell = self._call.cells[name]
        if isinstance(cell, CellType):
            self._stack.append(sequences.adopted(self._environment.read_cell(cell, name)))
        else:
            self._stack.append(
                usable(f"`{name}`", cell[0] if type(cell) is tuple else self._frame[cell])
            )

    def load_global(self, name: str) -> None:
        home = self._call.closure.home
        if self._call.is_ours:
            self._stack.append((vars(builtins) | vars(library))[name])
        else:
            self._stack.append(sequences.adopted(self._environment.read_global(home, name)))

    def attribute(self, name: str) -> None:
        owner = self._stack.pop()
        if (
            isinstance(owner, tuple)
            and type(getter := vars(type(owner)).get(name)) is property
            and type(owner) is not Table
        ):
            self._stack.append(self._result_of(getter.fget, (owner,), {}))
        elif self._call.is_ours and type(owner) is ModuleType:
            self._stack.append(getattr(owner, name))
        else:
            self._stack.append(self._objects.attribute(owner, name))

    # Operators.

    def unary(self, symbol: str) -> None:
        self._stack.append(arithmetic.unary(symbol, self._stack.pop()))

    def binary(self, symbol: str) -> None:
        a, b = self._take(2)
        if symbol == "**":
            self.checks.power(a, b)
        self._stack.append(arithmetic.binary(symbol, a, b))

    def contains(self, _: None) -> None:
        wanted, container = self._take(2)
        found: Mask = False
        for item in self._objects.items(container):
            found = values.disjunction(found, values.truth(arithmetic.binary("==", wanted, item)))
        self._stack.append(found)

    def text(self, recipe: tuple[Callable[..., str], int]) -> None:
        self._stack.append(arithmetic.text(recipe[0], *self._take(recipe[1])))

    # Containers. A list is a tuple, since nothing may change it.

    def build_tuple(self, count: int) -> None:
        self._stack.append(self._take(count))

    def build_slice(self, count: int) -> None:
        if values.varies(bounds := self._take(count)):
            self.refuse(("slice by bounds that depend on the elements", "Loop over a range."))
        self._stack.append(slice(*bounds))

    def pairs_to_dict(self, _: None) -> None:
        flat = self._stack.pop()
        self._stack.append(dict(zip(flat[::2], flat[1::2], strict=True)))

    def keys_to_dict(self, _: None) -> None:
        keys = self._stack.pop()
        self._stack.append(dict(zip(keys, self._take(len(keys)), strict=True)))

    def merge_dict(self, _: None) -> None:
        first, second = self._take(2)
        more = {key: self._environment.item(second, key) for key in self._objects.items(second)}
        self._stack.append(dict(**first, **sequences.adopted(more)))

    def extend(self, depth: int) -> None:
        more = self._objects.items(self._stack.pop())
        self._stack[-depth] = self._objects.items(self._stack[-depth]) + more

    def unpack(self, count: int) -> None:
        if len(items := self._objects.items(self._stack.pop())) != count:
            raise ValueError(f"cannot unpack {len(items)} values into {count} variables")
        self._stack += reversed(items)

    def item(self, _: None) -> None:
        self._stack.append(self._objects.item(*self._take(2)))

    # Loops.

    def iterate(self, slots: int) -> None:
        container = self._stack.pop()
        is_counted = type(container) in (Range, Table)
        iterator = container.iterator() if is_counted else Items(self._objects.items(container))
        self._stack += [*[Null] * (slots - 1), iterator]

    def has_next(self, _: None) -> None:
        self._stack.append(self._stack[-1].has_next())

    def advance(self, _: None) -> None:
        iterator, item = self._stack.pop().advanced()
        if type(iterator) is Range and iterator.is_natural and type(item) is Expr:
            self._call.counters[item.term] = iterator.stop
        self._stack += [iterator, item]

    def fold(self, _: None) -> None:
        item, state = self._take(2)
        self._stack.append(self._result_of(self._call.fold[0], (state, item), {}))

    # Functions.

    def make_function(self, _: None) -> None:
        self._stack.append(Closure(self._stack.pop(), self._call.closure.home))

    def set_part(self, name: str) -> None:
        part, closure = self._take(2)
        self._stack.append(closure._replace(**{name: part}))

    def name_arguments(self, names: tuple[str, ...] | None) -> None:
        self._names = self._stack.pop() if names is None else names

    def call(self, count: int) -> None:
        callee, *given = (each for each in self._take(count + 2) if each is not Null)
        split, names, self._names = len(given) - len(self._names), self._names, ()
        kwargs = dict(zip(names, given[split:], strict=True))
        self._stack.append(self._result_of(callee, tuple(given[:split]), kwargs))

    def call_unpacked(self, slots: int) -> None:
        callee, args, *kwargs = (each for each in self._take(slots) if each is not Null)
        self._stack.append(self._result_of(callee, self._objects.items(args), dict(*kwargs)))

    def _result_of(self, callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if type(callee) is Closure:
            if callee.code.co_flags & inspect.CO_GENERATOR:
                return Generator(callee, args, kwargs)
            return self._inlined(Call(self._environment, callee, self._call), args, kwargs)
        if callee is reduce and len(args) == 3 and type(args[1]) is Generator:
            return self._folded(args[0], args[2], args[1])
        if type(callee) is Bound:
            return self._result_of(callee.function, callee.args + args, callee.kwargs | kwargs)
        usable("this function", callee)
        if isinstance(callee, Hashable) and not isinstance(callee, tuple):
            if callee in ON_SEQUENCES:
                return self._objects.built_in(callee, args, kwargs)
            callee = library.SOURCES.get(callee, callee)
            if intrinsic := arithmetic.intrinsic_for(callee):
                return intrinsic(*args, **kwargs)
        if (compiled := callees.to_compile(self._environment, callee)) is not None:
            return self._result_of(compiled, args, kwargs)
        return callees.library_result(self._environment, callee, args, kwargs)

    def _folded(self, function: Any, initial: Any, generator: Generator) -> Any:
        call = Call(self._environment, generator.closure, self._call)
        call.fold = function, initial
        return self._inlined(call, generator.args, generator.kwargs)

    def _inlined(self, call: Call, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        here = conjunction(self._here, self.checks.going)
        exits = call.run(args, kwargs, self._frame, here)
        for target, (lanes, error) in exits.items():
            if isinstance(target, Raise):
                self.checks.fail(lanes, error, target.place)
        if RETURN not in exits:
            raise Raised
        return exits[RETURN].state


def call_at_top(
    environment: Environment,
    function: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    here: Mask,
) -> Exits:
    """Call `function` from a caller of ours that does nothing else."""
    caller = Closure(library.forward.__code__, library.forward)
    return Call(environment, caller, None).run((function, args, kwargs), {}, {}, here)
