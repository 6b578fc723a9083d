"""Calling a kernel on containers, as an ordinary kernel of the bare arrays inside them.

So its traces are cached and replayed, and it runs wherever those arrays live.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lanewise.calls.foreign import handler_name
from lanewise.calls.kernel import Kernel
from lanewise.calls.traced import Arguments, Keywords
from lanewise.calls.tree import leaves, map_leaves
from lanewise.interop.stand_in import StandIn, stand_ins
from lanewise.ops.quantization.checked import CheckedKernel
from lanewise.ops.reductions.folding import Reduction
from lanewise.trace.errors import changed_container
from lanewise.trace.tracer import Tracer


def call(kernel: Kernel, args: Arguments, kwargs: Keywords) -> Any:
    """A kernel or one of our functions, called on stand-ins within another kernel."""
    operands = stand_ins((args, kwargs))
    kind = type(operands[0])
    if isinstance(kernel, Reduction) and any(x.label is not None for x in operands):
        return kind.fold(kernel, args, kwargs)
    if type(kernel) is Kernel and kernel.ufunc_keywords.isdisjoint(kwargs):
        return kernel.traced_function(*args, **kwargs)
    if type(kernel) is Kernel and any(x.label is not None for x in operands):
        raise kind.refusal("take `out=`, `where=` or `dtype=`", "Use its result, or `.astype`.")
    return kind.apply(kernel, kernel.apply, *args, **kwargs)


class _OnBareArrays:
    """A kernel's function as one of bare arrays and their labels."""

    traced_function: Any = None

    def __init__(self, kernel: Kernel, kind: type[StandIn]) -> None:
        self.traced_function, self.kind, self.__name__ = kernel, kind, kernel.__name__

    def __call__(self, /, *args: Any, _labels: Any, **kwargs: Any) -> Any:
        given = iter(self.kind.unbundle(_labels))

        def stand_in(leaf: Any) -> Any:
            label = next(given)
            return self.kind(leaf, label, is_argument=True) if type(leaf) is Tracer else leaf

        args, kwargs = map_leaves(stand_in, (args, kwargs))
        copies = list(filter(stand_ins, (*args, *kwargs.values())))
        contents = leaves(copies)
        results = call(self.traced_function, args, kwargs)
        if list(map(id, leaves(copies))) != list(map(id, contents)):
            raise changed_container()
        final = [x.final_label() if isinstance(x, StandIn) else None for x in leaves(results)]
        bare = map_leaves(lambda x: x.tracer if isinstance(x, StandIn) else x, results)
        return bare, self.kind.bundle(tuple(final))


def run(
    kernel: Kernel,
    kind: type[StandIn],
    operands: Any,
    unpack: Callable[[Any], tuple[Any, Any]],
    pack: Callable[[Any, Any], Any],
) -> Any:
    """Call `kernel` on `operands = (args, kwargs)`.

    `unpack` gives an argument's bare array and label, and `pack` makes a container of the two.
    """
    for name, default in (("out", None), ("where", True)) if operands[1] else ():
        if name in kernel.ufunc_keywords and operands[1].pop(name, default) is not default:
            raise TypeError(f"{kernel.__name__}: takes no `{name}=` with {kind.noun}")
    labels = []

    def bare(leaf: Any) -> Any:
        array, label = unpack(leaf)
        if handler_name(type(array)) not in kind.holds:
            raise TypeError(f"{kernel.__name__}: cannot mix {kind.noun} and {type(array).__name__}")
        labels.append(label)
        return array

    args, kwargs = map_leaves(bare, operands)
    cached = f"_on_{kind.__name__}"
    if (inner := vars(kernel).get(cached)) is None:
        wrapper = CheckedKernel if isinstance(kernel, CheckedKernel) else Kernel
        inner = wrapper(_OnBareArrays(kernel, kind))
        inner.ufunc_keywords = frozenset()
        vars(kernel)[cached] = inner
    results, final = inner(*args, **kwargs, _labels=kind.bundle(tuple(labels)))
    given = iter(kind.unbundle(final))
    return map_leaves(lambda x: x if (label := next(given)) is None else pack(x, label), results)
