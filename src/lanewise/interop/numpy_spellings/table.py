"""The table from NumPy's functions to ours, and what their translations share."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from lanewise.trace.errors import TraceError, refusal

Translation = TypeVar("Translation", bound=Callable[..., Any])

FUNCTIONS: dict[Any, Callable[..., Any]] = {}
"""By the function or ufunc itself, since another library's may have the same name."""


def spells(*names: str) -> Callable[[Translation], Translation]:
    """Declare what a kernel does for these functions, in the NumPy versions that have them.

    The translation has NumPy's parameters, less those that it does not support.
    """

    def register(translation: Translation) -> Translation:
        FUNCTIONS.update({getattr(np, name): translation for name in names if hasattr(np, name)})
        return translation

    return register


def function(called: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    name = f"{called.__module__}.{called.__name__}"
    if called not in FUNCTIONS:
        raise unknown(name)
    return translate(name, FUNCTIONS[called], *args, **kwargs)


def translate(name: str, translation: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call `translation`, and refuse arguments that it has no parameter for."""
    try:
        return translation(*args, **kwargs)
    except TypeError:
        signature = inspect.signature(translation)
        try:
            signature.bind(*args, **kwargs)
        except TypeError as error:
            raise refusal(
                f"in a kernel, {name} {str(error).replace('too many', 'got too many')}",
                f"It takes ({', '.join(signature.parameters)}).",
            ) from None
        raise


def unknown(name: str) -> TraceError:
    return refusal(
        f"a kernel cannot call {name}",
        "Call it outside the kernel and pass its result in, or write it with lanewise's functions.",
    )


def unsupported(name: str, keyword: str, value: Any) -> TraceError:
    return refusal(f"in a kernel, {name} cannot take {keyword}={value!r}", "Leave it out.")
