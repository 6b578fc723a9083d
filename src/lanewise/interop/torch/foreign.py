"""Tensors that only PyTorch can compute on: complex and sparse ones, subclasses, other devices."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from lanewise.interop.torch import calls, library_calls
from lanewise.interop.torch.memory import as_plain, has_elements, is_plain
from lanewise.trace.opaque import Opaque
from lanewise.trace.proxy import Dialect
from lanewise.trace.state import Arguments, Keywords, Trace, Traceable
from lanewise.trace.tape import Held
from lanewise.trace.tree import map_leaves


class ForeignTensor(Opaque):
    @property
    def dialect(self) -> Dialect:
        return _FOREIGN


class _Foreign(Dialect):
    priority = 90

    def apply(self, trace: Trace, function: Any, args: Arguments, kwargs: Keywords) -> Any:
        if isinstance(function, Traceable):
            name = function.__name__  # type: ignore[attr-defined]
            args, kwargs = map_leaves(lambda x: _converted(trace, name, x), (args, kwargs))
            return trace.call(function, *args, **kwargs)  # type: ignore[arg-type]
        if (answer := calls.question(trace, function, args, kwargs, True)) is not NotImplemented:
            return answer
        return library_calls.call(trace, function, args, kwargs)


_FOREIGN = _Foreign()


def _converted(trace: Trace, name: str, value: Any) -> Any:
    """An operand of one of our own functions, which PyTorch cannot compute for us."""
    if type(value) is not ForeignTensor:
        return value
    return trace.effects.call(_readable, (name, value), {}, is_ours=True)


def _readable(name: str, tensor: Tensor) -> Tensor:
    if type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__:
        raise TypeError(f"{name}: got a {type(tensor).__name__}, but takes tensors that own data")
    if not has_elements(tensor):
        layout = "nested" if tensor.is_nested else str(tensor.layout).removeprefix("torch.")
        kind = str(tensor.dtype).removeprefix("torch.") if layout == "strided" else layout
        raise TypeError(
            f"{name}: got a {kind} tensor on {tensor.device}, "
            "but takes dense, real tensors on the CPU or on CUDA"
        )
    return as_plain(tensor)


def stand_in(trace: Trace, held: Held, is_callers: bool) -> ForeignTensor:
    trace.tape.guard_type(held)
    trace.tape.guard_value(trace.tape.ask(is_plain, held))
    storage = trace.memory.new(trace.library, None)
    storage.real, storage.is_callers = held, is_callers
    if is_callers:  # It may be a view of any plain tensor.
        trace.memory.materialise(trace.memory.callers, flush=True)
        trace.memory.join([storage, *trace.memory.callers])
    return ForeignTensor(storage, held)
