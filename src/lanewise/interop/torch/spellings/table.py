"""The table from PyTorch's functions to their spellings, with `out=` and the in-place forms.

PyTorch refuses many calls that would make sense, such as `mask - mask` or the mean of integers, and
autocast changes the types of others. None of those rules is restated here. Each call is first made
on *samples*, tensors of the operands' types with at most two elements an axis. It fuses only if
PyTorch accepts it, and gives the types that the translation does.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from lanewise.graph.context import Unsupported, current, number_type
from lanewise.graph.expr import Expr, number, operand
from lanewise.interop.torch import history, state
from lanewise.interop.torch.memory import DTYPES
from lanewise.trace.numpy.table import SPELLINGS as NUMPY_SPELLINGS
from lanewise.trace.proxy import attribute, method
from lanewise.trace.spellings import Spelling, Table, Translation, translate, write_results
from lanewise.trace.stand_in import StandIn
from lanewise.trace.state import Trace
from lanewise.trace.tree import leaves, map_leaves
from lanewise.trace.varying import Varying
from lanewise.types.element import FLOAT64, ElementType
from lanewise.types.promotion import PYTHON_TYPES

SPELLINGS = Table()
"""By the function itself, or by a `Method` or `Attribute`."""

NN = torch._C._nn
"""The compiled functions behind `torch.nn.functional`, whose own Python code is traced."""
_OWNERS = (torch, Tensor, torch.special, NN)
_SYNONYMS = {"axis": "dim", "keepdims": "keepdim"}


def functions(*names: str, of: tuple[Any, ...] = _OWNERS) -> list[Any]:
    """Whatever the owners have under these names. ".name" is an attribute of tensors."""
    found: list[Any] = [attribute(name[1:]) for name in names if name.startswith(".")]
    for owner, name in ((owner, name) for owner in of for name in names):
        if callable(function := getattr(owner, name, None)) and not isinstance(function, type):
            found.append(method(name) if owner is Tensor else function)
    return found


def spells(
    *names: str, of: tuple[Any, ...] = _OWNERS, **traits: Any
) -> Callable[[Translation], Translation]:
    """Declare a translation for these names, and for their forms with a final underscore.

    It has PyTorch's parameters, less `out` and those that it does not support.
    """

    def register(translation: Translation) -> Translation:
        for suffix in ("", "_"):
            for function in functions(*(name + suffix for name in names), of=of):
                spell(function, translation, is_in_place=bool(suffix), **traits)
        return translation

    return register


def spell(
    function: Any,
    translation: Callable[..., Any],
    *,
    is_in_place: bool = False,
    on_samples: bool = True,
    **traits: Any,
) -> None:
    """Without `on_samples`, which arguments that are lengths rule out, it must check for itself."""
    check = partial(_checked, function, is_in_place) if on_samples else _unchecked
    spelling = Spelling(partial(check, translation), **traits)
    SPELLINGS[function] = Spelling(partial(_fused, spelling, is_in_place), on_stand_ins=True)


def asks(*names: str, of: tuple[Any, ...] = _OWNERS) -> Callable[[Translation], Translation]:
    """Declare a translation that takes the trace and the stand-ins themselves."""
    return SPELLINGS.spells(*functions(*names, of=of), on_stand_ins=True, on_constants=True)


def numpys(function: Any) -> Callable[..., Any]:
    """The translation of one of NumPy's functions."""
    return NUMPY_SPELLINGS[function].translate


def _fused(
    spelling: Spelling, is_in_place: bool, trace: Trace, /, *args: Any, **kwargs: Any
) -> Any:
    kwargs = {_SYNONYMS.get(name, name): value for name, value in kwargs.items()}
    out = kwargs.pop("out", None)
    if is_in_place and (out is not None or not args):
        raise Unsupported
    results = translate(trace, spelling, args, kwargs)
    if type(results) is _Named:
        results = results[0](results[1:])
    if out is None and not is_in_place:
        return results
    target = tensor_of(trace, args[0] if is_in_place else out).whole(trace)
    if tensor_of(trace, results).whole(trace).lengths != target.lengths:
        raise Unsupported
    if not is_in_place:
        is_tracked = torch.is_grad_enabled() and any(
            history.is_tracked(x.term) for x in (results, target)
        )
        if is_tracked or results.element is not target.element:
            raise Unsupported
    return write_results(trace, "", results, target, None)


class _Named(tuple[Any, ...]):
    """The class of one of PyTorch's named tuples, and then its items."""

    _make: Any = classmethod(tuple.__new__)


@contextmanager
def unseen() -> Iterator[None]:
    """For a call that only asks PyTorch a question: no transform may record it."""
    if not state.is_transforming():
        yield
        return
    with _disable_current_modes(), torch._C._DisableFuncTorch(), torch._C.DisableTorchFunction():
        yield


def place() -> torch.device:
    """The device of the tensors that the present call is on."""
    device: torch.device = current().library.place  # type: ignore[attr-defined]
    return device


def _sample(x: Any) -> Any:
    if type(x) is not Expr:
        return x.held.value if type(x) is Varying else x
    if x.is_weak:
        return 1.0
    shape = [min(length, 2) for length in x.term.shape]
    return torch.ones(shape, dtype=DTYPES[x.type], device=place())


def _checked(
    function: Any, is_in_place: bool, translation: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    with unseen():
        named = {name: value for name, value in kwargs.items() if name != "selected"}
        try:
            expected = function(*map_leaves(_sample, args), **map_leaves(_sample, named))
        except (RuntimeError, AssertionError):
            raise Unsupported from None
    results = translation(*args, **kwargs)
    theirs = list(expected) if isinstance(expected, tuple) else [expected]
    if not is_in_place and [DTYPES[x.type] for x in leaves(results)] != [x.dtype for x in theirs]:
        raise Unsupported
    is_named = isinstance(expected, tuple) and type(expected) is not tuple
    return _Named((type(expected), *results)) if is_named else results


def _unchecked(translation: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    has_narrow = any(
        type(x) is Expr and x.type.carrier is not x.type for x in leaves((args, kwargs))
    )
    if has_narrow and state.is_autocasting():
        raise Unsupported
    return translation(*args, **kwargs)


def tensor_of(trace: Trace, x: Any) -> StandIn:
    """An argument that must be a tensor on this device."""
    if type(x) is not StandIn or x.dialect is not trace.library:
        raise Unsupported
    return x


def is_number(value: Any) -> bool:
    return number_type(value) in PYTHON_TYPES


def as_element(value: Any, element: ElementType) -> Expr:
    """A tensor or a number as `element`, if PyTorch finds no overflow in that."""
    if not is_number(value):
        return operand(value).to(element)
    if number_type(value) is not float:
        return Expr(number(value, element)) if element.is_integer else operand(value).to(element)
    if element is not FLOAT64:
        limit = float(element.max) if element.is_float else 0
        if limit < abs(value) < float("inf") or not (element.is_float or value == 0):
            raise Unsupported
    return Expr(number(value, FLOAT64)).to(element)  # Not through the default type.


def unpacked(lengths: tuple[Any, ...]) -> tuple[Any, ...]:
    """`f(2, 3)` and `f((2, 3))` are the same."""
    is_packed = len(lengths) == 1 and isinstance(lengths[0], tuple | list)
    return tuple(lengths[0] if is_packed else lengths)
