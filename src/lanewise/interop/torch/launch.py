"""Starting compiled code on tensors, without entering Python.

A launch is a few calls of compiled functions: allocate, take each address, start. They are written
to a tape as they are made, and the interpreter that runs a kernel's traces replays that for the
next tensors with the same layouts.
"""

from __future__ import annotations

import ctypes
import operator
from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from lanewise.cache.tree import Instruction, instructions_of, table_of
from lanewise.graph.graph import Graph
from lanewise.interop.torch import state
from lanewise.interop.torch.memory import DTYPES, is_plain, is_virtual
from lanewise.locking import LOCK
from lanewise.runtime import system
from lanewise.runtime.entries.interpreter import Opcode
from lanewise.runtime.native import native
from lanewise.runtime.words import owner
from lanewise.schedule.layout import Layout
from lanewise.schedule.plan import NO_ARRAY
from lanewise.trace.library import cpu
from lanewise.trace.tape import Held, Tape, argument, constant

_MAX_TAPES = 16
_FEW_ELEMENTS = 2048
"""No loop over so few is shared among threads."""

# PyTorch's OpenMP threads spin between its own operations, so they do our work too.
_START_TEAM = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", 0)
_TEAM = ctypes.cast(_START_TEAM, ctypes.c_void_p).value or 0


def _team() -> int:
    # Asking also applies PyTorch's thread count to a new thread. OpenMP's die in a fork.
    return 0 if torch.get_num_threads() > 1 and system.is_forked else _TEAM


def allocate(tape: Tape, layout: Layout, place: torch.device) -> Held:
    element, shape, strides = layout
    if element not in DTYPES:
        raise TypeError(f"PyTorch has no {element}: in a kernel, cast it or view it as torch.uint8")
    steps, dtype = tuple([stride // element.itemsize for stride in strides]), DTYPES[element]
    if place.type == "cpu":  # As torch.compile's code does: it skips the dispatcher.
        make = torch._C._dynamo.guards._empty_strided_cpu  # type: ignore[attr-defined]
        return tape.call(make, *map(constant, (tuple(shape), steps, dtype)))
    return tape.call(partial(torch.empty_strided, shape, steps, dtype=dtype, device=place))


def start_on_gpu(library: Any, executable: Any, scalars: bytes, *addresses: int) -> None:
    stream = torch._C._cuda_getCurrentRawStream(library.place.index)
    library.device.launch(executable, scalars, addresses, stream)


def launch(
    tape: Tape, library: Any, graph: Graph, arrays: Sequence[Held], numbers: Sequence[Held]
) -> list[Held]:
    """The graph's new outputs. Its targets are written. Autograd sees none of it."""
    plan = library.plan(graph, [each.value for each in arrays])
    addresses = [_address(tape, each) for each in arrays]
    new = [allocate(tape, layout, library.place) for layout in plan.allocations]
    addresses += [tape.call(Tensor.data_ptr, each) for each in new]
    buffers = [constant(0) if array == NO_ARRAY else addresses[array] for array, _ in plan.places]
    for i, (_, offset) in enumerate(plan.places):
        if offset:
            buffers[i] = tape.call(operator.add, buffers[i], constant(offset))
    if all(each.is_constant for each in numbers):
        scalars = constant(plan.packed([each.value for each in numbers]))
    else:
        scalars = tape.call(plan.packed, as_tuple(tape, numbers))

    executable = plan.executable
    if library.device is not cpu():
        tape.call(start_on_gpu, constant(library), constant(executable), scalars, *buffers)
    else:
        is_small = all(term.size < _FEW_ELEMENTS for term in graph.terms)
        team = constant(0) if is_small else tape.call(_team)
        tape.call(native().launch, scalars, constant(executable.table.address), team, *buffers)
    as_tuple(tape, [constant(executable), *new])  # The interpreter frees what no later step uses.
    if targets := [arrays[i] for i in graph.targets if i is not None]:
        tape.call(torch.autograd.graph.increment_version, as_tuple(tape, targets))
    return new[: len(plan.program.outputs)]


def _address(tape: Tape, tensor: Held) -> Held:
    address = tape.ask(Tensor.data_ptr, tensor)
    if tensor.value.numel():
        if not address.value:
            raise TypeError("a tensor has no memory of its own: its storage was freed")
        tape.guard_value(tape.ask(operator.truth, address))
    return address


def as_tuple(tape: Tape, items: Sequence[Held]) -> Held:
    step = tape.add(Opcode.TUPLE, *(each.ref for each in items))
    return Held(step, tuple(each.value for each in items))


def replayed(count: int, run: Callable[[Tape, list[Held]], Held]) -> Callable[..., Any]:
    """`run` as a built-in function of `count` tensors and then numbers.

    What it writes to its tape must depend on nothing but the tensors' layouts, and its own guards.
    """
    tapes = _Tapes(count, run)
    return native().bind("interpret", (tapes.table, tapes.run_and_record, None))


class _Tapes:
    def __init__(self, count: int, run: Callable[[Tape, list[Held]], Held]) -> None:
        self._count, self._run = count, run
        self._kept: list[list[Instruction]] = []
        nothing = Tape()
        nothing.add(Opcode.ARGUMENTS, None, detail=-1)
        self.table = [owner(table_of([_instructions(nothing)]))]

    def run_and_record(self, *operands: Any) -> Any:
        tape, helds = Tape(), [Held(argument(i), x) for i, x in enumerate(operands)]
        tensors = operands[: self._count]
        if state.is_transforming() or any(is_virtual(x) or not is_plain(x) for x in tensors):
            return self._run(tape, helds).value
        for held in helds[: self._count]:
            tape.guard_value(tape.ask(state.layout_check(held.value), held))
        result = self._run(tape, helds)
        tape.add(Opcode.RETURN, result.ref)
        if not tape.reason:
            with LOCK:
                self._kept = [_instructions(tape), *self._kept[: _MAX_TAPES - 1]]
                self.table[0] = owner(table_of(self._kept))
        return result.value


def _instructions(tape: Tape) -> list[Instruction]:
    return instructions_of(SimpleNamespace(tape=tape, has_read_shape=True))  # type: ignore[arg-type]
