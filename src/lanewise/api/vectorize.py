"""`vectorize`: a kernel from a function of numbers."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from lanewise.api.kernel import Kernel
from lanewise.locking import load
from lanewise.trace.state import NATIVE

if TYPE_CHECKING:
    from lanewise.trace.tracer import Body


class Vectorized(Kernel):
    """A function of numbers, which is applied to each element of its broadcast arguments."""

    def __reduce__(self) -> Any:
        return vectorize, (self._picklable,)

    @functools.cached_property
    def body(self) -> Body:
        body: Body = load("lanewise.api.elements").OfNumbers(self.__wrapped__, self.__name__)
        return body


def vectorize(function: Callable[..., Any]) -> Kernel:
    """Compile a function of single numbers, with its own branches and loops, to run in SIMD lanes.

    The kernel broadcasts its arguments, and takes a ufunc's `out=`, `where=` and `dtype=`. What the
    function may not use is a `TraceError`.
    """
    if not callable(function):
        raise TypeError(
            f"vectorize: got {type(function).__name__}, but takes a function. "
            "Its types come from its arguments."
        )
    return Vectorized(function)


NATIVE.add(id(vectorize))
