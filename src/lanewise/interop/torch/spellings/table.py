"""The table from PyTorch's functions to ours, with `out=` and the in-place forms."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, wraps
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.overrides import resolve_name

from lanewise.calls.ufunc_keywords import write_results
from lanewise.interop.numpy_spellings.table import Translation, translate, unknown
from lanewise.ops.definition import operand
from lanewise.trace.context import ACTIVE
from lanewise.trace.errors import missing_attribute
from lanewise.trace.purity import declare_pure
from lanewise.trace.tracer import Tracer
from lanewise.trace.varying import number_type
from lanewise.types.element import FLOAT64, ElementType
from lanewise.types.promotion import PYTHON_TYPES

FUNCTIONS: dict[Any, Callable[..., Any]] = {}
"""By the function, or the method of `Tensor`, itself."""
PROPERTIES: dict[str, Callable[[Tracer], Any]] = {}

declare_pure(torch.finfo, torch.iinfo)


def spells(
    *names: str,
    of: tuple[ModuleType | type, ...] = (torch, Tensor, torch.special),
    has_in_place_form: bool = True,
) -> Callable[[Translation], Translation]:
    """Declare what a kernel does for these names, and for their forms with a final underscore.

    The translation has PyTorch's parameters, less `out` and those that it does not support.
    """

    def register(translation: Translation) -> Translation:
        forms: dict[str, Callable[..., Any]] = {"": translation}
        if has_in_place_form:
            forms["_"] = in_place(translation)
        for suffix, form in forms.items():
            for called in (getattr(owner, name + suffix, None) for owner in of for name in names):
                if callable(called):
                    FUNCTIONS[called] = form
                    declare_pure(called)
        return translation

    return register


def in_place(translation: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(translation)
    def update(input: Any, *args: Any, **kwargs: Any) -> Any:
        result = translation(input, *args, **kwargs)
        return write_results(f"{translation.__name__}_", result, input, None)

    return update


def function(called: Any, args: Any, kwargs: dict[str, Any] | None) -> Any:
    if called not in FUNCTIONS:
        raise unknown(resolve_name(called) or called.__name__)
    name, keywords = called.__name__, dict(kwargs or {})
    out = keywords.pop("out", None)
    return write_results(name, translate(name, FUNCTIONS[called], *args, **keywords), out, None)


def attribute(x: Tracer, name: str) -> Any:
    if name in PROPERTIES:
        return PROPERTIES[name](x)
    method = getattr(Tensor, name, None)
    if method not in FUNCTIONS:
        raise missing_attribute(Tensor, name)
    return partial(translate, f"`.{name}`", FUNCTIONS[method], x)


def traced(value: Any) -> Any:
    """A tensor as a traced array. A Python number stays one, and so stays weak."""
    return value if number_type(value) in PYTHON_TYPES else operand(value)


def as_element(value: Any, element: ElementType) -> Tracer:
    """A tensor or a number as `element`. A Python float does not pass through the default type."""
    if number_type(value) is float:
        trace = ACTIVE.get()
        assert trace is not None
        value = Tracer(trace, trace.number(value, FLOAT64))
    return operand(value).to(element)
