"""PyTorch's tensors and functions in a trace.

A tensor's stand-in is no tensor: every call of a function of PyTorch's passes through `calls`,
which fuses it, traces its Python code, or leaves it to PyTorch on real tensors. Each segment of a
trace is one node of autograd, so whatever PyTorch computes between segments stays differentiable.
"""

from __future__ import annotations

from typing import Any

from lanewise.interop.torch import foreign, state
from lanewise.interop.torch.memory import is_plain
from lanewise.interop.torch.tensors import Tensors, library_on
from lanewise.trace.proxy import Proxy
from lanewise.trace.stand_in import StandIn
from lanewise.trace.state import Arguments, Keywords, Trace
from lanewise.trace.tape import Held

__all__ = ["dialect_of", "is_plain", "stand_in"]


def stand_in(trace: Trace, held: Held, is_callers: bool) -> Proxy:
    state.guard_settings(trace)
    if not is_plain(held.value):
        return foreign.stand_in(trace, held, is_callers)
    state.guard_tensor(trace, held, is_callers)
    return StandIn(trace.memory.of_array(library_on(held.value.device), held, is_callers))


def dialect_of(trace: Trace, function: Any, args: Arguments, kwargs: Keywords) -> Tensors:
    """For a function of PyTorch's, unless a tensor among the arguments has a higher priority."""
    state.guard_settings(trace)
    return library_on(state.CPU)
