"""Trials: the library's own answer to what a call makes of everything but the data.

To learn the name, attrs, class and type of `a * b`, we multiply miniatures of a and b that have two
elements along each axis. A later call's names and attrs may differ, so the trial is also a step
of the tape. It remembers its answers, and so costs a lookup.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from lanewise.graph.context import Unsupported
from lanewise.interop.containers.container import Container, Family
from lanewise.runtime.entries.interpreter import Opcode
from lanewise.trace.stand_in import StandIn
from lanewise.trace.state import Arguments, Keywords, Trace, untraced
from lanewise.trace.tape import Held
from lanewise.trace.values import is_immutable, is_number
from lanewise.trace.varying import Varying

_REMEMBERED = 256

Miniature = Callable[[bytes], Any]
"""Makes a container with these notes."""


class _Slot(NamedTuple):
    make: Miniature


class Outcome(NamedTuple):
    result: Any
    notes: Held | None
    """If the result is a container."""


def try_out(
    trace: Trace,
    family: Family,
    function: Callable[..., Any],
    args: Arguments,
    kwargs: Keywords,
    miniatures: Mapping[int, Miniature],
) -> Outcome:
    """`miniatures` has one for each container among the arguments, by its `id`."""
    given = [*args, *kwargs.values()]
    notes = [x.contents(trace).notes for x in given if type(x) is Container]
    samples = [_Slot(miniatures[id(x)]) if type(x) is Container else _sample(x) for x in given]
    count, names = len(args), tuple(kwargs)

    def run(*notes: bytes) -> Any:
        rest = iter(notes)
        values = [x.make(next(rest)) if type(x) is _Slot else x for x in samples]
        with np.errstate(all="ignore"):
            return function(*values[:count], **dict(zip(names, values[count:], strict=True)))

    try:
        result = untraced(run, *(each.value for each in notes))
    except Exception:
        raise Unsupported from None
    if (found := family.notes_of(result)) is None:
        return Outcome(result, None)
    remembered = lru_cache(_REMEMBERED)(lambda *notes: family.notes_of(run(*notes)))
    step = trace.tape.read(Opcode.CALL, remembered, *(each.ref for each in notes))
    return Outcome(result, Held(step, found))


def _sample(x: Any) -> Any:
    if type(x) is Varying:
        return x.__class__(1)
    if type(x) is not StandIn:
        return x
    if x.storage.is_scalar:
        return x.kind(1)
    return ones(x.lengths, x.element.dtype)


def ones(shape: tuple[int, ...], dtype: Any) -> np.ndarray[Any, Any]:
    return np.ones([min(length, 2) for length in shape], dtype)


def is_operand(x: Any) -> bool:
    """Whether it is an array or a real number."""
    if type(x) in (Container, StandIn, bool):
        return True
    return (type(x) is Varying or is_number(x)) and not isinstance(x, complex | np.complexfloating)


def is_elementwise(function: Any, args: Arguments) -> bool:
    """Whether it is a ufunc with one result, and these are its operands alone."""
    is_ufunc = type(function) is np.ufunc
    return is_ufunc and (function.nin, function.nout, function.signature) == (len(args), 1, None)


def containers_in(
    trace: Trace, family: Family, args: Arguments, kwargs: Keywords
) -> list[Container]:
    """Those among the arguments of a call whose other arguments are all plain."""
    given = [*args, *kwargs.values()]
    for x in given:
        if type(x) is Container:
            is_known = x.family is family
        elif type(x) is StandIn:
            is_known = x.whole(trace).dialect is trace.host
        else:
            is_own_list = type(x) is list and not trace.sources.held(x)
            is_known = type(x) is Varying or is_immutable(tuple(x) if is_own_list else x)
        if not is_known:
            raise Unsupported
    return list({id(x): x for x in given if type(x) is Container}.values())


def direct_containers(args: Arguments, kwargs: Keywords) -> list[Container]:
    """Those among the arguments of one of our functions, which checks the others itself."""
    given = [*args, *kwargs.values()]
    if any(type(x) in (list, tuple) and Container in map(type, x) for x in given):
        raise Unsupported
    return list({id(x): x for x in given if type(x) is Container}.values())


def on_data(
    function: Callable[..., Any], args: Arguments, kwargs: Keywords, data: Mapping[int, Any]
) -> Any:
    """The call with `data[id(x)]` in place of each container x."""
    return function(
        *(data.get(id(x), x) for x in args), **{k: data.get(id(x), x) for k, x in kwargs.items()}
    )


def checked(trace: Trace, data: Any, expected: Any, operands: Mapping[int, Any]) -> StandIn:
    """`data`, if it has the type and rank of the trial's result, and in memory of its own."""
    if type(data) is not StandIn:
        raise Unsupported
    dtype = expected.dtype if hasattr(type(expected), "dtype") else np.asarray(expected).dtype
    if (data.element.dtype, len(data.whole(trace).lengths)) != (dtype, np.ndim(expected)):
        raise Unsupported
    is_shared = any(data.storage is x.storage for x in operands.values())
    own: StandIn = trace.call(np.copy, data) if is_shared else data
    return own


def pickled(*notes: Any) -> bytes | None:
    try:
        return pickle.dumps(notes)
    except Exception:  # An attribute may be any object.
        return None
