"""What a call on tensors becomes: an answer, terms, or a call of PyTorch."""

from __future__ import annotations

import operator
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, partial
from itertools import product, starmap
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lanewise.interop.torch import history, library_calls, state
from lanewise.interop.torch.memory import DTYPES
from lanewise.interop.torch.spellings import SPELLINGS
from lanewise.interop.torch.spellings.table import place
from lanewise.interop.torch.spellings.views import detached, may_overlap
from lanewise.runtime.entries.interpreter import MISSING
from lanewise.trace import spellings
from lanewise.trace.numpy import special
from lanewise.trace.numpy.table import SPELLINGS as NUMPY_SPELLINGS
from lanewise.trace.operands import are_numbers
from lanewise.trace.packages import is_within, module_of
from lanewise.trace.proxy import IN_PLACE, Attribute, Method, is_proxy
from lanewise.trace.stand_in import StandIn, new_array
from lanewise.trace.state import Arguments, Keywords, Trace, Traceable
from lanewise.trace.tree import leaves, map_leaves
from lanewise.trace.values import is_immutable
from lanewise.trace.varying import Varying, pinned
from lanewise.types.element import element_type, signed

_DISPATCH_TESTS = {
    torch.overrides.has_torch_function,
    torch.overrides.has_torch_function_unary,
    torch.overrides.has_torch_function_variadic,
}
_SETTINGS: dict[Any, Any] = {
    **dict.fromkeys((torch.is_grad_enabled, torch.get_default_dtype)),
    # A tensor's guard fails under a tracer, and torch.compile does not look into a kernel.
    **dict.fromkeys(
        (torch._C._get_tracing_state, torch._C._is_tracing, torch._jit_internal.is_scripting)
    ),
    **dict.fromkeys((torch.jit._trace.is_tracing, torch.compiler.is_compiling)),
    **dict.fromkeys((torch.finfo, torch.iinfo, torch.Size, torch.device, torch.promote_types)),
    **dict.fromkeys((torch.broadcast_shapes, torch.can_cast, torch._C._log_api_usage_once)),
    **dict.fromkeys((torch.is_autocast_enabled, torch.get_autocast_dtype), state.AUTOCAST),
    torch.is_inference_mode_enabled: state.RECORDING,
}
"""Functions of immutable values and of settings, each with the mode that it must guard, if any."""
_OF_THE_OBJECT = {"grad", "retains_grad", "is_leaf"}
"""A copy with the same values, which is all that a pending update gives, would not have these."""


def apply(trace: Trace, library: Any, function: Any, args: Arguments, kwargs: Keywords) -> Any:
    state.guard_settings(trace)
    if (answer := question(trace, function, args, kwargs, False)) is not NotImplemented:
        return answer
    if not torch.is_grad_enabled() and trace.modes.changed():
        _select_now(trace)
    if any(function is each for each in IN_PLACE) and _is_array_after_tensor(*args):
        function = IN_PLACE[function]  # A tensor declines an array, so Python rebinds the name.
    is_ours = isinstance(function, Traceable)
    if is_ours:
        written = [x for x in leaves(kwargs.get("out")) if is_proxy(x)]
    else:
        written = library_calls.written_tensors(trace, function, args, kwargs)
    if is_ours or not library_calls.is_torchs(function) or function in SPELLINGS:
        adopt = partial(_adopted, trace, library, function, {id(x) for x in written})
        args, kwargs = map_leaves(adopt, args), map_leaves(adopt, kwargs)
    operands = [x for x in leaves((args, kwargs)) if type(x) is StandIn]
    with trace.using(library), _writing(trace, written, operands):
        if is_ours:
            args = tuple(_long_list_as_tensor(trace, library, x) for x in args)
            return spellings.call_ours(trace, library, function.definition, args, kwargs)
        result = NotImplemented
        pairs = product(() if function is operator.setitem else written, operands)
        if not any(starmap(may_overlap, pairs)):
            result = _fused(trace, function, args, kwargs, operands)
        if result is NotImplemented:
            return library_calls.call(trace, function, args, kwargs)
        state.fix_lengths(trace)
        return map_leaves(partial(_finished_view, operands), result)


def _is_array_after_tensor(a: Any, b: Any) -> bool:
    return is_proxy(a) and is_proxy(b) and issubclass(a.kind, Tensor) and b.kind is np.ndarray


def question(
    trace: Trace, function: Any, args: Arguments, kwargs: Keywords, has_foreign: bool
) -> Any:
    """The answer to a call that computes nothing, or `NotImplemented`."""
    if type(function).__hash__ is None or is_proxy(function):
        return NotImplemented
    if function in _DISPATCH_TESTS:
        return False  # The functions that come next dispatch to a subclass in turn.
    if function in _SETTINGS:
        given = map_leaves(pinned, (tuple(map(trace.sources.contents, args)), kwargs))
        if all(map(is_immutable, leaves(given))):
            if mode := _SETTINGS[function]:
                state.guard_mode(trace, mode)
            return function(*given[0], **given[1])
    if type(function) is Attribute and not has_foreign:
        name, (x,) = function.__name__, args
        is_the_object = x.storage.is_callers and not x.moves
        if is_the_object and (name in _OF_THE_OBJECT or not hasattr(Tensor, name)):
            return trace.sources.attribute(x.storage.real, name)
        if not hasattr(Tensor, name):
            return MISSING
    return NotImplemented


def _fused(trace: Trace, function: Any, args: Arguments, kwargs: Keywords, operands: Any) -> Any:
    if type(function).__hash__ is None or is_proxy(function):
        return NotImplemented
    if not is_within(module_of(function), ("numpy", "scipy")):
        return spellings.attempt(trace, SPELLINGS.get(function), args, kwargs)
    # NumPy would convert the tensors. Its functions fuse instead, and so keep them in autograd.
    if function in (np.asarray, np.asanyarray) and len(args) + len(kwargs) == len(operands) == 1:
        is_convertible = place() == state.CPU and not history.is_tracked(operands[0].term)
        return NotImplemented if is_convertible or args[0] is not operands[0] else args[0]
    spelling = NUMPY_SPELLINGS.get(function) or special.spelling(function)

    def copied(x: Any) -> Any:  # NumPy's recipe for a view does not work on tensors.
        is_view = type(x) is StandIn and x.moves and not any(x is each for each in operands)
        return new_array(trace, trace.library, x.term, None) if is_view else x

    return map_leaves(copied, spellings.attempt(trace, spelling, args, kwargs))


def _select_now(trace: Trace) -> None:
    """An `x[mask]` from before `no_grad` would lose its history if it were selected within it."""
    for storage in trace.memory.live:
        if storage.selection and history.is_tracked(storage.term):
            with state.recording(True):
                storage.selection.resolve(trace, storage)


def _adopted(trace: Trace, library: Any, function: Any, written: set[int], x: Any) -> Any:
    """A NumPy array or scalar, or a CPU scalar beside a GPU, as an operand that fuses."""
    is_torchs = library_calls.is_torchs(function)
    if issubclass(x.__class__, np.number | np.bool_) and not isinstance(function, Traceable):
        return trace.effects.call(Method("item"), (x,), {}) if type(x) is Varying else x.item()
    if type(x) is not StandIn or x.dialect is library or id(x) in written:
        return x
    if x.dialect is trace.host:
        is_convertible = not is_torchs and (library.place == state.CPU or not x.lengths)
    else:
        is_convertible = getattr(x.dialect, "place", None) == state.CPU and not x.lengths
    if is_convertible:
        return trace.effects.call(_as_tensor, (x, library.place), {}, is_ours=True)
    if isinstance(function, Traceable):
        raise ValueError(
            f"{function.__name__}: got arrays on {library.place} and "  # type: ignore[attr-defined]
            f"{getattr(x.dialect, 'place', 'another device')}, but takes them all on one device"
        )
    return x


def _as_tensor(value: Any, place: torch.device) -> Tensor:
    if isinstance(value, Tensor):
        return value.to(place)
    element = element_type(value.dtype)
    bits = np.array(value, element.dtype, order="C").view(signed(element.bits).dtype)
    return torch.from_numpy(bits).view(DTYPES[element]).to(place)


def _long_list_as_tensor(trace: Trace, library: Any, x: Any) -> Any:
    if type(x) is list and trace.sources.held(x) and are_numbers(x):
        return trace.effects.call(torch.tensor, (x,), {"device": library.place}, is_ours=True)
    return x


def _writing(trace: Trace, written: list[Any], operands: list[StandIn]) -> Any:
    """The mode for a write. One through a detached view leaves the history of its base alone."""
    targets = [x for x in written if type(x) is StandIn and history.is_detached(x)]
    if targets and state.is_forward_mode():
        raise trace.refusal(
            "in forward mode, a kernel cannot write to a detached tensor", "Clone it first."
        )
    if not (targets and torch.is_grad_enabled()):
        return nullcontext()
    if not any(history.is_tracked(x.term) for x in operands):
        return torch.no_grad()
    for x in targets:  # It gets a history of its own.
        if x.recipe is None or history.is_detached(x.recipe.parent) or x.recipe.args:
            raise trace.refusal(
                "a kernel cannot write a tensor that requires grad to a view of a detached one",
                "Clone the detached tensor first.",
            )
        library_calls.detach_from_views(trace, x)
    return nullcontext()


def _finished_view(operands: list[StandIn], x: Any) -> Any:
    """A real view is made later, in any mode, and perhaps after its parent has been rebound."""
    if type(x) is not StandIn or x.recipe is None or any(x is each for each in operands):
        return x
    parent = StandIn(x.storage)
    parent.moves, parent.recipe = x.recipe.parent.moves, x.recipe.parent.recipe
    x.recipe = x.recipe._replace(parent=parent)
    if not history.is_tracked(x.term) or state.is_forward_mode():
        return x
    if not torch.is_grad_enabled():
        return detached(x)
    x.recipe = x.recipe._replace(function=_recording(x.recipe.function))
    return x


@cache
def _recording(function: Callable[..., Any]) -> Callable[..., Any]:
    def view(*args: Any, **kwargs: Any) -> Any:
        with state.recording(True):
            return function(*args, **kwargs)

    return view
