"""PyTorch's settings, and the guards that tie a trace to them and to its tensors."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from lanewise.interop.torch.memory import concrete, is_virtual
from lanewise.runtime.entries.arrays import Signature
from lanewise.runtime.entries.interpreter import Opcode
from lanewise.schedule.layout import Layout, dense_strides
from lanewise.trace.library import phantom
from lanewise.trace.modes import SWITCHES, Mode, call_within
from lanewise.trace.state import Trace
from lanewise.trace.tape import Held, Tape, constant
from lanewise.trace.values import COMPARED_BY_IDENTITY, COMPARED_BY_VALUE
from lanewise.types.element import UINT8

CPU = torch.device("cpu")
_DEVICE_TYPES = ("cpu", "cuda")
_MOST_REMEMBERED = 4096


def _autocast_settings() -> tuple[tuple[bool, torch.dtype], ...]:
    return tuple(
        [(torch.is_autocast_enabled(d), torch.get_autocast_dtype(d)) for d in _DEVICE_TYPES]
    )


@contextmanager
def _autocasting(settings: Any) -> Iterator[None]:
    with ExitStack() as stack:
        for device, new, old in zip(_DEVICE_TYPES, settings, _autocast_settings(), strict=True):
            if new != old:
                stack.enter_context(torch.autocast(device, new[1], enabled=new[0]))
        yield


def _recording_settings() -> tuple[bool, bool]:
    return torch.is_grad_enabled(), torch.is_inference_mode_enabled()


@contextmanager
def _inferring(settings: Any) -> Iterator[None]:
    with torch.inference_mode(settings[1]), torch.set_grad_enabled(settings[0]):
        yield


def _recording(settings: Any) -> Any:
    is_same = settings[1] == torch.is_inference_mode_enabled()
    return torch.set_grad_enabled(settings[0]) if is_same else _inferring(settings)


RECORDING = Mode(_recording_settings, _recording)
AUTOCAST = Mode(_autocast_settings, _autocasting)

SWITCHES[torch.autocast] = AUTOCAST
SWITCHES |= dict.fromkeys(
    (torch.no_grad, torch.enable_grad, torch.set_grad_enabled, torch.inference_mode), RECORDING
)
COMPARED_BY_IDENTITY |= {torch.dtype, torch.layout, torch.memory_format}
COMPARED_BY_VALUE |= {torch.Size, torch.device, torch.finfo, torch.iinfo}


def recording(is_on: bool) -> Any:
    """Turns autograd on or off, even in inference mode."""
    if is_on == torch.is_grad_enabled():
        return nullcontext()
    return _recording((is_on, torch.is_inference_mode_enabled() and not is_on))


def is_autocasting() -> bool:
    return any(map(torch.is_autocast_enabled, _DEVICE_TYPES))


def is_forward_mode() -> bool:
    return bool(forward_ad._current_level >= 0)


def is_transforming() -> bool:
    """Whether a transform or a dispatch mode has to see each operation."""
    return bool(torch._C._len_torch_dispatch_stack()) or torch._C._are_functorch_transforms_active()


def guard_forward_mode(tape: Tape) -> None:
    level = tape.read(Opcode.DICT_ITEM, vars(forward_ad), "_current_level")
    tape.guard_value(Held(level, forward_ad._current_level))


def _guard_at_entry(trace: Trace, function: Callable[..., Any], value: Any, *args: Any) -> None:
    """A later run does not enter the body's blocks, so it finds what the call began with."""
    trace.tape.guard_value(Held(trace.tape.read(Opcode.CALL, function, *args), value))


def guard_settings(trace: Trace) -> None:
    """Those that `layout_check` does not cover."""
    if torch._C._is_tracing():
        raise trace.refusal("torch.jit.trace cannot record a kernel", "Use torch.export.")
    is_recording, _ = trace.modes.watch(RECORDING)
    _guard_at_entry(trace, torch.is_grad_enabled, is_recording)
    _guard_at_entry(trace, torch.get_default_dtype, torch.get_default_dtype())
    trace.modes.watch(AUTOCAST)
    if is_autocasting() or any(is_on for is_on, _ in trace.modes.watch(AUTOCAST)):
        guard_mode(trace, AUTOCAST)
    if is_forward_mode() or not torch.is_grad_enabled():
        guard_forward_mode(trace.tape)
    if is_transforming():
        trace.tape.discard("it runs under one of PyTorch's transforms")


def guard_mode(trace: Trace, mode: Mode) -> None:
    if mode is RECORDING:
        _guard_at_entry(trace, torch.is_inference_mode_enabled, trace.modes.watch(mode)[1])
        return
    for device, (is_on, dtype) in zip(_DEVICE_TYPES, trace.modes.watch(mode), strict=True):
        _guard_at_entry(trace, torch.is_autocast_enabled, is_on, device)
        _guard_at_entry(trace, torch.get_autocast_dtype, dtype, device)


def guard_default_device(trace: Trace) -> None:
    """For a function that makes a tensor from nothing. A function mode may place it."""
    _guard_at_entry(trace, torch._C._len_torch_function_stack, 0)
    if torch._C._len_torch_function_stack():
        trace.tape.discard("it makes a tensor under a default device")


_CHECKS: dict[Any, Callable[[Tensor], bool]] = {}


def layout_check(tensor: Tensor, *, any_lengths: bool = False) -> Callable[[Tensor], bool]:
    """torch.compile's own test, which takes a tenth of the time that Python would.

    It compares the class, dtype, device, `requires_grad`, lengths and strides, and how a call would
    be dispatched: so also autocast, inference mode and transforms. Equal tests are one object,
    which lets traces share the step.
    """
    free = [None] * tensor.ndim
    sizes, strides = (free, free) if any_lengths else (list(tensor.shape), list(tensor.stride()))
    key = type(tensor), tensor.dtype, tensor.device, tensor.requires_grad, *sizes, *strides
    key += tensor.is_inference(), torch.is_inference_mode_enabled(), is_autocasting()
    if (check := _CHECKS.get(key)) is None or not check(tensor):
        if len(_CHECKS) > _MOST_REMEMBERED:
            _CHECKS.clear()
        make: Any = torch._C._dynamo.guards.TensorGuards
        guards = make(tensor, dynamic_dims_sizes=[sizes], dynamic_dims_strides=[strides])
        check = _CHECKS[key] = guards.check
    return check


class _Phantoms(dict[torch.Size, Any]):
    """For each shape, a NumPy array that has it. The interpreter can match its lengths."""

    def __missing__(self, shape: torch.Size) -> np.ndarray[Any, Any]:
        if len(self) > _MOST_REMEMBERED:
            self.clear()
        strides = dense_strides(shape, reversed(range(len(shape))), 1)
        return self.setdefault(shape, phantom(1, Layout(UINT8, tuple(shape), strides)))  # type: ignore[no-any-return]


_PHANTOMS = _Phantoms()
_SYMBOLS: WeakKeyDictionary[Trace, list[Any]] = WeakKeyDictionary()


def fix_lengths(trace: Trace) -> None:
    """Before the body gets a length as a number: a symbolic one then serves that value alone."""
    for length in _SYMBOLS.get(trace, ()):
        if trace.has_read_shape or not trace.fixed_lengths.isdisjoint(concrete([length])):
            int(length)


def guard_tensor(trace: Trace, held: Held, is_callers: bool) -> None:
    tape, tensor = trace.tape, held.value
    if is_virtual(tensor):
        tape.discard("it runs under one of PyTorch's transforms")
        _SYMBOLS.setdefault(trace, []).extend(n for n in tensor.shape if type(n) is not int)
    if held.is_constant or tape.reason:
        trace.fixed_lengths.update(concrete(tensor.shape) if is_callers and not tape.reason else ())
        return
    # A length that is already fixed gains nothing from being matched on its own.
    is_free = tensor.is_contiguous() and tensor.numel() > 1 and type(tensor) is Tensor
    is_free &= not trace.has_read_shape
    at_entry = [(mode, trace.modes.watch(mode)) for mode, _ in trace.modes.changed()]
    check = call_within(at_entry, layout_check, tensor, any_lengths=is_free)
    tape.guard_type(held)
    tape.guard_value(Held(tape.read(Opcode.CALL, check, held.ref), True))
    if not is_free:
        trace.fixed_lengths.update(tensor.shape)
        return
    tape.guard_value(tape.ask(Tensor.is_contiguous, held))
    shape = Held(tape.read(Opcode.ATTRIBUTE, held.ref, "shape"), tensor.shape)
    array = tape.ask(operator.getitem, constant(_PHANTOMS), shape)
    tape.guard(Opcode.ARRAY, array, detail=Signature.of(array.value))
