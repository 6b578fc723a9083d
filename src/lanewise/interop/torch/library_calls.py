"""Calls that are left to PyTorch. Its schemas say which draw numbers, and which write."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from functools import lru_cache, partial
from types import FunctionType
from typing import Any, NamedTuple

import torch

from lanewise.graph.expr import Expr
from lanewise.interop.torch import state
from lanewise.trace.mutation import written_by
from lanewise.trace.packages import is_within, module_of
from lanewise.trace.proxy import Attribute, Method, Need, Proxy, is_proxy
from lanewise.trace.stand_in import StandIn, new_array
from lanewise.trace.state import ACTIVE, Arguments, Keywords, Trace, untraced
from lanewise.trace.tape import constant
from lanewise.trace.tree import leaves
from lanewise.trace.values import is_immutable

_TRACED_THROUGH = (
    *("torch.nn", "torch.functional", "torch.distributions", "torch.optim", "torch.signal"),
    *("torch._jit_internal", "torch.overrides", "torch._utils", "torch._tensor", "torch.ao"),
    *("torch.utils._contextlib", "torch.utils._pytree", "torch.utils._foreach_utils"),
    *("torch.autograd.grad_mode", "torch.amp.autocast_mode", "torch.compiler", "torch.jit._trace"),
)
_PURE = {
    *("tensor", "as_tensor", "asarray", "from_numpy", "from_dlpack", "new", "new_tensor", "type"),
    *("tolist", "numpy", "cpu", "cuda", "as_subclass", "element_size", "ndimension", "nelement"),
    *("half", "bfloat16", "float", "double", "char", "short", "int", "long", "byte", "bool"),
    *("cfloat", "cdouble", "unique", "unique_consecutive", "get_device", "is_inference"),
    "_is_view",
}
"""No operator has these names."""
_REBINDING = {"resize_", "resize_as_", "set_", "as_strided_", "requires_grad_", "detach_"}
_REBINDING |= {"squeeze_", "unsqueeze_", "t_", "transpose_", "swapaxes_", "swapdims_"}
_INSPECTING = {"backward", "register_hook", "retain_grad", "data_ptr", "untyped_storage", "storage"}
"""Methods that depend on which very tensor they are called on."""


class _Behaviour(NamedTuple):
    is_random: bool
    written: frozenset[int | str]
    """The positions and names of the arguments that it may write to."""


@lru_cache(maxsize=4096)
def _behaviour(name: str) -> _Behaviour | None:
    packet = getattr(torch.ops.aten, name, None) if name.isidentifier() else None
    if not hasattr(packet, "overloads"):
        return _Behaviour(False, frozenset()) if name in _PURE else None
    overloads = [getattr(packet, each) for each in packet.overloads()]  # type: ignore[union-attr]
    written: set[int | str] = set()
    for overload in overloads:
        for position, each in enumerate(overload._schema.arguments):
            is_written = each.alias_info and each.alias_info.is_write and "Tensor" in str(each.type)
            # The schemas of the norms do not own up to their running statistics.
            if is_written or each.name.startswith("running_"):
                written |= {"out"} if each.kwarg_only else {position, each.name}
    is_random = any(torch.Tag.nondeterministic_seeded in each.tags for each in overloads)
    return _Behaviour(is_random, frozenset(written | {"input"} if "self" in written else written))


def is_torchs(function: Any) -> bool:
    return type(function) in (Method, Attribute) or is_within(module_of(function), ("torch",))


def written_tensors(trace: Trace, function: Any, args: Arguments, kwargs: Keywords) -> list[Proxy]:
    if type(function) in (FunctionType, Attribute) and is_torchs(function):
        return []  # The functions that it calls will say.
    name = str(getattr(function, "__name__", ""))
    if not is_torchs(function) or not (behaviour := _behaviour(name)):
        return written_by(function, args, kwargs)
    given = [x for key, x in (*enumerate(args), *kwargs.items()) if key in behaviour.written]
    return [x for x in leaves([trace.sources.contents(x) for x in given]) if is_proxy(x)]


def call(trace: Trace, function: Any, args: Arguments, kwargs: Keywords) -> Any:
    effects, name = trace.effects, str(getattr(function, "__name__", ""))
    if function is setattr or (name in _REBINDING and is_torchs(function)):
        detach_from_views(trace, args[0])
        return effects.escaping_call(function, args, kwargs)
    written = written_tensors(trace, function, args, kwargs)
    if not is_torchs(function) or type(function) is Attribute:
        return effects.call(function, args, kwargs, written)
    if type(function) is Method and name.startswith("__"):
        return effects.call(function, args, kwargs, written)
    if type(function) is FunctionType:
        module = module_of(function)
        if module == "torch" or is_within(module, _TRACED_THROUGH):
            return trace.step_into(function, args, kwargs)
        trace.sources.register(function)  # It holds none of the body's values.
        if name == "__getattr__" and state.is_transforming():  # torch.fx's own, on a module.
            return trace.sources.note(constant(untraced(function, *args)))
        if function is torch.autograd.grad:
            _check_gradient_inputs(trace, args, kwargs)
        if module == "torch.autograd":
            return effects.escaping_call(function, args, kwargs)
    if type(function) is Method and name in _INSPECTING:
        return effects.escaping_call(function, args, kwargs)
    if type(function) is FunctionType or not (behaviour := _behaviour(name)):
        return effects.call(function, args, kwargs, is_logged=True)
    if behaviour.is_random:  # A logged call takes no list from outside, such as an LSTM's weights.
        args = tuple(map(trace.sources.contents, args))
    if not any(map(is_proxy, leaves((args, kwargs)))):
        state.guard_default_device(trace)
    # A new leaf of autograd must not become a constant.
    is_logged = behaviour.is_random or kwargs.get("requires_grad", False) is not False
    return effects.call(function, args, kwargs, written, is_logged=is_logged, knows_writes=True)


def derivative(function: Any, args: Arguments, kwargs: Keywords) -> Any:
    """`Library.derivative`: PyTorch's own, for a pure function of tensors and constants."""
    behaviour = _behaviour(str(getattr(function, "__name__", ""))) if is_torchs(function) else None
    given = (*args, *kwargs.values())
    if not behaviour or behaviour.is_random or not behaviour.written <= {"out"} or "out" in kwargs:
        return None
    if not all(type(x) is StandIn or is_immutable(x) for x in given):
        return None
    distinct = list({id(x): None for x in given if type(x) is StandIn})
    places = tuple(distinct.index(id(x)) if type(x) is StandIn else None for x in given)
    constants = tuple(None if type(x) is StandIn else x for x in given)

    def rule(dy: Expr, wanted: Sequence[bool], *operands: Expr) -> list[Expr | None]:
        trace = ACTIVE.get()
        assert trace
        tensors = [new_array(trace, trace.library, x.term, None) for x in (dy, *operands)]
        call = partial(_pulled_back, function, tuple(kwargs), places, constants, tuple(wanted))
        found = trace.effects.call(call, tuple(tensors), {}, is_ours=True)
        return [None if x is None else x.expr for x in found]

    return rule


def _pulled_back(
    function: Any, names: Any, places: Any, constants: Any, wanted: Any, dy: Any, *tensors: Any
) -> tuple[Any, ...]:
    def forward(variables: dict[int, Any]) -> Any:
        pairs = zip(places, constants, strict=True)
        given = [value if i is None else variables.get(i, tensors[i]) for i, value in pairs]
        count = len(given) - len(names)
        return function(*given[:count], **dict(zip(names, given[count:], strict=True)))

    y, pull_back = torch.func.vjp(forward, {i: x for i, x in enumerate(tensors) if wanted[i]})[:2]
    (found,) = pull_back(dy.to(y.dtype))
    return tuple(map(found.get, range(len(tensors))))


def detach_from_views(trace: Trace, x: Any) -> None:
    """Before x itself gets another shape, history or memory, which its views must not follow."""
    if type(x) is not StandIn:
        return
    held, old, was_view = x.realise(trace, Need.MEMORY), x.storage, bool(x.moves)
    trace.tape.discard("it changes a tensor's shape, history or attributes in place")
    if not was_view:
        with torch.enable_grad():
            old.real = constant(held.value[...])
    x.become(trace, constant(held.value))
    x.storage.is_callers = True  # From now on it matters which object it is.
    trace.memory.join([old, x.storage])
    trace.memory.after_mutation([old, x.storage])


def _check_gradient_inputs(trace: Trace, args: Arguments, kwargs: Keywords) -> None:
    given = inspect.signature(torch.autograd.grad).bind(*args, **kwargs).arguments["inputs"]
    for x in leaves(trace.sources.contents(given)):
        real = x.storage.real if type(x) is StandIn else None
        if type(x) is StandIn and (
            x.moves or x.storage.is_pending or not (x.storage.is_callers or real.value.is_leaf)  # type: ignore[union-attr]
        ):
            raise trace.refusal(
                "torch.autograd.grad cannot differentiate by a value that the kernel has fused",
                "Pass that tensor as an argument, or use `lanewise.grad`.",
            )
